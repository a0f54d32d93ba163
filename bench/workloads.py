"""The benchmark's cases, for the peers.

tilewright-bench names a function here and its keyword arguments. Each takes a framework and the
case's inputs, which hold noise from [-1, 1).
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import resnet18
from frameworks import Array, Arrays, Shape, Step, Torch, Unsupported
from frameworks import NumPy as Framework


@dataclass
class Work:
    step: Step
    inputs: Arrays
    updates: int = 0  # this many of the step's results replace its first inputs
    steps: int = 1
    cold: bool = False  # time the first run, compilation included
    compared: int | None = None  # how many results mean the same in every framework


def add(fw: Framework, *inputs: Array) -> Work:
    return Work(lambda a, b: (a + b,), inputs)


def subtract(fw: Framework, *inputs: Array) -> Work:
    return Work(lambda a, b: (a - b,), inputs)


def odd_add(fw: Framework, *inputs: Array) -> Work:
    return Work(lambda a, b: (a[1:] + b[3:],), inputs)


def sum_over(fw: Framework, *inputs: Array, axes: Shape) -> Work:
    return Work(lambda x: (x.sum(tuple(axes)),), inputs)


def argmax(fw: Framework, *inputs: Array) -> Work:
    return Work(lambda x: (x.argmax(),), inputs)


def permute(fw: Framework, *inputs: Array, axes: Shape) -> Work:
    return Work(lambda x: (fw.dense(fw.permute(x, axes)),), inputs)


def gather(fw: Framework, table: Array, noise: Array) -> Work:
    rows = fw.cast(abs(noise) * len(table), "i32") % len(table)
    return Work(lambda *arrays: (fw.take(*arrays),), (table, rows))


def softmax(fw: Framework, *inputs: Array) -> Work:
    return Work(lambda x: (fw.softmax(x),), inputs)


def cold_softmax(fw: Framework, *inputs: Array) -> Work:
    sharpness = 1 + random.random()  # in no cache
    return Work(lambda x: (fw.softmax(sharpness * x),), inputs, cold=True, compared=0)


def layer_norm(fw: Framework, *inputs: Array) -> Work:
    return Work(lambda *arrays: (fw.layer_norm(*arrays),), inputs)


def update_and_sum(fw: Framework, x: Array, a: Array, s: Array) -> Work:
    def step(x: Array, a: Array, s: Array) -> Arrays:
        x = s * x
        return x, (a * x).sum()

    return Work(step, (x, a, s / abs(s)), updates=1)


def adam(fw: Framework, p: Array, m: Array, v: Array, g: Array) -> Work:
    def step(p: Array, m: Array, v: Array, g: Array) -> Arrays:
        m = 0.9 * m + 0.1 * g
        v = 0.999 * v + 0.001 * g * g
        return p - 1e-3 * m / (fw.xp.sqrt(v) + 1e-8), m, v

    return Work(step, (p, m, abs(v), g), updates=3)


def cumsum(fw: Framework, *inputs: Array, axis: int) -> Work:
    return Work(lambda x: (x.cumsum(axis),), inputs)


def sort(fw: Framework, *inputs: Array, positions: bool) -> Work:
    return Work(lambda x: (fw.sort(x, positions),), inputs)


def fourier(fw: Framework, *inputs: Array, real: bool, axes: Shape) -> Work:
    transform = fw.xp.fft.rfftn if real else fw.xp.fft.fftn
    return Work(lambda x: (transform(x, None, tuple(axes)),), inputs)


def sparse_product(fw: Framework, x: Array, side: int = 0, longest: int = 0) -> Work:
    """By a Laplacian on a cube with this side, or by random rows of up to `longest` entries."""
    generator = np.random.default_rng(1)
    rows = len(x)
    if side:
        cell = np.arange(rows, dtype=np.int32)[:, None]
        strides = np.array([side * side, side, 1, 1, 1, side, side * side], np.int32)
        signs = np.array([-1, -1, -1, 0, 1, 1, 1], np.int32)
        moved = cell // strides % side + signs
        inside = (moved >= 0) & (moved < side)
        lengths, columns = inside.sum(1), (cell + signs * strides)[inside]
    else:
        lengths = generator.integers(0, longest + 1, rows)
        columns = generator.integers(0, rows, lengths.sum(), np.int32)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    matrix = fw.csr(starts, columns, generator.random(len(columns), np.float32))
    return Work(lambda vector: (matrix @ vector,), (x,))


def tiny_steps(fw: Framework, *inputs: Array, steps: int) -> Work:
    return Work(lambda x, push: (0.999 * fw.xp.flip(x, (0,)) + push,), inputs, 1, steps)


def along(axis: int, part: slice) -> tuple[slice, ...]:
    return (slice(None),) * axis + (part,)


def replay(fw: Framework, *inputs: Array, steps: list[tuple[str, list[int], list[int]]]) -> Work:
    """A random graph; random_graphs.cpp says what each step's numbers mean."""
    xp = fw.xp
    ops: dict[str, Any] = {
        "permute": lambda n, x: fw.permute(x, n),
        "reverse": lambda n, x: xp.flip(x, tuple(n)),
        "slice": lambda n, x: x[along(n[0], slice(n[1], None, n[2]))],
        "merge": lambda n, x: x.reshape(*x.shape[: n[0]], -1, *x.shape[n[0] + 2 :]),
        "add": lambda n, x, y: x + y,
        "subtract": lambda n, x, y: x - y,
        "multiply": lambda n, x, y: x * y,
        "maximum": lambda n, x, y: xp.maximum(x, y),
        "abs": lambda n, x: xp.abs(x),
        "tanh": lambda n, x: xp.tanh(x),
        "sum": lambda n, x: xp.sum(x, tuple(n), keepdims=True),
        "max": lambda n, x: xp.amax(x, tuple(n), keepdims=True),
    }

    def step(*arrays: Array) -> Arrays:
        values: list[Array] = []
        for op, operands, numbers in steps:
            used = [values[i] for i in operands]
            values.append(arrays[numbers[0]] if op == "input" else ops[op](numbers, *used))
        return (fw.dense(values[-1]),)

    return Work(step, inputs)


