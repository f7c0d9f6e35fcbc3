"""The functions that have gradients: on a batch, and on packed sequences."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from estoc._keywords import Keywords
from estoc._ops.attention import attention
from estoc.flash_attn._checks import INDEX_TYPES, checked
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
    checked(f"{call}: cu_seqlens_q", cu_seqlens_q, ("B + 1",), q, INDEX_TYPES)
    checked(f"{call}: cu_seqlens_k", cu_seqlens_k, cu_seqlens_q.shape, q, INDEX_TYPES)
    keywords["q_ends"] = cu_seqlens_q[1:]
    if block_table is None:
        keywords["k_ends"] = cu_seqlens_k[1:]
    else:
        count = cu_seqlens_q.shape[0] - 1
        keywords["page_table"] = checked(f"{call}: block_table", block_table, (count, "pages"), q, INDEX_TYPES)
        keywords["k_lengths"] = cu_seqlens_k.diff()
    return _results(q, k, v, keywords, return_attn_probs)


def _results(q: Tensor, k: Tensor, v: Tensor, keywords: Keywords, return_attn_probs: bool) -> Any:
    out, lse = attention(q, k, v, return_lse=True, **keywords)
    return (out, flash_lse(lse), q.new_empty(0)) if return_attn_probs else out
