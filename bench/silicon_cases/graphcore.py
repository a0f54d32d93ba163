"""The IPU's matrix unit, a stencil on several chips, and what PopLibs' planner reaches."""

import itertools
import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import tilewright as tw

from .series import Json, Series, cycles_of, load_target, records

PASSES_TIMED = 200
MK1_CLOCK = 1.6e9


def predict_matrix_unit(lengths: list[int], target: Json) -> list[float]:
    one_tile = load_target(target | {"tiles_per_device": 1})

    def cycles(rows: int) -> float:
        graph = tw.Graph(one_tile)
        x, y = (graph.variable(name, tw.f16, [rows, 16]) for name in "xy")
        return cycles_of(graph, tw.assign(y, x @ graph.variable("w", tw.f16, [16, 16])))

    return [cycles(rows) for rows in lengths]


def matrix_unit(path: Path) -> Iterator[Series]:
    rows = records(json.loads(path.read_bytes()))
    for name, part in (("short", rows[:16]), ("long", rows[16:])):
        measured = [row["cycles_derived"] for row in part]
        predict = partial(predict_matrix_unit, [row["n"] for row in part])
        yield Series("IPU matrix unit", name, "ipu-mk2", measured, predict, name == "short")


def map_image(graph: tw.Graph, image: tw.Tensor, chips: int, least_side: int) -> None:
    height, width, _ = image.shape
    tiles = graph.target().tiles() // chips
    down = 2 ** (int(math.log2(chips)) // 2)
    across = chips // down
    for chip, (row, column) in enumerate(itertools.product(range(down), range(across))):
        part = image[
            height * row // down : height * (row + 1) // down,
            width * column // across : width * (column + 1) // across,
        ]
        h, w, _ = part.shape
        columns = min(w // least_side, math.ceil(math.sqrt(tiles * w / h)))
        rows = min(h // least_side, tiles // columns)
        graph.map(part, tw.Layout.blocks([rows, columns, 1], chip * tiles))


def blur_cycles(row: Json, least_side: int, target: Json) -> float:
    """The measured program copies each block before and after its kernel, and so does this."""
    graph = tw.Graph(load_target(target | {"devices": row["chips"]}))
    dtype, shape = tw.f16 if row["kernel"] == "half4" else tw.f32, [row["height"], row["width"], 4]
    image, before, after = (graph.variable(name, dtype, shape) for name in ("image", "in", "out"))
    for tensor in (image, before, after):
        map_image(graph, tensor, row["chips"], least_side)
    taps = itertools.product((-1, 0, 1), repeat=2)
    terms = [tw.shift(before, [y, x, 0]) * 0.25 ** (1 + (abs(y) + abs(x)) / 2) for y, x in taps]
    blurred = sum(terms[1:], terms[0])
    steps = [tw.assign(before, image), tw.assign(after, blurred), tw.assign(image, after)]
    return cycles_of(graph, tw.sequence(steps))


def predict_blur(rows: list[Json], least_side: int, target: Json) -> list[float]:
    return [blur_cycles(row, least_side, target) for row in rows]


def blur(path: Path) -> Iterator[Series]:
    """The compiler writes no scalar kernels, so only the two with vectors are built."""
    tables = json.loads(path.read_bytes())["tables"]
    for scaling, kernel in itertools.product(("strong", "weak"), ("float2", "half4")):
        rows = [row for row in records(tables[scaling]) if row["kernel"] == kernel]
        measured = [row["seconds"] * MK1_CLOCK / PASSES_TIMED for row in rows]
        predict = partial(predict_blur, rows, 1 if scaling == "strong" else 6)
        yield Series(
            "IPU blur", f"{scaling} {kernel}", "ipu-mk1", measured, predict, scaling == "weak"
        )


def training_step(graph: tw.Graph, options: Json) -> tw.Program:
    def pair(key: str, default: int) -> list[int]:
        value = options.get(key, default)
        return list(value) if isinstance(value, list) else [value, value]

    groups = options.get("conv-groups", 1)
    padding = pair("padding", options.get("padding-lower", 0))
    conv = {"stride": pair("stride", 1), "padding": padding, "groups": groups}
    x_shape = [options["batch-size"], groups * options["input-channels"], *options["field"]]
    filters = [groups * options["output-channels"], options["input-channels"]]
    w_shape = filters + pair("kernel-size", 1)
    x, w = graph.variable("x", tw.f16, x_shape), graph.variable("w", tw.f16, w_shape)
    forward = tw.conv2d(x, w, **conv)
    dy = graph.variable("dy", tw.f16, forward.shape)
    results = {
        "y": forward,
        "dx": tw.conv2d_input_grad(dy, w, x_shape, **conv),
        "dw": tw.conv2d_weight_grad(dy, x, w_shape, **conv),
    }
    return tw.sequence(
        [tw.assign(graph.variable(name, tw.f16, of.shape), of) for name, of in results.items()]
    )


def predict_poplibs(row: Json, target: Json) -> list[float]:
    graph, options = tw.Graph(load_target(target)), row["options"]
    if row["kind"] == "conv":
        return [cycles_of(graph, training_step(graph, options))]
    a, b, c = (
        graph.variable(n, tw.f16, [options[n[0]], options[n[1]]]) for n in ("mk", "kn", "mn")
    )
    return [cycles_of(graph, tw.assign(c, a @ b + c))]


def poplibs(path: Path) -> Iterator[Series]:
    for row, chip in itertools.product(records(json.loads(path.read_bytes())), ("mk1", "mk2")):
        if row["kind"] in ("gemm", "conv"):
            group, measured = f"PopLibs' {row['kind']} on {chip}", [row[f"{chip}_cycles"]]
            predict = partial(predict_poplibs, row)
            yield Series(group, row["name"], f"ipu-{chip}", measured, predict, is_silicon=False)
