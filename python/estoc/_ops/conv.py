"""Convolution, and its two gradients.

The three passes are one trilinear form in x, w and y, of which each takes two and gives the third. So a pass's gradient
in an operand is the pass that gives that operand, and derivatives of any order need nothing more.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence, Set
from typing import TYPE_CHECKING, Annotated, Any, Literal

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._folds import Fold, joining, padded
from estoc._frameworks import Array
from estoc._keywords import (
    Count,
    EpilogueKeywords,
    Keywords,
    Kind,
    LimitKeywords,
    OptionalArray,
    Workspace,
    beta_of,
)
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._ops.activations import through_activation
from estoc._ops.conv_geometry import Padding, Shape, Steps, checked_shape, output_extents, refuse_flat_pairs, sides_of
from estoc._ops.conv_torch import ChannelsLastTensor, follow_cudnn
from estoc._ops.neutral import accumulator_dtype, cast, namespace
from estoc._results import Result, product_dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack


class WeightGradientKeywords(EpilogueKeywords, LimitKeywords, total=False):
    stride: Steps
    padding: Padding
    dilation: Steps
    groups: Count | None
    c: OptionalArray
    math: Literal["ieee", "tf32", "fast"] | None
    workspace: Workspace


class ConvKeywords(WeightGradientKeywords, total=False):
    bias: OptionalArray
    activation: Literal["none", "relu", "gelu", "gelu_tanh", "silu"] | None


class _Arguments(ConvKeywords, total=False):
    padding_high: Steps
    # With this, each array has its channels second, as in PyTorch, and a new result has this memory format.
    torch_format: Literal["contiguous", "channels_last"] | None


class _GradientArguments(_Arguments, total=False):
    shape: Annotated[Shape, Kind("SymInt[]", checked_shape, lambda out: getattr(out, "shape", None))]


def conv(x: Array, w: Array, *, out: Array = None, **keywords: Unpack[ConvKeywords]) -> Array:
    """`activation(alpha * correlation(x, w) + beta * c + bias)`, on 1 to 3 axes.

    `x` is [N, *space, C], `w` is [K, *filter, C / groups], and the result is [N, *space, K]. Channels-first data is a
    permuted view. Both have one type: f64, f32, f16, bf16, e4m3 or s8.

    Args:
        stride, dilation: A number, or one for each axis; 1 by default.
        padding: The zeros around `x`: a number, one for each axis, or a (low, high) pair for each. Negative ones crop.
        groups: It must divide C and K. Each group of filters reads only its own channels.
        c: It broadcasts to the result's shape.
        bias: [K].
        activation: "relu", "gelu", "gelu_tanh" or "silu".
        out, out_dtype, alpha, beta, math, kernel, tuning, workspace, max_sms, max_threads: As for `gemm`.
    """
    return run(CONV, (x, w), out, _arguments("conv", (x, w), keywords))


def conv_input_gradient(
    dy: Array, w: Array, shape: Shape, *, out: Array = None, **keywords: Unpack[ConvKeywords]
) -> Array:
    """The gradient of `conv` in an `x` of this shape, which is also a transposed convolution.

    The keywords are the forward call's, but the epilogue applies to this result, so `bias` is [C].
    It takes no 8-bit type.
    """
    return run(INPUT_GRADIENT, (dy, w), out, _arguments("conv_input_gradient", (dy, w), keywords, shape=shape))


def conv_weight_gradient(
    dy: Array, x: Array, shape: Shape, *, out: Array = None, **keywords: Unpack[WeightGradientKeywords]
) -> Array:
    """Likewise, the gradient in a `w` of this shape, with no bias or activation. `c=out` accumulates."""
    return run(WEIGHT_GRADIENT, (dy, x), out, _arguments("conv_weight_gradient", (dy, x), keywords, shape=shape))


def conv_candidates(x: Array, w: Array, *, out: Array = None, **keywords: Unpack[ConvKeywords]) -> list[Candidate]:
    """What the planner weighs for `conv`: the kernels that can run, best first, then the rest."""
    call = "conv_candidates"
    return candidates(CONV, call, (x, w), out, _arguments(call, (x, w), keywords))


def conv_input_gradient_candidates(
    dy: Array, w: Array, shape: Shape, *, out: Array = None, **keywords: Unpack[ConvKeywords]
) -> list[Candidate]:
    """Likewise, for `conv_input_gradient`."""
    call = "conv_input_gradient_candidates"
    return candidates(INPUT_GRADIENT, call, (dy, w), out, _arguments(call, (dy, w), keywords, shape=shape))


def conv_weight_gradient_candidates(
    dy: Array, x: Array, shape: Shape, *, out: Array = None, **keywords: Unpack[WeightGradientKeywords]
) -> list[Candidate]:
    """Likewise, for `conv_weight_gradient`."""
    call = "conv_weight_gradient_candidates"
    return candidates(WEIGHT_GRADIENT, call, (dy, x), out, _arguments(call, (dy, x), keywords, shape=shape))


def _arguments(call: str, operands: tuple[Array, Array], keywords: Mapping[str, Any], **others: Any) -> Keywords:
    """An argument of a PyTorch op is a flat list, so the two sides of the padding travel apart."""
    for name in ("padding_high", "torch_format", "shape"):
        if name in keywords:
            raise TypeError(f"{call}: there is no keyword {name}")
    rank = getattr(operands[0], "ndim", 0)
    if rank == getattr(operands[1], "ndim", 0):  # Otherwise the fault is in an operand.
        refuse_flat_pairs(keywords.get("padding"), rank - 2, f"{call}: padding")
    return {**keywords, **sides_of(keywords.get("padding"), f"{call}: padding"), **others}


def _forward_shape(x: Sequence[int], w: Sequence[int], keywords: Keywords) -> tuple[int, ...]:
    if len(x) != len(w) or len(x) < 3:
        return ()
    if keywords.get("torch_format") is None:
        return (x[0], *output_extents(x[1:-1], w[1:-1], keywords), w[0])
    return (x[0], w[0], *output_extents(x[2:], w[2:], keywords))


def _result(names: tuple[str, str], call: str, first: Array, second: Array, keywords: Keywords) -> Result:
    dtype = product_dtype(call, first, second, keywords, names)
    if names[0] == "x":
        shape = _forward_shape(tuple(first.shape), tuple(second.shape), keywords)
    else:
        shape = keywords.get("shape") or checked_shape(keywords.get("shape"), f"{call}: shape")
    return (ChannelsLastTensor if keywords.get("torch_format") == "channels_last" else Result)(tuple(shape), dtype)


_SHARED = "stride", "padding", "padding_high", "dilation", "groups", "torch_format", "alpha", "math"


def _gradient(
    own: str, grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords
) -> Formulas:
    """Of the pass that gives `own`."""
    operation, grad = _PASS_GIVING[own], grads[0]
    if keywords.get("activation") not in (None, "none"):
        # The forward pass does not keep the activation's input, so it is computed again.
        before = run(operation, operands, None, keywords | {"activation": None, "kernel": None})
        grad = through_activation(grad, before, keywords["activation"], False)
    arrays = {own: grad, **dict(zip(operation.operands, operands, strict=True))}
    shared = {name: keywords[name] for name in (*_SHARED, "max_sms", "max_threads") if keywords.get(name) is not None}

    def of_operand(name: str) -> Array:
        other = _PASS_GIVING[name]
        first, second = arrays[other.operands[0]], arrays[other.operands[1]]
        if first.dtype != second.dtype:  # The result had a type of its own, and f32 holds both.
            first, second = (cast(each, namespace(grad).float32) for each in (first, second))
        sized = {} if other is CONV else {"shape": tuple(arrays[name].shape)}
        return run(other, (first, second), None, shared | sized)

    def of_bias() -> Array:
        channels = grad.ndim - 1 if keywords.get("torch_format") is None else 1
        return grad.sum([axis for axis in range(grad.ndim) if axis != channels], dtype=accumulator_dtype(grad))

    formulas: Formulas = {name: functools.partial(of_operand, name) for name in operation.operands}
    return formulas | {"c": lambda: grad * beta_of(keywords), "bias": of_bias}


def _fold(mapped: Set[str], x: Array, w: Array, keywords: Keywords) -> Fold:
    """The examples' images become one batch."""
    fold = joining(x=x)
    if keywords["c"] is not None:
        images, *others = padded(keywords["c"].shape, x.ndim)
        if "c" in mapped or images > 1:
            fold.shapes["c"] = (x.shape[0], *others)
    return fold


def _pass(name: str, operands: tuple[str, str], gives: str) -> Operation:
    return register(
        Operation(
            name,
            binding=getattr(_native, name),
            operands=operands,
            keywords=_Arguments if name == "conv" else _GradientArguments,
            outputs=(Output("out", functools.partial(_result, operands)),),
            gradient=Gradient(functools.partial(_gradient, gives), skips_op=True),
            fold=_fold if name == "conv" else None,
            takes_scaled=False,
            settle=follow_cudnn,
        )
    )


CONV = _pass("conv", ("x", "w"), gives="dy")
INPUT_GRADIENT = _pass("conv_input_gradient", ("dy", "w"), gives="x")
WEIGHT_GRADIENT = _pass("conv_weight_gradient", ("dy", "x"), gives="w")
_PASS_GIVING = {"dy": CONV, "x": INPUT_GRADIENT, "w": WEIGHT_GRADIENT}
