"""Expert layers under autograd, torch.compile and CUDA graphs."""

import pytest

import estoc

torch = pytest.importorskip("torch")

from experts import (  # noqa: E402
    ACTIVATIONS,
    GATED,
    TOLERANCE,
    assert_near,
    drawn_layer,
    in_f64,
    plain_moe,
    with_gradients,
)


def check(layer, dtype, **options):
    grad = torch.randn_like(layer["x"])
    actual = with_gradients(estoc.moe, layer, grad, **options)
    assert_near(actual, with_gradients(plain_moe, in_f64(layer), grad, **options), TOLERANCE[dtype])
    return actual


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize(
    ("activation", "interleaved"), [*((name, False) for name in ACTIVATIONS | GATED), *((name, True) for name in GATED)]
)
def test_gradients(device, dtype, activation, interleaved):
    check(drawn_layer(device, dtype, gated=activation in GATED), dtype, activation=activation, interleaved=interleaved)


def test_groups_of_many_tiles_and_ragged_widths(device):
    check(drawn_layer(device, torch.bfloat16, tokens=400, experts=3, k=2, width=128, inner=128), torch.bfloat16)
    check(drawn_layer(device, torch.bfloat16, tokens=1, width=19, inner=5), torch.bfloat16)


def test_wide_transposed_weights_beside_narrow_tokens(device):
    layer = drawn_layer(device, torch.float32)
    layer |= {name: layer[name].detach().mT.contiguous().mT.requires_grad_() for name in ("gate_up", "down")}
    layer["x"] = layer["x"].detach().bfloat16().requires_grad_()
    actual = check(layer, torch.bfloat16, out_dtype="f32")
    assert actual["y"].dtype == torch.float32 and actual["down"].stride() == layer["down"].stride()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_slots_that_name_no_expert_have_no_gradient_whatever_they_hold(device, dtype):
    layer = drawn_layer(device, dtype)
    ids = layer["ids"] = torch.tensor([-1, 2, 3, 5, 6, 8, 2**40], device=device)[torch.randint(7, (37, 3))]
    ids[[0, -1]] = 2  # With these experts' ids from 3 to 7, the first and the last token have none.
    grad, absent = torch.randn_like(layer["x"]), (ids < 3) | (ids > 7)
    expected = with_gradients(plain_moe, in_f64(layer), grad, first_expert=3)
    with torch.no_grad():
        layer["weights"][absent] = layer["x"][[0, -1]] = grad[[0, -1]] = torch.nan
        for name in ("gate_up", "down", "gate_up_bias", "down_bias"):
            layer[name][[1, 4]] = torch.nan  # No token chooses these.
    actual = with_gradients(estoc.moe, layer, grad, first_expert=3)
    assert_near(actual, expected, TOLERANCE[dtype])
    for name, right in expected.items():
        assert not actual[name][(right == 0).all(-1)].any(), name
    assert not actual["weights"][absent].any()


@pytest.mark.parametrize(("tokens", "k"), [(0, 2), (3, 0)])
def test_no_slots_give_gradients_of_zero(device, tokens, k):
    assert not any(
        each.any() for each in check(drawn_layer(device, torch.bfloat16, tokens, k=k), torch.bfloat16).values()
    )


def test_the_bits_repeat_and_only_the_inputs_are_saved(device):
    layer, saved = drawn_layer(device, torch.bfloat16, tokens=300), []
    grad = torch.randn_like(layer["x"])
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        first = with_gradients(estoc.moe, layer, grad)
    assert {tensor.data_ptr() for tensor in saved} == {tensor.data_ptr() for tensor in layer.values()}
    assert_near(with_gradients(estoc.moe, layer, grad), first, 0)


def straight_through(x):
    """Rounds to e4m3, with a scale for each row."""
    scale = x.detach().abs().amax(1, keepdim=True).clamp(min=1e-10) / 448
    return x + ((x / scale).to(torch.float8_e4m3fn).double() * scale - x).detach()


@pytest.mark.parametrize("kind", ["fp8", "u4", "prepacked", "sparse", "wide"])
def test_quantised_weights_are_constants(device, kind):
    layer = drawn_layer(device, torch.bfloat16, width=128, inner=128, experts=3)
    plain, options = in_f64(layer), {"activation": "swiglu", "quantize_a": True if kind == "wide" else None}
    for name in ("gate_up", "down") if kind != "wide" else ():
        weight = layer[name].detach()
        if kind == "sparse":
            plain[name] = weight * (torch.arange(128, device=device) % 4 < 2)
            layer[name] = estoc.sparsify(plain[name])
        else:
            codes = estoc.quantize(weight, (128, 128)) if kind == "fp8" else estoc.quantize(weight, (1, 128), "u4")
            plain[name], layer[name] = codes.dequantize(), estoc.prepack(codes) if kind == "prepacked" else codes
    grad, rounds = torch.randn_like(layer["x"]), kind in ("fp8", "wide")
    expected = with_gradients(plain_moe, plain | ({"rounding": straight_through} if rounds else {}), grad)
    # A hidden value near the middle of two codes may round either way, which moves it by up to an eighth.
    assert_near(with_gradients(estoc.moe, layer, grad, **options), expected, 2**-3 if rounds else TOLERANCE[grad.dtype])


