"""The calls that compute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from estoc import _native
from estoc._autograd import announce_write, needs_torch_op
from estoc._dtypes import DTypeLike, dtype_name
from estoc._frameworks import Array, shown
from estoc._results import Keywords, allocated, computed, finished
from estoc._scaled import Scaled, checked_pair

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from estoc._keywords import GemmKeywords, GroupedKeywords, ListKeywords, QuantizeKeywords, ReduceKeywords, Reduction


def gemm(a: Array | Scaled, b: Array | Scaled, *, out: Any = None, **keywords: Unpack[GemmKeywords]) -> Any:
    """`activation(alpha * a @ b + beta * c + bias)`, for `a` [M, K] and `b` [K, N], each with an optional batch axis.

    Args:
        out: Where to put the result, which is then returned. It may be exactly `c`, and overlaps nothing else.
        out_dtype: By default that of `c`, or else the inputs'; bf16 for FP8, and s32 for 8-bit integers.
            An FP8 type gives a `Scaled` in 1x128 blocks.
        c, alpha, beta: `beta` is 1 when `c` is given. At 0, `c` is not read.
        bias: [N].
        activation: "relu", "gelu", "gelu_tanh", "silu", or "swiglu", which takes the gate from the first N / 2
            columns and gives [M, N / 2].
        math: "tf32" lets f32 inputs use the tensor cores.
        batch_invariant: Makes the bits of each row independent of M.
        kernel, tuning, workspace, max_sms, max_threads, constant_b: As in C++.
    """
    # The usual call with `out` has few microseconds to spend, and no keywords to settle.
    if out is not None and "out_dtype" not in keywords:
        operands = (a, b, out, keywords.get("c"), keywords.get("bias")) if keywords else (a, b, out)
        if not needs_torch_op(operands, False):
            announce_write("gemm", out)
            _native.gemm(a, b, out, keywords)  # type: ignore[arg-type]
            return out
    return _run("gemm", (a, b), out, {**keywords})


def grouped_gemm(a: Array | Scaled, b: Array | Scaled, *, out: Any = None, **keywords: Unpack[GroupedKeywords]) -> Any:
    """`gemm` for each of G groups, with all its keywords. `bias` may also be [G, N].

    One vector of int32, on the operands' device, says what the groups are. A row in no group is zero in a new result,
    and is left as it is in `out`.

    Args:
        ends: Where each group's rows end, for `a` [rows, K] and `b` [G, K, N].
        group_ids: Each row's group or -1, for the same shapes. Groups start on multiples of 128 rows.
        counts: How many rows of each group are real, for `a` [G, capacity, K].
        k_ends: Where each group's part of K ends, for `a` [M, K] and `b` [K, N]. The result is [G, M, N].
        expected_rows: About how many rows a group has. It only guides the choice of kernel.
    """
    return _run("grouped_gemm", (a, b), out, {**keywords})


def gemm_list(
    a: Sequence[Array | Scaled],
    b: Sequence[Array | Scaled],
    *,
    out: Sequence[Any] | None = None,
    c: Sequence[Array] | None = None,
    bias: Sequence[Array] | None = None,
    **keywords: Unpack[ListKeywords],
) -> list[Any]:
    """`gemm` for each of several unrelated problems, which share launches and the other keywords."""
    columns = {"a": a, "b": b, "out": out, "c": c, "bias": bias}
    for name, column in columns.items():
        if (column is not None or name in ("a", "b")) and not isinstance(column, list | tuple):
            raise TypeError(f"gemm_list: {name} is {shown(column)}, but it must be a list")
        if column is not None and len(column) != len(a):
            raise ValueError(f"gemm_list: {name} has {len(column)} items, but a has {len(a)}")
    problems = list(zip(*(column or [None] * len(a) for column in columns.values()), strict=True))
    if any(needs_torch_op(problem, out is None) for problem in problems):
        return [gemm(*problem[:2], out=problem[2], c=problem[3], bias=problem[4], **keywords) for problem in problems]

    items: list[tuple[Any, ...]] = []
    frameworks = []
    for left, right, result, addend, offset in problems:
        framework, own = None, _settled("gemm_list", result, {**keywords, "c": addend})
        if result is None:
            framework, result = allocated("gemm_list", (left, right), own)
        else:
            announce_write("gemm_list", result)
        frameworks.append(framework)
        items.append((left, right, result, addend, offset))
    _native.gemm_list(items, {**keywords})
    return [finished(made, item[2]) if made else item[2] for made, item in zip(frameworks, items, strict=True)]


class GemmCandidate(NamedTuple):
    """One way to run a product, or one kernel's reason for not running it."""

    name: str
    refusal: str
    estimated_microseconds: float
    workspace_bytes: int


def gemm_candidates(
    a: Array | Scaled, b: Array | Scaled, *, out: Any = None, **keywords: Unpack[GroupedKeywords]
) -> list[GemmCandidate]:
    """What the planner weighs for a `gemm` or a `grouped_gemm`: those that can run, cheapest first, then the rest."""
    settled = _settled("gemm_candidates", out, {**keywords})
    if out is None:
        _, out = allocated("gemm_candidates", (a, b), settled)
    return [GemmCandidate(*row) for row in _native.gemm_candidates(a, b, out, settled)]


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
    """
    result: Scaled = _run("quantize", (x,), out, {**keywords, "block": block, "dtype": dtype})
    return result


def dequantize(x: Scaled, dtype: DTypeLike = None, *, out: Array = None, max_threads: int | None = None) -> Array:
    """Each element of `x` times its scale, in f32 unless `dtype` or `out` says otherwise."""
    return _run("dequantize", (x,), out, {"dtype": dtype, "max_threads": max_threads})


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
    """
    axes = axis if axis is None or isinstance(axis, tuple | list) else (axis,)
    return _run("reduce", (x,), out, {**keywords, "reduction": str(reduction), "axis": axes, "keepdims": keepdims})


def _run(call: str, inputs: tuple[Array | Scaled, ...], out: Any, keywords: Keywords) -> Any:
    keywords = _settled(call, out, keywords)
    differentiable = out is None and call not in ("quantize", "dequantize")
    if out is not None:
        announce_write(call, out)
    if needs_torch_op((*inputs, out, keywords.get("c"), keywords.get("bias")), differentiable):
        from estoc.torch._ops import run_as_op

        return run_as_op(call, inputs, out, keywords)
    if out is None:
        return computed(call, inputs, keywords)
    getattr(_native, call)(*inputs, out, keywords)
    return out


def _settled(call: str, out: Any, keywords: Keywords) -> Keywords:
    """Puts the keywords that describe the result in one form, and holds `out` to them."""
    for name in ("alpha", "beta"):
        if getattr(keywords.get(name), "requires_grad", False):
            raise TypeError(f"{call}: {name} is a tensor that requires a gradient, but it must be a number")
    for name in ("out_dtype", "dtype", "scale_dtype", "block", "origin"):
        if keywords.get(name) is None:
            continue
        settle = dtype_name if name.endswith("dtype") else checked_pair
        keywords[name] = wanted = settle(keywords[name], f"{call}: {name}")
        holder = getattr(out, "scales", None) if name == "scale_dtype" else out
        actual = getattr(holder, "dtype" if name.endswith("dtype") else name, None)
        if actual is not None and settle(actual, f"{call}: out") != wanted:
            raise ValueError(f"{call}: {name} is {wanted}, but that of out is {actual}")
    return keywords
