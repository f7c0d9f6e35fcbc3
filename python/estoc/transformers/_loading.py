"""Loads a model whose layers are estoc's, without ever holding all of it wide.

transformers builds the model and loads all that stays as it is. For each weight that estoc will hold, it is given a
stand-in that takes no memory. Those weights are then read, and quantised if need be, one matrix at a time.
"""

from __future__ import annotations

import copy
import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import GENERATION_CONFIG_NAME, cached_file

from estoc import _native
from estoc._checkpoint import warn_of_unused
from estoc._frameworks import shown
from estoc._scaled import Scaled
from estoc.torch._account import Account, check_report
from estoc.torch._checkpoint import named
from estoc.torch._coverage import DEFAULT_SKIP, patterns_in, reasons_to_leave, warn_of_skip
from estoc.torch._holder import Holder
from estoc.torch._layer import weight_of
from estoc.torch._readers import layers_that_are_read
from estoc.torch._replacing import experts_for, fused, layer_for, replace
from estoc.torch._siblings import join_siblings
from estoc.torch._sources import Sources
from estoc.torch._stacked import is_wide_experts, oriented, own_matrices, projections
from estoc.torch._weights import BLOCKS, Recipe, moved, type_name
from estoc.transformers._arguments import (
    CALL,
    WIDE,
    check_model_class,
    checked_device,
    checked_dtype,
    checked_path,
    checked_weights,
    take_usual_keywords,
)
from estoc.transformers._files import Files
from estoc.transformers._masks import states_causality

_HUB_KEYWORDS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
_IMPLEMENTATIONS = ("attn_implementation", "experts_implementation")


def from_pretrained(
    model_class: Any,
    path: str | os.PathLike[str],
    weights: str | None = None,
    *,
    config: PreTrainedConfig | str | os.PathLike[str] | None = None,
    dtype: torch.dtype | str | None = None,
    device_map: torch.device | str | int | Mapping[str, torch.device | str | int] | None = None,
    skip: str | Iterable[str] = DEFAULT_SKIP,
    block: Sequence[int] | None = None,
    fuse: bool = True,
    share_inputs: bool = True,
    report: MutableMapping[str, Any] | None = None,
    **keywords: Any,
) -> Any:
    """Loads a checkpoint, wide or quantised, into a model whose layers, experts and attention run on estoc.

    Args:
        model_class: Such as `AutoModelForCausalLM` or `LlamaForCausalLM`.
        path: A folder with .safetensors files, or a model's name on the hub.
        weights: None keeps each weight as it is stored. "e4m3" or any other type of `convert`'s quantises to that, and
            "bf16", "f16" or "f32" dequantises.
        config: A config, which is copied, or a path to one, to use in place of the checkpoint's.
        dtype: That of the activations, and of the tensors that stay wide. By default the checkpoint's.
        device_map: The one device for the whole model, also as `{"": device}`. By default the CPU.
        skip, block: As for `convert`, where `weights` quantises. A layer that is skipped stays as it is stored.
        fuse, share_inputs, report: As for `convert`.
        keywords: transformers' own for a download, `trust_remote_code`, `attn_implementation`,
            `experts_implementation`, `ignore_mismatched_sizes`, `use_safetensors`, `low_cpu_mem_usage`, and values for
            the config's settings.
    """
    check_model_class(model_class)
    check_report(CALL, report)
    recipe = checked_weights(weights, block, skip)
    device, dtype = checked_device(device_map), checked_dtype(dtype, weights)
    path, patterns = checked_path(path), patterns_in(CALL, skip)
    take_usual_keywords(keywords)
    hub = {name: keywords.pop(name) for name in _HUB_KEYWORDS if name in keywords}
    trust = {name: keywords.pop(name) for name in ("trust_remote_code",) if name in keywords}
    chosen = {name: keywords.pop(name) for name in (*_IMPLEMENTATIONS, "ignore_mismatched_sizes") if name in keywords}
    if isinstance(config, PreTrainedConfig):
        chosen = _implementations_in(config) | chosen
    config = _config_from(path if config is None else config, hub | trust, keywords)
    files = Files(CALL, path, hub)
    stored_as = _take_description(config) or files.config_beside()
    dtype = dtype or _stored_dtype(config, files)

    with torch.device("meta"):
        is_auto = hasattr(model_class, "from_config")
        build = functools.partial(model_class.from_config, **trust) if is_auto else model_class._from_config
        outline = build(copy.deepcopy(config), dtype=dtype)
    sources = Sources(CALL, outline, files, files.of_bytes, stored_as)
    plan = _plan(outline, sources, {} if recipe is None else reasons_to_leave(outline, patterns, False), recipe)
    if chosen.get("ignore_mismatched_sizes"):
        plan = {name: keys for name, keys in plan.items() if not _is_resized(outline, name, sources)}
    model, drawn = _load_the_rest(outline, config, sources, plan, dtype, _implementations(outline) | chosen)
    if model.can_generate():
        _load_generation_config(model, path, hub)

    # A weight that was drawn at random is there to be trained, which a quantised one cannot be.
    left = {
        module: "not in the checkpoint"
        for name, module in model.named_modules()
        if any(f"{name}.{member}" in drawn for member in _weight_names(module))
    }
    left |= layers_that_are_read(model) if recipe is None else reasons_to_leave(model, patterns, False)
    made: dict[nn.Module, Holder] = {}
    for name, module in model.named_modules():
        own_recipe = None if module in left else recipe
        if name in plan and weights in WIDE:
            _fill_wide(name, module, sources, device)
        elif name in plan or (own_recipe and (weight_of(module) is not None or is_wide_experts(module))):
            made[module] = _holder_for(name, module, sources if name in plan else None, own_recipe, device)
    if skip is not DEFAULT_SKIP:
        warn_of_skip(CALL, model, patterns, made)
    if weights in WIDE:
        left = {each: f"weights is {weights}" for each in model.modules() if _weight_names(each)}
    account = Account(model, made, left, weights is None)
    if recipe is not None:
        account.warn_of_rest(CALL)

    # In training mode nothing is prepacked, so the move does not do that work a second time.
    model = replace(model.train(), made)
    made.clear()
    model = (fused(model) if fuse else model).to(device).eval()
    if share_inputs:
        join_siblings(model)
    account.fill(report, model, share_inputs)
    model.name_or_path = model.config.name_or_path = path
    return model


