import contextlib
import copy
import warnings
import weakref

import pytest

import estoc

torch = pytest.importorskip("torch")
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
layers = estoc.torch
nn, silu = torch.nn, torch.nn.functional.silu
leaves_most = pytest.mark.filterwarnings("ignore:convert. (only|nothing)")


def rounded(x, block=(1, 128)):
    return estoc.quantize(x.flatten(0, -2), block).dequantize().reshape(x.shape).double()


def assert_product(actual, x, weight, bias=0):
    """The tensor core keeps about 14 bits of the largest term of an FP8 sum, and the result is then rounded."""
    expected = x @ weight.T + bias
    bound = 2**-11 * (x.abs() @ weight.abs().T) + torch.finfo(actual.dtype).eps * expected.abs()
    assert actual.shape == expected.shape
    assert ((actual - expected).abs() <= bound).all()


def assert_rows_near(actual, expected, share):
    assert ((actual - expected).norm(dim=-1) <= share * expected.norm(dim=-1)).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_linear_multiplies_the_quantised_values(device, dtype):
    wide = nn.Linear(320, 200, device=device, dtype=dtype)
    x = torch.randn(2, 9, 320, device=device, dtype=dtype)
    y = layers.Linear.from_weight(wide.weight, wide.bias)(x)
    assert y.dtype == dtype
    assert_product(y, rounded(x), rounded(wide.weight, (128, 128)), wide.bias)


@pytest.mark.parametrize("trainable", [False, True])
def test_gradients_pass_through_the_rounding(device, trainable):
    layer, x = layers.Linear(256, 48, device=device, trainable=trainable), torch.randn(3, 5, 256, device=device)
    grad = torch.randn(3, 5, 48, device=device)
    layer(x.requires_grad_()).backward(grad)
    weight = layer.weight if trainable else layer.operand().dequantize()
    torch.testing.assert_close(x.grad, grad @ weight)
    torch.testing.assert_close(layer.bias.grad, grad.sum((0, 1)))
    if trainable:
        torch.testing.assert_close(layer.weight.grad, grad.flatten(0, 1).T @ x.flatten(0, 1))


@pytest.mark.parametrize("kind", [layers.Linear, layers.NarrowLinear])
@pytest.mark.parametrize("shape", [(), (3,), (1, 3), (3, 2), (2, 0)])
@pytest.mark.parametrize("autocast", [False, True])
def test_an_eager_call_is_the_traced_one(device, kind, shape, autocast):
    """Only a traced call goes through the ops. The rows of x are not contiguous."""
    layer, x = kind(200, 24, device=device), torch.randn(*shape, 256, device=device, requires_grad=True)
    results = []
    for mode in (contextlib.nullcontext(), FlopCounterMode(display=False)):
        with mode, torch.autocast(device, torch.bfloat16, enabled=autocast):
            y = layer(x[..., :200])
        results.append([y, *torch.autograd.grad(y.square().sum(), (x, layer.bias))])
    torch.testing.assert_close(*results, rtol=0.01 * autocast, atol=0.05 if autocast else 1e-4)


def test_a_write_to_frozen_codes_spoils_a_backward_pass():
    layer = layers.Linear(128, 8)
    y = layer(torch.ones(128, requires_grad=True))
    layer.reset_parameters()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_under_autocast_are_products_in_its_type(device, compiled):
    # Rounding to bf16 turns each of these operands into 1. The sum of 257 is not a bf16, so it must stay in f32.
    x, weight = (torch.full((257, 128), 1 + 2**-10, device=device, requires_grad=True) for _ in range(2))

    def run(x, weight):
        with torch.autocast(device, torch.bfloat16):
            return layers.linear(x, weight)

    y = (torch.compile(run, fullgraph=True, backend="aot_eager") if compiled else run)(x, weight)
    for grad in torch.autograd.grad(y, (x, weight), torch.ones_like(y)):
        assert (grad.dtype, grad.unique().tolist()) == (torch.float32, [257])


