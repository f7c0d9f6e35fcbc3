"""Turns a checkpoint that `save_pretrained` wrote back into the state dict of the model that it came from."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from estoc._dtypes import PACKED
from estoc._scaled import Scaled
from estoc.torch._checkpoint import scales_shape
from estoc.torch._describing import holders_in
from estoc.torch._formats import scheme_of, with_other_sign
from estoc.torch._holder import Holder
from estoc.torch._parts import ENDINGS, PartsHolder, tensors_of
from estoc.torch._renaming import Renaming, Slot
from estoc.torch._stacked import Experts, matrix_count
from estoc.torch._weights import in_shorter_blocks, stacked

_CALL = "load_state_dict"
_CODES = (".weight_packed", ".weight", "_blocks")
_OTHER_PARTS = (
    *(f".weight_{ending}" for ending in ("scale", "scale_inv", "shape", "zero_point", "global_scale", "g_idx")),
    "_scales",
)


def restored(model: nn.Module, given: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
    """`given` is not changed. Tensors that already have the model's form stay as they are."""
    holders = holders_in(model)
    # A file of FP8 layers alone has the tensors that they hold.
    if not isinstance(given, Mapping) or not any(isinstance(each, PartsHolder) for each in holders.values()):
        return given
    own = model.state_dict()
    if given.keys() <= own.keys():
        return given

    renaming = Renaming(model)
    held = {
        (name, member): holder._scaled_from(member, _lookup(own, name))
        for name, holder in holders.items()
        for member in holder._frozen_shapes()
    }
    file = _File(
        {name: given[key] for name, key in renaming.own_names(_CALL, given).items()},
        max(weight.block[0] for weight in held.values()),
    )
    for (name, member), like in held.items():
        holder, key = holders[name], f"{name}.{member}"
        if isinstance(holder, Experts):
            weight = _take_stack(file, key, like, matrix_count(holder, member), renaming)
        else:
            weight = file.take(name, like, like.shape) if f"{key}_packed" in file.state else None
        if weight is not None:
            file.state.update(_in_form_of(like, key, weight))
        else:
            _rename_scales(file.state, key, holder)
    # PyTorch keeps the versions of modules in an attribute of the dict.
    state = OrderedDict(file.state)
    vars(state)["_metadata"] = getattr(given, "_metadata", None)
    return state


def _lookup(state: Mapping[str, Tensor], name: str) -> Callable[[str], Tensor]:
    return lambda member: state[f"{name}.{member}"]


class _File:
    """`height` is that of the model's tallest blocks, in which FP8 experts are saved if their scales allow it."""

    def __init__(self, state: dict[str, Tensor], height: int) -> None:
        self.state, self._height = state, height

    def has_codes(self, name: str) -> bool:
        found = (self.state[name + ending] for ending in _CODES if name + ending in self.state)
        return any(not each.is_floating_point() or each.element_size() == 1 for each in found)

    def take(self, name: str, like: Scaled, shape: tuple[int, ...]) -> Scaled:
        """There is no config to say what the tensors mean, so they are read as `like` would be written."""
        keys = [name + ending for ending in (*_CODES, *_OTHER_PARTS) if name + ending in self.state]
        parts = {key.rpartition(".")[2]: self.state.pop(key) for key in keys}
        try:
            weight = self._read(parts, like, shape)
        except (TypeError, ValueError) as refusal:
            raise _refusal(name, like, str(refusal).removeprefix("from_checkpoint: ")) from None
        if tuple(weight.shape) != shape:
            raise _refusal(name, like, f"it is {weight.shape}, and not {shape}")
        return weight

    def _read(self, parts: dict[str, Tensor], like: Scaled, shape: tuple[int, ...]) -> Scaled:
        config: dict[str, Any]
        if any(name.endswith("_blocks") for name in parts):
            config = {"quant_method": "mxfp4"}
        elif "weight_scale_inv" in parts:
            fits = parts["weight_scale_inv"].shape[-2:] == scales_shape(shape[-2:], like.block)
            config = {"quant_method": "fp8", "weight_block_size": like.block if fits else (self._height, like.block[1])}
        else:
            scheme = scheme_of(like)
            config = {"quant_method": "compressed-tensors", "format": scheme["format"], "config_groups": {"0": scheme}}
        weight = Scaled.from_checkpoint(parts, config)
        if _family(weight) != _family(like):
            raise TypeError(f"its codes are {weight.dtype}")
        return in_shorter_blocks(weight, like.block[0]) if weight.block[0] > like.block[0] else weight


def _family(weight: Scaled) -> str:
    """The format gives signed and unsigned integers the same tensors."""
    return weight.dtype.lstrip("su")


def _refusal(name: str, like: Scaled, reason: str) -> RuntimeError:
    return RuntimeError(
        f"{_CALL}: {name} must have all the tensors that save_pretrained writes for {like!r}, but {reason}; "
        "give all the shards in one dict, or use estoc.transformers.from_pretrained, which reads any format"
    )


def _take_stack(file: _File, key: str, like: Scaled, places: int, renaming: Renaming) -> Scaled | None:
    count, rows, depth = like.shape
    if file.has_codes(key):
        whole = file.take(key, like, (count, rows, depth))
        return stacked(([whole[expert]] for expert in range(count)), count, f"{_CALL}: {key}")
    if renaming.key_of(Slot(key, 0, 0)) is None:
        return None
    names = [
        [str(renaming.key_of(Slot(key, expert, place))).removesuffix(".weight") for place in range(places)]
        for expert in range(count)
    ]
    if not any(file.has_codes(name) for expert in names for name in expert):
        return None

    def matrices(expert: list[str]) -> Iterator[Scaled]:
        for name in expert:
            if not file.has_codes(name):
                raise _refusal(key, like, f"the codes of {name} are missing")
            yield file.take(name, like, (rows // places, depth))

    return stacked((list(matrices(expert)) for expert in names), count, f"{_CALL}: {key}")


def _in_form_of(like: Scaled, key: str, weight: Scaled) -> dict[str, Tensor]:
    tensors = tensors_of(key, weight)
    zeros, factors = key + ENDINGS["zeros"], key + ENDINGS["tensor_scale"]
    if like.dtype.startswith("u"):  # The format's codes and zero points are read as signed ones.
        bits = 4 if like.dtype in PACKED else 8
        tensors[key] = with_other_sign(tensors[key], bits)
        tensors[zeros] = (tensors[zeros].short() + (1 << (bits - 1))).to(torch.uint8)
        if like.zeros is None and not tensors[zeros].any():
            del tensors[zeros]
    if like.tensor_scale is not None and factors in tensors and tensors[factors].numel() == 1:
        tensors[factors] = tensors[factors].reshape(()).expand(like.tensor_scale.shape).contiguous()
    return tensors


def _rename_scales(state: dict[str, Tensor], key: str, holder: Holder) -> None:
    """Beside narrow layers, FP8 scales have compressed-tensors' name, which a `GatedMLP` does not load."""
    if f"{key}_scale" in state and key + holder._scales_ending not in state:
        state[key + holder._scales_ending] = state.pop(f"{key}_scale")
