"""What an op may ask about its node."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnx import GraphProto

import tilewright as tw

from .builder import Builder
from .elements import Array
from .values import Edge, Value

# Imports a subgraph on these inputs, with some of the names around it replaced.
ImportGraph = Callable[[GraphProto, Sequence[Edge], Mapping[str, Edge]], list[Edge]]


@dataclass(frozen=True)
class Node:
    name: str  # as reports show it
    label: str  # as messages do
    version: int  # the opset in which its op last changed
    outputs: int
    builder: Builder
    scope: Mapping[str, Edge]
    import_graph: ImportGraph

    def known(self, value: Value) -> Array:
        return self.builder.known(value, self.label)

    def variable(self, role: str, element: int, shape: Sequence[int]) -> Value:
        tensor = self.builder.variable(f"{self.name}/{role}", element, tuple(shape))
        return Value(tensor, element, frozenset([self.label]), is_variable=True)

    def stored(self, role: str, value: Value) -> Value:
        """A new variable, which takes the value at this point of the program."""
        variable = self.variable(role, value.element, value.tensor.shape)
        self.builder.steps.append(tw.assign(variable.tensor, value.tensor))
        return variable