@pytest.mark.parametrize("compiled", [False, True])
def test_backward_products_in_fp8(device, compiled):
    layer = layers.convert(nn.Linear(320, 200, device=device), trainable=True, backward="e4m3")
    x, grad = torch.randn(150, 320, device=device, requires_grad=True), torch.randn(150, 200, device=device)
    (torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer)(x).backward(grad)
    assert_product(x.grad, rounded(grad), rounded(layer.weight, (128, 128)).T)
    assert_product(layer.weight.grad, rounded(grad.T), rounded(x.T))
    assert not torch.autograd.grad(layer(x[:0]).sum(), layer.weight)[0].any()


@pytest.mark.parametrize("pow2", [False, True])
def test_eager_training_in_fp8_keeps_codes_and_has_the_traced_bits(device, pow2):
    layer = layers.Linear(320, 200, device=device, pow2=pow2, trainable=True, backward="e4m3")
    x, kept = torch.randn(2, 75, 320, device=device, requires_grad=True), []

    def results(y):
        return y, *torch.autograd.grad(y.square().sum(), (x, *layer.parameters()))

    with torch.autograd.graph.saved_tensors_hooks(lambda saved: kept.append(saved) or saved, lambda saved: saved):
        eager = layer(x)
    assert [each.dtype for each in kept if each.numel() == x.numel()] == [torch.float8_e4m3fn]
    traced = torch.compile(layer, fullgraph=True, backend="aot_eager")(x)
    assert all(map(torch.equal, results(eager), results(traced)))


def test_backward_products_in_fp8_refuse_a_second_derivative():
    layer, x = layers.Linear(128, 128, trainable=True, backward="e4m3"), torch.randn(4, 128, requires_grad=True)
    with pytest.raises(NotImplementedError, match="create_graph is True"):
        torch.autograd.grad(layer(x).sum(), x, create_graph=True)


@pytest.mark.parametrize("trainable", [False, True])
def test_a_layer_made_on_the_meta_device_is_reset_to_a_new_one(device, trainable):
    layer = layers.Linear(300, 200, device="meta", block=(1, 128), trainable=trainable)
    layer.reset_parameters()
    layer.to_empty(device=device)
    torch.manual_seed(1)
    layer.reset_parameters()
    torch.manual_seed(1)
    new, x = layers.Linear(300, 200, device=device, block=(1, 128), trainable=trainable), torch.ones(300, device=device)
    assert torch.equal(layer(x), new(x))


def test_casts_leave_the_weight_and_its_scales(device):
    layer = layers.Linear(256, 48)
    before = layer.operand().dequantize()
    layer.to(device, torch.bfloat16)
    assert (layer.weight.dtype, layer.bias.dtype) == (torch.float8_e4m3fn, torch.bfloat16)
    assert torch.equal(layer.operand().dequantize(), before.to(device))
    with torch.autocast(device, torch.float16):
        assert layer(torch.ones(0, 256, device=device)).dtype == torch.float16


def test_a_wide_state_dict_is_quantised_as_it_loads():
    wide, layer = nn.Linear(256, 48), layers.Linear(256, 48)
    layer.load_state_dict(wide.state_dict())
    assert torch.equal(layer.operand().dequantize().double(), rounded(wide.weight, (128, 128)))


def test_weights_that_are_mapped_from_a_file_may_be_misaligned():
    wide, x = nn.Linear(256, 48), torch.randn(3, 256)
    expected = layers.convert(copy.deepcopy(wide))(x)
    for parameter in wide.parameters():
        mapped = torch.frombuffer(bytearray(b"?" + parameter.detach().numpy().tobytes()), dtype=torch.float32, offset=1)
        parameter.data = mapped.view(parameter.shape)
    assert torch.equal(layers.convert(wide)(x), expected)


@torch.no_grad()
def test_a_call_keeps_no_buffer_of_the_layer(device):
    layer, x = layers.Linear(128, 64, bias=False, device=device), torch.randn(1, 128, device=device)
    first, old = layer(x), weakref.ref(layer.weight_scale_inv)
    layer._buffers["weight_scale_inv"] = 2 * layer.weight_scale_inv  # This is how accelerate offloads a buffer.
    assert old() is None and torch.equal(layer(x), 2 * first)


