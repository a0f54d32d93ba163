"""Random numbers. Each node draws anew in every run, from a stream that its seed and name pick."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import carrier_of, widened
from ..node import Node
from ..table import op
from ..values import Value

Generator = Callable[[tw.DType, Sequence[int], Tensor], Tensor]


def _drawn(
    node: Node,
    generate: Generator,
    shape: Sequence[int],
    dtype: int = TensorProto.FLOAT,
    seed: float | None = None,
) -> Value:
    draws = node.variable("draws", TensorProto.INT64, ())
    stream = zlib.crc32(f"{draws.tensor.name} {seed}".encode()) << 31
    node.builder.steps.append(tw.assign(draws.tensor, draws.tensor + 1))
    return Value(generate(carrier_of(dtype), shape, draws.tensor + stream), dtype, draws.sources)


@op("RandomUniform")
def uniform(node: Node, *, low: float = 0, high: float = 1, **how: Any) -> Value:
    return _drawn(node, lambda *what: low + (high - low) * tw.uniform(*what), **how)


@op("RandomNormal")
def normal(node: Node, *, mean: float = 0, scale: float = 1, **how: Any) -> Value:
    return _drawn(node, lambda *what: mean + scale * tw.normal(*what), **how)


@op("RandomUniformLike")
def uniform_like(node: Node, x: Value, *, dtype: int = 0, **how: float) -> Value:
    return uniform(node, shape=list(x.tensor.shape), dtype=dtype or x.element, **how)


@op("RandomNormalLike")
def normal_like(node: Node, x: Value, *, dtype: int = 0, **how: float) -> Value:
    return normal(node, shape=list(x.tensor.shape), dtype=dtype or x.element, **how)


@op("Dropout")
def dropout(
    node: Node,
    x: Value,
    ratio: Value | float = 0.5,
    training: bool = False,
    *,
    seed: int | None = None,
) -> tuple[Value, Tensor | Value]:
    if not training:
        return x, tw.full(tw.boolean, x.tensor.shape, True)
    draw = _drawn(node, tw.uniform, x.tensor.shape, seed=seed)
    rate = ratio.tensor if isinstance(ratio, Value) else ratio
    sources = (
        draw.sources | x.sources | (ratio.sources if isinstance(ratio, Value) else frozenset())
    )
    kept = draw.tensor >= rate
    y = tw.cast(tw.where(kept, widened(x.tensor) / (1 - rate), 0), x.tensor.dtype)
    return Value(y, x.element, sources), Value(kept, TensorProto.BOOL, sources)
