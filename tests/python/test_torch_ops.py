"""Autograd, torch.compile and CUDA graphs, through the custom ops."""

import importlib

import pytest

import estoc

torch = pytest.importorskip("torch")
importlib.import_module("estoc.torch")  # Registers the ops.


def drawn(*shape, device, dtype=torch.float32):
    return torch.randn(shape, device=device, dtype=dtype, requires_grad=True)


def ints(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def check_gradients(function, *shapes, device):
    inputs = [drawn(*shape, device=device, dtype=torch.float64) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "gelu_tanh", "silu"])
def test_gemm_gradients(device, activation):
    def function(a, b, c, bias):
        return estoc.gemm(a, b, c=c, bias=bias, alpha=0.5, beta=-2, activation=activation)

    check_gradients(function, (2, 3, 5), (5, 4), (3, 4), (4,), device=device)


def test_swiglu_gradients(device):
    a, b = inputs = drawn(3, 5, device=device), drawn(5, 8, device=device)
    gate, up = (a @ b).chunk(2, dim=1)
    results = estoc.gemm(a, b, activation="swiglu"), torch.nn.functional.silu(gate) * up
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "values", "shapes"),
    [
        ("ends", [2, 2, 6], [(7, 5), (3, 5, 4), (7, 4)]),
        ("group_ids", [2] * 5 + [-1] * 123 + [0] * 3, [(131, 5), (3, 5, 4), (131, 4)]),
        ("counts", [4, 0, 2], [(3, 4, 5), (3, 5, 4), (3, 4, 4)]),
        ("k_ends", [2, 2, 4], [(6, 5), (5, 4), (3, 6, 4)]),
    ],
)
@pytest.mark.parametrize("bias_shape", [(4,), (3, 4)])
def test_grouped_gradients(device, kind, values, shapes, bias_shape):
    def function(a, b, c, bias):
        return estoc.grouped_gemm(a, b, c=c, bias=bias, alpha=0.5, activation="silu", **{kind: ints(values, device)})

    check_gradients(function, *shapes, bias_shape, device=device)


@pytest.mark.parametrize(
    ("kind", "shapes"), [("ends", [(12, 5), (3, 5, 4), (12, 4)]), ("k_ends", [(6, 12), (12, 4), (3, 6, 4)])]
)
@pytest.mark.parametrize("values", [[2, 4, 7], [1, 6, 11]])
def test_padding_between_aligned_groups_has_no_gradient(device, kind, shapes, values):
    def function(a, b, c, bias):
        return estoc.grouped_gemm(a, b, c=c, bias=bias, alignment=4, **{kind: torch.tensor(values, device=device)})

    check_gradients(function, *shapes, (3, 4), device=device)


@pytest.mark.parametrize("reduction", ["sum", "mean", "prod", "min", "max", "absmax", "sumsq"])
def test_reduce_gradients(device, reduction):
    check_gradients(lambda x, c: estoc.reduce(x, reduction, (0, -1), c=c, alpha=3), (2, 4, 3), (4,), device=device)


def test_gradients_at_zeros_and_ties():
    x = torch.tensor([[0.0, 2, 3], [0, 0, 3], [3, 1, 3]], requires_grad=True)
    for reduction, theirs in (("prod", torch.prod), ("max", torch.amax)):
        ours, expected = (torch.autograd.grad(y.sum(), x) for y in (estoc.reduce(x, reduction, 1), theirs(x, 1)))
        torch.testing.assert_close(ours, expected)


def test_a_scaled_factor_is_a_constant(device):
    x, weight = drawn(5, 256, device=device), estoc.quantize(drawn(32, 256, device=device), (128, 128))
    assert not weight.data.requires_grad
    estoc.gemm(x, weight.T).sum().backward()
    torch.testing.assert_close(x.grad, weight.dequantize().sum(0).expand(5, 256))