class MLP(nn.Module):
    def __init__(self, hidden=256, body=None):
        super().__init__()
        self.w1, self.w3, self.w2 = nn.Linear(128, hidden), nn.Linear(128, hidden), nn.Linear(hidden, 64)
        self.body = body or (lambda gate, up: up * silu(gate))

    def forward(self, x):
        return self.w2(self.body(self.w1(x), self.w3(x)))


def test_gated_mlp_is_two_products_with_fp8_between(device):
    wide, x = MLP().to(device), torch.randn(2, 7, 128, device=device)
    mlp = layers.convert(copy.deepcopy(wide))
    assert isinstance(mlp, layers.GatedMLP)
    gate, up = (rounded(x) @ rounded(layer.weight, (128, 128)).T + layer.bias for layer in (wide.w1, wide.w3))
    expected = rounded((silu(gate) * up).float()) @ rounded(wide.w2.weight, (128, 128)).T + wide.w2.bias
    with torch.no_grad():
        # The last bits of a sum may tip a few hidden values to the next FP8 code, which is 6 to 12% away.
        assert_rows_near(mlp(x), expected, 0.03)
    assert_rows_near(*(torch.autograd.grad(model(x.requires_grad_()).sum(), x)[0] for model in (mlp, wide)), 0.15)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(), (0,), (1, 1), (1, 5), (3, 1), (64,), (2, 3, 11)])
@torch.no_grad()
def test_an_eager_gated_mlp_has_the_bits_of_a_traced_one(device, shape, dtype):
    mlp = layers.convert(MLP(hidden=384).to(device, dtype))
    for x in (torch.randn(*shape, 128), torch.randn(*shape, 256)[..., ::2]):
        x = x.to(device, dtype)
        with FlopCounterMode(display=False):
            traced = mlp(x)
        torch.testing.assert_close(mlp(x), traced, rtol=0, atol=0)
    with torch.autocast(x.device.type, torch.float16):
        assert mlp(x).dtype == torch.float16
    with pytest.raises(ValueError, match=r"GatedMLP: x is \(.*127,?\) and the weight is \(768, 128\)"):
        mlp(x[..., 1:])


@pytest.mark.parametrize(
    "mlp",
    [
        lambda: MLP(hidden=192),
        lambda: MLP(body=lambda gate, up: torch.nn.functional.gelu(gate) * up),
        lambda: MLP(body=lambda gate, up: silu(gate) + up),
        lambda: MLP(body=lambda gate, up: silu(gate.clamp(max=7)) * up),
        lambda: MLP(body=lambda gate, up: silu(gate) * up if gate.shape[0] > 1 else up),
    ],
)
def test_other_mlps_are_not_fused(mlp):
    assert [type(layer) for layer in layers.convert(mlp()).children()] == [layers.Linear] * 3


@leaves_most
def test_what_convert_leaves():
    model = nn.ModuleDict({name: nn.Linear(8, 8) for name in ("kept", "kept_not", "hooked", "tied")})
    model.update({"again": model.kept_not, "embedding": nn.Embedding(8, 8)})
    model.tied.weight = model.embedding.weight
    model.hooked.register_forward_hook(lambda *_: None)
    layers.convert(model, skip="kept")
    assert [name for name in model if isinstance(model[name], layers.Linear)] == ["kept_not", "again"]


def test_convert_says_what_it_leaves_if_that_is_most():
    model = nn.ModuleList(nn.ModuleDict({"q": nn.Linear(8, 8, bias=False), "experts": nn.Module()}) for _ in range(2))
    for block in model:
        block.experts.up = nn.Parameter(torch.ones(3, 8, 8))
    model[1].q.register_forward_hook(lambda *_: None)
    with pytest.warns(UserWarning) as caught:
        layers.convert(model)
    assert [(one.filename, str(one.message)) for one in caught] == [
        (
            __file__,
            "convert: only 12.5% of the parameters are converted; the largest left are "
            "*.experts.up (75.0%, stacked experts are not linear layers), *.q.weight (12.5%, has hooks)",
        )
    ]


