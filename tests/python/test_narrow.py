"""Weights of 4 and 8 bits in every framework: their parts, slices and products, their quantisers, and `prepack`."""

import copy
import pickle
import re

import numpy as np
import pytest

import estoc
from estoc import Scaled
from frameworks import BF16, E4M3, NumPy, assert_same, exact_fp8, whole_numbers
from narrow import EXPERTS, FORMS, VALUES, paired, spread_over, unpaired, weight

NUMPY = NumPy(np, "cpu")
NORMAL = np.random.default_rng(0).standard_normal((2, 5, 67)).astype(np.float32)
BYTES, SCALES = np.zeros((4, 16), np.uint8), np.ones((4, 2), np.float32)


@pytest.mark.parametrize("form", FORMS)
def test_values_and_products(xp, form):
    w, values = weight(xp, **FORMS[form])
    x = whole_numbers(3, w.shape[1])
    assert (w.shape, w.T.shape, w.dtype) == (values.shape, values.T.shape, FORMS[form]["dtype"])
    assert_same(xp.get(w.dequantize()), values, np.float32)
    assert_same(xp.get(w.T.dequantize()), values.T, np.float32)
    for operand in (w, estoc.prepack(w)):
        assert_same(xp.get(estoc.gemm(xp.put(x, BF16), operand.T)), x @ values.T, BF16)
        assert_same(xp.get(estoc.gemm(operand, xp.put(x.T))), values @ x.T, np.float32)
        assert_same(xp.get(estoc.gemm_list([xp.put(x)], [operand.T])[0]), x @ values.T, np.float32)
        assert not estoc.gemm_candidates(xp.put(x), operand.T)[0].refusal


@pytest.mark.parametrize("factors", [(), (3,), (3, 6), (1, 6), (3, 6, 1)])
def test_experts(xp, factors):
    w, values = weight(xp, **EXPERTS | {"factors": factors})
    x, ends = whole_numbers(5, 64), xp.put([2, 2, 5], np.int32)
    expected = np.concatenate([x[:2] @ values[0].T, x[2:] @ values[2].T])
    for operand in (w, estoc.prepack(w)):
        assert_same(xp.get(estoc.grouped_gemm(xp.put(x), operand.T, ends=ends)), expected, np.float32)
    assert_same(xp.get(w.T[2, 2:, 1:].dequantize()), values[2, 1:, 2:].T, np.float32)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("index", [np.s_[1:4], np.s_[:, 6:22], np.s_[2:3, 18:], np.s_[:, 5:5], np.s_[4:2]])
def test_a_slice_keeps_its_parts(form, index):
    w, values = weight(NUMPY, **FORMS[form])
    rows, columns = index if isinstance(index, tuple) else (index, slice(None))
    for part in (w[index], w.T[columns, rows].T, w[:, 0:][index]):
        assert_same(part.dequantize(), values[index], np.float32)


@pytest.mark.parametrize("index", [np.s_[1], np.s_[1:], np.s_[np.int64(2), 3:], np.s_[[2, 0]], np.s_[..., 20:]])
@pytest.mark.parametrize("factors", [(3,), (1, 6)])
def test_a_slice_of_experts(index, factors):
    w, values = weight(NUMPY, **EXPERTS | {"factors": factors, "scattered": True})
    assert_same(w[index].dequantize(), values[index], np.float32)


@pytest.mark.parametrize("index", [np.s_[:2], np.s_[:, :8]])
def test_a_slice_does_not_hide_wrong_blocks(index):
    with pytest.raises(ValueError, match="an axis of 16 has 2 scales, but in blocks of 16 it needs 1"):
        Scaled(BYTES.view(np.int8), SCALES, (1, 16))[index]


def test_the_properties_make_it_again():
    w, values = weight(NUMPY, "u8", zeros=True, factors=(6,), scattered=True, scale_type=E4M3)
    for one, expected in ((w, values), (w.T, values.T)):
        parts = {name: getattr(one, name) for name in ("zeros", "tensor_scale", "group_index", "scale_dtype")}
        again = Scaled(one.data, one.scales.view(np.uint8), one.block, **parts)
        assert_same(again.dequantize(), expected, np.float32)
    plain = Scaled(BYTES.view(E4M3), SCALES.astype(np.uint8), (1, 8))
    assert (plain.zeros, plain.tensor_scale, plain.group_index, plain.scale_dtype) == (None, None, None, "e8m0")
    assert_same(pickle.loads(pickle.dumps(w)).dequantize(), values, np.float32)


