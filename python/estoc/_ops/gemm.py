"""Matrix multiplication: dense and batched, grouped, and in lists."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Literal

from estoc import _native
from estoc._autograd import announce_write, needs_torch_op
from estoc._dispatch import Candidate, candidates, refuse_out_if_traced, run
from estoc._dtypes import FP8
from estoc._folds import Fold, broadcasting, padded
from estoc._frameworks import Array, shown
from estoc._keywords import (
    Block,
    EpilogueKeywords,
    Keywords,
    OptionalArray,
    PlannerKeywords,
    RowGroupKeywords,
    Workspace,
    beta_of,
    has_row_groups,
)
from estoc._loaded import loaded_torch
from estoc._operation import Blocks, Formulas, Gradient, Operation, Output, register
from estoc._ops.activations import GATED, Activation, through_activation
from estoc._ops.einsum import contraction_gradient
from estoc._ops.neutral import (
    accumulator_dtype,
    arange,
    cast,
    contiguous,
    full,
    is_complex,
    is_surely_one,
    namespace,
    where,
)
from estoc._ops.rows import picked_rows, summed_rows
from estoc._ops.wide import rounded, transposed, widened
from estoc._prepacked import Prepacked
from estoc._pytrees import is_traced
from estoc._results import ROW_BLOCK, Result, broadcast_extent, finished, leading_extents, product_dtype
from estoc._scaled import SEQUENCES, Composite, Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ListKeywords(EpilogueKeywords, PlannerKeywords, total=False):
    """The options of every GEMM. `gemm_options` in binding/gemm.cpp reads them."""

    activation: Activation | None
    math: Literal["ieee", "tf32", "fast"] | None
    batch_invariant: bool | None
    constant_b: bool | None
    workspace: Workspace
    max_sms: int | None
    max_threads: int | None
    quantize_a: Block
    interleaved: bool | None


class GemmKeywords(ListKeywords, total=False):
    c: OptionalArray
    bias: OptionalArray
    a_rows: OptionalArray
    d_rows: OptionalArray


class GroupedKeywords(GemmKeywords, RowGroupKeywords, total=False):
    k_ends: OptionalArray


def gemm(a: Operand, b: Operand, *, out: Any = None, **keywords: Unpack[GemmKeywords]) -> Any:
    """`activation(alpha * a @ b + beta * c + bias)`, with the shapes of `numpy.matmul`.

    `a` is [..., M, K] and `b` is [..., K, N], and their batch axes broadcast. Either may be a vector [K] instead, and
    the result then lacks M or N. A complex product takes no scales, bias or activation.

    Args:
        out: Where to put the result, which is then returned. It may be exactly `c`, and overlaps nothing else.
        out_dtype: By default that of `c`, or else the inputs'; bf16 if both are FP8 or scaled codes, and s32 for
            8-bit integers without scales. An FP8 type gives a `Scaled` in 1x128 blocks.
        c, alpha, beta: `c` broadcasts. `beta` is 1 when `c` is given. At 0, `c` is not read.
        bias: [N].
        activation: "relu", "gelu", "gelu_tanh" or "silu"; or "swiglu", "geglu", "geglu_tanh" or "clamped_swiglu",
            which take the gate from the first N / 2 columns and give [M, N / 2].
        interleaved: Takes the gate from the even columns instead.
        a_rows: A vector of int32 or int64. Row i of the product comes from row `a_rows[i]` of `a`, or from zeros if
            that is -1.
        d_rows: Likewise, row i goes to row `d_rows[i]` of `out`, with that row of `c`, or nowhere if that is -1. It
            needs `out`, whose other rows stay as they are.
        math: "tf32" lets f32 inputs use the tensor cores, and "fast" lets them sum FP8 products along all of K.
        quantize_a: A block, such as (1, 128). `a` is first rounded to e4m3, as `quantize` would round it. Its gradient
            passes straight through the rounding.
        batch_invariant: Makes the bits of each row independent of M.
        kernel, tuning, workspace, max_sms, max_threads, constant_b: As in C++.
    """
    if "d_rows" in keywords:
        _check_scatter("gemm", a, b, keywords)
    # A call with `out` has only microseconds to spend, so it skips `run` unless it has a type to check.
    if out is not None and "out_dtype" not in keywords:
        arrays = [a, b, out]
        for name in keywords:
            if name in GEMM.tensors:
                arrays.append(keywords.get(name))
        if not needs_torch_op(arrays, False):
            announce_write("gemm", out)
            try:
                _run_gemm(a, b, out, keywords)
            except TypeError:
                refuse_out_if_traced("gemm", out, arrays)
                raise
            return out
    return run(GEMM, (a, b), out, {**keywords})


def grouped_gemm(a: Operand, b: Operand, *, out: Any = None, **keywords: Unpack[GroupedKeywords]) -> Any:
    """`gemm` for each of G groups, with all its keywords. `bias` may also be [G, N].

    One vector of int32 or int64, on the operands' device, says what the groups are. A row in no group is zero in a new
    result, and is left as it is in `out`.

    Args:
        ends: Where each group's rows end, for `a` [rows, K] and `b` [G, K, N].
        group_ids: Each row's group or -1, for the same shapes. Groups start on multiples of 128 rows.
        counts: How many rows of each group are real, for `a` [G, capacity, K].
        k_ends: Where each group's part of K ends, for `a` [M, K] and `b` [K, N]. The result is [G, M, N].
        alignment: With `ends` or `k_ends`, each group starts at the next multiple of this, after padding.
        expected_rows: About how many rows a group has. It only guides the choice of kernel.
    """
    if "d_rows" in keywords:
        _check_scatter("grouped_gemm", a, b, keywords)
    return run(GROUPED_GEMM, (a, b), out, {**keywords})


def gemm_list(
    a: Sequence[Operand],
    b: Sequence[Operand],
    *,
    out: Sequence[Any] | None = None,
    c: Sequence[Array] | None = None,
    bias: Sequence[Array] | None = None,
    **keywords: Unpack[ListKeywords],
) -> list[Any]:
    """`gemm` for each of several unrelated problems, which share launches and the other keywords."""
    columns = {"a": a, "b": b, "out": out, "c": c, "bias": bias}
    for name, column in columns.items():
        if (column is not None or name in ("a", "b")) and not isinstance(column, SEQUENCES):
            raise TypeError(f"gemm_list: {name} is {shown(column)}, but it must be a list")
        if column is not None and len(column) != len(a):
            raise ValueError(f"gemm_list: {name} has {len(column)} items, but a has {len(a)}")
    problems = list(zip(*(column or [None] * len(a) for column in columns.values()), strict=True))
    if any(needs_torch_op(problem, out is None) or is_traced(problem) for problem in problems):
        return [gemm(*problem[:2], out=problem[2], c=problem[3], bias=problem[4], **keywords) for problem in problems]

    items: list[tuple[Any, ...]] = []
    frameworks = []
    for left, right, result, addend, offset in problems:
        framework, own = None, {**keywords, "c": addend}
        GEMM.prepare("gemm_list", result, own)
        if result is None:
            framework, (result,) = GEMM.allocate("gemm_list", (left, right), own)
        else:
            announce_write("gemm_list", result)
        frameworks.append(framework)
        items.append((left, right, result, addend, offset))
    _native.gemm_list(items, {**keywords})
    return [finished(made, item[2]) if made else item[2] for made, item in zip(frameworks, items, strict=True)]


def gemm_candidates(a: Operand, b: Operand, *, out: Any = None, **keywords: Unpack[GroupedKeywords]) -> list[Candidate]:
    """What the planner weighs for a `gemm` or a `grouped_gemm`: those that can run, cheapest first, then the rest."""
    return candidates(GROUPED_GEMM, "gemm_candidates", (a, b), out, {**keywords})


def _check_scatter(call: str, a: Operand, b: Operand, keywords: Mapping[str, Any]) -> None:
    """A scatter always has `out`, so its caller could not otherwise tell that autograd does not see it."""
    for name, value in (("a", a), ("b", b), ("c", keywords.get("c")), ("bias", keywords.get("bias"))):
        if (
            keywords["d_rows"] is not None
            and getattr(value, "requires_grad", False)
            and loaded_torch().is_grad_enabled()
        ):
            raise NotImplementedError(f"{call}: {name} requires a gradient, but a call with d_rows has none")


def _broadcast(one: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    extra = len(other) - len(one)
    if extra < 0:
        return _broadcast(other, one)
    return (*other[:extra], *map(broadcast_extent, one, other[extra:]))


def _result(call: str, a: Operand, b: Operand, keywords: Keywords) -> Result:
    dtype = product_dtype(call, a, b, keywords)
    if keywords.get("d_rows") is not None:
        raise TypeError(f"{call}: d_rows is given without out, but a scatter needs the array that it writes to")
    c, k_ends, a_rows = keywords.get("c"), keywords.get("k_ends"), keywords.get("a_rows")
    a_shape, b_shape = a.shape, b.shape
    matrix: tuple[int, ...] = (a_shape[-2],) if len(a_shape) > 1 else ()
    if a_rows is not None:
        matrix = (leading_extents(a_rows, f"{call}: a_rows")[0],)
    if len(b_shape) > 1:
        matrix += (b_shape[-1] // 2 if keywords.get("activation") in GATED else b_shape[-1],)

    grouped_rows = has_row_groups(keywords)
    if k_ends is not None:
        batch = tuple(getattr(k_ends, "shape", ()))[:1]
    elif grouped_rows:
        batch = tuple(a_shape)[-3:-2]
    else:
        batch = ()
        for shape, matrix_axes in ((a_shape, 2), (b_shape, 2), (getattr(c, "shape", ()), len(matrix))):
            if len(shape) > matrix_axes:
                own = tuple(shape)[: len(shape) - matrix_axes]
                batch = _broadcast(batch, own) if batch else own
    return Result(batch + matrix, dtype, grouped_rows, ROW_BLOCK if dtype in FP8 else None)


def _result_blocks(keywords: Keywords) -> Blocks | None:
    return (ROW_BLOCK, (0, 0)) if keywords.get("out_dtype") in FP8 else None


def _fold(mapped: Set[str], a: Operand, b: Operand, keywords: Keywords) -> Fold | None:
    c, ranks = keywords["c"], (len(a.shape), len(b.shape))
    if keywords["a_rows"] is not None or mapped == {"c"}:
        return None
    rounds_by_rows = (keywords.get("quantize_a") or ROW_BLOCK)[0] == 1
    if mapped == {"a"} and not isinstance(a, Composite) and ranks[1] <= 2 and c is None and rounds_by_rows:
        return Fold({"a": padded(a.shape, 2)}, joins=True)  # One tall product reads b once.
    if isinstance(b, Prepacked) and max(ranks) > 2:
        return None  # Some layouts serve only one batch axis, which a run finds too late to fall back on a loop.
    # An axis that is added to a vector b would be taken for K, and one added to a vector a would move those of c.
    if (ranks[1] == 1 and "b" in mapped) or (1 in ranks and c is not None):
        return None
    return Fold(broadcasting(mapped, max(2, *ranks, 0 if c is None else c.ndim), a=a, b=b, c=c), joins=False)


def _dense_gradient(grad: Array, a: Array, b: Array, keywords: Keywords, shared: Keywords) -> Formulas:
    return {
        "a": lambda: gemm(grad, transposed(b), **shared),
        "b": lambda: gemm(a.mT, grad, **shared),
        "c": lambda: grad * beta_of(keywords),
        "bias": lambda: grad.sum(-2, dtype=accumulator_dtype(grad)),
    }


def _matmul_gradient(grad: Array, a: Array, b: Array, keywords: Keywords) -> Formulas:
    """For any shapes. An operand's gradient sums over the batches that share it as part of K."""
    rows, columns = "m" * (a.ndim > 1), "n" * (b.ndim > 1)
    batch = string.ascii_uppercase[: grad.ndim - len(rows + columns)]
    of_a, of_b = (batch + rows + "k")[-a.ndim :], (batch + "k" + columns)[-b.ndim :]
    matrices = (grad if columns else grad[..., None])[None]
    return contraction_gradient(grad, a, b, (of_a, of_b, batch + rows + columns), keywords) | {
        "bias": lambda: matrices.sum(-2, dtype=accumulator_dtype(grad))
    }


