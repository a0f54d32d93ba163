"""From a model and its inputs' shapes to a graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import tilewright as tw

from .builder import Builder, input_source
from .elements import Array, numpy_type, to_carrier
from .files import Source
from .importer import Importer, NodeError
from .model import Model, Shapes
from .values import NotKnown, Value, constant


@dataclass(frozen=True)
class Imported:
    graph: tw.Graph
    outputs: list[Value]  # variables
    decisive: set[str]  # the inputs to whose values it is specialised


def _fixed_input(model: Model, name: str, array: Array) -> Value:
    element = model.inputs[name].tensor_type.elem_type
    typed = array.astype(numpy_type(element))
    if array.dtype.kind in "biu" and not np.array_equal(typed, array):
        raise tw.Error(f"the values of '{name}' do not fit {typed.dtype}")
    if array.dtype.kind in "fc" and typed.dtype.kind in "biu":
        raise tw.Error(f"input '{name}' takes {typed.dtype}, not {array.dtype}")
    return constant(to_carrier(typed, element), element)


def _build(model: Model, builder: Builder, shapes: Shapes, fixed: Mapping[str, Array]) -> Imported:
    graph, inputs = builder.graph, {}

    def variable(name: str, element: int, shape: tuple[int, ...]) -> Value:
        dtype = model.precision.variable_dtype(element)
        sources = frozenset([input_source(name)])
        return Value(graph.variable(name, dtype, shape), element, sources, is_variable=True)

    given = {**shapes, **{name: array.shape for name, array in fixed.items()}}
    for name, shape in model.bound_shapes(given).items():
        element = model.inputs[name].tensor_type.elem_type
        is_fixed = name in fixed
        inputs[name] = (
            _fixed_input(model, name, fixed[name]) if is_fixed else variable(name, element, shape)
        )
    # An input may also be an output, and an output may be listed twice.
    variables = {name: value for name, value in inputs.items() if name not in fixed}
    results, pairs = Importer(model, builder).main_graph(inputs), []
    for output, result in zip(model.graph.output, results, strict=True):
        if not isinstance(result, Value):
            raise tw.Error(f"output '{output.name}' is not a tensor")
        if output.name not in variables:
            variables[output.name] = variable(output.name, result.element, result.tensor.shape)
            pairs.append((variables[output.name].tensor, result.tensor))
    graph.add_program("main", tw.sequence([*builder.steps, tw.assign(pairs)]))
    return Imported(graph, [variables[each.name] for each in model.graph.output], builder.decisive)


def import_model(
    model: Model,
    shapes: Shapes,
    target: tw.Target | None,
    *,
    fixed: Mapping[str, Array] = {},
    samples: Mapping[str, Array] = {},
    options: Mapping[str, Any] = {},
) -> Imported:
    """Control flow stays in the program, unless a shape proves to depend on it: then the model is
    imported again, with that node unrolled."""
    names = {*model.inputs, *(output.name for output in model.graph.output)}
    unrolled: frozenset[str] = frozenset()
    while True:
        graph = tw.Graph() if target is None else tw.Graph(target)
        builder = Builder(graph, model.precision, names, samples, options, unrolled)
        try:
            return _build(model, builder, shapes, fixed)
        except NotKnown as lack:
            if lack.sources & builder.rolled:
                unrolled |= lack.sources & builder.rolled
                continue
            raise tw.Error(
                f"{model.origin}: {lack.needed_by}: a shape, an axis or a trip count depends on "
                f"the data of {' and '.join(sorted(lack.sources))}. A graph's shapes are fixed; "
                "give an input's data as values={name: array}, or let `prepare` compile for each"
            ) from None
        except (tw.Error, NodeError) as error:
            raise tw.Error(f"{model.origin}: {error}") from error.__cause__


def load(
    model: Source,
    shapes: Shapes | None = None,
    target: tw.Target | None = None,
    dtype: tw.DType | None = None,
    *,
    values: Mapping[str, ArrayLike] | None = None,
) -> tw.Graph:
    """A graph whose program "main" runs the model, which is a path, its bytes or a ModelProto.

    Inputs and outputs are variables of their ONNX names, and weights are constants.

    shapes: an input's shape, or a symbolic dimension's extent, by name.
    dtype: converts the model's reals, with its inputs and outputs, to f16, bf16, f32 or f64.
    values: turns inputs into constants. One that decides a shape needs that.
    """
    fixed = {name: np.asarray(value) for name, value in (values or {}).items()}
    return import_model(Model(model, dtype), shapes or {}, target, fixed=fixed).graph
