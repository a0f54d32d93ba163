"""Resize, one axis at a time. Where the pixels come from, and their weights, follow from shapes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import tilewright as tw
from tilewright import Tensor

from ..elements import Array, is_real, widened
from ..node import Node
from ..table import Floats, Ints, choose, op
from ..values import constant
from .axes import along, checked_axis, repeated, with_extent
from .indexing import taken

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _coordinates(mode: str, old: int, new: int, scale: float, crop: tuple[float, float]) -> Array:
    """Where each new pixel lies among the old."""
    at, exact = np.arange(new, dtype=np.float64), old * scale
    centred = (at + 0.5) / scale - 0.5
    cornered = at * (old - 1) / (new - 1) if new > 1 else 0 * at
    cropped = cornered * (crop[1] - crop[0]) + crop[0] * (old - 1)
    modes = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + old / 2 * (1 - new / exact),
        "pytorch_half_pixel": centred if new > 1 else 0 * at,
        "align_corners": cornered,
        "asymmetric": at / scale,
        "tf_half_pixel_for_nn": (at + 0.5) / scale,
        "tf_crop_and_resize": cropped if new > 1 else 0 * at + sum(crop) / 2 * (old - 1),
    }
    # A place that is whole in exact arithmetic must not round down to the pixel before.
    return np.asarray(np.round(choose("coordinate_transformation_mode", mode, modes), 10))


def cubic(distance: Any, a: float) -> tuple[Any, Any]:
    """Keys's kernel, for distances below 1 and for those from 1 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return near, a * (((distance - 5) * distance + 8) * distance - 4)


def _taps(
    coordinates: Array, old: int, a: float | None, shrink: float, excludes_outside: bool
) -> tuple[Array, Array]:
    """Pixels and their weights, as [new pixel, tap]. The kernel is linear, or cubic with `a`."""
    radius = math.ceil((1 if a is None else 2) / shrink)
    pixels = np.floor(coordinates)[:, None] + np.arange(1 - radius, radius + 1)
    distance = abs(pixels - coordinates[:, None]) * shrink
    if a is None:
        weights = np.maximum(1 - distance, 0)
    else:
        weights = np.select([distance < 1, distance < 2], cubic(distance, a))
    if excludes_outside:
        weights *= (pixels >= 0) & (pixels < old)
    total = weights.sum(1, keepdims=True)
    return pixels.clip(0, old - 1).astype(np.int64), weights / np.where(total == 0, 1, total)


def _nearest(node: Node, x: Tensor, axis: int, pixels: Array) -> Tensor:
    times = len(pixels) // x.shape[axis]
    if times > 1 and np.array_equal(pixels, np.arange(x.shape[axis]).repeat(times)):
        return repeated(x, axis, times)
    return taken(node, x, constant(pixels), axis)


def _scales_and_sizes(old: Ints, scales: Floats, sizes: Ints, policy: str) -> tuple[Floats, Ints]:
    if not sizes:
        return scales, [
            int(np.float32(n) * np.float32(s)) for n, s in zip(old, scales, strict=True)
        ]
    scales = [new / n for n, new in zip(old, sizes, strict=True)]
    policies = {"stretch": None, "not_larger": min, "not_smaller": max}
    if (pick := choose("keep_aspect_ratio_policy", policy, policies)) is None:
        return scales, sizes
    return [pick(scales)] * len(old), [int(pick(scales) * n + 0.5) for n in old]


@op("Resize")
def resize(
    node: Node,
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    mode: str = "nearest",
    axes: Ints | None = None,
    antialias: int = 0,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    transformation = coordinate_transformation_mode
    if node.version < 11:  # it had only scales, and no choice of coordinates
        roi, scales, transformation, nearest_mode = None, roi, "asymmetric", "floor"
    a = choose("mode", mode, {"nearest": None, "linear": None, "cubic": cubic_coeff_a})
    axes = [checked_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    old_sizes = [x.shape[axis] for axis in axes]
    scales, sizes = _scales_and_sizes(
        old_sizes, scales or [], sizes or [], keep_aspect_ratio_policy
    )
    crops = transformation == "tf_crop_and_resize"
    y = x if mode == "nearest" else widened(x) if is_real(x) else tw.cast(x, tw.f32)
    outside = tw.cast(False, tw.boolean)
    for at, (axis, old, new, scale) in enumerate(zip(axes, old_sizes, sizes, scales, strict=True)):
        crop = (roi[at], roi[len(axes) + at]) if roi and crops else (0, 1)
        coordinates = _coordinates(transformation, old, new, scale, crop)
        if np.array_equal(coordinates, np.arange(old)):
            continue
        if mode == "nearest":
            shrinks_as_of_old = node.version < 11 and scale < 1
            rounded = choose(
                "nearest_mode", "ceil" if shrinks_as_of_old else nearest_mode, _ROUNDINGS
            )
            y = _nearest(node, y, axis, rounded(coordinates).clip(0, old - 1).astype(np.int64))
        else:
            shrink = min(scale, 1) if antialias else 1
            pixels, weights = _taps(coordinates, old, a, shrink, bool(exclude_outside))
            factors = tw.constant(weights.astype(y.dtype.numpy))
            factors = factors.reshape(with_extent([1] * y.ndim, axis, *weights.shape))
            y = tw.sum(tw.take(y, tw.constant(pixels), axis) * factors, [axis + 1])
        if crops:
            outside |= along(tw.constant((coordinates < 0) | (coordinates > old - 1)), axis, x.ndim)
    y = tw.where(outside, tw.cast(extrapolation_value, y.dtype), y) if crops else y
    return y if is_real(x) else tw.rint(y)


@op("Upsample")
def upsample(node: Node, x: Tensor, scales: Floats, *, mode: str = "nearest") -> Tensor:
    return resize(node, x, scales, mode=mode)
