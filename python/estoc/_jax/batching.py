"""`vmap`: one call whose arguments gain the mapped axis, if the record says how, and otherwise a loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import batching

from estoc._folds import padded
from estoc._frameworks import Array
from estoc._jax.primitive import PRIMITIVE, Call, run_traced
from estoc._scaled import Composite, Operand, Scaled


def _has_only_matrices(operand: Composite) -> bool:
    """Whether its batch axes can be changed by doing the same to each part."""
    if not isinstance(operand, Scaled) or operand.group_index is not None:
        return False
    extra = operand._stored.extra
    return (extra is None or extra.tensor_scale is None) and all(part.ndim > 2 for part in jax.tree.leaves(operand))


def _with_axis(examples: Operand, shape: tuple[int, ...], size: int, joins: bool) -> Operand:
    """`examples` has a first axis of `size`, or of 1 if they are all the same."""

    def changed(array: Array, own: tuple[int, ...]) -> Array:
        aligned = array.reshape(array.shape[0], *padded(array.shape[1:], len(own)))
        whole = jax.numpy.broadcast_to(aligned, (size, *own))
        return whole.reshape(size * own[0], *own[1:]) if joins else whole

    if isinstance(examples, Composite):
        return jax.tree.map(lambda part: changed(part, (*shape[:-2], *part.shape[-2:])), examples)
    return changed(examples, shape)


def _folded(call: Call, inputs: Sequence[Array], is_mapped: Sequence[bool], size: int) -> list[Array] | None:
    """The results of one call for all the examples, or None if there is no such call."""
    operation, pairs = call.operation, list(zip(inputs, is_mapped, strict=True))
    mapped = {name for name, flag in zip(call.owners(), is_mapped, strict=True) if flag}
    operands, keywords = call.arguments([jax.ShapeDtypeStruct(x.shape[int(flag) :], x.dtype) for x, flag in pairs])
    if operation.fold is None or "kernel" in keywords:  # A kernel that is named for one example may not serve many.
        return None
    fold = operation.fold(mapped, *operands, keywords)
    if fold is None or not mapped <= fold.shapes.keys():
        return None

    arguments = {**dict(call.constants), **fold.keywords, **call.named(inputs)}
    examples = call.named([x if flag else x[None] for x, flag in pairs])
    for name, shape in fold.shapes.items():
        if isinstance(examples[name], Composite) and not _has_only_matrices(examples[name]):
            return None
        arguments[name] = _with_axis(examples[name], shape, size, fold.joins)
    try:
        parts: list[Array] = jax.tree.leaves(
            run_traced(operation, [arguments.pop(name) for name in operation.operands], arguments)
        )
    except (TypeError, ValueError):
        # Each example has passed the checks, so the library refuses only the extra axis, as with 4-bit codes.
        return None
    return parts


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, call: Call, results: Any) -> tuple[Any, Any]:
    inputs = [x if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes, strict=True)]
    is_mapped = [axis is not None for axis in axes]
    size = inputs[is_mapped.index(True)].shape[0]

    def one_example(own: dict[int, Array]) -> Any:
        return PRIMITIVE.bind(*(own.get(place, x) for place, x in enumerate(inputs)), call=call, results=results)

    parts = _folded(call, inputs, is_mapped, size)
    if parts is None:
        parts = jax.lax.map(one_example, {place: x for place, x in enumerate(inputs) if is_mapped[place]})
    return [part.reshape(size, *shape) for part, (shape, _) in zip(parts, results, strict=True)], [0] * len(parts)


def register() -> None:
    batching.primitive_batchers[PRIMITIVE] = _batch
