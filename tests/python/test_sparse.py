"""2:4-sparse weights in every framework."""

import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, assert_same, whole_numbers

PATTERN = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 0]])


def sparse_numbers(rows, columns):
    return whole_numbers(rows, columns) * np.resize(PATTERN, (rows, columns)).astype(np.float32)


@pytest.mark.parametrize(("dtype", "result"), [(np.float16, np.float16), (BF16, BF16), (np.int8, np.int32)])
def test_products_have_the_dense_weights_type(xp, dtype, result):
    w, x = sparse_numbers(5, 40), whole_numbers(3, 40)
    sparse = estoc.sparsify(xp.put(w, dtype))
    assert (sparse.shape, sparse.T.shape) == ((5, 40), (40, 5))
    assert_same(xp.get(estoc.gemm(xp.put(x, dtype), sparse.T)), x @ w.T, result)


def test_scales_for_each_feature_are_kept():
    w, x, scales = sparse_numbers(4, 32), whole_numbers(3, 32), np.array([[1], [0.5], [2], [-1]], np.float32)
    for dtype in (E4M3, np.int8):
        sparse = estoc.sparsify(estoc.Scaled(w.astype(dtype), scales, (1, 32)))
        assert_same(estoc.gemm(x.astype(dtype), sparse.T), x @ (w * scales).T, BF16)


def test_a_dense_weight_is_refused_unless_it_is_pruned(xp):
    w = xp.put([[0, 0, 1, 1, 1, -4, 3, 2]], np.float16)
    with pytest.raises(ValueError, match=r"sparsify: weight\[0, 4:8\] has more than two values"):
        estoc.sparsify(w)
    kept = estoc.gemm(xp.put(np.eye(8), np.float16), estoc.sparsify(w, prune=True).T)
    assert_same(xp.get(kept).T, [[0, 0, 1, 1, 0, -4, 3, 0]], np.float16)


def test_pytorch_compiles_it_and_gives_the_activations_a_gradient():
    torch = pytest.importorskip("torch")
    w = torch.nn.Parameter(torch.tensor(sparse_numbers(8, 32), dtype=torch.bfloat16))
    sparse = estoc.sparsify(w)
    x = torch.tensor(whole_numbers(3, 32), dtype=torch.bfloat16, requires_grad=True)
    y = torch.compile(lambda x: estoc.gemm(x, sparse.T), backend="aot_eager", fullgraph=True)(x)
    assert torch.equal(y, x @ w.T)
    y.sum().backward()
    assert torch.equal(x.grad, w.sum(0).expand(3, 32))
