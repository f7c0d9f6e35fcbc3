"""The checks that the stand-ins for PyTorch's and FlashAttention's functions share.

The library makes them too, but in its own names and order of axes, and only after a cache has been written.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from estoc._frameworks import shown

_MOST_HEAD_SIZE = 576
_WIDE_TYPES = torch.float32, torch.float16, torch.bfloat16
_FP8_TYPES = torch.float8_e4m3fn, torch.float8_e5m2


def flag(value: Any, subject: str) -> bool:
    """Any string is true, so the name of an alignment would pass for the function's own."""
    if (
        value is not None
        and not isinstance(value, bool)
        and (getattr(value, "ndim", 0) > 0 or value not in (False, True))
    ):
        raise TypeError(f"{subject} is {shown(value)}, but it must be True or False")
    return bool(value)


def finite(value: Any, subject: str) -> float | None:
    if value is None:
        return None
    # Dynamo cannot look for an attribute of a number that it traces as a symbol.
    if not isinstance(value, (int, float, torch.SymFloat)):
        if not hasattr(value, "__float__") or math.prod(getattr(value, "shape", ())) != 1:
            raise TypeError(f"{subject} is {shown(value)}, but it must be a number")
        if getattr(value, "requires_grad", False):
            raise TypeError(f"{subject} is a tensor that requires a gradient, but it must be a number")
        value = float(value)
    if not torch.compiler.is_compiling() and not -math.inf < value < math.inf:
        raise ValueError(f"{subject} is {value}, but it must be finite")
    number: float = value
    return number


def check_operands(call: str, names: tuple[str, str, str], q: Tensor, k: Tensor, v: Tensor) -> None:
    """Their types, devices and head sizes, which do not depend on the order of the other axes."""
    if q.dtype not in _WIDE_TYPES:
        raise TypeError(f"{call}: {names[0]} has type {q.dtype}, but it must be f32, f16 or bf16")
    for name, tokens in ((names[1], k), (names[2], v)):
        if tokens.dtype != q.dtype and tokens.dtype not in _FP8_TYPES:
            raise TypeError(
                f"{call}: {name} has type {tokens.dtype}, but it must have {names[0]}'s type, {q.dtype}, or be FP8"
            )
        if tokens.device != q.device:
            raise ValueError(f"{call}: {name} is on {tokens.device}, but it must be on {q.device}, as {names[0]} is")
    for name, tokens in ((names[0], q), (names[2], v)):
        if not 1 <= tokens.shape[-1] <= _MOST_HEAD_SIZE:
            raise ValueError(
                f"{call}: {name} has shape {list(tokens.shape)}, but a head's size must be from 1 to {_MOST_HEAD_SIZE}"
            )
    if k.shape[-1] != q.shape[-1]:
        raise ValueError(
            f"{call}: {names[1]} has shape {list(k.shape)}, but it must have {names[0]}'s head size, {q.shape[-1]}"
        )


def check_heads(call: str, q_name: str, heads: int, k_name: str, kv_heads: int) -> None:
    if heads == 0 or kv_heads == 0 or heads % kv_heads != 0:
        raise ValueError(
            f"{call}: {q_name} has {heads} heads, but it must have a positive multiple of {k_name}'s {kv_heads}"
        )
