"""Arguments in the forms that NumPy's habits give them."""

import numpy as np
import pytest

import estoc
from frameworks import assert_same, whole_numbers


def test_a_workspace_is_taken_on_any_device(strided):
    a, workspace = whole_numbers(8, 16), strided.put(np.zeros(1 << 20, np.uint8))
    assert_same(strided.get(estoc.gemm(strided.put(a), strided.put(a.T), workspace=workspace)), a @ a.T, np.float32)
    assert_same(strided.get(estoc.reduce(strided.put(a), axis=0, workspace=workspace)), a.sum(0), np.float32)


def test_a_workspace_must_be_beside_the_operands(gpu):
    torch = pytest.importorskip("torch")
    for operands, workspace in (("cpu", "cuda"), ("cuda", "cpu")):
        with pytest.raises(ValueError, match="contiguous vector on the operands' device"):
            estoc.reduce(torch.ones(8, device=operands), workspace=torch.empty(1024, device=workspace))


def test_ends_may_be_a_cumulative_sum(strided):
    a, b, ends = whole_numbers(7, 16), whole_numbers(3, 16, 8), np.cumsum([2, 0, 5])
    assert ends.dtype == np.int64
    result = estoc.grouped_gemm(strided.put(a), strided.put(b), ends=strided.put(ends))
    assert_same(strided.get(result), np.concatenate([a[:2] @ b[0], a[2:] @ b[2]]), np.float32)
    quantized = estoc.quantize(strided.put(a), pow2=True, ends=strided.put(ends[:2]))
    assert_same(strided.get(quantized.dequantize()), a * (np.arange(7) < 2)[:, None], np.float32)


def test_f64_is_quantised(strided):
    x = np.random.default_rng(0).standard_normal((5, 300)).astype(np.float32)
    wide, narrow = (strided.get_scaled(estoc.quantize(strided.put(x, dtype))) for dtype in (np.float64, np.float32))
    for actual, expected in zip(wide, narrow, strict=True):
        assert_same(actual, expected, expected.dtype)
