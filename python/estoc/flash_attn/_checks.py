"""Checks that name FlashAttention's arguments, which `estoc.attention` knows by other names or never sees."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from estoc._frameworks import shown

INDEX_TYPES = (torch.int32, torch.int64)


def checked(
    subject: str,
    tensor: object,
    shape: Sequence[int | str],
    beside: Tensor | None = None,
    dtypes: Sequence[torch.dtype] | None = None,
) -> Tensor:
    """`tensor`, which must be on the device of `beside`. A name in `shape` stands for any extent."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{subject} is {shown(tensor)}, but it must be a tensor")
    if tensor.ndim != len(shape) or any(
        not isinstance(wanted, str) and extent != wanted for extent, wanted in zip(tensor.shape, shape, strict=True)
    ):
        raise ValueError(f"{subject} is {list(tensor.shape)}, but it must be [{', '.join(map(str, shape))}]")
    if dtypes is not None and tensor.dtype not in dtypes:
        raise TypeError(f"{subject} is {tensor.dtype}, but it must be {' or '.join(map(str, dtypes))}")
    if beside is not None and tensor.device != beside.device:
        raise ValueError(f"{subject} is on {tensor.device}, but it must be on {beside.device}, as q is")
    return tensor


def within(subject: str, indices: Tensor, count: int, things: str) -> Tensor:
    """Indices from 0 to `count` - 1. Others are refused where the host holds their values, and clamped elsewhere."""
    if torch.compiler.is_compiling() or type(indices) is not Tensor or not indices.is_cpu:
        return indices.clamp(0, count - 1)
    outside = indices[(indices < 0) | (indices >= count)]
    if len(outside) > 0:
        raise ValueError(f"{subject} leads to index {int(outside[0])}, but there are {count} {things}")
    return indices