def test_the_gradient_of_a_bias_may_exceed_the_results_type(device):
    a, b = (torch.ones(shape, device=device, dtype=torch.float16) for shape in [(70_000, 8), (1, 8, 8)])
    bias = drawn(8, device=device)
    for y in (estoc.gemm(a, b[0], bias=bias), estoc.grouped_gemm(a, b, bias=bias, ends=ints([len(a)], device))):
        assert torch.autograd.grad(y, bias, torch.ones_like(y))[0].tolist() == [70_000] * 8


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: estoc.gemm(x, x, out=out),
        lambda x, out: estoc.gemm(x, x, alpha=2, out=out),
        lambda x, out: estoc.gemm_list([x], [x], out=[out]),
        lambda x, out: estoc.reduce(x[None], axis=0, out=out),
    ],
)
def test_writing_to_out_cannot_spoil_a_gradient(write):
    x, buffer, weight = torch.eye(4), torch.ones(4, 4), drawn(4, 4, device="cpu")
    loss = (buffer * weight).sum()
    write(x, buffer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="out requires a gradient"):
        write(x, weight * 2)
    with torch.no_grad():
        write(x, weight)
    with torch.inference_mode():
        write(x, torch.ones(4, 4))


def test_the_scales_of_out_may_be_of_another_framework():
    x = torch.randn(3, 256)
    expected = estoc.quantize(x)
    out = estoc.Scaled(torch.empty_like(expected.data), torch.empty(3, 2).numpy(), (1, 128))
    assert torch.equal(estoc.quantize(x, out=out).dequantize(), expected.dequantize())


def test_alpha_takes_no_gradient():
    with pytest.raises(TypeError, match="alpha is a tensor that requires a gradient"):
        estoc.gemm(torch.eye(2), torch.eye(2), alpha=drawn(device="cpu"))


def test_a_lazily_negated_factor_keeps_its_sign():
    negated = torch.complex(torch.ones(2, 2), torch.eye(2)).conj().imag
    assert torch.equal(estoc.gemm(negated, torch.eye(2), out=torch.empty(2, 2)), -torch.eye(2))


def test_a_meta_tensor_among_real_ones_is_refused():
    x, meta = torch.ones(2, 128), torch.empty(128, 128, device="meta")
    for call in (estoc.gemm, estoc.torch.linear, lambda a, b: estoc.gemm(a, b, out=torch.empty(2, 128))):
        with pytest.raises(ValueError, match="on cpu and meta, but they must be on one device"):
            call(x, meta)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", [lambda a, b: estoc.gemm(a, b), lambda a, b: estoc.torch.linear(a, b)])
