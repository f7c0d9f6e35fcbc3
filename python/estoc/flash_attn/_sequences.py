"""The functions that have gradients: on a batch, and on packed sequences."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from estoc._keywords import Keywords
from estoc._ops.attention import attention
from estoc.flash_attn._checks import INDEX_TYPES, check_bounds, check_keys_and_values, check_table, checked, is_on_host
from estoc.flash_attn._conventions import WindowSize, flash_lse, score_keywords


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: WindowSize = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:
    """Attention of `q`, [B, Lq, H, d], over `k` and `v`, [B, Lk, Hkv, d].

    Args:
        causal, window_size: Both align at the bottom right. A side of -1 has no bound.
        deterministic: Either value gives the same bits on every run.
        return_attn_probs: Returns `(out, lse, mask)`. `lse` is [B, H, Lq], and the dropout mask is empty.
    """
    call = "flash_attn_func"
    keywords = score_keywords(call, softmax_scale, causal, window_size, softcap, alibi_slopes, dropout_p)
    checked(f"{call}: q", q, ("B", "Lq", "H", "d"))
    check_keys_and_values(call, q, k, v, (q.shape[0], "Lk"))
    return _results(q, k, v, keywords, return_attn_probs)


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: WindowSize = (-1, -1),
    softcap: float = 0.0,
    alibi_slopes: Tensor | None = None,
    deterministic: bool = False,
    return_attn_probs: bool = False,
    block_table: Tensor | None = None,
) -> Any:
    """As `flash_attn_func`, on packed sequences of [tokens, heads, d]. `lse` is [H, tokens].

    Args:
        cu_seqlens_q, cu_seqlens_k: [B + 1]. A 0, and then where each sequence ends.
        max_seqlen_q, max_seqlen_k: The kernels need no such bounds.
        block_table: [B, n]. `k` and `v` are then [pages, page, Hkv, d], and there is no gradient.
    """
    call = "flash_attn_varlen_func"
    keywords = score_keywords(call, softmax_scale, causal, window_size, softcap, alibi_slopes, dropout_p)
    checked(f"{call}: q", q, ("tokens", "H", "d"))
    check_keys_and_values(call, q, k, v, ("tokens",) if block_table is None else ("pages", "page"))
    if checked(f"{call}: cu_seqlens_q", cu_seqlens_q, ("B + 1",), q, INDEX_TYPES).shape[0] == 0:
        raise ValueError(f"{call}: cu_seqlens_q is empty, but it must start with 0")
    checked(f"{call}: cu_seqlens_k", cu_seqlens_k, cu_seqlens_q.shape, q, INDEX_TYPES)
    check_bounds(f"{call}: cu_seqlens_q", cu_seqlens_q, q.shape[0], "tokens of q")
    check_bounds(f"{call}: cu_seqlens_k", cu_seqlens_k, k.shape[0] if block_table is None else None, "tokens of k")
    keywords["q_ends"] = cu_seqlens_q[1:]
    if block_table is None:
        keywords["k_ends"] = cu_seqlens_k[1:]
    else:
        count = cu_seqlens_q.shape[0] - 1
        keywords["page_table"] = checked(f"{call}: block_table", block_table, (count, "pages"), q, INDEX_TYPES)
        keywords["k_lengths"] = lengths = cu_seqlens_k.diff()
        if is_on_host(lengths) and is_on_host(block_table):
            _check_pages(call, block_table, lengths.tolist(), k)
    return _results(q, k, v, keywords, return_attn_probs)


def _check_pages(call: str, block_table: Tensor, lengths: list[int], k: Tensor) -> None:
    room = block_table.shape[1] * k.shape[1]
    for sequence, length in enumerate(lengths):
        if length > room:
            raise ValueError(
                f"{call}: cu_seqlens_k gives sequence {sequence} {length} keys, but a row of block_table has room for "
                f"only {room}"
            )
    check_table(f"{call}: block_table", block_table, lengths, k, "k")


def _results(q: Tensor, k: Tensor, v: Tensor, keywords: Keywords, return_attn_probs: bool) -> Any:
    out, lse = attention(q, k, v, return_lse=True, **keywords)
    return (out, flash_lse(lse), q.new_empty(0)) if return_attn_probs else out
