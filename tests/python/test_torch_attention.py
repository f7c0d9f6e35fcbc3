import pytest

import estoc

torch = pytest.importorskip("torch")

import estoc.torch  # noqa: E402


def drawn(device, *shapes, dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]


def with_gradients(call, inputs):
    results = call(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    loss = sum((each * torch.arange(each.numel()).cos().view(each.shape).to(each)).sum() for each in results)
    return [*results, *torch.autograd.grad(loss, inputs)]


def assert_same_function(mine, theirs, inputs):
    torch.testing.assert_close(with_gradients(mine, inputs), with_gradients(theirs, inputs), atol=2e-5, rtol=2e-5)


def test_gradients_of_a_cap_sinks_and_lse(device):
    def plain(q, k, v, sinks):
        scores = 3 * (torch.einsum("bqhd,bkhd->bhqk", q, k.repeat_interleave(2, 2)) / 4 / 3).tanh()
        scores = scores.masked_fill(torch.ones(5, 9, device=device).triu(5).bool(), float("-inf"))
        scores = torch.cat([scores, sinks[:, None, None].expand(2, 4, 5, 1)], -1)
        o = torch.einsum("bhqk,bkhd->bqhd", scores.softmax(-1)[..., :-1], v.repeat_interleave(2, 2))
        return o, scores.logsumexp(-1)

    def fused(q, k, v, sinks):
        return estoc.attention(q, k, v, causal=True, softcap=3, sinks=sinks, return_lse=True)

    assert_same_function(fused, plain, drawn(device, (2, 5, 4, 16), (2, 9, 2, 16), (2, 9, 2, 8), (4,)))


@pytest.mark.parametrize("cut", [0, 4])
def test_merged_parts_are_the_whole(device, cut):
    def merged(q, k, v):
        first = estoc.attention(q, k[:, :cut], v[:, :cut], return_lse=True)
        return estoc.merge_attention(*first, *estoc.attention(q, k[:, cut:], v[:, cut:], return_lse=True))

    inputs = drawn(device, (2, 5, 4, 16), (2, 9, 2, 16), (2, 9, 2, 8))
    assert_same_function(merged, lambda *qkv: estoc.attention(*qkv, return_lse=True), inputs)


def test_it_compiles(device):
    mask = torch.rand(5, 9, device=device) > 0.3

    def call(q, k, v):
        return estoc.attention(q, k, v, mask=mask, causal=True, window=(6, None))

    inputs = drawn(device, (2, 5, 4, 16), (2, 9, 2, 16), (2, 9, 2, 8))
    assert_same_function(torch.compile(call, fullgraph=True), call, inputs)

    def fill(out, q, k, v):
        estoc.attention(q, k, v, mask=mask, causal=True, window=(6, None), out=out)

    out = torch.zeros(2, 5, 4, 8, device=device)
    with torch.no_grad():
        torch.compile(fill, fullgraph=True, backend="aot_eager")(out, *inputs)
        assert torch.equal(out, call(*inputs))


@pytest.mark.parametrize(
    ("shapes", "keywords"),
    [
        ([(2, 3, 5, 8), (2, 3, 9, 8), (2, 3, 9, 4)], {"is_causal": True}),
        ([(2, 4, 5, 8), (2, 2, 9, 8), (2, 2, 9, 8)], {"enable_gqa": True, "scale": 0.5}),
        ([(2, 4, 5, 8), (1, 1, 9, 8), (9, 8)], {"attn_mask": torch.arange(45).view(5, 9) % 4 > 0}),
        ([(5, 8), (9, 8), (9, 8)], {"attn_mask": torch.arange(9.0).cos()[None]}),
        ([(2, 3, 2, 5, 8), (2, 1, 2, 9, 8), (2, 3, 2, 9, 8)], {"attn_mask": torch.arange(27.0).view(3, 1, 1, 9).cos()}),
    ],
)
def test_it_stands_in_for_pytorchs(device, shapes, keywords):
    keywords = {name: each.to(device) if torch.is_tensor(each) else each for name, each in keywords.items()}
    assert_same_function(
        lambda *qkv: estoc.torch.scaled_dot_product_attention(*qkv, **keywords),
        lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, **keywords),
        drawn(device, *shapes),
    )


@pytest.mark.parametrize("size", [64, 128, 256])
@pytest.mark.parametrize("causal", [False, True])
def test_errors_are_at_most_twice_pytorchs(device, size, causal):
    torch.manual_seed(size)
    inputs = drawn(device, (1, 4, 300, size), *[(1, 2, 300, size)] * 2, dtype=torch.bfloat16)
    weights = torch.randn(inputs[0].shape).to(inputs[0])

    def results(call, arrays):
        o = call(*arrays, is_causal=causal, enable_gqa=True)
        return [o, *torch.autograd.grad(o, arrays, weights.to(o))]

    theirs = torch.nn.functional.scaled_dot_product_attention
    exact = results(theirs, [each.detach().double().requires_grad_() for each in inputs])
    mine = results(estoc.torch.scaled_dot_product_attention, inputs)
    for own, other, right in zip(mine, results(theirs, inputs), exact, strict=True):
        assert (own - right).abs().max() <= 2 * (other - right).abs().max()


def test_what_is_not_offered_is_refused():
    (x,) = drawn("cpu", (1, 2, 4, 4))
    with pytest.raises(ValueError, match="mask requires a gradient"):
        estoc.attention(x, x, x, mask=torch.zeros(2, 2, requires_grad=True))
    with pytest.raises(NotImplementedError, match=r"dropout_p is 0\.1"):
        estoc.torch.scaled_dot_product_attention(x, x, x, dropout_p=0.1)
    with pytest.raises(ValueError, match="without enable_gqa"):
        estoc.torch.scaled_dot_product_attention(x.repeat(1, 2, 1, 1), x, x)
    (first,) = torch.autograd.grad(estoc.attention(x, x, x).square().sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        first.sum().backward()
