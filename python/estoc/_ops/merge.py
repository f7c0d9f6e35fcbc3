"""Joining the attention of the same queries over two sets of keys."""

from __future__ import annotations

from collections.abc import Set
from typing import TYPE_CHECKING, Any

from estoc import _native
from estoc._dispatch import run
from estoc._folds import Fold, joining
from estoc._frameworks import Array
from estoc._keywords import Keywords, LimitKeywords, ResultDType
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._ops.attention import result_like
from estoc._ops.neutral import in_f32, sigmoid, where
from estoc._results import Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


class MergeKeywords(LimitKeywords, total=False):
    out_dtype: ResultDType


def merge_attention(
    o1: Array,
    lse1: Array,
    o2: Array,
    lse2: Array,
    *,
    out: tuple[Array, Array] | None = None,
    **keywords: Unpack[MergeKeywords],
) -> tuple[Array, Array]:
    """`o, lse` over the keys of both parts, each as `attention` returned it. Give any sinks to only one of them."""
    results: tuple[Array, Array] = run(MERGE, (o1, lse1, o2, lse2), out, dict(keywords))
    return results


def _o(call: str, o1: Array, *others: Any) -> Result:
    return result_like(o1, f"{call}: o1", others[-1].get("out_dtype"))


def _gradient(grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords) -> Formulas:
    (d_o, d_lse), (o1, lse1, o2, lse2), merged = grads, operands, results[0]

    def of_part(number: int, o: Array, lse: Array, other_lse: Array) -> Formulas:
        has_keys = lse != float("-inf")
        # The merged lse is rounded, so where it is large, shares that came from it would not add up to 1.
        share = sigmoid(where(has_keys, in_f32(lse) - in_f32(other_lse), float("-inf")))

        def of_lse() -> Array:
            return where(has_keys, share * (d_lse + (in_f32(d_o) * (in_f32(o) - merged)).sum(-1).mT), 0)

        return {f"o{number}": lambda: share.mT[..., None] * d_o, f"lse{number}": of_lse}

    return of_part(1, o1, lse1, lse2) | of_part(2, o2, lse2, lse1)


def _fold(mapped: Set[str], o1: Array, lse1: Array, o2: Array, lse2: Array, keywords: Keywords) -> Fold:
    # A packed part, [tokens, H, dv], is one sequence of a batch.
    return joining(o1=o1, lse1=lse1, o2=o2, lse2=lse2)._replace(joins=o1.ndim == 4)


MERGE = register(
    Operation(
        "merge_attention",
        binding=_native.merge_attention,
        operands=("o1", "lse1", "o2", "lse2"),
        keywords=MergeKeywords,
        outputs=(Output("o", _o), Output("lse", lambda call, o1, lse1, *_: result_like(lse1, f"{call}: lse1", "f32"))),
        gradient=Gradient(_gradient, reads_results=True),
        fold=_fold,
        takes_scaled=False,
    )
)