def _prepacked_gradient(grad: Array, a: Any, b: Any, keywords: Keywords, shared: Keywords) -> Formulas:
    """For any shapes, where one operand is prepacked. Only `gemm` reads that, so a vector is given its other axis."""
    row, column = len(a.shape) == 1, len(b.shape) == 1
    matrices = grad[..., None, :] if row else grad[..., None] if column else grad
    return {
        "a": lambda: gemm(matrices, transposed(b), **shared),
        "b": lambda: gemm(transposed(a), matrices, **shared)[..., 0 if column else slice(None)],
        "c": lambda: grad * beta_of(keywords),
        "bias": lambda: matrices.sum(-2, dtype=accumulator_dtype(grad)),
    }


def _rows_in_groups(rows: int, ends: Array, alignment: int) -> Array:
    """Whether each row is in a group, and not in the padding between two or after the last."""
    xp, row = namespace(ends), arange(rows, ends)
    aligned = (ends[:-1] + alignment - 1) // alignment * alignment
    starts = xp.concatenate([full((1,), 0, ends), aligned, full((1,), rows, ends)])
    return row >= starts[xp.searchsorted(contiguous(ends), row, side="right")]


def _row_groups_gradient(grad: Array, a: Array, b: Array, keywords: Keywords, shared: Keywords) -> Formulas:
    ends, ids = keywords["ends"], keywords["group_ids"]
    groups: Keywords = {"ends": ends, "group_ids": ids}
    alignment = {"alignment": keywords.get("alignment")}
    real = ids >= 0 if ends is None else _rows_in_groups(a.shape[0], ends, keywords.get("alignment") or 1)
    grad = sorted_grad = where(real[:, None], grad, 0)
    sorted_a = a
    if ids is not None:
        # The gradients of b and bias sum over each group's rows, so sort the rows by group, with the padding last.
        xp, keys = namespace(ids), where(ids >= 0, ids, b.shape[0])
        order = xp.argsort(keys, stable=True)
        ends = cast(xp.searchsorted(keys[order], cast(arange(b.shape[0], ids), ids.dtype), side="right"), xp.int32)
        sorted_a, sorted_grad = a[order], grad[order]
    return {
        "a": lambda: grouped_gemm(grad, transposed(b), **groups, **alignment, **shared),
        "b": lambda: grouped_gemm(sorted_a.mT, sorted_grad, k_ends=ends, **alignment, **shared),
        "c": lambda: grad * beta_of(keywords),
        "bias": lambda: grouped_gemm(
            full((1, grad.shape[0]), 1, grad), sorted_grad, k_ends=ends, **alignment, out_dtype=accumulator_dtype(grad)
        )[:, 0],
    }


