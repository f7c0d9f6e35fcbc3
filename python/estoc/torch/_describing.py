"""Turns a converted model's state dict into a checkpoint of the ecosystem's, with its `quantization_config`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from estoc._dtypes import FP8
from estoc._scaled import Scaled
from estoc._torch_operands import is_narrow
from estoc.torch._formats import compressed, fp8_tensors, mxfp4_tensors
from estoc.torch._holder import Holder
from estoc.torch._linear import Linear
from estoc.torch._mlp import GatedMLP
from estoc.torch._parallel import ColumnParallelLinear, RowParallelLinear
from estoc.torch._renaming import Renaming, Slot
from estoc.torch._sharded import is_distributed, viewed
from estoc.torch._stacked import Experts, matrix_count
from estoc.torch._weights import in_taller_blocks, type_name


class _Saved(NamedTuple):
    """A quantised weight under the name of its layer, which may be a single expert's or a whole stack."""

    name: str
    weight: Scaled
    holder: Holder


def holders_in(model: nn.Module) -> dict[str, Holder]:
    """Those whose tensors differ from the tensors of the modules they replaced, by their names in a state dict."""
    modules = dict(model.named_modules(remove_duplicate=False))
    holders: dict[str, Holder] = {}
    for name, module in modules.items():
        parent = modules[name.rpartition(".")[0]]
        if isinstance(module, GatedMLP) and module._is_joined():
            parts = zip(module.names, (module.gate_up, module.gate_up, module.down), strict=True)
            holders |= {f"{name}.{part}": layer for part, layer in parts}
        elif isinstance(module, Holder) and not (isinstance(parent, GatedMLP) and parent._is_joined()):
            holders[name] = module
    return {name: each for name, each in holders.items() if each._frozen_shapes() or each._was_conv1d}


def rewrite(model: nn.Module, state: dict[str, Tensor], renaming: Renaming) -> dict[str, Any] | None:
    """Changes `state`, and returns the config, or None if no weight is quantised."""
    saved = [each for name, holder in holders_in(model).items() for each in _taken(name, holder, state, renaming)]
    if not saved:
        return None
    if all(each.weight.dtype in FP8 and not is_narrow(each.weight) for each in saved):
        return _as_fp8(model, saved, state)
    stacks = [module for module in model.modules() if "is_concatenated" in vars(module)]
    if all(map(_suits_gpt_oss, saved)) and len(saved) == 2 * len(stacks):
        for name, weight, _ in saved:
            state.update({f"{name}_{member}": tensor for member, tensor in mxfp4_tensors(weight).items()})
        return {"quant_method": "mxfp4", "modules_to_not_convert": _left_wide(model)}
    return _as_compressed(model, saved, state)


