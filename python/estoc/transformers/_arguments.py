"""Checks the arguments of `from_pretrained`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.utils import validate_repo_id

from estoc._dtypes import FRAMEWORK_NAMES
from estoc._frameworks import shown
from estoc.torch._coverage import DEFAULT_SKIP
from estoc.torch._weights import BLOCKS, Recipe, checked_recipe, require_positive

CALL = "from_pretrained"
WIDE = ("bf16", "f16", "f32")


def check_model_class(model_class: object) -> None:
    if not hasattr(model_class, "from_config") and not hasattr(model_class, "_from_config"):
        raise TypeError(
            f"{CALL}: model_class is {shown(model_class)}, but it must be a class of transformers' models, "
            "as in from_pretrained(AutoModelForCausalLM, path)"
        )


def checked_path(path: str | os.PathLike[str]) -> str:
    """transformers takes anything but a folder for a name on the hub, and then complains of that name's form."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"{CALL}: path is {shown(path)}, but it must be a folder or a model's name on the hub")
    path = os.fspath(path)
    if Path(path).is_file():
        raise NotADirectoryError(f"{CALL}: path is {path!r}, which is a file, but it must be the model's folder")
    if not Path(path).is_dir():
        try:
            validate_repo_id(path)
        except ValueError:
            rule = "there is no such folder, and it is not of the form of a name on the hub"
            raise FileNotFoundError(f"{CALL}: path is {path!r}, but {rule}") from None
    return path


def take_usual_keywords(keywords: dict[str, Any]) -> None:
    """Scripts give these to transformers to ask for what is always done here."""
    if (value := keywords.pop("use_safetensors", None)) not in (None, True):
        raise ValueError(f"{CALL}: use_safetensors is {value!r}, but only .safetensors files can be read")
    # It never changes the model, and transformers too saves memory whatever its value.
    if (value := keywords.pop("low_cpu_mem_usage", None)) not in (None, True, False):
        raise TypeError(f"{CALL}: low_cpu_mem_usage is {shown(value)}, but it must be True or False")


def checked_weights(weights: str | None, block: Sequence[int] | None, skip: object) -> Recipe | None:
    if weights is not None and weights not in (*BLOCKS, *WIDE):
        raise ValueError(f"{CALL}: weights is {weights!r}, but it must be None or one of {' '.join([*BLOCKS, *WIDE])}")
    if weights in BLOCKS:
        require_positive(CALL, block)
        return checked_recipe(CALL, weights, block)
    if block is not None or skip is not DEFAULT_SKIP:
        given = f"skip is {skip!r}" if block is None else f"block is {block}"
        raise ValueError(f"{CALL}: {given}, but weights is {weights!r}, so nothing is quantised as it loads")
    return None


def checked_device(device_map: Any) -> torch.device:
    places = device_map.values() if isinstance(device_map, Mapping) else ["cpu" if device_map is None else device_map]
    try:
        (device,) = {torch.device(place) for place in places}
        return device
    except (RuntimeError, TypeError, ValueError):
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
