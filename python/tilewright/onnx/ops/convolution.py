"""Convolutions over any number of axes, from the library's over two."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tilewright as tw
from tilewright import Tensor

from ..table import Ints, op
from .axes import along, moved, sliced, stretched, with_extent
from .windows import Slide, given_slides, is_same_padding, slides_over, split_padding

_NO_SLIDE = Slide(pixels=1, taps=1, stride=1, dilation=1, before=0, after=0, outputs=1)


def _keywords(slides: Sequence[Slide], groups: int) -> dict[str, Any]:
    strides, dilations = [each.stride for each in slides], [each.dilation for each in slides]
    return {"stride": strides, "dilation": dilations, "groups": groups}


def _correlated(x: Tensor, w: Tensor, slides: Sequence[Slide], groups: int) -> Tensor:
    if len(slides) == 1:
        return _correlated(x.expand_dims(2), w.expand_dims(2), [_NO_SLIDE, *slides], groups)[
            :, :, 0
        ]
    for axis, slide in enumerate(slides, 2):
        x = stretched(x, axis, -slide.before, slide.covered)
    if len(slides) == 2:
        return tw.conv2d(x, w, **_keywords(slides, groups))
    # The first axis's outputs join the batch, and its taps the channels.
    first, (batch, channels, _, *rest) = slides[0], x.shape
    taps = [
        sliced(x, 2, tap * first.dilation, None, first.stride)[:, :, : first.outputs]
        for tap in range(first.taps)
    ]
    planes = moved(tw.stack(taps, 2), 3, 1)
    y = _correlated(
        planes.reshape((batch * first.outputs, channels * first.taps, *rest)),
        w.reshape((w.shape[0], w.shape[1] * first.taps, *w.shape[3:])),
        [replace(each, before=0) for each in slides[1:]],
        groups,
    )
    return moved(y.reshape((batch, first.outputs, *y.shape[1:])), 1, 2)


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + along(bias, 1, y.ndim)


@op("Conv")
def conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints | None = None,
    **window: Any,
) -> Tensor:
    slides = slides_over(x.shape[2:], w.shape[2:], **window)
    return with_bias(_correlated(x, w, slides, group), bias)


def _transposed(x: Tensor, w: Tensor, slides: Sequence[Slide], groups: int) -> Tensor:
    """Every pixel that some tap reaches."""
    if len(slides) == 1:
        return _transposed(x.expand_dims(2), w.expand_dims(2), [_NO_SLIDE, *slides], groups)[
            :, :, 0
        ]
    if len(slides) == 2:
        shape = (x.shape[0], w.shape[1] * groups, *(slide.covered for slide in slides))
        return tw.conv2d_input_grad(x, w, shape, **_keywords(slides, groups))
    first, planes = slides[0], moved(x, 2, 1)
    planes = planes.reshape((x.shape[0] * first.outputs, *planes.shape[2:]))

    def from_tap(tap: int) -> Tensor:
        y = _transposed(planes, w[:, :, tap], slides[1:], groups)
        y = moved(y.reshape((x.shape[0], first.outputs, *y.shape[1:])), 1, 2)
        spaced = stretched(y.expand_dims(3), 3, 0, first.stride)
        spaced = spaced.reshape(with_extent(y.shape, 2, first.outputs * first.stride))
        return stretched(spaced, 2, -tap * first.dilation, first.covered)

    return functools.reduce(operator.add, map(from_tap, range(first.taps)))


@op("ConvTranspose")
def conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    **window: Any,
) -> Tensor:
    given = given_slides(x.shape[2:], w.shape[2:], **window)
    slides = [replace(slide, outputs=slide.pixels) for slide in given]
    y = _transposed(x, w, slides, group)
    for at, slide in enumerate(slides):
        whole = slide.covered + (output_padding[at] if output_padding else 0)
        before, length = slide.before, whole - slide.before - slide.after
        if output_shape or is_same_padding(auto_pad):
            length = output_shape[at - len(slides)] if output_shape else slide.pixels * slide.stride
            before = split_padding(whole - length, auto_pad)[0]
        y = stretched(y, 2 + at, before, length)
    return with_bias(y, bias)


@op("Col2Im")
def columns_to_image(columns: Tensor, image: Ints, block: Ints, **window: Any) -> Tensor:
    slides = slides_over(image, block, **window)
    batch, channels = columns.shape[0], columns.shape[1] // math.prod(block)
    y = columns.reshape((batch, channels, *block, *(slide.outputs for slide in slides)))
    # Each round sums the first axis of taps, and the first of outputs, into a last axis of pixels.
    for done, slide in enumerate(slides):
        y = moved(moved(y, 2 + len(slides) - done, -1), 2, -1)
        axis, pixels = y.ndim - 2, tw.constant(slide.tapped_pixels() + slide.before)
        zeros = tw.full(y.dtype, (*y.shape[:axis], slide.covered), 0)
        y = stretched(tw.scatter_add(zeros, pixels, y, axis), axis, slide.before, slide.pixels)
    return y
