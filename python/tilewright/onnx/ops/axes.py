"""Views along one axis, which many families need."""

from collections.abc import Sequence

import tilewright as tw
from tilewright import Tensor


def checked_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise tw.Error(f"there is no axis {axis} among {rank}")
    return axis % rank


def with_extent(shape: Sequence[int], axis: int, *extents: int) -> tuple[int, ...]:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def sliced(x: Tensor, axis: int, begin: int | None, end: int | None, step: int = 1) -> Tensor:
    return x[(*[slice(None)] * axis, slice(begin, end, step))]


def strided(x: Tensor, axis: int, kept: range) -> Tensor:
    if len(kept) <= 1:
        return sliced(x, axis, kept[0], kept[0] + 1) if kept else sliced(x, axis, 0, 0)
    return sliced(x, axis, kept.start, None if kept.stop < 0 else kept.stop, kept.step)


def stretched(x: Tensor, axis: int, begin: int, length: int, fill: Tensor | float = 0) -> Tensor:
    """`length` elements from `begin` on, with `fill` where x has none."""
    before = min(max(-begin, 0), length)
    inside = sliced(x, axis, max(begin, 0), max(begin + length, 0))
    after = length - before - inside.shape[axis]
    if not before and not after:
        return inside
    low, high = (tw.full(x.dtype, with_extent(x.shape, axis, n), fill) for n in (before, after))
    return tw.concat([low, inside, high], axis)


def repeated(x: Tensor, axis: int, times: int) -> Tensor:
    """Each element `times` in a row."""
    spread = x.expand_dims(axis + 1).broadcast_to(with_extent(x.shape, axis, x.shape[axis], times))
    return spread.reshape(with_extent(x.shape, axis, x.shape[axis] * times))


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """The vector, shaped to broadcast along one axis."""
    return vector.reshape(with_extent([1] * rank, axis, vector.size))


def positions(extent: int, axis: int, rank: int) -> Tensor:
    return tw.iota(with_extent([1] * rank, axis, extent), axis)


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.ndim))
    order.insert(checked_axis(destination, x.ndim), order.pop(checked_axis(source, x.ndim)))
    return x.permute(order)
