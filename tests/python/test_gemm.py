import math

import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, assert_same, exact_fp8, spread, whole_numbers

A, B = whole_numbers(37, 80), whole_numbers(80, 24)


@pytest.mark.parametrize(
    ("inputs", "result"), [(np.float32, np.float32), (np.float16, np.float16), (BF16, BF16), (np.int8, np.int32)]
)
def test_result_is_of_the_callers_kind_and_the_usual_type(xp, inputs, result):
    assert_same(xp.get(estoc.gemm(xp.put(A, inputs), xp.put(B, inputs))), A @ B, result)


def test_out_dtype_takes_a_name_or_the_frameworks_own(xp):
    a, b = xp.put(A, BF16), xp.put(B, BF16)
    assert_same(xp.get(estoc.gemm(a, b, out_dtype="f32")), A @ B, np.float32)
    assert_same(xp.get(estoc.gemm(a, b, out_dtype=xp.dtype(np.float16))), A @ B, np.float16)


def test_mixed_types_give_one_that_holds_both():
    assert estoc.gemm(A.astype(BF16), B.astype(np.float16)).dtype == np.float32
    assert estoc.gemm(A.astype(np.float64), B).dtype == np.float64
    assert estoc.gemm(A.astype(np.float16), B.astype(E4M3)).dtype == np.float16


def test_epilogue(xp):
    c, bias = whole_numbers(37, 24), whole_numbers(24)
    y = estoc.gemm(
        xp.put(A, BF16), xp.put(B, BF16), c=xp.put(c), alpha=2, beta=-0.5, bias=xp.put(bias), activation="relu"
    )
    assert_same(xp.get(y), np.maximum(2 * A @ B - 0.5 * c + bias, 0), np.float32)


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("name", "definition"),
    [
        ("gelu", lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5))),
        ("gelu_tanh", lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))),
        ("silu", silu),
        ("swiglu", lambda x: silu(x[:, :12]) * x[:, 12:]),
    ],
)
def test_each_activation_has_its_name(name, definition):
    expected = definition((A @ B / 16).astype(np.float64))
    np.testing.assert_allclose(estoc.gemm(A, B, alpha=1 / 16, activation=name), expected, rtol=1e-5, atol=1e-5)


def test_batches_broadcast(xp):
    a = whole_numbers(3, 5, 80)
    assert_same(xp.get(estoc.gemm(xp.put(a), xp.put(B))), a @ B, np.float32)
    assert_same(xp.get(estoc.gemm(xp.put(B.T[None]), xp.put(a.swapaxes(1, 2)))), B.T @ a.swapaxes(1, 2), np.float32)


@pytest.mark.parametrize(("m", "k", "n"), [(0, 8, 4), (4, 8, 0), (3, 0, 4)])
def test_empty_extents(xp, m, k, n):
    assert_same(
        xp.get(estoc.gemm(xp.put(np.ones((m, k)), BF16), xp.put(np.ones((k, n)), BF16))), np.zeros((m, n)), BF16
    )


def test_strided_arrays_are_used_in_place(strided):
    frame = strided.put(np.full((30, 80), -77), np.float32)
    out = frame[2:26, 1:75:2].T
    a = strided.put(A.repeat(2, 0))[::2]
    assert estoc.gemm(a, strided.put(B.T).T, out=out) is out
    expected = np.full((30, 80), -77.0)
    expected[2:26, 1:75:2] = (A @ B).T
    assert_same(strided.get(frame), expected, np.float32)


def test_negative_and_zero_strides():
    row = np.broadcast_to(B[0], B.shape)
    assert_same(estoc.gemm(A[::-1, ::-1], row), A[::-1, ::-1] @ row, np.float32)


def test_c_may_be_out(strided):
    c = strided.put(whole_numbers(37, 24))
    estoc.gemm(strided.put(A), strided.put(B), c=c, out=c)
    assert_same(strided.get(c), A @ B + whole_numbers(37, 24), np.float32)


def test_block_scaled_fp8(xp):
    *x, x_values = exact_fp8((21, 304), (1, 128))
    *w, w_values = exact_fp8((200, 304), (128, 128))
    y = estoc.gemm(xp.scaled(*x, (1, 128)), xp.scaled(*w, (128, 128)).T)
    assert_same(xp.get(y), x_values @ w_values.T, BF16)


