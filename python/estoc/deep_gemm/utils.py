"""DeepGEMM's helpers for quantising, and for laying out scales."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from estoc._ops.quantize import quantize
from estoc._scaled import Scaled

__all__ = [
    "align",
    "ceil_div",
    "ceil_to_ue8m0",
    "get_col_major_tma_aligned_tensor",
    "get_m_alignment_for_contiguous_layout",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_tensor",
    "get_tma_aligned_size",
    "per_block_cast_to_fp8",
    "per_channel_cast_to_fp8",
    "per_token_cast_to_fp8",
    "transform_sf_into_required_layout",
]

_GROUP_ALIGNMENT = 128
_TMA_BYTES = 16


def ceil_div(x: int, y: int) -> int:
    return (x + y - 1) // y


def align(x: int, y: int) -> int:
    return y * ceil_div(x, y)


def ceil_to_ue8m0(x: Tensor) -> Tensor:
    """Each magnitude rounded up to a power of two that is a normal f32."""
    mantissa, exponent = torch.frexp(x.abs().float().clamp(2.0**-126, 2.0**127))
    return ((exponent - (mantissa == 0.5).int() + 127) << 23).view(torch.float32)


def get_mk_alignment_for_contiguous_layout() -> int:
    return _GROUP_ALIGNMENT


def get_tma_aligned_size(x: int, element_size: int) -> int:
    return align(x, _TMA_BYTES // element_size)


def get_mn_major_tma_aligned_tensor(sf: Tensor) -> Tensor:
    """Scales [..., rows, L] in column-major order, each column aligned to 16 bytes. It copies only if it must."""
    rows, columns = sf.shape[-2:]
    pitch = get_tma_aligned_size(rows, sf.element_size())
    strides = (columns * pitch, 1, pitch)[-sf.ndim :]
    if sf.stride() == strides:
        return sf
    return torch.empty_strided(sf.shape, strides, dtype=sf.dtype, device=sf.device).copy_(sf)


def transform_sf_into_required_layout(
    sf: Tensor,
    mn: int,
    k: int,
    recipe: Sequence[int],
    num_groups: int | None = None,
    is_sfa: bool | None = None,
    disable_ue8m0_cast: bool = False,
    psum_layout: Tensor | None = None,
) -> Tensor:
    """Checks the scales of an [mn, k] operand, and gives them in the layout that is quickest. Any would work."""
    rows, columns = recipe[0 if is_sfa or len(recipe) == 2 else 1], recipe[-1]
    needed = (*([] if num_groups is None else [num_groups]), ceil_div(mn, rows), ceil_div(k, columns))
    if tuple(sf.shape) != needed:
        raise ValueError(
            f"transform_sf_into_required_layout: sf is {tuple(sf.shape)}, "
            f"but a {mn}x{k} matrix in {rows}x{columns} blocks needs {needed}"
        )
    return get_mn_major_tma_aligned_tensor(sf) if rows == 1 else sf


def _cast(x: Tensor, block: tuple[int, int], use_ue8m0: bool) -> tuple[Tensor, Tensor]:
    """The same bits as DeepGEMM's casts, and like theirs the scales are contiguous."""
    rows, columns = x.shape[-2:]
    scales_shape = (*x.shape[:-2], ceil_div(rows, block[0]), ceil_div(columns, block[1]))
    data, scales = x.new_empty(x.shape, dtype=torch.float8_e4m3fn), x.new_empty(scales_shape, dtype=torch.float32)
    quantize(x, out=Scaled(data, scales, block), eps=1e-4, reciprocal=True, pow2=bool(use_ue8m0))
    return data, scales


def per_token_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = 128, use_packed_ue8m0: bool = False
) -> tuple[Tensor, Tensor]:
    if use_packed_ue8m0:
        raise ValueError("per_token_cast_to_fp8: use_packed_ue8m0 is True, but packed scales are only for Blackwell")
    return _cast(x, (1, gran_k), use_ue8m0)


def per_channel_cast_to_fp8(x: Tensor, use_ue8m0: bool = False, gran_k: int = 128) -> tuple[Tensor, Tensor]:
    return _cast(x, (gran_k, 1), use_ue8m0)


def per_block_cast_to_fp8(x: Tensor, use_ue8m0: bool = False, gran_k: int = 128) -> tuple[Tensor, Tensor]:
    return _cast(x, (gran_k, gran_k), use_ue8m0)


# Their names in earlier releases of DeepGEMM.
get_col_major_tma_aligned_tensor = get_mn_major_tma_aligned_tensor
get_m_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout
