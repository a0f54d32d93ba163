#!/usr/bin/env python3
"""ResNet-18 in PyTorch. As a program, it compares PyTorch's gradients with Tilewright's.

tilewright-bench --only resnet-training --save-graphs . && bench/resnet18.py resnet-training.json
"""

import argparse
import importlib
import sys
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path, help="from tilewright-bench --save-graphs")
    tw = importlib.import_module("tilewright")
    graph = tw.Graph.load(parser.parse_args().graph)
    engine, fw = tw.Engine(graph), Torch(gpu=False)

    def values(prefix: str) -> list[Array]:
        return [engine.read(x) for x in graph.variables() if x.name.startswith(prefix)]

    engine.run("prepare")
    inputs = values("in")
    engine.run()

    def pytorchs(dtype: str) -> list[Array]:
        images, *parameters = (fw.cast(fw.from_host(array), dtype) for array in inputs)
        return [g.numpy() for g in fw.gradients(lambda *p: loss(fw, images, p), *parameters)]

    def distance(some: list[Array], right: list[Array]) -> float:
        pairs = zip(some, right, strict=True)
        return max(float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in pairs)

    ours, single, double = values("out"), pytorchs("f32"), pytorchs("f64")
    print("The largest relative distance of a parameter's gradient:")
    print(f"  Tilewright from PyTorch in f32: {distance(ours, single):.2g}")
    print(f"  Tilewright from PyTorch in f64: {distance(ours, double):.2g}")
    print(f"  PyTorch in f32 from itself in f64: {distance(single, double):.2g}")
    return int(distance(ours, double) > max(TOLERANCE, 3 * distance(single, double)))


if __name__ == "__main__":
    sys.exit(main())
