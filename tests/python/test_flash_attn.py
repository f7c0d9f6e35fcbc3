"""`estoc.flash_attn` against plain attention in FP64, one sequence at a time."""

import inspect
import itertools
import math
import re

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from estoc import flash_attn  # noqa: E402
from estoc.flash_attn import flash_attn_func, flash_attn_varlen_func, flash_attn_with_kvcache  # noqa: E402

SCORES = [
    {},
    {"causal": True},
    {"window_size": (2, 1), "softmax_scale": 0.4},
    {"window_size": (-1, 1)},
    {"window_size": (0, -1), "softcap": 1.5},
    {"window_size": torch.tensor([3, 2]), "causal": True},
]


def drawn(device, *shapes):
    return [torch.randn(shape).to(device) for shape in shapes]


def numbers(device, values):
    return torch.tensor(values, dtype=torch.int32, device=device)


def assert_close(found, wanted):
    torch.testing.assert_close(found, wanted, atol=1e-5, rtol=1e-5, check_dtype=False)


def plain(q, k, v, causal=False, window_size=(-1, -1), softmax_scale=None, softcap=0.0):
    """`out` and `lse` of one sequence."""
    q, k, v = (each.double().repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (q, k, v))
    scores = torch.einsum("qhd,khd->hqk", q, k) * (softmax_scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = softcap * (scores / softcap).tanh()
    left, right = (math.inf if side < 0 else int(side) for side in window_size)
    ahead = (torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]).to(q.device)
    weights = scores.exp() * ((ahead >= -left) & (ahead <= (0 if causal else right)))
    total = weights.sum(-1)
    out = torch.einsum("hqk,khd->qhd", weights / total.where(total > 0, 1)[..., None], v)
    return out, total.log().where(total > 0, math.inf)


def plain_batch(qs, ks, vs, **options):
    outs, lses = zip(*(plain(*each, **options) for each in zip(qs, ks, vs, strict=True)), strict=True)
    return outs, lses


def with_gradients(out, inputs):
    return [out, *torch.autograd.grad(out, inputs, torch.arange(out.numel()).cos().view(out.shape).to(out))]


def test_the_signatures_are_flash_attentions():
    def signature(function):
        parameters = inspect.signature(function).parameters.values()
        return " ".join(each.name + ("" if each.default is each.empty else f"={each.default}") for each in parameters)

    scores = "softmax_scale=None causal=False window_size=(-1, -1) softcap=0.0"
    training = f"dropout_p=0.0 {scores} alibi_slopes=None deterministic=False return_attn_probs=False"
    assert signature(flash_attn_func) == f"q k v {training}"
    assert signature(flash_attn_varlen_func) == (
        f"q k v cu_seqlens_q cu_seqlens_k max_seqlen_q max_seqlen_k {training} block_table=None"
    )
    assert signature(flash_attn_with_kvcache) == (
        "q k_cache v_cache k=None v=None rotary_cos=None rotary_sin=None cache_seqlens=None cache_batch_idx=None "
        f"cache_leftpad=None block_table=None {scores} rotary_interleaved=True alibi_slopes=None num_splits=0 "
        "return_softmax_lse=False"
    )


@pytest.mark.parametrize("options", SCORES)
@pytest.mark.parametrize(("queries", "keys"), [(5, 9), (9, 4)])
def test_a_batch_with_its_lse_and_gradients(device, queries, keys, options):
    inputs = [each.requires_grad_() for each in drawn(device, (2, queries, 6, 11), *[(2, keys, 3, 11)] * 2)]
    out, lse, mask = flash_attn_func(*inputs, 0.0, return_attn_probs=True, deterministic=True, **options)
    outs, lses = plain_batch(*inputs, **options)
    assert_close(with_gradients(out, inputs), with_gradients(torch.stack(outs), inputs))
    assert_close(lse, torch.stack(lses))
    assert (lse.dtype, mask.numel()) == (torch.float32, 0)
    assert torch.equal(flash_attn_func(*inputs, **options), out)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bits_are_within_twice_pytorchs_error(device, dtype):
    qkv = drawn(device, (1, 70, 3, 2, 64))[0].to(dtype)
    q, k, v = qkv.unbind(2)
    exact = plain(q[0], k[0], v[0])[0]
    theirs = torch.einsum("hqk,khd->qhd", torch.einsum("qhd,khd->hqk", q[0] / 8, k[0]).softmax(-1), v[0])
    out = flash_attn_func(q, k, v)
    assert out.dtype == dtype
    assert (out[0] - exact).abs().max() <= 2 * (theirs - exact).abs().max()


