"""Gathers and scatters, and the ops whose result's shape depends on data."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import is_real, widened
from ..node import Node
from ..table import choose, op
from ..values import Value
from .axes import along, checked_axis, moved, positions, strided, with_extent

_MOST_INSPECTED = 1 << 16


def _from_start(indices: Tensor, extent: int) -> Tensor:
    indices = tw.cast(indices, tw.i64)
    return tw.where(indices < 0, indices + extent, indices)


def taken(node: Node, x: Tensor, indices: Value, axis: int) -> Tensor:
    """Constant indices that are evenly spaced make a view."""
    extent, given = x.shape[axis], indices.tensor
    if indices.sources or not 0 < given.size <= _MOST_INSPECTED:
        return tw.take(x, _from_start(given, extent), axis)
    known = node.known(indices).astype(np.int64)
    if not -extent <= known.min() <= known.max() < extent:
        return tw.take(x, given, axis)  # an Error, but only if it runs
    flat = known.reshape(-1) % extent
    first, step = int(flat[0]), int(flat[1] - flat[0]) if flat.size > 1 else 1
    if step == 0 or (np.diff(flat) != step).any():
        return tw.take(x, tw.constant(flat.reshape(known.shape)), axis)
    kept = strided(x, axis, range(first, first + step * flat.size, step))
    return kept.reshape(with_extent(x.shape, axis, *known.shape))


@op("Gather")
def gather(node: Node, x: Tensor, indices: Value, *, axis: int = 0) -> Tensor:
    return taken(node, x, indices, checked_axis(axis, x.ndim))


def _with_one_axis(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    """An index for every axis of x: an element's own position, except along `axis`."""
    axis = checked_axis(axis, x.ndim)
    every = [positions(indices.shape[each], each, indices.ndim) for each in range(x.ndim)]
    every[axis] = _from_start(indices, x.shape[axis])
    return every


def _columns(x: Tensor, tuples: Tensor, batch_axes: int = 0) -> list[Tensor]:
    batch = [positions(x.shape[axis], axis, tuples.ndim - 1) for axis in range(batch_axes)]
    extents = x.shape[batch_axes:]
    return batch + [_from_start(tuples[..., at], extents[at]) for at in range(tuples.shape[-1])]


