"""Convolutions in `estoc bench`."""

import pytest


@pytest.mark.parametrize(
    ("name", "suite", "products", "size"),
    [
        ("2x9x7x4:6:r3s1:fprop", "shapes-bf16", 126 * 6 * 36, 2 * (504 + 216 + 756)),
        ("f32:2x9x7x4:6:r3s2g2:dgrad", "shapes-f32", 40 * 6 * 18, 4 * (504 + 108 + 240)),
        ("f16:1x3x4x5x2:3:r2s1:wgrad", "shapes-f16", 120 * 3 * 16, 2 * (120 + 48 + 360)),
        ("tf32:3x20x8:8:r5s3g8:wgrad", "shapes-tf32", 21 * 8 * 5, 4 * (480 + 40 + 168)),
        ("e4m3:1x8x8x16:4:r1s2:fprop", "shapes-e4m3", 16 * 4 * 16, 256 + 64 + 2 * 64),
        ("f64:1x8x8x16:4:r1s2:dgrad", "shapes-f64", 16 * 4 * 16, 8 * (1024 + 64 + 64)),
    ],
)
def test_a_case_has_its_name_and_its_load(estoc, device, name, suite, products, size):
    [row] = estoc.bench(f"--shape {name.upper()} --device {device}")
    assert (row["suite"], row["case"], row["provider"]) == (suite, name, "estoc")
    per_call = [float(row["us"]) * float(row[rate]) for rate in ("tflops", "gbps")]
    assert per_call == pytest.approx([2 * products / 1e6, size / 1e3], rel=1e-4)


def test_the_suite_names_its_cases_in_full(estoc, device):
    [row] = estoc.bench(f"--suite conv --case ^1x14x14x256.*fprop --device {device}")
    assert (row["suite"], row["case"], row["provider"]) == ("conv", "1x14x14x256:256:r3s1:fprop", "estoc")


@pytest.mark.parametrize("name", ["fprop", "dgrad", "wgrad"])
def test_a_sweep_times_each_candidate(estoc, name):
    _, *swept = estoc.bench(f"--shape 1x6x6x4:4:r3s2:{name} --device cpu --all-kernels")
    assert swept and all(row["provider"] == f"estoc:{row['kernel']}" and row["us"] for row in swept)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("1x8x8x4:4:r3s1", "a convolution is [TYPE:]Nx[[Dx]Hx]WxC:K:rRsS[gG]:PASS"),
        ("8x4:4:r3s1:fprop", "a convolution is"),
        ("1x8x8x4:4:r3:fprop", "a convolution is"),
        ("1x8x8x4:r3s1:fprop", "a convolution is"),
        ("bf16:fprop", "a convolution is"),
        ("1x8x8x4:4:r3s1:forward", "its pass must be fprop, dgrad or wgrad"),
        ("1x8x8x4:4:r3s0:fprop", "must be from 1 to"),
        ("1x8x8x4:6:r3s1g4:fprop", "G must divide both C and K"),
        ("65536x65536x65536x65536:4:r1s1:fprop", "at most 2^36 elements"),
        ("e4m3:1x8x8x4:4:r3s1:wgrad", "or e4m3 for fprop"),
        ("u4:1x8x8x4:4:r3s1:fprop", 'the type in --shape is "u4"'),
    ],
)
def test_a_name_that_cannot_be_measured(estoc, shape, cause):
    assert cause in estoc.fails(f"bench --shape {shape}", 2)
