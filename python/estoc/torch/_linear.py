"""The FP8 linear layer, and how it loads checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from estoc._checkpoint import warn_of_unused
from estoc._ops.quantize import quantize
from estoc._scaled import Scaled, checked_pair
from estoc._torch_operands import require_plain_form, split
from estoc.torch._checkpoint import FP8_DTYPES, StoredWeights, aligned, scale_values, scales_shape
from estoc.torch._functional import WEIGHT_BLOCK, linear


class Linear(nn.Module):
    """`nn.Linear` in block-scaled FP8.

    Its `weight` is an FP8 buffer beside `weight_scale_inv`, as in a checkpoint; `to(dtype)` leaves both alone. If it is
    `trainable`, the weight is an ordinary parameter instead, and is quantised on each call.
    """

    weight_scale_inv: Tensor
    _was_conv1d = False  # transformers expects the weight of such a layer transposed.

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        block: Sequence[int] = WEIGHT_BLOCK,
        pow2: bool = False,
        trainable: bool = False,
    ) -> None:
        drawn = nn.Linear(in_features, out_features, bias, device, dtype)
        self._initialise(drawn.weight, drawn.bias, block, pow2, trainable)

    @classmethod
    def from_weight(
        cls,
        weight: Tensor | Scaled,
        bias: Tensor | None = None,
        *,
        block: Sequence[int] = WEIGHT_BLOCK,
        pow2: bool = False,
        trainable: bool = False,
    ) -> Linear:
        """A layer with this [N, K] weight. A `Scaled` is used as it is stored, and a tensor is quantised."""
        layer: Linear = cls.__new__(cls)
        layer._initialise(weight, bias, block, pow2, trainable)
        return layer

    def _initialise(
        self, weight: Tensor | Scaled, bias: Tensor | None, block: Sequence[int], pow2: bool, trainable: bool
    ) -> None:
        super().__init__()
        require_plain_form(weight, "Linear: weight")
        if len(weight.shape) != 2 or (bias is not None and tuple(bias.shape) != tuple(weight.shape)[:1]):
            shapes = f"weight is {tuple(weight.shape)} and bias is {None if bias is None else tuple(bias.shape)}"
            raise ValueError(f"Linear: {shapes}, but they must be [N, K] and [N]")
        self.out_features, self.in_features = map(int, weight.shape)
        self.block, self.origin = checked_pair(block, "Linear: block"), (0, 0)
        self.pow2, self.trainable = pow2, trainable
        if trainable:
            if isinstance(weight, Scaled):
                raise TypeError("Linear: weight is a Scaled, but a trainable layer needs a tensor; dequantize it")
            self.weight = _parameter(weight)
        else:
            scaled = weight if isinstance(weight, Scaled) else quantize(aligned(weight), block, pow2=pow2)
            _check_scales(scaled)
            self.block, self.origin = scaled.block, scaled.origin
            self.register_buffer("weight", split(scaled)[0].detach())
            self.register_buffer("weight_scale_inv", scale_values(scaled.scales))
        self.register_parameter("bias", None if bias is None else _parameter(bias))

    def reset_parameters(self) -> None:
        """Draws new values in place, as `nn.Linear` does. A layer made on the meta device needs `to_empty` first."""
        if self.trainable:
            nn.Linear.reset_parameters(self)
        else:
            drawn = nn.Linear(self.in_features, self.out_features, self.bias is not None, self.weight.device)
            self.load_state_dict(drawn.state_dict())

    def operand(self) -> Tensor | Scaled:
        """The weight as `linear` takes it: a `Scaled`, unless the layer is trainable."""
        return self.weight if self.trainable else Scaled(self.weight, self.weight_scale_inv, self.block, self.origin)

    def forward(self, x: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
        return linear(x, self.operand(), self.bias, block=self.block, pow2=self.pow2, out_dtype=out_dtype)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, block={self.block}, trainable={self.trainable}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def keeping_buffer_types(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            is_buffer = any(tensor is buffer for buffer in self.buffers(recurse=False))
            return tensor.to(result.device) if is_buffer and result.dtype != tensor.dtype else result

        return super()._apply(keeping_buffer_types, recurse)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *others: Any) -> None:
        weight, scales = prefix + "weight", prefix + "weight_scale_inv"
        *_, errors = others
        try:
            self._adopt_scales(state_dict, prefix)
        except (TypeError, ValueError) as refusal:
            errors.append(str(refusal))
            return
        # A plain copy would round a wide weight to FP8 with no scales, and would read e8m0 bytes as whole numbers.
        given = state_dict[weight].dtype if weight in state_dict else None
        if given in FP8_DTYPES and (given != self.weight.dtype or scales not in state_dict):
            errors.append(f"{weight} is {given}, but FP8 needs {scales}, and the layer's type, {self.weight.dtype}")
            return
        if scales in state_dict:
            state_dict[scales] = scale_values(state_dict[scales])
        elif given is not None and not self.trainable:
            scaled = quantize(aligned(state_dict[weight]), self.block, origin=self.origin, pow2=self.pow2)
            state_dict[weight], state_dict[scales] = scaled.data, scale_values(scaled.scales)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _adopt_scales(self, state: dict[str, Tensor], prefix: str) -> None:
        """Gives a producer's tensors this layer's names, and gives this layer their block."""
        weight, scales = prefix + "weight", prefix + "weight_scale_inv"
        if self.trainable or (scales in state and (weight not in state or state[weight].dtype not in FP8_DTYPES)):
            return
        stored = StoredWeights(state, "Linear")
        # The blocks of a shard may start before its first element, which the rules of shapes do not know.
        is_own_form = scales in state and state[scales].shape == self.weight_scale_inv.shape
        if is_own_form and self.origin != (0, 0):
            return
        scaled = stored.take(prefix.removesuffix("."), self.weight.shape, self.block)
        if scaled is None:
            return
        state[weight], state[scales] = split(scaled)[0], scaled.scales
        if state[weight].dtype == self.weight.dtype and (scaled.block, scaled.origin) != (self.block, self.origin):
            self.block, self.origin = scaled.block, scaled.origin
            self.weight_scale_inv = self.weight_scale_inv.new_empty(scaled.scales.shape)
        warn_of_unused("Linear", stored.unused)


def weight_of(layer: nn.Module) -> Tensor | None:
    """The [N, K] weight of an `nn.Linear` or a `Conv1D` of transformers. A subclass may do anything, so it has none."""
    kind = type(layer)
    if kind is nn.Linear:
        return layer.weight
    return layer.weight.T if kind.__name__ == "Conv1D" and kind.__module__.startswith("transformers.") else None


def _check_scales(weight: Scaled) -> None:
    if min(weight.block) < 1:
        raise ValueError(f"Linear: block is {weight.block}, but its extents must be positive")
    needed = scales_shape(weight.shape, weight.block, weight.origin)
    if tuple(weight.scales.shape) != needed:
        raise ValueError(
            f"Linear: the scales are {tuple(weight.scales.shape)}, "
            f"but a {weight.shape} weight in {weight.block} blocks needs {needed}"
        )


def _parameter(tensor: Tensor) -> nn.Parameter:
    """An existing parameter is reused and not copied, so that an optimiser that holds it goes on working."""
    parameter = tensor if isinstance(tensor, nn.Parameter) else nn.Parameter(tensor.detach().contiguous())
    if (usable := aligned(parameter)) is not parameter:
        parameter.data = usable
    return parameter