@pytest.mark.parametrize("factor", [4, 4.0, np.float64(4), np.float16(4), BF16(4), "array"])
def test_a_tensor_scale_of_any_type(xp, factor):
    factor = xp.put([4], BF16) if isinstance(factor, str) else factor
    w = Scaled(xp.put(BYTES + 0x11), xp.put(SCALES), (1, 16), dtype="s4", tensor_scale=factor)
    assert_same(xp.get(w.dequantize()), np.full((4, 32), 4), np.float32)


@pytest.mark.parametrize(
    ("other", "dtype"),
    [(np.float16, np.float16), (np.float64, np.float64), (E4M3, BF16), (np.int8, BF16), (None, BF16)],
)
def test_the_type_of_a_product(other, dtype):
    w, values = weight(NUMPY, "s8", group=64)
    x = whole_numbers(3, 64)
    a = Scaled(x.astype(np.int8), np.ones((3, 1), np.float32), (1, 64)) if other is None else x.astype(other)
    assert_same(estoc.gemm(a, w.T), x @ values.T, dtype)


@pytest.mark.parametrize("dtype", ["u4", "s4", "u8", "s8", "mxfp4", "nvfp4"])
def test_quantize_rounds_to_the_nearest_code(xp, dtype):
    fp4 = dtype.endswith("fp4")
    w = estoc.quantize(xp.put(NORMAL), None if fp4 else (1, 32), dtype)
    group, scale_dtype = {"mxfp4": (32, "e8m0"), "nvfp4": (16, "e4m3")}.get(dtype, (32, "f32"))
    assert (w.shape, w.block, w.scale_dtype) == (NORMAL.shape, (1, group), scale_dtype)
    assert (w.zeros is not None, w.tensor_scale is not None) == (dtype[0] == "u", dtype == "nvfp4")

    data, levels = xp.get(w.data).view(np.uint8), VALUES[w.dtype]
    codes = data if dtype[1] == "8" else unpaired(data)
    assert not codes[..., 67:].any()
    scales = xp.get(w.scales).view({"f32": np.float32, "e4m3": E4M3, "e8m0": "float8_e8m0fnu"}[scale_dtype])
    steps = spread_over(scales, w.block, w.shape) * (xp.get(w.tensor_scale)[:, None, None] if dtype == "nvfp4" else 1)
    zeros = 0 if w.zeros is None else spread_over(xp.get(w.zeros), w.block, w.shape)
    wanted = NORMAL / steps + zeros
    assert (abs(levels[codes[..., :67]] - wanted) <= abs(levels - wanted[..., None]).min(-1) + 1e-4).all()
    assert abs(wanted).max() > levels.max() * 0.9
    np.testing.assert_allclose(xp.get(w.dequantize()), (levels[codes[..., :67]] - zeros) * steps, rtol=2**-22)


@pytest.mark.parametrize(("dtype", "block"), [("u4", (1, 32)), ("nvfp4", (1, 16))])
def test_blocks_that_run_down_pack_along_k(dtype, block):
    down = estoc.quantize(NORMAL.swapaxes(1, 2), block[::-1], dtype)
    assert (down.shape, down.block) == ((2, 67, 5), block[::-1])
    assert_same(down.T.dequantize(), estoc.quantize(NORMAL, block, dtype).dequantize(), np.float32)


@pytest.mark.parametrize(("dtype", "scale_dtype"), [("u4", "f16"), ("nvfp4", None), ("mxfp4", None), ("mxfp4", "e8m0")])
def test_quantize_fills_out(strided, dtype, scale_dtype):
    x, keywords = strided.put(NORMAL), {"dtype": dtype, "scale_dtype": scale_dtype}
    out = estoc.quantize(0 * x, **keywords)
    assert estoc.quantize(x, out=out, **keywords) is out
    assert_same(strided.get(out.dequantize()), estoc.quantize(NORMAL, **keywords).dequantize(), np.float32)


def test_a_format_can_be_tuned():
    best, table = estoc.quantize_candidates(NORMAL, dtype="mxfp4")[0], estoc.TuningTable()
    table.record(estoc.quantize, NORMAL, dtype="mxfp4", kernel=best.name, microseconds=1)
    assert len(table) == 1


