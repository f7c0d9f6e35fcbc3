"""Attention's cases in `estoc bench`."""

import pytest


@pytest.mark.parametrize(
    ("name", "suite", "operations", "size"),
    [
        ("2x50x4/2x24/16", "shapes-bf16", 2 * 40 * 8 * 50 * 50, 2 * 100 * 6 * 40),
        ("f16:2x50x4/2x24/16:causal", "shapes-f16", 40 * 8 * 50 * 50, 2 * 100 * 6 * 40),
        ("f32:2x50x4/2x24/16:backward", "shapes-f32", 2 * 104 * 8 * 50 * 50, 8 * 100 * 6 * 40 + 4 * 400),
        ("2x50x4/2x24/16:decode", "shapes-bf16", 2 * 40 * 4 * 100, 2 * (8 + 200) * 40),
        ("2x50x4/2x24/16:ragged:e4m3", "shapes-bf16", 2 * 40 * 4 * 75, (2 * 8 + 150) * 40),
    ],
)
def test_a_case_has_its_name_and_its_load(estoc, device, name, suite, operations, size):
    [row] = estoc.bench(f"--shape {name.upper()} --device {device}")
    assert (row["suite"], row["case"], row["provider"]) == (suite, name, "estoc")
    assert ("attention_backward" in row["kernel"]) == name.endswith(":backward")
    assert float(row["tflops"]) * float(row["us"]) * 1e6 == pytest.approx(operations, rel=1e-4)
    assert float(row["gbps"]) * float(row["us"]) * 1e3 == pytest.approx(size, rel=1e-4)


def test_dtype_gives_a_case_for_each_type(estoc):
    rows = estoc.bench("--shape 1x8x2/1x8/8 --dtype f16 f32 --device cpu")
    assert [row["suite"] for row in rows] == ["shapes-f16", "shapes-f32"]


def test_a_suite_gives_its_cases_their_pass(estoc, device):
    [row] = estoc.bench(f"--suite attention-decode --case ^1x1024x8/1x --device {device}")
    assert (row["suite"], row["case"]) == ("attention-decode", "1x1024x8/1x128/128")
    assert float(row["tflops"]) * float(row["us"]) * 1e6 == pytest.approx(4 * 128 * 8 * 1024, rel=1e-4)


@pytest.mark.parametrize("label", ["causal", "decode", "backward"])
def test_a_sweep_times_each_candidate_that_matches(estoc, label):
    case = f"--shape 1x40x2/1x16/16:{label} --device cpu"
    planned, *swept = estoc.bench(f"{case} --all-kernels")
    assert planned["kernel"] == swept[0]["kernel"]
    assert all(row["provider"] == f"estoc:{row['kernel']}" and row["us"] for row in swept)
    _, chosen = estoc.bench(f"{case} --kernel portable")
    assert chosen["kernel"] == f"cpu_attention{'_backward' * (label == 'backward')}_portable"


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("2x8x4/2x16", "attention is [TYPE:]BxLxH/Hkvxd/dv"),
        ("2x8/4x2x16/16", "attention is [TYPE:]BxLxH/Hkvxd/dv"),
        ("2x8x4/0x16/16", "must be from 1 to"),
        ("2x8x4/3x16/16", "H must be a multiple of Hkv"),
        ("2x8x4/2x16/640", "at most 576"),
        ("4096x65536x64/8x16/16", "B times L times H"),
        ("9x8x4/2x16/16:ragged", "L must be at least B"),
        ("2x8x4/2x16/16:casual", '"casual" is not one of'),
        ("2x8x4/2x16/16:e4m3:backward", "a paged cache has no backward pass"),
        ("prompts:ragged", "prompts has its own lengths"),
        ("e4m3:2x8x4/2x16/16", ":e4m3 at the end gives an FP8 cache"),
        ("tf32:2x8x4/2x16/16", "its type is tf32"),
        ("u4:2x8x4/2x16/16", 'the type in --shape is "u4"'),
    ],
)
def test_a_name_that_cannot_be_measured(estoc, shape, cause):
    assert cause in estoc.fails(f"bench --shape {shape}", 2)
