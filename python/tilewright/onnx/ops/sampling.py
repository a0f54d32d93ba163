"""Reading images at coordinates that are data: GridSample, RoiAlign and DeformConv."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import tilewright as tw
from tilewright import Tensor

from ..elements import clipped, widened
from ..node import Node
from ..table import Ints, choose, op
from .axes import along, positions
from .convolution import with_bias
from .resize import cubic
from .windows import slides_over

Taps = list[tuple[Tensor, Tensor]]  # along one axis: pixels, and their weights


def _linear_taps(at: Tensor) -> Taps:
    below = tw.floor(at)
    return [(below, 1 - (at - below)), (below + 1, at - below)]


def _cubic_taps(at: Tensor) -> Taps:
    pixels = [(tw.floor(at) + step, step not in (0, 1)) for step in range(-1, 3)]
    return [(pixel, cubic(abs(at - pixel), -0.75)[is_far]) for pixel, is_far in pixels]


def _nearest_taps(at: Tensor) -> Taps:
    return [(tw.rint(at), tw.cast(1, at.dtype))]


def _zero_outside(taps: Taps, extent: int) -> Taps:
    return [(pixel, tw.where((pixel >= 0) & (pixel < extent), weight, 0)) for pixel, weight in taps]


def _reflected(pixel: Tensor, extent: int, repeats_edge: bool) -> Tensor:
    period = 2 * extent if repeats_edge else max(2 * extent - 2, 1)
    return tw.minimum(pixel % period, period - repeats_edge - pixel % period)


def _terms(x: Tensor, leading: list[Tensor], axes: Sequence[Taps]) -> list[Tensor]:
    """A weighted pixel for each choice of one tap on every axis. Those outside are the edge's."""
    terms = []
    for taps in itertools.product(*axes):
        pixels = [tw.cast(pixel, tw.i64) for pixel, _ in taps]
        inside = [
            clipped(at, 0, n - 1) for at, n in zip(pixels, x.shape[len(leading) :], strict=True)
        ]
        weight = functools.reduce(operator.mul, (weight for _, weight in taps))
        terms.append(tw.take(x, leading + inside) * weight)
    return terms


def _sampled(x: Tensor, leading: list[Tensor], axes: Sequence[Taps]) -> Tensor:
    return functools.reduce(operator.add, _terms(x, leading, axes))


@op("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    modes = {"linear": _linear_taps, "cubic": _cubic_taps, "nearest": _nearest_taps}
    taps_at = choose("mode", mode.removeprefix("bi"), modes)
    paddings = {
        "zeros": _zero_outside,
        "border": lambda taps, extent: taps,
        "reflection": lambda taps, n: [(_reflected(at, n, not align_corners), w) for at, w in taps],
    }
    padded = choose("padding_mode", padding_mode, paddings)
    axes = []
    for axis, extent in enumerate(x.shape[2:]):
        unit = widened(grid[..., -1 - axis]).expand_dims(1) + 1
        at = unit / 2 * (extent - 1) if align_corners else (unit * extent - 1) / 2
        axes.append(padded(taps_at(at), extent))
    return _sampled(x, [positions(x.shape[axis], axis, x.ndim) for axis in (0, 1)], axes)


@op("RoiAlign")
def roi_align(
    node: Node,
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str | None = None,
) -> Tensor:
    # Formed on [region, channel, row, column, sample's row, sample's column].
    default = "half_pixel" if node.version >= 16 else "output_half_pixel"
    modes = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = choose(
        "coordinate_transformation_mode", coordinate_transformation_mode or default, modes
    )
    if sampling_ratio < 1:
        raise tw.Error("a sampling_ratio of 0 makes the work depend on data; export it with 2")
    corners = widened(rois) * spatial_scale - shift
    axes = []
    for axis, bins in enumerate((output_height, output_width)):
        start, end = (along(corners[:, first - axis], 0, 6) for first in (1, 3))
        size = end - start if shift else tw.maximum(end - start, 1)
        within = (positions(sampling_ratio, 4 + axis, 6) + 0.5) / sampling_ratio
        at, extent = (
            start + (positions(bins, 2 + axis, 6) + within) * (size / bins),
            x.shape[2 + axis],
        )
        is_near = (at >= -1) & (at <= extent)
        taps = _linear_taps(clipped(at, 0, extent - 1))
        axes.append([(pixel, tw.where(is_near, weight, 0)) for pixel, weight in taps])
    terms = _terms(x, [along(images, 0, 6), positions(x.shape[1], 1, 6)], axes)
    combine, reduce = choose(
        "mode", mode, {"avg": (operator.add, tw.mean), "max": (tw.maximum, tw.max)}
    )
    pooled: Tensor = reduce(functools.reduce(combine, terms), [4, 5])
    return pooled


@op("DeformConv")
def deformable_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Ints | None = None,
    **window: Any,
) -> Tensor:
    # Formed on [image, offset group, its channel, taps..., outputs...].
    slides = slides_over(x.shape[2:], w.shape[2:], **window)
    (batch, channels, *space), taps, count = x.shape, w.shape[2:], len(slides)
    outputs, rank = [slide.outputs for slide in slides], 3 + 2 * count
    offsets = widened(offsets).reshape((batch, offset_group, 1, *taps, count, *outputs))
    axes = []
    for axis, slide in enumerate(slides):
        tap = positions(slide.taps, 3 + axis, rank) * slide.dilation
        start = positions(slide.outputs, 3 + count + axis, rank) * slide.stride - slide.before
        at = offsets.index(3 + count, axis) + (start + tap)
        axes.append(_zero_outside(_linear_taps(at), slide.pixels))
    grouped = x.reshape((batch, offset_group, channels // offset_group, *space))
    leading = [positions(grouped.shape[axis], axis, rank) for axis in range(3)]
    columns = _sampled(grouped, leading, axes)
    if mask is not None:
        columns *= mask.reshape((batch, offset_group, 1, *taps, *outputs))
    columns = columns.reshape((batch, group, w[0].size, math.prod(outputs)))
    y = tw.matmul(w.reshape((group, w.shape[0] // group, w[0].size)), columns)
    return with_bias(y.reshape((batch, w.shape[0], *outputs)), bias)
