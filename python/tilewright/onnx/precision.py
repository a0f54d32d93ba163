"""Converting a model's reals to one dtype, without the overflows that a plain cast would bring."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

import tilewright as tw

from .elements import REALS, Array, carrier_of, real_limits, widened
from .values import Edge, Value, constant

# Smaller constants are converted only where they meet data, so shape arithmetic keeps its digits.
_WEIGHT_SIZE = 4096
# Attention masks use such numbers for minus infinity. A true infinity would turn 0 * mask into NaN.
_MASKED = -1e9
# Exporters spell norms and variances with these, and the square of 256 is past f16.
_AFTER_SQUARES = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal", "ReduceMean", "ReduceSum"}


def _is_real(edge: Edge) -> bool:
    return isinstance(edge, Value) and edge.element in REALS


class Precision:
    """With no dtype, every type stays the model's."""

    def __init__(self, dtype: tw.DType | None) -> None:
        self.dtype = next((each for each in map(carrier_of, REALS) if each == dtype), None)
        if dtype is not None and self.dtype is None:
            raise tw.Error(f"onnx: reals cannot become {dtype}; give f16, bf16, f32 or f64")

    def converts(self, element: int) -> bool:
        return self.dtype is not None and element in REALS

    def variable_dtype(self, element: int) -> tw.DType:
        return self.dtype if self.dtype is not None and element in REALS else carrier_of(element)

    def _held(self, array: Array, element: int) -> Value:
        """A constant that the dtype cannot hold stays as it is."""
        dtype = self.variable_dtype(element).numpy
        limits = real_limits(dtype)
        wide, largest = array.astype(np.float32) if array.itemsize < 4 else array, float(limits.max)
        if wide.size == 1 and 0 < abs(wide.item()) < float(limits.smallest_normal):
            return constant(array, element)
        if wide.size and not -largest <= float(wide.min()) <= float(wide.max()) <= largest:
            is_beyond = np.isfinite(wide) & (abs(wide) > np.float64(largest))
            if (wide[is_beyond] > _MASKED).any():
                return constant(array, element)
            wide = np.where(is_beyond, -largest, wide)
        return constant(wide.astype(dtype, copy=False), element)

    def weights(self, array: Array, element: int) -> Value:
        if self.converts(element) and array.size > _WEIGHT_SIZE:
            return self._held(array, element)
        return constant(array)

    def stays_wide(self, op: str, inputs: Sequence[Edge]) -> bool:
        """Squares, and what is computed from them alone, stay in f32."""
        data = [x for x in inputs if isinstance(x, Value) and x.sources]
        if self.dtype != tw.f16 or not data or not all(map(_is_real, data)):
            return False
        if op == "Pow" or (op == "Mul" and inputs[0] is inputs[-1]):
            return True
        return op in _AFTER_SQUARES and all(x.is_wide for x in data)

    def operand(self, value: Value, is_wide: bool, known: Callable[[Value], Array]) -> Value:
        """An input of a node that works on data."""
        if not self.converts(value.element):
            return value
        if is_wide:
            return replace(value, tensor=widened(value.tensor))
        dtype = self.variable_dtype(value.element)
        if value.is_wide or value.tensor.dtype == dtype:
            return value
        if not value.sources and value.tensor.size <= _WEIGHT_SIZE:
            return self._held(known(value), value.element)
        return value

    def result(self, value: Value, is_wide: bool) -> Value:
        if not self.converts(value.element) or not value.sources:
            return value
        dtype = tw.f32 if is_wide else self.variable_dtype(value.element)
        return replace(value, tensor=tw.cast(value.tensor, dtype), is_wide=is_wide)
