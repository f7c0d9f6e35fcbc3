"""`moe`, `sort_by_expert` and `combine` in every framework."""

import numpy as np
import pytest

import estoc
from frameworks import BF16, E4M3, assert_same, whole_numbers

IDS = np.array([[2, 0], [-1, 2], [2, 2], [7, 3], [0, 4]], np.int32)  # Of 4 experts, so three name none.
WEIGHTS = np.array([[1, 0.5], [np.nan, 2], [1, -0.5], [np.inf, 1], [0.25, np.nan]], np.float32)


def scaling_experts(xp, width, dtype):
    """`gate_up` and `down` for 4 experts with no activation, of which expert e multiplies by e + 1."""
    identity = np.eye(width)
    return xp.put([identity] * 4, dtype), xp.put([(expert + 1) * identity for expert in range(4)], dtype)


def expected_layer(x, gate_up, down, activation, gate_up_bias=(0,) * 4, down_bias=(0,) * 4):
    y = np.zeros(x.shape)
    for (token, slot), expert in np.ndenumerate(IDS):
        if 0 <= expert < len(down):
            hidden = activation(gate_up[expert] @ x[token].astype(float) + gate_up_bias[expert])
            y[token] += WEIGHTS[token, slot] * (down[expert] @ hidden + down_bias[expert])
    return y


