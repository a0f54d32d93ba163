"""The graph that a model is being imported into, and the values that are known meanwhile."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import tilewright as tw

from .elements import Array
from .precision import Precision
from .values import NotKnown, Value

# The reference starts at once, but is too slow for a network's worth of data.
_MOST_FOR_REFERENCE = 4096


def input_source(name: str) -> str:
    return f"input '{name}'"


class Builder:
    def __init__(
        self,
        graph: tw.Graph,
        precision: Precision,
        reserved: set[str],
        samples: Mapping[str, Array],
        options: Mapping[str, Any],
        unrolled: frozenset[str],
    ) -> None:
        """`samples` are values of inputs that the graph may be specialised to. The control flow
        nodes in `unrolled` are decided now, not in a run."""
        self.graph, self.precision, self.unrolled = graph, precision, unrolled
        self.steps: list[tw.Program] = []
        self.decisive: set[str] = set()  # the samples that were looked at
        self.rolled: set[str] = set()  # the control flow nodes that are not unrolled
        self._names, self._samples, self._options = set(reserved), samples, options
        self._constants = tw.Engine(tw.Graph(), backend="reference")

    def known(self, value: Value, needed_by: str) -> Array:
        if value.array is not None:
            return value.array
        if not value.sources:
            return np.asarray(self._constants.read(value.tensor))
        inputs = {name for name in self._samples if input_source(name) in value.sources}
        if len(inputs) < len(value.sources):
            raise NotKnown(value.sources - set(map(input_source, inputs)), needed_by)
        self.decisive |= inputs
        is_small = sum(self._samples[name].size for name in inputs) <= _MOST_FOR_REFERENCE
        options: Mapping[str, Any] = {"backend": "reference"} if is_small else self._options
        engine = tw.Engine(self.graph, **options)
        for name in inputs:
            engine.write(self.graph.find(name), self._samples[name])
        return np.asarray(engine.read(value.tensor))

    def variable(self, name: str, element: int, shape: tuple[int, ...]) -> tw.Tensor:
        numbered = itertools.chain([name], (f"{name}.{count}" for count in itertools.count(2)))
        name = next(each for each in numbered if each not in self._names)
        self._names.add(name)
        return self.graph.variable(name, self.precision.variable_dtype(element), shape)

    @contextlib.contextmanager
    def block(self) -> Iterator[list[tw.Program]]:
        """Collects the steps of a loop's body or a branch."""
        outer, self.steps = self.steps, []
        try:
            yield self.steps
        finally:
            self.steps = outer
