"""Models whose attention is "estoc", against their eager selves."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.17")

import estoc.transformers  # noqa: E402
from models import TOKENS, built  # noqa: E402

KINDS = ["llama", "mistral", "gemma2", "gpt_oss", "deepseek_v3", "llama4_text"]
PADDINGS = {
    "none": torch.ones(2, 20, dtype=torch.long),
    "left": (torch.arange(20) >= torch.tensor([[0], [7]])).long(),
    "right": (torch.arange(20) < torch.tensor([[20], [11]])).long(),
}


def twins(kind, **settings):
    return built(kind, "estoc", **settings), built(kind, **settings)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.fixture
def calls(monkeypatch):
    """The keywords of each call of estoc's attention on a batch, unless it is eager and has only a scale."""
    seen, real = [], estoc.transformers._attention._attend

    def attend(q, k, v, keywords):
        seen.append(dict(keywords))
        return real(q, k, v, keywords)

    monkeypatch.setattr("estoc.transformers._attention._attend", attend)
    return seen


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("kind", KINDS)
def test_logits_and_gradients(kind, padding, calls):
    mask, results = PADDINGS[padding], []
    for model in twins(kind):
        logits = model(TOKENS, attention_mask=mask).logits[mask.bool()]
        logits.square().mean().backward()
        results.append([logits, *(each.grad for each in model.parameters() if each.grad is not None)])
    assert_close(*results)
    assert calls


@pytest.mark.parametrize(
    # transformers itself cannot generate for Llama 4 with a static cache.
    ("kind", "cache"),
    [*((kind, "dynamic") for kind in KINDS), *((kind, "static") for kind in KINDS[:-1])],
)
def test_generating_from_a_padded_batch(kind, cache):
    options = {"max_new_tokens": 4, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    options |= {"attention_mask": PADDINGS["left"], "cache_implementation": cache, "disable_compile": True}
    assert_close(*(model.generate(TOKENS, **options).logits for model in twins(kind)))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("kind", ["llama", "mistral"])
@torch.inference_mode()
def test_a_prompt_in_parts(kind, cache):
    own, twin = twins(kind)
    past = (
        transformers.StaticCache(own.config, 30) if cache == "static" else transformers.DynamicCache(config=own.config)
    )
    parts = [own(tokens, past_key_values=past).logits for tokens in TOKENS.split([3, 9, 1, 7], 1)]
    assert_close(torch.cat(parts, 1), twin(TOKENS).logits)


@torch.no_grad()
def test_a_window_and_padding_reach_the_kernel_as_a_band(calls):
    built("mistral", "estoc")(TOKENS, attention_mask=PADDINGS["left"])
    assert (calls[0]["causal"], calls[0]["window"], calls[0]["mask"].shape) == (True, (5, 0), (2, 1, 1, 20))


@torch.no_grad()
def test_a_mask_that_is_changed_is_applied_as_it_is():
    own, twin = twins("mistral")
    mask = transformers.masking_utils.create_sliding_window_causal_mask(own.config, torch.empty(1, 20, 1), None, None)
    mask[..., 0] = True
    added = torch.zeros(mask.shape).masked_fill(~mask, -torch.inf)
    assert_close(own(TOKENS[:1], attention_mask=mask).logits, twin(TOKENS[:1], attention_mask=added).logits)


@pytest.mark.parametrize("stated", [False, True])
@torch.no_grad()
def test_packed_sequences(stated):
    own, twin = twins("mistral")
    ends = torch.tensor([0, 20, 40], dtype=torch.int32)
    options = {"cu_seq_lens_q": ends, "cu_seq_lens_k": ends} if stated else {"use_cache": False}
    packed = own(TOKENS.view(1, 40), position_ids=torch.arange(40)[None] % 20, **options).logits
    assert_close(packed.view(2, 20, -1), twin(TOKENS).logits)


@pytest.mark.parametrize("learns", [False, True])
def test_an_encoder_and_decoder_with_position_biases(learns, calls):
    torch.manual_seed(0)
    config = transformers.T5Config(vocab_size=99, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    own, twin = (
        transformers.AutoModel.from_config(copy.deepcopy(config), attn_implementation=name).eval()
        for name in ("estoc", "eager")
    )
    own.load_state_dict(twin.state_dict())
    with torch.set_grad_enabled(learns):
        inputs = {"attention_mask": PADDINGS["right"], "decoder_input_ids": TOKENS[:, :7]}
        assert_close(*(model(TOKENS, **inputs).last_hidden_state for model in (own, twin)))
    assert learns or len(calls) == 3


@pytest.mark.parametrize("queries", [1, 5])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("options", [{}, {"softcap": 3.0}])
def test_an_eager_call_has_the_bits_of_one_that_autograd_sees(device, queries, causal, options):
    shapes = (2, 4, queries, 64), (2, 2, 9, 64), (2, 2, 9, 64)
    q, k, v = (torch.randn(shape, device=device, dtype=torch.bfloat16) for shape in shapes)
    forward = transformers.AttentionInterface()["estoc"]
    eager, seen = (
        forward(None, query, k, v, None, scaling=0.2, is_causal=causal, **options)[0]
        for query in (q, q.clone().requires_grad_())
    )
    assert eager.is_contiguous() and seen.requires_grad and torch.equal(eager, seen)
    with pytest.raises(ValueError, match="attention: k is 9x64"):
        forward(None, q, k[0, 0], v, None, scaling=0.2, **options)


def test_dropout_is_left_to_pytorch():
    results = [built("llama", name, attention_dropout=0.5).train()(TOKENS).logits for name in ("estoc", "sdpa")]
    assert torch.equal(*results)
    with pytest.raises(NotImplementedError, match=r"dropout is 0\.5, but not with a softcap, sinks"):
        built("gpt_oss", "estoc", attention_dropout=0.5).train()(TOKENS)


@pytest.mark.parametrize("padding", [None, "left"])
@torch.no_grad()
def test_it_compiles(padding):
    own, twin = twins("gemma2")
    mask, compiled = PADDINGS.get(padding), torch.compile(own, fullgraph=True, backend="aot_eager")
    assert_close(*(model(TOKENS, attention_mask=mask).logits[:, 7:] for model in (compiled, twin)))


def test_what_is_refused():
    with pytest.raises(ValueError, match='output_attentions is True, but only "eager"'):
        built("llama", "estoc")(TOKENS, output_attentions=True)
    config = transformers.BloomConfig(vocab_size=99, hidden_size=32, n_layer=1, n_head=2)
    with pytest.raises(ValueError, match="the model of a BloomConfig has attention of its own"):
        transformers.AutoModel.from_config(config, attn_implementation="estoc")(TOKENS)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_decoder_that_is_causal_only_by_its_mask_is_refused(compiles):
    config = transformers.BigBirdPegasusConfig(vocab_size=99, d_model=32, decoder_layers=1, decoder_ffn_dim=32)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="estoc").eval()
    with pytest.raises((ValueError, RuntimeError), match='BigBirdPegasusConfig supports only "eager" attention'):
        (torch.compile(model, backend="eager") if compiles else model)(TOKENS)
