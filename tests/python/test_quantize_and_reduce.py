import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, E5M2, assert_same, exact_fp8, spread, whole_numbers

X = np.random.default_rng(0).standard_normal((130, 300), np.float32)


def block_maxima(x, block):
    rows, columns = (np.arange(0, extent, side) for extent, side in zip(x.shape, block, strict=True))
    return np.maximum.reduceat(np.maximum.reduceat(abs(x), rows, 0), columns, 1)


@pytest.mark.parametrize(("block", "dtype", "largest"), [((1, 128), E4M3, 448), ((128, 128), E5M2, 57344)])
def test_quantize_follows_its_definition(xp, block, dtype, largest):
    scaled = estoc.quantize(xp.put(X), block=block, dtype=dtype)
    codes, scales = xp.get_scaled(scaled)
    assert_same(scales, block_maxima(X, block) / np.float32(largest), np.float32)
    assert_same(codes, np.clip(X / spread(scales, block, X.shape), -largest, largest), dtype)
    assert_same(xp.get(scaled.dequantize()), codes.astype(np.float32) * spread(scales, block, X.shape), np.float32)


def test_quantize_options():
    floored = estoc.quantize(X * 1e-3, eps=1, pow2=True)
    assert_same(floored.scales, np.full((130, 3), 2.0**-8), np.float32)
    powers = estoc.quantize(X, pow2=True, scale_dtype="e8m0")
    assert_same(powers.scales.astype(np.float32), 2 ** np.ceil(np.log2(block_maxima(X, (1, 128)) / 448)), np.float32)
    as_bytes = estoc.Scaled(powers.data.view(np.uint8), powers.scales.view(np.uint8), (1, 128), dtype="e4m3")
    assert_same(as_bytes.dequantize("bf16"), powers.dequantize(), BF16)

    gate, up = np.split(X, 2, axis=1)
    gated = estoc.quantize(X, swiglu=True, ends=np.array([100], np.int32)).dequantize()
    np.testing.assert_allclose(gated[:100], (gate / (1 + np.exp(-gate)) * up)[:100], rtol=2**-4, atol=1e-4)
    assert not gated[100:].any()


def test_scales_of_rows_are_stored_as_the_gpu_likes_them():
    assert estoc.quantize(X).scales.strides == (4, 4 * 132)


def test_quantize_fills_out(strided):
    out = strided.scaled(np.zeros((300, 130), E4M3), np.zeros((3, 130), np.float32), (128, 1))
    assert estoc.quantize(strided.put(X), out=out.T).shape == X.shape
    assert_same(strided.get(out.dequantize()).T, estoc.quantize(X).dequantize(), np.float32)


@pytest.mark.parametrize(
    "index",
    [np.s_[1], np.s_[:, 100:150], np.s_[0, :, 130:], np.s_[1:, 5:5, -3:], np.s_[..., 70:], np.s_[1, ..., -999:999]],
)
def test_a_slice_may_cut_blocks(index):
    codes, scales, values = exact_fp8((2, 200, 300), (128, 64))
    whole = estoc.Scaled(codes, scales, (128, 64))
    assert_same(whole[index].dequantize(), values[index], np.float32)
    assert_same(whole.T[index].T.dequantize(), values.swapaxes(1, 2)[index].swapaxes(-1, -2), np.float32)


@pytest.mark.parametrize("index", [np.s_[None], np.s_[..., ..., :], np.s_[:, :, :, :], np.s_[..., 3], np.s_[:, ::2]])
def test_other_indices_are_refused(index):
    codes, scales, _ = exact_fp8((2, 200, 300), (128, 64))
    with pytest.raises(IndexError, match="Scaled: the index is"):
        estoc.Scaled(codes, scales, (128, 64))[index]


def test_transposing_swaps_everything():
    codes, scales, _ = exact_fp8((200, 300), (128, 64))
    flipped = estoc.Scaled(codes, scales, [128, 64], (3, 5)).T
    assert (flipped.shape, flipped.block, flipped.origin) == ((300, 200), (64, 128), (5, 3))
    assert np.shares_memory(flipped.data, codes)
    assert_same(flipped.scales, scales.T, np.float32)


DEFINITIONS = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "absmax": lambda x, **over: np.max(abs(x), **over),
    "sumsq": lambda x, **over: np.sum(x * x, **over),
}


@pytest.mark.parametrize("reduction", DEFINITIONS)
def test_reductions(xp, reduction):
    x = whole_numbers(2, 5, 4)
    expected = DEFINITIONS[reduction](x, axis=(0, 2))
    assert_same(xp.get(estoc.reduce(xp.put(x), reduction, axis=(0, 2), keepdims=False)), expected, np.float32)


def test_axes_and_result_types(xp):
    x = whole_numbers(6, 50)
    index = np.int32 if xp.module.__name__ == "jax" else np.int64
    assert_same(xp.get(estoc.reduce(xp.put(x, BF16), "argmax", -1, keepdims=True)), x.argmax(-1, keepdims=True), index)
    assert_same(xp.get(estoc.reduce(xp.put(x), "argmin")), x.argmin(), index)
    assert_same(xp.get(estoc.reduce(xp.put(x, np.int8), "sum")), x.sum(), index)
    first, second = (estoc.reduce(xp.put(values, BF16), "sum", out_dtype="f32") for values in (x, x + 1))
    assert_same(xp.get(first), x.sum(), np.float32)
    assert_same(xp.get(second), x.sum() + x.size, np.float32)


def test_reduce_accumulates_into_out(strided):
    x, total = whole_numbers(6, 50), strided.put(np.ones(6), np.float32)
    assert estoc.reduce(strided.put(x).T, "sum", 0, out=total, c=total, alpha=2, beta=3) is total
    assert_same(strided.get(total), 2 * x.sum(1) + 3, np.float32)
