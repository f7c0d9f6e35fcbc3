"""Finds the tensors of a checkpoint that make up each of a model's weights, and reads them one matrix at a time."""

from __future__ import annotations

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from estoc._scaled import Scaled
from estoc.torch._layer import weight_of
from estoc.torch._renaming import Renaming
from estoc.torch._stacked import is_wide_experts, matrices_of, matrix_count, oriented, projections
from estoc.torch._weights import mapped

_PACKED = re.compile(r"(.*\.)(qweight|weight_packed)")
_BYTES = re.compile(r"(.*\.)(weight|weight\._data|_weight_qdata)")
_STACK = re.compile(r"(.*\.(?:gate_up|up|down)_proj)(_blocks)?")


class Sources:
    """A weight's key is the name that it would have in the model, or among single experts, if it were wide.

    Attributes:
        quantised: For each quantised weight, the checkpoint's name of each of its parts.
        wide: The checkpoint's name of every other tensor.
    """

    def __init__(
        self, call: str, model: nn.Module, tensors: Mapping[str, Tensor], of_bytes: Collection[str], config: Any
    ) -> None:
        """`of_bytes` names the tensors whose elements are single bytes."""
        self.call, self.tensors, self.config = call, tensors, config
        self.renaming = Renaming(model)
        self.wide = self.renaming.own_names(call, tensors)
        self.quantised: dict[str, dict[str, str]] = {}
        names = sorted(self.wide)
        for name in names:
            is_bytes = self.wide.get(name) in of_bytes
            if layer := _PACKED.fullmatch(name) or (is_bytes and _BYTES.fullmatch(name)):
                self._gather(f"{layer[1]}weight", layer[1], names)
            elif stack := is_bytes and _STACK.fullmatch(name):
                self._gather(stack[1], stack[1], names)
        self._slots: dict[str, dict[tuple[int, int], str]] = defaultdict(dict)
        for key in (*self.quantised, *self.wide):
            if key.endswith(".weight") and (slot := self.renaming.slot(key)):
                self._slots[slot.stack][slot.expert, slot.place] = key

    def _gather(self, key: str, start: str, names: Sequence[str]) -> None:
        following = (names[place] for place in range(bisect.bisect_left(names, start), len(names)))
        parts = itertools.takewhile(lambda name: name.startswith(start), following)
        skipped = start.rfind(".") + 1
        self.quantised[key] = {
            name[skipped:]: self.wide.pop(name) for name in parts if name in self.wide and not name.endswith("bias")
        }

    def __contains__(self, key: str) -> bool:
        return key in self.quantised or key in self.wide

    def names_of(self, key: str) -> list[str]:
        return [self.wide[key]] if key in self.wide else list(self.quantised[key].values())

    def read(self, key: str) -> Tensor | Scaled:
        if key in self.wide:
            return self.tensors[self.wide[key]]
        parts = {part: self.tensors[name] for part, name in self.quantised[key].items()}
        try:
            return Scaled.from_checkpoint(parts, self._config_for(key.removesuffix(".weight")))
        except (TypeError, ValueError) as refusal:
            raise type(refusal)(f"{self.call}: {key}: {str(refusal).removeprefix('from_checkpoint: ')}") from None

    def _config_for(self, layer: str) -> Any:
        """A layer's tensors may fit several schemes of compressed-tensors, so one that names the layer stands alone."""
        groups = self.config.get("config_groups") if isinstance(self.config, dict) else None
        for name, group in groups.items() if isinstance(groups, dict) else ():
            if isinstance(group, dict) and layer in (group.get("targets") or ()):
                return self.config | {"config_groups": {name: group}}
        return self.config

    def keys_of(self, name: str, module: nn.Module) -> list[str]:
        """The weights of a layer or of experts, if the checkpoint has them all in a form that is read here."""
        if weight_of(module) is not None:
            key = f"{name}.weight"
            return [key] if key in self and not self.renaming.operations(key) else []
        if not is_wide_experts(module):
            return []
        found = [self._keys_of_stack(f"{name}.{projection}") for projection in projections(module)]
        return [*found[0], *found[1]] if all(found) else []

    def _keys_of_stack(self, stack: str) -> list[str]:
        if stack in self._slots:
            return list(self._slots[stack].values())
        keys = [key for key in (stack, f"{stack}.weight") if key in self]
        return keys if self.renaming.operations(stack) in ([], ["Transpose"]) else []

    def layer_weight(self, name: str, layer: nn.Module) -> Tensor | Scaled:
        """As [N, K]. A checkpoint transposes the weight of a `Conv1D` only while it is wide."""
        key, needed = f"{name}.weight", weight_of(layer)
        assert needed is not None
        if key in self.quantised:
            return self._read_as(key, needed.shape)
        weight = self._read_as(key, layer.weight.shape)
        return weight if isinstance(layer, nn.Linear) else weight.T

    def experts(self, name: str, module: nn.Module, projection: str) -> Iterator[Sequence[Tensor | Scaled]]:
        """Each expert's [N, K] matrices."""
        stack, held = f"{name}.{projection}", getattr(module, projection)
        count, rows, depth = shape = oriented(module, held).shape
        if stack in self._slots:
            slots, places = self._slots[stack], matrix_count(module, projection)
            if odd := sorted(slots.keys() ^ set(itertools.product(range(count), range(places)))):
                fault = f"has {slots[odd[0]]}" if odd[0] in slots else f"lacks a matrix of expert {odd[0][0]}"
                raise ValueError(f"{self.call}: the checkpoint {fault}, but {stack} has {count} experts")
            for expert in range(count):
                yield [self._read_as(slots[expert, place], (rows // places, depth)) for place in range(places)]
            return

        key = stack if stack in self else f"{stack}.weight"
        whole = self.read(key)
        # A stack that has the parameter's name has its order of axes too, unless the shapes say otherwise.
        if key == stack and (key in self.wide or projection in self.quantised[key]):
            turns = (tuple(whole.shape) != tuple(held.shape)) != module.is_transposed
            whole = whole if not turns or len(whole.shape) != 3 else whole.T if isinstance(whole, Scaled) else whole.mT
        self._require_shape(key, whole, shape)
        if isinstance(whole, Scaled):
            yield from ([mapped(whole[expert], Tensor.contiguous)] for expert in range(count))
        else:
            yield from matrices_of(module, projection, oriented(module, whole))

    def _read_as(self, key: str, shape: Sequence[int]) -> Tensor | Scaled:
        weight = self.read(key)
        self._require_shape(key, weight, shape)
        return weight

    def _require_shape(self, key: str, weight: Tensor | Scaled, shape: Sequence[int]) -> None:
        if tuple(weight.shape) != tuple(shape):
            raise ValueError(f"{self.call}: {key} is {tuple(weight.shape)}, but the model needs {tuple(shape)}")
