#!/usr/bin/env python3
"""Compares the cost model with measurements of real chips, and fits a target file to them.

docs/simulator.md says which files the folder may hold, and where they are published.
"""

import argparse
import json
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import scipy.optimize

import tilewright as tw
from silicon_cases import cerebras, graphcore, tenstorrent, transfers
from silicon_cases.series import Json, Series, changed, holder_of

READERS: dict[str, Callable[[Path], Iterator[Series]]] = {
    "wormhole-noc.json": partial(transfers.data_movement, "wormhole"),
    "blackhole-noc.json": partial(transfers.data_movement, "blackhole"),
    "wormhole-cycles.json": transfers.remaps,
    "wormhole-dram-to-l1.json": transfers.traced_reads,
    "tenstorrent-chip-links.json": transfers.chip_links,
    "wormhole-gemm.json": partial(tenstorrent.products, "wormhole"),
    "blackhole-gemm.json": partial(tenstorrent.products, "blackhole"),
    "wormhole-model-clip.json": tenstorrent.model,
    "ipu-mk2-matrix-unit.json": graphcore.matrix_unit,
    "ipu-mk1-blur.json": graphcore.blur,
    "wse3-gemm-gemv.json": cerebras.products,
    "ipu-poplibs-model.json": graphcore.poplibs,
}


