"""The products without groups: dense, batched and `einsum`."""

from __future__ import annotations

import functools
import re

from torch import Tensor

from estoc._frameworks import shown
from estoc._ops.gemm import gemm
from estoc.deep_gemm._calls import Lacking, Pair, Recipe, operands, options, product, require_fp8_pairs, with_layout

__all__ = [
    "batched_symm",
    "batched_syrk",
    "bf16_gemm_nn",
    "bf16_gemm_nt",
    "bf16_gemm_tn",
    "bf16_gemm_tt",
    "cublaslt_gemm_nn",
    "cublaslt_gemm_nt",
    "cublaslt_gemm_tn",
    "cublaslt_gemm_tt",
    "einsum",
    "fp8_einsum",
    "fp8_fp4_gemm_nn",
    "fp8_fp4_gemm_nt",
    "fp8_fp4_gemm_tn",
    "fp8_fp4_gemm_tt",
    "fp8_gemm_nn",
    "fp8_gemm_nt",
    "fp8_gemm_tn",
    "fp8_gemm_tt",
]


@product
def fp8_gemm_nt(
    a: Pair,
    b: Pair,
    d: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    alpha: float | None = None,
    epilogue: object = None,
) -> None:
    gemm(*operands(a, b, recipe, recipe_a, recipe_b), out=d, c=c, alpha=alpha, **options(epilogue))


@product
def bf16_gemm_nt(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    c: Tensor | None = None,
    compiled_dims: str = "nk",
    alpha: float | None = None,
    epilogue: object = None,
) -> None:
    gemm(a, b.mT, out=d, c=c, alpha=alpha, **options(epilogue))


@product
def cublaslt_gemm_nt(a: Tensor, b: Tensor, d: Tensor, c: Tensor | None = None) -> None:
    """A product without scales, of any type. Despite the name, estoc computes it."""
    gemm(a, b.mT, out=d, c=c, **options())


@product
def batched_syrk(a: Tensor, d: Tensor) -> None:
    """All of `a @ a.mT`, not only one triangle."""
    gemm(a, a.mT, out=d, **options())


@product
def batched_symm(a: Tensor, b: Tensor, d: Tensor) -> None:
    """`a @ b`, for a symmetric `a` that is stored whole."""
    gemm(a, b, out=d, **options())


@functools.cache
def _gemm_axes(call: str, expr: str) -> tuple[tuple[int, ...], ...]:
    """The permutations that make the arrays [batch, M, K], [batch, N, K] and [batch, M, N]."""
    match = re.fullmatch(r"(\w{3}),(\w{3})->(\w{3})", expr.replace(" ", ""))
    if match:
        a, b, d = (set(letters) for letters in match.groups())
        roles = [a & b & d, (a & d) - b, (b & d) - a, (a & b) - d]
        if all(len(role) == 1 for role in roles):
            batch, m, n, k = (role.pop() for role in roles)
            orders = batch + m + k, batch + n + k, batch + m + n
            return tuple(tuple(map(given.index, order)) for given, order in zip(match.groups(), orders, strict=True))
    raise ValueError(f"{call}: expr is {expr!r}, but it must be a batch of matrix products, as 'bhr,hdr->bhd' is")


@product
def einsum(
    expr: str,
    a: Tensor,
    b: Tensor,
    d: Tensor,
    c: Tensor | None = None,
    use_cublaslt: bool = False,
    epilogue: object = None,
) -> None:
    """Any batch of matrix products, whose axes may be in any order; or "bmk,bnk->mn", which copies the operands."""
    if expr == "bmk,bnk->mn":
        if a.ndim != 3 or b.ndim != 3 or a.shape[::2] != b.shape[::2]:
            raise ValueError(f"einsum: a is {tuple(a.shape)} and b is {tuple(b.shape)}, but they must fit {expr!r}")
        gemm(a.transpose(0, 1).flatten(1), b.transpose(0, 1).flatten(1).T, out=d, c=c, **options(epilogue))
        return
    a_axes, b_axes, d_axes = _gemm_axes("einsum", expr)
    addend = None if c is None else c.permute(d_axes)
    gemm(a.permute(a_axes), b.permute(b_axes).mT, out=d.permute(d_axes), c=addend, **options(epilogue))


@product
def fp8_einsum(
    expr: str,
    a: Pair,
    b: Pair,
    d: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = (1, 128, 128),
    epilogue: object = None,
    use_128x4_sfd_layout: bool = False,
) -> None:
    """Any batch of matrix products. Scales have their operand's axes, and the recipe is in terms of M, N and K."""
    if isinstance(d, tuple | list) or use_128x4_sfd_layout:
        raise Lacking(f"an FP8 result with packed scales (d is {shown(d)})")
    require_fp8_pairs(a, b)
    a_axes, b_axes, d_axes = _gemm_axes("fp8_einsum", expr)
    left, right = operands([part.permute(a_axes) for part in a], [part.permute(b_axes) for part in b], recipe)
    gemm(left, right, out=d.permute(d_axes), c=None if c is None else c.permute(d_axes), **options(epilogue))


_LAYOUTS = ("nn", "tn", "tt")
fp8_gemm_nn, fp8_gemm_tn, fp8_gemm_tt = (with_layout(fp8_gemm_nt, letters) for letters in _LAYOUTS)
bf16_gemm_nn, bf16_gemm_tn, bf16_gemm_tt = (with_layout(bf16_gemm_nt, letters) for letters in _LAYOUTS)
cublaslt_gemm_nn, cublaslt_gemm_tn, cublaslt_gemm_tt = (with_layout(cublaslt_gemm_nt, letters) for letters in _LAYOUTS)

# DeepGEMM has each FP8 product under a second name.
fp8_fp4_gemm_nt, fp8_fp4_gemm_nn, fp8_fp4_gemm_tn, fp8_fp4_gemm_tt = fp8_gemm_nt, fp8_gemm_nn, fp8_gemm_tn, fp8_gemm_tt
