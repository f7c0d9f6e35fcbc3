"""Quantised operands as the backward passes multiply them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from estoc._ops.quantize import quantize
from estoc._prepacked import Prepacked
from estoc._scaled import Composite, Operand, Scaled

if TYPE_CHECKING:
    from torch import Tensor


def _dequantized(x: Scaled, dtype: Any) -> Tensor:
    """`dequantize` takes only one batch axis. With more, `gemm` has taken only 8-bit codes and their scales."""
    if len(x.shape) <= 3:
        return x.dequantize(dtype)
    scales = x.scales.expand(*x.shape[:-2], -1, -1).flatten(0, -3)
    flat = Scaled(x.data.flatten(0, -3), scales, x.block, x.origin, x.dtype, scale_dtype=x.scale_dtype)
    return flat.dequantize(dtype).view(x.shape)


def widened(x: Operand, dtype: Any) -> Any:
    """Codes become a tensor of this type. A wide tensor or a `Prepacked` stays as it is."""
    if isinstance(x, Composite):
        return _dequantized(x, dtype) if isinstance(x, Scaled) else x
    return x.to(dtype) if x.element_size() == 1 else x


def rounded(a: Tensor, block: Sequence[int]) -> Tensor:
    """What a product with `quantize_a` multiplies in place of `a`."""
    return quantize(a[None, None].flatten(0, -3), block).dequantize().view(a.shape).to(a.dtype)


def transposed(x: Any) -> Any:
    return x.T if isinstance(x, (Scaled, Prepacked)) else x.mT
