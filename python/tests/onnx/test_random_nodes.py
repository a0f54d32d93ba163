"""Ops with many attributes, in random combinations that ONNX's node tests do not have."""

import os

import numpy as np
import pytest
from onnx_support import check, one_node

SEEDS = range(int(os.environ.get("TILEWRIGHT_TEST_COUNT", 12)))


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, low, high, count):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def reals(self, *shape):
        return self.random.standard_normal(shape, np.float32)


def convolution(dice):
    rank, groups = dice.int(1, 3), dice.int(1, 2)
    window = {"strides": dice.ints(1, 3, rank), "group": groups}
    window |= dice.pick(
        {"pads": dice.ints(0, 2, 2 * rank), "dilations": dice.ints(1, 2, rank)},
        {"auto_pad": dice.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
    )
    x, w = (
        dice.reals(2, 2 * groups, *dice.ints(5, 7, rank)),
        dice.reals(2 * groups, 2, *dice.ints(1, 3, rank)),
    )
    if dice.int(0, 1):
        return one_node("Conv", [x, w, dice.reals(2 * groups)], **window)
    if "pads" in window:
        window["output_padding"] = [dice.int(0, stride - 1) for stride in window["strides"]]
    else:  # ONNX Runtime does not extend an output to the size that ONNX gives
        window["strides"] = [min(pair) for pair in zip(window["strides"], w.shape[2:], strict=True)]
    return one_node("ConvTranspose", [x, w, dice.reals(2 * groups)], **window)


def pooling(dice):
    rank = dice.int(1, 3)
    kernel = dice.ints(2, 6, rank)
    window = {
        "kernel_shape": kernel,
        "strides": dice.pick(kernel, dice.ints(1, 3, rank)),
        "pads": dice.ints(0, 1, 2 * rank),
        "dilations": dice.pick([1] * rank, dice.ints(1, 2, rank)),
        "ceil_mode": dice.int(0, 1),
    }
    x = dice.reals(2, 2, *dice.ints(11, 13, rank))
    if dice.int(0, 1):
        return one_node("MaxPool", [x.round()], 2, 22, storage_order=dice.int(0, 1), **window)
    return one_node("AveragePool", [x], 1, 22, count_include_pad=dice.int(0, 1), **window)


def slicing(dice):
    far = (-(2**63), 2**63 - 2, *range(-7, 8))
    starts, ends = ([dice.pick(*far) for _ in range(2)] for _ in range(2))
    steps = [dice.pick(-3, -1, 1, 2, 2**62) for _ in range(2)]
    return one_node("Slice", [dice.reals(5, 4, 6), starts, ends, [-1, 0], steps])


def padding(dice):
    inputs = [dice.reals(6, 2, 7), dice.ints(-1, 3, 4), np.float32(1.5), [2, 0]]
    return one_node("Pad", inputs, mode=dice.pick("constant", "edge", "reflect"))


def resizing(dice):
    x, how = dice.reals(1, 2, *dice.ints(3, 8, 2)), {}
    scales = np.float32([1, 1, *(dice.pick(0.5, 0.75, 1, 1.5, 2, 4) for _ in range(2))])
    if dice.int(0, 3) == 0:
        return one_node("Resize", [x, scales], opset=10, mode=dice.pick("nearest", "linear"))
    mode = dice.pick("nearest", "linear", "cubic")
    if mode == "nearest":
        how["nearest_mode"] = dice.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    modes = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
    how["coordinate_transformation_mode"] = dice.pick(*modes)
    return one_node("Resize", [x, None, scales], mode=mode, **how)


def sampling(dice):
    how = {
        "mode": dice.pick("linear", "nearest", "cubic"),
        "padding_mode": dice.pick("zeros", "border", "reflection"),
        "align_corners": dice.int(0, 1),
    }
    return one_node("GridSample", [dice.reals(2, 3, 4, 5), dice.reals(2, 3, 6, 2)], opset=20, **how)


def scattering(dice):
    reduction = dice.pick("add", "mul", "max", "min")
    if dice.int(0, 1):
        indices = dice.random.integers(-3, 3, (4, 3, depth := dice.int(1, 3)))
        inputs = [dice.reals(3, 4, 5), indices, dice.reals(4, 3, *(3, 4, 5)[depth:])]
        return one_node("ScatterND", inputs, reduction=reduction)
    inputs = [dice.reals(3, 4, 5), dice.random.integers(-3, 3, (2, 4, 3)), dice.reals(2, 4, 3)]
    return one_node("ScatterElements", inputs, axis=dice.int(-3, 2), reduction=reduction)


def recurrence(dice):
    op, gates, states = dice.pick(("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2))
    direction = dice.pick("forward", "reverse", "bidirectional")
    sides, how = 1 + (direction == "bidirectional"), {"direction": direction, "hidden_size": 4}
    weights = [
        dice.reals(sides, gates * 4, 5),
        dice.reals(sides, gates * 4, 4),
        dice.reals(sides, gates * 8),
    ]
    lengths = dice.pick(None, np.int32(dice.ints(1, 6, 3)))
    inputs = [
        dice.reals(6, 3, 5),
        *weights,
        lengths,
        *(dice.reals(sides, 3, 4) for _ in range(states)),
    ]
    if dice.int(0, 1):
        how["clip"] = 0.5
    if op == "GRU":
        how["linear_before_reset"] = dice.int(0, 1)
    if op == "LSTM":
        inputs.append(dice.pick(None, dice.reals(sides, 12)))
        how["input_forget"] = dice.int(0, 1)
    return one_node(op, inputs, 1 + states, **how)


def early_opsets(dice):
    x = dice.reals(2, 3, 4)
    return dice.pick(
        one_node(dice.pick("Softmax", "LogSoftmax", "Hardmax"), [x], opset=11, axis=dice.int(0, 2)),
        one_node("Clip", [x], opset=9, min=-0.5),
        one_node("Pad", [x], opset=9, pads=dice.ints(0, 2, 6), value=2.0),
        one_node("Slice", [x], opset=9, starts=[1], ends=[-1], axes=[dice.int(0, 2)]),
        one_node("Split", [x], 2, opset=11, axis=2, split=[1, 3]),
        one_node("TopK", [x], 2, opset=9, k=2),
        one_node(dice.pick("Elu", "Selu", "HardSigmoid", "Softsign"), [x], opset=7),
    )


def integers(dice):
    dtype = dice.pick(np.int32, np.int64)
    a, b = (np.array(dice.ints(1, 9, 8), dtype) * dice.pick(-1, 1) for _ in range(2))
    return dice.pick(
        one_node(dice.pick("Div", "Mod"), [a, b]),
        one_node(dice.pick("ReduceMean", "ReduceL2", "ReduceProd"), [a]),
        one_node("Pow", [a, np.float32(dice.ints(0, 5, 8))]),
    )


def data_dependent_shapes(dice):
    x = dice.random.integers(0, 2, dice.ints(1, 4, 3)).astype(np.float32)
    return dice.pick(
        one_node("NonZero", [x]),
        one_node("Unique", [x], 4, axis=dice.int(-1, 2), sorted=dice.int(0, 1)),
        one_node("Compress", [x, x[:, 0, 0] > 0], axis=0),
    )


def quantised_products(dice):
    def codes(*shape):
        return dice.random.integers(0, 256, shape, np.uint8)

    return dice.pick(
        one_node("MatMulInteger", [codes(2, 3, 9), codes(9, 4), codes(), codes(4)]),
        one_node(
            "ConvInteger",
            [codes(1, 4, 5, 5), codes(2, 2, 3, 3), codes(), codes()],
            group=2,
            pads=[1, 0, 1, 2],
        ),
    )


FAMILIES = [convolution, pooling, slicing, padding, resizing, sampling, scattering, recurrence]
FAMILIES += [early_opsets, integers, data_dependent_shapes, quantised_products]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_onnx_runtime(family, seed):
    check(*family(Dice(seed)))


def test_a_resized_pixel_that_lies_on_an_old_one_is_that_one():
    column = np.arange(5, dtype=np.float32).reshape(1, 1, 5, 1)
    model, feed = one_node(
        "Resize",
        [column, None, np.float32([1, 1, 1.5, 1])],
        mode="nearest",
        nearest_mode="floor",
        coordinate_transformation_mode="half_pixel_symmetric",
    )
    check(model, feed)