def headed(device="cpu"):
    return nn.ModuleDict({name: nn.Linear(8, 8, bias=False, device=device) for name in ("q", "k", "v", "lm_head")})


@pytest.mark.parametrize(
    ("device", "keywords", "message", "converted"),
    [
        ("cpu", {"skip": ("q",)}, r"skip is \('q',\), which replaces the default, so lm_head is", "k v lm_head"),
        ("cpu", {"skip": ("lm_head", "q_proj")}, "skip has 'q_proj', which matches no layer", "q k v"),
        ("cpu", {"skip": "*"}, "nothing is converted.*named by skip", ""),
        ("cpu", {"checkpoint": headed().state_dict()}, "nothing is converted.*no scales in the checkpoint", ""),
        ("meta", {}, "meta device have no values to quantise", "q k v"),
    ],
)
def test_convert_warns_of_surprises_before_it_changes_the_model(device, keywords, message, converted):
    model = headed(device)
    with warnings.catch_warnings(), pytest.raises(UserWarning, match=message):
        warnings.simplefilter("error")
        layers.convert(model, **keywords)
    assert {type(layer) for layer in model.values()} == {nn.Linear}
    with pytest.warns(UserWarning, match=message):
        layers.convert(model, **keywords)
    assert [name for name in model if isinstance(model[name], layers.Linear)] == converted.split()


@pytest.mark.filterwarnings("error")
def test_ordinary_conversions_are_quiet():
    layers.convert(layers.convert(MLP()))
    layers.convert(headed(), skip=())
    layers.convert(headed(), skip=("q", "lm_head"))
    layers.convert(headed("meta"), trainable=True)
    layers.convert(headed("meta"), layers.convert(headed()).state_dict())


class Adapted(nn.Module):
    """Has the members by which PEFT's layers are known."""

    adapter_layer_names = ("lora_A", "lora_B")

    def __init__(self, variants=()):
        super().__init__()
        self.base_layer, self.lora_variant = nn.Linear(128, 128).requires_grad_(False), dict.fromkeys(variants)
        self.lora_A = nn.ModuleDict({"default": nn.Linear(128, 4, bias=False)})
        self.lora_B = nn.ModuleDict({"default": nn.Linear(4, 128, bias=False)})

    def forward(self, x):
        return self.base_layer(x) + self.lora_B.default(self.lora_A.default(x))


@leaves_most
def test_adapters_go_on_training():
    model = nn.Sequential(Adapted(), Adapted(variants=["dora"]), Adapted())
    model.peft_config, model.prompt_encoder = {}, nn.Linear(128, 128)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    layers.convert(model)(torch.randn(3, 128)).sum().backward()
    assert all(parameter.grad is not None for parameter in trained)
    converted = [name for name, module in model.named_modules() if isinstance(module, layers.Linear)]
    assert converted == ["0.base_layer", "2.base_layer"]


@leaves_most
def test_pytorchs_encoder_calls_the_converted_layers():
    wide = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 2, 64, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 5, 32), torch.zeros(2, 5, dtype=torch.bool)
    expected = wide(x, src_key_padding_mask=padding)
    with torch.no_grad():
        assert_rows_near(layers.convert(wide)(x, src_key_padding_mask=padding), expected, 0.05)


def small_model(kind):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 99, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes, **({"intermediate_size": 256} if kind == "llama" else {}))
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize(("kind", "linears", "mlps"), [("llama", 6, 1), ("gpt2", 4, 0)])
@torch.no_grad()
def test_language_models(device, kind, linears, mlps):
    model, tokens = small_model(kind).to(device), torch.arange(20, device=device)[None]
    expected = model(tokens).logits
    kinds = [type(module) for module in layers.convert(model).modules()]
    assert (kinds.count(layers.Linear), kinds.count(layers.GatedMLP), kinds.count(nn.Linear)) == (linears, mlps, 1)
    assert_rows_near(model(tokens).logits, expected, 0.1)


