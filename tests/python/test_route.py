"""`route` in every framework, and its gradient."""

import numpy as np
import pytest

import estoc
from frameworks import BF16

LOGITS = np.log([[1, 4, 2, 3], [5, 1, 1, 3]])


def test_ids_and_weights(xp):
    logits = xp.put(LOGITS, np.float32)
    ids, weights = map(xp.get, estoc.route(logits, 3))
    assert ids.tolist() == [[1, 3, 2], [0, 3, 1]] and ids.dtype.kind == "i" and weights.dtype == np.float32
    np.testing.assert_allclose(weights, np.array([[4, 3, 2], [5, 3, 1]]) / 9, rtol=1e-6)
    _, weights = estoc.route(logits, 1, normalize=False, scale=10)
    np.testing.assert_allclose(xp.get(weights), [[4], [5]], rtol=1e-6)


def test_a_bias_and_groups_steer_the_choice(xp):
    logits, bias = xp.put(LOGITS, np.float32), xp.put([0, 0, 0.125, 0], BF16)
    ids, weights = estoc.route(logits, 2, score="sigmoid", bias=bias, groups=(2, 1), normalize=False)
    assert xp.get(ids).tolist() == [[2, 3], [3, 2]]
    np.testing.assert_allclose(xp.get(weights), [[2 / 3, 3 / 4], [3 / 4, 1 / 2]], rtol=1e-6)


def test_out_chooses_the_types_and_strides(strided):
    logits = strided.put([[0, 7], [1, 7], [1, 0]], BF16).T
    out = strided.put(np.full((2, 4), -1), np.int32)[:, ::2], strided.put(np.zeros((2, 2)), np.float16)
    assert estoc.route(logits, 2, out=out) is out
    assert strided.get(out[0]).tolist() == [[1, 2], [0, 1]] and (strided.get(out[1]) == 0.5).all()


def test_no_tokens(xp):
    assert [each.shape for each in estoc.route(xp.put(np.zeros((0, 4)), np.float32), 2)] == [(0, 2), (0, 2)]


def test_each_candidate_runs(xp):
    logits = xp.put(LOGITS, np.float32)
    found = estoc.route_candidates(logits, 1)
    assert [xp.get(estoc.route(logits, 1, kernel=each.name)[0]).tolist() for each in found] == [[[1], [0]]] * 2


@pytest.mark.parametrize(
    ("k", "keywords", "error", "text"),
    [
        (5, {}, ValueError, "k is 5, but there are only 4 experts"),
        (-1, {}, ValueError, "k is -1, but it must not be negative"),
        (1.5, {}, TypeError, "k is 1.5, but it must be an integer"),
        (None, {}, TypeError, "k is None, but it must be an integer"),
        (2, {"score": "tanh"}, ValueError, "score is 'tanh', but it must be one of softmax sigmoid"),
        (2, {"groups": 2}, TypeError, "groups is 2, but it must be two integers"),
        (2, {"groups": (3, 1)}, ValueError, "their count must divide the 4 experts"),
        (2, {"out": (np.zeros((2, 3), int), np.zeros((2, 3), "f4"))}, ValueError, "k is 2, but the ids of out is 2x3"),
        (2, {"top_p": 1}, TypeError, "there is no keyword top_p"),
    ],
)
def test_errors(k, keywords, error, text):
    with pytest.raises(error, match=f"^route: .*{text}"):
        estoc.route(LOGITS.astype(np.float32), k, **keywords)


@pytest.mark.parametrize("shape", [(), (4,), (1, 2, 4)])
def test_logits_must_be_a_matrix(shape):
    with pytest.raises(ValueError, match=r"route: logits is .*, but it must be \[T, E\]"):
        estoc.route(np.zeros(shape, np.float32), 1)


@pytest.mark.parametrize("score", ["softmax", "sigmoid"])
@pytest.mark.parametrize("normalize", [False, True])
def test_the_weights_have_a_gradient_for_the_logits_alone(device, score, normalize):
    torch = pytest.importorskip("torch")
    logits, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in [(9, 12), (12,)])
    ids, weights = estoc.route(logits, 3, score=score, normalize=normalize, bias=bias, groups=(4, 2), scale=2.5)
    expected = (logits.double().softmax(1) if score == "softmax" else logits.double().sigmoid()).gather(1, ids)
    expected = 2.5 * (expected / expected.sum(1, keepdim=True) if normalize else expected)
    grad = torch.randn_like(weights)
    weights.backward(grad)
    assert ids.dtype == torch.int64 and not ids.requires_grad and bias.grad is None
    torch.testing.assert_close(logits.grad, torch.autograd.grad(expected, logits, grad.double())[0])
