"""Bad files and arguments get an error that names the cause, and the output stays as it was."""

import json
import os
import random
import resource
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save, save_file


@pytest.fixture
def refusal(estoc):
    np.save("good.npy", np.ones((3, 3), np.float32))
    Path("d.npy").write_text("precious")

    def refuse(words, status=1, **options):
        before = sorted(Path().iterdir())
        message = estoc.fails(f"gemm {words} -o d.npy", status, **options)
        assert Path("d.npy").read_text() == "precious"
        assert sorted(Path().iterdir()) == before
        return message

    return refuse


def npy(descr="'<f4'", order="False", shape="(3, 3)", data=36):
    header = f"{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + bytes(data)


def safetensors(header=None, **fields):
    header = header or json.dumps({"w": {"dtype": "F32", "shape": [3, 3], "data_offsets": [0, 36]} | fields})
    return len(header).to_bytes(8, "little") + header.encode() + bytes(36)


BAD_NPY = {
    "is empty": b"",
    "is not a .npy file": b"1,2,3\n4,5,6\n",
    "zip archive": b"PK\x03\x04 and so on",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "version 4.0": npy().replace(b"\x01\x00", b"\x04\x00", 1),
    "the header should be 4294967295 bytes": b"\x93NUMPY\x02\x00\xff\xff\xff\xff{",
    "should be 36 bytes": npy(data=35),
    "should be 4000000000000 bytes": npy(shape="(1000000, 1000000)"),
    "too large to address": npy(shape="(4294967296, 4294967296)"),
    "4 bytes after": npy(data=40),
    "expected an extent": npy(shape="(-3, -3)"),
    "expected an extent from 0 to 2^63": npy(shape="(99999999999999999999, 1)"),
    "more than 8 axes": npy(shape=str((1,) * 9), data=4),
    "has 0 axes": npy(shape="()", data=4),
    "True or False": npy(order="0"),
    "it needs 'descr'": npy().replace(b"'descr': '<f4',", b" " * 15),
    "'colour' is not one of its keys": npy(order="False, 'colour': 1"),
    "holds '<i8'": npy("'<i8'", data=72),
    "holds '<i4'": npy("'<i4'"),
    "both must be integers, or neither": npy("'|i1'", data=9),
    "holds '|O'": npy("'|O'"),
    "which narrow type": npy("'<V2'", data=18),
    "named fields": npy("[('x', '<f4')]"),
}

BAD_SAFETENSORS = {
    "is not a .safetensors file": npy(),
    "the header should be 18446744073709551615 bytes": b"\xff" * 8 + b"{}",
    "malformed header": safetensors('{"w": '),
    "holds no tensors": safetensors('{"__metadata__": {}}'),
    "it has no shape": safetensors('{"w": 1}'),
    "its shape must be": safetensors(shape=[3, -3]),
    "shape must be a list": safetensors(shape=[3.5, 3]),
    "in order": safetensors(data_offsets=[36, 0]),
    "takes 48 bytes, but its data_offsets span 36": safetensors(shape=[3, 4]),
    "should be 4000000000000 bytes": safetensors(shape=[10**6] * 2, data_offsets=[0, 4 * 10**12]),
    "should be 36 bytes": safetensors(data_offsets=[2**62, 2**62 + 36]),
    "too large to address": safetensors(shape=[2**32, 2**32], data_offsets=[0, 0]),
    "holds I32": safetensors(dtype="I32"),
    "holds F8_E8M0": safetensors(dtype="F8_E8M0", shape=[6, 6]),
    "holds array": safetensors(
        '{"w": {"shape": [], "data_offsets": [0, 4], "dtype": ' + "[" * 10**5 + "]" * 10**5 + "}}"
    ),
}


@pytest.mark.parametrize(
    ("name", "cause"), [("bad.npy", c) for c in BAD_NPY] + [("bad.safetensors", c) for c in BAD_SAFETENSORS]
)
def test_a_bad_file(refusal, name, cause):
    Path(name).write_bytes((BAD_NPY if name.endswith("npy") else BAD_SAFETENSORS)[cause])
    message = refusal(f"good.npy {name}")
    assert name in message
    assert cause in message


@pytest.mark.parametrize("name", ["cut.npy", "cut.safetensors"])
def test_a_file_cut_or_damaged_anywhere(estoc, refusal, name):
    whole = Path("good.npy").read_bytes() if name.endswith("npy") else save({"w": np.ones((3, 3), np.float32)})
    for length in range(1, len(whole)):
        Path(name).write_bytes(whole[:length])
        assert f"{name} is truncated" in refusal(f"good.npy {name} --device cpu")
    draw = random.Random(1)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[draw.randrange(75)] = draw.randrange(256)
        Path(name).write_bytes(damaged)
        run = subprocess.run([estoc.path, "gemm", "good.npy", name, "-o", "x.npy", "--device=cpu"], capture_output=True)
        assert run.returncode == 0 or (run.returncode == 1 and name.encode() in run.stderr), run.stderr