def test_fp8_result_is_the_quantised_product(xp):
    b = whole_numbers(80, 200)
    y = estoc.gemm(xp.put(A, BF16), xp.put(b, BF16), out_dtype="e4m3")
    assert (y.shape, y.block, y.dtype) == ((37, 200), (1, 128), "e4m3")
    codes, scales = xp.get_scaled(y)
    assert_same(
        scales, np.stack([abs(part).max(1) / np.float32(448) for part in np.split(A @ b, [128], 1)], 1), np.float32
    )
    assert_same(codes, A @ b * (1 / spread(scales, (1, 128), codes.shape)), E4M3)


def i32(xp, values):
    return xp.put(values, np.int32)


def test_groups_by_ends(xp):
    *x, x_values = exact_fp8((50, 256), (1, 128))
    *w, w_values = exact_fp8((3, 144, 256), (128, 128))
    bias = whole_numbers(3, 144)
    y = estoc.grouped_gemm(
        xp.scaled(*x, (1, 128)), xp.scaled(*w, (128, 128)).T, ends=i32(xp, [7, 7, 45]), bias=xp.put(bias)
    )
    parts = [x_values[:7] @ w_values[0].T + bias[0], x_values[7:45] @ w_values[2].T + bias[2], np.zeros((5, 144))]
    assert_same(xp.get(y), np.concatenate(parts), BF16)


def test_groups_by_counts_leave_other_rows_of_out(strided):
    a, b, out = whole_numbers(3, 8, 80), whole_numbers(3, 80, 24), strided.put(np.full((3, 8, 24), 99), BF16)
    counts = np.array([8, 0, 3])
    estoc.grouped_gemm(
        strided.put(a, BF16), strided.put(b, BF16), counts=i32(strided, counts), expected_rows=4, out=out
    )
    assert_same(strided.get(out), np.where((np.arange(8) < counts[:, None])[..., None], a @ b, 99), BF16)


def test_groups_by_ids(xp):
    a, b, ids = whole_numbers(140, 80), whole_numbers(2, 80, 24), np.repeat([1, -1, 0, -1], [100, 28, 9, 3])
    y = estoc.grouped_gemm(xp.put(a, BF16), xp.put(b, BF16), group_ids=i32(xp, ids))
    assert_same(xp.get(y), np.einsum("mk,mkn->mn", a, b[ids]) * (ids >= 0)[:, None], BF16)


def test_groups_along_k(xp):
    y = estoc.grouped_gemm(xp.put(A, BF16), xp.put(B, BF16), k_ends=i32(xp, [30, 30, 80]), out_dtype="f32")
    assert_same(xp.get(y), [A[:, :30] @ B[:30], 0 * A @ B, A[:, 30:] @ B[30:]], np.float32)


def test_list_of_unrelated_problems(xp):
    a, b, bias = [A, B.T], [B, A.T], whole_numbers(37)
    results = estoc.gemm_list([xp.put(x) for x in a], [xp.put(x) for x in b], bias=[None, xp.put(bias)], alpha=2)
    for result, expected in zip(results, [2 * A @ B, 2 * B.T @ A.T + bias], strict=True):
        assert_same(xp.get(result), expected, np.float32)


def test_a_candidate_can_be_asked_for_by_name(xp):
    a, b = xp.put(A, BF16), xp.put(B, BF16)
    runnable = [candidate for candidate in estoc.gemm_candidates(a, b) if not candidate.refusal]
    assert runnable[0].name.partition("/")[0] in [
        kernel.name for kernel in estoc.kernels() if kernel.device == xp.device
    ]
    assert_same(xp.get(estoc.gemm(a, b, kernel=runnable[-1].name)), A @ B, BF16)


def test_fast_math_takes_scales_that_are_constant_along_k(xp):
    x = xp.put(np.full((130, 256), 3.5, np.float32))
    by_rows = estoc.quantize(x, block=(1, 256))
    assert_same(
        xp.get(estoc.gemm(by_rows, by_rows.T, math="fast", out_dtype="f32")), np.full((130, 130), 3136), np.float32
    )
    with pytest.raises(ValueError, match="a has 2 scales along K"):
        estoc.gemm(estoc.quantize(x), by_rows.T, math="fast")
    table = estoc.TuningTable()
    best = estoc.gemm_candidates(by_rows, by_rows.T, math="fast")[0].name
    table.record(estoc.gemm, by_rows, by_rows.T, math="fast", kernel=best, microseconds=1)
    assert "accumulation=fast" in estoc.TuningTable.parse(table.text()).text()
