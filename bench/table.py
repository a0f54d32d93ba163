"""Prints the benchmark's JSON, with the peers' times merged in, as one table."""

import statistics
from typing import Any

Json = dict[str, Any]
OURS = "tilewright"


def figure(case: Json, seconds: float) -> float:
    work: float = case["work"]
    if case["unit"] == "us":
        return seconds / work * 1e6
    return work / seconds / (1e12 if case["unit"] == "TFLOP/s" else 1e9)


def speedups(case: Json) -> dict[str, float]:
    """Our speed over each peer's, and over the best peer's."""
    seconds = case["seconds"]
    if OURS not in seconds:
        return {}
    ratios = {peer: time / seconds[OURS] for peer, time in seconds.items() if peer != OURS}
    return ratios | {"best": min(ratios.values())} if ratios else {}


def case_row(case: Json, runners: list[str], copy_rate: float) -> list[str]:
    seconds, ratios = case["seconds"], speedups(case)
    share = case["bytes"] / seconds[OURS] / copy_rate if OURS in seconds else 0
    row = [case["name"], case["unit"], f"{share:.3f}" if share else "-"]
    for runner in runners:
        cell = "FAILED" if runner in case["errors"] else "-"
        if runner in seconds:
            cell = f"{figure(case, seconds[runner]):.5g}"
        row.append(cell + (f" ({ratios[runner]:.2f})" if runner in ratios else ""))
    return row


def group_lines(cases: list[Json]) -> list[str]:
    groups: dict[tuple[str, str], list[float]] = {}
    for case in cases:
        group, slash, _ = case["name"].partition("/")
        for peer, ratio in speedups(case).items() if slash else ():
            groups.setdefault((group, peer), []).append(ratio)
    return [
        f"{group} over {peer}: geometric mean {statistics.geometric_mean(ratios):.3f}, "
        f"lowest {min(ratios):.2f}, of {len(ratios)} cases"
        for (group, peer), ratios in groups.items()
    ]


def table(results: Json) -> str:
    cases, copy_rate = results["cases"], results["copy_bytes_per_second"]
    runners = list(dict.fromkeys([OURS] + [r for c in cases for r in c["seconds"] | c["errors"]]))
    rows = [["case", "unit", "of copy", *runners]]
    rows += [case_row(case, runners, copy_rate) for case in cases]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        f"{results['device']}; copy {copy_rate / 1e9:.4g} GB/s; "
        f"scale {results['scale']}, seed {results['seed']}",
        *dict.fromkeys(results.get("peers", {}).values()),
        "In brackets: our speed over the peer's.\n",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        "",
        *group_lines(cases),
        *(f"{c['name']}, {who}: {why}" for c in cases for who, why in c["errors"].items()),
    ]
    return "\n".join(lines)
