"""Small result types, and the names that signatures use for what converts by itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt

from tilewright._core import DType, Program, Tensor


class SupportsDLPack(Protocol):
    """An array of any framework, such as PyTorch or JAX."""

    def __dlpack__(self) -> Any: ...


Range: TypeAlias = slice
Array: TypeAlias = npt.NDArray[Any]
ArrayLike: TypeAlias = npt.ArrayLike | SupportsDLPack
DTypeLike: TypeAlias = DType | np.dtype[Any] | type | str
TensorLike: TypeAlias = Tensor | complex | np.generic | list[Any] | SupportsDLPack
ProgramLike: TypeAlias = Program | Sequence["ProgramLike"]


class DeviceArray(NamedTuple):
    """`variable[box]` in a pyopencl.Buffer. The offset and the strides count elements."""

    memory: Any
    box: tuple[slice, ...]
    offset: int
    strides: tuple[int, ...]


class Interval(NamedTuple):
    """Positions in a view's flattened order, from `begin` up to but not including `end`."""

    begin: int
    end: int


class Pooled(NamedTuple):
    """Each window's maximum, and its row-major position in the window as i32."""

    values: Tensor
    selectors: Tensor


class TopK(NamedTuple):
    """The largest values, falling, and their positions as i64."""

    values: Tensor
    indices: Tensor
