"""Where the windows of a convolution or a pooling lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import tilewright as tw

from ..elements import Array
from ..table import Ints, choose


@dataclass(frozen=True)
class Slide:
    """Along one axis: at output o, tap k lies on pixel o * stride + k * dilation - before."""

    pixels: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int = 0

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def covered(self) -> int:
        return (self.outputs - 1) * self.stride + self.reach

    def tapped_pixels(self) -> Array:
        """[output, tap]"""
        starts = np.arange(self.outputs)[:, None] * self.stride - self.before
        return starts + np.arange(self.taps) * self.dilation


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    less = max(total, 0) // 2
    more = max(total, 0) - less
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def is_same_padding(auto_pad: str) -> bool:
    modes = {"NOTSET": False, "": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}
    return bool(choose("auto_pad", auto_pad, modes))


def given_slides(
    pixels: Sequence[int],
    taps: Sequence[int],
    strides: Ints | None = None,
    dilations: Ints | None = None,
    pads: Ints | None = None,
) -> list[Slide]:
    rank = len(pixels)
    ones, pads = [1] * rank, pads or [0] * 2 * rank
    columns = pixels, taps, strides or ones, dilations or ones, pads[:rank], pads[rank:]
    if any(len(each) != rank for each in columns) or min(map(min, columns[1:4])) < 1:
        raise tw.Error(
            f"its window, strides, dilations and pads do not suit images of {list(pixels)}"
        )
    return [Slide(*row) for row in zip(*columns, strict=True)]


def slides_over(
    pixels: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    auto_pad: str = "NOTSET",
    strides: Ints | None = None,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    ceil_mode: int = 0,
) -> list[Slide]:
    slides = []
    for slide in given_slides(pixels, kernel_shape, strides, dilations, pads):
        if is_same_padding(auto_pad):
            total = (
                (-(-slide.pixels // slide.stride) - 1) * slide.stride + slide.reach - slide.pixels
            )
            before, after = split_padding(total, auto_pad)
            slide = replace(slide, before=before, after=after)
        room = slide.before + slide.pixels + slide.after - slide.reach
        outputs = room // slide.stride + 1
        # The last window may hang over the end, if it starts before the trailing padding.
        if (
            ceil_mode
            and room % slide.stride
            and outputs * slide.stride < slide.before + slide.pixels
        ):
            outputs += 1
        if outputs < 1:
            raise tw.Error(
                f"the window {list(kernel_shape)} with a dilation of {slide.dilation} spans "
                f"{slide.reach} pixels of an axis where the images {list(pixels)} and their pads "
                f"have {room + slide.reach}; give larger images or pads"
            )
        slides.append(replace(slide, outputs=outputs))
    return slides