class BadInput(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    series: Series
    predicted: list[float]

    def ratios(self) -> list[float]:
        if self.series.is_summed:
            return [sum(self.predicted) / sum(self.series.measured)]
        return [
            ours / real for ours, real in zip(self.predicted, self.series.measured, strict=True)
        ]

    def error(self) -> float:
        return statistics.fmean(abs(ratio - 1) for ratio in self.ratios())


def read_series(folder: Path, only: str) -> list[Series]:
    found: list[Series] = []
    for name, reader in READERS.items():
        if not (folder / name).exists():
            continue
        try:
            own = list(reader(folder / name))
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise BadInput(f"{folder / name} cannot be read as published: {error!r}") from error
        if empty := [one.name for one in own if min(one.measured, default=0) <= 0]:
            raise BadInput(f"{folder / name}: '{empty[0]}' needs times, all of them positive")
        found += own
    if not found:
        raise BadInput(f"{folder} has none of {', '.join(READERS)}")
    if chosen := [one for one in found if re.search(only, f"{one.group}: {one.name}")]:
        return chosen
    raise BadInput(f"no series in {folder} matches --only '{only}'")


def figure_at(target: Json, key: str) -> float:
    try:
        holder, last = holder_of(target, key)
        figure = holder[last]
    except (KeyError, IndexError, TypeError):
        figure = None
    if isinstance(figure, bool) or not isinstance(figure, int | float) or figure <= 0:
        raise BadInput(f"--fit: '{key}' is no positive figure of the target; set one to start from")
    return figure


def fitted(target: Json, keys: list[str], series: list[Series]) -> Json:
    """Least squares of the errors' logarithms, in which every series weighs the same."""
    if (cases := sum(len(one.measured) for one in series)) <= len(keys):
        raise BadInput(
            f"{cases} measured cases are too few to fit {', '.join(keys)}; "
            f"give more than {len(keys)}, or fit fewer figures"
        )
    start = [figure_at(target, key) for key in keys]

    def scaled(logarithms: list[float]) -> Json:
        figures = [old * math.exp(change) for old, change in zip(start, logarithms, strict=True)]
        return changed(target, {k: float(f"{x:.5g}") for k, x in zip(keys, figures, strict=True)})

    def misses(shifted: list[float]) -> list[float]:
        candidate = scaled([x - 1 for x in shifted])
        ratios = [Outcome(one, one.predict(candidate)).ratios() for one in series]
        return [math.log(min(ratio, 100)) / len(own) ** 0.5 for own in ratios for ratio in own]

    # Cycles are whole numbers, so slopes need long steps. Those are relative, hence the start at 1.
    shares = ("efficiency", "fidelity")
    highest = [
        1.001 - math.log(old * 1.001) if key.endswith(shares) else math.inf
        for key, old in zip(keys, start, strict=True)
    ]
    best = scipy.optimize.least_squares(
        misses, [1] * len(keys), bounds=(-math.inf, highest), diff_step=0.02, ftol=1e-3, xtol=1e-3
    )
    return scaled([x - 1 for x in best.x])


def summary(outcomes: list[Outcome]) -> str:
    if not outcomes:
        return " | | "
    errors = [outcome.error() for outcome in outcomes]
    return f"{len(errors)} | {statistics.fmean(errors):.1%} | {max(errors):.1%}"


def print_tables(groups: dict[str, list[Outcome]]) -> None:
    print("\n| Cases | Series left out | Mean error | Worst | In sample | Mean error | Worst |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for group, outcomes in groups.items():
        if outcomes[0].series.is_silicon:
            sides = ([o for o in outcomes if o.series.is_for_fitting == s] for s in (False, True))
            print(f"| {group} | {' | '.join(map(summary, sides))} |")
    for group, outcomes in groups.items():
        if not outcomes[0].series.is_silicon:
            ratios = [ratio for outcome in outcomes for ratio in outcome.ratios()]
            fitting = [ratio for ratio in ratios if math.isfinite(ratio)] or [math.nan]
            print(
                f"{group}: geometric mean {statistics.geometric_mean(fitting):.2f} of its cycles, "
                f"at most {max(fitting):.2f}; {ratios.count(math.inf)} of {len(ratios)} do not fit"
            )


def plot(groups: dict[str, list[Outcome]], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(9, 8), layout="constrained")
    for at, (group, outcomes) in enumerate(groups.items()):
        measured = [cycles for outcome in outcomes for cycles in outcome.series.measured]
        predicted = [cycles for outcome in outcomes for cycles in outcome.predicted]
        axes.scatter(measured, predicted, s=14, alpha=0.6, label=group, marker="ox"[at // 10 % 2])
    axes.axline((1e3, 1e3), (1e4, 1e4), color="black", linewidth=0.5)
    axes.set(xscale="log", yscale="log", xlabel="Measured cycles", ylabel="Predicted cycles")
    axes.legend()
    figure.savefig(path)


def run(flags: argparse.Namespace) -> None:
    series = read_series(flags.folder, flags.only)
    targets = {one.preset: json.loads(tw.Target.preset(one.preset).json()) for one in series}
    if (flags.fit or flags.target) and len(targets) > 1:
        raise BadInput(f"the series are of {', '.join(targets)}; choose one chip's with --only")
    chip = series[0].preset
    if flags.target:
        targets[chip] = json.loads(tw.Target.load(flags.target).json())
    if flags.on:
        series = [replace(s, is_for_fitting=bool(re.search(flags.on, s.name))) for s in series]
    if flags.fit:
        targets[chip] = fitted(targets[chip], flags.fit, [s for s in series if s.is_for_fitting])
        print(*(f"{key} = {figure_at(targets[chip], key)}" for key in flags.fit), sep="\n")
    if flags.save:
        flags.save.write_text(json.dumps(targets[chip], indent=2) + "\n")

    groups: dict[str, list[Outcome]] = defaultdict(list)
    for one in series:
        outcome = Outcome(one, one.predict(targets[one.preset]))
        groups[one.group].append(outcome)
        ratios, side = outcome.ratios(), "in sample" if one.is_for_fitting else "left out"
        spread = f"{min(ratios):5.2f} to {max(ratios):5.2f}"
        print(f"{outcome.error():6.1%}  {spread}  {side:9}  {one.group}: {one.name}", flush=True)
        for ours, real in zip(outcome.predicted, one.measured, strict=True) if flags.cases else ():
            print(f"{ours:24.0f} against {real:.0f}")
    print_tables(groups)
    if flags.plot:
        plot(groups, flags.plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of measurements")
    parser.add_argument("--only", default="", metavar="REGEX", help="the series to build")
    parser.add_argument("--cases", action="store_true", help="print every case too")
    parser.add_argument("--plot", type=Path, help="where to draw predicted against measured")
    parser.add_argument("--target", type=Path, help="a target file, in place of the preset")
    parser.add_argument("--fit", nargs="+", metavar="KEY", help="such as fabric.hop_cycles")
    parser.add_argument("--on", metavar="REGEX", help="the series to fit; by default about half")
    parser.add_argument("--save", type=Path, help="where to write the fitted target")
    try:
        run(parser.parse_args())
    except (BadInput, tw.Error, OSError, re.error) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
