"""When a call must go through PyTorch's dispatcher. The dispatcher is slow, so other calls bypass it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from estoc._dtypes import CODES
from estoc._loaded import loaded_torch
from estoc._scaled import Composite, Operand, Scaled, array_of


def needs_torch_op(operands: Sequence[Any], differentiable: bool) -> bool:
    """Whether PyTorch must see the call, to trace, transform or differentiate it."""
    torch = loaded_torch()
    if torch is None:
        return False
    # This runs on every call, so `array_of` is inlined, and the usual case is tested first.
    first, tensor_type = operands[0], torch.Tensor
    if type(first) is not tensor_type and not isinstance(
        first._stored.data if isinstance(first, Composite) else first, tensor_type
    ):
        # No op takes another framework's array, but the way to the op is where tangents are refused.
        return torch.autograd.forward_ad._current_level >= 0 and any(
            isinstance(array_of(operand), tensor_type) for operand in operands
        )
    # `torch.export`, `make_fx` and other tracers record through a dispatch mode.
    core = torch._C
    if torch.compiler.is_dynamo_compiling() or core._is_tracing() or core._len_torch_dispatch_stack():
        return True
    if torch.autograd.forward_ad._current_level >= 0 or core._are_functorch_transforms_active():
        return True
    records = differentiable and torch.is_grad_enabled()
    for tensor in operands:
        if type(tensor) is not tensor_type:
            if tensor is None:
                continue
            if isinstance(tensor, Composite):
                stored = tensor._stored
                tensor = stored.data
                if type(tensor) is tensor_type and stored.dtype in CODES and not (records or tensor.is_meta):
                    continue  # Negated views come from complex tensors, so none holds codes.
            if not isinstance(tensor, tensor_type):
                continue
            if type(tensor) is not tensor_type and type(tensor) is not torch.nn.Parameter:
                return True  # Any other subclass may override the op.
        if tensor.is_meta or tensor.is_neg() or (records and tensor.requires_grad):
            return True
    return False


def announce_write(call: str, out: Operand) -> None:
    """Bumps the version counter, as PyTorch's own `out=` does, so a backward pass that needs the old values raises."""
    torch = loaded_torch()
    if torch is None:
        return
    if isinstance(out, torch.Tensor):
        if out.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{call}: out requires a gradient, but autograd does not see a call with out")
        if not torch.compiler.is_dynamo_compiling():
            torch._C._increment_version((out,))
    elif isinstance(out, Scaled):
        announce_write(call, out._stored.data)
        announce_write(call, out._stored.scales)
        if out._stored.extra is not None:
            announce_write(call, out._stored.extra.zeros)
            announce_write(call, out._stored.extra.tensor_scale)
