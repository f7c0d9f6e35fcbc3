"""The grouped products: contiguous and masked along M, and contiguous along K."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from estoc._frameworks import shown
from estoc._ops.gemm import gemm_list, grouped_gemm
from estoc._scaled import Operand, array_of
from estoc.deep_gemm._calls import Pair, Recipe, operands, options, product, require_fp8_pairs, transposed, with_layout
from estoc.deep_gemm._padding import ends_over_padding, ids_over_zero_padding
from estoc.deep_gemm._settings import TILE_ROWS, settings
from estoc.deep_gemm.utils import ceil_div

__all__ = [
    "bf16_m_grouped_gemm_nt_masked",
    "fp8_m_grouped_gemm_nt_masked",
    "k_grouped_bf16_gemm_tn_contiguous",
    "k_grouped_fp8_gemm_nt_contiguous",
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

_SIGNAL_ROWS = 64  # SGLang allocates one signal for this many rows.
_SIGNAL_DONE = 1


def _row_groups(
    a: Operand, layout: Tensor, use_psum_layout: bool, ensure_zero_padding: int | None, expected_m: int | None
) -> dict[str, Any]:
    """The keywords of `grouped_gemm` for a contiguous layout."""
    if type(ensure_zero_padding) is int and ensure_zero_padding > 1 and expected_m is None:
        # DeepGEMM's earlier signature has the expected M in this position.
        ensure_zero_padding, expected_m = None, ensure_zero_padding
    alignment = settings.alignment
    if use_psum_layout:
        ends = ends_over_padding(layout, alignment, a.shape[0]) if ensure_zero_padding else layout
        return {"ends": ends, "alignment": alignment, "expected_rows": expected_m}
    if alignment % TILE_ROWS != 0:
        raise ValueError(
            f"deep_gemm: set_mk_alignment_for_contiguous_layout was given {alignment}, "
            f"but without use_psum_layout the alignment must be a multiple of {TILE_ROWS}"
        )
    return {"group_ids": ids_over_zero_padding(layout, array_of(a)), "expected_rows": expected_m}


@product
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
    ensure_zero_padding: bool | None = None,
    expected_m_for_psum_layout: int | None = None,
    epilogue: object = None,
) -> None:
    left, right = operands(a, b, recipe, recipe_a, recipe_b)
    groups = _row_groups(left, grouped_layout, use_psum_layout, ensure_zero_padding, expected_m_for_psum_layout)
    grouped_gemm(left, right, out=d, **groups, **options(epilogue))


@product
def m_grouped_bf16_gemm_nt_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    grouped_layout: Tensor,
    compiled_dims: str = "nk",
    use_psum_layout: bool = False,
    ensure_zero_padding: bool | None = None,
    expected_m_for_psum_layout: int | None = None,
    epilogue: object = None,
) -> None:
    groups = _row_groups(a, grouped_layout, use_psum_layout, ensure_zero_padding, expected_m_for_psum_layout)
    grouped_gemm(a, b.mT, out=d, **groups, **options(epilogue))


def _signals_by_group(signal: Tensor | None, d: Tensor) -> Tensor:
    """The part of `signal` that has an element for each block of rows of `d`, as [G, blocks]."""
    groups, blocks = d.shape[0], ceil_div(d.shape[1], _SIGNAL_ROWS)
    if not isinstance(signal, Tensor) or signal.ndim != 1 or len(signal) < groups * blocks or signal.device != d.device:
        given = f"{tuple(signal.shape)} on {signal.device}" if isinstance(signal, Tensor) else shown(signal)
        raise ValueError(
            f"deep_gemm: signal is {given}, but enable_overlap needs a vector of {groups * blocks} on {d.device}"
        )
    return signal[: groups * blocks].view(groups, blocks)


@product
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
    epilogue: object = None,
    *,
    max_block_n: int = 256,
    enable_overlap: bool = False,
    signal: Tensor | None = None,
) -> tuple[int, int] | None:
    """With `enable_overlap` it returns `(block_m, threshold)`, and sets the signal of each block of real rows to that
    threshold. All are set after the whole product, so whoever waits for one is safe, but overlaps with nothing.
    """
    left, right = operands(a, b, recipe, recipe_a, recipe_b)
    signals = _signals_by_group(signal, d) if enable_overlap else None
    grouped_gemm(left, right, out=d, counts=masked_m, expected_rows=expected_m, **options(epilogue))
    if signals is None:
        return None
    signals.copy_(torch.arange(0, d.shape[1], _SIGNAL_ROWS, device=d.device) < masked_m[:, None])
    return _SIGNAL_ROWS, _SIGNAL_DONE


@product
def m_grouped_bf16_gemm_nt_masked(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    masked_m: Tensor,
    expected_m: int,
    compiled_dims: str = "nk",
    epilogue: object = None,
) -> None:
    grouped_gemm(a, b.mT, out=d, counts=masked_m, expected_rows=expected_m, **options(epilogue))


def _k_groups(layout: Tensor, use_psum_layout: bool) -> dict[str, Any]:
    """The keywords of `grouped_gemm` for a layout of each group's share of K, or of where that share ends."""
    if use_psum_layout:
        return {"k_ends": layout, "alignment": settings.alignment}
    return {"k_ends": layout.cumsum(0, dtype=torch.int32)}


