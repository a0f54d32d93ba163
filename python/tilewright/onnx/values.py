"""What flows along the edges of an ONNX graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import helper

import tilewright as tw

from .elements import Array, carrier_of, to_carrier

# Shapes, axes and other numbers up to this many are folded, and keep their array at hand.
FEW = 64


@dataclass(frozen=True, eq=False)
class Value:
    tensor: tw.Tensor
    element: int  # ONNX's type
    # The inputs, and the nodes with variables of their own, that it is computed from, as messages
    # name them. With none it is a constant.
    sources: frozenset[str] = frozenset()
    array: Array | None = None  # of a constant of few elements, in the tensor's dtype
    # Of an exponential or a sum of them, formed without their overflow and rounding.
    logarithm: tw.Tensor | None = None
    is_variable: bool = False
    is_wide: bool = False  # see Precision


# A sequence is a list, and an absent input or an empty optional is None.
Edge = Value | list[Value] | None


def constant(array: Any, element: int | None = None) -> Value:
    """With `element`, the array is already in a dtype that carries it."""
    array = np.asarray(array)
    if element is None:
        element = helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
        carrier_of(element)
        array = to_carrier(array, element)
    if array.size > FEW:
        return Value(tw.constant(array), element)
    first = array.reshape(-1)[:1]
    if array.size and array.tobytes() == first.tobytes() * array.size:  # it needs no memory
        return Value(tw.full(array.dtype, array.shape, first.item()), element, array=array)
    return Value(tw.constant(array), element, array=array)


class NotKnown(Exception):
    """Importing needs a value that these sources give only in a run."""

    def __init__(self, sources: frozenset[str], needed_by: str) -> None:
        super().__init__(sources, needed_by)
        self.sources, self.needed_by = sources, needed_by