@torch.no_grad()
def test_a_checkpoint_is_used_as_stored(device):
    source, tokens = layers.convert(small_model("llama").to(device)), torch.arange(20, device=device)[None]
    checkpoint = source.state_dict()
    assert checkpoint["model.layers.0.mlp.up_proj.weight_scale_inv"].shape == (2, 1)

    loaded = layers.convert(small_model("llama").to(device), checkpoint)
    query = loaded.model.layers[0].self_attn.q_proj
    assert query.weight.data_ptr() == checkpoint["model.layers.0.self_attn.q_proj.weight"].data_ptr()
    reloaded = layers.convert(small_model("llama").to(device))
    reloaded.load_state_dict(checkpoint)
    for model in (loaded, reloaded):
        assert torch.equal(model(tokens).logits, source(tokens).logits)


CODES = torch.randint(-3, 4, (200, 300), generator=torch.Generator().manual_seed(0)).to(torch.float8_e4m3fn)


@pytest.mark.parametrize(
    ("name", "scales"),
    [
        ("weight_scale_inv", torch.full((2, 3), 0.25, dtype=torch.bfloat16)),
        ("weight_scale_inv", torch.full((2, 3), 125, dtype=torch.uint8)),
        ("weight_scale", torch.full((200, 1), 0.25)),
        ("weight_scale", torch.tensor(0.25)),
    ],
)
def test_forms_of_scales_load_into_a_model_on_the_meta_device(name, scales):
    layer = layers.convert(nn.Linear(300, 200, device="meta"), {"weight": CODES, name: scales, "bias": torch.ones(200)})
    x = torch.randn(4, 300)
    assert_product(layer(x), rounded(x), CODES.double() / 4, 1)


def test_a_layer_that_holds_fp8_keeps_it():
    stored = nn.Linear(300, 200, bias=False)
    stored.weight, stored.weight_scale_inv = nn.Parameter(CODES, requires_grad=False), torch.full((2, 3), 0.25)
    assert torch.equal(layers.convert(stored).operand().dequantize(), CODES.float() / 4)


def test_a_bad_checkpoint_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Linear(300, 200), nn.Linear(300, 200))
    good = {"0.weight": CODES, "0.weight_scale_inv": torch.ones(2, 3), "1.weight": CODES}
    with pytest.raises(ValueError, match=r"1\.weight is FP8, but"):
        layers.convert(model, good)
    with pytest.raises(ValueError, match=r"scales of 1 are \(3, 2\), but a 200x300 weight in 128x128 blocks needs"):
        layers.convert(model, good | {"1.weight_scale_inv": torch.ones(3, 2)})
    assert [type(layer) for layer in model] == [nn.Linear] * 2
    with pytest.raises(ValueError, match=r"x is \(4, 7\) and the weight is \(200, 300\)"):
        layers.convert(model)(torch.ones(4, 7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("model.norm.weight"), "the checkpoint lacks model.norm.weight, but strict is set"),
        (lambda state: state.update(one=torch.ones(1), two=torch.ones(1)), "no place for one and 1 more"),
    ],
)
def test_a_checkpoint_must_match_the_model(change, message):
    checkpoint, model = layers.convert(small_model("llama")).state_dict(), small_model("llama")
    change(checkpoint)
    with pytest.raises(ValueError, match=message):
        layers.convert(model, checkpoint)
    assert not any(isinstance(module, layers.Linear) for module in model.modules())
    assert isinstance(layers.convert(model, checkpoint, strict=False).model.layers[0].mlp, layers.GatedMLP)


def test_a_checkpoint_holds_a_tied_weight_once():
    checkpoint = layers.convert(small_model("gpt2")).state_dict()
    del checkpoint["lm_head.weight"]
    assert torch.equal(
        layers.convert(small_model("gpt2"), checkpoint).lm_head.weight, checkpoint["transformer.wte.weight"]
    )


def test_buffers_that_would_stay_on_the_meta_device_are_named():
    checkpoint = layers.convert(small_model("llama")).state_dict()
    with torch.device("meta"):
        model = small_model("llama")
    with pytest.raises(ValueError, match=r"rotary_emb\.inv_freq.* would stay on the meta device"):
        layers.convert(model, checkpoint)