def _counts_gradient(grad: Array, a: Array, b: Array, keywords: Keywords, shared: Keywords) -> Formulas:
    real = (arange(a.shape[-2], a) < keywords["counts"][:, None])[..., None]
    return _dense_gradient(where(real, grad, 0), where(real, cast(a, grad.dtype), 0), b, keywords, shared)


def _k_groups_gradient(grad: Array, a: Array, b: Array, keywords: Keywords, shared: Keywords) -> Formulas:
    groups = {"ends": keywords["k_ends"], "alignment": keywords.get("alignment")}
    return _dense_gradient(grad, a, b, keywords, shared) | {
        "a": lambda: grouped_gemm(b, grad.mT, **groups, **shared).mT,
        "b": lambda: grouped_gemm(a.mT, grad, **groups, **shared),
    }


def _gradient(
    product: Callable[..., Any], grads: list[Array], operands: list[Operand], results: list[Array], keywords: Keywords
) -> Formulas:
    grad = grads[0]
    if keywords.get("activation") not in (None, "none"):
        # The forward pass does not keep the activation's input, so it is computed again.
        before = product(*operands, **(keywords | {"activation": None, "interleaved": None, "kernel": None}))
        grad = through_activation(grad, before, keywords["activation"], bool(keywords.get("interleaved")))
    a, b = (widened(x, grad.dtype if grad.dtype.itemsize == 2 else namespace(grad).float32) for x in operands)
    if keywords.get("quantize_a") is not None and not isinstance(operands[1], Composite):
        a = rounded(a, keywords["quantize_a"])  # Only the gradient of b reads it.
    a_rows = keywords.get("a_rows")
    if a_rows is None:
        return _product_gradient(grad, a, b, keywords)
    of_picked = _product_gradient(grad, picked_rows(a, a_rows), b, keywords)
    return of_picked | {"a": lambda: summed_rows(of_picked["a"](), a_rows, a.shape[0])}