def _taken(name: str, holder: Holder, state: dict[str, Tensor], renaming: Renaming) -> Iterator[_Saved]:
    def part(member: str) -> Tensor:
        if f"{name}.{member}" not in state:
            raise ValueError(f"save_pretrained: state_dict lacks {name}.{member}, but a quantised weight needs it")
        tensor = state.pop(f"{name}.{member}")
        # gloo cannot gather FP8.
        return viewed(tensor, torch.uint8).full_tensor().view(tensor.dtype) if is_distributed(tensor) else tensor

    if not holder._frozen_shapes():
        state[f"{name}.weight"] = part("weight").T  # It is trainable, and was a Conv1D.
    for member in holder._frozen_shapes():
        weight = holder._scaled_from(member, part)
        if not isinstance(holder, Experts):
            yield _Saved(name, weight, holder)
        elif renaming.key_of(Slot(f"{name}.{member}", 0, 0)) is None:
            yield _Saved(f"{name}.{member}", weight, holder)
        else:
            (count, rows, _), places = weight.shape, matrix_count(holder, member)
            for expert in range(count):
                for place in range(places):
                    key = str(renaming.key_of(Slot(f"{name}.{member}", expert, place)))
                    matrix = weight[expert, place * rows // places : (place + 1) * rows // places]
                    yield _Saved(key.removesuffix(".weight"), matrix, holder)


def _suits_gpt_oss(saved: _Saved) -> bool:
    is_its_stack = isinstance(saved.holder, Experts) and saved.holder._kind.__name__ == "GptOssExperts"
    return is_its_stack and type_name(saved.weight) == "mxfp4" and saved.weight.shape[-1] % 32 == 0


def _refusal(obstacle: str) -> str:
    """transformers ignores a method that it does not know, but it refuses a setting that it does not, and quotes it."""
    return f"<only estoc can load this model, since {obstacle}>"


def _as_fp8(model: nn.Module, saved: list[_Saved], state: dict[str, Tensor]) -> dict[str, Any]:
    # A stack may have cut its blocks, so that none reaches from a gate into an up.
    height = max(each.weight.block[0] for each in saved)
    saved = [
        each._replace(weight=in_taller_blocks(each.weight, height)) if isinstance(each.holder, Experts) else each
        for each in saved
    ]
    for name, weight, _ in saved:
        state.update({f"{name}.{member}": tensor for member, tensor in fp8_tensors(weight).items()})
    config: dict[str, Any] = {"quant_method": "fp8", "activation_scheme": "dynamic"}
    if len(blocks := {each.weight.block for each in saved}) == 1:
        config["weight_block_size"] = list(*blocks)
    names = [each.name for each in saved]
    config["modules_to_not_convert"] = [
        f"^{re.escape(name)}$" if _first_match(name, names) else name for name in _left_wide(model)
    ]
    if obstacle := _obstacle(model, saved) or _fp8_obstacle(model, saved):
        config["activation_scheme"] = _refusal(obstacle)
    return config


def _as_compressed(model: nn.Module, saved: list[_Saved], state: dict[str, Tensor]) -> dict[str, Any]:
    schemes: dict[str, list[str]] = {}
    for name, weight, _ in saved:
        tensors, scheme = compressed(weight, name)
        state.update({f"{name}.{member}": tensor for member, tensor in tensors.items()})
        schemes.setdefault(json.dumps(scheme), []).append(name)
    groups = [
        json.loads(scheme) | {"targets": names if len(schemes) > 1 else ["Linear"]} for scheme, names in schemes.items()
    ]
    formats = {group["format"] for group in groups}
    obstacle = _obstacle(model, saved) or _compressed_obstacle(saved, len(groups))
    return {
        "quant_method": "compressed-tensors",
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "quantization_status": _refusal(obstacle) if obstacle else "compressed",
        "config_groups": {f"group_{place}": group for place, group in enumerate(groups)},
        "ignore": _left_wide(model),
    }


def _left_wide(model: nn.Module) -> list[str]:
    """Where a loader would put a quantised module, although the saved weights are wide."""

    def is_left(name: str, module: nn.Module) -> bool:
        if isinstance(module, Holder):
            return isinstance(module, Linear) and module.trainable
        is_candidate = isinstance(module, nn.Linear) or name.endswith(".experts")
        sizes = {each.element_size() for each in module.parameters() if is_candidate and each.ndim > 1}
        return bool(sizes) and 1 not in sizes

    return [name for name, module in model.named_modules(remove_duplicate=False) if is_left(name, module)]


def _first_match(entry: str, names: Iterable[str]) -> str | None:
    """transformers takes an entry of `modules_to_not_convert` for any name that starts or ends with it."""
    return next((name for name in names if name.startswith(entry) or name.endswith(entry)), None)


def _obstacle(model: nn.Module, saved: list[_Saved]) -> str | None:
    """Why transformers would load another model than this one, whatever the format."""
    quantizer = getattr(model, "hf_quantizer", None)
    if quantizer is not None and quantizer.quantization_config.quant_method != "fp8":
        return "it was already quantised by another method"
    if any(isinstance(module, ColumnParallelLinear | RowParallelLinear) for module in model.modules()):
        return "it holds the shards of one rank"
    for name, weight, holder in saved:
        if holder._was_conv1d:
            return f"{name} was a Conv1D"
        if len(weight.shape) == 3:
            return f"{name} is a stack of experts"
    return None


def _fp8_obstacle(model: nn.Module, saved: list[_Saved]) -> str | None:
    for entry in getattr(model, "_keep_in_fp32_modules", None) or ():
        if kept := _first_match(entry, [each.name for each in saved]):
            return f"transformers keeps {kept} in f32"
    block = saved[0].weight.block
    for name, weight, _ in saved:
        if weight.block != block:
            return f"it has blocks of both {block} and {weight.block}"
        if weight.dtype != "e4m3" or weight.origin != (0, 0):
            return f"{name} is not e4m3 in blocks that start at its first element"
        if _is_misread(weight):
            return f"transformers would misread the partial blocks of {name}"
    return None


def _is_misread(weight: Scaled) -> bool:
    """To dequantise, transformers divides a weight evenly among its scales. It fails only if it cannot."""
    axes = list(zip(weight.shape, weight.scales.shape, weight.block, strict=True))
    divides = all(count and size % count == 0 for size, count, _ in axes)
    return divides and any(count > 1 and size != count * extent for size, count, extent in axes)


def _compressed_obstacle(saved: list[_Saved], schemes: int) -> str | None:
    for name, weight, holder in saved:
        axes = zip(weight.shape, weight.scales.shape, weight.block, strict=True)
        if any(count > 1 and size != count * extent for size, count, extent in axes):
            return f"{name} ends in a partial block, which compressed-tensors does not allow"
        # transformers decodes experts by one scheme, from only their codes and their scales.
        has_more = weight.zeros is not None or weight.tensor_scale is not None or weight.group_index is not None
        if isinstance(holder, Experts) and (has_more or schemes > 1):
            return f"transformers would misread the experts, such as {name}"
    return None
