"""Reductions, running totals and the largest elements."""

import math
from collections.abc import Callable

import numpy as np

import tilewright as tw
from tilewright import Tensor

from ..elements import as_real, element_of, integer_range, is_real, widened
from ..table import Ints, op
from ..values import Value
from .axes import checked_axis, stretched, with_extent
from .elementwise import divide

Reducer = Callable[[Tensor, Ints, bool], Tensor]


def extreme(dtype: tw.DType, is_highest: bool) -> Tensor:
    if dtype == tw.boolean:
        return tw.cast(is_highest, dtype)
    if np.issubdtype(dtype.numpy, np.integer):
        return tw.cast(integer_range(element_of(dtype))[is_highest], dtype)
    return tw.cast(math.inf if is_highest else -math.inf, dtype)


def _or_identity(reduce: Reducer, is_highest: bool) -> Reducer:
    def reduce_any(x: Tensor, axes: Ints, keep: bool) -> Tensor:
        if all(x.shape[axis] for axis in axes):
            return reduce(x, axes, keep)
        return extreme(x.dtype, is_highest).broadcast_to(tw.sum(x, axes, keep).shape)

    return reduce_any


_largest = _or_identity(tw.max, False)


def _mean(x: Tensor, axes: Ints, keep: bool) -> Tensor:
    if is_real(x):
        return tw.mean(x, axes, keep)
    return divide(tw.sum(x, axes, keep), tw.cast(math.prod(x.shape[axis] for axis in axes), tw.i64))


def log_sum_exp(x: Tensor, axes: Ints, keep: bool) -> Tensor:
    top = _largest(as_real(x), axes, True)
    top = tw.where(tw.isfinite(top), top, 0)
    # The largest terms are 1, and are summed apart so that tiny ones are not lost beside them.
    rest = tw.sum(tw.where(x == top, 0, tw.exp(x - top)), axes, keep)
    total = tw.log1p(rest + (tw.sum(x == top, axes, keep) - 1))
    return total + top.reshape(total.shape)


def _reduced_axes(x: Tensor, axes: Ints | None, noop_with_empty_axes: int) -> Ints:
    listed = axes or ([] if noop_with_empty_axes else range(x.ndim))
    return sorted({checked_axis(axis, x.ndim) for axis in listed})


@op("ReduceSum")
def reduce_sum(
    x: Value, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor | Value:
    how = _reduced_axes(x.tensor, axes, noop_with_empty_axes), bool(keepdims)
    total = tw.sum(x.tensor, *how)
    if x.logarithm is None:
        return total
    return Value(total, x.element, x.sources, logarithm=log_sum_exp(x.logarithm, *how))


def _reduction(name: str, reduce: Reducer) -> None:
    @op(f"Reduce{name}")
    def apply(
        x: Tensor, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Tensor:
        return reduce(x, _reduced_axes(x, axes, noop_with_empty_axes), bool(keepdims))


_reduction("Prod", tw.prod)
_reduction("Mean", _mean)
_reduction("Max", _largest)
_reduction("Min", _or_identity(tw.min, True))
_reduction("L1", lambda x, *how: tw.sum(abs(x), *how))
_reduction("L2", lambda x, *how: tw.sqrt(tw.sum(as_real(x) ** 2, *how)))
_reduction("SumSquare", lambda x, *how: tw.sum(widened(x) ** 2, *how))
_reduction("LogSum", lambda x, *how: tw.log(tw.sum(as_real(x), *how)))
_reduction("LogSumExp", log_sum_exp)


def _position(name: str, find: Callable[[Tensor, int], Tensor]) -> None:
    @op(name)
    def apply(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        axis = checked_axis(axis, x.ndim)
        at = x.shape[axis] - 1 - find(x.reverse(axis), axis) if select_last_index else find(x, axis)
        return at.reshape(with_extent(x.shape, axis, 1)) if keepdims else at


_position("ArgMax", tw.argmax)
_position("ArgMin", tw.argmin)


def _running(name: str, accumulate: Callable[[Tensor, int], Tensor], identity: int) -> None:
    @op(name)
    def apply(x: Tensor, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        axis = checked_axis(axis, x.ndim)
        terms = x.reverse(axis) if reverse else x
        totals = accumulate(stretched(terms, axis, -bool(exclusive), x.shape[axis], identity), axis)
        return totals.reverse(axis) if reverse else totals


_running("CumSum", lambda x, axis: tw.cumsum(x, axis), 0)
_running("CumProd", lambda x, axis: tw.cumprod(x, axis), 1)


@op("TopK")
def top_k(
    x: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    def ranked(values: Tensor) -> Tensor:
        return values if largest else -values if is_real(values) else ~values

    values, indices = tw.top_k(ranked(x), k, axis)
    return ranked(values), indices
