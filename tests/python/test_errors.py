import re

import numpy as np
import pytest

import estoc
from estoc import Scaled, gemm, grouped_gemm, quantize, reduce
from frameworks import E4M3

A, B = np.ones((4, 8), np.float32), np.ones((8, 6), np.float32)
ENDS = np.array([4], np.int32)
ODD_STRIDES = np.zeros((4, 8), [("value", "f4"), ("tag", "u1")])["value"]


def refused(error, message):
    return pytest.raises(error, match=re.escape(message))


def test_the_librarys_message_comes_through(xp):
    a = xp.scaled(np.zeros((1, 7168), E4M3), np.ones((1, 56), np.float32), (1, 128))
    b = xp.scaled(np.zeros((7168, 576), E4M3), np.ones((56, 4), np.float32), (128, 128))
    with refused(ValueError, "gemm: b.scales is 56x4, but a 7168x576 matrix in 128x128 blocks needs 56x5"):
        gemm(a, b)
    with pytest.raises(TypeError, match=r"gemm: b is (torch\.)?int16, but it must be one of f64 f32"):
        gemm(xp.put(A), xp.put(B, np.int16), out=xp.put(A @ B))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gemm(A, A), ValueError, "a is 4x8 and b is 4x8, but"),
        (lambda: gemm(A[0, 0, ...], B), ValueError, "gemm: a is a scalar, but it must have at least 1 axis"),
        (lambda: gemm(A.tolist(), B), TypeError, "but it must be an array of NumPy, PyTorch, CuPy or JAX"),
        (lambda: gemm(A, None, out=A @ B), TypeError, "gemm: b is None, but it must be an array"),
        (lambda: gemm(A.astype(">f4"), B), TypeError, "gemm: a is >f4"),
        (lambda: gemm(ODD_STRIDES, B), ValueError, "gemm: a has strides of (40, 5) bytes"),
        (lambda: gemm(A, B, out=np.broadcast_to(A @ B, (4, 6))), ValueError, "is read-only"),
        (lambda: gemm(A, B, out=A[:, :6]), ValueError, "overlaps a"),
        (lambda: gemm(A, B, out=A @ B, out_dtype="bf16"), ValueError, "out_dtype is bf16, but that of out is float32"),
        (lambda: gemm(A, B, out_dtype="fp9"), TypeError, "gemm: out_dtype is fp9"),
        (lambda: gemm(A, B, activation="tanh"), ValueError, "activation is 'tanh', but it must be one of none relu"),
        (lambda: gemm(A, B, alpha="2"), TypeError, "gemm: alpha is '2', but it must be a number"),
        (lambda: gemm(A, B, max_sms=2**40), TypeError, "gemm: max_sms is 1099511627776"),
        (lambda: gemm(A, B, kernel="fastest"), ValueError, "fastest"),
        (lambda: gemm(A, B, tuning="a.tuning"), TypeError, "it must be an estoc.TuningTable"),
        (lambda: gemm(A, B, workspace=np.zeros(9)[::2]), ValueError, "contiguous vector on the operands' device"),
        (lambda: gemm(A, B, ends=ENDS), TypeError, "gemm: there is no keyword ends"),
        (lambda: gemm(A, B, alpha=np.complex64(1j)), TypeError, "but it must be a real number"),
        (lambda: estoc.einsum(A, B, B), TypeError, "einsum: subscripts is a numpy.ndarray, but it must be a string"),
        (lambda: estoc.einsum("ij,jk->ix", A, B), ValueError, "the output's x must be in an operand"),
        (lambda: estoc.einsum("ij,kj", A, B), ValueError, "einsum: a is 4x8 and b is 8x6, but"),
        (lambda: estoc.einsum("ij,jk", A, B, bias=B[0]), TypeError, "einsum: there is no keyword bias"),
        (lambda: estoc.einsum("ij,kj", quantize(A), A), TypeError, "einsum: a is an estoc.Scaled, but it must be an"),
        (lambda: grouped_gemm(A, B[None]), TypeError, "grouped_gemm: there are no groups"),
        (lambda: grouped_gemm(A, B[None], ends=ENDS, counts=ENDS), TypeError, "counts is given with other groups"),
        (lambda: grouped_gemm(A, B[None], ends=ENDS.astype(np.uint8)), TypeError, "is u8, but it must be s32 or s64"),
        (lambda: grouped_gemm(A, B[None], ends=[4]), TypeError, "grouped_gemm: ends is [4], but it must be an array"),
        (lambda: estoc.gemm_list([A], [B, B]), ValueError, "gemm_list: b has 2 items, but a has 1"),
        (lambda: quantize(A, block=128), TypeError, "quantize: block is 128, but it must be two integers"),
        (lambda: quantize(A, pow2="no"), TypeError, "quantize: pow2 is 'no', but it must be True or False"),
        (lambda: quantize(A, block=(0, 128)), ValueError, "block is 0x128"),
        (lambda: quantize(A, dtype="bf16"), TypeError, "but it must be e4m3 or e5m2"),
        (lambda: quantize(A[0]), ValueError, "quantize: x is 8, but it must have 2 axes"),
        (lambda: quantize(A, out=A), TypeError, "quantize: out is a numpy.ndarray, but it must be an estoc.Scaled"),
        (lambda: Scaled(A, 1.0, (4, 8)), TypeError, "Scaled: scales is 1.0, but it must be an array"),
        (lambda: Scaled(A, A, (1, 1), dtype="e4m3"), TypeError, "only u8 may stand in"),
        (lambda: Scaled(A, A, (1, 1))[::2], IndexError, "only slices of step 1"),
        (lambda: reduce(A, "median"), ValueError, "reduce: reduction is 'median'"),
        (lambda: reduce(A, "sum", 2), ValueError, "reduce: "),
        (lambda: reduce(A, "sum", 0.5), TypeError, "reduce: axis is 0.5"),
        (lambda: reduce(np.ones((1,) * 9), "sum"), ValueError, "the most is 8"),
        (lambda: estoc.max_active_clusters(2), TypeError, "it must be 1 to 3 integers"),
        (lambda: estoc.gpu_info(99), estoc.DeviceError, "device is cuda:99"),
        (lambda: estoc.TuningTable.parse("nonsense"), ValueError, "line 1"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with refused(error, message):
        call()


def test_jax_arrays_are_never_written():
    jax = pytest.importorskip("jax")
    a, b = jax.numpy.asarray(A), jax.numpy.asarray(B)
    a, b = jax.device_put((a, b), jax.devices("cpu")[0])
    with refused(ValueError, "is read-only"):
        gemm(a, b, out=a @ b)


def test_tensors_without_plain_memory():
    torch = pytest.importorskip("torch")
    a, b, out = torch.ones(4, 8), torch.ones(8, 6), torch.ones(4, 6)
    with refused(TypeError, "gemm: a is a torch.sparse_coo tensor on cpu"):
        gemm(a.to_sparse(), b, out=out)
    with refused(ValueError, "gemm: the operands are on cpu and meta"):
        gemm(a, b.to("meta"), out=out)
    with refused(TypeError, "gemm: b is a torch.strided tensor on meta"):
        gemm(a.numpy(), b.to("meta"), out=out)


def test_elements_that_pack_several_values():
    torch = pytest.importorskip("torch")
    a, packed = torch.ones(4, 4), torch.zeros(4, 4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    with refused(TypeError, "gemm: b has 2 lanes in each element, but it must have 1"):
        gemm(a, packed, out=torch.empty(4, 4))
    with refused(TypeError, "x has 2 lanes"):
        estoc._native.read_dlpack(packed.__dlpack__(), "x")
