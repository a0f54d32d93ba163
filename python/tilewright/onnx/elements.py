"""ONNX's element types. One that Tilewright lacks is carried in a dtype that holds its values."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

import tilewright as tw

Array = NDArray[Any]

_OWN = {
    "BOOL": tw.boolean,
    "INT8": tw.i8,
    "UINT8": tw.u8,
    "INT32": tw.i32,
    "UINT32": tw.u32,
    "INT64": tw.i64,
    "FLOAT16": tw.f16,
    "BFLOAT16": tw.bf16,
    "FLOAT": tw.f32,
    "DOUBLE": tw.f64,
    "COMPLEX64": tw.c64,
    "COMPLEX128": tw.c128,
}
_NARROW_INTEGERS = {
    "INT2": tw.i8,
    "UINT2": tw.u8,
    "INT4": tw.i8,
    "UINT4": tw.u8,
    "INT16": tw.i32,
    "UINT16": tw.i32,
}
_MINIFLOATS = dict.fromkeys(
    ["FLOAT4E2M1", "FLOAT6E2M3", "FLOAT6E3M2"]
    + ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"],
    tw.f16,
)
# UINT64 keeps its bits, so values from 2^63 on look negative.
_CARRIERS = _OWN | _NARROW_INTEGERS | _MINIFLOATS | {"UINT64": tw.i64, "FLOAT8E8M0": tw.f32}
_TYPES = {dtype: TensorProto.DataType.Value(name) for name, dtype in _OWN.items()}

REALS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
SIGN_BIT = -(1 << 63)


def name_of(element: int) -> str:
    known = element in TensorProto.DataType.values()
    return TensorProto.DataType.Name(element) if known else f"type {element}"


def carrier_of(element: int) -> tw.DType:
    if name_of(element) not in _CARRIERS:
        raise tw.Error(f"tensors of {name_of(element)} are not supported")
    return _CARRIERS[name_of(element)]


def element_of(dtype: tw.DType) -> int:
    return int(_TYPES[dtype])


def numpy_type(element: int) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(element)


def is_real(x: tw.Tensor) -> bool:
    return element_of(x.dtype) in REALS


def is_minifloat(element: int) -> bool:
    return name_of(element) in _MINIFLOATS


def integer_range(element: int) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(numpy_type(element))  # type: ignore[no-untyped-call]
    return int(limits.min), int(limits.max)


def real_limits(dtype: np.dtype[Any]) -> Any:
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def to_carrier(array: Array, element: int) -> Array:
    """Values of an ONNX type in its carrier's. An array of another type is left to the engine."""
    if name_of(element) in _OWN:
        return array
    if array.dtype.name != numpy_type(element).name:
        raise tw.Error(f"{array.dtype} values are given for {name_of(element)}; use astype")
    return array.astype(carrier_of(element).numpy)


def widened(x: tw.Tensor) -> tw.Tensor:
    """For a formula of several steps, which should round only once."""
    return tw.cast(x, tw.f32) if x.dtype in (tw.f16, tw.bf16) else x


def as_real(x: tw.Tensor) -> tw.Tensor:
    return widened(x) if is_real(x) else tw.cast(x, tw.f64)


def clipped(x: tw.Tensor, low: tw.Tensor | float, high: tw.Tensor | float) -> tw.Tensor:
    return tw.minimum(tw.maximum(x, low), high)


def conformed(x: tw.Tensor, element: int) -> tw.Tensor:
    """An op's result in its type's carrier. Integers wrap as the type itself would."""
    if name_of(element) in _NARROW_INTEGERS:
        low, high = integer_range(element)
        x = ((tw.cast(x, tw.i64 if is_real(x) else tw.i32) - low) & (high - low)) + low
    return tw.cast(x, carrier_of(element))


def converted(x: tw.Tensor, source: int, to: int, saturate: bool = True) -> tw.Tensor:
    """ONNX's Cast."""
    if source == to:
        return x
    if name_of(to) == "FLOAT8E8M0":
        raise tw.Error("a cast to FLOAT8E8M0 is not supported")
    if source == TensorProto.UINT64 and (to in REALS or is_minifloat(to)):
        # Halving keeps the lowest bit, so that the one rounding still sees it.
        halved = ((x >> 1) & ~SIGN_BIT) | (x & 1)
        real = tw.f64 if to == TensorProto.DOUBLE else tw.f32
        x = tw.where(x < 0, tw.cast(halved, real) * 2, tw.cast(x, real))
    if to == TensorProto.UINT64 and is_real(x):
        x = widened(x)
        return tw.where(x < 2.0**63, tw.cast(x, tw.i64), tw.cast(x - 2.0**63, tw.i64) ^ SIGN_BIT)
    if name_of(to) in _NARROW_INTEGERS and is_real(x):
        low, high = integer_range(to)
        # ONNX leaves the others undefined, and NumPy's small integer types make them 0.
        x = tw.where((widened(x) > low - 1) & (widened(x) < high + 1), x, 0)
    if is_minifloat(to):
        x = _rounded_to_minifloat(x if x.dtype == tw.f64 else tw.cast(x, tw.f32), to, saturate)
    return conformed(x, to)


def _rounded_to_minifloat(x: tw.Tensor, element: int, saturate: bool) -> tw.Tensor:
    limits = real_limits(numpy_type(element))
    largest, name = float(limits.max), name_of(element)
    # log2 may err only next to a power of two, where both binades round alike.
    binade = tw.cast(clipped(tw.floor(tw.log2(abs(x))), limits.minexp, limits.maxexp), tw.i64)
    spacing = tw.cast(1 << (binade - limits.minexp), x.dtype) * float(limits.smallest_subnormal)
    rounded = tw.rint(x / spacing) * spacing
    if name.endswith("UZ"):
        rounded = tw.where(rounded == 0, 0.0, rounded)
    if not name.startswith("FLOAT8"):  # these have no NaN
        return tw.where(tw.isnan(x), -0.0, clipped(rounded, -largest, largest))
    if saturate:
        return clipped(rounded, -largest, largest)
    beyond = np.inf if name == "FLOAT8E5M2" else np.nan
    return tw.where(abs(rounded) > largest, x * beyond, rounded)
