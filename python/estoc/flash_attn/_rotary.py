"""Rotary position embedding, by PyTorch's own operations."""

from __future__ import annotations

import torch
from torch import Tensor

from estoc._ops.attention_torch import flag
from estoc.flash_attn._checks import checked, within


class Rotary:
    """Tables of [positions, pairs], which turn the first `2 * pairs` features of each head."""

    def __init__(self, call: str, cos: Tensor | None, sin: Tensor | None, interleaved: bool, q: Tensor) -> None:
        self.call = call
        self.cos = checked(f"{call}: rotary_cos", cos, ("positions", "pairs"), q)
        self.sin = checked(f"{call}: rotary_sin", sin, self.cos.shape, q)
        self.interleaved = flag(interleaved, f"{call}: rotary_interleaved")
        if 2 * self.cos.shape[1] > q.shape[-1]:
            raise ValueError(
                f"{call}: rotary_cos has shape {list(self.cos.shape)}, but a head of {q.shape[-1]} has at most "
                f"{q.shape[-1] // 2} pairs"
            )

    def turned(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """`tokens` is [B, L, heads, d], and `positions` is [B, L] or [B, 1]. The arithmetic is in FP32."""
        rows, pairs = self.cos.shape
        positions = within(f"{self.call}: cache_seqlens", positions, rows, "rows in rotary_cos")
        cos, sin = (table[positions].float().unsqueeze(2) for table in (self.cos, self.sin))
        axis, split = (-1, (pairs, 2)) if self.interleaved else (-2, (2, pairs))
        x, y = tokens[..., : 2 * pairs].float().unflatten(-1, split).unbind(axis)
        turned = torch.stack([x * cos - y * sin, x * sin + y * cos], axis).flatten(-2)
        return torch.cat([turned.to(tokens.dtype), tokens[..., 2 * pairs :]], -1)
