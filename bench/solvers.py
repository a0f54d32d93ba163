"""The peers of physics/solvers.cpp, as users of JAX write them. Each has its namesake's inputs."""

import itertools
from collections.abc import Callable, Sequence

from frameworks import Array, Arrays, Jax, Unsupported
from frameworks import NumPy as Framework
from workloads import Work, shift


def jax_only(fw: Framework) -> Jax:
    if not isinstance(fw, Jax):
        raise Unsupported
    return fw


def rolled(fw: Framework, x: Array, axis: int, by: int) -> Array:
    return fw.xp.roll(x, -by, axis)


def total(terms: Sequence[Array]) -> Array:
    return sum(terms[1:], terms[0])


def ring(at: Callable[[int, int], Array], axes: range, distance: int = 1) -> Array:
    return total([at(axis, by) for axis in axes for by in (distance, -distance)])


def points(fw: Framework, noise: Array, cells: Sequence[int]) -> tuple[Arrays, Array]:
    """The eight cells around each point, and their weights."""
    corners, weights = [], 1.0
    for axis in range(3):
        at = abs(noise[axis]) * (cells[axis] - 2)
        up = (fw.xp.arange(8) >> axis) & 1
        corners.append(fw.cast(at, "i32") + up)
        weights = weights * fw.xp.where(up > 0, at % 1, 1 - at % 1)
    return tuple(corners), weights


def acoustic_shot(fw: Framework, *inputs: Array, steps: int) -> Work:
    jax_only(fw)
    u, old, speed, damping, wavelet, *positions = inputs
    (source, strengths), (receivers, gains) = (points(fw, at, u.shape) for at in positions)

    def step(u: Array, old: Array, traces: Array, time: Array, c: Array, d: Array) -> Arrays:
        laplacian = -205 / 24 * u
        for r, weight in enumerate([8 / 5, -1 / 5, 8 / 315, -1 / 560], 1):
            laplacian += weight * ring(lambda axis, by: shift(fw, u, axis, by), range(3), r)
        new = (2 * u - (1 - d) * old + c * c * laplacian) / (1 + d)
        new = new.at[source].add(strengths * wavelet[time])
        heard = (new[receivers] * gains).sum(1)
        return new, u, traces.at[time].set(heard), (time + 1) % len(wavelet)

    traces = fw.xp.zeros((len(wavelet), len(gains)), "float32")
    state = (u, old, traces, fw.xp.zeros((), "int32"))
    return Work(step, (*state, 0.3 + 0.05 * speed, 0.01 + 0.01 * damping), 4, steps)


def elastic(fw: Framework, inputs: Arrays, weights: Sequence[float], steps: int) -> Work:
    def slope(x: Array, axis: int, forward: bool) -> Array:
        def at(by: int) -> Array:
            return shift(fw, x, axis, by) if by else x

        return total([w * (at(k + forward) - at(forward - k - 1)) for k, w in enumerate(weights)])

    def place(i: int, j: int) -> int:
        return 3 + i if i == j else 5 + i + j

    def step(*arrays: Array) -> Arrays:
        *f, buoyancy, lame, mu, damping = arrays
        for i in range(3):
            force = total([slope(f[place(i, j)], j, i == j) for j in range(3)])
            f[i] = damping * (f[i] + buoyancy * force)
        stretch = [slope(f[i], i, False) for i in range(3)]
        for i, j in itertools.combinations_with_replacement(range(3), 2):
            if i == j:
                change = lame * total(stretch) + 2 * mu * stretch[i]
            else:
                change = mu * (slope(f[i], j, True) + slope(f[j], i, True))
            f[place(i, j)] = damping * (f[place(i, j)] + change)
        return tuple(f)

    ranges = [(0.2, 0.02), (0.2, 0.02), (0.1, 0.02), (0.99, 0.01)]
    medium = [middle + spread * x for (middle, spread), x in zip(ranges, inputs[9:], strict=True)]
    return Work(step, (*inputs[:9], *medium), 9, steps)


def elastic4(fw: Framework, *inputs: Array, steps: int) -> Work:
    return elastic(fw, inputs, [9 / 8, -1 / 24], steps)


def elastic8(fw: Framework, *inputs: Array, steps: int) -> Work:
    return elastic(fw, inputs, [1225 / 1024, -245 / 3072, 49 / 5120, -5 / 7168], steps)