@leaves_most
def test_convert_loses_no_hook_and_thaws_no_weight():
    model = nn.Sequential(nn.Linear(300, 200, bias=False))
    model[0].forward = lambda x: 0 * x
    assert type(layers.convert(model)[0]) is nn.Linear
    with pytest.raises(ValueError, match="0 has hooks"):
        layers.convert(model, {"0.weight": CODES, "0.weight_scale": torch.tensor(1.0)})
    frozen = layers.convert(small_model("gpt2").requires_grad_(False), trainable=True)
    assert not any(parameter.requires_grad for parameter in frozen.parameters())


def test_fp8_loads_only_with_its_scales_and_into_its_own_type():
    state = {"weight": CODES, "weight_scale_inv": torch.ones(2, 3)}
    for trainable, bad in [
        (False, state | {"weight": CODES.to(torch.float8_e5m2)}),
        (False, {"weight": CODES}),
        (True, state),
    ]:
        with pytest.raises(RuntimeError, match="FP8 needs weight_scale_inv, and the layer's type"):
            layers.Linear(300, 200, trainable=trainable).load_state_dict(bad, strict=False)
    with pytest.raises(ValueError, match="weight is FP8, but"):
        layers.convert(layers.Linear(300, 200), {"weight": CODES, "weight_scale": torch.tensor(1.0)}, strict=False)


@torch.no_grad()
def test_t5_keeps_the_layers_whose_type_it_reads():
    transformers = pytest.importorskip("transformers")
    config = transformers.T5Config(vocab_size=99, d_model=128, d_ff=128, num_layers=1, num_heads=2)
    model, tokens = transformers.T5EncoderModel(config).eval(), torch.arange(20)[None]
    expected = model(tokens).last_hidden_state
    assert_rows_near(layers.convert(model)(tokens).last_hidden_state, expected, 0.1)


def converted_stack(device):
    return layers.convert(nn.Sequential(nn.Linear(64, 128), MLP()).to(device, torch.bfloat16))


@torch.no_grad()
def test_layers_compile_with_inductor(device):
    model, x = converted_stack(device), torch.randn(2, 7, 64, device=device, dtype=torch.bfloat16)
    assert torch.equal(torch.compile(model, fullgraph=True)(x), model(x))


def test_training_compiles(device):
    model, x = layers.Linear(64, 32, device=device, trainable=True), torch.randn(7, 64, device=device)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(run(x).square().sum(), model.weight) for run in (compiled, model)))


@torch.no_grad()
def test_layers_in_a_cuda_graph(gpu):
    model, x = converted_stack("cuda"), torch.zeros(5, 64, device="cuda", dtype=torch.bfloat16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert torch.equal(y, model(x))


@torch.no_grad()
def test_safetensors_saves_and_loads_a_gated_mlp(device, tmp_path):
    files = pytest.importorskip("safetensors.torch")
    saved, loaded = (layers.convert(MLP().to(device)) for _ in range(2))
    files.save_model(saved, tmp_path / "mlp.safetensors")
    files.load_model(loaded, tmp_path / "mlp.safetensors")
    x = torch.randn(3, 128, device=device)
    assert torch.equal(loaded(x), saved(x))
    unfused = layers.convert(MLP().to(device), fuse=False)
    files.load_model(unfused, tmp_path / "mlp.safetensors")
    assert torch.equal(unfused.w3.operand().dequantize(), saved.gate_up.operand().dequantize()[256:])


def test_the_state_dict_of_a_gated_mlp_shares_its_memory(tmp_path):
    mlp = layers.convert(MLP())
    state = mlp.state_dict()
    state["w3.bias"].fill_(7)
    assert (mlp.gate_up.bias == 7).tolist() == [False] * 256 + [True] * 256
    torch.save(state, tmp_path / "state.pt")
    for key, tensor in torch.load(tmp_path / "state.pt").items():
        assert torch.equal(tensor.float(), state[key].float())
    assert mlp.state_dict(keep_vars=True)["w1.bias"].requires_grad
    assert mlp.to("meta").state_dict()["w3.weight"].shape == (256, 128)
