"""The linear layer for weights of 4 and 8 bits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from estoc._autograd import needs_torch_op
from estoc._frameworks import shown
from estoc._ops.gemm import gemm
from estoc._ops.wide import transposed, widened
from estoc._scaled import Operand, Scaled
from estoc.torch._functional import as_rows, result_dtype
from estoc.torch._layer import Layer, as_parameter
from estoc.torch._parts import PartsHolder
from estoc.torch._weights import checked_recipe


class NarrowLinear(PartsHolder, Layer):
    """`nn.Linear` with a frozen weight of narrow codes. Its input is not rounded.

    `weight` holds the codes, beside `weight_scale` and whichever of `weight_zero_point`, `weight_scale_2` (the tensor
    scale) and `weight_g_idx` it needs. `to(dtype)` leaves them all alone.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        weights: str = "u4",
        block: Sequence[int] | None = None,
    ) -> None:
        recipe = checked_recipe("NarrowLinear", weights, block)
        drawn = nn.Linear(in_features, out_features, bias, device, dtype)
        self._initialise(recipe.quantised(drawn.weight), drawn.bias, drawn.weight.dtype)

    @classmethod
    def from_weight(cls, weight: Scaled, bias: Tensor | None = None) -> NarrowLinear:
        """A layer with this [N, K] weight, from `quantize` or `Scaled.from_checkpoint`."""
        if not isinstance(weight, Scaled) or not isinstance(weight.data, Tensor):
            raise TypeError(f"NarrowLinear: weight is {shown(weight)}, but it must be a Scaled of tensors")
        layer: NarrowLinear = cls.__new__(cls)
        layer._initialise(weight, bias, torch.bfloat16 if bias is None else bias.dtype)
        return layer

    def _initialise(self, weight: Scaled, bias: Tensor | None, a_dtype: torch.dtype) -> None:
        self._begin(weight.shape, bias)
        self._hold({"weight": weight}, a_dtype)
        self.register_parameter("bias", None if bias is None else as_parameter(bias))

    def _operand(self) -> Operand:
        return self._fastest("weight")

    def _product(self, x: Tensor, weight: Operand, bias: Tensor | None, out_dtype: torch.dtype | None) -> Tensor:
        rows = as_rows(x, weight.shape, "NarrowLinear")
        dtype = result_dtype(x)
        arguments = rows.to(dtype), weight, bias, out_dtype or dtype
        is_eager_with_gradient = needs_torch_op(arguments[:3], True) and not needs_torch_op(arguments[:3], False)
        y = _EagerProduct.apply(*arguments) if is_eager_with_gradient else _product(*arguments)
        return y if x is rows else y.view(*x.shape[:-1], weight.shape[0])

    def extra_repr(self) -> str:
        recipe = self._forms["weight"].recipe
        return f"{super().extra_repr()}, weights={recipe.dtype!r}, block={recipe.block}"


def _product(x: Tensor, weight: Operand, bias: Tensor | None, out_dtype: torch.dtype) -> Tensor:
    return gemm(x, transposed(weight), bias=bias, out_dtype=out_dtype)


class _EagerProduct(torch.autograd.Function):
    """For a call that only autograd must see. The op for narrow operands takes the host ten times as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Operand, bias: Tensor | None, out_dtype: torch.dtype) -> Tensor:
        ctx.weight, ctx.x_dtype = weight, x.dtype
        return _product(x, weight, bias, out_dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, None, Tensor | None, None]:
        wants_x, _, wants_bias, _ = ctx.needs_input_grad
        grad_x = gemm(grad.to(ctx.x_dtype), widened(ctx.weight, ctx.x_dtype)) if wants_x else None
        return grad_x, None, grad.sum(0, dtype=torch.float32) if wants_bias else None, None
