"""Finds the frameworks that the caller has imported, without importing any."""

import sys
from typing import Any


def is_loaded(module: str) -> bool:
    return sys.modules.get(module) is not None


# This is what `torch.compiler.assume_constant_result` sets. To trace the function, Dynamo would walk the whole of
# `sys.modules`, and it fails if that changes meanwhile.
is_loaded._dynamo_marked_constant = True  # type: ignore[attr-defined]


def loaded_torch() -> Any:
    """The module, or None."""
    if not is_loaded("torch"):
        return None
    import torch

    return torch
