"""An operation's gradient under PyTorch's autograd, and a way to record a call that needs no custom op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from estoc._keywords import Keywords
from estoc._operation import Formulas, Operation


def gradient_of(formulas: Formulas, name: str, tensor: Tensor) -> Tensor | None:
    """In the tensor's own shape and type. An FP8 operand is a constant."""
    if name not in formulas or tensor.element_size() == 1:
        return None
    whole = formulas[name]().sum_to_size(tensor.shape)
    return (whole.real if whole.is_complex() and not tensor.is_complex() else whole).to(tensor.dtype)


def _named(operation: Operation, tensors: Sequence[Any], keywords: Keywords) -> tuple[list[Any], Keywords]:
    count = len(operation.operands)
    return list(tensors[:count]), keywords | dict(zip(operation.tensors, tensors[count:], strict=True))


class Call(torch.autograd.Function):
    """Its tensors are the operands, and then a value or None for each tensor keyword."""

    @staticmethod
    def forward(ctx: Any, operation: Operation, keywords: Keywords, *tensors: Tensor | None) -> Tensor:
        ctx.save_for_backward(*tensors)
        ctx.operation, ctx.keywords = operation, keywords
        return operation.compute(*_named(operation, tensors, keywords))[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        operation, tensors = ctx.operation, ctx.saved_tensors
        operands, keywords = _named(operation, tensors, ctx.keywords)
        formulas = operation.gradient.formulas([grad], operands, [], keywords)
        wanted = zip((*operation.operands, *operation.tensors), tensors, ctx.needs_input_grad[2:], strict=True)
        return None, None, *[gradient_of(formulas, name, each) if needed else None for name, each, needed in wanted]


def run_recorded(operation: Operation, operands: Sequence[Any], keywords: Keywords) -> list[Tensor] | None:
    """The results of a call that only autograd must see, or None for arguments that its op would refuse."""
    constants = dict(keywords)
    tensors = [*operands, *[constants.pop(name, None) for name in operation.tensors]]
    if keywords.get("workspace") is not None or keywords.get("tuning") is not None:
        return None
    if not all(each is None or isinstance(each, Tensor) for each in tensors):
        return None
    return [Call.apply(operation, constants, *tensors)]