def test_quantize_a_is_quantize_and_then_gemm(xp):
    codes, scales, _ = exact_fp8((2, 6, 67), (1, 32))
    x, ends, block = xp.put(NORMAL[0], BF16), xp.put([2, 5], np.int32), (1, 32)
    experts, w = xp.scaled(codes, scales, block).T, xp.scaled(codes[0], scales[0], block).T
    rounded, f32 = estoc.quantize(x, block), {"out_dtype": "f32"}
    expected = xp.get(estoc.gemm(rounded, w, **f32))
    assert abs(xp.get(estoc.gemm(x, w, **f32)) - expected).max() > 0.1
    assert_same(xp.get(estoc.gemm(x, w, quantize_a=block, **f32)), expected, np.float32)
    assert_same(xp.get(estoc.gemm_list([x], [w], quantize_a=list(block), **f32)[0]), expected, np.float32)
    grouped = xp.get(estoc.grouped_gemm(x, experts, ends=ends, quantize_a=block))
    assert_same(grouped, xp.get(estoc.grouped_gemm(rounded, experts, ends=ends)), BF16)


def test_a_prepacked_weight_stands_alone():
    w, values = weight(NUMPY, "u4", (32, 256), 128, np.float16, zeros=True)
    packed = estoc.prepack(w, a_dtype=np.float16)
    assert (packed.shape, packed.T.shape, packed.dtype) == ((32, 256), (256, 32), "u4")
    assert packed.nbytes == w.data.nbytes + w.scales.nbytes + w.zeros.nbytes
    w.data[:], w.scales[:], w.zeros[:] = 0, 0, 0
    assert_same(estoc.gemm(np.eye(256, dtype=np.float32), copy.deepcopy(packed).T), values.T, np.float32)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(packed)


def test_zero_points_that_fit_in_4_bits_are_prepacked_in_them():
    w = estoc.quantize(np.random.default_rng(0).normal(size=(32, 256)).astype(np.float32), (1, 16), "u4")
    stated = Scaled(w.data, w.scales, w.block, dtype="u4", zeros=w.zeros, zero_dtype="u4")
    unstated = Scaled(w.data, w.scales, w.block, dtype="u4", zeros=w.zeros)
    for one, name, zero_bytes in ((w, "u4", 256), (stated, "u4", 256), (unstated, "u8", 512)):
        packed = estoc.prepack(one)
        assert (one.zero_dtype, packed.nbytes) == (name, w.data.nbytes + w.scales.nbytes + zero_bytes)
        assert_same(estoc.gemm(np.eye(256, dtype=np.float32), packed.T), w.dequantize().T, np.float32)


@pytest.mark.parametrize("shape", [(0, 32), (4, 0), (0, 4, 32)])
def test_an_empty_weight(shape):
    packed = estoc.prepack(estoc.quantize(np.ones(shape, np.float32), dtype="nvfp4"))
    y = estoc.gemm(np.ones((2, shape[-1]), np.float32), packed.T)
    assert_same(y, np.zeros((*shape[:-2], 2, shape[-2])), np.float32)


def test_a_layout_from_elsewhere_is_refused():
    stored = estoc.prepack(weight(NUMPY, "s4")[0])._stored
    for change in ({"layout": "0.0.0" + stored.layout}, {"layout": stored.layout[:-9]}, {"data": stored.data[:-16]}):
        with pytest.raises(ValueError, match="gemm: b was prepacked by another release"):
            estoc.gemm(np.ones((1, 64), np.float32), estoc.Prepacked(stored._replace(**change)).T)


