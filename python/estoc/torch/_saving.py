"""Makes transformers' `save_pretrained` say that a converted model is in FP8. Otherwise a loader drops the scales."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from estoc.torch._checkpoint import FP8_DTYPES
from estoc.torch._linear import Linear
from estoc.torch._mlp import GatedMLP
from estoc.torch._parallel import ColumnParallelLinear, RowParallelLinear


def describe_when_saved() -> None:
    """Wraps `PreTrainedModel.save_pretrained`, once. Models that hold none of these layers are saved as ever.

    A config cannot carry the description for good: other models may share it, and `convert` may be given only a part
    of the model that is saved.
    """
    base: Any = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)
    if base is None or hasattr(base.save_pretrained, "_describes_fp8"):
        return
    plain = base.save_pretrained
    # transformers would rename and regroup the tensors by rules that know nothing of scales.
    own_names = {"save_original_format": False} if "save_original_format" in inspect.signature(plain).parameters else {}

    @functools.wraps(plain)
    def save_pretrained(model: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        description = _quantization_config(model)
        if description is None:
            return plain(model, *arguments, **keywords)
        settings = vars(model.config)
        before = {key: value for key, value in settings.items() if key == "quantization_config"}
        settings["quantization_config"] = description
        try:
            return plain(model, *arguments, **(own_names | keywords))
        finally:
            del settings["quantization_config"]
            settings.update(before)

    vars(save_pretrained)["_describes_fp8"] = True
    base.save_pretrained = save_pretrained


def _quantization_config(model: nn.Module) -> dict[str, Any] | None:
    layers = _changed_layers(model)
    if not layers:
        return None
    config: dict[str, Any] = {"quant_method": "fp8", "activation_scheme": "dynamic"}
    blocks = {layer.block for layer in layers.values()}
    if len(blocks) == 1:
        config["weight_block_size"] = list(*blocks)
    config["modules_to_not_convert"] = [
        f"^{re.escape(name)}$" if _first_match(name, layers) else name
        for name, module in model.named_modules(remove_duplicate=False)
        if _is_left_wide(name, module)
    ]
    if obstacle := _obstacle(model, layers):
        # transformers ignores a method that it does not know, but it refuses an unknown scheme, and quotes it.
        config["activation_scheme"] = f"<only estoc.torch.convert can load this model, since {obstacle}>"
    return config


def _changed_layers(model: nn.Module) -> dict[str, Linear]:
    """The layers whose saved tensors differ from those of the layers they replaced, by their names in a state dict."""
    modules = dict(model.named_modules(remove_duplicate=False))
    layers: dict[str, Linear] = {}
    for name, module in modules.items():
        if isinstance(module, GatedMLP):
            parts = zip(module.names, (module.gate_up, module.gate_up, module.down), strict=True)
            layers |= {f"{name}.{part}": layer for part, layer in parts}
        elif isinstance(module, Linear) and not isinstance(modules[name.rpartition(".")[0]], GatedMLP):
            layers[name] = module
    return {name: layer for name, layer in layers.items() if not layer.trainable or layer._was_conv1d}


def _is_left_wide(name: str, module: nn.Module) -> bool:
    """Whether transformers would put an FP8 module here, although the saved weights are not in FP8."""
    if isinstance(module, Linear):
        return module.trainable
    is_candidate = isinstance(module, nn.Linear) or name.endswith(".experts")
    return is_candidate and not any(parameter.dtype in FP8_DTYPES for parameter in module.parameters())


def _first_match(entry: str, names: Iterable[str]) -> str | None:
    """transformers takes an entry of `modules_to_not_convert` for any name that starts or ends with it."""
    return next((name for name in names if name.startswith(entry) or name.endswith(entry)), None)


def _obstacle(model: nn.Module, layers: Mapping[str, Linear]) -> str | None:
    """Why transformers would load another model than this one, if it would."""
    quantizer = getattr(model, "hf_quantizer", None)
    if quantizer is not None and quantizer.quantization_config.quant_method != "fp8":
        return "it was already quantised by another method"
    if any(isinstance(module, ColumnParallelLinear | RowParallelLinear) for module in model.modules()):
        return "it holds the shards of one rank"
    for entry in getattr(model, "_keep_in_fp32_modules", None) or ():
        if kept := _first_match(entry, layers):
            return f"transformers keeps {kept} in f32"
    block = next(iter(layers.values())).block
    for name, layer in layers.items():
        if layer._was_conv1d:
            return f"{name} was a Conv1D"
        if layer.block != block:
            return f"it has blocks of both {block} and {layer.block}"
        if layer.weight.dtype != torch.float8_e4m3fn or layer.origin != (0, 0):
            return f"{name} is not e4m3 in blocks that start at its first element"
        # To dequantise, transformers divides a weight evenly among its scales. It fails only if it cannot.
        axes = list(zip(layer.weight.shape, layer.weight_scale_inv.shape, block, strict=True))
        divides = all(count and size % count == 0 for size, count, _ in axes)
        if divides and any(count > 1 and size != count * extent for size, count, extent in axes):
            return f"transformers would misread the partial blocks of {name}"
    return None