def relu(x):
    return np.maximum(x, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
def test_a_layer_with_biases(xp, dtype):
    x, gate_up, down = whole_numbers(5, 16, most=1), whole_numbers(4, 8, 16, most=1), whole_numbers(4, 16, 8, most=1)
    biases = {"gate_up_bias": whole_numbers(4, 8), "down_bias": whole_numbers(4, 16)}
    operands = *(xp.put(each, dtype) for each in (x, gate_up, down)), xp.put(IDS), xp.put(WEIGHTS)
    keywords = {name: xp.put(bias, dtype) for name, bias in biases.items()} | {"activation": "relu"}
    expected = expected_layer(x, gate_up, down, relu, **biases)
    assert_same(xp.get(estoc.moe(*operands, **keywords)), expected, dtype)
    assert_same(xp.get(estoc.moe(*operands, **keywords, out_dtype="f32")), expected, np.float32)
    shifted = estoc.moe(*operands[:3], xp.put(IDS + 2), operands[4], **keywords, first_expert=2)
    assert_same(xp.get(shifted), expected, dtype)


@pytest.mark.parametrize("interleaved", [False, True])
def test_swiglu_is_the_default(xp, interleaved):
    def swiglu(before):
        gate, up = (before[::2], before[1::2]) if interleaved else np.split(before, 2)
        return gate / (1 + np.exp(-gate)) * up

    x, gate_up, down = whole_numbers(5, 16) / 8, whole_numbers(4, 16, 16), whole_numbers(4, 16, 8)
    y = estoc.moe(*map(xp.put, (x, gate_up, down, IDS, WEIGHTS)), interleaved=interleaved)
    np.testing.assert_allclose(xp.get(y), expected_layer(x, gate_up, down, swiglu), rtol=0, atol=1e-4)


def test_a_token_whose_ids_name_no_expert_is_exactly_zero(strided):
    x, out = strided.put(np.ones((2, 256)), BF16), strided.put(np.full((2, 256), np.nan), BF16)
    ids, weights = strided.put([[1, -1], [-1, -1]], np.int64), strided.put(np.full((2, 2), 0.5), np.float32)
    assert estoc.moe(x, *scaling_experts(strided, 256, BF16), ids, weights, activation="none", out=out) is out
    assert_same(strided.get(out), [[1] * 256, [0] * 256], BF16)


def test_no_tokens_and_then_some(xp):
    experts = scaling_experts(xp, 256, BF16)
    for tokens in (0, 3):
        x, ids = xp.put(np.ones((tokens, 256)), BF16), xp.put(np.ones((tokens, 2)), np.int32)
        y = estoc.moe(x, *experts, ids, xp.put(np.ones((tokens, 2)), np.float32), activation="none")
        assert_same(xp.get(y), np.full((tokens, 256), 4), BF16)


def scaled(xp, values, codes, block):
    """The codes are doubled, and the scales are a half."""
    counts = (len(values), *(-(-extent // side) for extent, side in zip(values.shape[1:], block, strict=True)))
    scales = np.full(counts, 0.5, np.float32)
    if codes == "u4":
        nibbles = (2 * values + 8).astype(np.uint8)
        data, zeros = xp.put(nibbles[..., ::2] | nibbles[..., 1::2] << 4), xp.put(np.full(counts, 8), np.uint8)
        return estoc.Scaled(data, xp.put(scales), block, dtype="u4", zeros=zeros)
    return xp.scaled((2 * values).astype(codes), scales, block)


@pytest.mark.parametrize(
    "store",
    [
        pytest.param(lambda xp, w: scaled(xp, w, E4M3, (128, 128)), id="fp8"),
        pytest.param(lambda xp, w: scaled(xp, w, "u4", (1, 128)), id="u4"),
        pytest.param(lambda xp, w: estoc.prepack(scaled(xp, w, "u4", (1, 128))), id="prepacked"),
        pytest.param(lambda xp, w: estoc.sparsify(xp.put(w, BF16)), id="sparse"),
    ],
)
def test_every_kind_of_weight(xp, store):
    x = whole_numbers(5, 128, most=1)
    gate_up, down = (whole_numbers(4, 128, 128, seed=seed, most=1) * (np.arange(128) % 8 == 3) for seed in (1, 2))
    operands = xp.put(x, BF16), store(xp, gate_up), store(xp, down), xp.put(IDS), xp.put(WEIGHTS)
    y = estoc.moe(*operands, activation="relu", quantize_a=False)
    assert_same(xp.get(y), expected_layer(x, gate_up, down, relu), BF16)


@pytest.mark.parametrize(
    ("codes", "quantize_a", "expected"), [(E4M3, None, 20), (E4M3, False, 19.5), ("u4", None, 19.5), ("u4", True, 20)]
)
def test_inputs_are_rounded_beside_fp8_weights_or_if_asked(xp, codes, quantize_a, expected):
    x, identity = xp.put([[448, 19.5] * 64], BF16), scaled(xp, np.eye(128)[None], codes, (1, 128))
    routing = xp.put([[0]], np.int32), xp.put([[1]], np.float32)
    y = estoc.moe(x, identity, identity, *routing, activation="none", quantize_a=quantize_a)
    assert_same(xp.get(y), [[448, expected] * 64], BF16)


def test_a_workspace_of_the_candidates_size_serves(strided):
    operands = (
        strided.put(np.ones((5, 16)), BF16),
        *scaling_experts(strided, 16, BF16),
        *map(strided.put, (IDS, WEIGHTS)),
    )
    best = estoc.moe_candidates(*operands, activation="none")[0]
    workspace = strided.put(np.full(best.workspace_bytes + 256, 255), np.uint8)
    y = estoc.moe(*operands, activation="none", kernel=best.name, workspace=workspace)
    assert strided.get(y).astype(float).tolist() == [[factor] * 16 for factor in (3.5, 6, 1.5, 4, 0.25)]
    with pytest.raises(ValueError, match="moe: workspace has"):
        estoc.moe(*operands, activation="none", workspace=workspace[:16])


def test_sort_by_expert(xp):
    ends, tokens, positions = map(xp.get, estoc.sort_by_expert(xp.put(IDS), 4))
    assert_same(ends, [2, 2, 6, 7], np.int32)
    assert_same(tokens, [0, 4, 0, 1, 2, 2, 3, -1, -1, -1], np.int32)
    assert_same(positions, [[2, 0], [-1, 3], [4, 5], [-1, 6], [1, -1]], np.int32)
    assert xp.get(estoc.sort_by_expert(xp.put(IDS), 2, first_expert=3)[0]).tolist() == [1, 2]
    assert not estoc.sort_by_expert_candidates(xp.put(IDS), 4)[0].refusal


def test_the_steps_make_the_layer(xp):
    x, gate_up, down = whole_numbers(5, 16), whole_numbers(4, 8, 16), whole_numbers(4, 16, 8)
    ends, tokens, positions = estoc.sort_by_expert(xp.put(IDS), 4)
    hidden = estoc.grouped_gemm(xp.put(x), xp.put(gate_up.swapaxes(1, 2)), ends=ends, a_rows=tokens, activation="relu")
    rows = estoc.grouped_gemm(hidden, xp.put(down.swapaxes(1, 2)), ends=ends)
    y = estoc.combine(rows, positions, xp.put(WEIGHTS))
    assert_same(xp.get(y), expected_layer(x, gate_up, down, relu), np.float32)
    assert not estoc.combine_candidates(rows, positions)[0].refusal


def test_combine_adds_in_f32_and_weighs_by_one(xp):
    rows, positions = xp.put([[256], [1]], BF16), xp.put([[0, 1, 1], [1, -1, 0]], np.int32)
    assert_same(xp.get(estoc.combine(rows, positions)), [[258], [256]], BF16)
    assert_same(xp.get(estoc.combine(rows, positions, out_dtype="f32")), [[258], [257]], np.float32)


X, GATE_UP, DOWN = whole_numbers(5, 16), whole_numbers(4, 16, 16), whole_numbers(4, 16, 8)


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"x": X[None]}, ValueError, r"x is 1x5x16, but it must be \[T, H\]"),
        ({"x": [1]}, TypeError, r"x is \[1\], but it must be an array"),
        ({"ids": None}, TypeError, "ids is None, but it must be an array"),
        ({"ids": WEIGHTS}, TypeError, "ids is f32"),
        ({"down": GATE_UP}, ValueError, "x is 5x16, gate_up is 4x16x16 and down is 4x16x16, but they must be"),
        ({"down": DOWN.swapaxes(1, 2)}, ValueError, ".* the weights look transposed"),
        ({"down_bias": X}, ValueError, "down_bias is 5x16"),
        ({"activation": "reglu"}, ValueError, "activation is 'reglu', but it must be one of .* clamped_swiglu"),
        ({"quantize_a": (1, 128)}, TypeError, r"quantize_a is \(1, 128\), but it must be True or False"),
        ({"bias": X}, TypeError, "there is no keyword bias"),
    ],
)
def test_errors(changes, error, text):
    with pytest.raises(error, match=f"^moe: {text}"):
        estoc.moe(**{"x": X, "gate_up": GATE_UP, "down": DOWN, "ids": IDS, "weights": WEIGHTS} | changes)


def test_errors_of_the_steps():
    with pytest.raises(ValueError, match="sort_by_expert: experts is 3, but the ends of out is 4"):
        estoc.sort_by_expert(IDS, 3, out=estoc.sort_by_expert(IDS, 4))
    with pytest.raises(ValueError, match=r"sort_by_expert: ids is a vector of 2, but it must be \[T, k\]"):
        estoc.sort_by_expert(IDS[0], 4)
    with pytest.raises(TypeError, match=r"sort_by_expert: experts is .*, but it must be an integer"):
        estoc.sort_by_expert(IDS, IDS)
    with pytest.raises(ValueError, match=r"combine: positions\[3, 0\] is 7"):
        estoc.combine(X, IDS)
    with pytest.raises(ValueError, match="call is moe, but a table holds no such calls"):
        estoc.TuningTable().record(estoc.moe, X, GATE_UP, DOWN, IDS, WEIGHTS, kernel="sorted_moe_cpu", microseconds=1)
