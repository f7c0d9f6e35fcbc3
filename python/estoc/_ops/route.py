"""The router of a mixture-of-experts layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._folds import joining
from estoc._frameworks import Array
from estoc._keywords import Coefficient, Count, Keywords, Kind, LimitKeywords, OptionalArray, required_count
from estoc._operation import Formulas, Gradient, Operation, Output, register
from estoc._ops.neutral import in_f32, namespace, put_in_rows, sigmoid, softmax_of_rows, taken_from_rows
from estoc._results import Result, leading_extents
from estoc._scaled import checked_pair

if TYPE_CHECKING:
    from typing_extensions import Unpack


class RouteKeywords(LimitKeywords, total=False):
    score: Literal["softmax", "sigmoid"] | None
    normalize: bool | None
    bias: OptionalArray
    groups: Annotated[Sequence[int] | None, Kind("SymInt[]", checked_pair)]
    scale: Coefficient


class _RouteArguments(RouteKeywords, total=False):
    k: Count


def route(
    logits: Array, k: int, *, out: tuple[Array, Array] | None = None, **keywords: Unpack[RouteKeywords]
) -> tuple[Array, Array]:
    """`ids, weights`: each token's `k` best experts, best first, and their scores. `logits` is [T, E].

    Both results are [T, k], in s64 and f32 unless `out` has other types. Ties go to the lower index, and NaN ranks
    above everything. Whatever the logits hold, a token's ids are distinct and name experts.

    Args:
        score: "softmax" unless given, or "sigmoid".
        normalize: Divides a token's k scores by their sum, unless it is False.
        bias: [E]. It is added to the scores to choose the experts, is not in the weights, and gets no gradient.
        groups: (count, kept). The experts form `count` equal runs, and only those of the best `kept` can be chosen. A
            run counts as its best score or, with a bias, as the sum of its two best biased scores.
        scale: Multiplies the weights last.
        kernel, tuning, max_sms, max_threads: As for `gemm`.
    """
    results: tuple[Array, Array] = run(ROUTE, (logits,), out, {**keywords, "k": k})
    return results


def route_candidates(
    logits: Array, k: int, *, out: tuple[Array, Array] | None = None, **keywords: Unpack[RouteKeywords]
) -> list[Candidate]:
    """What the planner weighs for `route`: the kernels that can run, best first, then the rest."""
    return candidates(ROUTE, "route_candidates", (logits,), out, {**keywords, "k": k})


def _shape(call: str, logits: Array, keywords: Keywords) -> tuple[int, int]:
    return leading_extents(logits, f"{call}: logits")[0], required_count(call, "k", keywords)


def _logits_gradient(grad: Array, logits: Array, ids: Array, keywords: Keywords) -> Array:
    logits = in_f32(logits)
    grad = grad if keywords.get("scale") is None else grad * keywords["scale"]
    normalizes = keywords.get("normalize") is None or keywords["normalize"]

    def spread(of_slots: Array) -> Array:
        return put_in_rows(namespace(logits).zeros_like(logits), ids, of_slots)

    def centred(grad: Array, shares: Array) -> Array:
        return grad - (grad * shares).sum(1)[:, None]

    if keywords.get("score") == "sigmoid":
        chosen = taken_from_rows(logits, ids)
        shares = sigmoid(chosen)
        if normalizes:
            shares = shares / (shares.sum(1)[:, None] + 1e-20)
            grad = centred(grad, shares)
        return spread(grad * shares * sigmoid(-chosen))
    if normalizes:  # That is a softmax of the chosen logits alone.
        shares = softmax_of_rows(taken_from_rows(logits, ids))
        return spread(shares * centred(grad, shares))
    shares = softmax_of_rows(logits)
    return shares * centred(spread(grad), shares)


def _gradient(grads: list[Array], operands: list[Array], results: list[Array], keywords: Keywords) -> Formulas:
    return {"logits": lambda: _logits_gradient(grads[1], operands[0], results[0], keywords)}


ROUTE = register(
    Operation(
        "route",
        binding=_native.route,
        operands=("logits",),
        keywords=_RouteArguments,
        outputs=(
            Output("ids", lambda *arguments: Result(_shape(*arguments), "s64")),
            Output("weights", lambda *arguments: Result(_shape(*arguments), "f32")),
        ),
        gradient=Gradient(_gradient, reads_results=True, zero_for=("bias",)),
        fold=lambda mapped, logits, keywords: joining(logits=logits),
    )
)
