"""Converts a model's linear layers, and its experts if asked, to quantised ones. It can swap convolutions too."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from estoc import _native
from estoc._checkpoint import warn_of_unused
from estoc._frameworks import shown
from estoc._scaled import Scaled
from estoc._torch_operands import split
from estoc.torch._account import Account, check_report, described
from estoc.torch._checkpoint import FP8_DTYPES, StoredWeights, aligned, config_beside, named, read_checkpoint
from estoc.torch._conv_layers import swap
from estoc.torch._coverage import (
    DEFAULT_SKIP,
    patterns_in,
    reasons_to_leave,
    sorted_convolutions,
    warn_of_converted,
    warn_of_meta,
    warn_of_reads,
    warn_of_skip,
)
from estoc.torch._functional import check_backward
from estoc.torch._holder import Holder
from estoc.torch._layer import weight_of
from estoc.torch._linear import Linear
from estoc.torch._mlp import has_hooks
from estoc.torch._renaming import Renaming
from estoc.torch._replacing import experts_for, fused, layer_for, replace
from estoc.torch._siblings import join_siblings
from estoc.torch._sources import Sources
from estoc.torch._stacked import Experts, is_wide_experts, own_matrices, projections
from estoc.torch._weights import BLOCKS, Recipe, checked_recipe, moved, require_positive


def convert(
    model: nn.Module,
    checkpoint: Mapping[str, Tensor] | str | os.PathLike[str] | None = None,
    *,
    skip: str | Iterable[str] = DEFAULT_SKIP,
    block: Sequence[int] | None = None,
    pow2: bool = False,
    trainable: bool = False,
    fuse: bool = True,
    strict: bool = True,
    weights: str | None = None,
    experts: bool = False,
    convolutions: bool = False,
    backward: str | None = None,
    report: MutableMapping[str, Any] | None = None,
    share_inputs: bool = False,
) -> nn.Module:
    """Replaces a model's `nn.Linear` and `Conv1D` layers with quantised ones, and returns the model.

    A layer that already holds an FP8 weight and its scales keeps them as they are. One that has hooks, shares its
    weight with an embedding or belongs to an adapter is left alone, and there is a warning if most of the parameters
    are left. A layer that is already converted stays as it is. The result is a new module only if `model` is itself
    replaced.

    Args:
        checkpoint: A state dict to load, or a .safetensors file, an index of them or their folder. Exactly the layers
            that have scales in it are then replaced, and they use its tensors as stored. Static scales of activations
            are left out, with a warning. The model's parameters may be on the meta device.
        skip: The layers to leave: patterns for whole parts of a dotted name, such as "lm_head" or "layers.0".
        block: The weights' blocks. By default those of the model's `quantization_config` or of the config
            beside the checkpoint, or else 128x128 or what the shapes of stored scales imply.
        pow2, trainable, backward: As for `Linear`.
        fuse: Also replaces each module that computes exactly `down(silu(gate(x)) * up(x))` with a `GatedMLP`.
        strict: Whether the checkpoint must hold all of the model's tensors, and no others.
        weights: The type to quantise to: "e4m3" unless given, or "u4", "s4", "u8", "s8", "mxfp4" or "nvfp4". Integers
            are in 1x128 blocks unless `block` is given. A checkpoint is used as stored, so it takes none.
        experts: Also converts the stacked experts of transformers' models, which then run on `moe`.
        convolutions: Also makes `nn.Conv1d` to `nn.ConvTranspose3d` run on estoc. They are not quantised, and keep
            their parameters and hooks.
        report: A dict to fill. "replaced" and "left" map the names of modules to what they became and to why they
            stayed, "fused" lists the gated MLPs, and "share" is the fraction of the parameters that is converted.
            With `share_inputs`, "shared" lists the layers that share a product.
        share_inputs: Makes the q, k and v layers of each attention module share one product, in evaluation mode
            without gradients. They stay modules of their own.
    """
    _check_subjects(model, checkpoint)
    _check_options(
        checkpoint, weights, trainable, experts=experts, convolutions=convolutions, share_inputs=share_inputs
    )
    check_backward("convert", backward, trainable)
    check_report("convert", report)
    config = getattr(getattr(model, "config", None), "quantization_config", None)
    stated = block or (_block_size_in(config) if weights in (None, "e4m3") else None)
    recipe = checked_recipe("convert", "e4m3" if weights is None else weights, stated, pow2)
    if checkpoint is None:
        require_positive("convert", block)
    if isinstance(checkpoint, str | os.PathLike):
        config = config or (None if stated and not experts else config_beside(checkpoint, "convert"))
        checkpoint = read_checkpoint(checkpoint)
    patterns = patterns_in("convert", skip)
    left = reasons_to_leave(model, patterns, trainable) if checkpoint is None else {}
    if not experts:
        left = {each: "stacked experts need experts=True" for each in model.modules() if is_wide_experts(each)} | left
    swapped, unswapped = sorted_convolutions(model, patterns, convolutions)
    rest = {} if checkpoint is None else _in_own_names(model, checkpoint)
    given = set(rest)

    # Every layer is made before any is put in place, so that an error leaves the model as it was.
    layers = _take_experts(model, rest, given, config) if experts and checkpoint is not None else {}
    stored = StoredWeights(rest, "convert", config)
    for name, layer in model.named_modules():
        if isinstance(layer, Holder) or (checkpoint is None and layer in left):
            continue
        if checkpoint is not None:
            weight = _take_from_checkpoint(stored, name, layer, stated)
        elif is_wide_experts(layer):
            layers[layer] = experts_for(
                "convert", name, layer, functools.partial(own_matrices, layer), recipe.quantised
            )
            continue
        else:
            weight = _weight_in(layer, name, stated if recipe.dtype == "e4m3" else None, config, stored.unused)
        if trainable and isinstance(weight, Scaled):
            raise TypeError(
                f"convert: trainable is True, but {name or 'the model'} is stored in FP8, and only wide weights can be "
                'trained; estoc.transformers.from_pretrained dequantises a checkpoint with weights="bf16" or "f32"'
            )
        if weight is not None:
            layers[layer] = layer_for(layer, weight, recipe, trainable, backward)
            given.add(f"{name}.weight" if name else "weight")
    targets = model.state_dict() if rest else {}
    stored.set_aside(key for key in rest if key not in targets and _native.is_unused(key))
    if not experts:
        _require_wide_experts(model, rest)
    _check_loadable(rest, targets)
    if checkpoint is not None and strict:
        _check_complete(given, rest, model)
    warn_of_unused("convert", stored.unused)
    if skip is not DEFAULT_SKIP:
        warn_of_skip("convert", model, patterns, layers if checkpoint is None else ())
    if checkpoint is not None:
        warn_of_reads(model, layers)
    warn_of_meta(layers.values())
    # A call may be made just to share inputs or to swap convolutions, and it then asks for no type.
    if checkpoint is None and (weights or block or pow2 or trainable or not (share_inputs or convolutions)):
        asked = _Request(recipe, bool(block), trainable, backward)
        unchanged = {
            name: described(each)
            for name, each in model.named_modules()
            if isinstance(each, Holder) and each not in left and (experts or not isinstance(each, Experts))
            if not asked.is_met_by(each)
        }
        warn_of_converted(unchanged, str(asked), len(layers))
    account = Account(model, layers, left | unswapped, checkpoint is not None, swapped)
    advice = "; to quantise a checkpoint that has no scales, load it and then call convert(model)"
    account.warn_of_rest("convert", advice if checkpoint is not None and not layers else "")

    swap(swapped)
    model = replace(model, layers)
    if rest:
        on_meta = any(parameter.is_meta for parameter in model.parameters())
        loaded = {key: aligned(tensor) for key, tensor in rest.items()} if on_meta else rest
        model.load_state_dict(loaded, strict=False, assign=on_meta)
        if on_meta and hasattr(model, "tie_weights"):
            model.tie_weights()
    # The wide layers must be freed before fusing makes its copies.
    layers.clear()
    model = fused(model) if fuse else model
    if share_inputs:
        join_siblings(model)
    account.fill(report, model, share_inputs)
    return model


class _Request(NamedTuple):
    """What a call asks its layers to be."""

    recipe: Recipe
    states_block: bool
    trainable: bool
    backward: str | None

    def is_met_by(self, module: Holder) -> bool:
        if isinstance(module, Linear):
            has_pow2 = module.pow2 or not self.recipe.pow2
            has_form = (module.trainable, module._backward) == (self.trainable, self.backward) and has_pow2
            recipes = [Recipe("e4m3", module.block)]
        else:
            has_form = not self.trainable
            recipes = [form.recipe for form in module._forms.values()]
        # A stack may have cut its blocks, so that none reaches from a gate into an up.
        axes = slice(1 if isinstance(module, Experts) else 0, 2 if self.states_block else 0)
        wanted = self.recipe.dtype, self.recipe.block[axes]
        return has_form and all((each.dtype, each.block[axes]) == wanted for each in recipes)

    def __str__(self) -> str:
        dtype, (rows, columns), pow2 = self.recipe
        options = {"pow2": pow2, "trainable": self.trainable, f"backward={self.backward!r}": self.backward}
        return ", ".join([f"{dtype} in {rows}x{columns} blocks", *(name for name, value in options.items() if value)])


def _check_subjects(model: object, checkpoint: object) -> None:
    if not isinstance(model, nn.Module):
        given = f"a dict of {len(model)} entries" if isinstance(model, Mapping) else shown(model)
        advice = "; a state dict goes second, as in convert(model, state_dict)" if isinstance(model, Mapping) else ""
        raise TypeError(f"convert: model is {given}, but it must be a torch.nn.Module{advice}")
    if isinstance(checkpoint, str | os.PathLike) and not Path(checkpoint).exists():
        path = os.fspath(checkpoint)
        advice = f"; to quantise to that type, give weights={path!r}" if path in BLOCKS else ""
        raise FileNotFoundError(f"convert: checkpoint is {path!r}, but there is no such file or folder{advice}")


def _check_options(checkpoint: object, weights: str | None, trainable: bool, experts: bool, **switches: bool) -> None:
    for name, value in switches.items():
        if not isinstance(value, bool):
            raise TypeError(f"convert: {name} is {value!r}, but it must be True or False")
    if not isinstance(experts, bool):
        raise TypeError(f"convert: experts is {experts!r}, but it must be True or False; weights= names the type")
    if checkpoint is not None and weights is not None:
        raise ValueError(
            f"convert: weights is {weights!r}, but a checkpoint is used as stored; "
            "estoc.transformers.from_pretrained quantises as it loads, and reads narrow weights"
        )
    if trainable and (experts or weights not in (None, "e4m3")):
        given = "experts is True" if experts else f"weights is {weights!r}"
        raise ValueError(f"convert: {given}, but with trainable only linear layers in e4m3 can be made")


def _in_own_names(model: nn.Module, checkpoint: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {own: checkpoint[key] for own, key in Renaming(model).own_names("convert", checkpoint).items()}


def _take_experts(
    model: nn.Module, rest: dict[str, Tensor], given: set[str], config: object
) -> dict[nn.Module, Holder]:
    """Takes the experts that are quantised out of `rest`, and adds the names of the stacks they fill to `given`."""
    of_bytes = {key for key, tensor in rest.items() if tensor.element_size() == 1}
    sources = Sources("convert", model, rest, of_bytes, config)
    made: dict[nn.Module, Holder] = {}
    for name, module in model.named_modules():
        keys = sources.keys_of(name, module) if is_wide_experts(module) else []
        if any(key in sources.quantised for key in keys):
            _require_no_hooks(name, module)
            move = functools.partial(moved, device=None if module.down_proj.is_meta else module.down_proj.device)
            made[module] = experts_for("convert", name, module, functools.partial(sources.experts, name, module), move)
            given.update(f"{name}.{projection}" for projection in projections(module))
            for key in keys:
                for each in sources.names_of(key):
                    del rest[each]
    return made


def _require_wide_experts(model: nn.Module, rest: Mapping[str, Tensor]) -> None:
    stacks = tuple(f"{name}." for name, module in model.named_modules() if is_wide_experts(module))
    for key, tensor in rest.items():
        if key.startswith(stacks) and tensor.dtype in FP8_DTYPES:
            raise ValueError(
                f"convert: {key} is FP8, but experts is False; give experts=True to load quantised experts"
            )


def _require_no_hooks(name: str, module: nn.Module) -> None:
    if has_hooks(module):
        raise ValueError(f"convert: {name or 'the model'} has hooks, but a layer that is replaced would lose them")


def _block_size_in(config: object) -> Sequence[int] | None:
    block = config.get("weight_block_size") if isinstance(config, dict) else getattr(config, "weight_block_size", None)
    return block or None


def _weight_in(
    layer: nn.Module, name: str, block: Sequence[int] | None, config: object, unused: list[str]
) -> Tensor | Scaled | None:
    """The layer's own weight. The names of tensors that its replacement will not have are added to `unused`."""
    holds_fp8 = isinstance(layer, nn.Linear) and layer.weight.dtype in FP8_DTYPES
    if not holds_fp8 or tuple(layer.weight.shape) != (layer.out_features, layer.in_features):
        return weight_of(layer)
    prefix = f"{name}." if name else ""
    members = [*layer.named_parameters(), *layer.named_buffers(), *vars(layer).items()]
    state = {prefix + key: value for key, value in members if isinstance(value, Tensor)}
    own = StoredWeights(state, "convert", config)
    if weight_of(layer) is None and not any(map(own.names.is_scale, own.state)):
        return None  # A subclass that scales in a way of its own stays as it is.
    scaled = own.take(name, layer.weight.shape, block)
    unused += own.unused
    return weight_of(layer) if scaled is None else scaled


