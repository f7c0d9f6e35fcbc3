"""The functions that take q, k and v, or k and v, stacked along an axis before the heads."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from estoc.flash_attn._checks import checked
from estoc.flash_attn._sequences import flash_attn_func, flash_attn_varlen_func


def flash_attn_qkvpacked_func(qkv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """`flash_attn_func` on `qkv`, [B, L, 3, H, d]."""
    q, k, v = checked("flash_attn_qkvpacked_func: qkv", qkv, ("B", "L", 3, "H", "d")).unbind(-3)
    return flash_attn_func(q, k, v, *arguments, **keywords)


def flash_attn_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """`flash_attn_func` on `kv`, [B, Lk, 2, Hkv, d]."""
    k, v = checked("flash_attn_kvpacked_func: kv", kv, ("B", "Lk", 2, "Hkv", "d")).unbind(-3)
    return flash_attn_func(q, k, v, *arguments, **keywords)


def flash_attn_varlen_qkvpacked_func(
    qkv: Tensor, cu_seqlens: Tensor, max_seqlen: int, *arguments: Any, **keywords: Any
) -> Any:
    """`flash_attn_varlen_func` on `qkv`, [tokens, 3, H, d]."""
    q, k, v = checked("flash_attn_varlen_qkvpacked_func: qkv", qkv, ("tokens", 3, "H", "d")).unbind(-3)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *arguments, **keywords)


def flash_attn_varlen_kvpacked_func(q: Tensor, kv: Tensor, *arguments: Any, **keywords: Any) -> Any:
    """`flash_attn_varlen_func` on `kv`, [tokens, 2, Hkv, d]."""
    k, v = checked("flash_attn_varlen_kvpacked_func: kv", kv, ("tokens", 2, "Hkv", "d")).unbind(-3)
    return flash_attn_varlen_func(q, k, v, *arguments, **keywords)
