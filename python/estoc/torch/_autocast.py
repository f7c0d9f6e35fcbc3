"""The types that autocast gives the operands and the results of PyTorch's own products."""

import torch
from torch import Tensor


def result_dtype(x: Tensor) -> torch.dtype:
    device = "cuda" if x.is_cuda else "cpu"
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype


def as_autocast_would(operand: Tensor) -> Tensor:
    kind = operand.device.type
    if kind not in ("cpu", "cuda") or not torch.is_autocast_enabled(kind):  # The meta device has no autocast.
        return operand
    casts = operand.is_floating_point() and operand.dtype != torch.float64
    return operand.to(torch.get_autocast_dtype(kind)) if casts else operand
