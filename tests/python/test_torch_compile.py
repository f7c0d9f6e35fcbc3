"""Ordinary programs that are hard on `torch.compile`."""

import pytest

import estoc

torch = pytest.importorskip("torch")


@pytest.fixture
def selections(device):
    """PyTorch 2.7 compiles `x[mask]` only with this setting."""
    x = torch.randn(5, 256, device=device)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        yield [(x, torch.arange(5, device=device) < rows) for rows in (5, 1, 0)]


def test_the_data_may_decide_the_number_of_rows(selections):
    def codes(x, mask):
        return estoc.quantize(x[mask]).data

    compiled = torch.compile(codes, fullgraph=True)
    for arguments in selections:
        assert torch.equal(compiled(*arguments).view(torch.uint8), codes(*arguments).view(torch.uint8))


@torch.no_grad()
def test_every_call_takes_rows_that_the_data_decides(device, selections):
    layer = estoc.torch.Linear(256, 8, device=device)

    def results(x, mask):
        rows = x[mask]
        ends = mask.sum(0, keepdim=True, dtype=torch.int32)
        return (
            estoc.quantize(rows, (4, 128), origin=(3, 0)).scales,
            estoc.quantize(rows[None]).dequantize(),
            estoc.grouped_gemm(estoc.quantize(rows, ends=ends), x.T[None], ends=ends),
            estoc.gemm(rows, x.T, out_dtype="e4m3").dequantize(),
            estoc.reduce(rows, axis=1),
            estoc.gemm(rows[:, None], rows[..., None]),
            estoc.einsum("mk,mk->m", rows, rows),
            layer(rows),
        )

    compiled = torch.compile(results, fullgraph=True, backend="aot_eager")
    for arguments in selections:
        torch.testing.assert_close(compiled(*arguments), results(*arguments), rtol=0, atol=0)


@pytest.mark.skipif(torch.__version__ < "2.8", reason="Inductor fails on any tensor of type e8m0")
def test_a_call_with_out_takes_e8m0_scales(device):
    def products(x, q, y, z):
        estoc.gemm(q, q.T, out=y)
        estoc.gemm(estoc.quantize(x, pow2=True, scale_dtype="e8m0"), q.T, out=z)

    x, (y, z) = torch.ones(4, 128, device=device), (torch.zeros(4, 4, device=device) for _ in range(2))
    torch.compile(products, fullgraph=True)(2 * x, estoc.quantize(x, pow2=True, scale_dtype="e8m0"), y, z)
    assert (y == 128).all() and (z == 256).all()


def test_e8m0_scales_that_are_held_as_bytes_are_written(device):
    def product(x, q, y):
        estoc.gemm(estoc.quantize(x, pow2=True, out=q), q.T, out=y)

    x, y = torch.ones(4, 128, device=device), torch.zeros(4, 4, device=device)
    q = estoc.Scaled(x.to(torch.float8_e4m3fn), torch.zeros(4, 1, dtype=torch.uint8, device=device), (1, 128))
    torch.compile(product, fullgraph=True)(x, q, y)
    assert (y == 128).all() and (q.dequantize() == 1).all()


def test_lists_and_axes_compile():
    def results(x):
        return *estoc.gemm_list([x, x], (x, x.T)), estoc.reduce(x, axis=0), estoc.reduce(x, axis=[0, 1])

    x = torch.randn(4, 4)
    torch.testing.assert_close(torch.compile(results, fullgraph=True, backend="eager")(x), results(x), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore")
def test_counts_and_flags_may_come_from_symbolic_shapes():
    def call(x, w):
        heads = x[:, None]
        return (
            estoc.torch.conv1d(x, w, groups=x.shape[1]),
            estoc.sort_by_expert(estoc.route(x[0], w.shape[2])[0], x.shape[2]),
            estoc.quantize(x, (1, x.shape[2]))[1, 1 : w.shape[2]].dequantize(),
            estoc.attention(heads, heads, heads, causal=x.shape[1] > 4),
            estoc.torch.scaled_dot_product_attention(x, x, x, is_causal=x.shape[1] > 4),
        )

    compiled = torch.compile(call, backend="aot_eager", dynamic=True, fullgraph=True)
    for channels, taps in ((4, 3), (6, 5)):
        inputs = torch.randn(2, channels, 9), torch.randn(channels, 1, taps)
        torch.testing.assert_close(compiled(*inputs), call(*inputs), rtol=0, atol=0)


def test_compiling_does_not_hide_a_tangent():
    x = torch.ones(4, 4)
    compiled = torch.compile(lambda x: torch.func.jvp(lambda y: estoc.gemm(y, y), (x,), (x,)), backend="aot_eager")
    with pytest.raises(RuntimeError, match="estoc has only derivatives in reverse mode"):
        compiled(x)
