"""Two PyTorch custom ops for each operation: `torch.ops.estoc.NAME` returns its results, and `NAME_out` fills them.

An op takes only tensors and numbers, so an array `x` travels as `x`, `x_scales` and `x_blocks`, which holds its block
and then its origin. `NAME` returns one flat list: each result's data, followed by its scales if it has them.
"""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from estoc._dtypes import FP8, FRAMEWORK_NAMES
from estoc._frameworks import require_plain, shown
from estoc._keywords import Keywords
from estoc._native import DeviceError
from estoc._operation import OPERATIONS, Gradient, Operation
from estoc._scaled import Operand, Scaled
from estoc._transforms import is_transforming, refuse_uninspected_tangents, run_transformed, tensors_in


def joined(data: Tensor, scales: Tensor | None, blocks: Sequence[int] | None) -> Operand:
    if scales is None:
        return data
    if blocks is None or len(blocks) != 4:
        raise ValueError(f"an operand has scales and blocks of {blocks}, but those must be its block and its origin")
    return Scaled(data, scales, blocks[:2], blocks[2:])


def split(operand: Operand) -> tuple[Tensor, Tensor | None, list[int] | None]:
    if not isinstance(operand, Scaled):
        return operand, None, None
    data = operand.data
    if operand.dtype in FP8 and data.dtype == torch.uint8:
        data = data.view(getattr(torch, FRAMEWORK_NAMES[operand.dtype]))
    return data, operand.scales, [*operand.block, *operand.origin]


def check_fake_call(call: str, arguments: Sequence[Any]) -> None:
    """One tensor on the meta device sends a call to its fake implementation, whose result would pass for real."""
    refuse_uninspected_tangents(call)
    devices = {str(argument.device) for argument in arguments if isinstance(argument, Tensor)}
    if len(devices) > 1:
        raise ValueError(f"{call}: the operands are on {' and '.join(sorted(devices))}, but they must be on one device")


def call_op(call: str, arguments: Mapping[str, Any], run: Callable[[], Any]) -> Any:
    """Returns `run()`, which calls an op. `arguments` are the caller's own, so that errors can name them."""
    if is_transforming():
        return run_transformed(call, arguments, run)
    if torch.compiler.is_compiling():
        return run()
    try:
        return run()
    except (DeviceError, torch.OutOfMemoryError):
        raise
    except (RuntimeError, TypeError):
        # A subclass gets its chance to run the op. If it cannot, PyTorch does not say which argument is at fault.
        for name, tensor in tensors_in(arguments):
            if not isinstance(tensor, FakeTensor):
                require_plain(tensor, f"{call}: {name}")
        raise


class Schema:
    """The arguments of one op. Tensors go by position, as autograd requires, and everything else by name."""

    def __init__(self, operation: Operation, fills_out: bool) -> None:
        self.operands = operation.operands
        self.outs = tuple(output.name for output in operation.outputs) if fills_out else ()
        self.tensor_keywords = operation.tensors
        before_out = operation.released_order[: operation.released_order.index("out")]

        declared: dict[str, str] = {}
        for name in self.operands:
            declared |= {name: f"Tensor {name}", f"{name}_scales": f"Tensor? {name}_scales"}
        declared |= {name: f"Tensor? {name}" for name in operation.tensors if name in before_out}
        alias_sets = iter(string.ascii_lowercase)
        for name in self.outs:
            declared[name] = f"Tensor({next(alias_sets)}!) {name}"
            declared[f"{name}_scales"] = f"Tensor({next(alias_sets)}!)? {name}_scales"
        declared |= {name: f"Tensor? {name}=None" for name in operation.tensors if name not in before_out}
        self.positional = tuple(declared)

        # From each keyword's name in the call to its name in the op. Inductor has its own argument named `kernel`.
        self.named = {
            name: "kernel_name" if name == "kernel" else name
            for name, kind in operation.keywords.items()
            if kind.schema not in (None, "Tensor")
        }
        named = [f"SymInt[]? {name}_blocks=None" for name in (*self.operands, *self.outs)]
        named += [f"{operation.keywords[name].schema}? {own}=None" for name, own in self.named.items()]
        self.text = f"({', '.join([*declared.values(), '*', *named])}) -> {'()' if fills_out else 'Tensor[]'}"

    def pack(
        self, call: str, arrays: Sequence[Operand], keywords: Keywords, detach: bool
    ) -> tuple[list[Any], Keywords]:
        """The op's arguments, from the call's operands, outs and keywords."""
        tensors = {name: keywords.get(name) for name in self.tensor_keywords}
        named = {}
        for name, value in keywords.items():
            if value is None or name in tensors:
                continue
            if name not in self.named:
                raise TypeError(f"{call}: there is no keyword {name} for a call that PyTorch traces or differentiates")
            named[self.named[name]] = value
        for name, array in zip((*self.operands, *self.outs), arrays, strict=True):
            tensors[name], tensors[f"{name}_scales"], named[f"{name}_blocks"] = split(array)

        positional = []
        for name in self.positional:
            tensor = tensors[name]
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"{call}: an operand is {shown(tensor)}, but here all must be tensors")
            if tensor is not None and tensor.dtype == torch.float8_e8m0fnu and name.endswith("_scales"):
                tensor = tensor.view(torch.uint8)  # Inductor fails on an op that writes if any argument is e8m0.
            is_input = name.removesuffix("_scales") not in self.outs
            if not (is_input or tensor is None or torch.compiler.is_compiling()) and tensor.is_neg():
                raise TypeError(f"{call}: {name} is a negated view, but a result must be stored as it is")
            positional.append(tensor.detach() if detach and is_input and tensor is not None else tensor)
        return positional, named

    def unpack(self, positional: Sequence[Any], named: Keywords) -> tuple[list[Operand], Keywords]:
        """The inverse of `pack`. PyTorch drops arguments that have their default, so any of those may be missing."""
        tensors = dict(zip(self.positional, positional, strict=False))
        arrays = [
            joined(tensors[name], tensors[f"{name}_scales"], named.get(f"{name}_blocks"))
            for name in (*self.operands, *self.outs)
        ]
        keywords = {name: named[own] for name, own in self.named.items() if own in named}
        return arrays, keywords | {name: tensors.get(name) for name in self.tensor_keywords}


