"""`estoc.attention` behind the signature of PyTorch's own function."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from estoc._dispatch import run
from estoc._dtypes import FRAMEWORK_NAMES
from estoc._frameworks import Array, Framework, require_plain, shown
from estoc._keywords import Keywords
from estoc._operation import Operation, Output
from estoc._ops.attention import ATTENTION, AttentionKeywords, is_causal_bias, mask_values
from estoc._ops.attention_torch import check_heads, check_operands, finite, flag
from estoc._results import Result
from estoc._torch_ops import define
from estoc.torch._autocast import as_autocast_would

_CALL = "scaled_dot_product_attention"
_NAMES = "query", "key", "value"


class _InOrderOfQ(Result):
    """[B, L, H, dv], whose first three axes lie in memory in the order of q's."""

    def allocate(self, framework: Framework, like: Array) -> Array:
        # This starts as PyTorch's contiguous order, in which a broadcast axis keeps its place.
        order, strides = [0, 2, 1], like.stride()
        if strides[3] == 1:
            for outer, inner in ((0, 1), (0, 2), (1, 2)):
                if 0 < strides[order[outer]] < strides[order[inner]]:
                    order[outer], order[inner] = order[inner], order[outer]
        dtype = getattr(torch, FRAMEWORK_NAMES[self.dtype])
        return torch.empty_permuted(self.shape, (*order, 3), dtype=dtype, device=like.device)


def _o(call: str, q: Tensor, k: Tensor, v: Tensor, keywords: Keywords) -> Result:
    return _InOrderOfQ(*ATTENTION.outputs[0].rule(call, q, k, v, keywords))


# It differs from `attention` only in the layout that it allocates, which saves a copy of the result.
_OPERATION = Operation(
    _CALL,
    binding=ATTENTION.binding,
    operands=ATTENTION.operands,
    keywords=AttentionKeywords,
    outputs=(Output("o", _o), ATTENTION.outputs[1]),
    gradient=ATTENTION.gradient,
    takes_scaled=False,
)
define(_OPERATION)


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
    if dropout_p != 0:
        raise NotImplementedError(f"{_CALL}: dropout_p is {dropout_p}, but it must be 0")
    operands = [_tokens(name, each) for name, each in zip(_NAMES, (query, key, value), strict=True)]
    check_operands(_CALL, _NAMES, *operands)
    batch = _batch_of(operands)
    heads, kv_heads = _head_counts(operands, enable_gqa)
    queries, keys, rank = query.shape[-2], key.shape[-2], max(query.ndim, key.ndim, value.ndim)
    if value.shape[-2] != keys:
        raise ValueError(f"{_CALL}: value has shape {list(value.shape)}, but it must have key's {keys} tokens")

    def with_one_batch_axis(tensor: Tensor, count: int) -> Tensor:
        last = tensor.shape[-2:]
        return tensor.expand(*batch, count, *last).reshape(math.prod(batch), count, *last)

    causal, mask = "top_left" if flag(is_causal, f"{_CALL}: is_causal") else "none", None
    if is_causal_bias(attn_mask):
        causal = _alignment_of(attn_mask, is_causal, queries, keys)
    elif attn_mask is not None:
        mask = _checked_mask(attn_mask, query, (*batch, heads, queries, keys))
        if len(batch) > 1 and mask.ndim > 3:
            mask = with_one_batch_axis(mask, mask.shape[-3])
    qkv = [
        with_one_batch_axis(each, count).transpose(1, 2)
        for each, count in zip(operands, (heads, kv_heads, kv_heads), strict=True)
    ]
    o, _ = run(_OPERATION, qkv, None, {"mask": mask, "causal": causal, "scale": finite(scale, f"{_CALL}: scale")})
    if rank == 4:
        return o.transpose(1, 2)
    # Only PyTorch's fused kernels follow the query's layout, and they take only 4 axes.
    return o.transpose(1, 2).contiguous().view((*batch, heads, queries, value.shape[-1])[-rank:])


