"""RNN, GRU and LSTM: one product for the inputs of all steps, and then a loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import clipped
from ..node import Node
from ..table import choose, op
from ..values import Edge, Value, constant
from .activations import relu, sigmoid
from .control import hoisted, run_loop, slice_at
from .sequences import joined
from .shapes import pieces

Activation = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Activation] = {"sigmoid": sigmoid, "tanh": tw.tanh, "relu": relu}


@dataclass(frozen=True)
class _Direction:
    number: int
    weights: Tensor  # [hidden, gates * hidden]
    bias: Tensor
    activations: list[Activation]


# From a step's share of the gates' sums, and the state, to the next state. Its first is the output.
Cell = Callable[[_Direction, Tensor, list[Tensor]], list[Tensor]]


def _gates(x: Tensor, count: int) -> list[Tensor]:
    return pieces(x, x.ndim - 1, [x.shape[-1] // count] * count)


def _layer(
    node: Node,
    cell: Cell,
    defaults: list[str],
    inputs: Sequence[Value | None],
    state_count: int,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: list[str] | None = None,
    clip: float | None = None,
) -> tuple[Value, ...]:
    padded = [*inputs, *[None] * 7]
    x, w, r, bias, lengths = (None if each is None else each.tensor for each in padded[:5])
    initial = padded[5:][:state_count]
    if inputs[0] is None or x is None or w is None or r is None:
        raise tw.Error("it lacks one of the inputs X, W and R")
    element = inputs[0].element
    sources = frozenset[str]().union(*(each.sources for each in inputs if each))
    modes = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    backwards = choose("direction", direction, modes)

    def in_layout(tensor: Tensor) -> Tensor:
        return tensor.permute((1, 0, 2)) if layout else tensor

    def activation(position: int, name: str) -> Activation:
        function: Activation = choose("activation", name.lower(), _ACTIVATIONS)
        if clip is None or position == 2:  # an LSTM's third takes its memory, not a gate's sum
            return function
        return lambda x: function(clipped(x, -clip, clip))

    x = in_layout(x)
    (steps, batch, _), width, hidden = x.shape, r.shape[1], r.shape[2]
    bias = tw.full(x.dtype, (len(backwards), 2 * width), 0) if bias is None else bias
    names = activations or defaults * len(backwards)

    def run(number: int, is_backward: bool) -> list[Value]:
        own = names[number * len(defaults) :][: len(defaults)]
        side = _Direction(
            number, r[number].transpose(), bias[number, width:], [*map(activation, range(3), own)]
        )
        sums = tw.matmul(x, w[number].transpose()) + bias[number, :width]
        ordered = Value(sums.reverse(0) if is_backward else sums, element, sources)
        stored = hoisted(node, "inputs", ordered)

        def one_step(at: Value, goes_on: Value, state: list[Edge]) -> list[Edge]:
            old = [each.tensor for each in state if isinstance(each, Value)]
            new = cell(side, slice_at(node, stored, at).tensor, old)
            output = new[0]
            if lengths is not None:
                is_live = (steps - 1 - at.tensor if is_backward else at.tensor) < lengths[:, None]
                output = tw.where(is_live, output, 0)
                new = [tw.where(is_live, *pair) for pair in zip(new, old, strict=True)]
            tensors = [tw.named(tw.cast(each, x.dtype), node.name) for each in (*new, output)]
            return [goes_on, *(Value(each, element, sources | at.sources) for each in tensors)]

        zeros = tw.full(x.dtype, (batch, hidden), 0)
        first = [in_layout(each.tensor)[number] if each else zeros for each in initial]
        state = [Value(each, element, sources) for each in first]
        results = run_loop(node, constant(steps, TensorProto.INT64), None, state, one_step)
        *last, y = (each for each in results if isinstance(each, Value))
        return [Value(y.tensor.reverse(0), element, y.sources) if is_backward else y, *last]

    outputs, *states = map(list, zip(*map(run, range(2), backwards), strict=True))
    y = joined(outputs, 1, True)
    y = Value(y.tensor.permute((2, 0, 1, 3)), element, y.sources) if layout else y
    return y, *(joined(each, layout, True) for each in states)


@op("RNN")
def rnn(node: Node, *inputs: Value | None, **how: Any) -> tuple[Value, ...]:
    def cell(side: _Direction, sums: Tensor, state: list[Tensor]) -> list[Tensor]:
        return [side.activations[0](sums + tw.matmul(state[0], side.weights) + side.bias)]

    return _layer(node, cell, ["tanh"], inputs, 1, **how)


@op("GRU")
def gru(
    node: Node, *inputs: Value | None, linear_before_reset: int = 0, **how: Any
) -> tuple[Value, ...]:
    def cell(side: _Direction, sums: Tensor, state: list[Tensor]) -> list[Tensor]:
        (h,), (f, g) = state, side.activations
        given, weights, biases = (_gates(each, 3) for each in (sums, side.weights, side.bias))

        def recurrent(gate: int, of: Tensor) -> Tensor:
            return tw.matmul(of, weights[gate]) + biases[gate]

        update, reset = (f(given[gate] + recurrent(gate, h)) for gate in (0, 1))
        memory = reset * recurrent(2, h) if linear_before_reset else recurrent(2, reset * h)
        return [(1 - update) * g(given[2] + memory) + update * h]

    return _layer(node, cell, ["sigmoid", "tanh"], inputs, 1, **how)


@op("LSTM")
def lstm(node: Node, *inputs: Value | None, input_forget: int = 0, **how: Any) -> tuple[Value, ...]:
    peepholes = inputs[7] if len(inputs) > 7 else None

    def cell(side: _Direction, sums: Tensor, state: list[Tensor]) -> list[Tensor]:
        (h, c), (f, g, squash) = state, side.activations
        gates = _gates(sums + tw.matmul(h, side.weights) + side.bias, 4)

        def gate(number: int, seen: Tensor) -> Tensor:
            if peepholes is None:
                return f(gates[number])
            return f(gates[number] + _gates(peepholes.tensor[side.number], 3)[number] * seen)

        admitted = gate(0, c)
        c = (1 - admitted if input_forget else gate(2, c)) * c + admitted * g(gates[3])
        return [gate(1, c) * squash(c), c]

    return _layer(node, cell, ["sigmoid", "tanh", "tanh"], inputs, 2, **how)
