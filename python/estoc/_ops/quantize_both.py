"""A matrix and its transpose in FP8, from one pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._frameworks import Array
from estoc._keywords import Keywords, PlannerKeywords
from estoc._operation import Blocks, Operation, Output, register
from estoc._results import ROW_BLOCK, Result, dtype_of
from estoc._scaled import Scaled

if TYPE_CHECKING:
    from typing_extensions import Unpack


class QuantizeBothKeywords(PlannerKeywords, total=False):
    eps: float | None
    pow2: bool | None
    reciprocal: bool | None
    max_threads: int | None


def quantize_both(
    x: Array, *, out: tuple[Scaled, Scaled] | None = None, **keywords: Unpack[QuantizeBothKeywords]
) -> tuple[Scaled, Scaled]:
    """`quantize(x), quantize(x.mT)`, as the two products of a backward pass need a gradient. A GPU reads `x` once.

    Both are e4m3 in 1x128 blocks, unless `out` has other types or blocks. The keywords are those of `quantize`.
    """
    results: tuple[Scaled, Scaled] = run(QUANTIZE_BOTH, (x,), out, {**keywords})
    return results


def quantize_both_candidates(
    x: Array, *, out: tuple[Scaled, Scaled] | None = None, **keywords: Unpack[QuantizeBothKeywords]
) -> list[Candidate]:
    """What the planner weighs for `quantize_both`: the kernels that can run, best first, then the rest."""
    return candidates(QUANTIZE_BOTH, "quantize_both_candidates", (x,), out, {**keywords})


def _upright(call: str, x: Array, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    return Result(tuple(x.shape), "e4m3", block=ROW_BLOCK)


def _transposed(call: str, x: Array, keywords: Keywords) -> Result:
    shape = tuple(x.shape)
    return Result(shape[:-2] + shape[-2:][::-1], "e4m3", block=ROW_BLOCK)


def _blocks(keywords: Keywords) -> Blocks:
    return ROW_BLOCK, (0, 0)


QUANTIZE_BOTH = register(
    Operation(
        "quantize_both",
        binding=_native.quantize_both,
        operands=("x",),
        keywords=QuantizeBothKeywords,
        outputs=(Output("first", _upright, _blocks), Output("second", _transposed, _blocks)),
    )
)
