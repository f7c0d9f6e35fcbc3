"""`einsum`, and `gemm` in the shapes of `numpy.matmul` and in complex numbers, against NumPy."""

import numpy as np
import pytest

import estoc
from frameworks import BF16, assert_same, exact_fp8, whole_numbers

MATMUL_SHAPES = [
    ((5,), (5,)),
    ((5,), (5, 3)),
    ((4, 5), (5,)),
    ((5,), (2, 3, 5, 4)),
    ((2, 3, 4, 5), (5,)),
    ((2, 3, 4, 5), (5, 6)),
    ((2, 1, 4, 5), (3, 5, 6)),
    ((3, 4, 5), (2, 1, 1, 5, 6)),
    ((2, 0, 4, 5), (1, 5, 6)),
    ((2, 3, 4, 0), (0,)),
]

EINSUMS = [
    ("bhqd,bkd->bhqk", (2, 3, 4, 5), (2, 6, 5)),
    ("bqhd,bkhd->bhqk", (2, 4, 3, 5), (2, 6, 3, 5)),
    ("imj,jni->nm", (2, 3, 4), (4, 5, 2)),
    ("ij, jB", (3, 4), (4, 5)),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...,i...->...", (3, 4, 1), (3, 2)),
    ("i,j->ji", (3,), (4,)),
    ("ij,ij->ij", (3, 4), (1, 4)),
    ("ij,jk->ik", (3, 1), (4, 5)),
    ("ij,kl->jk", (3, 4), (5, 2)),
    ("iji,jj->i", (3, 4, 3), (4, 4)),
    ("ii,->", (3, 3), ()),
    ("ij,jk", (3, 0), (0, 2)),
]


def complex_numbers(*shape, dtype=np.complex64):
    return np.asarray(whole_numbers(*shape) + 1j * whole_numbers(*shape, seed=1), dtype)


@pytest.mark.parametrize(("a_shape", "b_shape"), MATMUL_SHAPES)
def test_gemm_has_the_shapes_of_matmul(xp, a_shape, b_shape):
    a, b = whole_numbers(*a_shape), whole_numbers(*b_shape, seed=1)
    assert_same(xp.get(estoc.gemm(xp.put(a), xp.put(b))), a @ b, np.float32)


@pytest.mark.parametrize("c_shape", [(), (6,), (4, 1), (3, 1, 6), (2, 1, 1, 1)])
def test_c_broadcasts(xp, c_shape):
    a, b, c = whole_numbers(3, 4, 5), whole_numbers(5, 6), whole_numbers(*c_shape)
    assert_same(xp.get(estoc.gemm(xp.put(a), xp.put(b), c=xp.put(c), beta=2)), a @ b + 2 * c, np.float32)


def test_c_broadcasts_in_groups_and_lists(xp):
    a, b, c = whole_numbers(4, 5), whole_numbers(2, 5, 6), whole_numbers(6)
    grouped = estoc.grouped_gemm(xp.put(a), xp.put(b), c=xp.put(c), ends=xp.put([1, 4], np.int32))
    assert_same(xp.get(grouped), np.concatenate([a[:1] @ b[0], a[1:] @ b[1]]) + c, np.float32)
    listed = estoc.gemm_list([xp.put(a)] * 2, [xp.put(b[0]), xp.put(b[1])], c=[xp.put(c)] * 2)
    assert_same(np.stack([xp.get(each) for each in listed]), a @ b + c, np.float32)


def test_scaled_operands_have_any_batch_axes():
    codes, scales, values = exact_fp8((2, 3, 4, 256), (1, 128))
    *w, w_values = exact_fp8((3, 10, 256), (128, 128))
    x, w = estoc.Scaled(codes, scales, (1, 128)), estoc.Scaled(*w, (128, 128))
    expected = values @ w_values.swapaxes(1, 2)
    assert_same(estoc.gemm(x, w.T), expected, BF16)
    assert_same(estoc.gemm(x[1:, 2], w[2].T), expected[1:, 2], BF16)
    shared = estoc.Scaled(codes, scales[:, :1], (1, 128))
    assert_same(shared[1, 2].dequantize(), estoc.Scaled(codes[1, 2], scales[1, 0], (1, 128)).dequantize(), np.float32)


@pytest.mark.parametrize(("subscripts", "a_shape", "b_shape"), EINSUMS)
def test_einsum_is_numpys(xp, subscripts, a_shape, b_shape):
    a, b = whole_numbers(*a_shape), whole_numbers(*b_shape, seed=1)
    assert_same(xp.get(estoc.einsum(subscripts, xp.put(a), xp.put(b))), np.einsum(subscripts, a, b), np.float32)


def test_einsum_takes_the_common_keywords(strided):
    a, b, c = whole_numbers(2, 3, 4), whole_numbers(4, 5, 2), whole_numbers(5, 3)
    arrays, out = ("imj,jni->nm", strided.put(a, BF16), strided.put(b, BF16)), strided.put(c)
    chosen = [each for each in estoc.einsum_candidates(*arrays, out=out) if not each.refusal][-1]
    table = estoc.TuningTable()
    table.record(estoc.einsum, *arrays, out=out, kernel=chosen.name, microseconds=1)
    assert estoc.einsum_candidates(*arrays, out=out, tuning=table)[0].name == chosen.name
    workspace = strided.put(np.zeros(chosen.workspace_bytes + 256), np.uint8)
    assert estoc.einsum(*arrays, out=out, c=out, alpha=2, beta=-1, kernel=chosen.name, workspace=workspace) is out
    assert_same(strided.get(out), 2 * np.einsum(arrays[0], a, b) - c, np.float32)


