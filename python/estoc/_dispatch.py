"""Takes a call of any operation to the binding: directly, or through a custom op if PyTorch or JAX must see it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from estoc import _native
from estoc._autograd import announce_write, needs_torch_op
from estoc._frameworks import shown
from estoc._keywords import Keywords
from estoc._operation import Operation
from estoc._pytrees import is_traced
from estoc._scaled import Operand


class Candidate(NamedTuple):
    """One way to run a call, or one kernel's reason for not running it."""

    name: str
    refusal: str
    estimated_microseconds: float
    workspace_bytes: int


def _require_tracing(call: str) -> None:
    import jax

    if jax.__version_info__ < (0, 10):
        raise NotImplementedError(f"{call}: JAX {jax.__version__} traces the call, but that needs JAX 0.10 or later")
    if not hasattr(_native, "xla_handlers"):
        raise NotImplementedError(
            f"{call}: JAX traces the call, but estoc was built without jaxlib's headers; "
            "install jaxlib 0.10 or later, and build estoc again"
        )


def _run_in_torch(
    operation: Operation, operands: Sequence[Operand], outs: Sequence[Operand], arrays: list[Any], keywords: Keywords
) -> list[Operand]:
    if operation.gradient is not None and operation.gradient.skips_op and not needs_torch_op(arrays, False):
        from estoc._torch_autograd import run_recorded

        if (results := run_recorded(operation, operands, keywords)) is not None:
            return results
    from estoc._torch_ops import run_as_op

    return run_as_op(operation, operands, outs, keywords)


def refuse_out_if_traced(call: str, out: Any, arrays: Sequence[Any]) -> None:
    """For a call that the binding refused, blaming its first traced array. Asking earlier would slow every call."""
    if is_traced(arrays):
        rule = "a call that JAX traces cannot write to an array; omit out, and use the result"
        raise TypeError(f"{call}: out is {shown(out)}, but {rule}") from None


def run(operation: Operation, operands: Sequence[Operand], out: Any, keywords: Keywords) -> Any:
    """Returns `out`, or else a new result, or a tuple of them if there are several. It changes `keywords`."""
    outs = operation.prepare(operation.name, out, keywords)
    for each in outs:
        announce_write(operation.name, each)
    arrays = [*operands, *outs]
    for name in operation.tensors:
        if name in keywords:
            arrays.append(keywords[name])
    if needs_torch_op(arrays, out is None and operation.gradient is not None):
        results = _run_in_torch(operation, operands, outs, arrays, keywords)
    elif out is None and is_traced(arrays):
        _require_tracing(operation.name)
        from estoc._jax import run_traced

        results = run_traced(operation, operands, keywords)
    elif out is None:
        results = operation.compute(operands, keywords)
    else:
        try:
            operation.binding.run(*operands, *outs, keywords)
        except TypeError:
            refuse_out_if_traced(operation.name, out, arrays)
            raise
    if out is not None:
        return out
    return results[0] if len(results) == 1 else tuple(results)


def planned_arrays(
    operation: Operation, call: str, operands: Sequence[Operand], out: Any, keywords: Keywords
) -> Sequence[Operand]:
    """The arrays of a call that is planned but not run. The plan depends on the results too, so they are allocated."""
    outs = operation.prepare(call, out, keywords) or operation.allocate(call, operands, keywords)[1]
    return (*operands, *outs)


def candidates(
    operation: Operation, call: str, operands: Sequence[Operand], out: Any, keywords: Keywords
) -> list[Candidate]:
    arrays = planned_arrays(operation, call, operands, out, keywords)
    return [Candidate(*row) for row in operation.binding.candidates(call, *arrays, keywords)]
