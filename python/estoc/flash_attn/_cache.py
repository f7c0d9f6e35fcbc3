"""Attention over a cache, to which it may first add new keys and values."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from estoc._ops.attention import attention
from estoc.flash_attn._checks import INDEX_TYPES, checked, within
from estoc.flash_attn._conventions import WindowSize, flash_lse, score_keywords
from estoc.flash_attn._rotary import Rotary

_CALL = "flash_attn_with_kvcache"


class _Cache:
    """The caller's keys and values. With `cache_batch_idx`, each row of the cache counts as one long page."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, rows: Tensor | None, block_table: Tensor | None) -> None:
        count = q.shape[0]
        self.k = checked(f"{_CALL}: k_cache", k, ("B or pages", "L or page", "Hkv", q.shape[3]), q)
        self.v = checked(f"{_CALL}: v_cache", v, (*k.shape[:3], "dv"), q)
        self.table: Tensor | None = None
        self.table_subject = f"{_CALL}: {'block_table' if rows is None else 'cache_batch_idx'}"
        if rows is not None and block_table is not None:
            raise ValueError(f"{_CALL}: cache_batch_idx is given with block_table, but only one can place a sequence")
        if rows is not None:
            self.table = checked(self.table_subject, rows, (count,), q, INDEX_TYPES).unsqueeze(1)
        elif block_table is not None:
            self.table = checked(self.table_subject, block_table, (count, "pages"), q, INDEX_TYPES)
        elif k.shape[0] < count:
            raise ValueError(f"{_CALL}: k_cache is {list(k.shape)}, but it must hold q's {count} sequences")
        elif k.shape[0] > count:
            self.k, self.v = k[:count], v[:count]
        self.capacity = k.shape[1] * (1 if self.table is None else self.table.shape[1])

    def write(self, k: Tensor, v: Tensor, positions: Tensor) -> None:
        """Stores new tokens at these positions, [B, new], of their sequences."""
        pages, page = self.k.shape[:2]
        positions = within(f"{_CALL}: cache_seqlens", positions, self.capacity, "slots for each sequence")
        if self.table is None:
            places = torch.arange(pages, device=k.device).unsqueeze(1), positions
        else:
            numbers = self.table.gather(1, positions // page)
            places = within(self.table_subject, numbers, pages, "pages or rows in k_cache"), positions % page
        self.k[places] = k
        self.v[places] = v


def _lengths(q: Tensor, cache_seqlens: int | Tensor, room: int) -> Tensor:
    """A number is checked here, since a GPU would only clamp it."""
    if not isinstance(cache_seqlens, int):
        return checked(f"{_CALL}: cache_seqlens", cache_seqlens, q.shape[:1], q, INDEX_TYPES)
    if not 0 <= cache_seqlens <= room:
        raise ValueError(f"{_CALL}: cache_seqlens is {cache_seqlens}, but the cache has room only for 0 to {room}")
    return torch.full(q.shape[:1], cache_seqlens, dtype=torch.int32, device=q.device)


def _positions(lengths: Tensor, count: int) -> Tensor:
    return lengths.unsqueeze(1) + torch.arange(count, device=lengths.device)


def flash_attn_with_kvcache(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    rotary_cos: Tensor | None = None,
    rotary_sin: Tensor | None = None,
    cache_seqlens: int | Tensor | None = None,
    cache_batch_idx: Tensor | None = None,
    cache_leftpad: Tensor | None = None,
    block_table: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: WindowSize = (-1, -1),
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    alibi_slopes: Tensor | None = None,
    num_splits: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Attention of `q`, [B, Lq, H, d], over a cache of [B, L, Hkv, d]. The result has no gradient.

    Args:
        k, v: [B, new, Hkv, d]. They are first written into the cache, from `cache_seqlens` on.
        rotary_cos, rotary_sin: [positions, pairs]. They turn `k` and `q`, whose positions start at `cache_seqlens`.
            With neither `causal` nor a window, every query is at that first position.
        cache_seqlens: A number or [B]: the keys in use before this call, which is all of them unless given.
        cache_batch_idx: [B]. The row of the cache that each sequence has.
        cache_leftpad: [B]. How many of each sequence's first keys are padding.
        block_table: [B, n]. The cache is then [pages, page, Hkv, d].
        rotary_interleaved: Whether a pair is two neighbours, or a feature from each half of those that are turned.
        num_splits: The planner decides how to split the keys, whatever this is.
        return_softmax_lse: Returns `(out, lse)`, where `lse` is [B, H, Lq].
    """
    keywords = score_keywords(_CALL, softmax_scale, causal, window_size, softcap, alibi_slopes)
    count = checked(f"{_CALL}: q", q, ("B", "Lq", "H", "d")).shape[0]
    cache = _Cache(q, k_cache, v_cache, cache_batch_idx, block_table)
    if cache_leftpad is not None:
        checked(f"{_CALL}: cache_leftpad", cache_leftpad, (count,), q, INDEX_TYPES)
        keywords["mask"] = torch.arange(cache.capacity, device=q.device) >= cache_leftpad.view(count, 1, 1, 1)
    rotates = rotary_cos is not None or rotary_sin is not None

    with torch.no_grad():
        if k is None and v is None:
            if rotates:
                raise ValueError(f"{_CALL}: rotary_cos or rotary_sin is given, but they need the new k and v")
            if cache_seqlens is not None or cache.table is not None:
                in_use = cache.capacity if cache_seqlens is None else cache_seqlens
                keywords["k_lengths"] = _lengths(q, in_use, cache.capacity)
        else:
            k = checked(f"{_CALL}: k", k, (count, "new", *k_cache.shape[2:]), q, (k_cache.dtype,))
            v = checked(f"{_CALL}: v", v, (*k.shape[:2], *v_cache.shape[2:]), q, (v_cache.dtype,))
            if cache_seqlens is None:
                raise ValueError(f"{_CALL}: cache_seqlens is None, but it must say where k and v go")
            lengths = _lengths(q, cache_seqlens, cache.capacity - k.shape[1])
            positions = _positions(lengths, k.shape[1])
            if rotates:
                rotary = Rotary(_CALL, rotary_cos, rotary_sin, rotary_interleaved, q)
                is_ordered = causal or any(side is not None for side in keywords["window"])
                q = rotary.turned(q, _positions(lengths, q.shape[1] if is_ordered else 1))
                k = rotary.turned(k, positions)
            cache.write(k, v, positions)
            keywords["k_lengths"] = lengths + k.shape[1]
        out, lse = attention(q, cache.k, cache.v, page_table=cache.table, return_lse=True, **keywords)
    return (out, flash_lse(lse)) if return_softmax_lse else out
