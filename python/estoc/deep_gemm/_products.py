"""The GEMMs. In a name, `nt` is `a @ b.T` for `a` [M, K] and `b` [N, K]; another letter transposes its operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from estoc._frameworks import shown
from estoc._ops.gemm import gemm, grouped_gemm
from estoc._scaled import Scaled
from estoc.deep_gemm._settings import settings
from estoc.deep_gemm.utils import get_mk_alignment_for_contiguous_layout

__all__ = [
    "bf16_gemm_nn",
    "bf16_gemm_nt",
    "bf16_gemm_tn",
    "bf16_gemm_tt",
    "bf16_m_grouped_gemm_nt_masked",
    "fp8_fp4_gemm_nn",
    "fp8_fp4_gemm_nt",
    "fp8_fp4_gemm_tn",
    "fp8_fp4_gemm_tt",
    "fp8_gemm_nn",
    "fp8_gemm_nt",
    "fp8_gemm_tn",
    "fp8_gemm_tt",
    "fp8_m_grouped_gemm_nt_masked",
    "k_grouped_bf16_gemm_tn_contiguous",
    "k_grouped_fp8_gemm_tn_contiguous",
    "m_grouped_bf16_gemm_nn_contiguous",
    "m_grouped_bf16_gemm_nt_contiguous",
    "m_grouped_bf16_gemm_nt_masked",
    "m_grouped_fp8_fp4_gemm_nn_contiguous",
    "m_grouped_fp8_fp4_gemm_nt_contiguous",
    "m_grouped_fp8_fp4_gemm_nt_masked",
    "m_grouped_fp8_gemm_nn_contiguous",
    "m_grouped_fp8_gemm_nt_contiguous",
    "m_grouped_fp8_gemm_nt_masked",
]

Pair: TypeAlias = Sequence[Tensor]
"""FP8 data and its scales."""
Recipe: TypeAlias = Sequence[int] | None


def _operands(a: Pair, b: Pair, recipe: Recipe, recipe_a: Recipe, recipe_b: Recipe) -> tuple[Scaled, Scaled]:
    """`a`, and `b` transposed. A recipe is the rows of a's blocks, the rows of b's, and their width."""
    for name, pair in (("a", a), ("b", b)):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"deep_gemm: {name} is {shown(pair)}, but it must be a pair of data and scales")
    if recipe is None:
        has_scale_for_each_row = b[1].shape[-2:-1] == b[0].shape[-2:-1]
        recipe = (1, 1 if has_scale_for_each_row else 128, 128)
    if len(recipe) != 3:
        raise ValueError(f"deep_gemm: recipe is {recipe}, but it must be three integers")
    block_a, block_b = recipe_a or (recipe[0], recipe[2]), recipe_b or (recipe[1], recipe[2])
    return Scaled(a[0], a[1], block_a), Scaled(b[0], b[1], block_b).T


def _row_groups(grouped_layout: Tensor, rows: int, use_psum_layout: bool) -> Tensor:
    """Each row's group, or -1. With prefix sums, a group starts at the aligned end of the one before it."""
    if not use_psum_layout:
        return grouped_layout
    alignment = get_mk_alignment_for_contiguous_layout()
    row = torch.arange(rows, dtype=torch.int32, device=grouped_layout.device)
    ends = grouped_layout.contiguous()
    group = torch.searchsorted(ends, row, right=True, out_int32=True)
    group_at_start = torch.searchsorted(ends, row // alignment * alignment, right=True, out_int32=True)
    return group.where((group == group_at_start) & (group < ends.shape[0]), -1)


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
) -> None:
    gemm(*_operands(a, b, recipe, recipe_a, recipe_b), out=d, c=c, max_sms=settings.max_sms)


def bf16_gemm_nt(a: Tensor, b: Tensor, d: Tensor, c: Tensor | None = None, compiled_dims: str = "nk") -> None:
    gemm(a, b.mT, out=d, c=c, max_sms=settings.max_sms)


def m_grouped_fp8_gemm_nt_contiguous(
    a: Pair,
    b: Pair,
    d: Tensor,
    grouped_layout: Tensor,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
    use_psum_layout: bool = False,
    expected_m_for_psum_layout: int | None = None,
    *,
    ensure_zero_padding: bool = True,
) -> None:
    ids = _row_groups(grouped_layout, d.shape[0], use_psum_layout)
    operands = _operands(a, b, recipe, recipe_a, recipe_b)
    grouped_gemm(*operands, out=d, group_ids=ids, expected_rows=expected_m_for_psum_layout, max_sms=settings.max_sms)


