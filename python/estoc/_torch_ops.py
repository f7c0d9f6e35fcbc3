"""PyTorch's custom ops for each operation: `torch.ops.estoc.NAME` returns its results, and `NAME_out` fills them.

`NAME` returns one flat list, of each result's tensors. `NAME_narrow` and `NAME_narrow_out` are the same for operands of
the narrow form. They are ops of their own because the dispatcher takes time for every argument of a schema.
"""

from __future__ import annotations

import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor

from estoc._frameworks import require_plain, shown
from estoc._keywords import Keywords
from estoc._native import DeviceError
from estoc._operation import OPERATIONS, Gradient, Operation
from estoc._scaled import Operand, Scaled
from estoc._torch_autograd import gradient_of
from estoc._torch_operands import BARE, NARROW, PLAIN, Form, is_narrow
from estoc._transforms import is_transforming, refuse_uninspected_tangents, run_transformed, tensors_in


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

    def __init__(self, operation: Operation, fills_out: bool, form: Form = PLAIN) -> None:
        self.form = form
        self.operands = operation.operands
        self.outs = tuple(output.name for output in operation.outputs) if fills_out else ()
        self.tensor_keywords = operation.tensors
        before_out = operation.released_order[: operation.released_order.index("out")]

        declared: dict[str, str] = {}
        for name in self.operands:
            declared |= {name + part: f"Tensor{'?' if part else ''} {name}{part}" for part in form.tensors}
        declared |= {name: f"Tensor? {name}" for name in operation.tensors if name in before_out}
        alias_sets = iter(string.ascii_lowercase)
        self.written = [name + part for name in self.outs for part in form.tensors]
        for name in self.written:
            declared[name] = f"Tensor({next(alias_sets)}!){'' if name in self.outs else '?'} {name}"
        declared |= {name: f"Tensor? {name}=None" for name in operation.tensors if name not in before_out}
        self.positional = tuple(declared)

        # From each keyword's name in the call to its name in the op. Inductor has its own argument named `kernel`.
        self.named = {
            name: "kernel_name" if name == "kernel" else name
            for name, kind in operation.keywords.items()
            if kind.schema not in (None, "Tensor")
        }
        arrays = (*self.operands, *self.outs)
        # The names of each array's arguments, in the order in which its form splits it.
        self.parts = [[name + part for part in (*form.tensors, *form.others)] for name in arrays]
        named = [f"{kind}? {name}{part}=None" for name in arrays for part, kind in form.others.items()]
        named += [f"{operation.keywords[name].schema}? {own}=None" for name, own in self.named.items()]
        self.text = f"({', '.join([*declared.values(), '*', *named])}) -> {'()' if fills_out else 'Tensor[]'}"

    def pack(
        self, call: str, arrays: Sequence[Operand], keywords: Keywords, detach: bool
    ) -> tuple[list[Any], Keywords]:
        """The op's arguments, from the call's operands, outs and keywords."""
        named = {name: keywords.get(name) for name in self.tensor_keywords}
        for name, value in keywords.items():
            if value is None or name in self.tensor_keywords:
                continue
            if name not in self.named:
                raise TypeError(f"{call}: there is no keyword {name} for a call that PyTorch traces or differentiates")
            named[self.named[name]] = value
        for names, array in zip(self.parts, arrays, strict=True):
            named.update(zip(names, self.form.split(array), strict=True))

        positional = []
        for name in self.positional:
            tensor = named.pop(name)
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"{call}: an operand is {shown(tensor)}, but here all must be tensors")
            if tensor is not None and tensor.dtype == torch.float8_e8m0fnu and name.endswith("_scales"):
                tensor = tensor.view(torch.uint8)  # Inductor fails on an op that writes if any argument is e8m0.
            is_input = name not in self.written
            if not (is_input or tensor is None or torch.compiler.is_compiling()) and tensor.is_neg():
                raise TypeError(f"{call}: {name} is a negated view, but a result must be stored as it is")
            positional.append(tensor.detach() if detach and is_input and tensor is not None else tensor)
        return positional, named

    def unpack(self, positional: Sequence[Any], named: Keywords) -> tuple[list[Operand], Keywords]:
        """The inverse of `pack`. PyTorch drops arguments that have their default, so any of those may be missing."""
        given = dict(zip(self.positional, positional, strict=False)) | named
        arrays = [self.form.joined(*map(given.get, names)) for names in self.parts]
        keywords = {name: named[own] for name, own in self.named.items() if own in named}
        return arrays, keywords | {name: given.get(name) for name in self.tensor_keywords}


_SCHEMAS: dict[str, Schema] = {}


def define(operation: Operation) -> None:
    """Registers the operation's ops, with their fake implementations and its gradient."""
    _define_pair(operation, operation.name, PLAIN if operation.takes_scaled else BARE)
    if operation.takes_scaled:
        _define_pair(operation, f"{operation.name}_narrow", NARROW)


def _define_pair(operation: Operation, name: str, form: Form) -> None:
    call = operation.name
    returning = _SCHEMAS[name] = Schema(operation, fills_out=False, form=form)
    filling = _SCHEMAS[f"{name}_out"] = Schema(operation, fills_out=True, form=form)
    count = len(form.tensors)

    def flattened(results: Sequence[Operand]) -> list[Tensor]:
        return [tensor for result in results for tensor in form.split(result)[:count] if tensor is not None]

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

    op = torch.library.custom_op(f"estoc::{name}", compute, mutates_args=(), schema=returning.text)
    op.register_fake(allocate)
    if operation.gradient is not None:
        _register_gradient(op, returning, operation.gradient)
    out_op = torch.library.custom_op(f"estoc::{name}_out", fill, mutates_args=filling.written, schema=filling.text)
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
        wanted = zip(schema.positional, ctx.needs_input_grad, strict=False)  # It omits trailing defaults.
        # A scaled or prepacked operand is a constant.
        return tuple(
            gradient_of(formulas, name, inputs[name]) if needed and inputs.get(f"{name}_scales") is None else None
            for name, needed in wanted
        )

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
    narrow = operation.takes_scaled and any(is_narrow(array) for array in (*operands, *outs))
    if len(outs) > 0:
        name = f"{call}_narrow_out" if narrow else f"{call}_out"
        positional, named = _SCHEMAS[name].pack(call, (*operands, *outs), keywords, detach=True)
        getattr(torch.ops.estoc, name)(*positional, **named)
        return list(outs)
    blocks = [None if output.blocks is None else output.blocks(keywords) for output in operation.outputs]
    codes = [None if output.codes is None else output.codes(*operands, keywords) for output in operation.outputs]
    name = f"{call}_narrow" if narrow or any(each is not None for each in codes) else call
    constant = operation.gradient is None or any(each is not None for each in blocks)  # A `Scaled` has no gradient.
    positional, named = _SCHEMAS[name].pack(call, operands, keywords, detach=constant)
    parts = list(getattr(torch.ops.estoc, name)(*positional, **named))
    results: list[Operand] = []
    for each, own in zip(blocks, codes, strict=True):
        if each is None:
            results.append(parts.pop(0))
        else:
            results.append(Scaled(parts.pop(0), parts.pop(0), *each) if own is None else own.joined(parts, *each))
    return results


for _operation in OPERATIONS.values():
    define(_operation)