def _config_from(source: Any, access: Mapping[str, Any], settings: Mapping[str, Any]) -> Any:
    if isinstance(source, PreTrainedConfig):
        config, unknown = copy.deepcopy(source), [name for name in settings if not hasattr(source, name)]
        config.update(settings)
    elif isinstance(source, str | os.PathLike):
        config, unused = AutoConfig.from_pretrained(source, return_unused_kwargs=True, **access, **settings)
        unknown = [name for name in unused if name in settings]
    else:
        raise TypeError(f"{CALL}: config is {shown(source)}, but it must be a config of transformers, or a path to one")
    if unknown:
        raise TypeError(f"{CALL}: there is no keyword {unknown[0]}, and the model's config has no such setting")
    return config


def _implementations_in(config: Any) -> dict[str, str]:
    return {name: value for name in _IMPLEMENTATIONS if (value := getattr(config, f"_{name}", None))}


def _take_description(config: Any) -> Any:
    """transformers must not see it, or it would put in quantised layers of its own."""
    found = [vars(each).pop("quantization_config", None) for each in (config, config.get_text_config(decoder=True))]
    description = found[0] or found[1] or vars(config).pop("compression_config", None)
    if isinstance(description, dict) and description.get("transform_config"):
        raise ValueError(f"{CALL}: the checkpoint has a transform_config, but estoc does not apply such transforms")
    return description


def _stored_dtype(config: Any, files: Files) -> torch.dtype:
    stated = [config.dtype, config.get_text_config(decoder=True).dtype]
    stored = (files[name].dtype for name in files if name.endswith("weight"))
    wide = torch.bfloat16, torch.float16, torch.float32
    return next((each for types in (stated, stored) for each in types if each in wide), torch.float32)


def _weight_names(module: nn.Module) -> Sequence[str]:
    return projections(module) if is_wide_experts(module) else () if weight_of(module) is None else ("weight",)


def _plan(
    outline: nn.Module, sources: Sources, left: Mapping[nn.Module, str], recipe: Recipe | None
) -> dict[str, list[str]]:
    """The modules whose weights are read here, each with its keys. transformers loads those that must be wide."""
    ties = getattr(outline, "all_tied_weights_keys", {})
    tied = {key.rpartition(".")[0] for key in (*ties, *ties.values())}
    plan, read = {}, layers_that_are_read(outline)
    for name, module in outline.named_modules():
        keys = [] if name in tied or module in read else sources.keys_of(name, module)
        if any(key in sources.quantised or (recipe and module not in left) for key in keys):
            plan[name] = keys
    return plan


def _is_resized(outline: nn.Module, name: str, sources: Sources) -> bool:
    layer = outline.get_submodule(name)
    return isinstance(layer, nn.Linear) and tuple(sources.read(f"{name}.weight").shape) != tuple(layer.weight.shape)


def _implementations(outline: Any) -> dict[str, str]:
    modules = list(outline.modules())
    chosen = {"experts_implementation": "estoc"} if any(map(is_wide_experts, modules)) else {}
    models = [each for each in modules if hasattr(each, "_can_set_attn_implementation")]
    # An indexer chooses keys for each query, and its model puts those into a mask only for PyTorch's attention.
    if not any(type(each).__name__.endswith("Indexer") for each in modules) and all(
        each._can_set_attn_implementation() and states_causality(each) for each in models
    ):
        chosen["attn_implementation"] = "estoc"
    return chosen


class _Deferred:
    """transformers indexes a state dict's value when it needs it, as it would a slice of a file."""

    def __init__(self, read: Callable[[], Tensor | Scaled]) -> None:
        self._read = read

    def __getitem__(self, index: Any) -> Tensor:
        value = self._read()
        return (value.dequantize() if isinstance(value, Scaled) else value)[index]


