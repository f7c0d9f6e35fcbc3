"""A module that holds any `Scaled` weights, each part in a buffer, and prepacks them where that pays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc._dtypes import FP8
from estoc._parts import Extra
from estoc._prepacked import Prepacked, prepack
from estoc._scaled import Operand, Scaled, Stored, unchecked
from estoc.torch._holder import Holder
from estoc.torch._sharded import is_distributed
from estoc.torch._weights import Recipe, moved, type_name

# What follows a weight's name in those of its buffers. Stored state dicts have these, so they can never change.
ENDINGS = {"data": "", "scales": "_scale", "zeros": "_zero_point", "tensor_scale": "_scale_2", "group_index": "_g_idx"}


class _Form(NamedTuple):
    """All of a `Scaled` but its tensors."""

    recipe: Recipe
    dtype: str
    shape: tuple[int, ...]
    origin: tuple[int, int]
    scale_dtype: str
    parts: tuple[str, ...]
    extra: tuple[str, bool, str | None] | None  # The last fields of an `Extra`.


def prepacks_on(device: torch.device) -> bool:
    return bool(device.type == "cuda")


def tensors_of(name: str, weight: Scaled) -> dict[str, Tensor]:
    parts = {part: getattr(weight, part) for part in ENDINGS}
    if weight.scales.element_size() == 1:
        parts["scales"] = weight.scales.view(torch.uint8)  # Neither gloo nor Inductor takes every type of 8 bits.
    return {name + ENDINGS[part]: each.detach().contiguous() for part, each in parts.items() if each is not None}


class PartsHolder(Holder):
    """In evaluation mode on a GPU, narrow codes are prepacked there.

    Prepacking cannot be undone, so the codes wait in the host's memory for a save, a move or a return to training.
    """

    _scales_ending = ENDINGS["scales"]
    _forms: dict[str, _Form]
    _packed: dict[str, Prepacked]
    _a_dtype: torch.dtype

    def _hold(self, weights: dict[str, Scaled], a_dtype: torch.dtype) -> None:
        self._forms, self._packed, self._a_dtype = {}, {}, a_dtype
        for name, weight in weights.items():
            extra = weight._stored.extra
            if extra is not None and weight._stored.transposed:
                raise ValueError(f"{type(self).__name__}: {name} is a transposed {weight!r}, but K must be last")
            self._forms[name] = _Form(
                Recipe(type_name(weight), weight.block),
                weight.dtype,
                weight.shape,
                weight.origin,
                weight.scale_dtype,
                tuple(part for part in ENDINGS if getattr(weight, part) is not None),
                _last_fields(weight),
            )
            for key, tensor in tensors_of(name, weight).items():
                self.register_buffer(key, tensor)

    def _frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: form.shape for name, form in self._forms.items()}

    def _scaled_from(self, name: str, part: Callable[[str], Tensor]) -> Scaled:
        form = self._forms[name]
        data, scales, extra = part(name), part(name + self._scales_ending), None
        if form.extra is not None:
            zeros = part(name + ENDINGS["zeros"]) if "zeros" in form.parts else None
            factors = part(name + ENDINGS["tensor_scale"]) if "tensor_scale" in form.parts else None
            index = part(name + ENDINGS["group_index"]) if "group_index" in form.parts else None
            extra = Extra(zeros, factors, index, *form.extra)
        return unchecked(Stored(data, scales, form.recipe.block, form.origin, form.dtype, False, extra))

    def _part(self, name: str) -> Tensor:
        tensor = super()._part(name)
        return tensor.to(self._device_of(name)) if name in self._packed else tensor

    def _fastest(self, name: str) -> Operand:
        return self._packed[name] if name in self._packed else self._scaled_from(name, self._part)

    def _device_of(self, name: str) -> torch.device:
        return getattr(self, name + self._scales_ending).device

    def _arrange(self, changed: bool = False) -> None:
        """Prepacks each weight that should be, and gives any other its codes back."""
        for name, form in self._forms.items():
            if name not in self._buffers:
                continue
            device = self._device_of(name)
            if self.training or form.dtype in FP8 or not prepacks_on(device):
                self._buffers[name] = self._buffers[name].to(device)
                self._packed.pop(name, None)
            elif changed or name not in self._packed:
                weight = moved(self._scaled_from(name, self._part), device)
                self._packed[name] = prepacked_in_place_of(self._packed.get(name), weight, self._a_dtype)
                self._buffers[name] = self._buffers[name].cpu()
        super()._arrange(changed)

    def _share(self, name: str, carrier: torch.dtype) -> None:
        super()._share(name, carrier)
        self._packed.pop(name, None)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        probe = torch.empty(0, dtype=self._a_dtype, device=self._device_of(next(iter(self._forms))))
        self._a_dtype = fn(probe).dtype
        return super()._apply(fn, recurse)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_packed": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._arrange()

    def _quantised(self, name: str, wide: Tensor) -> Scaled:
        """`wide` is as the module that this one replaced would hold it."""
        form = self._forms[name]
        return form.recipe.quantised(wide, origin=form.origin, scale_dtype=form.scale_dtype)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *others: Any) -> None:
        *_, errors = others
        try:
            for name in self._forms:
                self._prepare_to_load(name, state_dict, prefix)
        except (TypeError, ValueError) as refusal:
            errors.append(str(refusal))
            return
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _prepare_to_load(self, name: str, state: dict[str, Tensor], prefix: str) -> None:
        """Quantises a wide weight. A plain copy would take it, or codes of another type, for this module's codes."""
        form, key = self._forms[name], prefix + name
        own = {key + ENDINGS[part] for part in form.parts}
        if key in state and state[key].element_size() > 1 and not is_distributed(state[key]):
            state.update(tensors_of(key, self._quantised(name, state[key])))
        given = {key + ending for ending in ENDINGS.values()} & state.keys()
        if given and given != own:
            raise ValueError(f"{key} has the parts {sorted(given)}, but this {form.dtype} weight has {sorted(own)}")
        for each in given:
            member = each.removeprefix(prefix)
            held = self._dtype_of(member)
            if state[each].dtype != held and 1 in (held.itemsize, state[each].dtype.itemsize):
                raise TypeError(f"{each} is {state[each].dtype}, but this {form.dtype} weight needs {held}")


def _last_fields(weight: Scaled) -> tuple[str, bool, str | None] | None:
    extra = weight._stored.extra
    if extra is not None:
        return extra.scale_dtype, extra.odd, extra.zero_dtype
    return ("e4m3", False, None) if weight.scale_dtype == "e4m3" else None  # Bytes would otherwise mean e8m0.


def prepacked_in_place_of(old: Prepacked | None, weight: Scaled, a_dtype: torch.dtype) -> Prepacked:
    """The old memory is kept if it can be, since a CUDA graph may hold its address."""
    new = prepack(weight, a_dtype)
    if old is None or (old._stored.layout, old._stored.data.device) != (new._stored.layout, new._stored.data.device):
        return new
    with torch.inference_mode(old._stored.data.is_inference()):
        old._stored.data.copy_(new._stored.data)
    return old
