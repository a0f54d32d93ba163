"""Quantised tensors and their products."""

from typing import Any

from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import carrier_of, clipped, converted, integer_range, is_minifloat, is_real
from ..table import op
from ..values import Value
from .axes import along, checked_axis, repeated, sliced
from .convolution import conv


def _spread(parameter: Tensor, x: Tensor, axis: int = 1, block_size: int = 0) -> Tensor:
    """A scale or a zero point: for the whole tensor, each slice along an axis, or each block."""
    if parameter.size == 1 and not block_size:
        return parameter.reshape(())
    axis = checked_axis(axis, x.ndim)
    if not block_size:
        return along(parameter, axis, x.ndim)
    return sliced(repeated(parameter, axis, block_size), axis, 0, x.shape[axis])


def _saturated(steps: Tensor, zero: Tensor, element: int) -> Tensor:
    rounded = tw.rint(steps if steps.dtype == tw.f64 else tw.cast(steps, tw.f32))
    return tw.cast(clipped(rounded + zero, *integer_range(element)), carrier_of(element))


def _sources(*values: Value | None) -> frozenset[str]:
    return frozenset[str]().union(*(value.sources for value in values if value))


@op("QuantizeLinear")
def quantize(
    x: Value, scale: Value, zero_point: Value | None = None, *, saturate: int = 1, **how: int
) -> Value:
    output_dtype, precision = how.pop("output_dtype", 0), how.pop("precision", 0)
    element = zero_point.element if zero_point else output_dtype or TensorProto.UINT8
    own = scale.tensor.dtype if is_real(scale.tensor) else tw.f32
    dtype = carrier_of(precision) if precision else own
    steps = tw.cast(x.tensor, dtype) / tw.cast(_spread(scale.tensor, x.tensor, **how), dtype)
    zero = _spread(zero_point.tensor, x.tensor, **how) if zero_point else tw.cast(0, tw.i8)
    if is_minifloat(element):
        shifted = tw.cast(steps, tw.f32) + zero if zero_point else steps
        y = converted(shifted, TensorProto.FLOAT, element, bool(saturate))
    else:
        y = _saturated(steps, zero, element)
    return Value(y, element, _sources(x, scale, zero_point))


@op("DequantizeLinear")
def dequantize(
    x: Value, scale: Value, zero_point: Value | None = None, *, output_dtype: int = 0, **how: int
) -> Value:
    element, steps = output_dtype or scale.element, tw.cast(x.tensor, tw.f32)
    if zero_point:
        steps -= _spread(zero_point.tensor, steps, **how)
    y = tw.cast(steps * _spread(scale.tensor, steps, **how), carrier_of(element))
    return Value(y, element, _sources(x, scale, zero_point))


def _centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    return tw.cast(x, tw.i32) if zero_point is None else tw.cast(x, tw.i32) - zero_point


def _by_row(parameter: Tensor) -> Tensor:
    is_vector = parameter.ndim == 1 and parameter.size > 1
    return parameter.expand_dims(1) if is_vector else parameter


@op("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a = _centred(a, None if a_zero is None else _by_row(a_zero))
    return tw.cast(tw.matmul(a, _centred(b, b_zero)), tw.i32)


@op("ConvInteger")
def conv_integer(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **window: Any
) -> Tensor:
    w = _centred(w, None if w_zero is None else _spread(w_zero, w, 0))
    return tw.cast(conv(_centred(x, x_zero), w, **window), tw.i32)


def _requantized(
    total: Tensor, first: Tensor, second: Tensor, scale: Tensor, zero: Value
) -> Tensor:
    factor = tw.cast(first, tw.f32) * second / scale
    return _saturated(total * factor, zero.tensor, zero.element)


@op("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Value,
) -> Tensor:
    if any(map(is_real, (a, b, y_zero.tensor))):
        raise tw.Error("a product of 8-bit floats is not supported; dequantise them first")
    total = matmul_integer(a, b, a_zero, b_zero)
    return _requantized(total, _by_row(a_scale), b_scale, y_scale, y_zero)


@op("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    y_scale: Tensor,
    y_zero: Value,
    bias: Tensor | None = None,
    **window: Any,
) -> Tensor:
    total = conv_integer(x, w, x_zero, w_zero, bias=bias, **window)
    return _requantized(total, x_scale, _spread(w_scale, total, 1), y_scale, y_zero)
