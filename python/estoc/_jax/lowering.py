"""Compiles the primitive to XLA's custom call, whose handler is in binding/xla.cpp."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy
from jax.interpreters import mlir

from estoc import _native
from estoc._frameworks import Array
from estoc._jax.primitive import PRIMITIVE, Call
from estoc._jax.stand_ins import stand_in_for

_TARGET = "estoc"


def _stored_order(value: Any, rank: int) -> list[int]:
    """The order in memory of a value's axes, from the outermost, in which XLA can hand it over without a copy.

    Any order gives the right result, since XLA copies an operand that does not lie as the call asks.
    """
    source = getattr(value.owner, "operation", None)
    if source is not None and source.name == "stablehlo.transpose":
        axes = list(source.attributes["permutation"])
        return [axes.index(axis) for axis in _stored_order(source.operands[0], rank)]
    if source is not None and source.name == "stablehlo.custom_call" and "result_layouts" in source.attributes:
        layout = source.attributes["result_layouts"][list(source.results).index(value)]
        return [int(axis) for axis in numpy.array(layout)[::-1]] if rank > 1 else list(range(rank))
    return list(range(rank))


def _lower(gpu: int | None, context: Any, *values: Any, call: Call, results: Sequence[tuple[Any, Any]]) -> Any:
    inputs = [
        stand_in_for(array, _stored_order(value, array.ndim))
        for array, value in zip(context.avals_in, values, strict=True)
    ]
    with call.staged(inputs, gpu) as (outs, arguments, addresses):
        transcript = call.operation.binding.transcribe(*addresses, *arguments)
    parts = jax.tree.leaves(outs)
    # A result that the call does not fill starts as an input of zeros, whose memory it takes over. Those come last,
    # since the transcript numbers the results and then the call's own inputs.
    zeroed = [place for place, part in enumerate(parts) if part.zeroed]

    def custom_call(*arrays: Array) -> list[Array]:
        zeros = [jax.numpy.zeros_like(arrays[0], parts[place].dtype, parts[place].shape) for place in zeroed]
        filled = jax.ffi.ffi_call(
            _TARGET,
            [jax.ShapeDtypeStruct(part.shape, part.dtype) for part in parts],
            input_layouts=[*(array.order for array in inputs), *(parts[place].order for place in zeroed)],
            output_layouts=[part.order for part in parts],
            input_output_aliases=dict(enumerate(zeroed, len(inputs))),
        )(*arrays, *zeros, transcript=transcript)
        return [array.astype(dtype) for array, (_, dtype) in zip(filled, results, strict=True)]

    with jax.enable_x64(True):  # A result is computed in its usual type, and only then narrowed, as in an eager call.
        return mlir.lower_fun(custom_call, multiple_results=True)(context, *values)


def register() -> None:
    for platform, handler in _native.xla_handlers.items():
        jax.ffi.register_ffi_target(_TARGET, handler, platform=platform)
    # The handler learns which GPU it runs on. The first one only tells what kind a prepacked weight must be for.
    for platform, gpu in (("cpu", None), ("cuda", 0)):
        # JAX lowers a cacheable primitive apart from its operands, whose layouts could then not be seen.
        mlir.register_lowering(PRIMITIVE, functools.partial(_lower, gpu), platform, cacheable=False)
