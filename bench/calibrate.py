#!/usr/bin/env python3
"""Fits four figures of a mesh or torus to measured cycles, and cross-validates the fit.

Every prediction comes from `tilewright replay`, so it is the real model that is fitted.
"""

import argparse
import functools
import itertools
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

# The latency is the fourth. It adds to every case alike, and so is solved for, not searched.
FIGURES = ("port_bytes_per_cycle", "link_bytes_per_cycle", "lockstep")
Point = tuple[float, ...]
Cycles = dict[str, float]
Model = Callable[[Point], Cycles]


def best_latency(predicted: Cycles, measured: Cycles) -> float:
    pulls = sum((cycles - predicted[case]) / cycles**2 for case, cycles in measured.items())
    return max(0, round(pulls / sum(cycles**-2 for cycles in measured.values())))


def errors(predicted: Cycles, latency: float, measured: Cycles) -> Cycles:
    return {case: (predicted[case] + latency) / cycles - 1 for case, cycles in measured.items()}


def fit(model: Model, measured: Cycles, peak: float) -> tuple[Point, float]:
    """Least squares of relative errors, by a pattern search that starts from the datasheet."""

    def loss(point: Point) -> float:
        if min(point) <= 0 or max(point[:2]) > peak or point[2] > 1:
            return float("inf")
        predicted = model(point)
        misses = errors(predicted, best_latency(predicted, measured), measured)
        return sum(miss**2 for miss in misses.values())

    point: Point = (peak, peak, 0.5)
    for scale in (16, 8, 4, 2, 1):
        steps = (0.1 * scale, 0.1 * scale, 0.01 * scale)
        while True:
            around = [
                tuple(round(x + s * step, 2) for x, s, step in zip(point, way, steps, strict=True))
                for way in itertools.product((0, -1, 1), repeat=len(point))
            ]
            best = min(around, key=loss)
            if best == point:
                break
            point = best
    return point, best_latency(model(point), measured)


def summary(misses: Cycles) -> str:
    sizes = [abs(miss) for miss in misses.values()]
    return f"{sum(sizes) / len(sizes):.1%} on average, {max(sizes):.1%} at worst"


def report(model: Model, measured: Cycles, peak: float) -> None:
    point, latency = fit(model, measured, peak)
    fitted = errors(model(point), latency, measured)
    left_out: Cycles = {}
    for case, cycles in measured.items():
        others = {name: value for name, value in measured.items() if name != case}
        point_without, latency_without = fit(model, others, peak)
        left_out |= errors(model(point_without), latency_without, {case: cycles})
        print(f"{case:32} {cycles:8} {fitted[case]:+7.1%} fitted {left_out[case]:+7.1%} left out")
    print(json.dumps(dict(zip(FIGURES, point, strict=True)) | {"latency_cycles": latency}))
    print(f"Fitted: {summary(fitted)}\nLeave-one-out: {summary(left_out)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transfers", type=Path, help="what `tilewright replay` reads")
    parser.add_argument("cycles", type=Path, help="a JSON object of case names and measured cycles")
    parser.add_argument("--target", required=True, help="a preset or a target file")
    parser.add_argument("--peak", type=float, required=True, help="a link's bytes per cycle")
    parser.add_argument("--tilewright", default="build/bin/tilewright", help="the program")
    flags = parser.parse_args()

    def run(*arguments: str | Path) -> bytes:
        return subprocess.check_output([flags.tilewright, *arguments])

    measured: Cycles = json.loads(flags.cycles.read_bytes())
    transfers = json.loads(flags.transfers.read_bytes())
    if unknown := measured.keys() - transfers.keys():
        parser.error(f"{flags.transfers} has no case {min(unknown)}")
    if len(measured) <= len(FIGURES) + 1:
        parser.error(f"{len(measured)} timings are too few to fit four figures")
    target = json.loads(run("targets", flags.target))

    with tempfile.TemporaryDirectory() as folder:
        cases, candidate = Path(folder, "cases.json"), Path(folder, "target.json")
        cases.write_text(json.dumps({case: transfers[case] for case in measured}))

        @functools.cache
        def model(point: Point) -> Cycles:
            target["fabric"].update(zip(FIGURES, point, strict=True), latency_cycles=0)
            candidate.write_text(json.dumps(target))
            return dict(json.loads(run("replay", cases, "--target", candidate)))

        report(model, measured, flags.peak)


if __name__ == "__main__":
    main()