def test_what_is_not_a_file(refusal):
    os.mkfifo("pipe")
    assert "absent.npy: No such file" in refusal("absent.npy good.npy")
    assert ". is a folder" in refusal(". good.npy")
    assert "pipe is not a regular file" in refusal("pipe good.npy")


def test_a_tensor_must_be_named_and_be_there(refusal):
    save_file({"up.weight": np.ones((3, 3)), "down.weight": np.ones((3, 3))}, "m.safetensors")
    assert "m.safetensors:TENSOR; it has down.weight, up.weight" in refusal("good.npy m.safetensors")
    assert 'no tensor "up"; it has up.weight' in refusal("good.npy m.safetensors:up")


def test_mismatched_shapes(refusal):
    np.save("wide.npy", np.ones((5, 3)))
    np.save("two.npy", np.ones((2, 3, 3)))
    np.save("four.npy", np.ones((4, 3, 3)))
    message = refusal("good.npy wide.npy")
    assert "A (good.npy) is 3x3 and B (wide.npy) is 5x3" in message
    assert "try --transpose-b" in message
    assert "batches must be equal" in refusal("two.npy four.npy")


def test_scales_of_the_wrong_shape(refusal):
    weight = np.ones((576, 256), ml_dtypes.float8_e4m3fn)
    save_file({"weight": weight, "weight_scale_inv": np.ones((4, 2), np.float32)}, "m.safetensors")
    assert "weight_scale_inv is 4x2, but a 576x256 matrix in 128x128 blocks needs 5x2" in refusal(
        "good.npy m.safetensors"
    )
    assert "good.npy, but it has no scales" in refusal("good.npy good.npy --block-a 1x128")


def test_integers_take_no_scales(refusal):
    weight = np.ones((3, 3), np.int8)
    np.save("i.npy", weight)
    save_file({"weight": weight, "weight_scale": np.ones(3, np.float32)}, "m.safetensors")
    assert "weight is s8 and has scales in weight_scale" in refusal("i.npy m.safetensors")
    assert "--quantize takes floating-point operands" in refusal("i.npy i.npy --quantize e4m3")
    assert "s32" in refusal("i.npy i.npy --out-dtype f32")


def test_a_product_too_large_to_hold(refusal):
    Path("tall.npy").write_bytes(npy(shape=f"({2**29}, 0)", data=0))
    assert "do not fit" in refusal("tall.npy tall.npy --transpose-b --device cpu")


def test_a_missing_gpu_or_kernel(refusal):
    assert "cuda:99" in refusal("good.npy good.npy --device cuda:99")
    assert '"nothing", which is not a GEMM' in refusal("good.npy good.npy --kernel nothing")


def test_a_write_that_fails_half_way(refusal):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (140, 140))

    assert "cannot write d.npy: File too large" in refusal("good.npy good.npy --device cpu", preexec_fn=limit_file_size)


def test_an_output_that_cannot_be_written(estoc):
    assert "cannot write no/d.npy: No such file" in estoc.fails("gemm a.npy b.npy -o no/d.npy")
    assert "it is a folder" in estoc.fails("gemm a.npy b.npy -o .")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "Usage"),
        ("multiply", "multiply"),
        ("gemm a.npy b.npy", "--output is required"),
        ("gemm a b -o d --quantize f16", "e4m3 or e5m2"),
        ("gemm a b -o d --out-dtype e4m3", "f16 or bf16"),
        ("gemm a b -o d --math loose", "ieee, tf32 or fast"),
        ("gemm a b -o d --device tpu", "cpu, cuda or cuda:N"),
        ("gemm a b -o d --block-b 0x1", "ROWSxCOLUMNS"),
        ("gemm a b -o d.safetensors", "written as .npy"),
        ("bench --suite fast", "the suites are"),
        ("bench --shape 4x4", "MxNxK"),
        ("bench --shape 4x0x4", "from 1 to"),
        ("bench --shape 4x4x4 --dtype s4", "the types are"),
        ("bench --suite cpu --dtype f16", "its own types"),
        ("bench --samples 0", "--samples"),
        ("bench --kernel (", "not a regular expression"),
        ("bench --within 2", "needs --kernel"),
        ("bench --case none", "matches no case"),
        ("tune --random -1", "--random"),
    ],
)
def test_wrong_usage(estoc, words, cause):
    assert cause in estoc.fails(words, 2)
