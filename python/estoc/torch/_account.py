"""What a conversion replaced and what it left: the report, and the warning if it left most of the model."""

from __future__ import annotations

import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

from torch import Tensor, nn

from estoc._frameworks import shown
from estoc.torch._conv_layers import is_own_convolution
from estoc.torch._holder import Holder
from estoc.torch._layer import weight_of
from estoc.torch._linear import Linear
from estoc.torch._mlp import GatedMLP
from estoc.torch._siblings import joined_names
from estoc.torch._stacked import is_wide_experts
from estoc.torch._weights import type_name


def check_report(call: str, report: object) -> None:
    if report is not None and not isinstance(report, MutableMapping):
        raise TypeError(f"{call}: report is {shown(report)}, but it must be a dict, which the call fills")


class Account:
    """It is made from the model as it is before any module is replaced, so that a warning can stop the conversion."""

    def __init__(
        self,
        model: nn.Module,
        replacements: Mapping[nn.Module, nn.Module],
        reasons: Mapping[nn.Module, str],
        only_stored: bool,
        swapped: Collection[nn.Module] = (),
    ) -> None:
        """`only_stored` says that a layer is replaced only if a checkpoint has it quantised. `swapped` are the
        convolutions that will run on estoc."""
        self.replaced: dict[str, str] = {}
        self.left: dict[str, str] = {}
        self.converted = 0
        self._sizes: Counter[tuple[str, str]] = Counter()
        seen: set[int] = set()
        for prefix, module in model.named_modules():
            new = replacements.get(module, module)
            if isinstance(new, Holder):
                trained = (new.weight.shape,) if getattr(new, "trainable", False) else ()
                self.converted += sum(map(math.prod, (*new._frozen_shapes().values(), *trained)))
                if new is module:
                    self.left[prefix] = "already converted"
                else:
                    self.replaced[prefix] = described(new)
                continue
            if module in swapped or is_own_convolution(module):
                self.converted += sum(each.numel() for each in module.parameters(False) if id(each) not in seen)
                seen.update(map(id, module.parameters(False)))
                if module in swapped:
                    self.replaced[prefix] = f"estoc.torch.{type(module).__name__}"
                else:
                    self.left[prefix] = "already converted"
                continue
            for name, parameter in module.named_parameters(prefix, recurse=False):
                reason = reasons.get(module) or _why_left(module, name, parameter, only_stored)
                self.left.setdefault(prefix, reason)
                if id(parameter) not in seen:
                    seen.add(id(parameter))
                    self._sizes[re.sub(r"\b\d+\b", "*", name), reason] += parameter.numel()
        self.total = self.converted + self._sizes.total()

    def warn_of_rest(self, call: str, advice: str = "") -> None:
        if self.converted and 2 * self.converted >= self.total:
            return
        message = "nothing is converted"
        if self.converted:
            message = f"only {self.converted / self.total:.1%} of the parameters are converted"
        largest = [
            f"{name} ({size / self.total:.1%}, {why})" for (name, why), size in self._sizes.most_common(3) if size
        ]
        if largest:
            message += f"; the largest left are {', '.join(largest)}"
        warnings.warn(f"{call}: {message}{advice}", stacklevel=3)

    def fill(self, report: MutableMapping[str, Any] | None, result: nn.Module, share_inputs: bool) -> None:
        if report is not None:
            fused = [name for name, module in result.named_modules() if isinstance(module, GatedMLP)]
            report.update(replaced=self.replaced, fused=fused, left=self.left, share=self.converted / (self.total or 1))
            if share_inputs:
                report["shared"] = joined_names(result)


def described(module: Holder) -> str:
    if isinstance(module, Linear) and module.trainable:
        return f"e4m3 in {module.block[0]}x{module.block[1]} blocks, trainable"
    weights = [module._scaled_from(name, module._part) for name in module._frozen_shapes()]
    return " and ".join(dict.fromkeys(f"{type_name(w)} in {w.block[0]}x{w.block[1]} blocks" for w in weights))


def _why_left(module: nn.Module, name: str, parameter: Tensor, only_stored: bool) -> str:
    if only_stored and (weight_of(module) is not None or is_wide_experts(module)):
        return "no scales in the checkpoint"
    if isinstance(module, nn.Linear):
        return f"{type(module).__name__} is a subclass of nn.Linear"
    if parameter.ndim == 3 and "expert" in name:
        return "stacked experts are not linear layers"
    return f"{type(module).__name__} is not a linear layer"
