"""Operators and functions against NumPy's. The C++ tests cover their edge cases."""

import math
import operator

import numpy as np
import pytest
from support import assert_same, holding

import tilewright as tw

RANDOM = np.random.default_rng(3)
A, B = RANDOM.uniform(0.1, 0.9, (2, 3, 4))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_on_reals(name):
    apply = getattr(operator, name)
    edges = np.array([0.0, 0.1, -0.1, 1, -1, 7.5, -3, 1e30, np.inf, -np.inf, np.nan], np.float32)
    a, b = edges[:, None], edges
    engine, x, y = holding(a, b)
    with np.errstate(all="ignore"):
        for left, right in [(x, y), (a, y), (x, b)]:
            assert_same(engine.read(apply(left, right)), apply(a, b))
        for number in [3, 0.1, True, np.float64(0.1), np.float16(2)]:
            assert_same(engine.read(apply(x, number)), apply(a, number))
            assert_same(engine.read(apply(number, x)), apply(number, a))


@pytest.mark.parametrize(
    "name", ["add", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"]
)
def test_operators_on_integers(name):
    apply = getattr(operator, name)
    a, b = np.arange(-7, 8, dtype=np.int32)[:, None], np.arange(1, 5, dtype=np.int32)
    engine, x, y = holding(a, b)
    assert_same(engine.read(apply(x, y)), apply(a, b))
    assert_same(engine.read(apply(-5, y)), apply(-5, b))


def test_dividing_integers_gives_reals():
    engine, x, y = holding(np.array([7, -7, 1]), np.array([2, 2, 3]))
    assert_same(engine.read(x / y, float), [3.5, -3.5, 1 / 3])
    assert engine.item(tw.Tensor(1) / 4) == 0.25


def test_unary_operators_and_products():
    engine, x, y, mask = holding(A, B, A > B)
    assert_same(engine.read(abs(-x) + +y), A + B)
    assert_same(engine.read(~mask), ~(A > B))
    assert_same(engine.read((x + 2j).imag), np.full_like(A, 2))
    assert_same(engine.read(x.astype(np.float16)), A.astype(np.float16))
    for product in [x @ y.T, A @ y.T, tw.einsum("ik,jk", x, y), tw.einsum("ik,jk", [x, B])]:
        assert_close(engine.read(product), A @ B.T)
    assert_same(engine.read(tw.einsum("ij->ji", x)), A.T)


def test_each_function_is_the_one_that_its_name_says():
    engine, x, y = holding(A, B)
    shared = [n for n in dir(tw) if isinstance(getattr(np, n, None), np.ufunc) and n != "matmul"]
    assert len(shared) > 35
    for name in shared:
        theirs, offset = getattr(np, name), int(name == "acosh")
        operands = (x + offset, y)[: theirs.nin]
        expected = theirs(*(A + offset, B)[: theirs.nin])
        assert_close(engine.read(getattr(tw, name)(*operands)), expected)
    assert_close(engine.read(tw.erf(x) - tw.erfc(y)), np.vectorize(math.erf)([A, B]).sum(0) - 1)
    assert engine.item(tw.round(2.5)) == 3


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "min", "max", "any", "all"])
def test_reductions(name):
    engine, x = holding(A)
    ours, theirs = getattr(tw, name), getattr(np, name)
    for formula, expected in [
        (ours(x), theirs(A)),
        (ours(x, 0), theirs(A, 0)),
        (ours(x, [1], True), theirs(A, 1, keepdims=True)),
        (ours(x, axes=(0, -1), keep_dims=True), theirs(A, (0, 1), keepdims=True)),
        (getattr(x, name)(axis=-1), theirs(A, -1)),
        (getattr(x, name)(keepdims=True), theirs(A, keepdims=True)),
    ]:
        assert_close(engine.read(formula), expected)


def test_joining_and_indexing_by_data():
    engine, x, y = holding(A, B)
    added = A.copy()
    np.add.at(added, [2, 2], 1)
    for formula, expected in [
        (tw.concat([x, B], axis=1), np.concatenate([A, B], 1)),
        (tw.stack((x, y), -1), np.stack([A, B], -1)),
        (tw.pad(x, [(1, 0), (0, 2)]), np.pad(A, [(1, 0), (0, 2)])),
        (tw.shift(x, (1, 0), tw.Boundary.periodic()), np.roll(A, -1, 0)),
        (tw.where(x > y, x, 0), np.where(A > B, A, 0)),
        (tw.take(x, [3, 0], axis=1), A[:, [3, 0]]),
        (tw.scatter_add(x, [2, 2], 1), added),
        (tw.argmax(x, 1), A.argmax(1)),
        (tw.softmax(x), np.exp(A) / np.exp(A).sum(1, keepdims=True)),
        (tw.constant((2, 2), [1, 2, 3, 4]), [[1, 2], [3, 4]]),
        (tw.full(tw.f64, 2, 7) + tw.iota(2, 0), [7.0, 8.0]),
    ]:
        assert_close(engine.read(formula), np.asarray(expected))


