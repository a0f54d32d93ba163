"""Products on a square of a wafer's tiles."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import tilewright as tw

from .series import Json, Series, changed, cycles_of, load_target, placed, records


def product_cycles(row: Json, target: Json) -> float:
    side = row["p"]
    square = {"tiles_per_device": side * side, "fabric.width": side, "fabric.height": side}
    graph = tw.Graph(load_target(changed(target, square)))

    def matrix(name: str, rows: int, columns: int) -> tw.Tensor:
        return placed(graph, name, tw.f16, [rows, columns], tw.Layout.blocks([side, side]))

    if "m" in row:
        product = matrix("a", row["m"], row["k"]) @ matrix("b", row["k"], row["n"])
        return cycles_of(graph, tw.assign(matrix("c", row["m"], row["n"]), product))
    # The measured program starts with a copy of the vector on every column of tiles, sums each
    # column into one tile, and ends with a copy of the result on every row.
    shape = [row["k"], side, row["n"] // side]
    weights = placed(graph, "w", tw.f16, shape, tw.Layout.blocks([side, side, 1]))
    sums = tw.einsum("kc,kcn->cn", [matrix("x", row["k"], side), weights])
    product = tw.with_layout(sums, tw.Layout.blocks([side, 1])).reshape([1, row["n"]])
    return cycles_of(graph, tw.assign(matrix("y", side, row["n"]), product))


def predict_products(rows: list[Json], target: Json) -> list[float]:
    return [product_cycles(row, target) for row in rows]


def products(path: Path) -> Iterator[Series]:
    for name, table in json.loads(path.read_bytes())["tables"].items():
        rows = records(table)
        group = "WSE-3 products" if "m" in rows[0] else "WSE-3 vector products"
        measured, predict = [row["max_cycles"] for row in rows], partial(predict_products, rows)
        yield Series(group, name, "wse-3", measured, predict, name == "gemm_shift")
