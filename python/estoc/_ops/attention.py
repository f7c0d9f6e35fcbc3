"""Attention and its backward pass."""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from numbers import Integral, Real
from typing import TYPE_CHECKING, Annotated, Any, Literal

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._dtypes import FRAMEWORK_NAMES, dtype_name
from estoc._folds import Fold, joining, padded
from estoc._frameworks import Array, framework_of, shown
from estoc._keywords import Coefficient, Keywords, Kind, LimitKeywords, OptionalArray, ResultDType, Workspace
from estoc._loaded import is_loaded, loaded_torch
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._results import Result
from estoc._scaled import SEQUENCES

if TYPE_CHECKING:
    from typing_extensions import Unpack

_UNBOUNDED = 2**61
_MASK_TYPES = "bool", "uint8", "float32", "float16", "bfloat16"


def _alignment(causal: Any, subject: str) -> str:
    if isinstance(causal, bool) or causal in (False, True):  # Dynamo cannot compare a symbolic bool with a number.
        return "bottom_right" if causal else "none"
    if causal not in ("none", "bottom_right", "top_left"):
        raise ValueError(f'{subject} is {shown(causal)}, but it must be True, False, "bottom_right" or "top_left"')
    return str(causal)


def _sides(window: Any, subject: str) -> list[Any]:
    if not isinstance(window, SEQUENCES) or len(window) != 2:
        raise TypeError(f"{subject} is {shown(window)}, but it must be (left, right), each a number of keys or None")
    for name, side in zip(("left", "right"), window, strict=True):
        if isinstance(side, (int, Integral)) and side < 0:
            raise ValueError(
                f"{subject} has {side} on the {name}, but a side must be a number of keys, or None for no bound"
            )
    return [_UNBOUNDED if side is None else side for side in window]


def _without_gradient(array: Any, subject: str) -> Any:
    if getattr(array, "requires_grad", False) and loaded_torch().is_grad_enabled():
        raise ValueError(
            f"{subject} requires a gradient, but estoc computes none for it, so it cannot be trained here; "
            "detach it only if it is a constant"
        )
    return array


def is_causal_bias(mask: Any) -> bool:
    """PyTorch's `CausalBias` is a tensor whose attributes describe a mask, and whose memory is uninitialised."""
    if not is_loaded("torch.nn.attention.bias"):
        return False
    from torch.nn.attention.bias import CausalBias

    return isinstance(mask, CausalBias)


def mask_values(mask: Any, subject: str) -> Any:
    """The library takes booleans as bytes, so its own list of types would lack them."""
    if hasattr(mask, "dtype") and str(mask.dtype).removeprefix("torch.") not in _MASK_TYPES:
        raise TypeError(f"{subject} has type {mask.dtype}, but it must be bool or u8 to hide keys, or f32, f16 or bf16")
    torch = loaded_torch()
    if torch is None or not isinstance(mask, torch.Tensor):
        return mask.view("uint8") if getattr(mask, "dtype", None) == "bool" else mask
    if is_causal_bias(mask):
        raise TypeError(
            f'{subject} is a CausalBias, but it must hold its values; give causal="top_left" for causal_upper_left, '
            "or causal=True for causal_lower_right"
        )
    _without_gradient(mask, subject)
    if mask.dtype != torch.bool:
        return mask
    # Inductor cannot view booleans as another type.
    return mask.to(torch.uint8) if torch.compiler.is_compiling() else mask.view(torch.uint8)


class AttentionKeywords(LimitKeywords, total=False):
    scale: Coefficient
    causal: Annotated[bool | Literal["bottom_right", "top_left"] | None, Kind("str", _alignment)]
    window: Annotated[Sequence[int | None] | None, Kind("SymInt[]", _sides)]
    softcap: Coefficient
    sinks: OptionalArray
    mask: Annotated[Array, Kind("Tensor", mask_values)]
    q_ends: OptionalArray
    k_ends: OptionalArray
    k_lengths: OptionalArray
    page_table: OptionalArray
    workspace: Workspace


class ForwardKeywords(AttentionKeywords, total=False):
    k_scale: Annotated[Array, Kind("Tensor", _without_gradient)]
    v_scale: Annotated[Array, Kind("Tensor", _without_gradient)]
    out_dtype: ResultDType


class _ForwardArguments(ForwardKeywords, total=False):
    k_factor: float | None
    v_factor: float | None


