"""Normalisations. Their statistics are in f32 at least."""

from typing import Any

from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import carrier_of, widened
from ..table import Ints, choose, op
from ..values import Value
from .axes import along, checked_axis, repeated, sliced, stretched


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    return tw.cast(x, tw.f64) if carrier_of(stash_type) == tw.f64 else widened(x)


def _moments(x: Tensor, axes: Ints) -> tuple[Tensor, Tensor]:
    mean = tw.mean(x, axes, True)
    return mean, tw.mean((x - mean) ** 2, axes, True)


def _from_axis(x: Tensor, axis: int) -> Ints:
    return list(range(checked_axis(axis, x.ndim), x.ndim))


def _standardized(
    x: Tensor, axis: int, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> tuple[Tensor, Tensor, Tensor]:
    """Over the axes from `axis` on; and the mean, and the inverse of the deviation."""
    x = _stashed(x, stash_type)
    mean, variance = _moments(x, _from_axis(x, axis))
    inverse = 1 / tw.sqrt(variance + epsilon)
    return (x - mean) * inverse, mean, inverse


@op("LayerNormalization")
def layer_norm(
    x: Value, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, **how: Any
) -> tuple[Tensor, Value, Value]:
    y, mean, inverse = _standardized(x.tensor, axis, **how)
    stash_type = how.get("stash_type", TensorProto.FLOAT)

    def statistic(tensor: Tensor) -> Value:
        return Value(tw.cast(tensor, carrier_of(stash_type)), stash_type, x.sources)

    return y * scale if bias is None else y * scale + bias, statistic(mean), statistic(inverse)


@op("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    x = _stashed(x, stash_type)
    return x / tw.sqrt(tw.mean(x * x, _from_axis(x, axis), True) + epsilon) * scale


@op("GroupNormalization")
def group_norm(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, **how: Any) -> Tensor:
    batch, channels, *space = x.shape
    groups = x.reshape((batch, num_groups, channels // num_groups, *space))
    y = _standardized(groups, 2, **how)[0].reshape(x.shape)
    # Before opset 21 they have an element for each group.
    scale, bias = (along(repeated(v, 0, channels // v.size), 1, x.ndim) for v in (scale, bias))
    return y * scale + bias


@op("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return group_norm(x, scale, bias, num_groups=x.shape[1], epsilon=epsilon)


@op("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    def by_channel(vector: Tensor) -> Tensor:
        return widened(along(vector, min(1, x.ndim - 1), x.ndim) if spatial else vector)

    old = used = by_channel(mean), by_channel(variance)
    if training_mode:
        used = _moments(widened(x), [0, *range(2, x.ndim)])
    y = (x - used[0]) * (by_channel(scale) / tw.sqrt(used[1] + epsilon)) + by_channel(bias)
    running = (a * momentum + b * (1 - momentum) for a, b in zip(old, used, strict=True))
    return (y, *map(Tensor.flatten, running)) if training_mode else (y,)


@op("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    x = widened(x)
    is_squared = choose("p", str(p), {"1": False, "2": True})
    norm = tw.sqrt(tw.sum(x * x, [axis], True)) if is_squared else tw.sum(abs(x), [axis], True)
    return tw.where(norm == 0, 0, x / norm)


@op("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Tensor:
    channels = x.shape[1]
    squares = stretched(widened(x) ** 2, 1, -((size - 1) // 2), channels + size - 1)
    total = sliced(squares, 1, 0, channels)
    for first in range(1, size):
        total += sliced(squares, 1, first, first + channels)
    return x / (bias + alpha / size * total) ** beta
