import math

import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, CuPy

F32 = np.float32


def numbered(rows, size=8):
    """[1, rows, 1, size], where row j is all j."""
    return np.broadcast_to(np.arange(rows, dtype=F32)[None, :, None, None], (1, rows, 1, size))


@pytest.mark.parametrize(
    ("queries", "keys", "keywords", "means"),
    [
        (2, 5, {"causal": True}, [1.5, 2]),
        (5, 2, {"causal": True}, [0, 0, 0, 0, 0.5]),
        (2, 5, {"causal": "top_left"}, [0, 0.5]),
        (5, 2, {"causal": "top_left"}, [0, 0.5, 0.5, 0.5, 0.5]),
        (6, 6, {"causal": True, "window": (2, None)}, [0, 0.5, 1, 2, 3, 4]),
        (2, 6, {"window": (None, 0)}, [2, 2.5]),
    ],
)
def test_which_keys_a_query_sees(xp, queries, keys, keywords, means):
    v = xp.put(numbered(keys))
    o = estoc.attention(xp.put(np.zeros((1, queries, 1, 8), F32)), v, v, **keywords)
    np.testing.assert_allclose(xp.get(o), np.broadcast_to(np.array(means)[None, :, None, None], o.shape), rtol=1e-6)


def test_a_query_that_sees_no_key(xp):
    q, v = xp.put(np.zeros((1, 2, 1, 64), F32)), xp.put(2 * numbered(2, 64) + 1)
    mask = xp.put([[1], [0]], np.uint8) != 0
    o, lse = estoc.attention(q, v, v, mask=mask, return_lse=True)
    assert (xp.get(o)[0, :, 0] == [[2], [0]]).all()
    np.testing.assert_allclose(xp.get(lse), [[[math.log(2), -np.inf]]], rtol=1e-6)
    dq, dk, dv = map(xp.get, estoc.attention_backward(xp.put(np.ones(o.shape, F32)), q, v, v, o, lse, mask=mask))
    np.testing.assert_allclose(dv, 0.5, rtol=1e-6)
    assert np.isfinite(dq).all()
    assert (dk == 0).all()


def test_unused_slots_of_an_fp8_cache_may_be_nan(strided):
    if isinstance(strided, CuPy):
        pytest.skip("CuPy has no FP8 type")
    k, v = np.full((2, 1, 128, 1, 16), np.nan, F32)
    k[:, :33], v[:, :33] = 0, 1
    arrays = strided.put(np.zeros((1, 1, 2, 16)), BF16), strided.put(k, E4M3), strided.put(v, E4M3)
    keywords = {"k_lengths": strided.put([33], np.int32), "out_dtype": "f32"}
    for v_scale in (0.5, strided.put([[0.5]], F32)):
        o, lse = estoc.attention(*arrays, v_scale=v_scale, return_lse=True, **keywords)
        np.testing.assert_allclose(strided.get(o), 0.5, rtol=1e-6)
        np.testing.assert_allclose(strided.get(lse), math.log(33), rtol=1e-6)


def test_keys_of_sequences_with_no_queries_get_zeros(strided):
    q, k = strided.put(np.zeros((2, 1, 256), F32)), strided.put(np.ones((12, 1, 256), F32))
    ends = {"q_ends": strided.put([0, 2, 2], np.int32), "k_ends": strided.put([3, 7, 12], np.int64)}
    o, lse = estoc.attention(q, k, k, return_lse=True, **ends)
    out = tuple(strided.put(np.full(each.shape, np.nan, F32)) for each in (q, k, k))
    assert estoc.attention_backward(o, q, k, k, o, lse, out=out, **ends)[2] is out[2]
    np.testing.assert_allclose(strided.get(out[2])[:, 0, 0], [0] * 3 + [0.5] * 4 + [0] * 5, rtol=1e-6)
    assert (strided.get(out[1]) == 0).all()


def test_some_results_may_be_given(strided):
    ones, out = strided.put(np.ones((1, 1, 1, 4), F32)), strided.put(np.zeros((1, 1, 1, 4), F32))
    keywords = {"scale": 0, "sinks": strided.put([0], F32)}
    assert estoc.attention(ones, ones, ones, out=out, **keywords) is out
    assert (strided.get(out) == 0.5).all()
    of_sinks, lse = strided.put([7], F32), strided.put([[[math.log(2)]]], F32)
    estoc.attention_backward(ones, ones, ones, ones, out, lse, sinks_gradient=of_sinks, **keywords)
    np.testing.assert_allclose(strided.get(of_sinks), -1, rtol=1e-6)


def test_very_negative_scores(xp):
    ones = np.ones((1, 192, 1, 64), F32)
    q, k, v = xp.put(4 * ones), xp.put(-4 * ones), xp.put(ones)
    o, lse = estoc.attention(q, k, v, return_lse=True)
    np.testing.assert_allclose(xp.get(lse), math.log(192) - 128, rtol=1e-6)
    np.testing.assert_allclose(xp.get(estoc.attention_backward(v, q, k, v, o, lse)[2]), 1, rtol=1e-4)


def test_gradients_have_the_same_bits_on_any_number_of_threads():
    random = np.random.default_rng(0)
    (q, do), (k, v) = (random.standard_normal((2, 1, 300, heads, 64)).astype(BF16) for heads in (8, 2))
    results = estoc.attention(q, k, v, causal=True, return_lse=True)
    first, *others = (
        estoc.attention_backward(do, q, k, v, *results, causal=True, max_threads=threads) for threads in (1, 2, 3)
    )
    assert all(
        mine.tobytes() == theirs.tobytes() for other in others for mine, theirs in zip(first, other, strict=True)
    )


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"v": [1]}, TypeError, r"v is \[1\], but it must be an array"),
        ({"causal": "top"}, ValueError, "causal is 'top', but it must be True, False"),
        ({"window": 3}, TypeError, r"window is 3, but it must be \(left, right\)"),
        ({"window": (-1, 0)}, ValueError, "window has -1 on the left, but .* or None for no bound"),
        ({"window": (0, np.int64(-1))}, ValueError, "window has -1 on the right"),
        ({"mask": np.ones((2, 2), np.int64)}, TypeError, "mask has type int64, but it must be bool or u8"),
        ({"dropout_p": 0.1}, TypeError, "there is no keyword dropout_p"),
    ],
)
def test_errors(changes, error, text):
    with pytest.raises(error, match=f"^attention: {text}"):
        estoc.attention(**dict.fromkeys("qkv", numbered(2)) | changes)
