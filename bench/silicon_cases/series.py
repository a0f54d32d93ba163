"""What every kind of measurement has in common."""

import copy
import json
import tempfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tilewright as tw

Json = dict[str, Any]


@dataclass(frozen=True)
class Series:
    group: str  # its row in the table of errors
    name: str
    preset: str
    measured: list[float]  # cycles
    predict: Callable[[Json], list[float]]  # from a target file; infinite where it does not fit
    is_for_fitting: bool = False
    is_summed: bool = False  # its error is that of the total
    is_silicon: bool = True


def in_fitted_half(name: str) -> bool:
    """Depends on the name alone, so that more measurements move no series to the other side."""
    return zlib.crc32(name.encode()) % 2 == 0


def holder_of(target: Json, key: str) -> tuple[Any, Any]:
    """For a key such as fabric.networks.1.first, the object or list, and the place in it."""
    holder: Any = target
    *path, last = (int(part) if part.isdigit() else part for part in key.split("."))
    for part in path:
        holder = holder[part]
    return holder, last


def changed(target: Json, changes: Mapping[str, Any]) -> Json:
    result = copy.deepcopy(target)
    for key, value in changes.items():
        holder, last = holder_of(result, key)
        holder[last] = value
    return result


def load_target(target: Json) -> tw.Target:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "target.json")
        path.write_text(json.dumps(target))
        return tw.Target.load(path)


def replayed(cases: list[Any], target: Json) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.json")
        path.write_text(json.dumps({str(at): case for at, case in enumerate(cases)}))
        cycles = dict(tw.replay(load_target(target), path))
    return [cycles[str(at)] for at in range(len(cases))]


def cycles_of(graph: tw.Graph, program: tw.Program) -> float:
    graph.add_program("main", program)
    report = tw.estimate(graph)
    return report.cycles if report.fits else float("inf")


def records(table: Json) -> list[Json]:
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]


def placed(
    graph: tw.Graph, name: str, dtype: tw.DType, shape: list[int], layout: tw.Layout
) -> tw.Tensor:
    variable = graph.variable(name, dtype, shape)
    graph.map(variable, layout)
    return variable