@product
def k_grouped_bf16_gemm_tn_contiguous(
    a: Tensor,
    b: Tensor,
    d: Tensor,
    ks_cpu: Sequence[int] | None,
    grouped_layout: Tensor,
    c: Tensor | None = None,
    compiled_dims: str = "mn",
    use_psum_layout: bool = False,
    epilogue: object = None,
) -> None:
    """`a` is [K, M] and `b` is [K, N]. `ks_cpu` repeats `grouped_layout` on the host, and is not needed."""
    grouped_gemm(a.mT, b, out=d, c=c, **_k_groups(grouped_layout, use_psum_layout), **options(epilogue))


@product
def k_grouped_fp8_gemm_tn_contiguous(
    a: Pair,
    b: Pair,
    d: Tensor,
    ks_cpu: Sequence[int] | None,
    grouped_layout: Tensor,
    c: Tensor | None = None,
    recipe: Recipe = (1, 1, 128),
    compiled_dims: str = "mn",
    use_psum_layout: bool = False,
    epilogue: object = None,
) -> None:
    left, right = operands(transposed(a), transposed(b), recipe)
    grouped_gemm(left, right, out=d, c=c, **_k_groups(grouped_layout, use_psum_layout), **options(epilogue))


def _packed_matrices(name: str, pair: Pair, rows: int, ks: Sequence[int], block_k: int) -> list[Pair]:
    """Views of the [rows, k] matrices that lie one after another in the data, each with its columns of the scales."""
    data, scales = pair
    total = sum(ks)
    if data.numel() != rows * total or scales.ndim != 2 or scales.shape[1] != total // block_k:
        raise ValueError(
            f"k_grouped_fp8_gemm_nt_contiguous: {name} has {data.numel()} elements and scales of "
            f"{tuple(scales.shape)}, but d and ks_cpu need {rows * total} and {total // block_k} columns of scales"
        )
    flat = data.reshape(-1)
    return [
        (flat[start * rows : end * rows].view(rows, end - start), scales[:, start // block_k : end // block_k])
        for start, end in itertools.pairwise([0, *itertools.accumulate(ks)])
    ]


@product
def k_grouped_fp8_gemm_nt_contiguous(
    a: Pair,
    b: Pair,
    d: Tensor,
    ks_cpu: Sequence[int] | None,
    grouped_layout: Tensor,
    c: Tensor | None = None,
    recipe: Sequence[int] = (1, 1, 128),
    compiled_dims: str = "mn",
    use_psum_layout: bool = False,
    epilogue: object = None,
) -> None:
    """The data of `a` is each group's [M, k] matrix in turn, and its scales are [M, K / 128]; likewise `b`.

    Each group has a row pitch of its own, so this is a list of products, whose sizes are those of `ks_cpu`.
    """
    call, block_k = "k_grouped_fp8_gemm_nt_contiguous", recipe[-1]
    require_fp8_pairs(a, b)
    if use_psum_layout:
        raise ValueError(f"{call}: use_psum_layout is True, but DeepGEMM defines that layout only for the tn form")
    if d.ndim != 3 or (c is not None and c.shape != d.shape):
        raise ValueError(f"{call}: d is {tuple(d.shape)}, but it must be [G, M, N], and so must c if there is one")
    groups, m, n = d.shape
    if ks_cpu is None or len(ks_cpu) != groups or any(k < 0 or k % block_k != 0 for k in ks_cpu):
        raise ValueError(f"{call}: ks_cpu is {ks_cpu}, but it must be {groups} multiples of {block_k}, none negative")
    parts = zip(_packed_matrices("a", a, m, ks_cpu, block_k), _packed_matrices("b", b, n, ks_cpu, block_k), strict=True)
    pairs = [operands(left, right, recipe) for left, right in parts]
    lefts, rights = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    gemm_list(lefts, rights, out=d.unbind(), c=None if c is None else c.unbind(), **options(epilogue))


m_grouped_fp8_gemm_nn_contiguous = with_layout(m_grouped_fp8_gemm_nt_contiguous, "nn")
m_grouped_bf16_gemm_nn_contiguous = with_layout(m_grouped_bf16_gemm_nt_contiguous, "nn")

# DeepGEMM has each FP8 product under a second name.
m_grouped_fp8_fp4_gemm_nt_contiguous = m_grouped_fp8_gemm_nt_contiguous
m_grouped_fp8_fp4_gemm_nn_contiguous = m_grouped_fp8_gemm_nn_contiguous
m_grouped_fp8_fp4_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked

# The older names that vLLM and SGLang look up.
fp8_m_grouped_gemm_nt_masked = m_grouped_fp8_gemm_nt_masked
bf16_m_grouped_gemm_nt_masked = m_grouped_bf16_gemm_nt_masked
