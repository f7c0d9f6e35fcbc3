"""The steps of an expert layer that move between slots and sorted rows: the sort before it, and the sum after."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._folds import joining
from estoc._frameworks import Array
from estoc._keywords import Count, Keywords, LimitKeywords, OptionalArray, ResultDType, Workspace, required_count
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._ops.neutral import in_f32, merged_axes, namespace, where
from estoc._ops.rows import picked_rows, summed_rows
from estoc._results import Result, dtype_of, leading_extents

if TYPE_CHECKING:
    from typing_extensions import Unpack

SortedSlots: TypeAlias = tuple[Array, Array, Array]


class SortKeywords(LimitKeywords, total=False):
    first_expert: int | None
    workspace: Workspace


class _SortArguments(SortKeywords, total=False):
    experts: Count


class CombineKeywords(LimitKeywords, total=False):
    out_dtype: ResultDType


class _CombineArguments(CombineKeywords, total=False):
    weights: OptionalArray


def sort_by_expert(
    ids: Array, experts: int, *, out: SortedSlots | None = None, **keywords: Unpack[SortKeywords]
) -> SortedSlots:
    """`ends, tokens, positions`: the slots of `ids`, [T, k], as rows in a stable order by expert. All are s32.

    `ends` is [experts], for `grouped_gemm`. `tokens` is [T * k], for its `a_rows`: each row's token, or -1 past the
    last end. `positions` is [T, k], for `combine`: each slot's row, or -1 if its id names no expert.

    Args:
        first_expert: The id of the first of these experts, if others live on another rank.
        kernel, tuning, workspace, max_sms, max_threads: As for `gemm`.
    """
    results: SortedSlots = run(SORT_BY_EXPERT, (ids,), out, {**keywords, "experts": experts})
    return results


def combine(
    rows: Array, positions: Array, weights: Array = None, *, out: Array = None, **keywords: Unpack[CombineKeywords]
) -> Array:
    """[T, H]: for each token t, the sum over j of `weights[t, j] * rows[positions[t, j]]`, in FP32 and in that order.

    `rows` is [R, H], and `positions` is [T, k]. A position of -1 adds nothing, whatever its weight.

    Args:
        weights: [T, k]. Without them, each is 1.
        out_dtype: By default that of `rows`.
        kernel, tuning, max_sms, max_threads: As for `gemm`.
    """
    return run(COMBINE, (rows, positions), out, {**keywords, "weights": weights})


def sort_by_expert_candidates(
    ids: Array, experts: int, *, out: SortedSlots | None = None, **keywords: Unpack[SortKeywords]
) -> list[Candidate]:
    """What the planner weighs for `sort_by_expert`: the kernels that can run, best first, then the rest."""
    return candidates(SORT_BY_EXPERT, "sort_by_expert_candidates", (ids,), out, {**keywords, "experts": experts})


def combine_candidates(
    rows: Array, positions: Array, weights: Array = None, *, out: Array = None, **keywords: Unpack[CombineKeywords]
) -> list[Candidate]:
    """What the planner weighs for `combine`: the kernels that can run, best first, then the rest."""
    return candidates(COMBINE, "combine_candidates", (rows, positions), out, {**keywords, "weights": weights})


def _ends(call: str, ids: Array, keywords: Keywords) -> Result:
    return Result((required_count(call, "experts", keywords),), "s32")


def _tokens(call: str, ids: Array, keywords: Keywords) -> Result:
    tokens, k = leading_extents(ids, f"{call}: ids")
    return Result((tokens * k,), "s32")


def _positions(call: str, ids: Array, keywords: Keywords) -> Result:
    return Result(leading_extents(ids, f"{call}: ids"), "s32")


def _combined(call: str, rows: Array, positions: Array, keywords: Keywords) -> Result:
    shape = leading_extents(positions, f"{call}: positions")[0], leading_extents(rows, f"{call}: rows")[1]
    return Result(shape, keywords.get("out_dtype") or dtype_of(rows, f"{call}: rows"))


def _combine_gradient(grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords) -> Formulas:
    (rows, positions), weights = operands, keywords["weights"]
    of_slots = namespace(rows).broadcast_to(in_f32(grads[0])[:, None], (*positions.shape, rows.shape[1]))

    def of_rows() -> Array:
        terms = of_slots if weights is None else of_slots * weights[..., None]
        return summed_rows(merged_axes(terms, 1), positions.flatten(), rows.shape[0])

    def of_weights() -> Array:
        named = (positions >= 0) & (positions < rows.shape[0])
        return where(named, (of_slots * picked_rows(rows, positions)).sum(-1), 0)

    return {"rows": of_rows, "weights": of_weights}


SORT_BY_EXPERT = register(
    Operation(
        "sort_by_expert",
        binding=_native.sort_by_expert,
        operands=("ids",),
        keywords=_SortArguments,
        outputs=(Output("ends", _ends), Output("tokens", _tokens), Output("positions", _positions)),
    )
)
COMBINE = register(
    Operation(
        "combine",
        binding=_native.combine,
        operands=("rows", "positions"),
        keywords=_CombineArguments,
        outputs=(Output("out", _combined),),
        gradient=Gradient(_combine_gradient),
        fold=lambda mapped, rows, positions, keywords: joining(positions=positions, weights=keywords["weights"]),
    )
)