@op("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return tw.take(x, _with_one_axis(x, indices, axis))


@op("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return tw.take(x, _columns(x, indices, batch_dims))


def _scatter_combining(
    base: Tensor,
    indices: list[Tensor],
    updates: Tensor,
    combine: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Sorts the updates by destination and scans them, so that the last for each holds them all."""
    listed = np.broadcast_shapes(*(each.shape for each in indices))
    rest = base.shape[len(indices) :]
    columns = [each.broadcast_to(listed).flatten() for each in indices]
    keys = columns[0]
    for column, extent in zip(columns[1:], base.shape[1:], strict=False):
        keys = keys * extent + column
    order = tw.argsort(keys)
    columns = [tw.take(column, order) for column in columns]
    rows = tw.take(updates.reshape((keys.size, *rest)), order)
    keys = along(tw.take(keys, order), 0, rows.ndim).broadcast_to(rows.shape)

    def step(state: Sequence[Tensor], at: Sequence[Tensor]) -> list[Tensor]:
        (last_key, total), (key, row, original) = state, at
        return [key, combine(tw.where(key == last_key, total, original), row)]

    start = [tw.cast(-1, tw.i64), tw.cast(0, base.dtype)]
    totals = tw.scan(step, start, [keys, rows, tw.take(base, columns)], 0)[1]
    return tw.scatter(base, columns, totals)


def _scatter(base: Tensor, indices: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    if updates.size == 0:
        return base
    if reduction == "none":
        return tw.scatter(base, indices, updates)
    if reduction == "add":
        return tw.scatter_add(base, indices, updates)
    if reduction == "mean":
        dtype = widened(base).dtype if is_real(base) else tw.i64
        total = tw.scatter_add(tw.cast(base, dtype), indices, tw.cast(updates, dtype))
        count = tw.scatter_add(tw.full(tw.i32, base.shape, 1), indices, 1)
        return total / count if is_real(base) else total // count
    combiners = {"mul": operator.mul, "max": tw.maximum, "min": tw.minimum}
    combine = choose("reduction", reduction, combiners)
    return _scatter_combining(base, indices, tw.cast(updates, base.dtype), combine)


@op("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scatter(x, _with_one_axis(x, indices, axis), updates, reduction)


@op("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.shape[-1] > 0:
        return _scatter(x, _columns(x, indices), updates, reduction)
    return _scatter(x.expand_dims(0), [tw.full(tw.i64, indices.shape[:-1], 0)], updates, reduction)[
        0
    ]


@op("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    axis = checked_axis(axis, cache.ndim)
    indices = [positions(update.shape[each], each, axis + 1) for each in range(axis + 1)]
    if starts is not None:
        indices[axis] += along(starts, 0, axis + 1)
    if choose("mode", mode, {"linear": False, "circular": True}):
        indices[axis] %= cache.shape[axis]
    return tw.scatter(cache, indices, update)


@op("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    indices = [positions(x.shape[axis], axis, 2) for axis in range(2)]
    time, length = indices[time_axis], along(lengths, batch_axis, 2)
    indices[time_axis] = tw.where(time < length, length - 1 - time, time)
    return tw.take(x, indices)


@op("OneHot")
def one_hot(node: Node, indices: Tensor, depth: int, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = checked_axis(axis, indices.ndim + 1)
    hot = _from_start(indices, depth) if node.version >= 11 else tw.cast(indices, tw.i64)
    is_hot = hot.expand_dims(axis) == positions(depth, axis, indices.ndim + 1)
    return tw.where(is_hot, values[1], values[0])


def _true_positions(node: Node, mask: Tensor, sources: frozenset[str]) -> Tensor:
    """Of a vector. Only their number is taken from the host."""
    count = int(node.known(Value(tw.sum(mask), TensorProto.INT64, sources)))
    return tw.argsort(tw.cast(~mask, tw.u8))[:count]


@op("NonZero")
def nonzero(node: Node, x: Value) -> Tensor:
    shape = x.tensor.shape
    flat = _true_positions(node, tw.cast(x.tensor, tw.boolean).flatten(), x.sources)
    if not shape or not flat.size:
        return tw.full(tw.i64, (len(shape), flat.size), 0)
    return tw.stack([flat // math.prod(shape[at + 1 :]) % shape[at] for at in range(len(shape))])


@op("Compress")
def compress(node: Node, x: Tensor, condition: Value, *, axis: int | None = None) -> Tensor:
    x, axis = (x.flatten(), 0) if axis is None else (x, checked_axis(axis, x.ndim))
    return tw.take(x, _true_positions(node, condition.tensor, condition.sources), axis)


@op("Unique")
def unique(node: Node, x: Value, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    items = x.tensor.flatten() if axis is None else moved(x.tensor, axis, 0)
    count, width = items.shape[0], math.prod(items.shape[1:])
    rows, order = items.reshape((count, width)), tw.iota((count,), 0)
    for column in reversed(range(width)):  # stable sorts, from the least significant column
        order = tw.take(order, tw.argsort(tw.take(rows[:, column], order)))
    rows = tw.take(rows, order)
    is_new = tw.any(rows != tw.shift(rows, (-1, 0)), [1]) | (tw.iota((count,), 0) == 0)
    starts = _true_positions(node, is_new, x.sources)
    firsts = tw.take(order, starts)
    counts = tw.shift(starts, (1,), tw.Boundary.constant(count)) - starts
    inverse = tw.scatter(tw.full(tw.i64, (count,), 0), order, tw.cumsum(is_new) - 1)
    if not sorted:
        arrival = tw.argsort(firsts)
        firsts, counts = tw.take(firsts, arrival), tw.take(counts, arrival)
        inverse = tw.take(tw.argsort(arrival), inverse)
    return moved(tw.take(items, firsts), 0, axis or 0), firsts, inverse, counts
