"""Finds the frameworks that the caller has imported, without importing any."""

import sys
import threading
from collections.abc import Callable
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


_waiting_for_jax: list[Callable[[], None]] = []
_lock = threading.Lock()


def notice_jax() -> bool:
    """Whether JAX is imported. If it is, whatever waited for that has been run."""
    if sys.modules.get("jax") is None:
        return False
    while _waiting_for_jax:
        with _lock:
            if _waiting_for_jax:
                _waiting_for_jax[0]()
                del _waiting_for_jax[0]
    return True


notice_jax._dynamo_marked_constant = True  # type: ignore[attr-defined]


def when_jax_is_loaded(action: Callable[[], None]) -> None:
    """Runs `action` now, or at the first `notice_jax` after JAX is imported."""
    _waiting_for_jax.append(action)
    notice_jax()
