"""The table of ops. An op is a function of its node's inputs, by position, and attributes, by name.

A parameter's annotation says what it gets:

| `Tensor`                       | The input's formula                                            |
| `Value`, `Edge`, `list[Value]` | The input with its ONNX type; a sequence                       |
| `int`, `float`, `Ints`, ...    | Its numbers, which must be known when the model is imported    |
| `Node`, first                  | The node itself                                                |

So one parameter serves an argument that was an attribute in early opsets and is an input now. An
attribute with no parameter is refused, never passed over. An op gives a `Tensor`, which is then
cast to the type that ONNX declares, or a `Value`, a sequence, or a tuple of those.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import tilewright as tw

from .values import Edge, Value

Ints = list[int]
Floats = list[float]
Function = TypeVar("Function", bound=Callable[..., Any])

_NUMBERS = (bool, int, float)


@dataclass(frozen=True)
class Op:
    function: Callable[..., Any]
    since: int  # the first opset whose meaning it has

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def takes_node(self) -> bool:
        return "node" in self._signature.parameters

    @functools.cached_property
    def _positional(self) -> list[inspect.Parameter]:
        parameters = list(self._signature.parameters.values())[self.takes_node :]
        return [each for each in parameters if each.kind <= each.VAR_POSITIONAL]

    def parameters_for(self, inputs: Sequence[Edge]) -> list[inspect.Parameter]:
        parameters = self._positional
        extra = len(inputs) - len(parameters)
        if extra > 0 and not (parameters and parameters[-1].kind == parameters[-1].VAR_POSITIONAL):
            raise tw.Error(f"it has {len(inputs)} inputs, and {len(parameters)} are supported")
        return (parameters + parameters[-1:] * extra)[: len(inputs)]

    def call(self, arguments: Sequence[Any], attributes: dict[str, Any]) -> tuple[Any, ...]:
        try:
            self._signature.bind(*arguments, **attributes)
        except TypeError as error:
            raise tw.Error(f"its inputs and attributes are not supported: {error}") from None
        results = self.function(*arguments, **attributes)
        return results if isinstance(results, tuple) else (results,)


@functools.cache
def _choices(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) not in (None, list)
    return typing.get_args(annotation) if is_union else (annotation,)


def wants_numbers(parameter: inspect.Parameter) -> bool:
    return _choices(parameter.annotation)[0] in (*_NUMBERS, Ints, Floats)


def argument(parameter: inspect.Parameter, edge: Edge, known: Callable[[Value], Any]) -> Any:
    choices = _choices(parameter.annotation)
    if edge is None and parameter.default is not parameter.empty:
        return parameter.default
    if (list[Value] if isinstance(edge, list) else type(edge)) in choices:
        return edge
    if not isinstance(edge, Value) or choices[0] == list[Value]:
        raise tw.Error(f"its input '{parameter.name}' is missing, or of the wrong kind")
    if not wants_numbers(parameter):
        return edge.tensor
    numbers = known(edge).reshape(-1)
    return choices[0](numbers.item()) if choices[0] in _NUMBERS else numbers.tolist()


OPS: dict[str, Op] = {}


def op(*names: str, since: int = 1) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPS.update(dict.fromkeys(names, Op(function, since)))
        return function

    return register


def choose(attribute: str, value: str, choices: dict[str, Any]) -> Any:
    if value not in choices:
        raise tw.Error(f"{attribute} '{value}' is not supported; these are: {', '.join(choices)}")
    return choices[value]
