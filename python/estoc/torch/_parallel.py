"""Tensor-parallel FP8 layers on `torch.distributed`.

Every rank makes its layer from the same whole one, and keeps a copy of its own shard. Shards are as even as they can
be, so they may start and end inside blocks of scales. The whole layer's FP8 values and scales are used unchanged.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from estoc._scaled import Scaled
from estoc.torch._autocast import result_dtype
from estoc.torch._layer import weight_of
from estoc.torch._linear import Linear


class ColumnParallelLinear(nn.Module):
    """Each rank has all of the input, and computes its share of the output features; with `gather_output`, gets all."""

    def __init__(
        self, layer: nn.Module, group: distributed.ProcessGroup | None = None, *, gather_output: bool = False
    ) -> None:
        super().__init__()
        whole = _as_linear(layer, "ColumnParallelLinear")
        self.in_features, self.out_features = whole.in_features, whole.out_features
        self.group, self.gather_output = group, gather_output
        self.features = _shares(whole.out_features, group)[distributed.get_rank(group)]
        bias = None if whole.bias is None else _copy(whole.bias, self.features)
        self.shard = _shard(whole, (self.features, slice(None)), bias)

    def forward(self, x: Tensor) -> Tensor:
        y = self.shard(_Replicate.apply(x, self.group))
        return _Gather.apply(y, self.out_features, self.group) if self.gather_output else y


class RowParallelLinear(nn.Module):
    """Each rank multiplies its share of the input features, and gets the sum of all ranks' products.

    The input is that share, as `ColumnParallelLinear` leaves it, or else the whole if not `input_is_parallel`.
    """

    def __init__(
        self, layer: nn.Module, group: distributed.ProcessGroup | None = None, *, input_is_parallel: bool = True
    ) -> None:
        super().__init__()
        whole = _as_linear(layer, "RowParallelLinear")
        self.in_features, self.out_features = whole.in_features, whole.out_features
        self.group, self.input_is_parallel = group, input_is_parallel
        self.features = _shares(whole.in_features, group)[distributed.get_rank(group)]
        self.shard = _shard(whole, (slice(None), self.features), None)
        self.register_parameter("bias", None if whole.bias is None else _copy(whole.bias, slice(None)))

    def forward(self, x: Tensor) -> Tensor:
        if not self.input_is_parallel:
            if x.shape[-1] != self.in_features:
                raise ValueError(
                    f"RowParallelLinear: x has {x.shape[-1]} features, but the layer takes {self.in_features}"
                )
            x = _Replicate.apply(x, self.group)[..., self.features]
        # The partial results are added in f32, so the result is rounded once, as the whole layer's is.
        y = _Sum.apply(self.shard(x, out_dtype=torch.float32), self.group)
        return (y if self.bias is None else y + self.bias).to(result_dtype(x))


def _as_linear(layer: nn.Module, call: str) -> Linear:
    if isinstance(layer, Linear):
        return layer
    weight = weight_of(layer)
    if weight is None:
        raise TypeError(f"{call}: layer is a {type(layer).__name__}, but it must be a Linear, of estoc or of PyTorch")
    return Linear.from_weight(weight, layer.bias)


def _shares(features: int, group: distributed.ProcessGroup | None) -> list[slice]:
    ranks = distributed.get_world_size(group)
    return [slice(features * rank // ranks, features * (rank + 1) // ranks) for rank in range(ranks)]


def _copy(parameter: Tensor, index: slice | tuple[slice, slice]) -> nn.Parameter:
    return nn.Parameter(parameter.detach()[index].clone(memory_format=torch.contiguous_format), parameter.requires_grad)


def _shard(whole: Linear, index: tuple[slice, slice], bias: Tensor | None) -> Linear:
    weight = whole.operand()
    if isinstance(weight, Scaled):
        part = weight[index]
        weight = Scaled(
            part.data.clone(memory_format=torch.contiguous_format), part.scales.clone(), part.block, part.origin
        )
    else:
        weight = _copy(weight, index)
    return Linear.from_weight(
        weight, bias, block=whole.block, pow2=whole.pow2, trainable=whole.trainable, backward=whole._backward
    )


def _summed(x: Tensor, group: distributed.ProcessGroup | None) -> Tensor:
    total = x.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(total, group=group)
    return total


class _Replicate(torch.autograd.Function):
    """Marks a value that every rank holds and uses differently, so that its gradient is the sum of theirs."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, group: distributed.ProcessGroup | None) -> Tensor:
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _summed(grad, ctx.group), None


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: distributed.ProcessGroup | None) -> Tensor:
        return _summed(x, group)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return grad, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, features: int, group: distributed.ProcessGroup | None) -> Tensor:
        shares = _shares(features, group)
        ctx.own = shares[distributed.get_rank(group)]
        widths = [share.stop - share.start for share in shares]
        padded = functional.pad(x, (0, max(widths) - x.shape[-1])).contiguous()  # Collectives want equal sizes.
        parts = [torch.empty_like(padded) for _ in shares]
        distributed.all_gather(parts, padded, group=group)
        return torch.cat([part[..., :width] for part, width in zip(parts, widths, strict=True)], dim=-1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return grad[..., ctx.own], None, None
