"""The FP8 linear layer, and how it loads checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from estoc._checkpoint import warn_of_unused
from estoc._ops.quantize import quantize
from estoc._results import ROW_BLOCK
from estoc._scaled import Operand, Scaled, checked_pair
from estoc._torch_operands import require_plain_form, split
from estoc.torch._checkpoint import FP8_DTYPES, StoredWeights, aligned, scale_values, scales_shape
from estoc.torch._eager import Fp8Weight
from estoc.torch._functional import WEIGHT_BLOCK, check_backward, linear
from estoc.torch._layer import Layer, as_parameter
from estoc.torch._sharded import is_distributed


class Linear(Layer):
    """`nn.Linear` in block-scaled FP8.

    Its `weight` is an FP8 buffer beside `weight_scale_inv`, as in a checkpoint; `to(dtype)` leaves both alone. If it is
    `trainable`, the weight is an ordinary parameter instead, and is quantised on each call. `backward` is as for
    `linear`.
    """

    weight_scale_inv: Tensor
    _scales_ending = "_scale_inv"
    _input_block = ROW_BLOCK
    _backward: str | None = None  # For layers that were pickled without it.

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
        backward: str | None = None,
    ) -> None:
        drawn = nn.Linear(in_features, out_features, bias, device, dtype)
        self._initialise(drawn.weight, drawn.bias, block, pow2, trainable, backward)

    @classmethod
    def from_weight(
        cls,
        weight: Tensor | Scaled,
        bias: Tensor | None = None,
        *,
        block: Sequence[int] = WEIGHT_BLOCK,
        pow2: bool = False,
        trainable: bool = False,
        backward: str | None = None,
    ) -> Linear:
        """A layer with this [N, K] weight. A `Scaled` is used as it is stored, and a tensor is quantised."""
        layer: Linear = cls.__new__(cls)
        layer._initialise(weight, bias, block, pow2, trainable, backward)
        return layer

    def _initialise(
        self,
        weight: Tensor | Scaled,
        bias: Tensor | None,
        block: Sequence[int],
        pow2: bool,
        trainable: bool,
        backward: str | None,
    ) -> None:
        check_backward("Linear", backward, trainable)
        require_plain_form(weight, "Linear: weight")
        self._begin(weight.shape, bias)
        self.block, self.origin = checked_pair(block, "Linear: block"), (0, 0)
        self.pow2, self.trainable, self._backward = pow2, trainable, backward
        if trainable:
            if isinstance(weight, Scaled):
                raise TypeError("Linear: weight is a Scaled, but a trainable layer needs a tensor; dequantize it")
            self.weight = as_parameter(weight)
        else:
            scaled = weight if isinstance(weight, Scaled) else quantize(aligned(weight), block, pow2=pow2)
            _check_scales(scaled)
            self.block, self.origin = scaled.block, scaled.origin
            self.register_buffer("weight", split(scaled)[0].detach())
            self.register_buffer("weight_scale_inv", scale_values(scaled.scales))
        self.register_parameter("bias", None if bias is None else as_parameter(bias))

    def _frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        return {} if self.trainable else {"weight": (self.out_features, self.in_features)}

    def _scaled_from(self, name: str, part: Callable[[str], Tensor]) -> Scaled:
        return Scaled(part("weight"), part("weight_scale_inv"), self.block, self.origin)

    def _eager_b(self) -> Fp8Weight | None:
        buffers, block, origin = self._buffers, self.block, self.origin
        data, scales = buffers.get("weight"), buffers.get("weight_scale_inv")
        if type(data) is not Tensor or type(scales) is not Tensor or data.dtype is not torch.float8_e4m3fn:
            return None
        if self.pow2 or block[1] < ROW_BLOCK[1] or origin[1] or data.is_meta:
            return None  # The input is then quantised in another way, or the call is refused.
        return data, scales, block, origin

    def _product(self, x: Tensor, weight: Operand, bias: Tensor | None, out_dtype: torch.dtype | None) -> Tensor:
        return linear(x, weight, bias, block=self.block, pow2=self.pow2, out_dtype=out_dtype, backward=self._backward)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}, block={self.block}, trainable={self.trainable}"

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
        own = self._dtype_of("weight")
        if given in FP8_DTYPES and (given != own or scales not in state_dict):
            errors.append(f"{weight} is {given}, but FP8 needs {scales}, and the layer's type, {own}")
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
        if "weight_scale_inv" in self._shared or is_distributed(self.weight):
            return  # A sharded layer cannot take on another block.
        stored = StoredWeights(state, "Linear")
        # The blocks of a shard may start before its first element, which the rules of shapes do not know.
        is_own_form = scales in state and state[scales].shape == self.weight_scale_inv.shape
        if is_own_form and self.origin != (0, 0):
            return
        scaled = stored.take(prefix.removesuffix("."), self.weight.shape, self.block)
        if scaled is None:
            return
        state[weight], state[scales] = split(scaled)[0], scaled.scales
        is_own_type = state[weight].dtype == self._dtype_of("weight")
        if is_own_type and (scaled.block, scaled.origin) != (self.block, self.origin):
            self.block, self.origin = scaled.block, scaled.origin
            self.weight_scale_inv = self.weight_scale_inv.new_empty(scaled.scales.shape)
        warn_of_unused("Linear", stored.unused)


def _check_scales(weight: Scaled) -> None:
    if min(weight.block) < 1:
        raise ValueError(f"Linear: block is {weight.block}, but its extents must be positive")
    needed = scales_shape(weight.shape, weight.block, weight.origin)
    if tuple(weight.scales.shape) != needed:
        raise ValueError(
            f"Linear: the scales are {tuple(weight.scales.shape)}, "
            f"but a {weight.shape} weight in {weight.block} blocks needs {needed}"
        )
