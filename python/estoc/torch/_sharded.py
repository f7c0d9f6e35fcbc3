"""A layer's product when its weight is a DTensor, as `ColwiseParallel` and `RowwiseParallel` leave it.

Only the codes are sharded. The scales are replicated, so a shard may start and end inside a block.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from estoc._dtypes import PACKED
from estoc._scaled import Scaled, unchecked


def is_distributed(tensor: Tensor | None) -> bool:
    """Asks without importing `torch.distributed.tensor`, which is slow."""
    return tensor is not None and type(tensor) is not nn.Parameter and hasattr(tensor, "device_mesh")


def viewed(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The same bytes in another type. A DTensor's own `view` can give the shape that an earlier call had."""
    if not is_distributed(tensor):
        return tensor.view(dtype)
    whole = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta").view(dtype)
    local = tensor.to_local().view(dtype)
    return tensor.from_local(local, tensor.device_mesh, tensor.placements, shape=whole.shape, stride=whole.stride())


def sharded_product(layer: Any, x: Tensor, out_dtype: torch.dtype | None) -> Tensor:
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

    call, weight, bias = type(layer).__name__, layer._parameters["weight"], layer.bias
    mesh, last = weight.device_mesh, x.ndim - 1
    # For each placement of the weight: those of x, of x's gradient, of the result and of the bias.
    plans = {
        (Shard(0),): (Replicate(), Partial(), Shard(last), Shard(0)),
        (Shard(1),): (Shard(last), Shard(last), Partial(), None),
        (Replicate(),): (Replicate(),) * 4,
    }
    if tuple(weight.placements) not in plans:
        raise ValueError(f"{call}: weight is placed as {weight.placements}, but it must be on a mesh of one axis")
    if not isinstance(x, DTensor):
        raise TypeError(f"{call}: x is a plain tensor, but the weight is a DTensor, so it must be one too")
    of_x, of_gradient, of_y, of_bias = plans[tuple(weight.placements)]

    own_x = x.redistribute(mesh, [of_x]).to_local(grad_placements=[of_gradient])
    own_weight = weight.to_local() if layer.trainable else _own_part(layer, weight)
    if own_x.shape[-1] != own_weight.shape[1]:
        raise ValueError(
            f"{call}: this rank has {own_x.shape[-1]} of x's {x.shape[-1]} features, but {own_weight.shape[1]} of the "
            f"weight's {layer.in_features}; they must agree, and a shard must not split a byte of 4-bit codes"
        )
    own_bias = None if bias is None or of_bias is None else bias.redistribute(mesh, [of_bias]).to_local()
    y = layer._product(own_x, own_weight, own_bias, out_dtype)
    whole = torch.empty(*x.shape[:-1], layer.out_features, device="meta")
    y = DTensor.from_local(y, mesh, [of_y], shape=whole.shape, stride=whole.stride())
    return y if bias is None or of_bias is not None else y + bias.to(y.dtype)


def _own_part(layer: Any, weight: Any) -> Scaled:
    """The whole weight is sliced with a stand-in for its codes, which gives this rank's scales and its origin."""
    codes = layer._unwrapped("weight", weight.to_local())

    def part(name: str) -> Tensor:
        if name == "weight":
            return codes.new_empty(1, 1).expand(weight.shape)
        tensor = layer._part(name)
        return tensor.to_local() if is_distributed(tensor) else tensor

    whole = layer._scaled_from("weight", part)
    index = [slice(None), slice(None)]
    if weight.placements[0].is_shard():
        axis, mesh = weight.placements[0].dim, weight.device_mesh
        per_element = 2 if axis == 1 and whole.dtype in PACKED else 1
        share = -(-weight.shape[axis] // mesh.size()) * per_element
        index[axis] = slice(share * mesh.get_local_rank(), share * (mesh.get_local_rank() + 1))
    return unchecked(whole[index[0], index[1]]._stored._replace(data=codes))
