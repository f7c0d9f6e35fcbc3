"""What PyTorch must be told of a call. Its dispatcher is slow, so most calls go round it."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from estoc._frameworks import Array
from estoc._scaled import Scaled


def needs_torch_op(operands: Sequence[Array | Scaled], differentiable: bool) -> bool:
    """Whether PyTorch must see the call, to trace it or to differentiate it."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    # This runs on every call, so it calls no helper.
    first = operands[0]
    if not isinstance(first._stored.data if isinstance(first, Scaled) else first, torch.Tensor):
        return False
    # A dispatch mode is how `make_fx` and others record.
    if torch.compiler.is_compiling() or torch._C._is_tracing() or torch._C._len_torch_dispatch_stack():
        return True
    records = differentiable and torch.is_grad_enabled()
    plain_kinds = torch.Tensor, torch.nn.Parameter
    for operand in operands:
        tensor = operand._stored.data if isinstance(operand, Scaled) else operand
        if type(tensor) in plain_kinds:
            if tensor.is_meta or tensor.is_neg() or (records and tensor.requires_grad):
                return True
        elif tensor is not None and isinstance(tensor, torch.Tensor):
            return True
    return False


def announce_write(call: str, out: Array | Scaled) -> None:
    """As PyTorch's own `out=` does, so that a backward pass that needs the old values fails, and is not wrong."""
    torch = sys.modules.get("torch")
    if isinstance(out, Scaled):
        announce_write(call, out._stored.data)
        announce_write(call, out._stored.scales)
    elif torch is not None and isinstance(out, torch.Tensor):
        if out.requires_grad and torch.is_grad_enabled():
            raise ValueError(f"{call}: out requires a gradient, but autograd does not see a call with out")
        if not torch.compiler.is_compiling():
            torch._C._increment_version((out,))
