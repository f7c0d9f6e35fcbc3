"""Checks the arguments of `from_pretrained`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from estoc._dtypes import FRAMEWORK_NAMES
from estoc._frameworks import shown
from estoc.torch._coverage import DEFAULT_SKIP
from estoc.torch._weights import BLOCKS, Recipe, checked_recipe

CALL = "from_pretrained"
WIDE = ("bf16", "f16", "f32")


def checked_weights(weights: str | None, block: Sequence[int] | None, skip: object) -> Recipe | None:
    if weights is not None and weights not in (*BLOCKS, *WIDE):
        raise ValueError(f"{CALL}: weights is {weights!r}, but it must be None or one of {' '.join([*BLOCKS, *WIDE])}")
    if weights in BLOCKS:
        return checked_recipe(CALL, weights, block)
    if block is not None or skip is not DEFAULT_SKIP:
        given = f"skip is {skip!r}" if block is None else f"block is {block}"
        raise ValueError(f"{CALL}: {given}, but weights is {weights!r}, so nothing is quantised as it loads")
    return None


def checked_device(device_map: Any) -> torch.device:
    try:
        return torch.device("cpu" if device_map is None else device_map)
    except (RuntimeError, TypeError):
        raise ValueError(f'{CALL}: device_map is {device_map!r}, but it must be one device, such as "cuda"') from None


def checked_dtype(dtype: Any, weights: str | None) -> torch.dtype | None:
    types = {name: getattr(torch, FRAMEWORK_NAMES[name]) for name in WIDE}
    if dtype is None or dtype == "auto":
        return types.get(str(weights))
    found = types.get(dtype, getattr(torch, dtype, None)) if isinstance(dtype, str) else dtype
    if found not in types.values():
        raise TypeError(f"{CALL}: dtype is {shown(dtype)}, but it must be bfloat16, float16 or float32")
    if found != types.get(str(weights), found):
        raise ValueError(f"{CALL}: dtype is {found} and weights is {weights!r}, but wide weights have the model's type")
    return found
