"""Weights of 4 and 8 bits, and `quantize_a`, under autograd and `torch.compile`."""

import pytest

import estoc
from frameworks import E4M3, Torch, whole_numbers
from narrow import EXPERTS, FORMS, weight

torch = pytest.importorskip("torch")


@pytest.fixture
def tensors(device):
    torch.compiler.reset()
    return Torch(torch, device)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def gradients(y, *inputs):
    return torch.autograd.grad(y, inputs, torch.tensor(whole_numbers(*y.shape, seed=5), device=y.device))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch", [(), (3,), (2, 1, 3)])
def test_the_gradient_of_the_activations(tensors, form, batch):
    w, values = weight(tensors, **FORMS[form])
    x = tensors.put(whole_numbers(*batch, w.shape[1])).requires_grad_()
    bias = tensors.put(whole_numbers(6)).requires_grad_()
    expected = gradients((x @ tensors.put(values).T + bias).relu(), x, bias)
    for operand in (w, estoc.prepack(w)):
        assert_equal(gradients(estoc.gemm(x, operand.T, bias=bias, activation="relu"), x, bias), expected)


@pytest.mark.parametrize(("form", "shape"), [(FORMS["gptq"], (64,)), (EXPERTS, (64, 2))])
def test_the_gradient_with_the_weight_first(tensors, form, shape):
    w, values = weight(tensors, **form)
    x = tensors.put(whole_numbers(*shape)).requires_grad_()
    for operand in (w, estoc.prepack(w)):
        assert_equal(gradients(estoc.gemm(operand, x), x), gradients(tensors.put(values) @ x, x))


def test_the_gradient_with_two_batch_axes(tensors):
    w, values = weight(tensors, "s8", (2, 3, 6, 64), scale_type=E4M3)
    w = estoc.Scaled(w.data, w.scales.view(torch.uint8), w.block, scale_dtype="e4m3")
    x = tensors.put(whole_numbers(4, 64)).requires_grad_()
    assert_equal(gradients(estoc.gemm(x, w.T), x), gradients(x @ tensors.put(values).mT, x))


@pytest.mark.parametrize(("name", "shape"), [("ends", (5, 64)), ("counts", (3, 5, 64))])
def test_the_gradient_through_experts(tensors, name, shape):
    w, values = weight(tensors, **EXPERTS)
    x, groups = tensors.put(whole_numbers(*shape)).requires_grad_(), {name: tensors.put([2, 2, 4], "int32")}
    expected = gradients(estoc.grouped_gemm(x, tensors.put(values).mT, **groups), x)
    for operand in (w, estoc.prepack(w)):
        assert_equal(gradients(estoc.grouped_gemm(x, operand.T, **groups), x), expected)


def test_quantize_a_passes_gradients_straight_through(tensors):
    a = torch.randn(2, 3, 40, device=tensors.device, requires_grad=True)
    b = tensors.put(whole_numbers(40, 4)).requires_grad_()
    rounded = a + (estoc.quantize(a, (1, 32)).dequantize() - a).detach()
    expected = gradients(rounded @ b, a, b)
    torch.testing.assert_close(gradients(estoc.gemm(a, b, quantize_a=(1, 32)), a, b), expected)


@pytest.mark.parametrize("form", FORMS)
def test_a_product_compiles(tensors, form):
    w, _ = weight(tensors, **FORMS[form])
    packed, x = estoc.prepack(w), tensors.put(whole_numbers(3, w.shape[1])).requires_grad_()

    def layer(x):
        shard = estoc.gemm(x[:, 18:], w[1:, 18:].T)
        return torch.cat([estoc.gemm(x, packed.T), shard, x @ w.T.dequantize()], 1)

    y = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    assert_equal((y, gradients(y, x)), (layer(x), gradients(layer(x), x)))


def test_inductor_with_any_number_of_rows(tensors):
    wide = torch.randn(6, 63, device=tensors.device)
    packed, codes = estoc.prepack(estoc.quantize(wide, dtype="u4")), estoc.quantize(wide, dtype="nvfp4")

    def layer(x, packed, data, scales):
        w = estoc.Scaled(data, scales, (1, 16), dtype="e2m1", tensor_scale=0.5, shape=(6, 63))
        out = x.new_empty(x.shape[0], 6)
        estoc.gemm(x, packed.T, quantize_a=(1, 128), out=out)
        filled = estoc.quantize(x, out=estoc.quantize(x * 0, dtype="u4"))
        return out, estoc.gemm(x, w.T), filled.dequantize(), estoc.quantize(x.T, (16, 1), "nvfp4").dequantize()

    compiled = torch.compile(layer, fullgraph=True)
    for rows in (3, 5):
        arguments = torch.randn(rows, 63, device=tensors.device), packed, codes.data, codes.scales
        assert_equal(compiled(*arguments), layer(*arguments))


def test_an_exported_program_is_saved_and_loaded(tensors, tmp_path):
    wide, x = torch.randn(2, 6, 64, device=tensors.device)
    w, packed = estoc.quantize(wide, dtype="mxfp4"), estoc.prepack(estoc.quantize(wide, dtype="u4"))

    class Layer(torch.nn.Module):
        def forward(self, x):
            return estoc.gemm(x, w.T) + estoc.gemm(x, packed.T)

    torch.export.save(torch.export.export(Layer(), (x,)), tmp_path / "layer.pt2")
    assert_equal(torch.export.load(tmp_path / "layer.pt2").module()(x), Layer()(x))


def test_prepack_itself_breaks_the_graph(tensors):
    w, values = weight(tensors, "s4")
    x = tensors.put(whole_numbers(3, 64))
    compiled = torch.compile(lambda x: estoc.gemm(x + 1, estoc.prepack(w).T), backend="eager")
    assert_equal(compiled(x), (x + 1) @ tensors.put(values).T)


def test_pytorchs_own_type_for_pairs_of_fp4(tensors):
    if not hasattr(torch, "float4_e2m1fn_x2"):
        pytest.skip("this PyTorch has no FP4")
    w, values = weight(tensors, "e2m1")
    pairs = estoc.Scaled(w.data.view(torch.float4_e2m1fn_x2), w.scales, w.block)
    assert_equal(pairs[:, 2:].dequantize(), tensors.put(values[:, 2:]))


def test_a_write_to_any_part_is_announced(tensors):
    x = torch.randn(4, 32, device=tensors.device)
    out = estoc.quantize(x, dtype="nvfp4")
    loss = out.tensor_scale * x.new_ones((), requires_grad=True)
    estoc.quantize(x, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_fp8_layers_refuse_what_they_would_lose(tensors):
    w, _ = weight(tensors, "u8", zeros=True)
    for operand in (w, estoc.prepack(w)):
        with pytest.raises(TypeError, match=r"linear: weight is \w+\(shape=\(6, 64\)"):
            estoc.torch.linear(torch.ones(1, 64), operand)
        with pytest.raises(TypeError, match="Linear: weight is"):
            estoc.torch.Linear.from_weight(operand)
