"""A gather of rows in PyTorch, and its transpose, for the backward passes. A number that names no row is ignored."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def _or_spare_row(index: Tensor, count: int) -> Tensor:
    """A mask would give a shape that only the host could learn, so such numbers name one more row instead."""
    return index.where((index >= 0) & (index < count), count)


def picked_rows(matrix: Tensor, index: Tensor) -> Tensor:
    from torch.nn import functional

    return functional.pad(matrix, (0, 0, 0, 1))[_or_spare_row(index, matrix.shape[0])]


def summed_rows(rows: Tensor, index: Tensor, count: int) -> Tensor:
    """Row r of the result is the sum of the `rows` whose `index` is r, in at least f32."""
    import torch

    rows, index = rows.to(torch.promote_types(rows.dtype, torch.float32)), _or_spare_row(index, count)
    sums = rows.new_zeros(count + 1, rows.shape[1])
    # Each of these adds in a fixed order on its own kind of device, and with atomics on the other.
    return (sums.index_put((index,), rows, accumulate=True) if rows.is_cuda else sums.index_add(0, index, rows))[:count]
