"""What PEFT sees in place of a quantised weight: values that it may read, but not change."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor


def refuse_write() -> NoReturn:
    raise TypeError(
        "PEFT is writing to a layer's weight, as a merge and some initialisations do, but that weight is quantised; "
        "do this to the wide model, and convert it afterwards"
    )


def warn_of_frozen_copy() -> None:
    warnings.warn(
        "PEFT's modules_to_save, which includes a classifier's head, names a layer whose weight is quantised, so that "
        "weight will not be trained; keep the layer wide by naming it in skip= when you quantise the model",
        stacklevel=2,
    )


class WeightCopy(Tensor):
    """A write to it, or to a view of it, would be lost without a sign."""

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        own = args[0] if args and isinstance(args[0], cls) else None
        if own is not None and _writes(func):
            refuse_write()
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            is_view = own is not None and isinstance(result, Tensor) and torch._C._is_alias_of(result, own)
            return result.as_subclass(cls) if is_view else result


def _writes(func: Callable[..., Any]) -> bool:
    name = getattr(func, "__name__", "")
    if name == "__set__":
        return bool(func == Tensor.data.__set__)
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__") and name != "requires_grad_")
