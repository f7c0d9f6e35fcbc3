"""Reverse mode, by the records' formulas.

JAX gets a gradient by transposing the linear map from the inputs' tangents to the results'. That map is a primitive
which can only be transposed. Unlike a `custom_vjp`, this lets `vmap` fold a call before it is differentiated, so a
weight that the examples share gets one product as its gradient, and not one for each example.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from estoc._frameworks import Array
from estoc._jax.primitive import PRIMITIVE, Call
from estoc._scaled import Composite

_TANGENT = Primitive("estoc_tangent")
"""Takes the inputs, any results that the formulas read, and the tangents of the inputs at the places `varied`. Gives a
tangent for each result that is not of integers."""
_TANGENT.multiple_results = True


def _has_tangent(array: Array) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.numpy.inexact))


def _refuse_gradient(call: Call, name: str, reason: str = "") -> NoReturn:
    raise NotImplementedError(
        f"{call.operation.name}: {name} is differentiated, but {reason or 'the call has no gradient for it'}; "
        f"apply jax.lax.stop_gradient to the input {name}, since applying it to the result is too late"
    )


def _jvp(inputs: Sequence[Array], tangents: Sequence[Any], *, call: Call, results: Any) -> tuple[Any, Any]:
    outs = PRIMITIVE.bind(*inputs, call=call, results=results)
    gradient, owners, named = call.operation.gradient, call.owners(), call.named(inputs)
    flat = () if gradient is None else gradient.zero_for
    varied = tuple(
        place for place, tangent in enumerate(tangents) if type(tangent) is not ad.Zero and owners[place] not in flat
    )
    zeros = [ad.Zero(jax.typeof(out).to_tangent_aval()) for out in outs]
    types = tuple(zero.aval for zero, out in zip(zeros, outs, strict=True) if _has_tangent(out))
    if not varied or not types:
        return outs, zeros

    if gradient is None:
        _refuse_gradient(call, owners[varied[0]])
    for place in varied:
        if isinstance(named[owners[place]], Composite) or inputs[place].dtype.itemsize == 1:
            _refuse_gradient(call, owners[place], "a quantised operand has no gradient")
        if len(outs) > len(call.operation.outputs):
            _refuse_gradient(call, owners[place], "a quantised result has no gradient")
    kept = (*inputs, *(outs if gradient.reads_results else ()))
    linear = iter(_TANGENT.bind(*kept, *(tangents[place] for place in varied), call=call, varied=varied, types=types))
    return outs, [next(linear) if _has_tangent(out) else zero for zero, out in zip(zeros, outs, strict=True)]


def _fitted(whole: Array, like: Array) -> Array:
    """Sums a formula's value over the axes that its input broadcasts along, and gives it that input's type."""
    whole = whole.sum(range(whole.ndim - like.ndim))
    whole = whole.sum([axis for axis, extent in enumerate(like.shape) if extent == 1], keepdims=True)
    return (whole if jax.numpy.iscomplexobj(like) else whole.real).astype(like.dtype)


# Outside `jit`, this fuses the formulas' steps and saves their transposes. Inside, a call would hide operands' layouts.
@functools.partial(jax.jit, static_argnames=("call", "varied"), inline=True)
def _gradients(cotangents: Sequence[Array], kept: Sequence[Array], call: Call, varied: Sequence[int]) -> list[Array]:
    assert call.operation.gradient is not None
    owners = call.owners()
    inputs, outs = kept[: len(owners)], list(kept[len(owners) :])
    # The formulas follow PyTorch, whose complex gradients are the conjugates of JAX's.
    grads = [cotangent.conj() for cotangent in cotangents]
    for place, out in enumerate(outs):
        if not _has_tangent(out):
            grads.insert(place, None)
    operands, keywords = call.arguments(inputs)
    formulas = call.operation.gradient.formulas(grads, operands, outs, keywords)
    for place in varied:
        if owners[place] not in formulas:
            _refuse_gradient(call, owners[place])
    return [_fitted(formulas[owners[place]](), inputs[place]).conj() for place in varied]


def _transpose(cotangents: Sequence[Any], *arguments: Any, call: Call, varied: Sequence[int], types: Any) -> list[Any]:
    kept = arguments[: -len(varied)]
    return [*[None] * len(kept), *_gradients(list(map(ad.instantiate_zeros, cotangents)), kept, call, varied)]


def _refuse_forward_mode(*_: Any, call: Call, **__: Any) -> NoReturn:
    raise NotImplementedError(
        f"{call.operation.name}: the call is differentiated in forward mode, but estoc has only derivatives in reverse "
        "mode, such as those of jax.grad and jax.vjp"
    )


def register() -> None:
    ad.primitive_jvps[PRIMITIVE] = _jvp
    _TANGENT.def_abstract_eval(lambda *_, types, **__: types)
    ad.primitive_transposes[_TANGENT] = _transpose
    _TANGENT.def_impl(_refuse_forward_mode)
    mlir.register_lowering(_TANGENT, _refuse_forward_mode)
    ad.primitive_jvps[_TANGENT] = _refuse_forward_mode
    batching.primitive_batchers[_TANGENT] = _refuse_forward_mode
