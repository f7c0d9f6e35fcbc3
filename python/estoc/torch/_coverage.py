"""Which layers `convert` leaves and why, and its warnings where that is not what a caller would expect."""

from __future__ import annotations

import fnmatch
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from torch import jit, nn

from estoc._frameworks import shown
from estoc.torch._conv_layers import is_convolution, is_own_convolution, objection_to
from estoc.torch._holder import Holder
from estoc.torch._mlp import has_hooks
from estoc.torch._readers import layers_that_are_read

DEFAULT_SKIP = ("lm_head",)


def patterns_in(call: str, skip: str | Iterable[str]) -> list[str]:
    if isinstance(skip, str):
        return [skip]
    try:
        patterns = iter(skip)
    except TypeError:
        rule = "it must be a pattern or a list of them; skip=() leaves no layer"
        raise TypeError(f"{call}: skip is {shown(skip)}, but {rule}") from None
    return list(patterns)


def reasons_to_leave(model: nn.Module, skip: Sequence[str], trainable: bool) -> dict[nn.Module, str]:
    kept = getattr(model, "_keep_in_fp32_modules", None) or ()  # T5 reads the type of these layers' weights.
    tied = {id(part.weight) for part in model.modules() if isinstance(part, nn.Embedding)}
    reasons = {} if trainable else layers_that_are_read(model) | dict(_needed_by_adapters(model))
    for name, module in model.named_modules():
        if _matches(name, skip):
            reasons[module] = "named by skip"
        elif _matches(name, kept):
            reasons[module] = "kept in f32 by transformers"
        elif isinstance(module, jit.ScriptModule):
            reasons[module] = "compiled by TorchScript"
        elif has_hooks(module):
            reasons[module] = "has hooks"
        elif not isinstance(module, nn.Embedding) and id(module._parameters.get("weight")) in tied:
            reasons[module] = "tied to an embedding"
    return reasons


def sorted_convolutions(
    model: nn.Module, skip: Sequence[str], wanted: bool
) -> tuple[set[nn.Module], dict[nn.Module, str]]:
    """Those to swap, and the reason to leave each of the others. A swap keeps the weight, so few reasons apply."""
    swapped, reasons = set(), {}
    for name, module in model.named_modules():
        if not is_convolution(module) or is_own_convolution(module):
            continue
        reason = "named by skip" if _matches(name, skip) else objection_to(module)
        if reason is None and wanted:
            swapped.add(module)
        else:
            reasons[module] = reason or "convolutions need convolutions=True"
    return swapped, reasons


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*") for pattern in patterns)


def _needed_by_adapters(model: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """PEFT's adapters must stay trainable. Any but plain LoRA on a whole layer may also read its base's weight."""
    for module in model.modules():
        if "prompt_encoder" in module._modules and hasattr(module, "peft_config"):
            yield from ((part, "part of an adapter") for part in module.prompt_encoder.modules())
        if names := getattr(type(module), "adapter_layer_names", ()):
            variants = getattr(module, "lora_variant", None) or any(getattr(module, "use_dora", {}).values())
            is_plain_lora = "lora_A" in names and not variants
            for name, child in module.named_children():
                if name != "base_layer":
                    yield from ((part, "part of an adapter") for part in child.modules())
                elif not is_plain_lora or hasattr(module, "parameter_name"):
                    yield from ((part, "its adapter may read it") for part in child.modules())


def warn_of_skip(call: str, model: nn.Module, skip: Sequence[str], quantised: Collection[nn.Module]) -> None:
    """For patterns that the caller gave. An empty `skip` plainly asks for every layer, so it gets no warning."""
    modules = dict(model.named_modules())
    if idle := [pattern for pattern in skip if not any(_matches(name, [pattern]) for name in modules)]:
        rule = 'a pattern is for whole parts of a dotted name, such as "layers.0" or "*_proj"'
        warnings.warn(f"{call}: skip has {', '.join(map(repr, idle))}, which matches no layer; {rule}", stacklevel=3)
    heads = [name for name, module in modules.items() if module in quantised and _matches(name, DEFAULT_SKIP)]
    if skip and heads:
        warnings.warn(
            f"{call}: skip is {tuple(skip)}, which replaces the default, so {heads[0]} is quantised too; "
            f"add {DEFAULT_SKIP[0]!r} to leave it",
            stacklevel=3,
        )


def warn_of_converted(unchanged: Mapping[str, str], wanted: str, replaced: int) -> None:
    """`unchanged` has the form of each module that keeps another than the one wanted.

    A few of those are how types are mixed: some layers are converted first, and then the rest.
    """
    if len(unchanged) > replaced:
        name, form = next(iter(unchanged.items()))
        more = f", and {len(unchanged) - 1} more layers stay as they are" if len(unchanged) > 1 else ""
        warnings.warn(
            f"convert: the call asks for {wanted}, but {name or 'the model'} is already converted and stays {form}"
            f"{more}; only wide layers are converted, so save the model and load it with "
            "estoc.transformers.from_pretrained, whose weights= gives any type, wide ones too",
            stacklevel=3,
        )


def warn_of_reads(model: nn.Module, quantised: Collection[nn.Module]) -> None:
    """A checkpoint decides which layers are replaced, so such a layer cannot be left."""
    read = layers_that_are_read(model)
    for name, module in model.named_modules():
        if module in read and module in quantised:
            warnings.warn(
                f"convert: the checkpoint has {name} quantised, but {read[module]}, and will get codes for values; "
                "store that layer wide",
                stacklevel=3,
            )
            return


def warn_of_meta(holders: Collection[Holder]) -> None:
    if any(each._part(name).is_meta for each in holders for name in each._frozen_shapes()):
        warnings.warn(
            "convert: weights on the meta device have no values to quantise, so their new layers are empty; "
            "give a checkpoint, or load one afterwards",
            stacklevel=3,
        )
