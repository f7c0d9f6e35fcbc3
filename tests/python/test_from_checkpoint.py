"""`Scaled.from_checkpoint`, on layers that `packing.py` packs."""

import re

import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, assert_same, exact_fp8
from narrow import E2M1, paired, powers, random_codes, spread_over
from packing import AWQ, GPTQ, NVFP4, Integers, compressed, scheme, swap, words

read = estoc.Scaled.from_checkpoint
PACKED = compressed("pack-quantized", scheme())
LAYER = Integers()


def without(tensors, name):
    return {own: array for own, array in tensors.items() if own != name}


def check(xp, tensors, config, values):
    w = read({name: xp.put(array) for name, array in tensors.items()}, config)
    assert_same(xp.get(w.dequantize()), values, np.float32)
    return w


@pytest.mark.parametrize("group", [16, 32, 64, 128])
@pytest.mark.parametrize("bits", [4, 8])
def test_prepacking_adds_at_most_three_percent(xp, group, bits):
    layer = Integers((64, 2048), bits, group)
    layers = [
        (without(layer.gptq(), "g_idx"), GPTQ | {"bits": bits, "group_size": group}),
        (layer.packed(), compressed("pack-quantized", scheme(num_bits=bits, group_size=group))),
    ]
    if bits == 4:
        layers.append((layer.awq(), AWQ | {"group_size": group}))
    x = np.eye(2048, dtype=np.float16)[::67]
    for tensors, config in layers:
        w = check(xp, tensors, config, layer.values())
        packed = estoc.prepack(w, a_dtype="f16")
        assert packed.nbytes <= 1.03 * sum(array.nbytes for array in tensors.values())
        assert estoc.prepack(w[:32], a_dtype="f16").nbytes == packed.nbytes // 2
        assert_same(xp.get(estoc.gemm(xp.put(x), packed.T, out_dtype="f32")), layer.values().T[::67], np.float32)


def test_zero_points_beyond_the_codes_keep_their_bytes():
    zeros = LAYER.zeros.astype(np.int8) - 8
    assert read(LAYER.packed() | {"weight_zero_point": zeros}, PACKED).zero_dtype == "s4"
    zeros[3, 1] = 8
    w = read(LAYER.packed() | {"weight_zero_point": zeros}, PACKED)
    assert w.zero_dtype == "s8"
    assert_same(estoc.gemm(np.eye(80, dtype=np.float32), estoc.prepack(w).T), w.dequantize().T, np.float32)


@pytest.mark.parametrize("shape", [(16, 80), (3, 8, 64)])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("scattered", [False, True])
def test_gptq(xp, shape, bits, scattered):
    layer, config = Integers(shape, bits, scattered=scattered), GPTQ | {"bits": bits, "desc_act": scattered}
    w = check(xp, layer.gptq() | {"bias": layer.scales}, config, layer.values())
    assert (w.group_index is not None, w.scale_dtype, w.block) == (scattered, "f16", (1, 32))
    for key in ("checkpoint_format", "format"):
        check(xp, layer.gptq(less=0), config | {key: "gptq_v2"}, layer.values())


@pytest.mark.parametrize(("less", "stated", "meant"), [(1, "gptq_v2", "gptq"), (0, "gptq", "gptq_v2")])
def test_symmetric_zeros_betray_the_wrong_format(less, stated, meant):
    layer = Integers()
    layer.zeros[:] = 8
    with pytest.warns(UserWarning, match=f"config.checkpoint_format may have to be {meant}$"):
        read(layer.gptq(less=less), GPTQ | {"sym": True, "checkpoint_format": stated})


