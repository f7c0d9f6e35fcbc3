"""Checks that name FlashAttention's arguments, which `estoc.attention` knows by other names or never sees."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from estoc._frameworks import require_plain, shown
from estoc._ops.attention_torch import check_heads, check_operands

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
    if tensor.is_nested or tensor.layout != torch.strided:
        require_plain(tensor, subject)
    if not _fits(tensor.shape, shape):
        raise ValueError(
            f"{subject} has shape {list(tensor.shape)}, but it must have shape [{', '.join(map(str, shape))}]"
        )
    if dtypes is not None and tensor.dtype not in dtypes:
        raise TypeError(f"{subject} has type {tensor.dtype}, but it must be {' or '.join(map(str, dtypes))}")
    if beside is not None and tensor.device != beside.device:
        raise ValueError(f"{subject} is on {tensor.device}, but it must be on {beside.device}, as q is")
    return tensor


def _fits(extents: Sequence[int], shape: Sequence[int | str]) -> bool:
    if len(extents) != len(shape):
        return False
    # Decoding is bound by the host's time, and a loop is quicker than a generator.
    for axis, wanted in enumerate(shape):  # noqa: SIM110
        if not isinstance(wanted, str) and extents[axis] != wanted:
            return False
    return True


def check_keys_and_values(
    call: str, q: Tensor, k: Tensor, v: Tensor, axes: Sequence[int | str], suffix: str = ""
) -> None:
    """`axes` are those before the heads, and `suffix` ends the names of `k` and `v`."""
    k_name, v_name = f"k{suffix}", f"v{suffix}"
    checked(f"{call}: {k_name}", k, (*axes, "Hkv", q.shape[-1]))
    checked(f"{call}: {v_name}", v, (*k.shape[:-1], "dv"))
    check_operands(call, ("q", k_name, v_name), q, k, v)
    check_heads(call, "q", q.shape[-2], k_name, k.shape[-2])


def is_on_host(numbers: Tensor) -> bool:
    """Whether the values can be read with no wait for a device, and with no tracer or transform in the way."""
    if torch.compiler.is_compiling() or type(numbers) is not Tensor or not numbers.is_cpu:
        return False
    return not torch._C._are_functorch_transforms_active()


def check_bounds(subject: str, bounds: Tensor, most: int | None, things: str) -> None:
    """Cumulative lengths, which end within `most` tokens if that is given."""
    if not is_on_host(bounds):
        return
    values = bounds.tolist()
    if values[0] != 0:
        raise ValueError(f"{subject}[0] is {values[0]}, but it must be 0, since the ends of the sequences follow a 0")
    for place in range(1, len(values)):
        start, end = values[place - 1], values[place]
        if end < start:
            raise ValueError(f"{subject}[{place}] is {end}, but it must be at least the entry before it, {start}")
        if most is not None and end > most:
            raise ValueError(f"{subject}[{place}] is {end}, but it must be at most the {most} {things}")


def check_table(subject: str, table: Tensor, lengths: Sequence[int], k: Tensor, k_name: str) -> None:
    """[B, n] pages or [B] rows of `k`, on the host. Entries past a sequence's length may hold anything."""
    count, size = k.shape[:2]
    things = "pages" if table.ndim == 2 else "rows"
    for sequence, row in enumerate(table.tolist()):
        used = 0 if lengths[sequence] == 0 else (lengths[sequence] + size - 1) // size
        for entry, number in enumerate((row if table.ndim == 2 else [row])[:used]):
            if not 0 <= number < count:
                place = [sequence, entry][: table.ndim]
                raise ValueError(
                    f"{subject}{place} is {number}, but it must be one of the {count} {things} of {k_name}, "
                    "which count from 0"
                )


def within(subject: str, indices: Tensor, count: int, things: str) -> Tensor:
    """Indices from 0 to `count` - 1. Others are refused where the host holds their values, and clamped elsewhere."""
    if not is_on_host(indices):
        return indices.clamp(0, count - 1)
    outside = indices[(indices < 0) | (indices >= count)]
    if len(outside) > 0:
        raise ValueError(f"{subject} leads to index {int(outside[0])}, but there are {count} {things}")
    return indices
