"""Attention over a cache, to which it may first add new keys and values."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from estoc._frameworks import shown
from estoc._ops.attention import attention
from estoc.flash_attn._checks import INDEX_TYPES, check_keys_and_values, check_table, checked, is_on_host
from estoc.flash_attn._conventions import WindowSize, flash_lse, score_keywords
from estoc.flash_attn._rotary import Rotary

_CALL = "flash_attn_with_kvcache"


class _Cache:
    """The caller's keys and values. With `cache_batch_idx`, each row of the cache counts as one long page."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, rows: Tensor | None, block_table: Tensor | None) -> None:
        count = q.shape[0]
        check_keys_and_values(_CALL, q, k, v, ("B or pages", "L or page"), "_cache")
        self.k, self.v, self.has_rows = k, v, rows is not None
        self.table: Tensor | None = None
        self.table_subject = f"{_CALL}: {'block_table' if rows is None else 'cache_batch_idx'}"
        if rows is not None and block_table is not None:
            raise ValueError(f"{_CALL}: cache_batch_idx is given with block_table, but only one can place a sequence")
        if rows is not None:
            self.table = checked(self.table_subject, rows, (count,), q, INDEX_TYPES).unsqueeze(1)
        elif block_table is not None:
            self.table = checked(self.table_subject, block_table, (count, "pages"), q, INDEX_TYPES)
        elif k.shape[0] < count:
            raise ValueError(f"{_CALL}: k_cache has shape {list(k.shape)}, but it must hold q's {count} sequences")
        elif k.shape[0] > count:
            self.k, self.v = k[:count], v[:count]
        self.capacity = k.shape[1] * (1 if self.table is None else self.table.shape[1])

    def check_numbers(self, lengths: Tensor, new: int, pads: Tensor | None) -> None:
        """Refuses, where the host holds them, numbers that do not suit `new` more keys after `lengths`."""
        if not is_on_host(lengths):
            return
        totals, room = [], self.capacity - new
        for sequence, length in enumerate(lengths.tolist()):
            if not 0 <= length <= room:
                raise ValueError(_no_room(f"cache_seqlens[{sequence}]", length, room))
            totals.append(length + new)
        if self.table is not None and is_on_host(self.table):
            check_table(
                self.table_subject, self.table[:, 0] if self.has_rows else self.table, totals, self.k, "k_cache"
            )
        if pads is not None and is_on_host(pads):
            for sequence, pad in enumerate(pads.tolist()):
                if not 0 <= pad <= totals[sequence]:
                    raise ValueError(
                        f"{_CALL}: cache_leftpad[{sequence}] is {pad}, but it must be from 0 to the sequence's "
                        f"{totals[sequence]} keys"
                    )

    def write(self, k: Tensor, v: Tensor, positions: Tensor) -> None:
        """Stores new tokens at these positions, [B, new]. It clamps the numbers that could not be checked."""
        pages, page = self.k.shape[:2]
        positions = positions.clamp(0, self.capacity - 1)
        if self.table is None:
            places = torch.arange(pages, device=k.device).unsqueeze(1), positions
        else:
            places = self.table.gather(1, positions // page).clamp(0, pages - 1), positions % page
        self.k[places] = k
        self.v[places] = v


def _no_room(name: str, length: int, room: int) -> str:
    return f"{_CALL}: {name} is {length}, but the cache has room only for 0 to {room}"


def _lengths(q: Tensor, cache_seqlens: Any, room: int) -> Tensor:
    """A number is checked here, since a GPU would only clamp it."""
    if isinstance(cache_seqlens, Tensor):
        return checked(f"{_CALL}: cache_seqlens", cache_seqlens, q.shape[:1], q, INDEX_TYPES)
    # Only a scalar passes, since another framework's array may lie on a GPU.
    is_integer = isinstance(cache_seqlens, (int, Integral, torch.SymInt))
    if not is_integer:
        raise TypeError(f"{_CALL}: cache_seqlens is {shown(cache_seqlens)}, but it must be an integer or a tensor")
    if not 0 <= cache_seqlens <= room:
        raise ValueError(_no_room("cache_seqlens", cache_seqlens, room))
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
            if cache_seqlens is not None or cache.table is not None or cache_leftpad is not None:
                lengths = _lengths(q, cache.capacity if cache_seqlens is None else cache_seqlens, cache.capacity)
                cache.check_numbers(lengths, 0, cache_leftpad)
                keywords["k_lengths"] = lengths
        else:
            k = checked(f"{_CALL}: k", k, (count, "new", *k_cache.shape[2:]), q, (k_cache.dtype,))
            v = checked(f"{_CALL}: v", v, (*k.shape[:2], *v_cache.shape[2:]), q, (v_cache.dtype,))
            if cache_seqlens is None:
                raise ValueError(f"{_CALL}: cache_seqlens is None, but it must say where k and v go")
            if k.shape[1] > cache.capacity:
                raise ValueError(
                    f"{_CALL}: k has shape {list(k.shape)}, but the cache has room for only {cache.capacity} keys "
                    "of each sequence"
                )
            lengths = _lengths(q, cache_seqlens, cache.capacity - k.shape[1])
            cache.check_numbers(lengths, k.shape[1], cache_leftpad)
            positions = _positions(lengths, k.shape[1])
            if rotates:
                rotary = Rotary(_CALL, rotary_cos, rotary_sin, rotary_interleaved, q)
                is_ordered = causal or any(side is not None for side in keywords["window"])
                q = rotary.turned(q, _positions(lengths, q.shape[1] if is_ordered else 1))
                k = rotary.turned(k, positions)
            cache.write(k, v, positions)  # Every check comes before this, so that a refused call changes nothing.
            keywords["k_lengths"] = lengths + k.shape[1]
        out, lse = attention(q, cache.k, cache.v, page_table=cache.table, return_lse=True, **keywords)
    return (out, flash_lse(lse)) if return_softmax_lse else out
