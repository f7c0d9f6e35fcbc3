"""Converts a model's linear layers to FP8."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor, nn

from estoc._scaled import Scaled
from estoc.torch._functional import WEIGHT_BLOCK
from estoc.torch._linear import FP8_DTYPES, Linear, aligned, scales_shape, weight_of
from estoc.torch._mlp import as_gated_mlp, has_hooks

_SCALE_NAMES = ("weight_scale_inv", "weight_scale")


def convert(
    model: nn.Module,
    checkpoint: Mapping[str, Tensor] | None = None,
    *,
    skip: str | Iterable[str] = ("lm_head",),
    block: Sequence[int] | None = None,
    pow2: bool = False,
    trainable: bool = False,
    fuse: bool = True,
    strict: bool = True,
) -> nn.Module:
    """Replaces a model's `nn.Linear` and `Conv1D` layers with FP8 ones, and returns the model.

    A layer that already holds an FP8 weight and its scales keeps them as they are. One that has hooks, or shares its
    weight with an embedding, is left alone. The result is a new module only if `model` is itself replaced.

    Args:
        checkpoint: A state dict to load. Exactly the layers that have a `weight_scale_inv` or `weight_scale` in it are
            then replaced, and they use its tensors as stored. The model's parameters may be on the meta device.
        skip: The layers to leave: patterns for whole parts of a dotted name, such as "lm_head" or "layers.0".
        block: The weights' blocks. By default those of the model's `quantization_config`, or else 128x128.
        pow2, trainable: As for `Linear`.
        fuse: Also replaces each module that computes exactly `down(silu(gate(x)) * up(x))` with a `GatedMLP`.
        strict: Whether the checkpoint must hold all of the model's tensors, and no others.
    """
    block = block or _configured_block(model)
    patterns = [skip] if isinstance(skip, str) else list(skip)
    patterns += getattr(model, "_keep_in_fp32_modules", None) or ()  # T5 reads the type of these layers' weights.
    tied = {id(part.weight) for part in model.modules() if isinstance(part, nn.Embedding)}
    unused = dict(checkpoint or {})

    # Every layer is made before any is put in place, so that an error leaves the model as it was.
    layers: dict[nn.Module, nn.Module] = {}
    for name, layer in model.named_modules():
        if checkpoint is not None:
            weight, bias = _take_from_checkpoint(unused, name, layer, block)
        elif any(fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*") for pattern in patterns) or has_hooks(layer):
            continue
        else:
            weight, bias = _weight_in(layer, name, block), getattr(layer, "bias", None)
        if weight is not None and (checkpoint is not None or id(layer.weight) not in tied):
            made = Linear.from_weight(weight, bias, block=block, pow2=pow2, trainable=trainable)
            made.weight.requires_grad_(trainable and layer.weight.requires_grad)
            layers[layer] = made.train(layer.training)
    _check_loadable(unused, model)
    if checkpoint is not None and strict:
        _check_complete(checkpoint, unused, model)

    model = _replace(model, layers)
    if unused:
        on_meta = any(parameter.is_meta for parameter in model.parameters())
        loaded = {key: aligned(tensor) for key, tensor in unused.items()} if on_meta else unused
        model.load_state_dict(loaded, strict=False, assign=on_meta)
        if on_meta and hasattr(model, "tie_weights"):
            model.tie_weights()
    _disable_fast_paths(model)
    layers.clear()
    return _fused(model) if fuse else model


def _configured_block(model: nn.Module) -> Sequence[int]:
    config = getattr(getattr(model, "config", None), "quantization_config", None)
    block = config.get("weight_block_size") if isinstance(config, dict) else getattr(config, "weight_block_size", None)
    return block or WEIGHT_BLOCK


def _as_stored(weight: Tensor, scales: Tensor, block: Sequence[int], name: str) -> Scaled:
    if weight.dtype not in FP8_DTYPES:
        raise TypeError(f"convert: {name}.weight is {weight.dtype}, but a weight that has scales must be FP8")
    rows, columns = weight.shape
    if tuple(scales.shape) == scales_shape(weight.shape, block):
        return Scaled(weight, scales, block)
    if scales.numel() == 1 or tuple(scales.shape) == (rows, 1):
        return Scaled(weight, scales.reshape(-1, 1), (rows // scales.numel(), columns))
    raise ValueError(
        f"convert: the scales of {name} are {tuple(scales.shape)}, "
        f"but a {rows}x{columns} weight in {block[0]}x{block[1]} blocks needs {scales_shape(weight.shape, block)}"
    )


def _weight_in(layer: nn.Module, name: str, block: Sequence[int]) -> Tensor | Scaled | None:
    if isinstance(layer, nn.Linear) and layer.weight.dtype in FP8_DTYPES:
        scales = [getattr(layer, field) for field in _SCALE_NAMES if getattr(layer, field, None) is not None]
        if scales and tuple(layer.weight.shape) == (layer.out_features, layer.in_features):
            return _as_stored(layer.weight, scales[0], block, name)
    return weight_of(layer)


def _take_from_checkpoint(
    unused: dict[str, Tensor], name: str, layer: nn.Module, block: Sequence[int]
) -> tuple[Scaled | None, Tensor | None]:
    prefix = f"{name}." if name else ""
    keys = [prefix + field for field in _SCALE_NAMES if prefix + field in unused]
    present = layer.weight if isinstance(layer, nn.Linear) else weight_of(layer)
    if not keys or present is None:
        return None, None
    if has_hooks(layer):
        raise ValueError(f"convert: {name or 'the model'} has hooks, but a layer that is replaced would lose them")
    weight = unused.pop(prefix + "weight", None)
    if weight is None or weight.shape != present.shape:
        found = "missing" if weight is None else tuple(weight.shape)
        raise ValueError(f"convert: {prefix}weight is {found}, but the model needs {tuple(present.shape)}")
    device = weight.device if present.is_meta else present.device
    return _as_stored(weight.to(device), unused.pop(keys[0]).to(device), block, name), layer.bias


def _check_loadable(unused: Mapping[str, Tensor], model: nn.Module) -> None:
    """An FP8 tensor with no place of its own would silently lose its scales, or be dropped."""
    targets = model.state_dict() if unused else {}
    for key, tensor in unused.items():
        target = targets.get(key)
        unscaled = f"{key}_scale_inv" in targets and f"{key}_scale_inv" not in unused
        if tensor.dtype in FP8_DTYPES and (target is None or target.dtype != tensor.dtype or unscaled):
            raise ValueError(f"convert: {key} is FP8, but it is not the weight, with scales, of a layer of the model")
        if target is not None and tensor.shape != target.shape:
            raise ValueError(f"convert: {key} is {tuple(tensor.shape)}, but the model needs {tuple(target.shape)}")


def _check_complete(checkpoint: Mapping[str, Tensor], unused: Mapping[str, Tensor], model: nn.Module) -> None:
    targets = model.state_dict(keep_vars=True)
    # A tied tensor needs only one of its names, and a layer quantises a wide weight as it loads it.
    loaded = {id(tensor) for key, tensor in targets.items() if key.removesuffix("_scale_inv") in checkpoint}
    faults = {
        "the checkpoint lacks {}": [key for key, tensor in targets.items() if id(tensor) not in loaded],
        "the model has no place for {}": [key for key in unused if key not in targets],
        "{} would stay on the meta device": [
            name for name, buffer in model.named_buffers() if buffer.is_meta and name not in targets
        ],
    }
    for fault, keys in faults.items():
        if keys:
            named = keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1} more"
            raise ValueError(f"convert: {fault.format(named)}, but strict is set")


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
