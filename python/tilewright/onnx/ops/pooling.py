"""Pooling over any number of axes, one axis at a time."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tilewright as tw
from tilewright import Tensor

from ..elements import widened
from ..node import Node
from ..table import Ints, op
from .axes import along, positions, sliced, stretched, with_extent
from .reductions import extreme
from .windows import Slide, given_slides, slides_over

_MOST_WRITTEN_OUT = 4


def _taps(x: Tensor, axis: int, slide: Slide, fill: Tensor | float) -> list[Tensor]:
    covered = stretched(x, axis, -slide.before, slide.covered, fill)
    span = (slide.outputs - 1) * slide.stride + 1
    starts = range(0, slide.reach, slide.dilation)
    return [sliced(covered, axis, start, start + span, slide.stride) for start in starts]


def _pooled(
    x: Tensor,
    slides: Sequence[Slide],
    fill: Tensor | float,
    combine: Callable[[Tensor, Tensor], Tensor],
    reduce: Callable[[Tensor, Ints], Tensor],
) -> Tensor:
    for axis, slide in reversed(list(enumerate(slides, 2))):
        if (
            slide.taps > _MOST_WRITTEN_OUT
            and slide.covered == slide.outputs * slide.taps
            and slide.dilation == 1
        ):
            blocks = with_extent(x.shape, axis, slide.outputs, slide.taps)
            covered = stretched(x, axis, -slide.before, slide.covered, fill)
            x = reduce(covered.reshape(blocks), [axis + 1])
        else:
            x = functools.reduce(combine, _taps(x, axis, slide, fill))
    return x


def _winners(x: Tensor, slides: Sequence[Slide], is_column_major: bool) -> Tensor:
    """The flat position in x of each window's first largest pixel."""
    space = range(2, x.ndim)
    where = tw.cast(0, tw.i64)
    for axis in (0, 1, *(reversed(space) if is_column_major else space)):
        where = where * x.shape[axis] + positions(x.shape[axis], axis, x.ndim)
    for axis, slide in reversed(list(enumerate(slides, 2))):
        lowest = extreme(x.dtype, False)
        taps = zip(_taps(x, axis, slide, lowest), _taps(where, axis, slide, -1), strict=True)
        x, where = next(taps)
        for value, position in taps:
            wins = (value > x) | (where < 0) | (tw.isnan(value) & ~tw.isnan(x))
            x, where = tw.where(wins, value, x), tw.where(wins, position, where)
    return where


@op("MaxPool")
def max_pool(node: Node, x: Tensor, *, storage_order: int = 0, **window: Any) -> tuple[Tensor, ...]:
    slides = slides_over(x.shape[2:], **window)
    y = _pooled(x, slides, extreme(x.dtype, False), tw.maximum, tw.max)
    return (y, _winners(x, slides, bool(storage_order))) if node.outputs > 1 else (y,)


@op("AveragePool")
def average_pool(x: Tensor, *, count_include_pad: int = 0, **window: Any) -> Tensor:
    slides = slides_over(x.shape[2:], **window)
    total = _pooled(widened(x), slides, 0, operator.add, tw.sum)
    count = tw.cast(1, tw.i32)
    for axis, slide in enumerate(slides, 2):
        before, after = (slide.before, slide.after) if count_include_pad else (0, 0)
        pixels = slide.tapped_pixels()
        counts = ((pixels >= -before) & (pixels < slide.pixels + after)).sum(1, np.int32)
        is_even = (counts == counts[0]).all()
        count *= int(counts[0]) if is_even else along(tw.constant(counts), axis, x.ndim)
    return total / count


@op("LpPool")
def lp_pool(x: Tensor, *, p: int = 2, **window: Any) -> Tensor:
    slides = slides_over(x.shape[2:], **window)
    return _pooled(abs(widened(x)) ** p, slides, 0, operator.add, tw.sum) ** (1 / p)


@op("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return tw.mean(x, list(range(2, x.ndim)), True)


@op("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return tw.max(x, list(range(2, x.ndim)), True)


@op("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return tw.sum(abs(widened(x)) ** p, list(range(2, x.ndim)), True) ** (1 / p)


@op("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    **window: Any,
) -> Tensor:
    slides = given_slides(x.shape[2:], kernel_shape, **window)
    space = [(s.pixels - 1) * s.stride + s.reach - s.before - s.after for s in slides]
    shape = output_shape or [*x.shape[:2], *space]
    return tw.scatter(tw.full(x.dtype, (math.prod(shape),), 0), indices, x).reshape(shape)