QUERIES, KEYS = [3, 0, 6, 2], [7, 2, 4, 0]


def bounds(device):
    return [numbers(device, [0, *itertools.accumulate(lengths)]) for lengths in (QUERIES, KEYS)]


@pytest.mark.parametrize("options", SCORES)
def test_packed_sequences(device, options):
    q, k, v = inputs = [each.requires_grad_() for each in drawn(device, (11, 4, 8), (13, 2, 8), (13, 2, 8))]
    out, lse, _ = flash_attn_varlen_func(q, k, v, *bounds(device), 6, 7, return_attn_probs=True, **options)
    outs, lses = plain_batch(q.split(QUERIES), k.split(KEYS), v.split(KEYS), **options)
    assert_close(with_gradients(out, inputs), with_gradients(torch.cat(outs), inputs))
    assert_close(lse, torch.cat(lses, 1))


def test_packed_queries_on_pages(device):
    q, k, v = drawn(device, (11, 4, 8), (12, 3, 2, 8), (12, 3, 2, 8))
    table = torch.randperm(12).view(4, 3).int().to(device)
    out = flash_attn_varlen_func(q, k, v, *bounds(device), 6, 7, causal=True, block_table=table)
    ks, vs = ([pages[row].flatten(0, 1)[:length] for row, length in zip(table, KEYS, strict=True)] for pages in (k, v))
    assert_close(out, torch.cat(plain_batch(q.split(QUERIES), ks, vs, causal=True)[0]))


