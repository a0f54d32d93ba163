"""Any array as the dense, native, row-major memory that the compiled module reads."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from tilewright import _core
from tilewright._core import DType, Error
from tilewright.types import Array

Scalar = np.generic
DTYPE_SPELLINGS = (DType, np.dtype, type, str)

_IN_NUMPY: dict[str, np.dtype[Any]] = {
    "boolean": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "i64": np.dtype(np.int64),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "c64": np.dtype(np.complex64),
    "c128": np.dtype(np.complex128),
}
_FROM_NUMPY = {dtype: DType[name] for name, dtype in _IN_NUMPY.items()}
# These have no dtype of their own. Their values pass through the nearest, with a check.
_NEAREST: dict[np.dtype[Any], DType] = {
    np.dtype(np.int16): DType.i32,
    np.dtype(np.uint16): DType.i32,
    np.dtype(np.uint64): DType.i64,
    np.dtype(np.longdouble): DType.f64,
}


def numpy_dtype(op: str, spelling: Any) -> np.dtype[Any]:
    """In native byte order. Our names come first: to NumPy, "i8" would be eight bytes."""
    if isinstance(spelling, DType):
        return _IN_NUMPY[spelling.name]
    if isinstance(spelling, str) and spelling in _IN_NUMPY:
        return _IN_NUMPY[spelling]
    try:
        dtype: np.dtype[Any] = np.dtype(spelling)
    except (TypeError, ValueError):
        raise Error(f"{op}: {spelling!r} is no dtype; use one of {', '.join(_IN_NUMPY)}") from None
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def dtype_of(spelling: Any) -> DType:
    dtype = numpy_dtype("dtype", spelling)
    if dtype not in _FROM_NUMPY:
        raise Error(f"dtype: a tensor cannot hold {dtype}; use one of {', '.join(_IN_NUMPY)}")
    return _FROM_NUMPY[dtype]


@cache
def host_type(op: str, dtype: np.dtype[Any]) -> tuple[DType, int, bool]:
    """The nearest dtype, the bytes of an element, and whether it has no sign."""
    nearest = _FROM_NUMPY.get(dtype, _NEAREST.get(dtype))
    if nearest is None:
        raise Error(
            f"{op}: the values have the dtype {dtype}; give booleans, integers that fit 64 bits, "
            "or real or complex numbers"
        )
    return nearest, dtype.itemsize, dtype.kind in "ub"


def _shared_with(op: str, values: Any) -> Array | None:
    """The memory of an array of any framework, without a copy. None for anything else."""
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    if isinstance(values, np.generic):
        return None
    if hasattr(values, "__dlpack__"):
        try:
            return np.from_dlpack(values)
        except (BufferError, RuntimeError, TypeError, ValueError) as refusal:
            bits: Array | None = _core._bits_of_bf16(values)
            if bits is None:
                raise Error(
                    f"{op}: DLPack cannot share the array ({refusal}); give numbers on the CPU"
                ) from None
            return bits.view(_IN_NUMPY["bf16"])
    try:
        return np.asarray(memoryview(values))
    except (TypeError, ValueError):
        return None


def _as_array(op: str, values: Any) -> Array:
    if isinstance(values, _core.Tensor):
        raise Error(f"{op}: a tensor is a formula, not an array; use assign, or Engine.read")
    if hasattr(values, "resolve_neg"):
        # PyTorch shares no parameter and no lazy conjugate, and a lazy negation without its sign.
        values = values.detach().resolve_conj().resolve_neg()
    shared = _shared_with(op, values)
    try:
        return np.asarray(values) if shared is None else shared
    except ValueError as refusal:
        raise Error(f"{op}: the values are no array: {refusal}") from None


def _lists_in_order(array: Array, shape: Sequence[int]) -> bool:
    """Whether the array is flat, or has the shape but for axes of one element."""
    extents = [extent for extent in array.shape if extent != 1]
    return extents in ([prod(shape)], [extent for extent in shape if extent != 1])


def is_dense(array: Array) -> bool:
    """Never for booleans, whose bytes NumPy lets be other than 0 and 1."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative and array.dtype != np.bool_


def dense(op: str, values: Any, shape: Sequence[int] | None = None) -> Array:
    array = _as_array(op, values)
    dtype = numpy_dtype(op, array.dtype)
    host_type(op, dtype)
    if shape is not None and not _lists_in_order(array, shape):
        try:
            array = np.broadcast_to(array, shape)
        except ValueError:
            raise Error(
                f"{op}: values of shape {list(array.shape)} do not broadcast to the tensor's "
                f"{list(shape)}; reshape or transpose them"
            ) from None
    if is_dense(array):
        return array
    try:
        source = array.view(np.uint8) if dtype == np.bool_ else array
        return source.astype(dtype, order="C")
    except MemoryError as refusal:
        raise Error(f"{op}: out of host memory: {refusal}; take a slice at a time") from None


def destination(out: Any, shape: Sequence[int]) -> Array:
    array = _shared_with("read", out)
    if array is None or not array.flags.writeable:
        raise Error(f"read: cannot write to this {type(out).__name__}; give a writable array")
    if not _lists_in_order(array, shape):
        raise Error(f"read: `out` has the shape {list(array.shape)} and the tensor {list(shape)}")
    return array


def copy_into(array: Array, values: Array) -> None:
    array[...] = values.reshape(array.shape)


def from_bytes(memory: memoryview, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    return np.ndarray(shape, dtype, memory)


def index_arrays(item: Any) -> list[tuple[Array, int | None]]:
    """An array of positions for each axis that the item indexes, with a mask's extent there."""
    array = _as_array("index", item)
    if array.dtype == np.bool_ and array.ndim > 0:
        return list(zip(array.nonzero(), array.shape, strict=True))
    if array.dtype.kind not in "iu" and array.size > 0:
        raise Error(f"index: {item!r} is no index; use integers, slices, None, ... or arrays")
    return [(array, None)]


def positions(indices: Array, extent: int) -> Array:
    """As i64, none of them negative."""
    outside = indices[(indices < -extent) | (indices >= extent)]
    if outside.size > 0:
        raise Error(f"index: {outside[0]} is out of range for an axis of {extent} elements")
    wide = indices.astype(np.int64)
    return np.where(wide < 0, wide + extent, wide)
