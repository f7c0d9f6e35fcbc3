"""Each call as two custom ops: `torch.ops.estoc.NAME` returns its result, and `NAME_out` fills one.

An op takes only tensors and numbers, so an operand `x` travels as `x`, `x_scales` and `x_blocks`, which is its block
and then its origin. A result is a list: its data and, if it has them, its scales.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from estoc import _native
from estoc._dtypes import FP8, FRAMEWORK_NAMES
from estoc._frameworks import shown
from estoc._results import ROW_BLOCK, Keywords, allocated, computed
from estoc._scaled import Scaled

Operand: TypeAlias = torch.Tensor | Scaled


class Signature(NamedTuple):
    operands: tuple[str, ...]
    tensors: tuple[str, ...]  # The keywords that are tensors, which an op must take by position.
    keywords: dict[str, str]  # The others, and their types.

    def schema(self, writes_out: bool) -> str:
        operands = (*self.operands, "out") if writes_out else self.operands
        positional = [f"Tensor {name}, Tensor? {name}_scales" for name in self.operands]
        positional += [f"Tensor? {name}" for name in self.tensors]
        positional += ["Tensor(a!) out, Tensor(b!)? out_scales"] if writes_out else []
        types = {f"{name}_blocks": "SymInt[]" for name in operands} | self.keywords
        keywords = [f"{kind}? {name}=None" for name, kind in types.items()]
        return f"({', '.join([*positional, '*', *keywords])}) -> {'()' if writes_out else 'Tensor[]'}"

    def gathered(self, tensors: Sequence[Any], given: Keywords) -> tuple[list[Operand], Keywords]:
        """An op's arguments as those of its call."""
        keywords = {name: value for name, value in given.items() if name in self.keywords}
        if "kernel_name" in keywords:
            keywords["kernel"] = keywords.pop("kernel_name")
        keywords.update(zip(self.tensors, tensors[2 * len(self.operands) :], strict=False))
        inputs = [
            joined(tensors[2 * place], tensors[2 * place + 1], given.get(f"{name}_blocks"))
            for place, name in enumerate(self.operands)
        ]
        return inputs, keywords


_ROW_GROUPS = ("ends", "group_ids", "counts")
_EPILOGUE = {"alpha": "float", "beta": "float", "out_dtype": "str", "kernel_name": "str", "max_threads": "int"}
_PRODUCT = _EPILOGUE | {
    "activation": "str",
    "math": "str",
    "max_sms": "int",
    "batch_invariant": "bool",
    "constant_b": "bool",
}
_QUANTIZE = {
    "block": "SymInt[]",
    "origin": "SymInt[]",
    "dtype": "str",
    "scale_dtype": "str",
    "eps": "float",
    "pow2": "bool",
    "reciprocal": "bool",
    "swiglu": "bool",
    "max_threads": "int",
    "expected_rows": "SymInt",
}
SIGNATURES = {
    "gemm": Signature(("a", "b"), ("c", "bias"), _PRODUCT),
    "grouped_gemm": Signature(
        ("a", "b"), ("c", "bias", *_ROW_GROUPS, "k_ends"), _PRODUCT | {"expected_rows": "SymInt"}
    ),
    "quantize": Signature(("x",), _ROW_GROUPS, _QUANTIZE),
    "dequantize": Signature(("x",), (), {"dtype": "str", "max_threads": "int"}),
    "reduce": Signature(("x",), ("c",), _EPILOGUE | {"reduction": "str", "axis": "int[]", "keepdims": "bool"}),
}


def joined(data: torch.Tensor, scales: torch.Tensor | None, blocks: Sequence[int] | None) -> Operand:
    if scales is None:
        return data
    if blocks is None or len(blocks) != 4:
        raise ValueError(f"an operand has scales and blocks of {blocks}, but those must be its block and its origin")
    return Scaled(data, scales, blocks[:2], blocks[2:])


def split(operand: Operand) -> tuple[torch.Tensor, torch.Tensor | None, list[int] | None]:
    if not isinstance(operand, Scaled):
        return operand, None, None
    data = operand.data
    if operand.dtype in FP8 and data.dtype == torch.uint8:
        data = data.view(getattr(torch, FRAMEWORK_NAMES[operand.dtype]))
    return data, operand.scales, [*operand.block, *operand.origin]


def require_one_device(call: str, arguments: Sequence[Any]) -> None:
    """One tensor on the meta device sends a call to its fake implementation, whose result would pass for real."""
    devices = {str(argument.device) for argument in arguments if isinstance(argument, torch.Tensor)}
    if len(devices) > 1:
        raise ValueError(f"{call}: the operands are on {' and '.join(sorted(devices))}, but they must be on one device")


def _define(call: str, signature: Signature) -> None:
    def listed(result: Operand) -> list[torch.Tensor]:
        return [tensor for tensor in split(result)[:2] if tensor is not None]

    def compute(*tensors: Any, **given: Any) -> list[torch.Tensor]:
        return listed(computed(call, *signature.gathered(tensors, given)))

    def allocate(*tensors: Any, **given: Any) -> list[torch.Tensor]:
        require_one_device(call, tensors)
        return listed(allocated(call, *signature.gathered(tensors, given))[1])

    def fill(*tensors: Any, **given: Any) -> None:
        inputs, keywords = signature.gathered(tensors, given)
        getattr(_native, call)(*inputs, joined(tensors[-2], tensors[-1], given.get("out_blocks")), keywords)

    define = torch.library.custom_op
    define(f"estoc::{call}", compute, mutates_args=(), schema=signature.schema(False)).register_fake(allocate)
    filling = define(f"estoc::{call}_out", fill, mutates_args=("out", "out_scales"), schema=signature.schema(True))
    filling.register_fake(lambda *tensors, **_: require_one_device(call, tensors))


for _call, _signature in SIGNATURES.items():
    _define(_call, _signature)


def run_as_op(call: str, inputs: Sequence[Operand], out: Operand | None, keywords: Keywords) -> Operand:
    signature = SIGNATURES[call]
    given = {name: value for name, value in keywords.items() if value is not None and name not in signature.tensors}
    if "kernel" in given:
        given["kernel_name"] = given.pop("kernel")  # Inductor has an argument of that name itself.
    for name in given:
        if name not in signature.keywords:
            raise TypeError(f"{call}: there is no keyword {name} for a call that PyTorch traces or differentiates")

    tensors = []
    for name, operand in zip(signature.operands, inputs, strict=True):
        data, scales, given[f"{name}_blocks"] = split(operand)
        tensors += [data, scales]
    tensors += [keywords.get(name) for name in signature.tensors]
    for tensor in tensors:
        if tensor is not None and not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{call}: an operand is {shown(tensor)}, but here all must be tensors")
    if out is not None or call in ("quantize", "dequantize") or keywords.get("out_dtype") in FP8:
        tensors = [None if tensor is None else tensor.detach() for tensor in tensors]

    if out is not None:
        data, scales, given["out_blocks"] = split(out)
        getattr(torch.ops.estoc, f"{call}_out")(*tensors, data, scales, **given)
        return out
    parts = getattr(torch.ops.estoc, call)(*tensors, **given)
    if len(parts) == 1:
        return parts[0]
    return Scaled(parts[0], parts[1], keywords.get("block") or ROW_BLOCK, keywords.get("origin") or (0, 0))