def _tokens(name: str, tokens: Tensor) -> Tensor:
    if not isinstance(tokens, Tensor) or tokens.ndim < 2:
        raise TypeError(f"{_CALL}: {name} is {shown(tokens)}, but it must be a tensor of at least 2 axes")
    if tokens.is_nested or tokens.layout != torch.strided:
        require_plain(tokens, f"{_CALL}: {name}")
    return as_autocast_would(tokens)


def _batch_of(operands: Sequence[Tensor]) -> list[int]:
    """What the axes before the heads broadcast to. There is at least one."""
    batch = [1] * (max(4, *(each.ndim for each in operands)) - 3)
    for name, tokens in zip(_NAMES, operands, strict=True):
        for axis in range(3 - tokens.ndim, 0):
            extent = tokens.shape[axis - 3]
            if batch[axis] == 1:
                batch[axis] = extent
            elif extent != 1 and extent != batch[axis]:
                raise ValueError(
                    f"{_CALL}: {name} has shape {list(tokens.shape)}, but the axes before its heads must broadcast "
                    f"with {batch}"
                )
    return batch


def _head_counts(operands: Sequence[Tensor], enable_gqa: bool) -> tuple[int, int]:
    """H and Hkv. A single head broadcasts."""
    of_query, of_key, of_value = (each.shape[-3] if each.ndim > 2 else 1 for each in operands)
    name, kv_heads = ("value", of_value) if of_key == 1 else ("key", of_key)
    if of_value != 1 and of_value != kv_heads:
        raise ValueError(f"{_CALL}: value has {of_value} heads, but it must have key's {of_key}, or 1")
    heads = kv_heads if of_query == 1 else of_query
    if not enable_gqa and kv_heads not in (1, heads):
        raise ValueError(
            f"{_CALL}: query has {heads} heads and {name} has {kv_heads}, but without enable_gqa they must match"
        )
    check_heads(_CALL, "query", heads, name, kv_heads)
    return heads, kv_heads


def _alignment_of(bias: Tensor, is_causal: bool, queries: int, keys: int) -> str:
    """The `causal` that a `CausalBias` stands for. As in PyTorch, an upper left one suits any lengths."""
    from torch.nn.attention.bias import CausalVariant

    if is_causal:
        raise ValueError(f"{_CALL}: is_causal is True, but it must be False if attn_mask is a CausalBias")
    if not hasattr(bias, "variant"):
        raise TypeError(
            f"{_CALL}: attn_mask was computed from a CausalBias, whose memory holds no mask, but it must be the object "
            "that causal_upper_left or causal_lower_right returned"
        )
    if bias.variant == CausalVariant.UPPER_LEFT:
        return "top_left"
    if bias.seq_len_q != queries or bias.seq_len_kv != keys:
        raise ValueError(
            f"{_CALL}: attn_mask is causal_lower_right({bias.seq_len_q}, {bias.seq_len_kv}), but it must be for "
            f"query's {queries} tokens and key's {keys}"
        )
    return "bottom_right"


def _checked_mask(mask: Tensor, query: Tensor, scores: Sequence[int]) -> Tensor:
    subject = f"{_CALL}: attn_mask"
    if not isinstance(mask, Tensor):
        raise TypeError(f"{subject} is {shown(mask)}, but it must be a tensor or None")
    if mask.device != query.device:
        raise ValueError(f"{subject} is on {mask.device}, but it must be on {query.device}, as query is")
    if mask.ndim > len(scores) or any(
        mask.shape[axis] != 1 and mask.shape[axis] != scores[axis] for axis in range(-mask.ndim, 0)
    ):
        raise ValueError(
            f"{subject} has shape {list(mask.shape)}, but it must broadcast to [..., H, Lq, Lk], "
            f"which is {list(scores)}"
        )
    return mask_values(mask, subject)