class BackwardKeywords(AttentionKeywords, total=False):
    lse_gradient: OptionalArray


def attention(
    q: Array, k: Array, v: Array, *, return_lse: bool = False, out: Any = None, **keywords: Unpack[ForwardKeywords]
) -> Any:
    """`softmax(scale * q k^T) v` for each sequence and head. A query that sees no key gives 0.

    `q` is [B, Lq, H, d], `k` is [B, Lk, Hkv, d] and `v` is [B, Lk, Hkv, dv]. Head h reads head h // (H // Hkv) of `k`
    and `v`, which have q's type or are FP8. The result is [B, Lq, H, dv], in q's type unless `out_dtype` is given.

    Args:
        return_lse: Returns `(o, lse)`, and `out` is then such a pair. `lse` is the natural logarithm of each softmax's
            denominator, in f32: [B, H, Lq], or [H, tokens] if `q` is packed.
        scale: 1 / sqrt(d) unless given.
        causal: True aligns the mask at the bottom right, as decoding needs, and "top_left" as PyTorch does.
        window: (left, right): how many keys a query sees on each side of that diagonal, or None for no bound.
        softcap: A scaled score s becomes softcap * tanh(s / softcap), before any mask.
        sinks: [H]. The score of one more key, which every query sees and whose value is 0.
        mask: It broadcasts to [B, H, Lq, Lk]. False hides a key, and floats are added to the scores.
        q_ends, k_ends: [B]. Where each sequence ends in a packed array of [tokens, heads, d].
        k_lengths: [B]. How many of each sequence's keys are in use.
        page_table: [B, n], with `k_lengths`. `k` and `v` are then [pages, page, Hkv, d].
        k_scale, v_scale: What FP8 codes are multiplied by: a number, or f32 that broadcasts to [B, Hkv].
        kernel, tuning, workspace, max_sms, max_threads: As for `gemm`.
    """
    if not return_lse:
        if isinstance(out, SEQUENCES):
            raise TypeError(f"attention: out is a sequence of {len(out)}, but without return_lse it must be one array")
        out = _completed(ATTENTION, (q, k, v), (out, None), dict(keywords))
    o, lse = run(ATTENTION, (q, k, v), out, dict(keywords))
    return (o, lse) if return_lse else o


def attention_candidates(q: Array, k: Array, v: Array, **keywords: Unpack[ForwardKeywords]) -> list[Candidate]:
    """What the planner weighs for `attention`: the kernels that can run, best first, then the rest."""
    return candidates(ATTENTION, "attention_candidates", (q, k, v), None, dict(keywords))


def attention_backward(
    do: Array,
    q: Array,
    k: Array,
    v: Array,
    o: Array,
    lse: Array,
    *,
    sinks_gradient: Array = None,
    out: tuple[Array, Array, Array] | None = None,
    **keywords: Unpack[BackwardKeywords],
) -> tuple[Array, Array, Array]:
    """`dq, dk, dv`, from the gradient of `o` and the arguments and results of `attention`, with the same bits always.

    Args:
        sinks_gradient: [H]. It is filled with the gradient of `sinks`.
        lse_gradient: That of `lse`, if the loss depends on it.
    """
    if out is not None and not (isinstance(out, SEQUENCES) and len(out) == 3):
        raise TypeError(f"attention_backward: out is {shown(out)}, but it must be a tuple of 3 arrays (dq, dk, dv)")
    operands = do, q, k, v, o, lse
    outs = _completed(BACKWARD, operands, (*(out or (None,) * 3), sinks_gradient), dict(keywords))
    dq, dk, dv, _ = run(BACKWARD, operands, outs, dict(keywords))
    return dq, dk, dv


def _completed(operation: Operation, operands: Sequence[Array], given: Sequence[Array], keywords: Keywords) -> Any:
    """The `out` of a call whose caller may have given only some of the results."""
    if all(each is None for each in given):
        return None
    like = operands[0]

    def allocated(output: Output) -> Array:
        result = output.rule(operation.name, *operands, keywords)
        torch = loaded_torch()
        if torch is not None and isinstance(like, torch.Tensor):  # A tracer must see the allocation.
            return like.new_empty(result.shape, dtype=getattr(torch, FRAMEWORK_NAMES[result.dtype]))
        return result.allocate(framework_of(like, f"{operation.name}: the first argument"), like)

    return [allocated(output) if each is None else each for each, output in zip(given, operation.outputs, strict=True)]


