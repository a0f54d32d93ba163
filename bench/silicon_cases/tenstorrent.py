"""Products, and a whole model, on Tenstorrent's chips."""

import copy
import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import tilewright as tw

from .series import Json, Series, changed, cycles_of, in_fitted_half, load_target, placed, records

PHASES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}


def on_workers(target: Json, width: int, height: int) -> Json:
    fabric = target["fabric"]
    lines = {"fabric.columns": fabric["columns"][:width], "fabric.rows": fabric["rows"][:height]}
    return changed(target, lines | {"tiles_per_device": width * height})


def predict_product(row: Json, target: Json) -> list[float]:
    width, height = row["grid_xy"]
    fidelity = {"tile.matrix_unit.fidelity": PHASES[row["fidelity"]] / PHASES["HiFi4"]}
    graph = tw.Graph(load_target(changed(on_workers(target, width, height), fidelity)))

    def matrix(name: str, rows: str, columns: str) -> tw.Tensor:
        is_on_chip = row[f"{name}_in"] == "L1"
        layout = tw.Layout.blocks([height, width]) if is_on_chip else tw.Layout.dram()
        return placed(graph, name, tw.bf16, [row[rows], row[columns]], layout)

    product = matrix("a", "m", "k") @ matrix("b", "k", "n")
    return [cycles_of(graph, tw.assign(matrix("out", "m", "n"), product))]


def products(chip: str, path: Path) -> Iterator[Series]:
    """The block formats have no dtype here, so only bf16 is built."""
    for row in records(json.loads(path.read_bytes())["tables"]["tuned"]):
        if row["dtype"] != "bfloat16" or not row["traced"]:
            continue
        steps = row["m"] * row["k"] * row["n"] / 32**3 / math.prod(row["grid_xy"])
        measured = steps * 16 * PHASES[row["fidelity"]] * 100 / row["device_utilisation_percent"]
        shape = f"{row['m']}x{row['k']}x{row['n']}"
        group = f"{chip} products, {row['fidelity']}"
        is_fitted = chip == "wormhole" and in_fitted_half(shape)
        name = f"{shape}, A in {row['a_in']}"
        yield Series(group, name, chip, [measured], partial(predict_product, row), is_fitted)


def formula_of(kind: Json, inputs: list[tw.Tensor], shape: list[int]) -> tw.Tensor:
    op, attributes, x = kind["op"], kind["attrs"], inputs[0]
    if op == "Embeddings":
        return tw.take(inputs[1][0, 0], x[0, 0, 0]).reshape(shape)
    if op == "BinaryNg":
        other = inputs[1] if len(inputs) > 1 else 0.3
        return x + other if attributes["binary_op_type"] == "ADD" else x * other
    if op == "LayerNorm":
        centred = x - tw.mean(x, [-1], keep_dims=True)
        scale = 1 / tw.sqrt(tw.mean(centred * centred, [-1], keep_dims=True) + 1e-5)
        return centred * scale * inputs[1] + inputs[2]
    if "Matmul" in op:
        return x @ inputs[1] + inputs[2] if len(inputs) > 2 else x @ inputs[1]
    if op == "Transpose":
        return x.transpose([0, 2, 1, 3] if attributes["dim"] == "HC" else [0, 1, 3, 2])
    if op == "Softmax":
        return tw.softmax(x)
    return tw.erf(x) if op == "Unary" else x.reshape(shape)


def in_librarys_blocks(kind: Json) -> Json:
    """Arithmetic on whole 32 × 32 tiles. A product that names blocks gives each core whole ones."""
    if kind["op"] in ("Embeddings", "Reshape", "TilizeWithValPadding", "Transpose"):
        return kind
    kind, attributes = copy.deepcopy(kind), kind["attrs"]
    for tensor in kind["inputs"] + kind["outputs"]:
        tensor[0] = tensor[1]
    if "M_block_size" in attributes:
        a, b, bias, result = (tensor[0] for tensor in kind["inputs"] + kind["outputs"])
        across, down = attributes["compute_with_storage_grid_size"]
        rows = 32 * down * attributes["M_block_size"]
        columns = 32 * across * attributes["N_block_size"]
        a[-2] = result[-2] = math.ceil(result[-2] / rows) * rows
        b[-1] = bias[-1] = result[-1] = math.ceil(result[-1] / columns) * columns
        bias[-2] = 1
    return kind


def predict_op(kind: Json, target: Json) -> float:
    width = min(kind["cores"], len(target["fabric"]["columns"]))
    graph = tw.Graph(load_target(on_workers(target, width, math.ceil(kind["cores"] / width))))

    def in_dram(name: str, tensor: list[Any]) -> tw.Tensor:
        shape, _, dtype, *_ = tensor
        return placed(graph, name, tw.i32 if "int" in dtype else tw.bf16, shape, tw.Layout.dram())

    inputs = [in_dram(f"in{at}", tensor) for at, tensor in enumerate(kind["inputs"])]
    output = in_dram("out", kind["outputs"][0])
    return cycles_of(graph, tw.assign(output, formula_of(kind, inputs, list(output.shape))))


def model(path: Path) -> Iterator[Series]:
    """One case for each kind of op: its runs together."""
    data = json.loads(path.read_bytes())
    runs = [
        [ns for kind, _, ns, _ in data["rows"] if kind == at] for at in range(len(data["kinds"]))
    ]

    def predict(kinds: list[Json], target: Json) -> list[float]:
        return [predict_op(kind, target) * len(own) for kind, own in zip(kinds, runs, strict=True)]

    measured = [math.fsum(own) for own in runs]
    for group, kinds in (
        ("CLIP encoder", data["kinds"]),
        ("CLIP encoder in its library's blocks", [*map(in_librarys_blocks, data["kinds"])]),
    ):
        yield Series(
            group, "all ops", "wormhole", measured, partial(predict, kinds), is_summed=True
        )