def test_gradients_see_the_rounded_inputs(device):
    x = torch.tensor([[448, 19.5] * 64], device=device, dtype=torch.bfloat16)
    identity = torch.eye(128).to(x)[None]
    layer = {"x": x, "gate_up": identity, "down": identity.clone(), "weights": torch.ones(1, 1, device=device)}
    layer = {name: each.requires_grad_() for name, each in layer.items()} | {"ids": x.new_zeros(1, 1).int()}
    actual = with_gradients(estoc.moe, layer, identity[0, 1:2].detach(), activation="none", quantize_a=True)
    assert actual["weights"] == actual["gate_up"][0, 1, 1] == actual["down"][0, 1, 1] == 20 and actual["x"][0, 1] == 1


def own_layer(x, gate_up, down, ids, weights, gate_up_bias, down_bias):
    ends, tokens, positions = estoc.sort_by_expert(ids, len(down))
    hidden = estoc.grouped_gemm(x, gate_up.mT, ends=ends, a_rows=tokens, bias=gate_up_bias, activation="swiglu")
    return estoc.combine(estoc.grouped_gemm(hidden, down.mT, ends=ends, bias=down_bias), positions, weights)


def test_a_layer_made_of_the_steps_has_the_same_gradients(device):
    layer = drawn_layer(device, torch.float32)
    layer["ids"][::3, 1] = -1
    grad = torch.randn_like(layer["x"])
    assert_near(with_gradients(own_layer, layer, grad), with_gradients(plain_moe, in_f64(layer), grad), 1e-5)


def test_combine_sums_the_gradients_of_a_repeated_row(device):
    rows = torch.ones(3, 2, device=device, requires_grad=True)
    estoc.combine(rows, torch.tensor([[0, 0], [-1, 0], [2, -1]], device=device)).sum().backward()
    assert rows.grad.tolist() == [[3, 3], [0, 0], [1, 1]]


def routed_layer(x, router, gate_up, down, gate_up_bias, down_bias):
    ids, weights = estoc.route(estoc.gemm(x, router.T, out_dtype="f32"), 2, score="sigmoid", groups=(2, 1))
    return estoc.moe(x, gate_up, down, ids, weights, gate_up_bias=gate_up_bias, down_bias=down_bias)


def routed_arguments(device, dtype, tokens):
    layer = drawn_layer(device, dtype, tokens, experts=6)
    del layer["ids"], layer["weights"]
    return layer | {"router": (torch.randn(6, 64) / 8).to(device, dtype).requires_grad_()}


def test_training_compiles_whole_with_any_number_of_tokens(device):
    compiled = torch.compile(routed_layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in (7, 10):
        arguments = routed_arguments(device, torch.float32, tokens)
        grad = torch.randn_like(arguments["x"])
        assert_near(with_gradients(compiled, arguments, grad), with_gradients(routed_layer, arguments, grad), 1e-6)


def test_inductor_compiles_training_on_a_gpu(gpu):
    torch.manual_seed(0)
    arguments = routed_arguments("cuda", torch.bfloat16, 100)
    grad, compiled = torch.randn_like(arguments["x"]), torch.compile(routed_layer, fullgraph=True)
    expected = with_gradients(routed_layer, arguments, grad)
    assert_near(with_gradients(compiled, arguments, grad), expected, TOLERANCE[torch.bfloat16])


@torch.no_grad()
def test_narrow_weights_and_out_compile(device):
    def results(x, gate_up, down, logits, routing, out):
        estoc.route(logits, 3, out=routing)
        estoc.moe(x, gate_up, down, *routing, out=out)
        return out.clone(), *estoc.sort_by_expert(routing[0], gate_up.shape[0])

    layer = drawn_layer(device, torch.bfloat16, width=128, inner=128)
    experts = estoc.prepack(estoc.quantize(layer["gate_up"], dtype="u4")), estoc.quantize(layer["down"], dtype="mxfp4")
    routing = layer["ids"], layer["weights"].detach()
    arguments = layer["x"], *experts, torch.randn(37, 5, device=device), routing, torch.zeros_like(layer["x"])
    actual = torch.compile(results, fullgraph=True, backend="aot_eager")(*arguments)
    torch.testing.assert_close(actual, results(*arguments), rtol=0, atol=0)


def test_a_cuda_graph_of_a_training_step_follows_the_routing(gpu):
    """Capture would fail if either pass read anything on the host."""
    torch.manual_seed(0)
    arguments = routed_arguments("cuda", torch.bfloat16, 100)
    grad, graph, stream = torch.randn_like(arguments["x"]), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        with_gradients(routed_layer, arguments, grad)
    with torch.cuda.graph(graph, stream=stream):
        results = with_gradients(routed_layer, arguments, grad)
    for _ in range(2):
        arguments["router"].detach().normal_(std=0.125)
        graph.replay()
        assert_near(results, with_gradients(routed_layer, arguments, grad), 0)


@torch.no_grad()
def test_a_cuda_graph_with_no_tokens(gpu):
    none, some = (drawn_layer("cuda", torch.bfloat16, tokens, experts=4, k=2, width=256) for tokens in (0, 3))
    graph, expected = torch.cuda.CUDAGraph(), estoc.moe(**some)
    with torch.cuda.graph(graph):
        empty, full = estoc.moe(**none), estoc.moe(**some)
    graph.replay()
    assert none["x"].data_ptr() == 0 and empty.shape == (0, 256) and torch.equal(full, expected)