def _product_gradient(grad: Array, a: Any, b: Any, keywords: Keywords) -> Formulas:
    """`grad` is that of the activation's input."""
    shared = {name: keywords.get(name) for name in ("alpha", "math", "max_threads", "max_sms")}
    grouped = has_row_groups(keywords) or keywords.get("k_ends") is not None
    if grouped and isinstance(a, Prepacked):
        raise NotImplementedError("grouped_gemm: a is prepacked, but a grouped call has gradients only if just b is")
    if not grouped and (isinstance(a, Prepacked) or isinstance(b, Prepacked)):
        return _prepacked_gradient(grad, a, b, keywords, shared)
    if keywords.get("k_ends") is not None:
        return _k_groups_gradient(grad, a, b, keywords, shared)
    if keywords.get("ends") is not None or keywords.get("group_ids") is not None:
        return _row_groups_gradient(grad, a, b, keywords, shared)
    if keywords.get("counts") is not None:
        return _counts_gradient(grad, a, b, keywords, shared)
    is_shared = grad.ndim == 3 and any(x.ndim == 2 or is_surely_one(x, 0) for x in (a, b))
    if a.ndim < 2 or b.ndim < 2 or grad.ndim > 3 or is_shared or is_complex(grad):
        return _matmul_gradient(grad, a, b, keywords)
    return _dense_gradient(grad, a, b, keywords, shared)


_OUTPUTS = (Output("out", _result, _result_blocks),)
_RELEASED_OPTIONS = "alpha beta out_dtype kernel max_threads activation math max_sms batch_invariant constant_b"

GEMM = register(
    Operation(
        "gemm",
        binding=_native.gemm,
        operands=("a", "b"),
        keywords=GemmKeywords,
        outputs=_OUTPUTS,
        gradient=Gradient(functools.partial(_gradient, gemm)),
        fold=_fold,
        released_order=f"c bias out {_RELEASED_OPTIONS}",
    )
)
GROUPED_GEMM = register(
    Operation(
        "grouped_gemm",
        binding=_native.grouped_gemm,
        operands=("a", "b"),
        keywords=GroupedKeywords,
        outputs=_OUTPUTS,
        gradient=Gradient(functools.partial(_gradient, grouped_gemm)),
        released_order=f"c bias ends group_ids counts k_ends out {_RELEASED_OPTIONS} expected_rows",
    )
)
_run_gemm = GEMM.binding.run