_SCHEMAS: dict[str, Schema] = {}


def define(operation: Operation) -> None:
    """Registers the operation's two ops, with their fake implementations and its gradient."""
    call = operation.name
    returning = _SCHEMAS[call] = Schema(operation, fills_out=False)
    filling = _SCHEMAS[f"{call}_out"] = Schema(operation, fills_out=True)

    def flattened(results: Sequence[Operand]) -> list[Tensor]:
        return [tensor for result in results for tensor in split(result)[:2] if tensor is not None]

    def compute(*positional: Any, **named: Any) -> list[Tensor]:
        refuse_uninspected_tangents(call)
        return flattened(operation.compute(*returning.unpack(positional, named)))

    def allocate(*positional: Any, **named: Any) -> list[Tensor]:
        check_fake_call(call, positional)
        return flattened(operation.allocate(call, *returning.unpack(positional, named))[1])

    def fill(*positional: Any, **named: Any) -> None:
        refuse_uninspected_tangents(call)
        arrays, keywords = filling.unpack(positional, named)
        operation.binding.run(*arrays, keywords)

    op = torch.library.custom_op(f"estoc::{call}", compute, mutates_args=(), schema=returning.text)
    op.register_fake(allocate)
    if operation.gradient is not None:
        _register_gradient(op, returning, operation.gradient)
    written = [part for name in filling.outs for part in (name, f"{name}_scales")]
    out_op = torch.library.custom_op(f"estoc::{call}_out", fill, mutates_args=written, schema=filling.text)
    out_op.register_fake(lambda *positional, **_: check_fake_call(call, positional))


def _register_gradient(op: Any, schema: Schema, gradient: Gradient) -> None:
    count = len(schema.positional)

    def remember(ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: Keywords, output: list[Tensor]) -> None:
        ctx.save_for_backward(*inputs, *(output if gradient.reads_results else ()))
        ctx.named = keyword_only_inputs

    def backward(ctx: Any, grads: list[Tensor]) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        inputs = dict(zip(schema.positional, saved[:count], strict=True))
        operands, keywords = schema.unpack(saved[:count], ctx.named)
        formulas = gradient.formulas(grads, operands, list(saved[count:]), keywords)

        def gradient_of(name: str) -> Tensor | None:
            tensor = inputs[name]
            # A scaled or FP8 operand is a constant.
            if name not in formulas or inputs.get(f"{name}_scales") is not None or tensor.element_size() == 1:
                return None
            whole = formulas[name]().sum_to_size(tensor.shape)
            return (whole.real if whole.is_complex() and not tensor.is_complex() else whole).to(tensor.dtype)

        wanted = zip(schema.positional, ctx.needs_input_grad, strict=False)  # It omits trailing defaults.
        return tuple(gradient_of(name) if needed else None for name, needed in wanted)

    op.register_autograd(backward, setup_context=remember)


def run_as_op(
    operation: Operation, operands: Sequence[Operand], outs: Sequence[Operand], keywords: Keywords
) -> list[Operand]:
    """Returns the results, which are `outs` if there are any. `torch.compile` traces this."""
    names = [*operation.operands, *[output.name for output in operation.outputs[: len(outs)]]]
    arguments = {**dict(zip(names, [*operands, *outs], strict=True)), **keywords}
    results: list[Operand] = call_op(operation.name, arguments, lambda: _run_op(operation, operands, outs, keywords))
    return results


def _run_op(
    operation: Operation, operands: Sequence[Operand], outs: Sequence[Operand], keywords: Keywords
) -> list[Operand]:
    call = operation.name
    if len(outs) > 0:
        positional, named = _SCHEMAS[f"{call}_out"].pack(call, (*operands, *outs), keywords, detach=True)
        getattr(torch.ops.estoc, f"{call}_out")(*positional, **named)
        return list(outs)
    blocks = [None if output.blocks is None else output.blocks(keywords) for output in operation.outputs]
    constant = operation.gradient is None or any(each is not None for each in blocks)  # A `Scaled` has no gradient.
    positional, named = _SCHEMAS[call].pack(call, operands, keywords, detach=constant)
    parts = list(getattr(torch.ops.estoc, call)(*positional, **named))
    return [parts.pop(0) if each is None else Scaled(parts.pop(0), parts.pop(0), *each) for each in blocks]


for _operation in OPERATIONS.values():
    define(_operation)