def shallow_water(fw: Framework, *inputs: Array, steps: int) -> Work:
    xp = fw.xp

    def advanced(state: Sequence[Array], dt: Array) -> list[Array]:
        new = list(state)
        for axis in range(2):
            velocity = state[1 + axis] / state[0]
            speed = abs(velocity) + xp.sqrt(state[0])
            fastest = xp.maximum(speed, rolled(fw, speed, axis, 1))
            for k, q in enumerate(state):
                flux = q * velocity
                if k == 1 + axis:
                    flux = flux + 0.5 * state[0] * state[0]
                jump = rolled(fw, q, axis, 1) - q
                face = 0.5 * (flux + rolled(fw, flux, axis, 1) - fastest * jump)
                new[k] = new[k] - dt * (face - rolled(fw, face, axis, -1))
        return new

    def step(*q: Array) -> Arrays:
        dt = 0.3 / (xp.maximum(abs(q[1]), abs(q[2])) / q[0] + xp.sqrt(q[0])).max()
        return tuple(0.5 * (a + b) for a, b in zip(q, advanced(advanced(q, dt), dt), strict=True))

    return Work(step, (1 + 0.1 * inputs[0], 0.1 * inputs[1], 0.1 * inputs[2]), 3, steps)


def weno5(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
    def weight(ideal: float, curvature: Array, slope: Array) -> Array:
        return ideal / (1e-6 + 13 / 12 * curvature**2 + 0.25 * slope**2) ** 2

    left = weight(0.1, a - 2 * b + c, a - 4 * b + 3 * c)
    middle = weight(0.6, b - 2 * c + d, b - d)
    right = weight(0.3, c - 2 * d + e, 3 * c - 4 * d + e)
    weighted = left * (2 * a - 7 * b + 11 * c) + middle * (5 * c - b + 2 * d)
    return (weighted + right * (2 * c + 5 * d - e)) / (6 * (left + middle + right))


def weno(fw: Framework, *inputs: Array, steps: int) -> Work:
    xp = fw.xp

    def pressure(s: Sequence[Array]) -> Array:
        return 0.4 * (s[4] - 0.5 * (s[1] * s[1] + s[2] * s[2] + s[3] * s[3]) / s[0])

    def advanced(s: Sequence[Array], fastest: Array) -> list[Array]:
        new, p = list(s), pressure(s)
        for axis, k in itertools.product(range(3), range(5)):
            flux = (s[k] + p if k == 4 else s[k]) * (s[1 + axis] / s[0])
            if k == 1 + axis:
                flux = flux + p
            up, down = flux + fastest * s[k], flux - fastest * s[k]
            face = weno5(*(rolled(fw, up, axis, by) for by in range(-2, 3)))
            face = face + weno5(*(rolled(fw, down, axis, by) for by in range(3, -2, -1)))
            new[k] = new[k] - 0.1 / fastest * (face - rolled(fw, face, axis, -1))
        return new

    def step(*q: Array) -> Arrays:
        flow = xp.maximum(xp.maximum(abs(q[1]), abs(q[2])), abs(q[3])) / q[0]
        fastest = (flow + xp.sqrt(1.4 * pressure(q) / q[0])).max()
        stage = advanced(q, fastest)
        for share in (0.25, 2 / 3):
            pairs = zip(q, advanced(stage, fastest), strict=True)
            stage = [(1 - share) * old + share * new for old, new in pairs]
        return tuple(stage)

    state = tuple(middle + 0.1 * x for middle, x in zip((1, 0, 0, 0, 2.5), inputs, strict=True))
    return Work(step, state, 5, steps)


def dslash(fw: Framework, *inputs: Array, steps: int) -> Work:
    xp = fw.xp
    phases = [(1j, 1j), (-1, 1), (1j, -1j), (1, 1)]

    def step(psi: Array, *links: Array) -> Arrays:
        new = [0.5 * spinor for spinor in psi]
        for mu, sign, spin in itertools.product(range(4), (1, -1), range(2)):
            partner = 3 - spin if mu < 2 else 2 + spin
            phase = complex(sign * phases[mu][spin])
            half = psi[spin] + phase * psi[partner]
            if sign > 0:
                hop = xp.einsum("ab...,b...->a...", links[mu], rolled(fw, half, 1 + mu, 1))
            else:
                hop = rolled(fw, xp.einsum("ba...,b...->a...", links[mu].conj(), half), 1 + mu, -1)
            new[spin] = new[spin] - 0.05 * hop
            new[partner] = new[partner] - phase.conjugate() * 0.05 * hop
        return (xp.stack(new),)

    return Work(step, inputs, 1, steps)


def d3q19(fw: Framework, noise: Array, steps: int) -> Work:
    velocities = [v for v in itertools.product((0, 1, -1), repeat=3) if 0 in v]

    def signed_sum(terms: Sequence[Array], signs: Sequence[int]) -> Array:
        return sum(x if sign > 0 else -x for x, sign in zip(terms, signs, strict=True) if sign)

    def step(f: Array) -> Arrays:
        pulled = [fw.xp.roll(f[q], v, (0, 1, 2)) for q, v in enumerate(velocities)]
        density = total(pulled)
        u = [signed_sum(pulled, signs) / density for signs in zip(*velocities, strict=True)]
        at_rest = 1 - 1.5 * total([x * x for x in u])
        new = []
        for own, v in zip(pulled, velocities, strict=True):
            weight, along = (0, 1 / 36, 1 / 18, 1 / 3)[v.count(0)], signed_sum(u, v)
            new.append(own + 1.2 * (weight * density * (at_rest + along * (3 + 4.5 * along)) - own))
        return (fw.xp.stack(new),)

    return Work(step, (0.05 + 0.005 * noise,), 1, steps)


def heat4d(fw: Framework, *inputs: Array, steps: int) -> Work:
    def step(u: Array) -> Arrays:
        return (0.2 * u + 0.1 * ring(lambda axis, by: rolled(fw, u, axis, by), range(4)),)

    return Work(step, inputs, 1, steps)


def batched_reaction(fw: Framework, u: Array, v: Array, feed: Array, steps: int) -> Work:
    def laplacian(x: Array) -> Array:
        return ring(lambda axis, by: rolled(fw, x, axis, by), range(1, 3)) - 4 * x

    def step(u: Array, v: Array, feed: Array) -> Arrays:
        return (
            u + 0.16 * laplacian(u) - u * v * v + feed * (1 - u),
            v + 0.08 * laplacian(v) + u * v * v - (feed + 0.06) * v,
        )

    return Work(step, (0.5 + 0.1 * u, 0.25 + 0.1 * v, 0.04 + 0.02 * feed), 2, steps)


def pressure_cg(fw: Framework, x: Array, r: Array, _: Array, steps: int) -> Work:
    def step(x: Array, r: Array, p: Array, rho: Array) -> Arrays:
        ap = 6 * p - ring(lambda axis, by: shift(fw, p, axis, by), range(3))
        alpha = rho / (p * ap).sum()
        r = r - alpha * ap
        new_rho = (r * r).sum().clip(1e-20)
        return x + alpha * p, r, r + new_rho / rho * p, new_rho

    return Work(step, (x, r, 1 * r, (r * r).sum()), 4, steps)


def multigrid(fw: Framework, *inputs: Array, steps: int) -> Work:
    def around(u: Array) -> Array:
        return ring(lambda axis, by: shift(fw, u, axis, by), range(3))

    def smooth(u: Array, source: Array, sweeps: int) -> Array:
        # Written out, XLA would compute each sweep again for every neighbour.
        loop = jax_only(fw).jax.lax.fori_loop
        return loop(0, sweeps, lambda _, u: u + 0.8 * ((around(u) - source) / 6 - u), u)

    def v_cycle(u: Array, source: Array) -> Array:
        if any(extent % 2 or extent < 4 for extent in u.shape):
            return smooth(u, source, 16)
        u = smooth(u, source, 2)
        pairs = [part for extent in u.shape for part in (extent // 2, 2)]
        rest = 0.5 * (source - (around(u) - 6 * u)).reshape(pairs).sum((1, 3, 5))
        error = v_cycle(fw.xp.zeros_like(rest), rest)[:, None, :, None, :, None]
        return smooth((u.reshape(pairs) + error).reshape(u.shape), source, 2)

    return Work(lambda u, source: (v_cycle(u, source),), inputs, 1, steps)


def tridiagonal(fw: Framework, u: Array, noise: Array, steps: int) -> Work:
    """Thomas's algorithm, as two scans over the planes."""
    scan = jax_only(fw).jax.lax.scan

    def eliminate(before: Arrays, row: Arrays) -> tuple[Arrays, Arrays]:
        (upper, right), (k, u) = before, row
        pivot = 1 + 2 * k + k * upper
        after = -k / pivot, (u + k * right) / pivot
        return after, after

    def substitute(after: Array, row: Arrays) -> Arrays:
        x = row[1] - row[0] * after
        return x, x

    def step(u: Array, k: Array) -> Arrays:
        zero = fw.xp.zeros_like(u[0])
        rows = scan(eliminate, (zero, zero), (k, u))[1]
        return (scan(substitute, zero, rows, reverse=True)[1],)

    return Work(step, (u, 0.2 + 0.1 * noise), 1, steps)
