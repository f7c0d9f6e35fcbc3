"""`estoc gemm` on good files. Small integers make every product exact."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

E4M3 = ml_dtypes.float8_e4m3fn


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def assert_product(expected, dtype=np.float32):
    np.testing.assert_array_equal(np.load("d.npy"), np.asarray(expected).astype(dtype), strict=True)


def spread(scales, block, shape):
    return np.repeat(np.repeat(scales.astype(np.float64), block[0], -2), block[1], -1)[..., : shape[-2], : shape[-1]]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
def test_every_form_of_npy(estoc, version, order, dtype):
    a, b = integers(5, 19), integers(19, 7)
    for name, values in (("a.npy", a), ("b.npy", b)):
        with Path(name).open("wb") as file:
            np.lib.format.write_array(file, np.array(values, dtype, order=order), version)
    estoc("gemm a.npy b.npy -o d.npy --device cpu")
    assert_product(a @ b, dtype[1:])


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((33, 70), (70, 9)),
        ((3, 4, 6), (3, 6, 5)),
        ((3, 4, 6), (6, 5)),
        ((1, 4, 6), (2, 6, 5)),
        ((6,), (6, 5)),
        ((2, 4, 6), (6,)),
        ((6,), (6,)),
        ((2, 1, 3, 4, 6), (5, 1, 6, 2)),
        ((6,), (2, 3, 6, 5)),
        ((2, 0, 1, 4, 6), (6, 5)),
        ((0, 6), (6, 5)),
        ((4, 0), (0, 5)),
        ((4, 6), (0, 6, 5)),
    ],
)
@pytest.mark.parametrize("options", ["", "--quantize e4m3"])
def test_shapes_follow_numpy(estoc, device, a_shape, b_shape, options):
    a, b = np.sign(integers(*a_shape)), np.sign(integers(*b_shape))
    np.save("a.npy", np.asfortranarray(a))
    np.save("b.npy", b)
    assert "verified" in estoc(f"gemm a.npy b.npy -o d.npy --verify --device {device} {options}")
    np.testing.assert_allclose(np.load("d.npy"), np.asarray(a @ b), rtol=0, atol=1e-5 if options else 0)
    assert np.load("d.npy").shape == (a @ b).shape


@pytest.mark.parametrize(("a_type", "b_type"), [("<c8", ">c8"), (">c16", "<c8"), ("<f8", "<c8"), ("<c8", "<f2")])
def test_complex_products(estoc, device, a_type, b_type):
    def drawn(dtype, *shape):
        return (integers(*shape) + (1j * integers(1, *shape)[0] if "c" in dtype else 0)).astype(dtype)

    a, b = drawn(a_type, 2, 5, 19), drawn(b_type, 19, 7)
    np.save("a.npy", a)
    np.save("b.npy", b)
    estoc(f"gemm a.npy b.npy -o d.npy --device {device}")
    assert_product(a @ b, (a @ b).dtype)
    assert "--verify takes real operands" in estoc.fails("gemm a.npy b.npy -o d.npy --verify")


def test_transposes(estoc, device):
    a, b = integers(19, 5), integers(7, 19)
    np.save("a.npy", a)
    np.save("b.npy", b)
    estoc(f"gemm a.npy b.npy -o d.npy --transpose-a --transpose-b --device {device}")
    assert_product(a.T @ b.T)


@pytest.mark.parametrize(
    ("a_type", "b_type", "written"),
    [
        (np.float64, np.float32, np.float64),
        (np.float16, np.float16, np.float16),
        (np.float16, ml_dtypes.bfloat16, np.float32),
        (ml_dtypes.bfloat16, ml_dtypes.bfloat16, np.float32),
        (np.float16, E4M3, np.float16),
        (ml_dtypes.float8_e5m2, E4M3, np.float32),
    ],
)
def test_types_of_safetensors(estoc, device, a_type, b_type, written):
    a, b = integers(5, 32), integers(32, 8)
    save_file({"a:1": a.astype(a_type), "b": b.astype(b_type), "ids": np.arange(3)}, "m.safetensors", {"format": "pt"})
    estoc(f"gemm m.safetensors:a:1 m.safetensors:b -o d.npy --verify --device {device}")
    assert_product(a @ b, written)


@pytest.mark.parametrize("a_type", [np.int8, np.uint8])
@pytest.mark.parametrize("b_type", [np.int8, np.uint8])
def test_bytes_give_int32(estoc, device, a_type, b_type):
    random = np.random.default_rng(2)
    a, b = random.integers(0, 256, (5, 2000)).astype(a_type), random.integers(0, 256, (2000, 7)).astype(b_type)
    np.save("a.npy", a)
    save_file({"b": b}, "b.safetensors")
    assert "every element is exact" in estoc(f"gemm a.npy b.safetensors -o d.npy --verify --device {device}")
    assert_product(a.astype(np.int64) @ b, np.int32)


def test_tf32_keeps_ten_bits_of_each_factor(estoc, device):
    random = np.random.default_rng(3)
    a, b = random.standard_normal((64, 96), np.float32), random.standard_normal((96, 64), np.float32)
    np.save("a.npy", a)
    np.save("b.npy", b)
    assert "verified" in estoc(f"gemm a.npy b.npy -o d.npy --math tf32 --verify --device {device}")
    assert np.all(np.abs(np.load("d.npy") - a.astype(np.float64) @ b) <= 2.0**-9 * (np.abs(a) @ np.abs(b)))


@pytest.mark.parametrize(
    ("name", "shape", "block", "dtype", "options"),
    [
        ("weight_scale_inv", (2, 3), (128, 128), np.float32, ""),
        ("weight_scale_inv", (2, 3), (128, 128), ml_dtypes.bfloat16, ""),
        ("weight_scale_inv", (2, 3), (128, 128), np.uint8, ""),
        ("weight_scale_inv", (200, 3), (1, 128), np.float32, ""),
        ("weight_scale_inv", (7, 5), (32, 64), np.float32, "--block-b 32x64"),
        ("weight_scale", (200, 1), (1, 300), np.float32, ""),
        ("weight_scale", (200,), (1, 300), np.float32, ""),
        ("weight_scale", (), (200, 300), np.float32, ""),
    ],
)
def test_scales_beside_a_weight_are_picked_up(estoc, device, name, shape, block, dtype, options):
    x, weight = integers(3, 300), integers(200, 300)
    exponents = np.random.default_rng(0).integers(1, 4, shape)
    scales = 2.0**exponents
    stored = np.array(exponents + 127 if dtype == np.uint8 else scales, dtype)
    save_file({"up.weight": weight.astype(E4M3), f"up.{name}": stored}, "w.safetensors")
    np.save("x.npy", x)
    estoc(f"gemm x.npy w.safetensors -o d.npy --transpose-b --verify --device {device} {options}")
    assert_product(x @ (weight * spread(scales.reshape((*shape, 1, 1)[:2]), block, weight.shape)).T)


def through_e4m3(values, block):
    result = np.empty(values.shape)
    for row in range(0, values.shape[0], block[0]):
        for column in range(0, values.shape[1], block[1]):
            where = np.s_[row : row + block[0], column : column + block[1]]
            part = values[where].astype(np.float32)
            scale = np.abs(part).max() / np.float32(448)
            result[where] = (part / scale).astype(E4M3).astype(np.float64) * scale
    return result


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_quantize_uses_blocks_of_128(estoc, device, dtype):
    random = np.random.default_rng(1)
    x = (random.standard_normal((9, 400)) * random.lognormal(size=400)).astype(dtype)
    weight = random.standard_normal((400, 200)).astype(dtype)
    np.save("x.npy", x)
    np.save("w.npy", weight)
    estoc(f"gemm x.npy w.npy -o d.npy --quantize e4m3 --out-dtype f32 --verify --device {device}")
    a, b = through_e4m3(x, (1, 128)), through_e4m3(weight, (128, 128))
    # An FP8 tensor core keeps 13 fraction bits of a sum. Other blocks would move each term by up to 2^-4.
    unit = 2.0**-9 if device == "cuda" else 400 * 2.0**-24
    assert np.all(np.abs(np.load("d.npy") - a @ b) <= unit * (np.abs(a) @ np.abs(b)))


def test_nan_and_overflow_pass_verification(estoc, device):
    np.save("a.npy", np.array([[np.nan, 1], [300, 300], [-np.inf, 1], [1, 1]], np.float16))
    np.save("b.npy", np.full((2, 1), 300, np.float16))
    estoc(f"gemm a.npy b.npy -o d.npy --verify --device {device}")
    assert_product([[np.nan], [np.inf], [-np.inf], [600]], np.float16)


def test_a_product_that_fails_verification_is_not_written(estoc):
    np.save("a.npy", np.array([[1e38, -1e38]] * 32, np.float32))
    np.save("b.npy", np.full((2, 32), 100, np.float32))
    assert "failed verification" in estoc.fails("gemm a.npy b.npy -o d.npy --verify --device cpu")
    assert not Path("d.npy").exists()


def test_the_output_may_replace_an_input_through_a_link(estoc):
    a = integers(4, 4)
    np.save("a.npy", a)
    Path("a.npy").chmod(0o640)
    Path("d.npy").symlink_to("a.npy")
    estoc("gemm a.npy a.npy -o d.npy")
    assert_product(a @ a)
    assert Path("d.npy").is_symlink()
    assert Path("a.npy").stat().st_mode & 0o777 == 0o640


def test_the_output_may_be_a_pipe(estoc):
    np.save("a.npy", integers(4, 4))
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    estoc("gemm a.npy a.npy -o pipe")
    Path("d.npy").write_bytes(os.read(reader, 1000))
    os.close(reader)
    assert_product(integers(4, 4) @ integers(4, 4))
