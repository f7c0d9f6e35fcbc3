"""Quantised operands as the backward passes multiply them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from estoc._frameworks import Array
from estoc._ops.neutral import cast, merged_axes, namespace
from estoc._ops.quantize import quantize
from estoc._prepacked import Prepacked
from estoc._scaled import Composite, Operand, Scaled


def _dequantized(x: Scaled, dtype: Any) -> Array:
    """`dequantize` takes only one batch axis. With more, `gemm` has taken only 8-bit codes and their scales."""
    if len(x.shape) <= 3:
        return x.dequantize(dtype)
    scales = merged_axes(namespace(x.scales).broadcast_to(x.scales, (*x.shape[:-2], *(1, 1, *x.scales.shape)[-2:])), -3)
    flat = Scaled(merged_axes(x.data, -3), scales, x.block, x.origin, x.dtype, scale_dtype=x.scale_dtype)
    return flat.dequantize(dtype).reshape(x.shape)


def widened(x: Operand, dtype: Any) -> Any:
    """Codes become an array of this type. A wide array or a `Prepacked` stays as it is."""
    if isinstance(x, Composite):
        return _dequantized(x, dtype) if isinstance(x, Scaled) else x
    return cast(x, dtype) if x.dtype.itemsize == 1 else x


def rounded(a: Array, block: Sequence[int]) -> Array:
    """What a product with `quantize_a` multiplies in place of `a`."""
    return cast(quantize(merged_axes(a[None, None], -3), block).dequantize().reshape(a.shape), a.dtype)


def transposed(x: Any) -> Any:
    return x.T if isinstance(x, (Scaled, Prepacked)) else x.mT
