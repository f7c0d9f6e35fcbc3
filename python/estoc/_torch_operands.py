"""How an operand travels through a PyTorch op, which takes only tensors, numbers and strings.

In the plain form, an array `x` is `x`, `x_scales` and `x_blocks`, which holds its block and then its origin. The narrow
form adds what a 4-bit `Scaled`, one with more parts or a `Prepacked` needs, and passes each as it is stored.
All that is constant shares the string `x_form`, since an op may have only 64 arguments. For a `Prepacked`, `x_blocks`
holds the shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from estoc._dtypes import FP8, FRAMEWORK_NAMES
from estoc._parts import Extra
from estoc._prepacked import Packed, Prepacked
from estoc._scaled import Composite, Operand, Scaled, Stored, unchecked


class Form(NamedTuple):
    """Each argument's name is the operand's, with one of these endings."""

    tensors: tuple[str, ...]
    others: dict[str, str]  # With their types in a schema.
    split: Callable[[Operand], Sequence[Any]]
    joined: Callable[..., Operand]


def is_narrow(operand: Operand) -> bool:
    return isinstance(operand, Composite) and operand._stored.extra is not None


def require_plain_form(operand: Operand, subject: str) -> None:
    if is_narrow(operand):
        raise TypeError(
            f"{subject} is {operand!r}, but here it must be a tensor, or 8-bit codes with only scales; "
            "estoc.gemm takes any quantised weight"
        )


def _pairs(blocks: Sequence[int] | None) -> tuple[tuple[int, int], tuple[int, int]]:
    if blocks is None or len(blocks) != 4:
        raise ValueError(f"an operand has scales and blocks of {blocks}, but those must be its block and its origin")
    return (blocks[0], blocks[1]), (blocks[2], blocks[3])


def joined(data: Tensor, scales: Tensor | None, blocks: Sequence[int] | None) -> Tensor | Scaled:
    return data if scales is None else Scaled(data, scales, *_pairs(blocks))


def split(operand: Operand) -> tuple[Tensor, Tensor | None, list[int] | None]:
    if not isinstance(operand, Scaled):
        return operand, None, None
    data = operand.data
    if operand.dtype in FP8 and data.dtype == torch.uint8:
        data = data.view(getattr(torch, FRAMEWORK_NAMES[operand.dtype]))
    return data, operand.scales, [*operand.block, *operand.origin]


def _joined_narrow(
    data: Tensor,
    scales: Tensor | None,
    zeros: Tensor | None,
    tensor_scale: Tensor | None,
    group_index: Tensor | None,
    blocks: Sequence[int] | None,
    form: str | None,
) -> Operand:
    if form is None:
        return joined(data, scales, blocks)
    kind, codes, transposed, rest = form.split(" ", 3)
    if kind != "scaled":
        return Prepacked(Packed(data, rest, transposed == "True", codes, tuple(blocks or ()), kind == "prepacked"))
    scale_type, odd = rest.split(" ")
    extra = Extra(zeros, tensor_scale, group_index, scale_type, odd == "True")
    return unchecked(Stored(data, scales, *_pairs(blocks), codes, transposed == "True", extra))


def _split_narrow(operand: Operand) -> Sequence[Any]:
    if not is_narrow(operand):
        data, scales, blocks = split(operand)
        return data, scales, None, None, None, blocks, None
    if isinstance(operand, Prepacked):
        data, layout, transposed, codes, shape, has_scales, _ = operand._stored
        kind = "prepacked" if has_scales else "unscaled"
        return data, None, None, None, None, list(shape), f"{kind} {codes} {transposed} {layout}"
    data, scales, block, origin, codes, transposed, extra = operand._stored
    form = f"scaled {codes} {transposed} {extra.scale_dtype} {extra.odd}"
    return data, scales, extra.zeros, extra.tensor_scale, extra.group_index, [*block, *origin], form


BARE = Form(("",), {}, lambda operand: (operand,), lambda tensor: tensor)
PLAIN = Form(("", "_scales"), {"_blocks": "SymInt[]"}, split, joined)
NARROW = Form(
    (*PLAIN.tensors, "_zeros", "_tensor_scale", "_group_index"),
    PLAIN.others | {"_form": "str"},
    _split_narrow,
    _joined_narrow,
)
