"""If, Loop and Scan. They become the program's own control flow, with variables for their state.

One whose shapes change from pass to pass, or on which a later shape depends, raises NotKnown. The
model is then imported again with that node unrolled.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

from onnx import GraphProto, TensorProto

import tilewright as tw

from ..node import Node
from ..table import Ints, op
from ..values import FEW, Edge, NotKnown, Value, constant
from .axes import moved
from .indexing import taken
from .sequences import joined

# From the pass's number, its condition and the state, to the next condition, the next state and
# the pass's slice of each scanned output.
Body = Callable[[Value, Value, list[Edge]], list[Edge]]

_MOST_UNROLLED = 10_000


def is_rolled(node: Node) -> bool:
    if node.label not in node.builder.unrolled:
        node.builder.rolled.add(node.label)
    return node.label not in node.builder.unrolled


def _must_unroll(node: Node) -> NotKnown:
    return NotKnown(frozenset([node.label]), node.label)


def _tensors(edges: Sequence[Edge]) -> list[Value]:
    values = [edge for edge in edges if isinstance(edge, Value)]
    if len(values) < len(edges):
        raise tw.Error("a sequence or an optional stands where a tensor must")
    return values


def _storable(node: Node, edges: Sequence[Edge]) -> list[Value]:
    if not all(isinstance(edge, Value) for edge in edges):
        raise _must_unroll(node)
    return _tensors(edges)


def _assignments(
    node: Node, variables: Sequence[Value], edges: Sequence[Edge]
) -> list[tuple[tw.Tensor, tw.Tensor]]:
    values = _storable(node, edges)
    pairs = [(to.tensor, value.tensor) for to, value in zip(variables, values, strict=True)]
    if any(to.shape != value.shape for to, value in pairs):
        raise _must_unroll(node)
    return pairs


@op("If")
def branch(
    node: Node, condition: Value, *, then_branch: GraphProto, else_branch: GraphProto
) -> tuple[Edge, ...]:
    if not condition.sources or not is_rolled(node):
        return tuple(
            node.import_graph(then_branch if node.known(condition) else else_branch, [], {})
        )
    variables: list[Value] = []
    sides: list[tw.Program] = []
    for graph in then_branch, else_branch:
        with node.builder.block() as steps:
            results = _storable(node, node.import_graph(graph, [], {}))
            if not sides:
                variables = [node.variable("result", x.element, x.tensor.shape) for x in results]
            sides.append(tw.sequence([*steps, tw.assign(_assignments(node, variables, results))]))
    node.builder.steps.append(tw.if_else(condition.tensor, *sides))
    return tuple(variables)


def hoisted(node: Node, role: str, value: Value) -> Value:
    """Computed once before a loop, not in every pass."""
    is_cheap = not value.sources or value.tensor.size <= FEW or value.is_variable
    return value if is_cheap or not is_rolled(node) else node.stored(role, value)


def _names_used(graph: GraphProto) -> Iterator[str]:
    yield from (output.name for output in graph.output)
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _names_used(attribute.g)


def _captured(node: Node, body: GraphProto) -> dict[str, Edge]:
    edges = {name: node.scope.get(name) for name in _names_used(body)}
    return {name: hoisted(node, name, x) for name, x in edges.items() if isinstance(x, Value)}


def _rolled(
    node: Node, passes: Value | None, condition: Value, state: list[Edge], body: Body
) -> list[Edge]:
    number = node.stored("pass", constant(0, TensorProto.INT64))
    goes_on = node.stored("condition", condition)
    variables = [node.stored("state", value) for value in _storable(node, state)]
    with node.builder.block() as steps:
        again, *results = _storable(node, body(number, goes_on, list(variables)))
    pairs = _assignments(node, variables, results[: len(state)])
    pairs.append((number.tensor, number.tensor + 1))
    slices = results[len(state) :]

    never_stops = again is goes_on or (not again.sources and node.known(again))
    if passes and never_stops and (slices or not passes.sources | condition.sources):
        count = max(node.known(passes).item(), 0) if node.known(condition) else 0
        for each in slices:
            variables.append(node.variable("scanned", each.element, (count, *each.tensor.shape)))
            rows = variables[-1].tensor
            if count:
                pairs.append((rows, tw.scatter(rows, number.tensor, each.tensor)))
        node.builder.steps.append(tw.repeat(count, tw.sequence([*steps, tw.assign(pairs)])))
    elif slices:
        raise _must_unroll(node)
    else:
        pairs.append((goes_on.tensor, again.tensor.reshape(goes_on.tensor.shape)))
        test = goes_on.tensor & (number.tensor < passes.tensor) if passes else goes_on.tensor
        node.builder.steps.append(tw.while_loop(test, tw.sequence([*steps, tw.assign(pairs)])))
    return list(variables)


def _unrolled(
    node: Node, passes: Value | None, condition: Value, state: list[Edge], body: Body
) -> list[Edge]:
    rows: list[list[Value]] = []
    for number in range(node.known(passes).item()) if passes else itertools.count():
        if not node.known(condition):
            break
        if number == _MOST_UNROLLED:
            raise tw.Error(f"its shapes change, so it is unrolled, and it has over {number} passes")
        again, *results = body(constant(number, TensorProto.INT64), condition, state)
        condition, state = _tensors([again])[0], results[: len(state)]
        rows.append(_tensors(results[len(state) :]))
    if rows or node.outputs <= len(state):
        return [*state, *(joined(list(column), 0, True) for column in zip(*rows, strict=True))]
    with node.builder.block():  # a pass that never runs gives the shapes of the empty outputs
        slices = _tensors(body(constant(0, TensorProto.INT64), condition, state)[1 + len(state) :])
    empty = [Value(tw.full(x.tensor.dtype, (0, *x.tensor.shape), 0), x.element) for x in slices]
    return [*state, *empty]


def run_loop(
    node: Node, passes: Value | None, condition: Value | None, state: Sequence[Edge], body: Body
) -> list[Edge]:
    """The last state, and then the scanned outputs."""
    run = _rolled if is_rolled(node) else _unrolled
    return run(node, passes, condition or constant(True), list(state), body)


@op("Loop")
def loop(
    node: Node,
    passes: Value | None = None,
    condition: Value | None = None,
    *state: Edge,
    body: GraphProto,
) -> tuple[Edge, ...]:
    around = _captured(node, body)

    def one_pass(number: Value, goes_on: Value, state: list[Edge]) -> list[Edge]:
        return node.import_graph(body, [number, goes_on, *state], around)

    return tuple(run_loop(node, passes, condition, state, one_pass))


def slice_at(node: Node, x: Value, number: Value) -> Value:
    return Value(taken(node, x.tensor, number, 0), x.element, x.sources | number.sources)


@op("Scan", since=9)
def scan(
    node: Node,
    *inputs: Value,
    body: GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Ints | None = None,
    scan_input_directions: Ints | None = None,
    scan_output_axes: Ints | None = None,
    scan_output_directions: Ints | None = None,
) -> tuple[Edge, ...]:
    carried, around = len(inputs) - num_scan_inputs, _captured(node, body)
    sequences = []
    for at, value in enumerate(inputs[carried:]):
        value = hoisted(node, "sequence", value)
        x = moved(value.tensor, scan_input_axes[at] if scan_input_axes else 0, 0)
        x = x.reverse(0) if scan_input_directions and scan_input_directions[at] else x
        sequences.append(Value(x, value.element, value.sources))
    lengths = {each.tensor.shape[0] for each in sequences}
    if len(lengths) != 1:
        raise tw.Error(f"its scanned inputs have the lengths {sorted(lengths)}, not one")

    def one_pass(number: Value, goes_on: Value, state: list[Edge]) -> list[Edge]:
        slices = [slice_at(node, each, number) for each in sequences]
        return [goes_on, *node.import_graph(body, [*state, *slices], around)]

    passes = constant(lengths.pop(), TensorProto.INT64)
    results = _tensors(run_loop(node, passes, None, inputs[:carried], one_pass))
    for at, value in enumerate(results[carried:]):
        y = value.tensor
        y = y.reverse(0) if scan_output_directions and scan_output_directions[at] else y
        y = moved(y, 0, scan_output_axes[at] if scan_output_axes else 0)
        results[carried + at] = Value(y, value.element, value.sources)
    return tuple(results)
