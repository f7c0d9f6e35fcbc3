"""The shape and type of each call's result, and its allocation.

These are lenient. Given operands that do not fit, they choose something, and leave the complaint to the library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from estoc import _native
from estoc._dtypes import FP8, INTEGERS, dtype_name
from estoc._frameworks import Array, Framework, framework_of
from estoc._scaled import Scaled, Stored, array_of, block_count, unchecked

Keywords: TypeAlias = dict[str, Any]

ROW_BLOCK = (1, 128)


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    zeroed: bool = False  # For calls that leave some rows alone.
    block: tuple[int, int] | None = None  # With a block, the result is a `Scaled`.
    origin: tuple[int, int] = (0, 0)
    scale_dtype: str = "f32"

    def allocate(self, framework: Framework, like: Array) -> Array | Scaled:
        data = framework.allocate(self.shape, self.dtype, like, self.zeroed)
        if self.block is None:
            return data
        *_, rows, columns = 1, 1, *self.shape
        counts = block_count(rows, self.block[0], self.origin[0]), block_count(columns, self.block[1], self.origin[1])
        allocate = framework.allocate_by_columns if self.block[0] == 1 else framework.allocate
        scales = allocate(self.shape[:-2] + counts, self.scale_dtype, like, self.zeroed)
        return unchecked(Stored(data, scales, self.block, self.origin, self.dtype, False))


def finished(framework: Framework, out: Array | Scaled) -> Array | Scaled:
    if not isinstance(out, Scaled):
        return framework.finish(out)
    out._stored = out._stored._replace(data=framework.finish(out.data), scales=framework.finish(out.scales))
    return out


def dtype_of(operand: Array | Scaled, subject: str) -> str:
    if isinstance(operand, Scaled):
        return operand.dtype
    framework_of(operand, subject)
    return dtype_name(operand.dtype, subject)


def _has_row_groups(keywords: Keywords) -> bool:
    return not (keywords.get("ends") is None and keywords.get("group_ids") is None and keywords.get("counts") is None)


def _product_dtype(factors: Sequence[str], c: Array, call: str) -> str:
    if c is not None:
        return dtype_of(c, f"{call}: c")
    if factors[0] in INTEGERS or factors[1] in INTEGERS:
        return "s32"
    wide = {dtype for dtype in factors if dtype not in FP8} or {"bf16"}
    return wide.pop() if len(wide) == 1 else "f64" if "f64" in wide else "f32"


def _of_product(call: str, a: Array | Scaled, b: Array | Scaled, keywords: Keywords) -> Result:
    factors = dtype_of(a, f"{call}: a"), dtype_of(b, f"{call}: b")
    c, k_ends = keywords.get("c"), keywords.get("k_ends")
    dtype = keywords.get("out_dtype") or _product_dtype(factors, c, call)
    rows, columns = (1, 1, *a.shape)[-2], (1, *b.shape)[-1]
    if keywords.get("activation") == "swiglu":
        columns //= 2

    if k_ends is not None:
        batch = tuple(getattr(k_ends, "shape", ()))[:1]
    elif _has_row_groups(keywords):
        batch = tuple(a.shape)[-3:-2]
    else:
        batches = [shape[0] for shape in (a.shape, b.shape, getattr(c, "shape", ())) if len(shape) == 3]
        batch = tuple([extent for extent in batches if extent != 1] or batches)[:1]
    return Result((*batch, rows, columns), dtype, _has_row_groups(keywords), ROW_BLOCK if dtype in FP8 else None)


def _of_quantize(call: str, x: Array, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    shape = tuple(x.shape)
    if keywords.get("swiglu") and shape:
        shape = (*shape[:-1], shape[-1] // 2)
    return Result(
        shape,
        keywords.get("dtype") or "e4m3",
        _has_row_groups(keywords),
        keywords.get("block") or ROW_BLOCK,
        keywords.get("origin") or (0, 0),
        keywords.get("scale_dtype") or "f32",
    )


def _of_dequantize(call: str, x: Scaled, keywords: Keywords) -> Result:
    dtype_of(x, f"{call}: x")
    return Result(tuple(x.shape), keywords.get("dtype") or "f32")


def reduced_axes(rank: int, axis: Sequence[int] | None) -> list[int]:
    return [place for place in range(rank) if axis is None or place in axis or place - rank in axis]


def _of_reduce(call: str, x: Array, keywords: Keywords) -> Result:
    usual = _native.reduced_type(dtype_of(x, f"{call}: x"), {"reduction": keywords["reduction"]})
    c = keywords.get("c")
    dtype = keywords.get("out_dtype") or (usual if c is None else dtype_of(c, f"{call}: c"))
    axes = reduced_axes(len(x.shape), keywords.get("axis"))
    kept = [place for place in range(len(x.shape)) if keywords.get("keepdims") or place not in axes]
    return Result(tuple(1 if place in axes else x.shape[place] for place in kept), dtype)


_RESULTS: dict[str, Callable[..., Result]] = {
    "gemm": _of_product,
    "grouped_gemm": _of_product,
    "gemm_list": _of_product,
    "gemm_candidates": _of_product,
    "quantize": _of_quantize,
    "dequantize": _of_dequantize,
    "reduce": _of_reduce,
}


def allocated(call: str, inputs: Sequence[Array | Scaled], keywords: Keywords) -> tuple[Framework, Array | Scaled]:
    """Room for the result of a call, of its first input's framework and on that input's device."""
    result = _RESULTS[call](call, *inputs, keywords)
    like = array_of(inputs[0])
    framework = framework_of(like, f"{call}: the first argument")
    return framework, result.allocate(framework, like)


def computed(call: str, inputs: Sequence[Array | Scaled], keywords: Keywords) -> Array | Scaled:
    framework, out = allocated(call, inputs, keywords)
    getattr(_native, call)(*inputs, out, keywords)
    return finished(framework, out)
