"""How transformers names a model's tensors in its checkpoints, which is often not as the model does."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch import nn


class Slot(NamedTuple):
    """Where a checkpoint's matrix goes in a stack of experts. The gate is at place 0, and the up at 1."""

    stack: str
    expert: int
    place: int


class Renaming:
    """For a model that is not transformers', it changes nothing."""

    def __init__(self, model: nn.Module) -> None:
        self._renamings: list[Any] = []
        self._converters: list[Any] = []
        self._base = ""
        self._keys: set[str] = set()
        loading = sys.modules.get("transformers.core_model_loading")
        base = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)
        if loading is not None and base is not None and isinstance(model, base):
            from transformers.conversion_mapping import get_model_conversion_mapping

            for rule in get_model_conversion_mapping(model):
                (self._converters if isinstance(rule, loading.WeightConverter) else self._renamings).append(rule)
            self._base, self._keys = f"{model.base_model_prefix}.", set(model.state_dict())
        self._owners = {key.rpartition(".")[0] for key in self._keys}

    def own_names(self, call: str, keys: Iterable[str]) -> dict[str, str]:
        """A checkpoint's names, by the model's. Those of scales and of single experts follow their modules'."""
        names: dict[str, str] = {}
        for key in keys:
            if (other := names.setdefault(self._own_name(key), key)) != key:
                raise ValueError(f"{call}: the checkpoint has both {other} and {key}, but they name the same tensor")
        return names

    def _own_name(self, key: str) -> str:
        renamed = key
        for rule in self._renamings:
            renamed = rule.rename_source_key(renamed)[0]
        # A checkpoint may be of the model with or without its head, and may already have the model's names.
        names = [renamed, self._base + renamed, renamed.removeprefix(self._base), key]
        fitting = [name for name in names if name in self._keys]
        for depth in (1, 2, 3):
            fitting += [name for name in names if name.rsplit(".", depth)[0] in self._owners]
        return fitting[0] if fitting else renamed

    def _converted(self, key: str) -> tuple[Any, str, str] | None:
        for rule in self._converters:
            target, pattern = rule.rename_source_key(key)
            if pattern is not None and (target in self._keys or key not in self._keys):
                return rule, target, pattern
        return None

    def operations(self, key: str) -> list[str]:
        """What transformers does to the values of this tensor as it loads them, by the names of its classes."""
        found = self._converted(key)
        return [] if found is None else [type(operation).__name__ for operation in found[0].operations]

    def slot(self, key: str) -> Slot | None:
        found, numbers = self._converted(key), re.findall(r"(?<=\.)\d+(?=\.)", key)
        if found is None or not numbers or not _only_stacks(found[0]):
            return None
        rule, target, pattern = found
        return Slot(target, int(numbers[-1]), rule.source_patterns.index(pattern))

    def key_of(self, slot: Slot) -> str | None:
        """The inverse of `slot`, if this model's checkpoints hold their experts one by one."""
        for rule in filter(_only_stacks, self._converters):
            target, *sources = (re.sub(r"[\\^$]", "", each) for each in rule.target_patterns + rule.source_patterns)
            if slot.stack.endswith(target) and slot.place < len(sources):
                key = slot.stack.removesuffix(target) + sources[slot.place].replace("*", str(slot.expert))
                if self.slot(key) == slot:
                    return key
        return None

    def regrouped(self, keys: list[str]) -> list[str]:
        """Those whose values transformers would cut up, join or permute to save them in a checkpoint's own form."""
        rules = [rule.reverse_transform() for rule in self._converters]
        return [key for key in keys if any(rule.rename_source_key(key)[1] is not None for rule in rules)]


def _only_stacks(rule: Any) -> bool:
    steps = [(type(operation).__name__, getattr(operation, "dim", None)) for operation in rule.operations]
    return steps in ([("MergeModulelist", 0)], [("MergeModulelist", 0), ("Concatenate", 1)])
