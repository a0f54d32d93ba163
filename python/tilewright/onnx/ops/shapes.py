"""Constants, shapes and views."""

import itertools
import math
from typing import Any

import numpy as np
from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import carrier_of, is_real, widened
from ..node import Node
from ..table import Ints, choose, op
from ..values import Edge, Value, constant
from .axes import checked_axis, positions, sliced, stretched, strided


@op("Constant")
def constant_node(**attribute: Any) -> Value:
    ((name, value),) = attribute.items()
    if isinstance(value, Value):
        return value
    types = {"value_float": np.float32, "value_int": np.int64}
    return constant(np.array(value, choose("attribute", name.removesuffix("s"), types)))


@op("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Value | None = None) -> Value:
    value = value or constant(np.float32(0))
    return Value(value.tensor.reshape(()).broadcast_to(shape), value.element)


@op("Range")
def arange(node: Node, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    first, last, step = (node.known(each).item() for each in (start, limit, delta))
    is_whole = not is_real(start.tensor)
    count = -((first - last) // step) if is_whole else math.ceil((last - first) / step)
    origin, stride = (widened(each.tensor.reshape(())) for each in (start, delta))
    values = origin + tw.cast(tw.iota((max(count, 0),), 0), stride.dtype) * stride
    sources = start.sources | delta.sources
    return Value(tw.cast(values, start.tensor.dtype), start.element, sources)


@op("EyeLike")
def eye_like(x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    shape, element = x.tensor.shape, dtype or x.element
    return Value(tw.cast(tw.iota(shape, 1) - tw.iota(shape, 0) == k, carrier_of(element)), element)


@op("Identity")
def identity(x: Edge) -> Edge:
    return x


@op("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Value:
    return constant(np.array(x.shape[start:end], np.int64))


@op("Size")
def size_of(x: Tensor) -> Value:
    return constant(x.size, TensorProto.INT64)


@op("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: int = 0) -> Tensor:
    return x.reshape([n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape)])


@op("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else checked_axis(axis, x.ndim)
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@op("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    if axes is None:
        axes = [axis for axis, extent in enumerate(x.shape) if extent == 1]
    dropped = {checked_axis(axis, x.ndim) for axis in axes}
    return x.reshape([extent for axis, extent in enumerate(x.shape) if axis not in dropped])


@op("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    for axis in sorted([checked_axis(axis, x.ndim + len(axes)) for axis in axes]):
        x = x.expand_dims(axis)
    return x


@op("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return x.transpose() if perm is None else x.permute(perm)


@op("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.broadcast_to(np.broadcast_shapes(x.shape, tuple(shape)))


@op("Tile")
def tile(x: Tensor, repeats: Ints) -> Tensor:
    pairs = list(zip(repeats, x.shape, strict=True))
    spread = x.reshape([n for extent in x.shape for n in (1, extent)])
    return spread.broadcast_to([*itertools.chain(*pairs)]).reshape([*map(math.prod, pairs)])


@op("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    # Exporters join an empty vector to a cache of any rank.
    return tw.concat([part for part in parts if part.shape != (0,)] or [parts[0]], axis)


def pieces(x: Tensor, axis: int, lengths: Ints) -> list[Tensor]:
    if sum(lengths) != x.shape[axis] or min(lengths, default=0) < 0:
        raise tw.Error(f"the lengths {lengths} do not split axis {axis} of {list(x.shape)}")
    ends = itertools.accumulate(lengths, initial=0)
    return [sliced(x, axis, begin, end) for begin, end in itertools.pairwise(ends)]


@op("Split")
def split_node(
    node: Node, x: Tensor, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0
) -> tuple[Tensor, ...]:
    axis, count = checked_axis(axis, x.ndim), num_outputs or node.outputs
    extent = x.shape[axis]
    length = -(-extent // count)
    even = [min(length, max(extent - part * length, 0)) for part in range(count)]
    return tuple(pieces(x, axis, split or even))


@op("Slice")
def slice_node(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    every = zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True)
    for axis, start, end, step in every:
        axis = checked_axis(axis, x.ndim)
        extent = x.shape[axis]
        # Unlike Python, ONNX keeps a backward start that lies before the axis.
        kept = range(extent)[max(start, -extent) : end : step]
        x = strided(x, axis, kept)
    return x


@op("Pad")
def pad(
    x: Tensor,
    pads: Ints,
    value: Tensor | float = 0,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    modes = {"reflect": tw.Boundary.mirror, "edge": tw.Boundary.clamp, "wrap": tw.Boundary.periodic}
    boundary = choose("mode", mode, {"constant": None, **modes})
    if isinstance(value, Tensor):
        value = tw.cast(value.reshape(()), x.dtype) if value.size else 0
    half = len(pads) // 2
    for axis, before, after in zip(axes or range(x.ndim), pads[:half], pads[half:], strict=True):
        axis = checked_axis(axis, x.ndim)
        if boundary is None:
            x = stretched(x, axis, -before, before + x.shape[axis] + after, value)
        else:
            widths = [(0, 0)] * x.ndim
            widths[axis] = max(before, 0), max(after, 0)
            cropped = sliced(x, axis, max(-before, 0), x.shape[axis] + min(after, 0))
            x = tw.pad(cropped, widths, boundary())
    return x


@op("Trilu")
def triangle(x: Tensor, k: Tensor | int = 0, *, upper: int = 1) -> Tensor:
    diagonal = positions(x.shape[-1], 1, 2) - positions(x.shape[-2], 0, 2)
    return tw.where(diagonal >= k if upper else diagonal <= k, x, tw.cast(0, x.dtype))


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, depth, height, width), side = x.shape, blocksize
    channels = depth // side**2
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        blocks = x.reshape((batch, side, side, channels, height, width)).permute((0, 3, 4, 1, 5, 2))
    else:
        blocks = x.reshape((batch, channels, side, side, height, width)).permute((0, 1, 4, 2, 5, 3))
    return blocks.reshape((batch, channels, height * side, width * side))


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (batch, channels, height, width), side = x.shape, blocksize
    order = choose("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = x.reshape((batch, channels, height // side, side, width // side, side))
    return blocks.permute(order).reshape((batch, channels * side**2, height // side, width // side))
