"""`estoc gemm` on checkpoints of integer and FP4 weights. tests/python holds the tests of each format's rules."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"}
MODEL = {"name": 'say "NaN\\', "time_step_limit": [-np.inf, np.inf, np.nan]}  # Python writes these, unlike JSON.
ONES = np.ones(128, np.float16)


def words(shape, word):
    return np.full(shape, word, np.uint32).view(np.int32)


def integers(qweight, zero_word, scales=(1,)):
    columns = np.array(scales, np.float16)[:, None].repeat(8, 1)
    return {"l.qweight": qweight, "l.qzeros": words((len(scales), 1), zero_word), "l.scales": columns}


NINES = integers(words((16, 8), 0x99999999), 0x77777777)


def write(tensors, config=None):
    save_file(tensors, "m.safetensors")
    if config is not None:
        Path("config.json").write_text(json.dumps(MODEL | {"quantization_config": config}))


@pytest.fixture
def multiply(estoc, device):
    """Multiplies x by the transpose of a weight. Gives the product or, with a status of 1, the message."""

    def run(x=ONES, source="m.safetensors", status=0):
        np.save("x.npy", x)
        done = estoc.run(f"gemm x.npy {source} --transpose-b --verify -o d.npy --device {device}", status)
        assert status or "verified against the FP64 reference" in done.stdout
        return done.stderr if status else np.load("d.npy").tolist()

    return run


def test_gptqs_two_conventions(multiply):
    write(NINES, GPTQ)
    assert multiply() == [128] * 8
    assert np.load("d.npy").dtype == np.float16
    write(NINES | {"l.qzeros": words((1, 1), 0x88888888)}, GPTQ | {"checkpoint_format": "gptq_v2"})
    assert multiply() == [128] * 8


def test_gptqs_scattered_groups(multiply):
    tensors = integers(words((32, 8), 0x99999999), 0x77777777, (1, 3))
    write(tensors | {"l.g_idx": np.arange(256, dtype=np.int32) % 2}, GPTQ | {"desc_act": True})
    assert multiply((np.arange(256) < 128).astype(np.float32)) == [256] * 8


def test_awq(multiply):
    write(integers(words((128, 1), 0x33333333), 0, (0.5,)), AWQ)
    assert multiply() == [192] * 8
    write(integers(words((128, 1), 0x75316420), 0))
    assert multiply(np.eye(128)[0]) == list(range(8))


def test_compressed_tensors_with_an_odd_k(multiply):
    scheme = {"weights": {"num_bits": 4, "type": "int", "strategy": "channel", "group_size": None}}
    config = {"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": {"all": scheme}}
    scales = np.array([[1], [2]], ml_dtypes.bfloat16)
    write(
        {"weight_packed": words((2, 1), 0xFCBA9870), "weight_scale": scales, "weight_shape": np.array([2, 7])}, config
    )
    assert multiply(np.eye(7)) == [[value, 2 * value] for value in (-8, -1, 0, 1, 2, 3, 4)]

    scheme["weights"]["num_bits"] = 8
    write({"weight": np.full((2, 128), -3, np.int8), "weight_scale": scales}, config | {"format": "int-quantized"})
    assert multiply() == multiply(source="m.safetensors --quantize e4m3") == [-384, -768]


def test_fp4_needs_no_config(multiply):
    sixes, scales = np.full((2, 64), 0x77, np.uint8), np.full((2, 8), 448, ml_dtypes.float8_e4m3fn)
    write({"l.weight": sixes, "l.weight_scale": scales, "l.weight_scale_2": np.array([2**-10, 2**-9], np.float32)})
    assert multiply() == multiply(source="m.safetensors:l") == [336, 672]
    write({"l.weight_packed": sixes, "l.weight_scale": scales, "l.weight_global_scale": np.array([1024], np.float32)})
    assert multiply() == [336, 336]

    blocks, exponents = np.full((2, 1, 1, 16), 0x66, np.uint8), np.array([[[107]], [[108]]], np.uint8)
    write({"e.down_blocks": blocks, "e.down_scales": exponents, "e.up_blocks": blocks, "e.up_scales": exponents + 5})
    assert multiply(np.full(32, 1024, np.float16), "m.safetensors:e.down") == [[0.125], [0.25]]


@pytest.mark.parametrize("name", ["l", "l.weight", "l.qweight"])
def test_a_layer_across_shards(multiply, name):
    shards = {tensor: f"{place}.safetensors" for place, tensor in enumerate([*NINES, "l.bias", "l.norm.scales"])}
    for tensor, file in shards.items():
        save_file({tensor: NINES.get(tensor, ONES)}, file)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    Path("config.json").write_text("{}")
    Path("quantize_config.json").write_text('{"bits": 4, "group_size": 128, "desc_act": false}', "utf-16")
    assert multiply(source=f".:{name}") == [128] * 8


def test_a_config_that_is_named(multiply):
    write(NINES, GPTQ)
    Path("other.json").write_text(json.dumps(GPTQ | {"format": "gptq_v2"}))
    assert multiply(source="m.safetensors --config other.json") == [256] * 8
    assert "neither operand" in multiply(source="x.npy --config other.json", status=1)


def test_the_weight_as_a_and_what_is_left_out(estoc):
    write(NINES | {"l.input_scale": ONES}, GPTQ)
    run = estoc.run("gemm m.safetensors m.safetensors --transpose-b --verify -o d.npy", 0)
    assert "A is 8x128 u4 in 1x128 blocks, with zero points" in run.stdout and "D is 8x8 bf16" in run.stdout
    assert "l.input_scale is not used" in run.stderr
    assert (np.load("d.npy") == 128).all()


def test_bytes_without_scales_are_still_integers(estoc):
    write({"l.weight_packed": np.full((2, 2), 3, np.uint8)})
    estoc("gemm m.safetensors m.safetensors:l.weight_packed -o d.npy")
    assert np.load("d.npy").tolist() == [[18, 18]] * 2


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        (NINES, None, "with no --config and none beside it: l.qweight is s32"),
        (NINES, {"quant_method": "bitsandbytes"}, "read by config.json: config.quant_method is bitsandbytes"),
        (NINES, AWQ, "l.scales is 1x8, but l.qweight"),
        (NINES | {"l.g_idx": np.arange(128)}, GPTQ, "l.g_idx[1] is 1, but it must be a group from 0 to 0"),
        (NINES | {"l.scales": words((1, 8), 1)}, GPTQ, "l.scales is s32"),
        (NINES | {"l.input_quantizer._pre_quant_scale": ONES}, GPTQ, "_pre_quant_scale is no part of"),
        ({"l.qweight": NINES["l.qweight"]}, GPTQ, "l.scales is missing"),
    ],
)
def test_a_bad_layer_is_named(multiply, tensors, config, message):
    write(tensors, config)
    assert message in multiply(source="m.safetensors:l.weight", status=1)


def test_what_does_not_go_with_such_a_weight(multiply):
    write(NINES, GPTQ)
    assert "its format gives its own" in multiply(source="m.safetensors --block-b 1x128", status=1)
    assert "both must be integers, or neither" in multiply(ONES.astype(np.int8), status=1)
    Path("config.json").write_text('{"quantization_config": ' + "[" * 10**5 + "]" * 10**5 + "}")
    assert "config.quant_method is missing" in multiply(status=1)
    Path("config.json").write_text('{"quantization_config": ')
    assert "config.json is not valid JSON" in multiply(status=1)


def test_fast_math_takes_one_scale_along_k(multiply):
    write({"weight": np.ones((2, 256), ml_dtypes.float8_e4m3fn), "weight_scale": np.ones((1, 2), np.float32)})
    assert "with fast math it must have one" in multiply(np.ones(256), "m.safetensors --math fast --quantize e4m3", 1)
    write({"weight": np.ones((2, 128), ml_dtypes.float8_e4m3fn), "weight_scale": np.ones(1, np.float32)})
    assert multiply(source="m.safetensors --math fast --quantize e4m3") == [128, 128]
