"""DeepGEMM's helpers for quantising, and for laying out scales. It is also `utils.layout` and `utils.math`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from estoc.deep_gemm import _casts
from estoc.deep_gemm._casts import *  # noqa: F403
from estoc.deep_gemm._real import missing_attribute
from estoc.deep_gemm._settings import (
    get_mk_alignment_for_contiguous_layout,
    get_theoretical_mk_alignment_for_contiguous_layout,
    set_mk_alignment_for_contiguous_layout,
)

__all__ = [
    "align",
    "ceil_div",
    "get_col_major_tma_aligned_tensor",
    "get_k_alignment_for_contiguous_layout",
    "get_m_alignment_for_contiguous_layout",
    "get_mk_alignment_for_contiguous_layout",
    "get_mn_major_tma_aligned_tensor",
    "get_theoretical_mk_alignment_for_contiguous_layout",
    "get_tma_aligned_size",
    "set_mk_alignment_for_contiguous_layout",
    "transform_sf_into_required_layout",
]
__all__ += _casts.__all__

_TMA_BYTES = 16


def ceil_div(x: int, y: int) -> int:
    return (x + y - 1) // y


def align(x: int, y: int) -> int:
    return y * ceil_div(x, y)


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


# Their names in earlier releases of DeepGEMM.
get_col_major_tma_aligned_tensor = get_mn_major_tma_aligned_tensor
get_m_alignment_for_contiguous_layout = get_k_alignment_for_contiguous_layout = get_mk_alignment_for_contiguous_layout

__getattr__ = functools.partial(missing_attribute, "utils.")
