"""The masks that transformers makes for estoc's attention.

A mask is the usual [B, 1, Lq, Lk] of booleans, since models slice, join and add to their masks. One that is only
causal, a window and padding also says so, and attention then skips the keys outside that band. Whatever a model does to
a mask gives a new tensor, which says nothing and is applied as it is.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.masking_utils import prepare_padding_mask, sdpa_mask


class Band(NamedTuple):
    keys: int  # The rest are the part of a static cache that is still empty.
    window: int | None
    padding: Tensor | None  # [B, 1, 1, keys]
    version: int  # The mask's, which a write to it changes.


def attention_mask(*, q_length: int, kv_length: int, allow_is_causal_skip: bool = True, **keywords: Any) -> Any:
    """With no mask, a causal layer aligns at the bottom right. So a longer static cache always gets one."""
    may_skip = allow_is_causal_skip and (q_length == 1 or q_length == kv_length)
    arguments = {"q_length": q_length, "kv_length": kv_length, "allow_is_causal_skip": may_skip, **keywords}
    is_plain = keywords.get("attention_mask") is None and keywords.get("local_size") is None
    _require_registry(type(keywords.get("config")))
    if torch.compiler.is_compiling():
        return None if may_skip and is_plain and q_length == kv_length else sdpa_mask(**arguments)
    if may_skip and is_plain:
        return None  # transformers would make a mask while a CUDA graph is captured.
    with torch.inference_mode(False):  # A tensor that is made in that mode does not count writes.
        mask = sdpa_mask(**arguments)
    # transformers allows the skip only if it has laid no other pattern over the causal one.
    if mask is not None and allow_is_causal_skip and q_length > 1:
        mask._estoc_band = _band(mask, q_length, kv_length, keywords)
    return mask


def band_of(mask: Tensor | None) -> Band | None:
    band = None if mask is None or torch.compiler.is_compiling() else getattr(mask, "_estoc_band", None)
    return band if mask is not None and band is not None and band.version == mask._version else None


def _band(mask: Tensor, q_length: int, kv_length: int, keywords: dict[str, Any]) -> Band | None:
    q_offset, kv_offset = keywords.get("q_offset", 0), keywords.get("kv_offset", 0)
    window, config = keywords.get("local_size"), keywords.get("config")
    is_chunked = window is not None and getattr(config, "attention_chunk_size", None) is not None
    if is_chunked or isinstance(q_offset, Tensor) or isinstance(kv_offset, Tensor) or config is None:
        return None
    keys = q_offset + q_length - kv_offset
    if not 0 < keys <= kv_length:
        return None
    padding = prepare_padding_mask(keywords.get("attention_mask"), kv_length, kv_offset)
    padding = None if padding is None else padding[:, None, None, kv_offset : kv_offset + keys]
    return Band(keys, window, None if padding is None or padding.all() else padding, mask._version)


def states_causality(model: Any) -> bool:
    """Whether a model, or its class, tells attention that it is causal. Others count on always having a mask."""
    return bool(model._supports_sdpa or model._supports_attention_backend)


def _require_registry(config: type) -> None:
    if fault := _fault_of_model(config):
        raise ValueError(f'attn_implementation is "estoc", but the model of a {config.__name__} {fault}')


# Dynamo then calls it, and does not trace it.
_require_registry._dynamo_marked_constant = True  # type: ignore[attr-defined]


@functools.cache
def _fault_of_model(config: type) -> str | None:
    """A model with attention of its own would add these booleans to its scores, or take None for no mask at all."""
    module = config.__module__
    names = vars(sys.modules.get(module.replace(".configuration_", ".modeling_"), sys.modules[module]))
    if "ALL_ATTENTION_FUNCTIONS" not in names and any(name.endswith("Attention") for name in names):
        return "has attention of its own"
    models: list[Any] = [
        each for each in names.values() if isinstance(each, type) and issubclass(each, PreTrainedModel)
    ]
    own = [each for each in models if each.config_class is config]
    return 'supports only "eager" attention' if own and not any(map(states_causality, own)) else None
