"""A GEMM's gather and scatter of rows, and its gated activations."""

import numpy as np
import pytest

import estoc
from frameworks import BF16, assert_same, whole_numbers

A, B = whole_numbers(4, 16), whole_numbers(2, 16, 8)
PICKS = np.array([3, -1, 0, 3, 1], np.int32)
PICKED = A[PICKS] * (PICKS >= 0)[:, None]


def test_a_rows_decides_the_results_rows(xp):
    a, b, picks = xp.put(A, BF16), xp.put(B, BF16), xp.put(PICKS)
    assert_same(xp.get(estoc.gemm(a, b[0], a_rows=picks)), PICKED @ B[0], BF16)
    expected = np.concatenate([PICKED[:3] @ B[0], PICKED[3:4] @ B[1], np.zeros((1, 8))])
    assert_same(xp.get(estoc.grouped_gemm(a, b, ends=xp.put([3, 4], np.int32), a_rows=picks)), expected, BF16)


@pytest.mark.parametrize("grouped", [False, True])
def test_d_rows_leaves_the_other_rows_of_out(strided, grouped):
    out, places = strided.put(np.full((6, 8), 7), np.float32), strided.put([5, -1, 0, 2], np.int64)
    if grouped:
        estoc.grouped_gemm(strided.put(A), strided.put(B), ends=strided.put([4, 4], np.int32), d_rows=places, out=out)
    else:
        estoc.gemm(strided.put(A), strided.put(B[0]), d_rows=places, out=out)
    expected = np.full((6, 8), 7.0)
    expected[[5, 0, 2]] = (A @ B[0])[[0, 2, 3]]
    assert_same(strided.get(out), expected, np.float32)


def test_errors():
    with pytest.raises(TypeError, match="gemm: d_rows is given without out"):
        estoc.gemm(A, B[0], d_rows=PICKS[:4])
    with pytest.raises(ValueError, match="gemm: a_rows is 1x5, but it must be a vector"):
        estoc.gemm(A, B[0], a_rows=PICKS[None])
    with pytest.raises(ValueError, match="gemm: interleaved"):
        estoc.gemm(A, B[0], interleaved=True)
    with pytest.raises(ValueError, match=r"gemm_list: .*a_rows"):
        estoc.gemm_list([A], [B[0]], a_rows=PICKS[:4])


@pytest.mark.parametrize(
    ("groups", "picks"),
    [
        ({}, [3, -1, 0, 3, 1]),
        ({"ends": [3, 4]}, [3, -1, 0, 3, 99]),  # The number of a row in no group may be anything.
        ({"group_ids": [1, 1, 1, 1, -1]}, [3, -1, 0, 3, -7]),
    ],
)
def test_gradients_through_a_rows(device, groups, picks):
    torch = pytest.importorskip("torch")
    indices = {name: torch.tensor(each, device=device) for name, each in (groups | {"a_rows": picks}).items()}

    def function(a, b, c, bias):
        product = estoc.grouped_gemm if groups else estoc.gemm
        return product(a, b, c=c, bias=bias, alpha=0.5, activation="silu", **indices)

    shapes = (4, 6), (2, 6, 3) if groups else (6, 3), (5, 3), (3,)
    inputs = [torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


def test_a_scatter_refuses_to_lose_a_gradient(device):
    torch = pytest.importorskip("torch")
    a, b, out = (torch.ones(2, 2, device=device) for _ in range(3))
    places = torch.tensor([1, -1], device=device)
    with pytest.raises(NotImplementedError, match="gemm: b requires a gradient, but a call with d_rows has none"):
        estoc.gemm(a, b.requires_grad_(), d_rows=places, out=out)
    with torch.no_grad():
        torch.compile(lambda: estoc.gemm(a, b, d_rows=places, out=out), fullgraph=True, backend="aot_eager")()
    assert out.tolist() == [[1, 1], [2, 2]]


@pytest.mark.parametrize("activation", ["swiglu", "geglu", "geglu_tanh", "clamped_swiglu"])
@pytest.mark.parametrize("interleaved", [False, True])
def test_gated_activations_and_their_gradients(device, activation, interleaved):
    pytest.importorskip("torch")
    from experts import activated, assert_near, in_f64, steps, with_gradients

    inputs = {"a": steps(9, 64, step=1.0), "b": steps(64, 24, step=0.25)}
    inputs, grad = {name: each.to(device).requires_grad_() for name, each in inputs.items()}, steps(9, 12, step=0.25)
    actual = with_gradients(estoc.gemm, inputs, grad, activation=activation, interleaved=interleaved)
    assert_near(
        actual, with_gradients(lambda a, b: activated(a @ b, activation, interleaved), in_f64(inputs), grad), 1e-5
    )
