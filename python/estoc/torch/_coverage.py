"""Which layers `convert` leaves and why, and its warnings where that is not what a caller would expect."""

from __future__ import annotations

import fnmatch
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from torch import Tensor, nn

from estoc.torch._linear import Linear, weight_of
from estoc.torch._mlp import has_hooks

DEFAULT_SKIP = ("lm_head",)


def reasons_to_leave(model: nn.Module, skip: Sequence[str], trainable: bool) -> dict[nn.Module, str]:
    kept = getattr(model, "_keep_in_fp32_modules", None) or ()  # T5 reads the type of these layers' weights.
    tied = {id(part.weight) for part in model.modules() if isinstance(part, nn.Embedding)}
    reasons = {} if trainable else dict(_needed_by_adapters(model))
    for name, module in model.named_modules():
        if _matches(name, skip):
            reasons[module] = "named by skip"
        elif _matches(name, kept):
            reasons[module] = "kept in f32 by transformers"
        elif has_hooks(module):
            reasons[module] = "has hooks"
        elif not isinstance(module, nn.Embedding) and id(module._parameters.get("weight")) in tied:
            reasons[module] = "tied to an embedding"
    return reasons


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*") for pattern in patterns)


def _needed_by_adapters(model: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """PEFT's adapters must stay trainable. Any but plain LoRA may also read its base layer's weight, without scales."""
    for module in model.modules():
        if "prompt_encoder" in module._modules and hasattr(module, "peft_config"):
            yield from ((part, "part of an adapter") for part in module.prompt_encoder.modules())
        if names := getattr(type(module), "adapter_layer_names", ()):
            variants = getattr(module, "lora_variant", None) or any(getattr(module, "use_dora", {}).values())
            is_plain_lora = "lora_A" in names and not variants
            for name, child in module.named_children():
                if name != "base_layer":
                    yield from ((part, "part of an adapter") for part in child.modules())
                elif not is_plain_lora:
                    yield from ((part, "its adapter may read it") for part in child.modules())


def warn_of_skip(model: nn.Module, skip: Sequence[str], quantised: Collection[nn.Module]) -> None:
    """For patterns that the caller gave. An empty `skip` plainly asks for every layer, so it gets no warning."""
    modules = dict(model.named_modules())
    if idle := [pattern for pattern in skip if not any(_matches(name, [pattern]) for name in modules)]:
        rule = 'a pattern is for whole parts of a dotted name, such as "layers.0" or "*_proj"'
        warnings.warn(f"convert: skip has {', '.join(map(repr, idle))}, which matches no layer; {rule}", stacklevel=3)
    heads = [name for name, module in modules.items() if module in quantised and _matches(name, DEFAULT_SKIP)]
    if skip and heads:
        warnings.warn(
            f"convert: skip is {tuple(skip)}, which replaces the default, so {heads[0]} is quantised too; "
            f"add {DEFAULT_SKIP[0]!r} to leave it",
            stacklevel=3,
        )


def warn_of_meta(layers: Collection[nn.Module]) -> None:
    if any(layer.weight.is_meta and not layer.trainable for layer in layers):
        warnings.warn(
            "convert: weights on the meta device have no values to quantise, so their FP8 layers are empty; "
            "give a checkpoint, or load one afterwards",
            stacklevel=3,
        )


def warn_of_rest(
    model: nn.Module, replaced: Collection[nn.Module], reasons: Mapping[nn.Module, str], has_checkpoint: bool
) -> None:
    """Warns if most of the parameters stay as they are. The model is as it was before any layer is replaced."""
    done = {module for module in model.modules() if module in replaced or isinstance(module, Linear)}
    converted = sum(module.weight.numel() for module in done)
    left: Counter[tuple[str, str]] = Counter()
    seen: set[int] = set()
    for prefix, module in model.named_modules():
        for name, parameter in module.named_parameters(prefix, recurse=False):
            if module not in done and id(parameter) not in seen:
                seen.add(id(parameter))
                reason = reasons.get(module) or _why_left(module, name, parameter, has_checkpoint)
                left[re.sub(r"\b\d+\b", "*", name), reason] += parameter.numel()
    if done and left.total() <= converted:
        return
    total = converted + left.total()
    message = f"only {converted / total:.1%} of the parameters are converted" if converted else "nothing is converted"
    if largest := [f"{name} ({size / total:.1%}, {why})" for (name, why), size in left.most_common(3) if size]:
        message += f"; the largest left are {', '.join(largest)}"
    if has_checkpoint and not replaced:
        message += "; to quantise a checkpoint that has no scales, load it and then call convert(model)"
    warnings.warn(f"convert: {message}", stacklevel=3)


def _why_left(module: nn.Module, name: str, parameter: Tensor, has_checkpoint: bool) -> str:
    if weight_of(module) is not None and has_checkpoint:
        return "no scales in the checkpoint"
    if isinstance(module, nn.Linear):
        return f"{type(module).__name__} is a subclass of nn.Linear"
    if parameter.ndim == 3 and "expert" in name:
        return "stacked experts are not linear layers"
    return f"{type(module).__name__} is not a linear layer"
