"""Sequences and optionals inside a model. Their lengths are known when it is imported."""

from typing import Any

from onnx import TensorProto

import tilewright as tw

from ..node import Node
from ..table import op
from ..values import Edge, Value, constant
from .axes import checked_axis
from .shapes import pieces


def joined(items: list[Value], axis: int, is_new_axis: bool) -> Value:
    tensor = (tw.stack if is_new_axis else tw.concat)([item.tensor for item in items], axis)
    sources = frozenset[str]().union(*(item.sources for item in items))
    return Value(tensor, items[0].element, sources)


@op("SequenceEmpty")
def empty(*, dtype: int = 1) -> list[Value]:
    return []


@op("SequenceConstruct")
def construct(*items: Value) -> list[Value]:
    return list(items)


@op("SequenceLength")
def length(items: list[Value]) -> Value:
    return constant(len(items), TensorProto.INT64)


@op("SequenceAt")
def item_at(items: list[Value], position: int) -> Value:
    return items[position]


@op("SequenceInsert")
def insert(items: list[Value], item: Value, position: int | None = None) -> list[Value]:
    position = len(items) if position is None else position
    if abs(position) > len(items):
        raise tw.Error(f"there is no position {position} among {len(items)} tensors")
    return [*items[:position], item, *items[position:]]


@op("SequenceErase")
def erase(items: list[Value], position: int = -1) -> list[Value]:
    rest = list(items)
    del rest[position]
    return rest


@op("ConcatFromSequence")
def concat(items: list[Value], *, axis: int, new_axis: int = 0) -> Value:
    return joined(items, axis, bool(new_axis))


@op("SplitToSequence")
def split(
    node: Node, x: Value, lengths: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Value]:
    axis = checked_axis(axis, x.tensor.ndim)
    extent = x.tensor.shape[axis]
    given = node.known(lengths).tolist() if lengths else 1
    if not isinstance(given, list):
        given = [min(given, extent - start) for start in range(0, extent, given)]
    parts = pieces(x.tensor, axis, given)
    if not lengths and not keepdims:
        parts = [part.index(axis, 0) for part in parts]
    return [Value(part, x.element, x.sources) for part in parts]


@op("Optional")
def optional(x: Edge = None, *, type: Any = None) -> Edge:
    return x


@op("OptionalHasElement")
def has_element(x: Edge = None) -> Value:
    return constant(x is not None)


@op("OptionalGetElement")
def get_element(x: Value | list[Value]) -> Edge:
    return x