def test_gptq_with_one_group_and_whole_names():
    layer = Integers(group=80)
    tensors = {f"model.up.{name}": array for name, array in without(layer.gptq(), "g_idx").items()}
    model = {"text_config": {"quantization_config": GPTQ | {"group_size": -1, "desc_act": True}}}
    assert_same(read(tensors, model).dequantize(), layer.values(), np.float32)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_zero_point_of_0_in_gptqs_first_format(bits):
    layer, config = Integers(bits=bits), GPTQ | {"bits": bits}
    layer.zeros[[2, 3, 7, 8], 1] = 0
    ones = np.uint32(0xFFFFFFFF // (2**bits - 1))
    borrowed = layer.gptq() | {"qzeros": (layer.gptq(less=0)["qzeros"].view(np.uint32) - ones).view(np.int32)}
    w = read(borrowed, config | {"meta": {"quantizer": ["optimum:2.0", "gptqmodel:5.0"]}})
    assert_same(w.dequantize(), layer.values(), np.float32)
    wrapped = layer.gptq() | {"qzeros": words(swap(layer.zeros - np.uint8(1)) & (2**bits - 1), bits)}
    with pytest.warns(UserWarning, match=r"qzeros\[1, 0\] holds a zero point of 0"):
        assert_same(read(wrapped, config).dequantize(), layer.values(), np.float32)


@pytest.mark.parametrize("shape", [(16, 80), (2, 8, 33)])
def test_awq(xp, shape):
    layer = Integers(shape)
    for config in (AWQ, {"w_bit": 4, "q_group_size": 32}):
        check(xp, layer.awq(), config, layer.values())


@pytest.mark.parametrize("shape", [(11, 77), (2, 8, 64)])
@pytest.mark.parametrize("bits", [4, 8])
def test_packed_integers(xp, shape, bits):
    layer = Integers(shape, bits, scattered=True)
    config = compressed("pack-quantized", scheme(num_bits=bits, actorder="group"))
    check(xp, layer.packed() | {"weight_g_idx": layer.groups}, config, layer.values())
    layer = Integers(shape, bits)
    layer.zeros[:] = 2 ** (bits - 1)
    config = compressed("pack-quantized", scheme(num_bits=bits, symmetric=True))
    for tensors in (layer.packed(), without(layer.packed(), "weight_zero_point")):
        assert check(xp, tensors, config, layer.values()).zeros is None


def test_a_layer_is_read_by_the_scheme_that_it_fits():
    schemes = scheme(num_bits=8), scheme(type="float", num_bits=8), scheme(), scheme(group_size=16), scheme()
    w = read(LAYER.packed(), compressed("mixed-precision", *schemes))
    assert_same(w.dequantize(), LAYER.values(), np.float32)


@pytest.mark.parametrize("nvfp4", [False, True])
def test_fp4(xp, nvfp4):
    group, codes = 16 if nvfp4 else 32, random_codes((2, 6, 64), 16)
    scales = powers(2, 6, 64 // group)
    data, values = paired(codes), E2M1[codes] * spread_over(scales, (1, group), codes.shape)
    form = f"{'nv' if nvfp4 else 'mx'}fp4-pack-quantized"
    config = compressed(form, scheme(type="float", group_size=group, symmetric=True))
    if nvfp4:
        factors, scales = np.array([0.25, 8], np.float32), scales.astype(E4M3)
        values *= factors[:, None, None]
        layers = [({"weight": data, "weight_scale": scales, "weight_scale_2": factors}, NVFP4)]
        layers += [(layers[0][0], {"quantization": {"quant_algo": "NVFP4", "group_size": 16}})]
        layers += [({"weight_packed": data, "weight_scale": scales, "weight_global_scale": 1 / factors}, config)]
    else:
        scales = (np.log2(scales) + 127).astype(np.uint8)
        experts = {"down_proj_blocks": data.reshape(2, 6, 2, 16), "down_proj_scales": scales, "down_proj_bias": scales}
        layers = [(experts, {"quant_method": "mxfp4"}), ({"weight_packed": data, "weight_scale": scales}, config)]
    for tensors, stated in layers:
        check(xp, tensors, stated, values)
        check(xp, tensors, None, values)
        first = {name: array[0] for name, array in tensors.items()}
        assert np.shares_memory(read(first, stated).data, data)
        assert_same(read(first, stated).dequantize(), values[0], np.float32)


@pytest.mark.parametrize(
    ("names", "block", "config"),
    [
        (("weight", "weight_scale_inv"), (64, 32), {"quant_method": "fp8", "weight_block_size": [64, 32]}),
        (("weight", "scale"), (128, 128), None),
        (("_weight_qdata", "_weight_scale"), (1, 200), {"quant_method": "torchao"}),
        (("gate_up_proj", "gate_up_proj_scale_inv"), (128, 128), {"quant_method": "fp8"}),
        (("weight", "weight_scale"), (130, 200), {"quant_method": "modelopt", "quant_algo": "FP8"}),
    ],
)
def test_fp8(names, block, config):
    codes, scales, values = exact_fp8((130, 200), block)
    with pytest.warns(UserWarning, match="the tensors named input_scale are not used"):
        w = read({names[0]: codes, names[1]: scales.astype(np.float64), "bias": scales, "input_scale": scales}, config)
    assert w.data is codes
    assert_same(w.dequantize(), values, np.float32)


def constant(word, zero_word, scales, shapes):
    tensors = zip(("qweight", "qzeros"), shapes, (word, zero_word), strict=True)
    filled = {name: np.full(shape, value, np.uint32).view(np.int32) for name, shape, value in tensors}
    return filled | {"scales": np.array(scales, np.float16)[:, None].repeat(8, 1)}


def products(x, w):
    """Equal with and without `prepack`."""
    plain, prepacked = (estoc.gemm(x, operand.T).tolist() for operand in (w, estoc.prepack(w, x.dtype)))
    assert plain == prepacked
    return plain


def test_words_that_other_readers_got_wrong():
    ones, awq, gptq = np.ones(128, BF16), AWQ | {"group_size": 128}, GPTQ | {"group_size": 128}
    as_awq, as_gptq = ((128, 1), (1, 1)), ((16, 8), (1, 1))
    assert products(ones, read(constant(0x33333333, 0, [0.5], as_awq), awq)) == [192] * 8
    with pytest.warns(UserWarning, match="underflows"):
        assert products(ones, read(constant(0x33333333, 0xFFFFFFFF, [0.5], as_gptq), gptq)) == [192] * 8
    for form, zeros in (("gptq", 0x77777777), ("gptq_v2", 0x88888888)):
        assert products(ones, read(constant(0x99999999, zeros, [1], as_gptq), gptq | {"format": form})) == [128] * 8
    first = np.eye(128, dtype=BF16)[0]
    assert products(first, read(constant(0x75316420, 0, [1], as_awq), awq)) == list(range(8))
    assert products(first, read(constant(0x75316420, 0x75316420, [1], as_awq), awq)) == [0] * 8


def test_shards_of_scattered_groups():
    tensors = constant(0x99999999, 0x77777777, [1, 3], ((32, 8), (2, 1))) | {"g_idx": np.arange(256) % 2}
    config, x = GPTQ | {"group_size": 128, "desc_act": True}, (np.arange(256) < 128).astype(BF16)
    w = read(tensors, config)
    assert products(x, w) == [256] * 8
    for first, expected in ((0, 256), (128, 0)):
        k = slice(first, first + 128)
        stored = tensors | {"qweight": tensors["qweight"][:16], "g_idx": tensors["g_idx"][k]}
        assert products(x[k], w[:, k]) == products(x[k], read(stored, config)) == [expected] * 8


def test_fp4_scales_beyond_the_range_of_f16():
    sixes, scales = np.full((1, 64), 0x77, np.uint8), np.full((1, 8), 448, E4M3)
    w = read({"weight": sixes, "weight_scale": scales, "weight_scale_2": np.array(2**-10, np.float32)}, NVFP4)
    assert products(np.ones(128, np.float16), w) == [336]
    w = read({"blocks": np.full((1, 1, 16), 0x66, np.uint8), "scales": np.array([[107]], np.uint8)})
    assert products(np.full(32, 1024, np.float16), w) == [0.125]


FP4 = {"weight_packed": np.zeros((4, 16), np.uint8), "weight_scale": np.ones((4, 2), E4M3)}
FP8 = {"weight": np.ones((4, 8), E4M3), "weight_scale": np.ones((4, 1), np.float32)}
BLOCKS = np.zeros((2, 4, 1, 16), np.uint8)


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (LAYER.gptq(), None, "qweight is s32, but there is no quantization config"),
        (LAYER.gptq(), {"bits": 4}, "config.quant_method is missing"),
        (LAYER.gptq(), {"quant_method": "hqq"}, "config.quant_method is hqq, but it must be one of gptq awq"),
        (LAYER.gptq(), GPTQ | {"bits": 3}, "config.bits is 3, but it must be 4 or 8"),
        (LAYER.gptq(), GPTQ | {"format": "marlin"}, "config.format is marlin"),
        (LAYER.gptq(), GPTQ | {"group_size": 0}, "config.group_size is 0"),
        (LAYER.gptq(), without(GPTQ, "group_size"), "config.group_size is missing"),
        (without(LAYER.gptq(), "g_idx"), GPTQ | {"group_size": 16}, "scales is 3x16, but qweight, which is a 16x80"),
        (without(LAYER.gptq(), "g_idx"), GPTQ | {"desc_act": True}, "g_idx is missing"),
        (without(LAYER.gptq(), "qzeros"), GPTQ, "qzeros is missing"),
        ({}, GPTQ, "qweight is missing"),
        (LAYER.gptq() | {"qzeros": LAYER.gptq()["qzeros"][:2]}, GPTQ, "qzeros is 2x2, but"),
        (LAYER.gptq() | {"qweight": LAYER.groups}, GPTQ, "qweight is 80, but it must be [K / 8, N] or [E, K / 8, N]"),
        (LAYER.gptq() | {"g_idx": LAYER.groups + 1}, GPTQ, "g_idx[64] is 3, but it must be a group from 0 to 2"),
        (LAYER.gptq() | {"g_idx": LAYER.groups - 1}, GPTQ, "g_idx[0] is -1"),
        (LAYER.gptq() | {"g_idx": LAYER.groups[1:]}, GPTQ, "g_idx is 79, but"),
        (LAYER.gptq() | {"lora_A": LAYER.scales}, GPTQ, "lora_A is no part of the layer's format"),
        (LAYER.gptq(), AWQ, "scales is 3x16, but"),
        (LAYER.awq(), AWQ | {"version": "gemv"}, "config.version is gemv, but it must be gemm"),
        (LAYER.packed() | {"weight_shape": np.array([16, 72])}, PACKED, "weight_shape[1] is 72, but weight_packed is"),
        (without(LAYER.packed(), "weight_zero_point"), PACKED, "weight_zero_point is missing"),
        (LAYER.packed(), compressed("pack-quantized", scheme(symmetric=True)), "weight_zero_point[0, 0] is"),
        (LAYER.packed(), compressed("pack-quantized", scheme(actorder="group")), "weight_g_idx is missing"),
        (LAYER.packed(), compressed("marlin-24", scheme()), "config.format is marlin-24"),
        (LAYER.packed(), compressed("pack-quantized", scheme(), scheme(group_size=30)), "the layer fits both"),
        (LAYER.packed(), compressed("pack-quantized", scheme(num_bits=8), scheme(group_size=8)), "the layer fits none"),
        (FP4, None, "weight_global_scale is missing"),
        (FP4 | {"weight_global_scale": np.zeros(1, np.float32)}, None, "weight_global_scale is 0, but it divides"),
        (FP4 | {"weight_global_scale": np.ones(2, np.float32)}, None, "weight_global_scale is 2, but it must be one"),
        ({"a_blocks": BLOCKS, "b_blocks": BLOCKS}, None, "a_blocks and b_blocks are both weights"),
        ({"blocks": BLOCKS[..., :8]}, None, "blocks is 2x4x1x8, but its last axis"),
        (without(FP8, "weight_scale"), None, "weight has no scales"),
        (FP8 | {"weight_zero_point": np.eye(4, 1, -2, E4M3)}, None, "weight_zero_point[2, 0] is 1"),
        (FP8, {"quant_method": "fp8", "weight_block_size": [2, 2]}, "weight_scale is 4x1, but a 4x8 weight in 2x2"),
    ],
)
def test_a_bad_layer_is_named(tensors, config, message):
    with pytest.raises(ValueError, match=re.escape(f"from_checkpoint: {message}")):
        read(tensors, config)


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (LAYER.gptq() | {"qweight": LAYER.codes}, GPTQ, "qweight is u8, but it must be s32"),
        (LAYER.gptq() | {"scales": LAYER.codes}, GPTQ, "scales is u8, but it must be f16, bf16 or f32"),
        (LAYER.gptq() | {"qzeros": [1]}, GPTQ, "qzeros is [1], but it must be an array"),
        (FP8, NVFP4, "weight is e4m3, but it must be u8"),
        ({"weight": LAYER.scales}, None, "weight is f16, but it must be e4m3 or e5m2"),
        ([LAYER.codes], GPTQ, "tensors is ["),
        (LAYER.gptq(), "gptq", "config is 'gptq'"),
    ],
)
def test_a_wrong_type_is_named(tensors, config, message):
    with pytest.raises(TypeError, match=re.escape(f"from_checkpoint: {message}")):
        read(tensors, config)
