import itertools
import re

import pytest

import estoc

torch = pytest.importorskip("torch")

from torch.nn.attention.bias import causal_lower_right, causal_upper_left  # noqa: E402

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


@pytest.mark.parametrize("size", [1e5, -1e9])
def test_equal_parts_share_a_gradient_however_large_their_lse(size):
    o, lse = torch.ones(1, 1, 1, 1, requires_grad=True), torch.full((1, 1, 1), size)
    estoc.merge_attention(o, lse, o.detach(), lse)[0].backward()
    assert o.grad.item() == 0.5


def test_a_pair_of_outputs_needs_return_lse():
    q = torch.ones(1, 1, 1, 1)
    with pytest.raises(TypeError, match="out is a sequence of 2, but without return_lse it must be one array"):
        estoc.attention(q, q, q, out=(q.clone(), q[0].clone()))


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


@pytest.mark.parametrize("name", ["k_scale", "v_scale"])
def test_a_scale_that_requires_a_gradient_is_refused(name):
    q, scale = drawn("cpu", (1, 2, 4, 4), (4,))
    codes = q.detach().to(torch.float8_e4m3fn)
    with pytest.raises(ValueError, match=f"attention: {name} requires a gradient, but estoc computes none"):
        estoc.attention(q, codes, codes, **{name: scale})
    with torch.no_grad():
        assert estoc.attention(q, codes, codes, **{name: scale}).isfinite().all()


@pytest.mark.parametrize(("bias", "diagonal"), [(causal_upper_left, 0), (causal_lower_right, 4)])
def test_a_causal_bias_is_an_alignment(device, bias, diagonal):
    q, k, v = inputs = drawn(device, (1, 2, 5, 8), (1, 2, 9, 8), (1, 2, 9, 8))
    mask = torch.ones(5, 9, dtype=torch.bool, device=device).tril(diagonal)
    assert_same_function(
        lambda *qkv: estoc.torch.scaled_dot_product_attention(*qkv, bias(5, 9)),
        lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, mask),
        inputs,
    )
    assert type(estoc.torch.scaled_dot_product_attention(q, k, v, bias(5, 9))) is torch.Tensor
    with pytest.raises(TypeError, match=r"attention: mask is a CausalBias, but .* give causal="):
        estoc.attention(*(each.transpose(1, 2) for each in inputs), mask=bias(5, 9))


def test_the_stand_ins_result_is_laid_out_as_the_query(device):
    call = estoc.torch.scaled_dot_product_attention
    for order, needs_gradient in itertools.product(itertools.permutations(range(3)), (False, True)):
        q = torch.empty_permuted((2, 3, 5, 8), (*order, 3), device=device).normal_().requires_grad_(needs_gradient)
        o = call(q, q, q)
        assert o.stride() == q.stride()
        torch.testing.assert_close(o, torch.nn.functional.scaled_dot_product_attention(q, q, q))
    heads_first, tokens_first = torch.randn(2, 3, 5, 8, device=device), torch.randn(2, 5, 3, 8, device=device)
    q = tokens_first.transpose(1, 2)
    assert call(q, q, q[..., :4]).transpose(1, 2).is_contiguous()
    for query in (heads_first[:1], heads_first[:, :1], heads_first.mT.contiguous().mT, q[None]):
        assert call(query, q, q).is_contiguous()
    assert call(q[0], q[0], q[0]).is_contiguous()


def test_the_stand_in_compiles_with_either_layout(device):
    def call(q, k, mask):
        return estoc.torch.scaled_dot_product_attention(q, k, k, mask.detach() > 0, scale=0.3, enable_gqa=True)

    compiled = torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")
    q, k, mask = drawn(device, (3, 4, 5, 8), (3, 2, 9, 8), (5, 9))
    for query in (q, q.detach().transpose(1, 2).contiguous().transpose(1, 2).requires_grad_()):
        assert compiled(query, k, mask).stride() == query.stride()
        assert_same_function(lambda *qk: compiled(*qk, mask), lambda *qk: call(*qk, mask), [query, k])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"query": torch.ones(2, 4, 5, 8).double()}, "query has type torch.float64, but it must be f32, f16 or bf16"),
        ({"key": torch.ones(2, 4, 9, 8).half()}, "key has type torch.float16, but it must have query's type"),
        ({"key": torch.ones(2, 4, 9, 4)}, "key has shape [2, 4, 9, 4], but it must have query's head size, 8"),
        ({"key": torch.ones(3, 4, 9, 8)}, "key has shape [3, 4, 9, 8], but the axes before its heads must broadcast"),
        ({"key": torch.ones(9, 8, device="meta")}, "key is on meta, but it must be on cpu, as query is"),
        ({"value": torch.ones(2, 4, 3, 8)}, "value has shape [2, 4, 3, 8], but it must have key's 9 tokens"),
        ({"value": torch.ones(2, 2, 9, 8)}, "value has 2 heads, but it must have key's 4, or 1"),
        ({"value": torch.ones(9, 600)}, "value has shape [9, 600], but a head's size must be from 1 to 576"),
        ({"query": torch.ones(6, 5, 8), "enable_gqa": True}, "query has 6 heads, but it must have a positive multiple"),
        ({"attn_mask": torch.ones(2, 9)}, "attn_mask has shape [2, 9], but it must broadcast to [..., H, Lq, Lk]"),
        ({"attn_mask": torch.ones(5, 9).long()}, "attn_mask has type torch.int64, but it must be bool"),
        ({"attn_mask": torch.ones(5, 9).requires_grad_()}, "attn_mask requires a gradient, but estoc computes none"),
        (
            {"attn_mask": causal_lower_right(9, 9)},
            "attn_mask is causal_lower_right(9, 9), but it must be for query's 5",
        ),
        ({"attn_mask": causal_upper_left(5, 9).clone()}, "attn_mask was computed from a CausalBias"),
        ({"attn_mask": causal_upper_left(5, 9), "is_causal": True}, "is_causal is True, but it must be False"),
        ({"is_causal": "bottom_right"}, "is_causal is 'bottom_right', but it must be True or False"),
        ({"scale": float("inf")}, "scale is inf, but it must be finite"),
    ],
)
def test_the_stand_in_names_its_own_arguments(changes, message):
    arguments = {"query": torch.ones(2, 4, 5, 8), "key": torch.ones(2, 4, 9, 8), "value": torch.ones(2, 4, 9, 8)}
    with pytest.raises((TypeError, ValueError), match=re.escape(f"scaled_dot_product_attention: {message}")):
        estoc.torch.scaled_dot_product_attention(**arguments | changes)
