"""UINT64, whose bits lie in an i64. Most ops cannot tell the two apart; these are the others."""

from collections.abc import Callable
from dataclasses import replace

from onnx import TensorProto

import tilewright as tw

from .elements import SIGN_BIT
from .values import Edge, Value

# With their top bits flipped, unsigned numbers have the order of signed ones.
_ORDERING = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Min", "Max", "Clip", "TopK"}
_ORDERING |= {"ReduceMin", "ReduceMax", "ArgMin", "ArgMax"}
_REFUSED = {"Div", "Mod", "Pow", "Abs", "Sign", "PRelu", "Resize", "Unique", "Gemm"}
_REFUSED |= {"ReduceMean", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"}
_REFUSED |= {"ScatterElements", "ScatterND", "GridSample", "Erf"}


def _flipped(value: Value) -> Value:
    if value.element != TensorProto.UINT64:
        return value
    return replace(value, tensor=value.tensor ^ SIGN_BIT, array=None)


def on_signed_bits(op: str, inputs: list[Edge]) -> tuple[list[Edge], Callable[[Value], Value]]:
    """The inputs for an op that takes them as signed, and what turns its results back."""
    if any(isinstance(x, Value) and x.element == TensorProto.UINT64 for x in inputs):
        if op in _REFUSED:
            raise tw.Error(f"{op} of UINT64 is not supported; cast it to INT64")
        if op in _ORDERING:
            return [_flipped(x) if isinstance(x, Value) else x for x in inputs], _flipped
    return inputs, lambda result: result