class Cache:
    """Three sequences with 12 slots each, in one of the three forms."""

    def __init__(self, device, form):
        self.table = numbers(
            device, {"pages": [[7, 2, 9], [0, 5, 3], [8, 1, 6]], "rows": [[3], [0], [2]]}.get(form, [[0], [1], [2]])
        )
        self.k, self.v = drawn(device, *[(10, 4, 2, 8) if form == "pages" else (4, 12, 2, 8)] * 2)
        self.options = {"pages": {"block_table": self.table}, "rows": {"cache_batch_idx": self.table[:, 0]}}.get(
            form, {}
        )

    def sequences(self, stored, starts, ends):
        return [stored[row].flatten(0, 1)[start:end] for row, start, end in zip(self.table, starts, ends, strict=True)]

    def after_writing(self, stored, new, lengths):
        stored, page = stored.clone(), stored.shape[1]
        for sequence, token in itertools.product(range(3), range(new.shape[1])):
            position = lengths[sequence] + token
            stored[self.table[sequence, position // page], position % page] = new[sequence, token]
        return stored


@pytest.fixture(params=["plain", "rows", "pages"])
def cache(device, request):
    return Cache(device, request.param)


@pytest.mark.parametrize("given", [None, 5, [12, 0, 7]])
def test_a_cache_is_read_up_to_its_lengths(device, cache, given):
    [q] = drawn(device, (3, 2, 4, 8))
    lengths = given if isinstance(given, list) else [given or 12] * 3
    cache_seqlens = numbers(device, given) if isinstance(given, list) else given
    found = flash_attn_with_kvcache(
        q, cache.k, cache.v, cache_seqlens=cache_seqlens, return_softmax_lse=True, num_splits=2, **cache.options
    )
    wanted = plain_batch(q, *(cache.sequences(stored, [0] * 3, lengths) for stored in (cache.k, cache.v)))
    assert_close(found, tuple(map(torch.stack, wanted)))


def rotated(tokens, angles, lengths, step, interleaved):
    """Each pair as a complex number, whose token is at position `length + step * index`."""
    pairs = angles.shape[1]
    x, y = (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)) if interleaved else (slice(pairs), slice(pairs, 2 * pairs))
    result = tokens.double()
    for sequence, index in itertools.product(range(3), range(tokens.shape[1])):
        token = result[sequence, index]
        turned = (
            torch.complex(token[:, x], token[:, y]) * (1j * angles[lengths[sequence] + step * index].double()).exp()
        )
        token[:, x], token[:, y] = turned.real, turned.imag
    return result


@pytest.mark.parametrize("options", SCORES[:3])
@pytest.mark.parametrize("interleaved", [None, True, False])
@pytest.mark.parametrize("pads", [None, [4, 0, 1]])
def test_new_tokens_are_written_in_place_and_attended_to(device, cache, options, interleaved, pads):
    q, k, v, angles = drawn(device, (3, 2, 4, 8), (3, 3, 2, 8), (3, 3, 2, 8), (12, 3))
    lengths = [9, 0, 3]
    more = {"cache_seqlens": numbers(device, lengths), "cache_leftpad": pads and numbers(device, pads)}
    wanted_q, wanted_k = q, k
    if interleaved is not None:
        more |= {"rotary_cos": angles.cos(), "rotary_sin": angles.sin(), "rotary_interleaved": interleaved}
        wanted_q = rotated(q, angles, lengths, 1 if options else 0, interleaved)
        wanted_k = rotated(k, angles, lengths, 1, interleaved)
    stored = [cache.after_writing(cache.k, wanted_k, lengths), cache.after_writing(cache.v, v, lengths)]

    out = flash_attn_with_kvcache(q, cache.k, cache.v, k.requires_grad_(), v, **more, **cache.options, **options)
    assert_close(cache.k, stored[0])
    assert torch.equal(cache.v, stored[1])
    seen = (cache.sequences(each, pads or [0] * 3, [12, 3, 6]) for each in stored)
    assert_close(out, torch.stack(plain_batch(wanted_q, *seen, **options)[0]))
    assert more["cache_seqlens"].tolist() == lengths
    assert not (out.requires_grad or cache.k.requires_grad)


def test_no_length_is_read_on_the_host():
    """A meta tensor has no values, so reading one would raise."""
    cache, (q, k, angles) = Cache("meta", "pages"), drawn("meta", (3, 2, 4, 8), (3, 2, 2, 8), (12, 4))
    lengths = numbers("meta", [1, 2, 3])
    out = flash_attn_with_kvcache(q, cache.k, cache.v, k, k, angles, angles, lengths, None, lengths, cache.table)
    assert out.shape == q.shape
    ends = numbers("meta", [0, 2, 4, 6])
    out = flash_attn_varlen_func(q.flatten(0, 1), cache.k, cache.v, ends, ends, 2, 2, **cache.options)
    assert out.shape == (6, 4, 8)


def test_training_compiles(device):
    def both(q, k, v, cu_q, cu_k):
        out, lse, _ = flash_attn_func(q[None], k[None], v[None], window_size=(4, -1), return_attn_probs=True)
        packed = flash_attn_varlen_func(q, k, v, cu_q, cu_k, 6, 7, causal=True, softcap=2.0)
        return out[0] + packed + lse[0].T[..., None]

    inputs = [each.requires_grad_() for each in drawn(device, (11, 4, 8), (13, 2, 8), (13, 2, 8))]
    compiled = torch.compile(both, fullgraph=True)
    assert_close(*(with_gradients(call(*inputs, *bounds(device)), inputs) for call in (compiled, both)))


def test_options_may_be_traced_as_symbols(device):
    q, k = drawn(device, (2, 5, 4, 8), (2, 9, 2, 8))
    compiled = torch.compile(flash_attn_func, fullgraph=True, dynamic=True, backend="aot_eager")
    for left, scale in ((2, 0.3), (3, 0.5)):
        options = {"window_size": (left, -1), "softmax_scale": scale}
        assert_close(compiled(q, k, k, **options), torch.stack(plain_batch(q, k, k, **options)[0]))


def test_the_stacked_forms_are_the_plain_ones(device):
    (qkv,) = drawn(device, (2, 5, 3, 2, 8))
    q, kv = qkv.requires_grad_()[:, :, 0], qkv[:, :, 1:]
    flat, ends = qkv.flatten(0, 1), numbers(device, [0, 5, 10])
    wanted = with_gradients(flash_attn_func(*qkv.unbind(2), 0.0, 0.3, causal=True), [qkv])
    for call, arguments in (
        (flash_attn.flash_attn_qkvpacked_func, [qkv]),
        (flash_attn.flash_attn_kvpacked_func, [q, kv]),
        (flash_attn.flash_attn_varlen_qkvpacked_func, [flat, ends, 5]),
        (flash_attn.flash_attn_varlen_kvpacked_func, [flat[:, 0], flat[:, 1:], ends, ends, 5, 5]),
    ):
        assert_close(with_gradients(call(*arguments, 0.0, 0.3, causal=True).view(q.shape), [qkv]), wanted)
    with pytest.raises(ValueError, match=r"qkv has shape \[2, 5, 2, 2, 8\], but it must have shape \[B, L, 3, H, d\]"):
        flash_attn.flash_attn_qkvpacked_func(kv)


def test_decoding_compiles_and_still_writes_the_cache(device, cache):
    q, k, v, angles = drawn(device, (3, 1, 4, 8), (3, 1, 2, 8), (3, 1, 2, 8), (12, 4))
    options = {"causal": True, "cache_leftpad": numbers(device, [1, 0, 2]), **cache.options}
    torch.compiler.reset()
    compiled = torch.compile(flash_attn_with_kvcache, fullgraph=True)
    # The second number is traced as a symbol.
    for lengths in (numbers(device, [11, 0, 4]),) if cache.options else (5, 6):
        results = []
        for call in (compiled, flash_attn_with_kvcache):
            stored = cache.k.clone(), cache.v.clone()
            results.append((call(q, *stored, k, v, angles.cos(), angles.sin(), lengths, **options), *stored))
        assert_close(*results)
        assert not torch.equal(results[0][1], cache.k)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"dropout_p": 0.1}, NotImplementedError, "dropout_p is 0.1"),
        ({"alibi_slopes": torch.ones(4)}, NotImplementedError, "alibi_slopes is a torch.Tensor"),
        ({"window_size": 3}, TypeError, "window_size is 3"),
        ({"window_size": (None, 1)}, TypeError, "-1 for no bound"),
        ({"causal": "top_left"}, TypeError, "causal is 'top_left', but it must be True or False"),
        ({"softmax_scale": "1"}, TypeError, "softmax_scale is '1', but it must be a number"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(options, error, cause):
    q, k = drawn("cpu", (11, 4, 8), (13, 2, 8))
    with pytest.raises(error, match=f"flash_attn_func: .*{cause}"):
        flash_attn_func(q[None], k[None], k[None], **options)
    with pytest.raises(error, match=f"flash_attn_varlen_func: .*{cause}"):
        flash_attn_varlen_func(q, k, k, *bounds("cpu"), 6, 7, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alibi_slopes": torch.ones(4)}, "alibi_slopes"),
        ({"v": None}, "v is None, but it must be a tensor"),
        ({"v": torch.ones(3, 2, 2, 8).half()}, "v has type torch.float16, but it must be torch.float32"),
        ({"k": torch.ones(3, 2, 1, 8)}, r"k has shape \[3, 2, 1, 8\], but it must have shape \[3, new, 2, 8\]"),
        ({"cache_seqlens": None}, "cache_seqlens is None"),
        ({"cache_seqlens": 11}, "cache_seqlens is 11, but the cache has room only for 0 to 10"),
        ({"cache_seqlens": torch.ones(3)}, "cache_seqlens has type torch.float32"),
        ({"cache_seqlens": torch.tensor([1, 11, 1])}, r"cache_seqlens\[1\] is 11, but the cache has room only"),
        ({"cache_seqlens": torch.tensor([1, -1, 1])}, r"cache_seqlens\[1\] is -1"),
        ({"block_table": torch.full((3, 3), 10)}, r"block_table\[0, 0\] is 10, but it must be one of the 10 pages"),
        ({"block_table": torch.tensor([[0, 1], [-1, 2], [3, 4]]), "cache_seqlens": 5}, r"block_table\[1, 0\] is -1"),
        ({"block_table": None, "cache_batch_idx": torch.tensor([0, 10, 1])}, r"cache_batch_idx\[1\] is 10, .* 10 rows"),
        ({"cache_seqlens": torch.tensor([1])}, r"cache_seqlens has shape \[1\], but it must have shape \[3\]"),
        ({"cache_seqlens": 1.0}, "cache_seqlens is 1.0, but it must be an integer or a tensor"),
        ({"cache_leftpad": torch.tensor([0, 4, 0])}, r"cache_leftpad\[1\] is 4, but .* 0 to the sequence's 3 keys"),
        ({"cache_leftpad": torch.tensor([0, 0, -2])}, r"cache_leftpad\[2\] is -2"),
        ({"q": torch.ones(3, 2, 4, 8).half()}, "k_cache has type torch.float32, but it must have q's type"),
        ({"q": torch.ones(3, 2, 4, 8).double()}, "q has type torch.float64"),
        ({"q": torch.ones(3, 2, 3, 8)}, "q has 3 heads, but it must have a positive multiple of k_cache's 2"),
        ({"q": torch.ones(3, 2, 4, 8).to_sparse()}, "q is a torch.sparse_coo tensor"),
        (dict.fromkeys("kv", torch.ones(3, 13, 2, 8)), "the cache has room for only 12 keys"),
        ({"softmax_scale": math.nan}, "softmax_scale is nan"),
        ({"softcap": -1.0}, "softcap is -1.0"),
        ({"window_size": tuple(torch.ones(2))}, "window_size is .* two integers"),
        ({"cache_batch_idx": torch.arange(3)}, "cache_batch_idx is given with block_table"),
        ({"rotary_cos": torch.ones(12, 4)}, "rotary_sin is None"),
        ({"rotary_cos": torch.ones(12, 5), "rotary_sin": torch.ones(12, 5)}, "at most 4 pairs"),
        ({"rotary_cos": torch.ones(2, 4), "rotary_sin": torch.ones(2, 4)}, "there are 2 rows in rotary_cos"),
        ({"rotary_cos": torch.ones(12, 4), "k": None, "v": None}, "they need the new k and v"),
    ],
)
def test_a_bad_call_leaves_the_cache_as_it_was(options, cause):
    cache, (q, k) = Cache("cpu", "pages"), drawn("cpu", (3, 2, 4, 8), (3, 2, 2, 8))
    before = cache.k.clone(), cache.v.clone()
    arguments = {"q": q, "k_cache": cache.k, "v_cache": cache.v, "k": k, "v": k, "cache_seqlens": 1, **cache.options}
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=f"flash_attn_with_kvcache: .*{cause}"):
        flash_attn_with_kvcache(**arguments | options)
    assert torch.equal(cache.k, before[0])
    assert torch.equal(cache.v, before[1])


