"""Reductions over any set of axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._folds import Fold, broadcasting
from estoc._frameworks import Array
from estoc._keywords import Axes, EpilogueKeywords, Keywords, Kind, OptionalArray, PlannerKeywords, Workspace, beta_of
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._ops.neutral import cast, in_f32, namespace, where
from estoc._results import Result, dtype_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Reduction: TypeAlias = Literal["sum", "mean", "prod", "min", "max", "absmax", "sumsq", "argmin", "argmax"]


class ReduceKeywords(EpilogueKeywords, PlannerKeywords, total=False):
    c: OptionalArray
    workspace: Workspace
    max_threads: int | None


class _ReduceArguments(ReduceKeywords, total=False):
    reduction: Annotated[Reduction, Kind("str", lambda reduction, subject: str(reduction))]
    axis: Axes
    keepdims: bool


def reduce(
    x: Array,
    reduction: Reduction = "sum",
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    *,
    out: Array = None,
    **keywords: Unpack[ReduceKeywords],
) -> Array:
    """`alpha * reduction(x over axis) + beta * c`, over all axes unless some are given.

    NaN propagates, ties go to the first index, and an index counts through the reduced axes in row-major order.

    Args:
        reduction: "sum", "mean", "prod", "min", "max", "absmax", "sumsq", "argmin" or "argmax".
        out_dtype: By default that of `x`; f32 for FP8, s64 for indices and integer sums, and f64 for integer means.
        kernel, tuning, workspace, max_threads: As for `gemm`.
    """
    return run(REDUCE, (x,), out, {**keywords, "reduction": reduction, "axis": axis, "keepdims": keepdims})


def reduce_candidates(
    x: Array,
    reduction: Reduction = "sum",
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    *,
    out: Array = None,
    **keywords: Unpack[ReduceKeywords],
) -> list[Candidate]:
    """What the planner weighs for `reduce`: the kernels that can run, best first, then the rest."""
    arguments = {**keywords, "reduction": reduction, "axis": axis, "keepdims": keepdims}
    return candidates(REDUCE, "reduce_candidates", (x,), out, arguments)


def _reduced_axes(rank: int, axis: Sequence[int] | None) -> list[int]:
    return [place for place in range(rank) if axis is None or place in axis or place - rank in axis]


def _result(call: str, x: Array, keywords: Keywords) -> Result:
    usual = _native.reduced_type(dtype_of(x, f"{call}: x"), {"reduction": keywords.get("reduction")})
    c = keywords.get("c")
    dtype = keywords.get("out_dtype") or (usual if c is None else dtype_of(c, f"{call}: c"))
    shape = list(x.shape)
    for axis in reversed(_reduced_axes(len(shape), keywords.get("axis"))):
        shape[axis : axis + 1] = [1] if keywords.get("keepdims") else []
    return Result(tuple(shape), dtype)


def _slope(x: Array, reduction: str, axes: list[int]) -> Array:
    """The derivative of a reduction with respect to each element of `x`."""

    def over_axes(values: Array, how: Any = "sum") -> Array:
        return reduce(values, how, axes, keepdims=True)

    if reduction in ("sum", "mean"):
        count = functools.reduce(lambda count, axis: count * x.shape[axis], axes, 1)
        return namespace(x).ones_like(x) / (count if reduction == "mean" else 1)
    if reduction == "sumsq":
        return 2 * x
    if reduction == "prod":
        zero = cast(x == 0, x.dtype)
        return where(over_axes(zero) == zero, over_axes(x + zero, "prod") / (x + zero), 0)
    # Elements that tie share the gradient equally.
    chosen = cast((abs(x) if reduction == "absmax" else x) == over_axes(x, reduction), x.dtype)
    return chosen / over_axes(chosen) * (namespace(x).sign(x) if reduction == "absmax" else 1)


def _gradient(grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords) -> Formulas:
    (grad,), (x,) = grads, operands
    x = x if x.dtype == namespace(x).float64 else in_f32(x)
    axes = _reduced_axes(x.ndim, keywords.get("axis"))
    kept = grad.reshape([1 if axis in axes else extent for axis, extent in enumerate(x.shape)])
    alpha = 1 if keywords.get("alpha") is None else keywords["alpha"]
    return {
        "x": lambda: alpha * kept * _slope(x, keywords.get("reduction") or "sum", axes),
        "c": lambda: grad * beta_of(keywords),
    }


def _fold(mapped: Set[str], x: Array, keywords: Keywords) -> Fold:
    axes = _reduced_axes(x.ndim, keywords.get("axis"))
    rank = x.ndim if keywords.get("keepdims") else x.ndim - len(axes)
    shapes = {"x": x.shape} | broadcasting(mapped, rank, c=keywords["c"])
    return Fold(shapes, joins=False, keywords={"axis": [axis + 1 for axis in axes]})


REDUCE = register(
    Operation(
        "reduce",
        binding=_native.reduce,
        operands=("x",),
        keywords=_ReduceArguments,
        outputs=(Output("out", _result),),
        gradient=Gradient(_gradient),
        fold=_fold,
        released_order="c out alpha beta out_dtype kernel max_threads reduction axis keepdims",
    )
)
