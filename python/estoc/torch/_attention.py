"""`estoc.attention` behind the signature of PyTorch's own function."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from estoc._frameworks import shown
from estoc._ops.attention import attention
from estoc.torch._autocast import as_autocast_would


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As `torch.nn.functional`'s, on [..., heads, tokens, d], with no dropout and no gradient for the mask."""
    call = "scaled_dot_product_attention"
    if dropout_p != 0:
        raise NotImplementedError(f"{call}: dropout_p is {dropout_p}, but it must be 0")
    for name, tokens in (("query", query), ("key", key), ("value", value)):
        if not isinstance(tokens, Tensor) or tokens.ndim < 2:
            raise TypeError(f"{call}: {name} is {shown(tokens)}, but it must be a tensor of at least 2 axes")
    rank = max(query.ndim, key.ndim, value.ndim)
    operands = [as_autocast_would(each)[(None,) * (max(rank, 4) - each.ndim)] for each in (query, key, value)]
    batch = torch.broadcast_shapes(*(each.shape[:-3] for each in operands))
    kv_heads = max(operands[1].shape[-3], operands[2].shape[-3])
    heads = kv_heads if operands[0].shape[-3] == 1 else operands[0].shape[-3]
    if not enable_gqa and kv_heads not in (1, heads):
        raise ValueError(
            f"{call}: query has {heads} heads and key has {kv_heads}, but without enable_gqa they must match"
        )

    def with_one_batch_axis(tensor: Tensor, count: int) -> Tensor:
        return tensor.expand(*batch, count, -1, -1).reshape(math.prod(batch), count, *tensor.shape[-2:])

    q, k, v = (
        with_one_batch_axis(each, count).transpose(1, 2)
        for each, count in zip(operands, (heads, kv_heads, kv_heads), strict=True)
    )
    if attn_mask is not None and len(batch) > 1 and attn_mask.ndim > 3:
        attn_mask = with_one_batch_axis(attn_mask, attn_mask.shape[-3])
    o: Tensor = attention(q, k, v, mask=attn_mask, causal="top_left" if is_causal else False, scale=scale)
    return o.transpose(1, 2).view((*batch, heads, o.shape[1], o.shape[3])[-rank:])