def test_a_cache_that_is_only_read_has_its_numbers_checked():
    q, k = drawn("cpu", (2, 1, 4, 8), (4, 9, 2, 8))
    with pytest.raises(ValueError, match=r"cache_leftpad\[0\] is 20, but it must be from 0 to the sequence's 9 keys"):
        flash_attn_with_kvcache(q, k, k, cache_leftpad=numbers("cpu", [20, -2]))
    with pytest.raises(ValueError, match=r"cache_batch_idx\[1\] is 4, but it must be one of the 4 rows of k_cache"):
        flash_attn_with_kvcache(q, k, k, cache_batch_idx=numbers("cpu", [1, 4]))
    # The entries of a table that no key reaches may hold anything.
    flash_attn_with_kvcache(
        q, k, k, cache_seqlens=numbers("cpu", [9, 0]), block_table=numbers("cpu", [[3, -1], [7, 7]])
    )


def test_numbers_may_be_numpys_or_single_tensors(device):
    q, k = drawn(device, (2, 1, 4, 8), (2, 9, 2, 8))
    wanted = flash_attn_with_kvcache(q, k, k, cache_seqlens=3, causal=True, window_size=(1, 0), softmax_scale=0.5)
    options = {"causal": np.True_, "window_size": tuple(torch.tensor([1, 0])), "softmax_scale": np.float32(0.5)}
    assert torch.equal(flash_attn_with_kvcache(q, k, k, cache_seqlens=np.int64(3), **options), wanted)


