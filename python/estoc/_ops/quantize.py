"""Block-scaled FP8 quantisation, and its inverse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._dtypes import DTypeLike
from estoc._frameworks import Array
from estoc._keywords import (
    Keywords,
    PlannerKeywords,
    ResultBlock,
    ResultDType,
    ResultOrigin,
    ResultScaleDType,
    RowGroupKeywords,
    has_row_groups,
)
from estoc._operation import Blocks, Operation, Output, register
from estoc._results import ROW_BLOCK, Result, dtype_of
from estoc._scaled import Scaled

if TYPE_CHECKING:
    from typing_extensions import Unpack


class QuantizeKeywords(RowGroupKeywords, PlannerKeywords, total=False):
    origin: ResultOrigin
    scale_dtype: ResultScaleDType
    eps: float | None
    pow2: bool | None
    reciprocal: bool | None
    swiglu: bool | None
    max_threads: int | None


class _QuantizeArguments(QuantizeKeywords, total=False):
    block: ResultBlock
    dtype: ResultDType


class _DequantizeArguments(PlannerKeywords, total=False):
    dtype: ResultDType
    max_threads: int | None


def quantize(
    x: Array,
    block: Sequence[int] | None = None,
    dtype: DTypeLike = None,
    *,
    out: Scaled | None = None,
    **keywords: Unpack[QuantizeKeywords],
) -> Scaled:
    """A matrix, or a batch of them, in FP8.

    Each block gets `s = max(amax, eps) / largest finite value`, and each element `x / s`, saturating.

    Args:
        block: (1, 128) unless given. The scales of blocks one row high are stored by columns, as the GPU likes them.
        dtype: "e4m3" unless given, or "e5m2".
        origin: Where `x` starts inside its first block.
        eps: 1e-10 unless given.
        pow2: Rounds each scale up to a power of two, which `scale_dtype="e8m0"` needs.
        reciprocal: Multiplies by `1 / s`.
        swiglu: Quantises `silu(left half) * right half`.
        ends, group_ids, counts: Only the rows in these groups are read and written.
        kernel, tuning, max_threads: As for `gemm`.
    """
    result: Scaled = run(QUANTIZE, (x,), out, {**keywords, "block": block, "dtype": dtype})
    return result


def dequantize(
    x: Scaled,
    dtype: DTypeLike = None,
    *,
    out: Array = None,
    max_threads: int | None = None,
    **keywords: Unpack[PlannerKeywords],
) -> Array:
    """Each element of `x` times its scale, in f32 unless `dtype` or `out` says otherwise."""
    return run(DEQUANTIZE, (x,), out, {**keywords, "dtype": dtype, "max_threads": max_threads})


def quantize_candidates(
    x: Array,
    block: Sequence[int] | None = None,
    dtype: DTypeLike = None,
    *,
    out: Scaled | None = None,
    **keywords: Unpack[QuantizeKeywords],
) -> list[Candidate]:
    """What the planner weighs for `quantize`: the kernels that can run, best first, then the rest."""
    return candidates(QUANTIZE, "quantize_candidates", (x,), out, {**keywords, "block": block, "dtype": dtype})


def dequantize_candidates(
    x: Scaled,
    dtype: DTypeLike = None,
    *,
    out: Array = None,
    max_threads: int | None = None,
    **keywords: Unpack[PlannerKeywords],
) -> list[Candidate]:
    """What the planner weighs for `dequantize`: the kernels that can run, best first, then the rest."""
    arguments = {**keywords, "dtype": dtype, "max_threads": max_threads}
    return candidates(DEQUANTIZE, "dequantize_candidates", (x,), out, arguments)


def _quantized_blocks(keywords: Keywords) -> Blocks:
    return keywords.get("block") or ROW_BLOCK, keywords.get("origin") or (0, 0)


def _quantized(call: str, x: Array, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    shape = tuple(x.shape)
    if keywords.get("swiglu") and shape:
        shape = (*shape[:-1], shape[-1] // 2)
    block, origin = _quantized_blocks(keywords)
    dtype, scale_dtype = keywords.get("dtype") or "e4m3", keywords.get("scale_dtype") or "f32"
    return Result(shape, dtype, has_row_groups(keywords), block, origin, scale_dtype)


def _dequantized(call: str, x: Scaled, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    return Result(tuple(x.shape), keywords.get("dtype") or "f32")


QUANTIZE = register(
    Operation(
        "quantize",
        binding=_native.quantize,
        operands=("x",),
        keywords=_QuantizeArguments,
        outputs=(Output("out", _quantized, _quantized_blocks),),
        released_order="ends group_ids counts out block origin dtype scale_dtype eps pow2 reciprocal swiglu "
        "max_threads expected_rows",
    )
)
DEQUANTIZE = register(
    Operation(
        "dequantize",
        binding=_native.dequantize,
        operands=("x",),
        keywords=_DequantizeArguments,
        outputs=(Output("out", _dequantized),),
        released_order="out dtype max_threads",
    )
)
Scaled._dequantize = dequantize
