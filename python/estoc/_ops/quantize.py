"""Block-scaled quantisation to 8 or 4 bits, and its inverse."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, Any

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._dtypes import CODE_NAMES, PACKED, DTypeLike, dtype_name
from estoc._folds import Fold, padded
from estoc._frameworks import Array
from estoc._keywords import (
    Keywords,
    PlannerKeywords,
    ResultBlock,
    ResultCodeDType,
    ResultDType,
    ResultOrigin,
    ResultScaleDType,
    RowGroupKeywords,
    has_row_groups,
)
from estoc._operation import Blocks, Operation, Output, register
from estoc._parts import runs_down
from estoc._results import ROW_BLOCK, Codes, Result, dtype_of
from estoc._scaled import Operand, Scaled, checked_pair, is_odd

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
    dtype: ResultCodeDType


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
    """A matrix, or a batch of them, in FP8, FP4, or integers of 4 or 8 bits.

    Each block gets `s = max(amax, eps) / largest finite value`, and each element `x / s`, saturating. Unsigned integers
    get zero points, so that their codes span the block's range.

    Args:
        block: (1, 128) unless given. FP8's scales for blocks one row high are stored by columns, for the GPU.
        dtype: "e4m3" unless given, or "e5m2", "u4", "s4", "u8", "s8" or "e2m1". "mxfp4" and "nvfp4" are e2m1 with that
            format's block and scales.
        scale_dtype: "f32" unless given. With "e4m3", e2m1 also gets a `tensor_scale` for each matrix.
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
    """What each element of `x` stands for, in f32 unless `dtype` or `out` says otherwise."""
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


_FP4_FORMATS = {"mxfp4": ((1, 32), "e8m0", "u8"), "nvfp4": ((1, 16), "e4m3", "e4m3")}
"""The block, the scales' type, and the type that holds them. PyTorch cannot export a tensor of e8m0."""


def _expand(call: str, out: Any, keywords: Keywords) -> None:
    dtype = keywords.get("dtype")
    if isinstance(dtype, str) and dtype in _FP4_FORMATS:
        _expand_format(call, dtype, out, keywords)
    elif isinstance(dtype, str) and dtype not in CODE_NAMES:
        raise TypeError(f"{call}: dtype is {dtype}, but it must be one of e4m3 e5m2 s8 u8 s4 u4 e2m1 mxfp4 nvfp4")
    # u8 asks for e8m0 that is held as bytes, and `out` is compared by what its scales mean.
    scale_dtype = None if out is None else keywords.get("scale_dtype")
    if scale_dtype is not None and dtype_name(scale_dtype, f"{call}: scale_dtype") == "u8":
        keywords["scale_dtype"] = "e8m0"


def _expand_format(call: str, name: str, out: Any, keywords: Keywords) -> None:
    block, scale_dtype, held = _FP4_FORMATS[name]
    if keywords.get("block") is None:
        keywords["block"] = block
    elif checked_pair(keywords["block"], f"{call}: block") not in (block, block[::-1]):
        raise ValueError(f"{call}: block is {keywords['block']}, but {name} has blocks of {block}, or of {block[::-1]}")
    if keywords.get("scale_dtype") is None:
        keywords["scale_dtype"] = held
    stated = dtype_name(keywords["scale_dtype"], f"{call}: scale_dtype")
    if ("e8m0" if stated == "u8" else stated) != scale_dtype:
        raise ValueError(f"{call}: scale_dtype is {stated}, but {name} has scales of {scale_dtype}")
    if isinstance(out, Scaled) and (out.tensor_scale is not None) != (name == "nvfp4"):
        raise ValueError(f"{call}: dtype is {name}, but out has {'no' if name == 'nvfp4' else 'a'} tensor_scale")
    if scale_dtype == "e8m0" and keywords.get("pow2") is None:
        keywords["pow2"] = True
    keywords["dtype"] = "e2m1"


def _quantized_codes(x: Array, keywords: Keywords) -> Codes | None:
    dtype, scale_dtype = keywords.get("dtype") or "e4m3", keywords.get("scale_dtype") or "f32"
    # CuPy holds e4m3 scales as bytes, which would otherwise mean e8m0.
    if dtype not in PACKED and dtype != "u8" and scale_dtype != "e4m3":
        return None
    transposed = dtype in PACKED and runs_down(_quantized_blocks(keywords)[0])
    rows, columns = (1, 1, *x.shape)[-2:]
    depth = rows if transposed else columns // 2 if keywords.get("swiglu") else columns
    nvfp4 = dtype == "e2m1" and scale_dtype == "e4m3"
    scale_dtype = "e8m0" if scale_dtype == "u8" else scale_dtype
    return Codes(dtype, scale_dtype, dtype in ("u4", "u8"), nvfp4, is_odd(dtype, depth), transposed)


def _quantized_blocks(keywords: Keywords) -> Blocks:
    return keywords.get("block") or ROW_BLOCK, keywords.get("origin") or (0, 0)


def _quantized(call: str, x: Array, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    shape = tuple(x.shape)
    if keywords.get("swiglu") and shape:
        shape = (*shape[:-1], shape[-1] // 2)
    block, origin = _quantized_blocks(keywords)
    dtype, scale_dtype = keywords.get("dtype") or "e4m3", keywords.get("scale_dtype") or "f32"
    codes = None if dtype == "e4m3" and scale_dtype == "f32" else _quantized_codes(x, keywords)
    return Result(shape, dtype, has_row_groups(keywords), block, origin, scale_dtype, codes)


def _dequantized(call: str, x: Scaled, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    return Result(tuple(x.shape), keywords.get("dtype") or "f32")


def _fold(mapped: Set[str], x: Operand, keywords: Keywords) -> Fold | None:
    """There is only one batch axis."""
    return None if has_row_groups(keywords) else Fold({"x": padded(x.shape, 3)}, joins=True)


QUANTIZE = register(
    Operation(
        "quantize",
        binding=_native.quantize,
        operands=("x",),
        keywords=_QuantizeArguments,
        outputs=(Output("out", _quantized, _quantized_blocks, _quantized_codes),),
        fold=_fold,
        expand=_expand,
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
        fold=_fold,
        released_order="out dtype max_threads",
    )
)
Scaled._dequantize = dequantize
