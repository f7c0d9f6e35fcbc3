"""Makes the quantised weights that layers hold: from a wide tensor, or by stacking those of single experts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc._dtypes import FP8
from estoc._ops.quantize import quantize
from estoc._scaled import Scaled, checked_pair
from estoc.torch._checkpoint import aligned, scale_values
from estoc.torch._functional import WEIGHT_BLOCK

BLOCKS = {
    "e4m3": WEIGHT_BLOCK,
    **dict.fromkeys(("u4", "s4", "u8", "s8"), (1, 128)),
    "mxfp4": (1, 32),
    "nvfp4": (1, 16),
}
"""The types that a model's weights can be quantised to, each with its usual block."""


class Recipe(NamedTuple):
    """How to quantise a weight."""

    dtype: str
    block: tuple[int, int]
    pow2: bool = False

    def quantised(self, weight: Tensor, **keywords: Any) -> Scaled:
        scaled = quantize(aligned(weight).detach(), self.block, self.dtype, pow2=self.pow2 or None, **keywords)
        if scaled.tensor_scale is not None:
            # A checkpoint holds the reciprocal, and only a number that is itself a reciprocal survives that exactly.
            scaled.tensor_scale.reciprocal_().reciprocal_()
        return scaled


def checked_recipe(call: str, weights: str, block: Sequence[int] | None, pow2: bool = False) -> Recipe:
    if not isinstance(weights, str) or weights not in BLOCKS:
        raise ValueError(f"{call}: weights is {weights!r}, but it must be one of {' '.join(BLOCKS)}")
    pair = BLOCKS[weights] if block is None else checked_pair(block, f"{call}: block")
    if weights.endswith("fp4") and pair != BLOCKS[weights]:
        raise ValueError(f"{call}: block is {pair}, but {weights} has blocks of {BLOCKS[weights]}")
    if weights not in FP8 and (pair[0] != 1 or pair[1] < 2):
        raise ValueError(f"{call}: block is {pair}, but for {weights} it must be (1, G), with G of at least 2")
    return Recipe(weights, pair, pow2)


def require_positive(call: str, block: Sequence[int] | None) -> None:
    if block and min(pair := checked_pair(block, f"{call}: block")) < 1:
        raise ValueError(f"{call}: block is {pair}, but its extents must be positive")


def type_name(weight: Scaled) -> str:
    """The type of its codes, or the FP4 format that they are in."""
    formats = {("e2m1", (1, 32), "e8m0"): "mxfp4", ("e2m1", (1, 16), "e4m3"): "nvfp4"}
    return formats.get((weight.dtype, weight.block, weight.scale_dtype), weight.dtype)


def rebuilt(weight: Scaled, **changes: Any) -> Scaled:
    """With other values for some of `Scaled`'s arguments."""
    names = "data scales block origin dtype zeros tensor_scale group_index scale_dtype shape zero_dtype"
    return Scaled(**{name: getattr(weight, name) for name in names.split()} | changes)


def mapped(weight: Scaled, function: Callable[[Tensor], Tensor]) -> Scaled:
    parts = {name: getattr(weight, name) for name in ("data", "scales", "zeros", "tensor_scale", "group_index")}
    return rebuilt(weight, **{name: function(part) for name, part in parts.items() if part is not None})


def moved(weight: Tensor | Scaled, device: torch.device | None, copy: bool = False) -> Tensor | Scaled:
    def move(tensor: Tensor) -> Tensor:
        return tensor.to(device=device, copy=copy)

    return mapped(weight, move) if isinstance(weight, Scaled) else move(weight)


def in_shorter_blocks(weight: Scaled, height: int) -> Scaled:
    """The same values in blocks of `height` rows, which must divide the present height and the origin."""
    if height == weight.block[0]:
        return weight
    rows = torch.arange(0, weight.shape[-2], height, device=weight.scales.device) + weight.origin[0]
    scales, zeros = (
        None if part is None else part[..., rows // weight.block[0], :] for part in (weight.scales, weight.zeros)
    )
    return rebuilt(weight, scales=scales, zeros=zeros, block=(height, weight.block[1]), origin=(0, weight.origin[1]))


def in_taller_blocks(weight: Scaled, height: int) -> Scaled:
    """Undoes `in_shorter_blocks` for a weight that has only scales, if they allow it."""
    step, remainder = divmod(height, weight.block[0])
    if step == 1 or remainder or weight.origin[0]:
        return weight
    taller = rebuilt(weight, scales=weight.scales[..., ::step, :], block=(height, weight.block[1]))
    return taller if torch.equal(in_shorter_blocks(taller, weight.block[0]).scales, weight.scales) else weight


def stacked(experts: Iterable[Sequence[Scaled]], count: int, subject: str) -> Scaled:
    """[E, N, K], from each expert's matrices, such as its gate and its up, which go one below the other.

    Each matrix's codes are dropped once they are in place, so `experts` may read them as it goes.
    """
    matrices: list[Scaled] = []
    for expert, pieces in enumerate(experts):
        for place, piece in enumerate(pieces):
            if not matrices:
                codes = piece.data.new_empty(count, len(pieces), *piece.data.shape)
                form = _form_of(piece)
            if _form_of(piece) != form:
                raise ValueError(f"{subject} has matrices of both {form} and {_form_of(piece)}, but they must be alike")
            held = rebuilt(piece, data=codes[expert, place].copy_(piece.data))
            # A block must not reach from one matrix into the next.
            height = piece.block[0] if len(pieces) == 1 else math.gcd(piece.block[0], piece.shape[0])
            matrices.append(in_shorter_blocks(held, height))

    def joined(parts: Iterable[Tensor]) -> Tensor:
        return torch.stack(list(parts)).unflatten(0, (count, -1)).flatten(1, 2)

    first = matrices[0]
    rows, depth = first.shape
    parts = {"data": codes.flatten(1, 2), "scales": joined(each.scales for each in matrices)}
    if first.dtype in FP8:
        parts |= {"scales": scale_values(parts["scales"]), "scale_dtype": None}  # The fastest kernels read only f32.
    if first.zeros is not None:
        parts["zeros"] = joined(each.zeros for each in matrices)
        parts["zero_dtype"] = first.zero_dtype if len({each.zero_dtype for each in matrices}) == 1 else None
    if first.tensor_scale is not None:
        parts["tensor_scale"] = joined(each.tensor_scale.reshape(-1, 1).expand(rows, 1) for each in matrices)
    if any(each.group_index is not None for each in matrices):
        parts["group_index"] = _shared_group_index(matrices, count, subject)
    return rebuilt(first, shape=(count, codes.shape[1] * rows, depth), **parts)


def _form_of(weight: Scaled) -> str:
    extras = "".join(f", with {name}" for name in ("zeros", "tensor_scale") if getattr(weight, name) is not None)
    return f"{weight.shape} {weight.dtype} in {weight.block} blocks of {weight.scale_dtype} scales{extras}"


def _shared_group_index(matrices: Sequence[Scaled], count: int, subject: str) -> Tensor:
    first = matrices[0]
    in_order = torch.arange(first.shape[1], dtype=torch.int32, device=first.data.device) // first.block[1]
    groups = torch.stack([in_order if each.group_index is None else each.group_index for each in matrices])
    groups = groups.unflatten(0, (count, -1))
    if not (groups == groups[:, :1]).all():
        raise ValueError(f"{subject} has an expert whose gate and up differ in g_idx, but one product serves both")
    return groups[:, 0].contiguous()