def test_gradients():
    engine, x = holding(A)
    (slope,) = tw.grad(tw.sum(tw.sin(x)), [x])
    assert_close(engine.read(slope), np.cos(A))

    graph = tw.Graph()
    u, du = (graph.variable(name, tw.f64, 3) for name in ("u", "du"))
    squaring = tw.repeat(3, tw.assign(u, u * u))
    graph.add_program("main", tw.adjoint(graph, squaring, tw.sum(u), [(u, du)], checkpoints=2))
    engine = tw.Engine(graph, backend="reference")
    engine.write(u, [1, 2, -1])
    engine.run()
    assert_close(engine.read(du), np.array([8.0, 1024, -8]))


def test_lines_and_points():
    engine, x = holding(A)
    rows, columns = np.array([0, 2, 2]), np.array([1, 3, 3])
    added = A.copy()
    np.add.at(added, (rows, columns), 1)
    walls = [tw.Boundary.clamp(), (tw.Boundary.constant(0), tw.Boundary.periodic())]
    for formula, expected in [
        (tw.cumsum(x, 0), A.cumsum(0)),
        (tw.cumprod(x), A.cumprod(1)),
        (tw.sort(x), np.sort(A)),
        (tw.argsort(x, axis=0), A.argsort(0)),
        (tw.top_k(x, 2).indices, A.argsort(1)[:, :-3:-1]),
        (tw.ifft(tw.fft(x, (0, 1)), 0), np.fft.fft(A)),
        (tw.irfft(tw.rfft(x), 4), A),
        (tw.reproducible_sum(x, 1), A.sum(1)),
        (tw.solve_tridiagonal(0, 2, 0, x), A / 2),
        (tw.take(x, (rows, columns)), A[rows, columns]),
        (tw.scatter_add(x, [rows, columns], 1), added),
        (tw.shift(x, (1, 1), walls), np.roll(A, -1, 1)[[1, 2, 2]]),
        (tw.named(tw.stop_gradient(x + 1), "next"), A + 1),
    ]:
        np.testing.assert_allclose(engine.read(formula), expected, atol=1e-12, strict=True)
    assert (x.name, tw.named(x + 1, "next").name) == ("x0", "next")


def test_callbacks_build_loops():
    engine, x = holding(A)
    (doubled,) = tw.iterate([x], lambda state: state[0] < 4, lambda state: [state[0] * 2], 99)
    assert_same(engine.read(doubled), np.frexp(A)[0] * 8)
    (sums,) = tw.scan(lambda state, at: [state[0] + at[0]], [0.0], [x], axis=1, reverse=True)
    assert_close(engine.read(sums), A[:, ::-1].cumsum(1)[:, ::-1])
    with pytest.raises(tw.Error, match="return a list of tensors"):
        tw.iterate([x], lambda state: state[0] < 4, lambda state: state[0], 9)
    with pytest.raises(ZeroDivisionError):
        tw.iterate([x], lambda _: 1 / 0, list, 9)

    graph = tw.Graph()
    total = graph.variable("total", tw.i64, ())
    graph.add_program("main", tw.repeat(5, lambda i: [tw.assign(total, total + i)]))
    engine = tw.Engine(graph, backend="reference")
    engine.run()
    assert engine.item(total) == sum(range(5))


def test_windows_take_keywords():
    images, filters = RANDOM.random((1, 2, 6, 8)), RANDOM.random((4, 2, 3, 3))
    engine, x, w = holding(images, filters)
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2]
    y = tw.conv2d(x, w, stride=(2, 1), padding=1)
    assert_close(engine.read(y), np.einsum("nchwij,ocij->nohw", windows, filters))
    # Convolution is linear, so each gradient is its adjoint.
    dx = tw.conv2d_input_grad(y, w, x.shape, stride=(2, 1), padding=1)
    dw = tw.conv2d_weight_grad(y, x, w.shape, stride=(2, 1), padding=1)
    for product in [dx * x, dw * w]:
        assert engine.item(product.sum()) == pytest.approx(engine.item((y * y).sum()))

    blocks = images.reshape(1, 2, 3, 2, 2, 4)
    values, selectors = tw.max_pool2d(x, window=(2, 4))
    assert_same(engine.read(values), blocks.max((3, 5)))
    assert_close(engine.read(tw.avg_pool2d(x, window=(2, 4))), blocks.mean((3, 5)))
    for spread in [
        tw.max_pool2d_grad(values, selectors, x.shape, window=(2, 4)),
        tw.avg_pool2d_grad(values, x.shape, window=(2, 4)),
    ]:
        assert engine.item(spread.sum()) == pytest.approx(blocks.max((3, 5)).sum())


def test_a_formula_has_no_values():
    _, x = holding(A)
    for misuse in [bool, np.asarray, lambda x: operator.setitem(x, 0, 1), lambda x: 0 < x < 1]:
        with pytest.raises(tw.Error, match="a tensor is a formula"):
            misuse(x)
    with pytest.raises(tw.Error, match="does not fit i64"):
        x + 2**64
    with pytest.raises(TypeError):
        x + "text"
    assert {x: 1}[x] == 1 and operator.eq(x, None) is False
