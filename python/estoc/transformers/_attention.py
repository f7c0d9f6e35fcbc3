"""`estoc.attention`, for transformers' registry."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from estoc._autograd import needs_torch_op
from estoc._ops.attention import ATTENTION, attention
from estoc.torch._autocast import result_dtype
from estoc.transformers._masks import band_of

_CALL = 'attn_implementation="estoc"'
_SELECTIONS = "indices", "block_indices", "head_mask"
_UNSUPPORTED = frozenset(("output_attentions", *_SELECTIONS))


def attention_forward(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    *,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    position_bias: Tensor | None = None,
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """Takes [B, H, L, d] and gives [B, L, H, d]. `others` may be anything, since a model passes on its own keywords."""
    if not _UNSUPPORTED.isdisjoint(others):
        _refuse_unsupported(others)
    causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    learns = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (position_bias, attention_mask))
    if dropout or learns:
        # Only PyTorch's attention has dropout and a gradient for a bias.
        if softcap or s_aux is not None or cu_seq_lens_q is not None:
            given = f"dropout is {dropout}" if dropout else "a bias needs a gradient"
            raise NotImplementedError(f"{_CALL}: {given}, but not with a softcap, sinks or packed sequences")
        result: tuple[Tensor, None] = sdpa_attention_forward(
            module, query, key, value, attention_mask, dropout, scaling, causal, position_bias=position_bias
        )
        return result

    dtype = result_dtype(query)
    if query.dtype is not dtype or key.dtype is not dtype or value.dtype is not dtype:
        query, key, value = query.to(dtype), key.to(dtype), value.to(dtype)
    q, k, v = query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)
    options: dict[str, Any] = {"scale": scaling, "softcap": softcap, "sinks": s_aux}
    pattern = _pattern(causal, sliding_window)
    if cu_seq_lens_q is not None:
        if q.shape[0] != 1 or cu_seq_lens_k is None or position_bias is not None:
            raise ValueError(
                f"{_CALL}: cu_seq_lens_q is given for a batch of {q.shape[0]}, but packed sequences must be one row, "
                "with cu_seq_lens_k and no position_bias"
            )
        ends: dict[str, Any] = {"q_ends": cu_seq_lens_q[1:], "k_ends": cu_seq_lens_k[1:]}
        return attention(q[0], k[0], v[0], **ends, **pattern, **options)[None], None

    mask = attention_mask
    if (band := band_of(mask)) is not None:
        k, v, mask, pattern = k[:, : band.keys], v[:, : band.keys], band.padding, _pattern(True, band.window)
    elif mask is not None:
        mask, pattern = mask if mask.shape[-1] == k.shape[1] else mask[..., : k.shape[1]], {}
    if position_bias is not None:
        mask = _with_bias(mask, position_bias[..., : k.shape[1]])
    return _attend(q, k, v, {"mask": mask, **pattern, **options}), None


def _attend(q: Tensor, k: Tensor, v: Tensor, keywords: dict[str, Any]) -> Tensor:
    """Decoding is bound by the host's time, so a call that PyTorch need not see skips the general allocator."""
    if needs_torch_op((q, k, v, keywords["mask"], keywords["sinks"]), True) or q.ndim != 4:
        return attention(q, k, v, **keywords)
    ATTENTION.prepare("attention", None, keywords)
    batch, queries, heads, _ = q.shape
    o = q.new_empty(batch, queries, heads, v.shape[-1])
    ATTENTION.binding.run(q, k, v, o, q.new_empty((batch, heads, queries), dtype=torch.float32), keywords)
    return o


def _refuse_unsupported(keywords: dict[str, Any]) -> None:
    if keywords.get("output_attentions"):
        raise ValueError(f'{_CALL}: output_attentions is True, but only "eager" stores the scores')
    for name in _SELECTIONS:
        if keywords.get(name) is not None:
            raise NotImplementedError(f"{_CALL}: the model gives {name}, but that is not supported")


def _pattern(causal: bool, window: int | None) -> dict[str, Any]:
    """A model's window counts the query's own position."""
    return {"causal": bool(causal), "window": None if window is None else (window - 1, 0 if causal else window - 1)}


def _with_bias(mask: Tensor | None, bias: Tensor) -> Tensor:
    if mask is None:
        return bias
    return bias.where(mask, -torch.inf) if mask.dtype == torch.bool else bias + mask
