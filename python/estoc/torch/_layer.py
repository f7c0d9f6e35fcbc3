"""The part of `nn.Linear`'s protocol that the FP8 and the narrow layer share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from estoc._scaled import Operand, Scaled
from estoc.torch._adapters import WeightCopy, refuse_write
from estoc.torch._checkpoint import aligned
from estoc.torch._eager import Weight, eager_product, is_eager
from estoc.torch._holder import Holder
from estoc.torch._sharded import is_distributed, sharded_product
from estoc.torch._wrappers import is_called_by_peft


class Layer(Holder, nn.Linear):
    """It is an `nn.Linear` because PEFT and PyTorch's tensor parallelism take nothing else."""

    trainable = False
    _is_adapted = False
    _input_block: tuple[int, int] | None = None  # In which `eager_product` rounds the input.
    _siblings: Callable[[], Any] | None = None  # A weak reference to the `Siblings` that it is one of.
    _place = 0  # Among those.

    def _begin(self, shape: Sequence[int], bias: Tensor | None) -> None:
        nn.Module.__init__(self)
        if len(shape) != 2 or (bias is not None and tuple(bias.shape) != tuple(shape)[:1]):
            shapes = f"weight is {tuple(shape)} and bias is {None if bias is None else tuple(bias.shape)}"
            raise ValueError(f"{type(self).__name__}: {shapes}, but they must be [N, K] and [N]")
        self.out_features, self.in_features = map(int, shape)

    def _product(self, x: Tensor, weight: Operand, bias: Tensor | None, out_dtype: torch.dtype | None) -> Tensor:
        raise NotImplementedError

    def _operand(self) -> Operand:
        """The weight in the form that is multiplied fastest."""
        return self.operand()

    def _eager_b(self) -> Weight | None:
        """The weight as the [K, N] operand of `eager_product`, or None if the layer needs more than that does."""
        raise NotImplementedError

    def operand(self) -> Tensor | Scaled:
        """The [N, K] weight: a `Scaled`, unless the layer is trainable."""
        return self.weight if self.trainable else self._scaled_from("weight", self._part)

    def forward(self, x: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
        group = None if self._siblings is None else self._siblings()
        return self._alone(x, out_dtype) if group is None or out_dtype is not None else group.product(self, x)

    def _alone(self, x: Tensor, out_dtype: torch.dtype | None) -> Tensor:
        bias = self._bias()
        if is_eager(x, bias) and (b := self._eager_b()) is not None:
            y = eager_product(x, b, bias, (self.in_features, self.out_features), self._input_block, out_dtype)
            if y is not None:
                return y
        if is_distributed(self._parameters.get("weight")):
            return sharded_product(self, x, out_dtype)
        return self._product(x, self._operand(), bias, out_dtype)

    def _bias(self) -> Tensor | None:
        """A module's attributes are slow to look up. Pruning takes the bias out of the parameters."""
        if "bias" in self._parameters:
            return self._parameters["bias"]
        return self.bias

    def _group(self) -> Any:
        return None if self._siblings is None else self._siblings()

    def _arrange(self, changed: bool = False) -> None:
        if (group := self._group()) is not None:
            group.arrange(changed)

    def _share(self, name: str, carrier: torch.dtype) -> None:
        super()._share(name, carrier)
        Layer._arrange(self)

    def __getstate__(self) -> dict[str, Any]:
        """The siblings are copied with their parent, and then find their layers again."""
        return {name: value for name, value in super().__getstate__().items() if name != "_siblings"}

    def reset_parameters(self) -> None:
        """Draws new values in place, as `nn.Linear` does. A layer made on the meta device needs `to_empty` first."""
        if self.trainable:
            nn.Linear.reset_parameters(self)
        else:
            drawn = nn.Linear(self.in_features, self.out_features, self.bias is not None, self.weight.device)
            self.load_state_dict(drawn.state_dict())

    def __getattr__(self, name: str) -> Any:
        """PEFT takes `weight` for the layer's values, so it gets those, and not the codes."""
        if name != "weight" or self.trainable:
            return super().__getattr__(name)
        if torch.compiler.is_compiling():
            return self.operand().dequantize() if self._is_adapted else super().__getattr__(name)
        if is_called_by_peft() and not is_distributed(self._parameters.get(name)):
            self._is_adapted = True
            return self.operand().dequantize().as_subclass(WeightCopy)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "weight" or self.trainable or not is_called_by_peft():
            super().__setattr__(name, value)
        elif not isinstance(value, WeightCopy):  # Unloading an adapter gives a layer its own weight again.
            refuse_write()


def weight_of(layer: nn.Module) -> Tensor | None:
    """The [N, K] weight of an `nn.Linear` or a `Conv1D` of transformers. A subclass may do anything, so it has none."""
    kind = type(layer)
    if kind is nn.Linear:
        return layer.weight
    return layer.weight.T if kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.") else None


def as_parameter(tensor: Tensor) -> nn.Parameter:
    """An existing parameter is reused and not copied, so that an optimiser that holds it goes on working."""
    parameter = tensor if isinstance(tensor, nn.Parameter) else nn.Parameter(tensor.detach().contiguous())
    if (usable := aligned(parameter)) is not parameter:
        parameter.data = usable
    return parameter
