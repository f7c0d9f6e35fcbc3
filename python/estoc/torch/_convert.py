"""Converts a model's linear layers to FP8."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor, nn

from estoc import _native
from estoc._checkpoint import warn_of_unused
from estoc._scaled import Scaled
from estoc._torch_operands import split
from estoc.torch._checkpoint import FP8_DTYPES, StoredWeights, aligned, config_beside, named, read_checkpoint
from estoc.torch._coverage import DEFAULT_SKIP, reasons_to_leave, warn_of_meta, warn_of_rest, warn_of_skip
from estoc.torch._functional import WEIGHT_BLOCK
from estoc.torch._linear import Linear, weight_of
from estoc.torch._mlp import as_gated_mlp, has_hooks
from estoc.torch._saving import describe_when_saved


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
) -> nn.Module:
    """Replaces a model's `nn.Linear` and `Conv1D` layers with FP8 ones, and returns the model.

    A layer that already holds an FP8 weight and its scales keeps them as they are. One that has hooks, shares its
    weight with an embedding or belongs to an adapter is left alone, and there is a warning if most of the parameters
    are left. The result is a new module only if `model` is itself replaced.

    Args:
        checkpoint: A state dict to load, or a .safetensors file, an index of them or their folder. Exactly the layers
            that have scales in it are then replaced, and they use its tensors as stored. Static scales of activations
            are left out, with a warning. The model's parameters may be on the meta device.
        skip: The layers to leave: patterns for whole parts of a dotted name, such as "lm_head" or "layers.0".
        block: The weights' blocks. By default those of the model's `quantization_config` or of the config
            beside the checkpoint, or else 128x128 or what the shapes of stored scales imply.
        pow2, trainable: As for `Linear`.
        fuse: Also replaces each module that computes exactly `down(silu(gate(x)) * up(x))` with a `GatedMLP`.
        strict: Whether the checkpoint must hold all of the model's tensors, and no others.
    """
    config = getattr(getattr(model, "config", None), "quantization_config", None)
    stated = block or _block_size_in(config)
    if isinstance(checkpoint, str | os.PathLike):
        config = config or (None if stated else config_beside(checkpoint))
        checkpoint = read_checkpoint(checkpoint)
    patterns = [skip] if isinstance(skip, str) else list(skip)
    left = reasons_to_leave(model, patterns, trainable) if checkpoint is None else {}
    rest = dict(checkpoint or {})
    stored = StoredWeights(rest, "convert", config)
    given = set(rest)

    # Every layer is made before any is put in place, so that an error leaves the model as it was.
    layers: dict[nn.Module, nn.Module] = {}
    for name, layer in model.named_modules():
        if checkpoint is not None:
            weight, bias = _take_from_checkpoint(stored, name, layer, stated)
        elif layer in left:
            continue
        else:
            weight, bias = _weight_in(layer, name, stated, config, stored.unused), getattr(layer, "bias", None)
        if weight is not None:
            made = Linear.from_weight(weight, bias, block=stated or WEIGHT_BLOCK, pow2=pow2, trainable=trainable)
            made.weight.requires_grad_(trainable and layer.weight.requires_grad)
            made._was_conv1d = not isinstance(layer, nn.Linear)
            layers[layer] = made.train(layer.training)
            given.add(f"{name}.weight" if name else "weight")
    targets = model.state_dict() if rest else {}
    stored.set_aside(key for key in rest if key not in targets and _native.is_unused(key))
    _check_loadable(rest, targets)
    if checkpoint is not None and strict:
        _check_complete(given, rest, model)
    warn_of_unused("convert", stored.unused)
    if skip is not DEFAULT_SKIP:
        warn_of_skip(model, patterns, layers if checkpoint is None else ())
    warn_of_meta(layers.values())
    warn_of_rest(model, layers, left, checkpoint is not None)

    describe_when_saved()
    model = _replace(model, layers)
    if rest:
        on_meta = any(parameter.is_meta for parameter in model.parameters())
        loaded = {key: aligned(tensor) for key, tensor in rest.items()} if on_meta else rest
        model.load_state_dict(loaded, strict=False, assign=on_meta)
        if on_meta and hasattr(model, "tie_weights"):
            model.tie_weights()
    _disable_fast_paths(model)
    layers.clear()
    return _fused(model) if fuse else model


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
) -> tuple[Scaled | None, Tensor | None]:
    present = layer.weight if isinstance(layer, nn.Linear) else weight_of(layer)
    if present is None or (scaled := stored.take(name, present.shape, block)) is None:
        return None, None
    if has_hooks(layer):
        raise ValueError(f"convert: {name or 'the model'} has hooks, but a layer that is replaced would lose them")
    weight = split(scaled)[0]
    device = weight.device if present.is_meta else present.device
    return Scaled(weight.to(device), scaled.scales.to(device), scaled.block), layer.bias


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


def _replace(model: nn.Module, replacements: Mapping[nn.Module, nn.Module]) -> nn.Module:
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if name and module in replacements:
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, replacements[module])
    return replacements.get(model, model)


def _fused(module: nn.Module) -> nn.Module:
    mlp = as_gated_mlp(module)
    if mlp is not None:
        return mlp
    for name in [name for name, _ in module.named_children()]:
        setattr(module, name, _fused(getattr(module, name)))
    return module


def _disable_fast_paths(model: nn.Module) -> None:
    """Turns off the inference fast path of PyTorch's encoder, which reads the layers' weights without calling them."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