def _take_from_checkpoint(
    stored: StoredWeights, name: str, layer: nn.Module, block: Sequence[int] | None
) -> Scaled | None:
    present = layer.weight if isinstance(layer, nn.Linear) else weight_of(layer)
    if present is None or (scaled := stored.take(name, present.shape, block)) is None:
        return None
    _require_no_hooks(name, layer)
    weight = split(scaled)[0]
    device = weight.device if present.is_meta else present.device
    return Scaled(weight.to(device), scaled.scales.to(device), scaled.block)


def _check_loadable(rest: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> None:
    """An FP8 tensor with no place of its own would silently lose its scales, or be dropped."""
    names = _native.TensorNames(list(rest))
    for key, tensor in rest.items():
        target = targets.get(key)
        unscaled = f"{key}_scale_inv" in targets and f"{key}_scale_inv" not in rest
        if tensor.dtype in FP8_DTYPES and (target is None or target.dtype != tensor.dtype or unscaled):
            raise ValueError(f"convert: {key} is FP8, but it is not the weight, with scales, of a layer of the model")
        if tensor.dtype in FP8_DTYPES and f"{key}_scale_inv" not in targets:
            scales = names.companions(key, "e4m3")[0]
            if scales is not None and scales not in targets:
                raise ValueError(f"convert: {key} has scales in {scales}, but the model has no place for them")
        if target is not None and tensor.shape != target.shape:
            raise ValueError(f"convert: {key} is {tuple(tensor.shape)}, but the model needs {tuple(target.shape)}")


def _check_complete(given: set[str], rest: Mapping[str, Tensor], model: nn.Module) -> None:
    targets = model.state_dict(keep_vars=True)
    # A tied tensor needs only one of its names, and a layer quantises a wide weight as it loads it.
    loaded = {id(tensor) for key, tensor in targets.items() if key.removesuffix("_scale_inv") in given}
    faults = {
        "the checkpoint lacks {}": [key for key, tensor in targets.items() if id(tensor) not in loaded],
        "the model has no place for {}": [key for key in rest if key not in targets],
        "{} would stay on the meta device": [
            name for name, buffer in model.named_buffers() if buffer.is_meta and name not in targets
        ],
    }
    for fault, keys in faults.items():
        if keys:
            raise ValueError(f"convert: {fault.format(named(keys))}, but strict is set")