def test_shards_of_k_that_cut_groups():
    codes, x = paired(np.full((2, 29568), 9, np.uint8)), np.ones(7392, BF16)
    for group in (29568, 128):
        grid = (2, 29568 // group)
        w = Scaled(codes, np.ones(grid, np.float16), (1, group), dtype="u4", zeros=np.full(grid, 8, np.uint8))
        for first in range(0, 29568, 7392):
            shard = w[:, first : first + 7392]
            for operand in (shard, estoc.prepack(shard)):
                assert estoc.gemm(x, operand.T, out_dtype="f32").tolist() == [7392, 7392]


def test_a_nan_spoils_only_its_own_block_of_mxfp4():
    x = np.ones((2, 32), np.float32)
    x[0, 3] = np.nan
    w = estoc.quantize(x, dtype="mxfp4")
    assert w.scales.view(np.uint8)[0, 0] == 255
    assert_same(estoc.gemm(np.ones(32, np.float32), w.T), [np.nan, 32], np.float32)


def u4(data=BYTES, scales=SCALES, **keywords):
    return Scaled(data, scales, (1, 16), dtype="u4", **keywords)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: u4()[:, 1:], ValueError, "the slice is 1:32, but two u4 codes share a byte"),
        (lambda: u4().T[:3], ValueError, "the slice is 0:3"),
        (lambda: u4(BYTES.view(np.int8)), TypeError, "dtype is u4 and data is s8"),
        (lambda: u4(BYTES[0]), ValueError, "data is (16,), but it must be a matrix"),
        (lambda: u4(np.asfortranarray(BYTES)).dequantize(), ValueError, "x.data has strides 1x4"),
        (lambda: u4(shape=(4, 30)), ValueError, "shape is (4, 30), but u4 data that is (4, 16) holds (4, 32) or"),
        (lambda: u4(zeros=8), TypeError, "zeros is 8, but it must be an array"),
        (lambda: u4(zeros=BYTES), ValueError, "zeros is (4, 16), but it must have the scales' shape, (4, 2)"),
        (lambda: u4(zero_dtype="u4"), TypeError, "zero_dtype is u4, but there are no zeros"),
        (lambda: u4(zeros=BYTES[:, :2], zero_dtype="s4"), TypeError, "zero_dtype is s4 and zeros is u8, but only"),
        (lambda: u4(zeros=SCALES).dequantize(), TypeError, "x.zeros is f32"),
        (lambda: u4(tensor_scale="2"), TypeError, "tensor_scale is '2'"),
        (lambda: u4(tensor_scale=BYTES[:, 0]), TypeError, "tensor_scale is u8, but it must be floating-point"),
        (lambda: u4(tensor_scale=SCALES[0]), ValueError, "tensor_scale is (2,), but"),
        (lambda: u4(group_index=np.zeros(16, np.int32)), ValueError, "group_index is (16,), but"),
        (lambda: u4(group_index=np.arange(32)).dequantize(), ValueError, "x.group_index[2] is 2"),
        (lambda: u4(scale_dtype="e4m3"), TypeError, "scale_dtype is e4m3 and scales is f32"),
        (lambda: estoc.gemm(SCALES, SCALES.T, out_dtype="u4"), TypeError, "gemm: out_dtype is u4"),
        (lambda: estoc.gemm(SCALES, SCALES.T, quantize_a=True), TypeError, "gemm: quantize_a is True"),
        (lambda: estoc.gemm(SCALES.T, SCALES, out=SCALES[:2].copy(), quantize_a=(1,)), TypeError, "quantize_a is (1,)"),
        (lambda: estoc.gemm(u4(), u4().T, quantize_a=(1, 128)), ValueError, "a has scales already"),
        (lambda: estoc.quantize(SCALES, (1, 128), "mxfp4"), ValueError, "but mxfp4 has blocks of (1, 32)"),
        (lambda: estoc.quantize(SCALES, dtype="nvfp4", scale_dtype="f16"), ValueError, "nvfp4 has scales of e4m3"),
        (lambda: estoc.quantize(SCALES, dtype="nvfp4", out=u4()), ValueError, "out has no tensor_scale"),
        (lambda: estoc.quantize(SCALES[0], dtype="s4"), ValueError, "quantize: x is 2, but it must have 2 axes"),
        (lambda: estoc.prepack(SCALES), TypeError, "prepack: weight is a numpy.ndarray, but it must be an estoc.Sc"),
        (lambda: estoc.prepack(u4(), "f64"), TypeError, "prepack: a_dtype is f64"),
        (lambda: estoc.prepack(u4().T), ValueError, "transpose it after prepacking"),
        (lambda: estoc.quantize(np.ones((2, 32), "f"), dtype="int4"), TypeError, "u4 e2m1 mxfp4 nvfp4"),
        (lambda: estoc.Scaled(*np.ones((2, 1, 8), "u1"), (1, 16), dtype="e2m1"), TypeError, "state scale_dtype"),
        (lambda: estoc.dequantize(estoc.prepack(u4())), TypeError, "x is an estoc.Prepacked, but it must be"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()
