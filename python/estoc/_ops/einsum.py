"""The contraction of two tensors."""

from __future__ import annotations

import string
from collections.abc import Set
from typing import TYPE_CHECKING, Literal, TypeAlias

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._folds import Fold, broadcasting
from estoc._frameworks import Array
from estoc._keywords import EpilogueKeywords, Keywords, OptionalArray, PlannerKeywords, Workspace, beta_of
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._ops.neutral import arange, is_surely_one, namespace, where
from estoc._results import Result, broadcast_extent, product_dtype

if TYPE_CHECKING:
    from typing_extensions import Unpack

Labels: TypeAlias = tuple[str, str, str]
"""A letter for each axis of `a`, of `b` and of the result."""


class EinsumKeywords(EpilogueKeywords, PlannerKeywords, total=False):
    c: OptionalArray
    math: Literal["ieee", "tf32", "fast"] | None
    workspace: Workspace
    max_sms: int | None
    max_threads: int | None


class _EinsumArguments(EinsumKeywords, total=False):
    subscripts: str


def einsum(subscripts: str, a: Array, b: Array, *, out: Array = None, **keywords: Unpack[EinsumKeywords]) -> Array:
    """`alpha * numpy.einsum(subscripts, a, b) + beta * c`, as a GEMM that copies only what its strides cannot reach.

    Args:
        subscripts: Such as "bhqd,bkd->bhqk". As in NumPy, a repeated letter takes a diagonal, "..." and extents of 1
            broadcast, and "->" with the output may be left out.
        c: It broadcasts to the result's shape.
        out, out_dtype, alpha, beta, math, kernel, tuning, workspace, max_sms, max_threads: As for `gemm`.
    """
    return run(EINSUM, (a, b), out, {**keywords, "subscripts": subscripts})


def einsum_candidates(
    subscripts: str, a: Array, b: Array, *, out: Array = None, **keywords: Unpack[EinsumKeywords]
) -> list[Candidate]:
    """What the planner weighs for the GEMM of an `einsum`, each with the time and the workspace of the whole call."""
    return candidates(EINSUM, "einsum_candidates", (a, b), out, {**keywords, "subscripts": subscripts})


def _labels(a: Array, b: Array, keywords: Keywords) -> Labels:
    return _native.einsum_labels(len(a.shape), len(b.shape), {"subscripts": keywords.get("subscripts")})


def _result(call: str, a: Array, b: Array, keywords: Keywords) -> Result:
    dtype = product_dtype(call, a, b, keywords)
    of_a, of_b, of_result = _labels(a, b, keywords)
    extents = dict(zip(of_a, a.shape, strict=True))
    for label, extent in zip(of_b, b.shape, strict=True):
        if label in of_result:
            extents[label] = broadcast_extent(extents.get(label, extent), extent)
    return Result(tuple(extents[label] for label in of_result), dtype)


def _operand_gradient(grad: Array, own: Array, other: Array, labels: Labels, shared: Keywords) -> Array:
    """`labels` are those of `own`, of `other` and of `grad`."""
    of_own, of_other, of_grad = labels
    # The contraction itself sums along the axes that `own` is broadcast along.
    kept = [
        of_own.index(label) == axis and label in of_other + of_grad and not is_surely_one(own, axis)
        for axis, label in enumerate(of_own)
    ]
    of_result = "".join(label for label, keep in zip(of_own, kept, strict=True) if keep)
    result = einsum(f"{of_grad},{of_other}->{of_result}", grad, other.conj(), **shared)
    result = result[tuple(slice(None) if keep else None for keep in kept)]

    def index_along(axis: int) -> Array:
        return arange(own.shape[axis], own)[(..., *[None] * (own.ndim - 1 - axis))]

    for axis, label in enumerate(of_own):
        if of_own.index(label) != axis:  # Only the diagonal took part.
            result = where(index_along(axis) == index_along(of_own.index(label)), result, 0)
    return namespace(result).broadcast_to(result, own.shape)


def contraction_gradient(grad: Array, a: Array, b: Array, labels: Labels, keywords: Keywords) -> Formulas:
    """The result may have labels that neither operand has."""
    of_a, of_b, of_result = labels
    shared = {name: keywords.get(name) for name in ("alpha", "math", "max_threads", "max_sms")}
    return {
        "a": lambda: _operand_gradient(grad, a, b, (of_a, of_b, of_result), shared),
        "b": lambda: _operand_gradient(grad, b, a, (of_b, of_a, of_result), shared),
        "c": lambda: grad * beta_of(keywords),
    }


def _gradient(grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords) -> Formulas:
    a, b = operands
    return contraction_gradient(grads[0], a, b, _labels(a, b, keywords), keywords)


def _fold(mapped: Set[str], a: Array, b: Array, keywords: Keywords) -> Fold | None:
    if mapped == {"c"}:
        return None
    of_a, of_b, of_result = _labels(a, b, keywords)
    label = next(letter for letter in string.ascii_letters if letter not in of_a + of_b)
    subscripts = f"{label * ('a' in mapped)}{of_a},{label * ('b' in mapped)}{of_b}->{label}{of_result}"
    shapes = {name: operand.shape for name, operand in (("a", a), ("b", b)) if name in mapped}
    shapes |= broadcasting(mapped, len(of_result), c=keywords["c"])
    return Fold(shapes, joins=False, keywords={"subscripts": subscripts})


EINSUM = register(
    Operation(
        "einsum",
        binding=_native.einsum,
        operands=("a", "b"),
        keywords=_EinsumArguments,
        outputs=(Output("out", _result),),
        gradient=Gradient(_gradient),
        fold=_fold,
    )
)
