"""`estoc.attention`, for transformers' registry."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from estoc._autograd import needs_torch_op
from estoc._native import attention_by_heads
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
    has_mask = position_bias is not None or attention_mask is not None
    learns = has_mask and torch.is_grad_enabled() and _any_learns(position_bias, attention_mask)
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
    has_options = sliding_window is not None or softcap is not None or s_aux is not None or cu_seq_lens_q is not None
    is_plain = not (has_mask or has_options) and isinstance(scaling, float) and query.ndim == 4
    if is_plain and not needs_torch_op((query, key, value), True):
        # Most decoding steps come here, with nothing that `prepare` would have to check.
        return _run(query, key, value, {"scale": scaling, "causal": "bottom_right" if causal else "none"}), None

    options: dict[str, Any] = {"scale": scaling, "softcap": softcap, "sinks": s_aux}
    pattern = _pattern(causal, sliding_window)
    if cu_seq_lens_q is not None:
        if query.shape[0] != 1 or cu_seq_lens_k is None or position_bias is not None:
            raise ValueError(
                f"{_CALL}: cu_seq_lens_q is given for a batch of {query.shape[0]}, "
                "but packed sequences must be one row, with cu_seq_lens_k and no position_bias"
            )
        ends: dict[str, Any] = {"q_ends": cu_seq_lens_q[1:], "k_ends": cu_seq_lens_k[1:]}
        q, k, v = _by_tokens(query, key, value)
        return attention(q[0], k[0], v[0], **ends, **pattern, **options)[None], None

    mask = attention_mask
    if (band := band_of(mask)) is not None:
        key, value = key[:, :, : band.keys], value[:, :, : band.keys]
        mask, pattern = band.padding, _pattern(True, band.window)
    elif mask is not None:
        mask, pattern = mask if mask.shape[-1] == key.shape[2] else mask[..., : key.shape[2]], {}
    if position_bias is not None:
        mask = _with_bias(mask, position_bias[..., : key.shape[2]])
    return _attend(query, key, value, {"mask": mask, **pattern, **options}), None


def _attend(query: Tensor, key: Tensor, value: Tensor, keywords: dict[str, Any]) -> Tensor:
    if needs_torch_op((query, key, value, keywords["mask"], keywords["sinks"]), True) or query.ndim != 4:
        return attention(*_by_tokens(query, key, value), **keywords)
    ATTENTION.prepare("attention", None, keywords)
    return _run(query, key, value, keywords)


def _run(query: Tensor, key: Tensor, value: Tensor, keywords: dict[str, Any]) -> Tensor:
    """Decoding is bound by the host's time, so this makes no tensor but the result."""
    batch, heads, queries, _ = query.shape
    o = query.new_empty(batch, queries, heads, value.shape[-1])
    attention_by_heads(query, key, value, o, keywords)
    return o


def _by_tokens(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2)


def _any_learns(*tensors: Tensor | None) -> bool:
    return any(each is not None and each.requires_grad for each in tensors)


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
