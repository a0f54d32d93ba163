#!/usr/bin/env python3
"""ResNet-18 in PyTorch. As a program, it compares PyTorch's gradients with Tilewright's.

tilewright-bench --only resnet-training --save-graphs . && bench/resnet18.py resnet-training.json
"""

import argparse
import importlib
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from frameworks import Array, Torch

TOLERANCE = 1e-4


def loss(fw: Torch, images: Array, parameters: Sequence[Array]) -> Array:
    """The parameters are in the order of gradients.cpp, and image i has the label i."""
    nn, rest = fw.nn, iter(parameters)

    def layer(x: Array, stride: int) -> Array:
        weights, gain, bias = next(rest), next(rest).flatten(), next(rest).flatten()
        y = nn.conv2d(x, weights, stride=stride, padding=weights.shape[-1] // 2)
        return nn.batch_norm(y, None, None, gain, bias, training=True)

    x = nn.max_pool2d(layer(images, 2).relu(), 3, 2, 1)
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        change = layer(layer(x, stride).relu(), 1)
        x = (change + (layer(x, stride) if stride > 1 else x)).relu()
    scores = nn.linear(x.mean((2, 3)), next(rest), next(rest))
    return nn.cross_entropy(scores, fw.xp.arange(len(scores), device=fw.device) % 1000)


def both_gradients(graph_text: str, dtype: str) -> tuple[list[Array], list[Array], list[Array]]:
    """Tilewright's and PyTorch's in that dtype, and PyTorch's in f64 for the same inputs."""
    tw, fw = importlib.import_module("tilewright"), Torch(gpu=False)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(graph_text.replace('"f32"', f'"{dtype}"'))
        file.flush()
        graph = tw.Graph.load(file.name)
    engine = tw.Engine(graph)

    def values(prefix: str) -> list[Array]:
        return [engine.read(x) for x in graph.variables() if x.name.startswith(prefix)]

    def pytorchs(precision: str) -> list[Array]:
        images, *parameters = (fw.cast(fw.from_host(array), precision) for array in values("in"))
        return [g.numpy() for g in fw.gradients(lambda *p: loss(fw, images, p), *parameters)]

    engine.run("prepare")
    engine.run()
    return values("out"), pytorchs(dtype), pytorchs("f64")


def distance(some: list[Array], right: list[Array]) -> float:
    pairs = zip(some, right, strict=True)
    return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="from tilewright-bench --save-graphs")
    text = parser.parse_args().graph.read_text()
    print("The largest relative distance of a parameter's gradient from PyTorch's in f64:")
    status = 0
    for dtype in ("f64", "f32"):
        ours, theirs, right = both_gradients(text, dtype)
        error, rounding = distance(ours, right), distance(theirs, right)
        print(f"  In {dtype}: Tilewright {error:.2g}, PyTorch {rounding:.2g}")
        # In f32, rounding moves a few of the millions of ReLUs across their kinks.
        status |= not error <= max(TOLERANCE, 3 * rounding)
    return status


if __name__ == "__main__":
    sys.exit(main())
