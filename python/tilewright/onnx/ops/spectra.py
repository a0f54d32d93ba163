"""Fourier transforms. ONNX keeps a complex number's two parts on a last axis."""

import tilewright as tw
from tilewright import Tensor

from ..elements import carrier_of, widened
from ..node import Node
from ..table import op
from ..values import Value
from .axes import checked_axis, positions, sliced, stretched


def _joined(parts: Tensor) -> Tensor:
    parts = widened(parts)
    return parts[..., 0] if parts.shape[-1] == 1 else tw.make_complex(parts[..., 0], parts[..., 1])


def _spectrum(x: Tensor, axis: int, is_onesided: bool, is_inverse: bool = False) -> Tensor:
    y = (tw.ifft if is_inverse else tw.fft)(x, [axis])
    y = sliced(y, axis, 0, x.shape[axis] // 2 + 1) if is_onesided else y
    return tw.stack([tw.real(y), tw.imag(y)], -1)


@op("DFT")
def dft(
    node: Node,
    x: Tensor,
    length: int | None = None,
    axis: int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    axis = checked_axis((1 if node.version < 20 else -2) if axis is None else axis, x.ndim)
    if inverse and onesided:
        length = length or 2 * (x.shape[axis] - 1)
        half = _joined(stretched(x, axis, 0, length // 2 + 1))
        return tw.irfft(half, length, [axis]).expand_dims(-1)
    signal = _joined(stretched(x, axis, 0, length or x.shape[axis]))
    return _spectrum(signal, axis, bool(onesided), bool(inverse))


@op("STFT")
def stft(
    signal: Tensor,
    step: int,
    window: Tensor | None = None,
    length: int | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    samples = signal if signal.ndim == 2 else _joined(signal)
    length = length or (samples.shape[1] if window is None else window.size)
    count = (samples.shape[1] - length) // step + 1
    frames = tw.take(samples, positions(count, 0, 2) * step + positions(length, 1, 2), 1)
    return _spectrum(frames if window is None else frames * window, 2, bool(onesided))


@op("MelWeightMatrix")
def mel_weights(
    bands: int, length: int, rate: Value, lowest: Value, highest: Value, *, output_datatype: int = 1
) -> Value:
    low, high = (2595 * tw.log10(1 + widened(edge.tensor) / 700) for edge in (lowest, highest))
    mels = low + tw.iota((bands + 2,), 0) * ((high - low) / (bands + 2))
    edges = tw.floor((length + 1) * 700 * (10 ** (mels / 2595) - 1) / rate.tensor)
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    at = positions(length // 2 + 1, 0, 2)
    slope = tw.where(at < centre, (at - left) / (centre - left), (right - at) / (right - centre))
    weights = tw.where(at == centre, 1, tw.where((at > left) & (at < right), slope, 0))
    sources = rate.sources | lowest.sources | highest.sources
    return Value(tw.cast(weights, carrier_of(output_datatype)), output_datatype, sources)
