"""Tells which library is about to wrap a layer.

PEFT and PyTorch's distributed wrappers need a model in another form than the one that runs fastest, and offer a layer
no hook. They all list a model's modules before they change it, so a layer that is being listed looks at who is asking.
A program that uses none of them never sees a layer change.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Literal, TypeAlias

import torch
from torch import distributed

Wrapper: TypeAlias = Literal["adapters", "modules_to_save", "ddp", "tensor_parallel", "composable", "fsdp"]

# The start of a module's name, and a function in it. An empty name stands for any function.
_CALLERS: dict[tuple[str, str], Wrapper] = {
    ("peft.", "inject_adapter"): "adapters",
    ("peft.utils.other", "update"): "modules_to_save",
    ("torch.nn.parallel.distributed", "__init__"): "ddp",
    # It surrounds fully_shard, and refuses any change to the names of parameters within that call.
    ("torch.distributed._composable.contract", ""): "composable",
    ("torch.distributed.fsdp._fully_shard", "fully_shard"): "fsdp",
    ("torch.distributed.tensor", "parallelize_module"): "tensor_parallel",
    ("torch.distributed.tensor", "distribute_module"): "tensor_parallel",
}


def calling_wrapper() -> Wrapper | None:
    """The innermost one on the stack."""
    if torch.compiler.is_compiling():
        return None
    if "peft" not in sys.modules and not (distributed.is_available() and distributed.is_initialized()):
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        for (module, function), wrapper in _CALLERS.items():
            if function in ("", frame.f_code.co_name) and _module_of(frame).startswith(module):
                return wrapper
        frame = frame.f_back
    return None


def is_called_by_peft() -> bool:
    """Whether PEFT's own code called the function that calls this one."""
    return "peft" in sys.modules and _module_of(sys._getframe(2)).startswith("peft.")


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
