"""Activations. The rarer ones, such as Selu and Mish, come from ONNX's own functions."""

import math
from collections.abc import Callable

import tilewright as tw
from tilewright import Tensor

from ..elements import widened
from ..node import Node
from ..table import choose, op
from .axes import checked_axis
from .reductions import log_sum_exp


@op("Relu")
def relu(x: Tensor) -> Tensor:
    return tw.maximum(x, 0)


@op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return tw.where(x < 0, x * alpha, x)


@op("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return tw.where(x < 0, x * slope, x)


@op("Sigmoid")
def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + tw.exp(-widened(x)))


@op("Softplus")
def softplus(x: Tensor) -> Tensor:
    return tw.maximum(x, 0) + tw.log1p(tw.exp(-abs(widened(x))))


@op("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    x = widened(x)
    if choose("approximate", approximate, {"none": False, "tanh": True}):
        return 0.5 * x * (1 + tw.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + tw.erf(x * math.sqrt(0.5)))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = widened(x) - tw.max(x, [axis], True)
    return shifted - log_sum_exp(shifted, [axis], True)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    return tw.cast(tw.iota(x.shape, axis) == tw.argmax(x, axis).expand_dims(axis), x.dtype)


def _over_classes(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @op(name)
    def apply(node: Node, x: Tensor, *, axis: int | None = None) -> Tensor:
        joins_axes = node.version < 13  # all from `axis` on
        axis = checked_axis((1 if joins_axes else -1) if axis is None else axis, x.ndim)
        if x.size == 0:
            return x
        rows = x.reshape((*x.shape[:axis], -1)) if joins_axes else x
        return function(rows, axis).reshape(x.shape)


_over_classes("Softmax", tw.softmax)
_over_classes("LogSoftmax", _log_softmax)
_over_classes("Hardmax", _hardmax)
