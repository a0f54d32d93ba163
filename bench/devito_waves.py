#!/usr/bin/env python3
"""Runs Devito on the wave solvers that tilewright-bench ran on a CPU, and prints one table.

tilewright-bench --suite solvers --json > ours.json && bench/devito_waves.py ours.json
"""

import argparse
import importlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from table import table

Symbolic = Any
Run = Callable[[], None]

devito = importlib.import_module("devito")
generator = np.random.default_rng(0)


def filled(function: Symbolic, middle: float = 0, spread: float = 1) -> Symbolic:
    function.data[:] = middle + spread * (2 * generator.random(function.data.shape, np.float32) - 1)
    return function


def grid_of(cells: Sequence[int]) -> Symbolic:
    return devito.Grid(shape=tuple(cells), extent=tuple(extent - 1.0 for extent in cells))


def tuned(grid: Symbolic, equations: list[Symbolic], steps: int) -> Run:
    """Runs the operator once under Devito's own search for block sizes, and keeps those."""
    operator = devito.Operator(equations, subs=grid.spacing_map, language="openmp")
    operator.apply(time_m=0, time_M=steps - 1, autotune=("aggressive", "preemptive"))
    searches = operator._state.get("autotuning")
    blocks = searches[-1]["tuned"] if searches else {}
    return lambda: operator.apply(time_m=0, time_M=steps - 1, **blocks)


def acoustic_shot(cells: Sequence[int], steps: int) -> Run:
    grid = grid_of(cells)
    u = filled(devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=8))
    speed = filled(devito.Function(name="speed", grid=grid), 0.3, 0.05)
    damping = filled(devito.Function(name="damping", grid=grid), 0.01, 0.01)

    def points(name: str, count: int) -> Symbolic:
        at = generator.random((count, 3)) * (np.array(cells) - 2)
        return devito.SparseTimeFunction(
            name=name, grid=grid, npoint=count, nt=steps, coordinates=at
        )

    source = filled(points("source", 1))
    new = (2 * u - (1 - damping) * u.backward + speed * speed * u.laplace) / (1 + damping)
    equations = [devito.Eq(u.forward, new)]
    equations += source.inject(field=u.forward, expr=source)
    equations += points("traces", 200).interpolate(expr=u.forward)
    return tuned(grid, equations, steps)


def elastic(cells: Sequence[int], steps: int, order: int) -> Run:
    """Each field is updated in place, as in solvers.cpp, so Devito keeps one copy of it."""
    grid = grid_of(cells)
    axes = grid.dimensions

    def field(name: str, staggered: Symbolic) -> Symbolic:
        return filled(
            devito.TimeFunction(
                name=name, grid=grid, space_order=order, save=devito.Buffer(1), staggered=staggered
            )
        )

    def medium(name: str, middle: float, spread: float) -> Symbolic:
        return filled(devito.Function(name=name, grid=grid), middle, spread).indexify()

    velocity = [field(f"v{i}", axis) for i, axis in enumerate(axes)]
    pairs = list(itertools.combinations_with_replacement(range(3), 2))
    stress = {
        (i, j): field(f"s{i}{j}", devito.NODE if i == j else (axes[i], axes[j])) for i, j in pairs
    }
    buoyancy, lame = medium("b", 0.2, 0.02), medium("lame", 0.2, 0.02)
    mu, damping = medium("mu", 0.1, 0.02), medium("damping", 0.99, 0.01)

    equations = []
    for i, v in enumerate(velocity):
        force = sum(stress[min(i, j), max(i, j)].diff(axes[j]) for j in range(3))
        equations.append(devito.Eq(v.forward, damping * (v + buoyancy * force)))
    slope = [[v.forward.diff(axis) for axis in axes] for v in velocity]
    for (i, j), s in stress.items():
        change = mu * (slope[i][j] + slope[j][i])
        if i == j:
            change += lame * sum(slope[k][k] for k in range(3))
        equations.append(devito.Eq(s.forward, damping * (s + change)))
    return tuned(grid, equations, steps)


SOLVERS: dict[str, Callable[[Sequence[int], int], Run]] = {
    "solvers.acoustic_shot": acoustic_shot,
    "solvers.elastic4": lambda cells, steps: elastic(cells, steps, 4),
    "solvers.elastic8": lambda cells, steps: elastic(cells, steps, 8),
}


def seconds(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path, help="from tilewright-bench --json")
    results = json.loads(parser.parse_args().results.read_bytes())
    results["cases"] = [case for case in results["cases"] if case["workload"] in SOLVERS]
    if results["kind"] != "cpu" or not results["cases"]:
        sys.exit("the results must hold solvers/acoustic_shot or solvers/elastic*, run on a CPU")
    devito.configuration["log-level"] = "WARNING"
    results["peers"] = {"devito": f"Devito {devito.__version__}, with OpenMP"}
    for case in results["cases"]:
        run = SOLVERS[case["workload"]](case["inputs"][0]["shape"], case["arguments"]["steps"])
        case["seconds"]["devito"] = statistics.median(seconds(run) for _ in range(5))
    print(table(results))


if __name__ == "__main__":
    main()