def _numbers_apart(call: str, out: Any, keywords: Keywords) -> None:
    """An argument of a PyTorch op is either a tensor or a number."""
    for scale, factor in (("k_scale", "k_factor"), ("v_scale", "v_factor")):
        if scale in keywords and isinstance(keywords[scale], Real):
            keywords[factor] = float(keywords.pop(scale))


def result_like(array: Array, subject: str, dtype: str | None = None) -> Result:
    if not hasattr(array, "shape"):
        raise TypeError(f"{subject} is {shown(array)}, but it must be an array")
    return Result(tuple(array.shape), dtype or dtype_name(array.dtype, subject))


def _o(call: str, q: Array, k: Array, v: Array, keywords: Keywords) -> Result:
    result = result_like(q, f"{call}: q", keywords.get("out_dtype"))
    return result._replace(shape=result.shape[:-1] + result_like(v, f"{call}: v").shape[-1:])


def _lse(call: str, q: Array, k: Array, v: Array, keywords: Keywords) -> Result:
    shape = result_like(q, f"{call}: q").shape
    return Result(shape[:-3] + shape[-3:-1][::-1], "f32")


def _like_operand(name: str) -> Output:
    place = ("do", "q", "k", "v").index(name)
    return Output(f"d{name}", lambda call, *operands: result_like(operands[place], f"{call}: {name}"))


def _like_sinks(call: str, *operands_and_keywords: Any) -> Result:
    sinks = operands_and_keywords[-1].get("sinks")
    return Result((0,), "f32") if sinks is None else result_like(sinks, f"{call}: sinks")


def _gradient(grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords) -> Formulas:
    @functools.cache
    def gradients() -> Any:
        shared = {name: value for name, value in keywords.items() if name in BACKWARD.keywords and name != "kernel"}
        return run(BACKWARD, (grads[0], *operands, *results), None, {**shared, "lse_gradient": grads[1]})

    names = "q", "k", "v", "sinks"
    return {name: functools.partial(lambda place: gradients()[place], place) for place, name in enumerate(names)}


def _no_second_derivative(*_: Any) -> Formulas:
    raise NotImplementedError("attention: a second derivative is asked for, but it has only the first")


def _fold(names: Sequence[str], mapped: Set[str], *operands_and_keywords: Any) -> Fold | None:
    """The examples' sequences become one batch. `names` are those of the operands."""
    *operands, keywords = operands_and_keywords
    if any(keywords[name] is not None for name in ("q_ends", "k_ends", "page_table")):
        return None
    if "lse_gradient" in keywords and keywords["sinks"] is not None:
        return None  # The gradient of the sinks would be summed over the examples.
    of_sequences = {name: keywords.get(name) for name in ("k_lengths", "lse_gradient")}
    fold = joining(**dict(zip(names, operands, strict=True)), **of_sequences)
    for name, rank in (("mask", 4), ("k_scale", 2), ("v_scale", 2)):
        if keywords.get(name) is not None:
            sequences, *others = padded(keywords[name].shape, rank)
            if name in mapped or sequences > 1:
                fold.shapes[name] = (operands[0].shape[0], *others)
    return fold


_FORWARD_OPERANDS = "q", "k", "v"
_BACKWARD_OPERANDS = "d_o", *_FORWARD_OPERANDS, "o", "lse"

ATTENTION = register(
    Operation(
        "attention",
        binding=_native.attention,
        operands=_FORWARD_OPERANDS,
        keywords=_ForwardArguments,
        outputs=(Output("o", _o), Output("lse", _lse)),
        gradient=Gradient(_gradient, reads_results=True),
        fold=functools.partial(_fold, _FORWARD_OPERANDS),
        takes_scaled=False,
        expand=_numbers_apart,
    )
)

BACKWARD = register(
    Operation(
        "attention_backward",
        binding=_native.attention_backward,
        operands=_BACKWARD_OPERANDS,
        keywords=BackwardKeywords,
        outputs=(*map(_like_operand, "qkv"), Output("sinks_gradient", _like_sinks)),
        gradient=Gradient(_no_second_derivative),
        fold=functools.partial(_fold, _BACKWARD_OPERANDS),
        takes_scaled=False,
    )
)