def test_other_tracers_record_the_call(call):
    from torch.fx.experimental.proxy_tensor import make_fx

    example, later = ((torch.randn(3, 128), torch.randn(128, 128)) for _ in range(2))
    assert torch.equal(make_fx(call)(*example)(*later), call(*later))
    if not hasattr(getattr(torch, "jit", None), "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    assert torch.equal(torch.jit.trace(call, example)(*later), call(*later))


def test_slices_of_a_scaled_compile():
    def product(x, weights):
        return estoc.gemm(x[:, 64:], weights[1, :-8, 64:].T)

    arguments = torch.randn(3, 256), estoc.quantize(torch.randn(2, 40, 256), (128, 128))
    assert torch.equal(torch.compile(product, fullgraph=True, backend="aot_eager")(*arguments), product(*arguments))


def op_cases(device):
    a, b, bias = (drawn(*shape, device=device, dtype=torch.bfloat16) for shape in [(6, 256), (2, 256, 32), (32,)])
    plain, w = a.detach(), estoc.quantize(b[0].T, (128, 128))
    q, ends = estoc.quantize(plain), ints([2, 5], device)
    blocks = {"a_blocks": [1, 128, 0, 0], "b_blocks": [128, 128, 0, 0]}
    factors = (q.data, q.scales, w.data.T, w.scales.T, None, None)
    return {
        "gemm": ((a, None, b, None, None, bias), {"activation": "gelu"}),
        "gemm_out": ((*factors, plain.new_zeros(6, 32), None), blocks),
        "grouped_gemm": ((a, None, b, None, None, bias, ends, None, None, None), {}),
        "quantize": ((plain, None, None, None, None), {"block": [1, 128]}),
        "dequantize": ((q.data, q.scales), {"x_blocks": [1, 128, 0, 0]}),
        "reduce": ((a, None, None), {"reduction": "sumsq", "axis": [1]}),
        "linear": ((a, w.data, w.scales, bias, [128, 128, 0, 0], False, torch.bfloat16), {}),
    }


@pytest.mark.parametrize("op", ["gemm", "gemm_out", "grouped_gemm", "quantize", "dequantize", "reduce", "linear"])
def test_opcheck(device, op, monkeypatch):
    # opcheck finds mutations with allclose, which PyTorch lacks for FP8.
    allclose = torch.allclose
    monkeypatch.setattr(torch, "allclose", lambda a, b, **options: allclose(a.double(), b.double(), **options))
    torch.library.opcheck(getattr(torch.ops.estoc, op).default, *op_cases(device)[op])


def expert_layer(x, first, second, ends, out):
    hidden = estoc.grouped_gemm(estoc.quantize(x), first.T, ends=ends, activation="swiglu", out_dtype="e4m3")
    estoc.gemm(hidden, second.T, out=out)
    return estoc.reduce(out, "absmax", 1), hidden.dequantize(torch.bfloat16)


def expert_arguments(rows, device):
    weights = (estoc.quantize(torch.randn(shape, device=device), (128, 128)) for shape in [(2, 256, 128), (64, 128)])
    x, out = (torch.randn(rows, width, device=device, dtype=torch.bfloat16) for width in (128, 64))
    return x, *weights, ints([2, rows - 1], device), out


def test_calls_compile_whole_with_any_number_of_rows(device):
    compiled = torch.compile(expert_layer, fullgraph=True, dynamic=True)
    for rows in (7, 10):
        *arguments, out = expert_arguments(rows, device)
        expected_out = torch.empty_like(out)
        expected = expert_layer(*arguments, expected_out)
        torch.testing.assert_close((compiled(*arguments, out), out), (expected, expected_out), rtol=0, atol=0)


def test_gradients_compile(device):
    def loss(a, b):
        return estoc.reduce(estoc.gemm(a, b.T, activation="silu"), "sumsq")

    inputs = drawn(5, 16, device=device), drawn(8, 16, device=device)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(function(*inputs), inputs) for function in (compiled, loss)))


def test_a_cuda_graph_replays_with_new_values_and_groups(gpu):
    x, first, second, ends, out = arguments = expert_arguments(300, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = expert_layer(*arguments)
    for new_ends in ([100, 300], [0, 17]):
        x.normal_()
        ends.copy_(ints(new_ends, "cuda"))
        graph.replay()
        torch.testing.assert_close(results, expert_layer(x, first, second, ends, out.clone()), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(2, 2), (1, 2, 2)])
def test_the_gradient_of_a_weight_that_a_batch_shares_is_rounded_once(device, shape):
    """Each batch's own sum would overflow f16."""
    x = torch.tensor([300.0, -299.0], device=device).view(2, 1, 1).repeat(1, 300, 2).half()
    w = torch.full(shape, 1e-3, dtype=torch.half, device=device, requires_grad=True)
    (estoc.gemm(x, w).sum() + estoc.gemm(w, x.mT).sum()).backward()
    assert (w.grad == 600).all()


def test_a_complex_coefficient_is_refused_where_autograd_records():
    a = torch.ones(2, 2, dtype=torch.complex64, requires_grad=True)
    with pytest.raises(TypeError, match=r"gemm: alpha is .*, but it must be a real number"):
        estoc.gemm(a, a, alpha=a.detach().numpy()[0, 0] * 1j)


def test_a_negated_view_is_sparsified_with_its_sign():
    v = torch.tensor([[1.0, 0, 0, 1]]).half()
    negated = torch._neg_view(v)
    assert estoc.gemm(torch.ones_like(v), estoc.sparsify(negated).T).item() == -2


def test_products_have_second_derivatives(device):
    inputs = [
        torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in ((2, 3, 4), (4, 2))
    ]
    for product in (estoc.gemm, lambda a, b: estoc.einsum("bmk,kn->nm", a, b)):
        assert torch.autograd.gradgradcheck(product, inputs, fast_mode=True)