PAGES = dict.fromkeys("kv", torch.ones(6, 4, 2, 8))


@pytest.mark.parametrize(
    ("of_q", "of_k", "changes", "message"),
    [
        ([5, 10], [9, 18], {}, "cu_seqlens_q[0] is 5, but it must be 0"),
        ([0, 5, 10], [3, 9, 18], {}, "cu_seqlens_k[0] is 3, but it must be 0"),
        ([], [], {}, "cu_seqlens_q is empty, but it must start with 0"),
        ([0, 5, 11], [0, 9, 18], {}, "cu_seqlens_q[2] is 11, but it must be at most the 10 tokens of q"),
        ([0, 5, 10], [0, 9, 8], {}, "cu_seqlens_k[2] is 8, but it must be at least the entry before it, 9"),
        ([0, 5, 10], [0, 18], {}, "cu_seqlens_k has shape [2], but it must have shape [3]"),
        ([0, 10], [0, 4], PAGES, "k has shape [6, 4, 2, 8], but it must have shape [tokens, Hkv, 8]"),
        ([0, 10], [0, 9], PAGES | {"block_table": torch.tensor([[0, 1]])}, "cu_seqlens_k gives sequence 0 9 keys"),
        (
            [0, 10],
            [0, 5],
            PAGES | {"block_table": torch.tensor([[0, 6]])},
            "block_table[0, 1] is 6, but it must be one",
        ),
    ],
)
def test_bad_packed_sequences_are_refused_by_name(of_q, of_k, changes, message):
    arguments = dict(zip("qkv", drawn("cpu", (10, 4, 8), (18, 2, 8), (18, 2, 8)), strict=True)) | changes
    with pytest.raises(ValueError, match=re.escape(f"flash_attn_varlen_func: {message}")):
        flash_attn_varlen_func(
            *map(arguments.pop, "qkv"), numbers("cpu", of_q), numbers("cpu", of_k), 10, 18, **arguments
        )