def _load_the_rest(
    outline: Any,
    config: Any,
    sources: Sources,
    plan: Mapping[str, list[str]],
    dtype: torch.dtype,
    keywords: Mapping[str, Any],
) -> tuple[Any, set[str]]:
    """The model, and the names of its tensors that were drawn at random. `keywords` are for transformers' loader."""
    planned = {key for keys in plan.values() for key in keys}
    # A quantised weight that no layer of estoc's can hold, such as an embedding's, is dequantised.
    state: dict[str, Any] = {
        sources.wide.get(key, key): _Deferred(functools.partial(sources.read, key))
        for key in (*_wide_keys(outline, sources, plan), *sources.quantised)
        if key not in planned
    }
    for name in plan:
        module = outline.get_submodule(name)
        for member in _weight_names(module):
            state[f"{name}.{member}"] = torch.zeros((), dtype=dtype).expand(getattr(module, member).shape)
    if type(config) is not type(outline.config):
        config = config.get_text_config()
    model, outcome = type(outline).from_pretrained(
        None, config=config, state_dict=state, dtype=dtype, output_loading_info=True, **keywords
    )
    # transformers draws a missing weight at random, which suits a new head, but not a format that is unknown here.
    # A pooler is a head that lies in the base model.
    base = "" if model.base_model is model else f"{model.base_model_prefix}."
    missing = sorted(key for key in outcome["missing_keys"] if re.match(rf"{base}(?!pooler\.)", key))
    if sources.config and missing:
        raise ValueError(f"{CALL}: the checkpoint lacks {named(missing)}, or has it in a format that is not known")
    # It has seen only some of the checkpoint's names, and would save the model with just those renamed back.
    vars(model).pop("_weight_conversions", None)
    return model, {*outcome["missing_keys"], *(key for key, *_ in outcome["mismatched_keys"])}


def _wide_keys(outline: nn.Module, sources: Sources, plan: Mapping[str, list[str]]) -> list[str]:
    """transformers only logs a tensor that it has no place for, so those that may change a result are refused here."""
    spare = sources.wide.keys() - outline.state_dict().keys()
    unused = {key for key in spare if _native.is_unused(key)}
    warn_of_unused(CALL, sorted(unused), stacklevel=5)
    names = _native.TensorNames(list(sources.wide))
    if scales := sorted(key for key in spare - unused if names.is_scale(key)):
        raise ValueError(f"{CALL}: the checkpoint has {named(scales)}, but the weight that it scales is not quantised")
    # AutoGPTQ writes a bias of zeros for a layer that has none.
    biases = {f"{name}.bias" for name in plan} & spare
    if lost := sorted(key for key in biases if sources.tensors[sources.wide[key]].any()):
        raise ValueError(f"{CALL}: the checkpoint has {named(lost)}, but the model's layer has no bias")
    return [key for key in sources.wide if key not in unused and key not in biases]


def _load_generation_config(model: Any, path: str, hub: Mapping[str, Any]) -> None:
    if cached_file(path, GENERATION_CONFIG_NAME, _raise_exceptions_for_missing_entries=False, **hub):
        model.generation_config = type(model.generation_config).from_pretrained(path, **hub)


def _holder_for(
    name: str, module: nn.Module, sources: Sources | None, recipe: Recipe | None, device: torch.device
) -> Holder:
    """Without `sources`, transformers had to regroup the module's weights, and so has loaded them wide."""

    def prepared(weight: Tensor | Scaled) -> Tensor | Scaled:
        # Codes are copied, so that the model does not keep their file mapped.
        weight = moved(weight, device, copy=isinstance(weight, Scaled))
        if isinstance(weight, Tensor):
            return weight if recipe is None else recipe.quantised(weight)
        is_as_asked = recipe is None or (type_name(weight), weight.block) == (recipe.dtype, recipe.block)
        return weight if recipe is None or is_as_asked else recipe.quantised(weight.dequantize())

    if is_wide_experts(module):
        matrices = (
            functools.partial(own_matrices, module)
            if sources is None
            else functools.partial(sources.experts, name, module)
        )
        return experts_for(CALL, name, module, matrices, prepared)
    weight = weight_of(module) if sources is None else sources.layer_weight(name, module)
    return layer_for(module, prepared(weight), Recipe("e4m3", BLOCKS["e4m3"]))


def _fill_wide(name: str, module: nn.Module, sources: Sources, device: torch.device) -> None:
    def fill(place: Tensor, weight: Tensor | Scaled) -> None:
        weight = moved(weight, device)
        place.copy_(weight.dequantize() if isinstance(weight, Scaled) else weight)

    for member in _weight_names(module):
        wide = torch.empty(getattr(module, member).shape, dtype=getattr(module, member).dtype, device=device)
        if is_wide_experts(module):
            for expert, matrices in zip(oriented(module, wide), sources.experts(name, module, member), strict=True):
                for place, matrix in zip(expert.chunk(len(matrices)), matrices, strict=True):
                    fill(place, matrix)
        else:
            fill(wide if isinstance(module, nn.Linear) else wide.T, sources.layer_weight(name, module))
        setattr(module, member, nn.Parameter(wide))
