"""Products of matrices, and determinants."""

import tilewright as tw
from tilewright import Tensor

from ..table import op
from .axes import moved, positions


@op("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return tw.matmul(a, b)


@op("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else x * (int(factor) if factor == int(factor) else factor)

    a = moved(a, -1, -2) if trans_a and a.ndim > 1 else a
    y = scaled(tw.matmul(a, b.transpose() if trans_b else b), alpha)
    return y if c is None or beta == 0 else y + scaled(c, beta).broadcast_to(y.shape)


@op("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return tw.einsum(equation.replace(" ", ""), list(operands))


@op("Det")
def determinant(x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting, written out column by column."""
    rest = tw.cast(x, tw.f64 if x.dtype == tw.f64 else tw.f32)
    product = tw.full(rest.dtype, x.shape[:-2], 1)
    for size in range(x.shape[-1], 0, -1):
        best = tw.argmax(abs(rest[..., 0]), -1)
        is_best = positions(size, 0, 2) == best[..., None, None]
        row = tw.sum(tw.where(is_best, rest, 0), [-2], True)
        pivot = row[..., :1]
        product = product * tw.where(best == 0, pivot[..., 0, 0], -pivot[..., 0, 0])
        others = tw.where(is_best, rest[..., :1, :], rest)[..., 1:, :]
        rest = others[..., 1:] - tw.where(pivot == 0, 0, others[..., :1] / pivot) * row[..., 1:]
    return product
