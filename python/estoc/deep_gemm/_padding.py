"""Zeros in D for zero padding in A.

DeepGEMM multiplies whole tiles, so a caller who pads A with zeros finds zeros in D. `grouped_gemm` writes only the rows
of groups, so these functions add the padding to the groups. They touch only small tensors, and never wait for the GPU.
"""

import torch
from torch import Tensor

from estoc.deep_gemm._settings import TILE_ROWS

_FP8_MAGNITUDE = 0x7F


def ids_over_zero_padding(ids: Tensor, a: Tensor) -> Tensor:
    """`ids`, with a group for all the rows of each tile whose last row of `a` is zero.

    Other padding keeps its -1. Engines size A for the worst case and leave the rest uninitialised, and those tiles must
    cost no time.
    """
    if not isinstance(ids, Tensor) or a.ndim != 2 or ids.shape != a.shape[:1] or ids.device != a.device:
        return ids  # `grouped_gemm` says what is wrong.
    rows = a.shape[0]
    whole = rows - rows % TILE_ROWS
    spans = [(0, whole, TILE_ROWS), (whole, rows, rows - whole)]
    parts = []
    for start, end, height in spans:
        if start == end:
            continue
        last_rows = a[start + height - 1 : end : height]
        if a.element_size() == 1:
            last_rows = last_rows.view(torch.int8) & _FP8_MAGNITUDE  # PyTorch has no `any` for FP8.
        tiles = ids[start:end].view(-1, height)
        # Any group turns zeros into zeros, so a tile that is all padding takes the first.
        parts.append(tiles.where(last_rows.any(1, keepdim=True), tiles[:, :1].clamp(min=0)).flatten())
    widened = torch.cat(parts) if len(parts) > 1 else parts[0] if parts else ids
    # The CPU refuses ids that break the layout, so it must still see them.
    return widened.where(ids == -1, ids) if ids.is_cpu else widened


def ends_over_padding(ends: Tensor, alignment: int, rows: int) -> Tensor:
    """The ends of the psum layout, each rounded up to where the next group may start."""
    rounded = (ends + (alignment - 1)) & -alignment
    return rounded if rows % alignment == 0 else rounded.clamp(max=rows).maximum(ends)
