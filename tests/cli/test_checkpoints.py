"""How `estoc gemm` finds a weight's scales: by each producer's names, in each shape, and across shards."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

WEIGHT = np.ones((192, 128), ml_dtypes.float8_e4m3fn)
SCALES = np.array([[0.25], [0.5]], np.float32)
EXPECTED = [32] * 128 + [64] * 64
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
INDEX = Path("m/model.safetensors.index.json")


@pytest.fixture
def multiply(estoc):
    """Multiplies ones by the transpose of a weight. Gives the product or, with a status of 1, the message."""

    def run(source, status=0, k=128):
        np.save("x.npy", np.ones(k, np.float32))
        done = estoc.run(f"gemm x.npy {source} --transpose-b --verify -o d.npy --device cpu", status)
        return done.stderr if status else np.load("d.npy").tolist()

    return run


@pytest.fixture
def shards(estoc):
    Path("m").mkdir()
    save_file({"l.weight": WEIGHT, "wide.weight": WEIGHT.astype(np.float32)}, f"m/{FIRST}")
    save_file({"l.weight_scale_inv": SCALES}, f"m/{SECOND}")
    index = {"weight_map": {"l.weight": FIRST, "wide.weight": FIRST, "l.weight_scale_inv": SECOND}}
    INDEX.write_text(json.dumps(index, indent=2))
    return index


@pytest.mark.parametrize("path", [f"m/{FIRST}", INDEX, "m", "m/"])
def test_scales_in_another_shard(multiply, shards, path):
    assert multiply(f"{path}:l.weight") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_saved_on_windows(multiply, shards, encoding):
    INDEX.write_text(json.dumps(shards, indent=2), encoding, newline="\r\n")
    assert multiply(f"m/{FIRST}:l.weight") == EXPECTED


def test_a_shard_whose_scales_cannot_be_reached(multiply, shards):
    Path("m", SECOND).unlink()
    assert f"l.weight_scale_inv in another file: cannot read m/{SECOND}" in multiply("m:l.weight", 1)
    INDEX.write_text('{"weight_map": {')
    assert f"{INDEX} is not valid JSON" in multiply(f"m/{FIRST}:l.weight", 1)
    assert multiply(f"m/{FIRST}:wide.weight") == [128] * 192
    INDEX.unlink()
    assert "no index beside it" in multiply(f"m/{FIRST}:l.weight", 1)


def test_an_index_that_has_lost_a_line(multiply, shards):
    del shards["weight_map"]["l.weight_scale_inv"]
    shards["weight_map"]["other"] = SECOND
    INDEX.write_text(json.dumps(shards))
    assert multiply("m:l.weight") == EXPECTED


@pytest.mark.parametrize(
    ("weight", "scales"),
    [
        ("l.weight", "l.weight_scale_inv"),
        ("l.weight", "l.weight_scale"),
        ("l.weight", "l.scale"),
        ("l.weight", "l.scale_weight"),
        ("l.weight._data", "l.weight._scale"),
        ("l._weight_qdata", "l._weight_scale"),
    ],
)
def test_each_producers_names(multiply, weight, scales):
    save_file({weight: WEIGHT, scales: SCALES}, "m.safetensors")
    for source in ("m.safetensors:l.weight", f"m.safetensors:{weight}", "m.safetensors", "."):
        assert multiply(source) == EXPECTED


@pytest.mark.parametrize("shape", [(2,), (2, 1), (1, 2), (2, 1, 1, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.uint8])
def test_a_scale_for_each_row(multiply, shape, dtype):
    scales = np.array([125, 126] if dtype == np.uint8 else [0.25, 0.5], dtype).reshape(shape)
    save_file({"l.weight": WEIGHT[:2], "l.weight_scale": scales}, "m.safetensors")
    assert multiply("m.safetensors") == [32, 64]


def test_modelopts_blocks_and_mxfp8(multiply):
    blocks = np.array([[1, 2], [4, 8]], np.float32).reshape(2, 1, 2, 1)
    save_file({"weight": np.tile(WEIGHT, 2), "weight_scale": blocks}, "m.safetensors")
    assert multiply("m.safetensors", k=256) == [384] * 128 + [1536] * 64
    save_file({"weight": WEIGHT[:1], "weight_scale": np.array([[127, 128, 129, 130]], np.uint8)}, "m.safetensors")
    assert multiply("m.safetensors") == [32 * 15]


def test_an_ambiguous_shape_needs_its_block(multiply):
    save_file({"weight": WEIGHT[:2, :2].copy(), "weight_scale": SCALES.reshape(1, 2)}, "m.safetensors")
    assert "for each row or for each column; state the block, 1x2 or 2x1" in multiply("m.safetensors", 1, k=2)
    assert multiply("m.safetensors --block-b 1x2", k=2) == [0.5, 1]
    assert multiply("m.safetensors --block-b 2x1", k=2) == [0.75, 0.75]


def test_stacked_experts_keep_to_their_own_scales(multiply):
    experts, scales = np.stack([WEIGHT[:3]] * 2), SCALES.reshape(2)
    others = {"e.down": experts, "e.down_scale": 2 * scales, "e.down_zeros": scales}
    save_file({"e.up": experts, "e.up_weight_scale": scales, **others}, "m.safetensors")
    assert multiply("m.safetensors:e.up") == [[32] * 3, [64] * 3]


@pytest.mark.parametrize(
    "name",
    ["scales", "weight_scale_2", "pre_quant_scale", "qzeros", "weight_zero_point", "weight_quantizer._amax", "scale"],
)
def test_a_tensor_that_may_change_the_weight_is_refused_by_name(multiply, name):
    save_file({"l.weight": WEIGHT, "l.weight_scale": SCALES, f"l.{name}": SCALES}, "m.safetensors")
    assert f"l.{name}" in multiply("m.safetensors:l.weight", 1)


@pytest.mark.parametrize("name", ["l.weight_sf", "l.weight_exponent", "l.weight.s"])
def test_scales_under_an_unknown_name_are_refused(multiply, name):
    save_file({"l.weight": WEIGHT, name: SCALES}, "m.safetensors")
    assert f"{name} may be a scale" in multiply("m.safetensors:l.weight", 1)
    save_file({"l.weight": WEIGHT, "l.weight_scale": SCALES, name: SCALES}, "m.safetensors")
    assert multiply("m.safetensors:l.weight") == EXPECTED


def test_a_weight_may_have_no_scales(multiply):
    save_file({"l.weight": WEIGHT, "l.bias": SCALES, "l.input": WEIGHT}, "m.safetensors")
    assert multiply("m.safetensors:l.weight") == [128] * 192


def test_tensors_that_do_not_change_the_weight(estoc, multiply):
    others = {"l.weight_zero_point": 0 * SCALES, "l.input_scale": SCALES, "l.norm.scale": SCALES, "l2.scales": SCALES}
    save_file({"l.weight": WEIGHT, "l.weight_scale": SCALES, **others}, "m.safetensors")
    assert multiply("m.safetensors:l.weight") == EXPECTED
    assert (
        "l.input_scale is not used" in estoc.run("gemm x.npy m.safetensors:l.weight --transpose-b -o d.npy", 0).stderr
    )


def test_a_wide_weight_takes_only_scales_of_one(multiply):
    wide = {"l.weight": WEIGHT.astype(np.float32), "l.scale": SCALES}
    save_file(wide | {"l.scale_weight": np.ones(1, np.float32)}, "m.safetensors")
    assert multiply("m.safetensors:l.weight") == [128] * 192
    save_file(wide | {"l.weight_scale": SCALES}, "m.safetensors")
    assert "l.weight is f32 beside l.weight_scale" in multiply("m.safetensors:l.weight", 1)


def test_a_file_that_exists_is_never_called_missing(multiply):
    np.savez("z.npz", a=np.ones((2, 128)))
    np.save("a:b.npy", np.ones((2, 128)))
    assert "z.npz is a zip archive" in multiply("z.npz:a", 1)
    assert "a:b.npy is a .npy file, whose one array has no name" in multiply("a:b.npy:c", 1)
    assert multiply("a:b.npy") == [128, 128]
    assert "absent.safetensors: No such file" in multiply("absent.safetensors:w", 1)


def test_a_header_past_the_limit_is_too_large(multiply):
    with Path("m.safetensors").open("wb") as file:
        file.write((10**8 + 8).to_bytes(8, "little") + b"{")
        file.truncate(10**8 + 16)
    assert "m.safetensors is too large" in multiply("m.safetensors", 1)


def scheme(**weights):
    return {"weights": {"type": "float", "num_bits": 8, **weights}}


BLOCKS_OF_96 = [
    {"quant_method": "fp8", "weight_block_size": [96, 96]},
    {
        "quant_method": "compressed-tensors",
        "config_groups": {"a": scheme(strategy="channel"), "b": scheme(strategy="block", block_structure=[96, 96])},
    },
]


def save_square_weight(config, **others):
    """Its 2x2 scales fit blocks of 96 and of 128 alike."""
    Path("m").mkdir(exist_ok=True)
    scales = np.array([[1, 2], [4, 8]], np.float32)
    save_file({"l.weight": np.ones((192, 192), WEIGHT.dtype), "l.weight_scale": scales, **others}, "m/m.safetensors")
    Path("m/config.json").write_text(json.dumps({"quantization_config": config}))


@pytest.mark.parametrize("config", BLOCKS_OF_96)
def test_the_config_states_the_block(multiply, config):
    save_square_weight(config)
    assert multiply("m:l.weight", k=192) == [288] * 96 + [1152] * 96
    assert multiply("m:l.weight --block-b 128x128", k=192) == [256] * 128 + [1024] * 64
    Path("m/config.json").rename("other.json")
    assert multiply("m:l.weight --config other.json", k=192) == [288] * 96 + [1152] * 96


def test_scales_that_do_not_fit_the_config(multiply):
    others = {"w.weight": WEIGHT, "w.weight_scale": SCALES, "bare.weight": WEIGHT, "x": WEIGHT, "x_scale": SCALES}
    save_square_weight(BLOCKS_OF_96[0], **others, **{"one.weight": WEIGHT, "one.weight_scale_inv": SCALES[0]})
    assert "is 2x1, but a 192x128 matrix in 96x96 blocks needs 2x2" in multiply("m:w.weight", 1)
    assert "has no scales, but m/config.json says that it is quantised" in multiply("m:bare.weight", 1)
    assert multiply("m:one") == [32] * 192
    assert multiply("m:x") == EXPECTED
    assert "neither operand" in multiply("m:x --config m/config.json", 1)


def test_scales_that_fit_two_schemes(multiply):
    groups = {str(side): scheme(strategy="block", block_structure=[side, side]) for side in (96, 128)}
    save_square_weight({"quant_method": "compressed-tensors", "config_groups": groups})
    assert "fit both config.config_groups.128 and config.config_groups.96" in multiply("m:l.weight", 1, k=192)
