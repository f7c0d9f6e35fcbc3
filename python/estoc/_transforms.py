"""Refuses the derivatives that the ops lack. Unless it is stopped, PyTorch takes a missing derivative for zero."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import TransformType, get_interpreter_stack
from torch.autograd import forward_ad

from estoc._scaled import Scaled, array_of

_RULE = "but estoc has only derivatives in reverse mode, by backward() or torch.autograd.grad"

_inspected = contextvars.ContextVar("inspected", default=False)


def is_transforming() -> bool:
    """Whether forward mode or a transform of `torch.func` is on."""
    return forward_ad._current_level >= 0 or bool(torch._C._are_functorch_transforms_active())


def tensors_in(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Tensor]]:
    """Each tensor among a call's arguments, with its name."""
    for name, value in arguments.items():
        parts = {name: array_of(value)}
        if isinstance(value, Scaled):
            parts |= {f"{name}.scales": value.scales, f"{name}.tensor_scale": value.tensor_scale}
        yield from ((own, part) for own, part in parts.items() if isinstance(part, Tensor))


def run_transformed(call: str, arguments: Mapping[str, Any], run: Callable[[], Any]) -> Any:
    """Returns `run()` if all the arguments are constants to forward mode and to `torch.func`."""
    kinds = [transform.key() for transform in get_interpreter_stack() or ()]
    forward = forward_ad._current_level >= 0
    # A tensor only shows what the innermost transform knows of it.
    if TransformType.Grad in kinds[:-1] or (forward and kinds and kinds[-1] != TransformType.Jvp):
        raise NotImplementedError(f"{call}: an outer transform differentiates the call, {_RULE}")
    if kinds.count(TransformType.Jvp) > 1:
        raise NotImplementedError(f"{call}: nested transforms differentiate the call in forward mode, {_RULE}")
    for name, tensor in tensors_in(arguments):
        if forward and forward_ad.unpack_dual(tensor).tangent is not None:
            raise NotImplementedError(f"{call}: {name} has a forward-mode tangent, {_RULE}")
        if TransformType.Grad in kinds and tensor.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError(f"{call}: {name} is differentiated under torch.func, {_RULE}")
    token = _inspected.set(True)
    try:
        return run()
    finally:
        _inspected.reset(token)


def refuse_uninspected_tangents(call: str) -> None:
    """For the body of an op, which cannot see tangents. Compiled and exported programs reach it directly."""
    if forward_ad._current_level >= 0 and not _inspected.get():
        raise NotImplementedError(f"{call}: the op is called with forward mode on, {_RULE}")
