"""Attention and its backward pass."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Literal

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._dtypes import FRAMEWORK_NAMES, dtype_name
from estoc._frameworks import Array, framework_of, shown
from estoc._keywords import Coefficient, Keywords, Kind, LimitKeywords, OptionalArray, ResultDType, Workspace
from estoc._loaded import loaded_torch
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._results import Result
from estoc._scaled import SEQUENCES

if TYPE_CHECKING:
    from torch import Tensor
    from typing_extensions import Unpack

_UNBOUNDED = 2**61


def _alignment(causal: Any, subject: str) -> str:
    if causal in (False, True):
        return "bottom_right" if causal else "none"
    if causal not in ("none", "bottom_right", "top_left"):
        raise ValueError(f'{subject} is {shown(causal)}, but it must be True, False, "bottom_right" or "top_left"')
    return str(causal)


def _sides(window: Any, subject: str) -> list[Any]:
    if not isinstance(window, SEQUENCES) or len(window) != 2:
        raise TypeError(f"{subject} is {shown(window)}, but it must be (left, right), each a number of keys or None")
    return [_UNBOUNDED if side is None else side for side in window]


def _mask_values(mask: Any, subject: str) -> Any:
    """The library takes booleans as bytes."""
    torch = loaded_torch()
    if torch is None or not isinstance(mask, torch.Tensor):
        return mask.view("uint8") if getattr(mask, "dtype", None) == "bool" else mask
    if mask.requires_grad and torch.is_grad_enabled():
        raise ValueError(f"{subject} requires a gradient, but it gets none; detach it")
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
    mask: Annotated[Array, Kind("Tensor", _mask_values)]
    q_ends: OptionalArray
    k_ends: OptionalArray
    k_lengths: OptionalArray
    page_table: OptionalArray
    workspace: Workspace


class ForwardKeywords(AttentionKeywords, total=False):
    k_scale: OptionalArray
    v_scale: OptionalArray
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
    for name in ("k", "v"):
        if isinstance(keywords.get(f"{name}_scale"), Real):
            keywords[f"{name}_factor"] = float(keywords.pop(f"{name}_scale"))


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


def _gradient(grads: list[Tensor], operands: list[Tensor], results: list[Tensor], keywords: Keywords) -> Formulas:
    @functools.cache
    def gradients() -> Any:
        shared = {name: value for name, value in keywords.items() if name in BACKWARD.keywords and name != "kernel"}
        return run(BACKWARD, (grads[0], *operands, *results), None, {**shared, "lse_gradient": grads[1]})

    names = "q", "k", "v", "sinks"
    return {name: functools.partial(lambda place: gradients()[place], place) for place, name in enumerate(names)}


def _no_second_derivative(*_: Any) -> Formulas:
    raise NotImplementedError("attention: a second derivative is asked for, but it has only the first")


ATTENTION = register(
    Operation(
        "attention",
        binding=_native.attention,
        operands=("q", "k", "v"),
        keywords=_ForwardArguments,
        outputs=(Output("o", _o), Output("lse", _lse)),
        gradient=Gradient(_gradient, reads_results=True),
        takes_scaled=False,
        expand=_numbers_apart,
    )
)

BACKWARD = register(
    Operation(
        "attention_backward",
        binding=_native.attention_backward,
        operands=("d_o", "q", "k", "v", "o", "lse"),
        keywords=BackwardKeywords,
        outputs=(*map(_like_operand, "qkv"), Output("sinks_gradient", _like_sinks)),
        gradient=Gradient(_no_second_derivative),
        takes_scaled=False,
    )
)