def test_complex_products(xp):
    a, b, c = complex_numbers(2, 4, 5), complex_numbers(5, 3), complex_numbers(3)
    product = estoc.gemm(xp.put(a), xp.put(b), c=xp.put(c), alpha=2)
    np.testing.assert_array_equal(xp.get(product), 2 * a @ b + c, strict=True)
    mixed = estoc.einsum("bmk,kn->nb", xp.put(a.real), xp.put(b))
    np.testing.assert_array_equal(xp.get(mixed), np.einsum("bmk,kn->nb", a.real, b), strict=True)


@pytest.mark.parametrize("other", [np.complex128, np.complex64, np.float64, np.float32, np.float16])
def test_a_complex_result_has_numpys_type(other):
    a, b = complex_numbers(4, 5), whole_numbers(5, 3).astype(other)
    np.testing.assert_array_equal(estoc.gemm(a, b), a @ b, strict=True)


def drawn(torch, shape, device, dtype):
    return torch.randn(shape, device=device, dtype=getattr(torch, dtype), requires_grad=True)


TYPE_PAIRS = [("float64", "float64"), ("complex128", "complex128"), ("float64", "complex128")]


def assert_same_gradients(torch, ours, theirs, inputs):
    results = ours(*inputs), theirs(*inputs)
    torch.testing.assert_close(*results)
    weights = torch.randn_like(results[1])
    torch.testing.assert_close(*(torch.autograd.grad(result, inputs, weights) for result in results))


@pytest.mark.parametrize(("a_type", "b_type"), TYPE_PAIRS)
@pytest.mark.parametrize(("a_shape", "b_shape"), [*MATMUL_SHAPES, ((4, 5), (5, 3))])
def test_gemm_gradients(device, a_shape, b_shape, a_type, b_type):
    torch = pytest.importorskip("torch")
    a, b = drawn(torch, a_shape, device, a_type), drawn(torch, b_shape, device, b_type)
    c = drawn(torch, (a.to(b.dtype) @ b).shape[-1:], device, b_type)
    assert_same_gradients(
        torch,
        lambda a, b, c: estoc.gemm(a, b, c=c, alpha=0.5, beta=-2),
        lambda a, b, c: 0.5 * (a.to(b.dtype) @ b) - 2 * c,
        (a, b, c),
    )


@pytest.mark.parametrize(
    "shapes",
    [
        [(5,), (5,), (), (1,)],
        [(5,), (5, 3), (2, 1), (3,)],
        [(2, 4, 5), (5,), (4,), (1,)],
        [(4, 5), (5, 3), (2, 2, 1, 1), (3,)],
    ],
)
def test_gradients_through_the_epilogue(device, shapes):
    torch = pytest.importorskip("torch")
    inputs = [drawn(torch, shape, device, "float64") for shape in shapes]
    assert torch.autograd.gradcheck(lambda a, b, c, bias: estoc.gemm(a, b, c=c, bias=bias, activation="silu"), inputs)


def test_a_scaled_operand_with_several_batch_axes_is_a_constant(device):
    torch = pytest.importorskip("torch")
    x, codes = drawn(torch, (4, 8), device, "float32"), torch.randn(2, 3, 8, 5, device=device).to(torch.float8_e4m3fn)
    scales = torch.rand(3, 1, 1, device=device)
    weights = estoc.Scaled(codes, scales, (8, 5))
    assert_same_gradients(torch, lambda x: estoc.gemm(x, weights), lambda x: x @ (codes.float() * scales), (x,))


@pytest.mark.parametrize(("a_type", "b_type"), TYPE_PAIRS)
@pytest.mark.parametrize(("subscripts", "a_shape", "b_shape"), EINSUMS)
def test_einsum_gradients(device, subscripts, a_shape, b_shape, a_type, b_type):
    torch = pytest.importorskip("torch")
    shapes_and_types = (a_shape, a_type), (b_shape, b_type), ((), b_type)
    assert_same_gradients(
        torch,
        lambda a, b, c: estoc.einsum(subscripts, a, b, c=c, alpha=3),
        lambda a, b, c: 3 * torch.einsum(subscripts, a.to(b.dtype), b) + c,
        [drawn(torch, shape, device, dtype) for shape, dtype in shapes_and_types],
    )


def test_conjugated_views_are_read_as_their_values(device):
    torch = pytest.importorskip("torch")
    a = torch.from_numpy(complex_numbers(4, 4)).to(device)
    out = torch.empty_like(a)
    assert torch.equal(estoc.gemm(a.mH, a, c=a.conj(), out=out), a.mH @ a + a.conj())
    assert torch.equal(estoc.einsum("ij,ik", a, a.conj()), a.T @ a.conj())
    with pytest.raises(TypeError, match=r"gemm: out is a torch\.Tensor, but it is a conjugated view"):
        estoc.gemm(a, a, out=out.conj())


@pytest.mark.filterwarnings("ignore:Torchinductor does not support")
@pytest.mark.parametrize(("dtype", "backend"), [("float32", "inductor"), ("complex64", "aot_eager")])
def test_both_compile_with_their_gradients_for_any_extents(device, dtype, backend):
    torch = pytest.importorskip("torch")

    def attend(queries, keys, vector):
        return estoc.gemm(estoc.einsum("bqhd,bkd->bhqk", queries, keys.conj()), vector)

    def theirs(queries, keys, vector):
        return torch.einsum("bqhd,bkd->bhqk", queries, keys.conj()) @ vector

    compiled = torch.compile(attend, fullgraph=True, dynamic=True, backend=backend)
    for length in (6, 7):
        inputs = [drawn(torch, shape, device, dtype) for shape in ((2, length, 3, 4), (2, 5, 4), (5,))]
        assert_same_gradients(torch, compiled, theirs, inputs)