def shift(fw: Framework, x: Array, axis: int, by: int) -> Array:
    """result[i] = x[i + by], with zeros outside."""
    kept = x[along(axis, slice(by, None) if by > 0 else slice(by))]
    return fw.pad(kept, axis, max(-by, 0), max(by, 0))


def ring(fw: Framework, u: Array, distance: int) -> Array:
    first, *rest = [shift(fw, u, axis, by) for axis in range(3) for by in (distance, -distance)]
    return sum(rest, first)


def difference(fw: Framework, x: Array, axis: int, by: int) -> Array:
    moved = shift(fw, x, axis, by)
    return moved - x if by > 0 else x - moved


def curl(f: Sequence[Array], d: Callable[[Array, int], Array]) -> list[Array]:
    return [d(f[c], b) - d(f[b], c) for b, c in [(1, 2), (2, 0), (0, 1)]]


def line(x: Array, axis: int) -> Array:
    """A copy of one line of a grid, shaped to broadcast over the other two axes."""
    return 1 * x[tuple(slice(None if a == axis else 1) for a in range(3))]


def yee(fw: Framework, *inputs: Array, steps: int, source: bool, pml: int = 0) -> Work:
    cells = inputs[0].shape
    centre = tuple(extent // 2 for extent in cells)
    # A CPML keeps a fading memory of each difference, in a slab at either end of its axis.
    ends = [slice(pml), slice(-pml, None)] if pml else []
    axes = [1, 2, 2, 0, 0, 1] * 2
    memories = [0 * inputs[0][along(axis, end)] for axis in axes for end in ends]
    fades = [0.5 + 0.4 * line(inputs[0], axis) for axis in range(3)]

    def step(time: Array, *arrays: Array) -> Arrays:
        e, h, ce = arrays[:3], arrays[3:6], arrays[-3:]
        updated: list[Array] = []

        def d(by: int, x: Array, axis: int) -> Array:
            total = plain = difference(fw, x, axis, by)
            for end, before in zip(ends, (0, cells[axis] - pml), strict=False):
                slab = along(axis, end)
                fade = fades[axis][slab]
                updated.append(fade * arrays[6 + len(updated)] + (fade - 1) * plain[slab])
                total = total + fw.pad(updated[-1], axis, before, cells[axis] - pml - before)
            return total

        curl_e = curl(e, lambda x, axis: d(1, x, axis))
        new_h = [h[axis] - 0.5 * curl_e[axis] for axis in range(3)]
        curl_h = curl(new_h, lambda x, axis: d(-1, x, axis))
        new_e = [e[axis] + ce[axis] * curl_h[axis] for axis in range(3)]
        if source:
            new_e[2] = fw.add_at(new_e[2], centre, time % 17 * 0.125 - 1)
        return time + 1, *new_e, *new_h, *updated

    state = (0 * inputs[0][0, 0, 0], *inputs[:6], *memories)
    coefficients = [0.5 / (1 + abs(noise)) for noise in inputs[6:]]
    return Work(step, (*state, *coefficients), len(state), steps)


def yee_gradient(fw: Framework, *inputs: Array, steps: int, pml: int) -> Work:
    forward = yee(fw, *inputs, steps=steps, source=True, pml=pml)
    x, y, z = (extent // 2 for extent in inputs[0].shape)

    def energy(*coefficients: Array) -> Array:
        def step(state: Arrays) -> Arrays:
            after = forward.step(*state[1:], *coefficients)
            return state[0] + after[3][x + 9, y, z] ** 2, *after

        at_rest = [fw.xp.zeros_like(array) for array in forward.inputs[: forward.updates]]
        return fw.checkpointed(step, (at_rest[0], *at_rest), steps)[0]

    return Work(lambda *arrays: fw.gradients(energy, *arrays), forward.inputs[-3:])


def acoustic_gradient(fw: Framework, noise: Array, steps: int) -> Work:
    weights = [8 / 5, -1 / 5, 8 / 315, -1 / 560]
    source = tuple(extent // 2 for extent in noise.shape)
    receivers = tuple(np.random.default_rng(1).integers(0, noise.shape, (200, 3)).T)

    def energy(speed: Array, damping: Array) -> Array:
        def step(state: Arrays) -> Arrays:
            total, time, u, old = state
            rings = (weight * ring(fw, u, at + 1) for at, weight in enumerate(weights))
            laplacian = sum(rings, -205 / 24 * u)
            new = (2 * u - (1 - damping) * old + speed * speed * laplacian) / (1 + damping)
            new = fw.add_at(new, source, fw.xp.sin(0.16 * time))
            return total + (new[receivers] ** 2).sum(), time + 1, new, u

        zeros = fw.xp.zeros_like(speed)
        return fw.checkpointed(step, (zeros[source], zeros[source], zeros, zeros), steps)[0]

    return Work(
        lambda speed, damping: fw.gradients(lambda x: energy(x, damping), speed),
        (0.35 + 0.02 * noise, 0.001 * abs(noise)),
    )


def resnet_training(fw: Framework, images: Array, *noise: Array) -> Work:
    if not isinstance(fw, Torch):
        raise Unsupported
    parameters = [0.05 * values for values in noise]
    optimiser = fw.xp.optim.SGD(parameters, lr=1e-6, momentum=0.9)

    def step(batch: Array) -> Arrays:
        gradients = fw.gradients(lambda *weights: resnet18.loss(fw, batch, weights), *parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        optimiser.step()
        return gradients

    return Work(step, (images,))


def bicg(fw: Framework, *noise: Array) -> Work:
    """One iteration, without the example's wall masks and its copy of the best field."""
    stretch = [1 + 0.1j * abs(line(noise[0], axis)) for axis in range(3)]
    shrink = [1 / factor for factor in stretch]

    def product(u: Sequence[Array], v: Sequence[Array]) -> Array:
        terms = u[0] * v[0] + u[1] * v[1] + u[2] * v[2]
        return (terms * stretch[0] * stretch[1] * stretch[2]).sum()

    def step(rho: Array, *arrays: Array) -> Arrays:
        e, r, p, material = (arrays[i : i + 3] for i in range(0, 12, 3))
        once = curl(p, lambda x, axis: difference(fw, x, axis, 1) * shrink[axis])
        twice = curl(once, lambda x, axis: difference(fw, x, axis, -1) * shrink[axis])
        ap = [twice[a] - material[a] * p[a] for a in range(3)]
        alpha = rho / product(p, ap)
        new_r = [r[a] - alpha * ap[a] for a in range(3)]
        new_rho = product(new_r, new_r)
        new_e = [e[a] + alpha * p[a] for a in range(3)]
        new_p = [new_r[a] + new_rho / rho * p[a] for a in range(3)]
        squares = [x.real**2 + x.imag**2 for x in new_r]
        return new_rho, *new_e, *new_r, *new_p, (squares[0] + squares[1] + squares[2]).sum() ** 0.5

    vectors = [factor * x for factor in (0, 1, 1) for x in noise]
    materials = [0.15 + 0.05 * x.real for x in noise]
    return Work(step, (product(noise, noise), *vectors, *materials), updates=10)


def heat(fw: Framework, *inputs: Array, steps: int) -> Work:
    return Work(lambda u: (0.4 * u + 0.1 * ring(fw, u, 1),), inputs, 1, steps)


def wave(fw: Framework, u: Array, before: Array, noise: Array, steps: int) -> Work:
    def step(u: Array, before: Array, speed: Array) -> Arrays:
        laplacian = -205 / 24 * u
        for distance, weight in enumerate([8 / 5, -1 / 5, 8 / 315, -1 / 560], 1):
            laplacian = laplacian + weight * ring(fw, u, distance)
        return 2 * u - before + speed * laplacian, u

    return Work(step, (u, before, 0.1 + 0.05 * noise), 2, steps)


def lattice_boltzmann(fw: Framework, *inputs: Array, steps: int) -> Work:
    directions = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1)]
    weights = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
    opposites = [directions.index((-x, -y)) for x, y in directions]

    def step(*fields: Array) -> Arrays:
        f = [fw.xp.roll(fields[q], directions[q], (0, 1)) for q in range(9)]
        density = sum(f[1:], f[0])
        per_density = 1 / density
        u = (f[1] - f[2] + f[5] - f[6] + f[7] - f[8]) * per_density
        v = (f[3] - f[4] + f[5] - f[6] - f[7] + f[8]) * per_density
        at_rest = 1 - 1.5 * (u * u + v * v)
        speeds = [u, -u, v, -v, u + v, -(u + v), u - v, v - u]
        shares = [at_rest] + [at_rest + speed * (3 + 4.5 * speed) for speed in speeds]
        relaxed = [f[q] + 1.6 * (weights[q] * density * shares[q] - f[q]) for q in range(9)]
        return tuple(fw.xp.where(fields[9], f[opposites[q]], relaxed[q]) for q in range(9))

    populations = [weights[q] * (1 + 0.05 * inputs[q]) for q in range(9)]
    return Work(step, (*populations, abs(inputs[9]) < 0.05), 9, steps)


def matmul(
    fw: Framework, *inputs: Array, a_transposed: bool = False, b_transposed: bool = False
) -> Work:
    """With a third input, that bias and a ReLU follow."""

    def step(a: Array, b: Array, *bias: Array) -> Arrays:
        c = (a.swapaxes(-1, -2) if a_transposed else a) @ (
            b.swapaxes(-1, -2) if b_transposed else b
        )
        return ((c + bias[0]).clip(min=0) if bias else c,)

    return Work(step, inputs)


def convolution(fw: Framework, *inputs: Array, direction: str, shape: Shape, **conv: int) -> Work:
    return Work(lambda a, b: (fw.convolve(direction, a, b, shape, **conv),), inputs)


def max_pool(fw: Framework, *inputs: Array) -> Work:
    return Work(fw.max_pool, inputs, compared=1)


def max_pool_grad(fw: Framework, dy: Array, noise: Array) -> Work:
    state = fw.pool_state(fw.cast(abs(noise) * 4, "i32") % 4)
    return Work(lambda *arrays: (fw.max_pool_grad(*arrays),), (dy, *state))
