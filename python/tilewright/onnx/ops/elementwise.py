"""Arithmetic, logic and casts."""

import functools
import operator
from collections.abc import Callable

from onnx import TensorProto

import tilewright as tw
from tilewright import Tensor

from ..elements import (
    SIGN_BIT,
    as_real,
    conformed,
    converted,
    is_real,
    name_of,
    numpy_type,
    widened,
)
from ..table import choose, op
from ..values import Value


def unary(name: str, function: Callable[[Tensor], Tensor]) -> None:
    @op(name)
    def apply(x: Tensor) -> Tensor:
        return function(x)


def _binary(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @op(name)
    def apply(a: Tensor, b: Tensor) -> Tensor:
        return function(a, b)


def _variadic(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @op(name)
    def apply(*xs: Tensor) -> Tensor:
        return functools.reduce(function, xs)


for _name in ["Abs", "Ceil", "Floor", "Sqrt", "Expm1", "Log1p", "Erf", "IsNaN"]:
    unary(_name, getattr(tw, _name.lower()))
for _name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"]:
    unary(_name, getattr(tw, _name.lower()))
    unary(f"A{_name.lower()}", getattr(tw, f"a{_name.lower()}"))
unary("Round", tw.rint)
unary("Neg", operator.neg)
unary("Not", operator.invert)
unary("BitwiseNot", operator.invert)
unary("Reciprocal", lambda x: 1 / x)
unary("Sign", lambda x: tw.where(x > 0, 1, tw.where(x < 0, tw.cast(-1, x.dtype), x)))

_binary("Add", operator.add)
_binary("Sub", operator.sub)
_binary("Mul", operator.mul)
_binary("Equal", tw.equal)
_binary("Less", operator.lt)
_binary("LessOrEqual", operator.le)
_binary("Greater", operator.gt)
_binary("GreaterOrEqual", operator.ge)
for _name, _function in {"And": operator.and_, "Or": operator.or_, "Xor": operator.xor}.items():
    _binary(_name, _function)
    _binary(f"Bitwise{_name}", _function)

_variadic("Sum", operator.add)
_variadic("Min", tw.minimum)
_variadic("Max", tw.maximum)


@op("Exp")
def exp(x: Value) -> Value:
    return Value(tw.exp(x.tensor), x.element, x.sources, logarithm=x.tensor)


@op("Log")
def log(x: Value) -> Tensor:
    return tw.log(x.tensor) if x.logarithm is None else x.logarithm


@op("Mean")
def mean(*xs: Tensor) -> Tensor:
    return functools.reduce(operator.add, map(widened, xs)) / len(xs)


@op("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if is_real(a) else (a - tw.fmod(a, b)) // b  # toward zero


@op("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return tw.fmod(a, b) if fmod else a % b


@op("Pow")
def power(x: Tensor, exponent: Value) -> Tensor:
    y, few = exponent.tensor, exponent.array
    if few is not None and few.size == 1 and few.ndim <= x.ndim and few.item() in (2, 3, 4):
        return functools.reduce(operator.mul, [widened(x)] * int(few.item()))
    if is_real(x):
        return tw.pow(widened(x), y)
    whole = tw.pow(tw.cast(x, tw.i64), tw.cast(y, tw.i64))
    if not is_real(y):
        return whole
    # A device's pow may fall just short of an integer, which the cast would then lose.
    return tw.where(y == tw.floor(y), whole, tw.cast(tw.pow(as_real(x), y), tw.i64))


@op("BitShift")
def bit_shift(x: Value, count: Tensor, *, direction: str) -> Tensor:
    bits = x.tensor
    if choose("direction", direction, {"LEFT": True, "RIGHT": False}):
        return bits << count
    if x.element != TensorProto.UINT64:
        return bits >> count
    return tw.where(count == 0, bits, ((bits >> 1) & ~SIGN_BIT) >> (count - 1))


@op("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return tw.isinf(x) & tw.where(x < 0, bool(detect_negative), bool(detect_positive))


@op("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return tw.where(condition, a, b)


@op("Clip")
def clip(x: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    x = x if min is None else tw.maximum(x, min)
    return x if max is None else tw.minimum(x, max)


@op("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    # round_mode concerns only FLOAT8E8M0, which `converted` refuses.
    if to == x.element:
        return x
    return Value(converted(x.tensor, x.element, to, bool(saturate)), to, x.sources)


@op("CastLike")
def cast_like(x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return cast(x, to=like.element, saturate=saturate, round_mode=round_mode)


@op("BitCast")
def bit_cast(x: Value, *, to: int) -> Value:
    types = numpy_type(x.element), numpy_type(to)
    if any(each.kind not in "biu" or each.itemsize != types[0].itemsize for each in types):
        raise tw.Error(
            f"from {name_of(x.element)} to {name_of(to)} is not supported, only between integers"
        )
    return Value(conformed(x.tensor, to), to, x.sources)