def m_grouped_bf16_gemm_nt_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    grouped_layout: Tensor,
    compiled_dims: str = "nk",
    use_psum_layout: bool = False,
    expected_m_for_psum_layout: int | None = None,
    *,
    ensure_zero_padding: bool = True,
) -> None:
    ids = _row_groups(grouped_layout, d.shape[0], use_psum_layout)
    grouped_gemm(a, b.mT, out=d, group_ids=ids, expected_rows=expected_m_for_psum_layout, max_sms=settings.max_sms)


def m_grouped_fp8_gemm_nt_masked(
    a: Pair,
    b: Pair,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    recipe: Recipe = None,
    recipe_a: Recipe = None,
    recipe_b: Recipe = None,
    compiled_dims: str = "nk",
    disable_ue8m0_cast: bool = False,
) -> None:
    operands = _operands(a, b, recipe, recipe_a, recipe_b)
    grouped_gemm(*operands, out=d, counts=masked_m, expected_rows=expected_m, max_sms=settings.max_sms)


def m_grouped_bf16_gemm_nt_masked(
    a: Tensor, b: Tensor, d: Tensor, masked_m: Tensor, expected_m: int, compiled_dims: str = "nk"
) -> None:
    grouped_gemm(a, b.mT, out=d, counts=masked_m, expected_rows=expected_m, max_sms=settings.max_sms)


def k_grouped_bf16_gemm_tn_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    ks_cpu: Sequence[int] | None,
    grouped_layout: Tensor,
    c: Tensor | None = None,
    compiled_dims: str = "mn",
) -> None:
    """`a` is [K, M] and `b` is [K, N]. `grouped_layout` holds each group's share of K."""
    ends = grouped_layout.cumsum(0, dtype=torch.int32)
    grouped_gemm(a.mT, b, out=d, c=c, k_ends=ends, max_sms=settings.max_sms)


def k_grouped_fp8_gemm_tn_contiguous(
    a: Pair,
    b: Pair,
    d: Tensor,
    ks_cpu: Sequence[int] | None,
    grouped_layout: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = (1, 1, 128),
    compiled_dims: str = "mn",
) -> None:
    operands = _operands(_transposed(a), _transposed(b), recipe, None, None)
    grouped_gemm(*operands, out=d, c=c, k_ends=grouped_layout.cumsum(0, dtype=torch.int32), max_sms=settings.max_sms)


def _transposed(operand: Any) -> Any:
    return [tensor.mT for tensor in operand] if isinstance(operand, tuple | list) else operand.mT


def _with_layout(nt: Callable[..., None], letters: str) -> Callable[..., None]:
    def product(a: Any, b: Any, *others: Any, **keywords: Any) -> None:
        nt(a if letters[0] == "n" else _transposed(a), b if letters[1] == "t" else _transposed(b), *others, **keywords)

    product.__name__ = product.__qualname__ = nt.__name__.replace("_nt", f"_{letters}")
    vars(product)["__wrapped__"] = nt  # Gives it nt's signature.
    return product


fp8_gemm_nn, fp8_gemm_tn, fp8_gemm_tt = (_with_layout(fp8_gemm_nt, letters) for letters in ("nn", "tn", "tt"))
bf16_gemm_nn, bf16_gemm_tn, bf16_gemm_tt = (_with_layout(bf16_gemm_nt, letters) for letters in ("nn", "tn", "tt"))
m_grouped_fp8_gemm_nn_contiguous = _with_layout(m_grouped_fp8_gemm_nt_contiguous, "nn")
m_grouped_bf16_gemm_nn_contiguous = _with_layout(m_grouped_bf16_gemm_nt_contiguous, "nn")

# The names that transformers looks up. They take FP8 only.
fp8_fp4_gemm_nt, fp8_fp4_gemm_nn, fp8_fp4_gemm_tn, fp8_fp4_gemm_tt = fp8_gemm_nt, fp8_gemm_nn, fp8_gemm_tn, fp8_gemm_tt
m_grouped_fp8_fp4_gemm_nt_contiguous = m_grouped_fp8_gemm_nt_contiguous
m_grouped_fp8_fp4_gemm_nn_contiguous = m_grouped_fp8_gemm_nn_contiguous
m_grouped_fp8_fp4_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked

# The older names that vLLM and SGLang look up.
fp8_m_grouped_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked
bf16_m_grouped_gemm_nt_masked = m_grouped_bf16_gemm_nt_masked
