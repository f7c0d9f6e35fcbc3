"""The linear layer for weights of 4 and 8 bits."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from estoc._frameworks import shown
from estoc._ops.gemm import gemm
from estoc._ops.wide import transposed
from estoc._scaled import Operand, Scaled
from estoc.torch._autocast import result_dtype
from estoc.torch._eager import eager_product, is_eager
from estoc.torch._functional import as_rows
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

    def _eager_b(self) -> Operand | None:
        return transposed(self._fastest("weight")) if type(self._buffers.get("weight")) is Tensor else None

    def _product(self, x: Tensor, weight: Operand, bias: Tensor | None, out_dtype: torch.dtype | None) -> Tensor:
        if is_eager(x, bias):  # A shard comes here, and the op for narrow operands takes the host ten times as long.
            y = eager_product(x, transposed(weight), bias, (weight.shape[1], weight.shape[0]), None, out_dtype)
            if y is not None:
                return y
        rows = as_rows(x, weight.shape, "NarrowLinear")
        dtype = result_dtype(x)
        y = gemm(rows.to(dtype), transposed(weight), bias=bias, out_dtype=out_dtype or dtype)
        return y if x is rows else y.view(*x.shape[:-1], weight.shape[0])

    def extra_repr(self) -> str:
        recipe = self._forms["weight"].recipe
        return f"{super().extra_repr()}, weights={recipe.dtype!r}, block={recipe.block}"
