"""`convert`'s report, its narrow layers and its experts."""

import copy
import io
import warnings
import weakref

import pytest

import estoc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.17")

from models import TOKENS, built, distance, logits  # noqa: E402

layers, nn = estoc.torch, torch.nn
convert = layers.convert
NARROW = ["u4", "s4", "u8", "s8", "mxfp4", "nvfp4"]


def rounded(weight, weights):
    return estoc.quantize(weight.detach(), (128, 128) if weights == "e4m3" else None, weights).dequantize()


def unpickled(module):
    torch.save(module, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def test_the_report():
    model, report = built("mixtral", tie_word_embeddings=True), {}
    sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
    with pytest.warns(UserWarning, match=r"experts\.gate_up_proj \(\d+\.\d%, stacked experts need experts=True\)"):
        convert(model, skip="o_proj", report=report)
    attention = "model.layers.0.self_attn"
    assert report["replaced"] == {f"{attention}.{each}_proj": "e4m3 in 128x128 blocks" for each in "qkv"}
    assert report["share"] == sum(sizes[f"{name}.weight"] for name in report["replaced"]) / sum(sizes.values())
    assert report["left"][f"{attention}.o_proj"] == "named by skip"
    assert report["left"]["lm_head"] == "tied to an embedding"
    assert report["left"]["model.embed_tokens"] == "Embedding is not a linear layer"

    with pytest.warns(UserWarning, match="q_proj is already converted"):
        convert(model, weights="u4", experts=True, report=report)
    assert report["replaced"] == dict.fromkeys(
        [f"{attention}.o_proj", "model.layers.0.mlp.experts"], "u4 in 1x128 blocks"
    )
    assert report["left"][f"{attention}.q_proj"] == "already converted"
    assert report["share"] == sum(size for name, size in sizes.items() if "_proj" in name) / sum(sizes.values())
    convert(built("llama"), report=report)
    assert report["fused"] == ["model.layers.0.mlp"]


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.typed, self.placed, self.guarded, self.compared = (nn.Linear(8, 8) for _ in range(5))
        self.inner = nn.ModuleDict({"deep": nn.Linear(8, 8)})

    @torch.no_grad()
    def forward(self, x, slowly=False):
        x = x.to(self.placed.weight.device).to(self.typed.weight.dtype)
        if slowly and self.compared.weight.dtype == x.dtype:
            self.reset_parameters()
            return x @ self.guarded.weight
        return self.looked_up(self.typed(x))

    def looked_up(self, x):
        return x @ self.table.weight.float().T + self.inner.deep.weight[0]

    def reset_parameters(self):
        self.placed.weight.zero_()


def decorated(method):
    return lambda self, x: method(self, x)


class Heir(Reader):
    @decorated
    def forward(self, x):
        return self.inherited(x)

    @property
    def inherited(self):
        return super().forward


@pytest.mark.parametrize("kind", [Reader, Heir])
def test_a_layer_whose_weight_the_model_reads_stays_wide(kind):
    model, x, report = kind(), torch.randn(3, 8), {}
    expected = model(x)
    with pytest.warns(UserWarning, match="table.weight .* reads its weight"):
        assert torch.equal(convert(model, report=report)(x), expected)
    assert report["left"] == dict.fromkeys(["table", "typed", "inner.deep"], f"{kind.__name__} reads its weight")
    convert(Reader(), trainable=True, report=report)
    assert not report["left"]


def test_a_checkpoint_that_quantises_a_weight_that_is_read_is_warned_of():
    stored = convert(nn.ModuleDict(dict(Reader().named_children()))).state_dict()
    with pytest.warns(UserWarning, match="the checkpoint has table quantised, but Reader reads its weight"):
        convert(Reader(), stored)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_traced_part_is_left():
    traced, report = torch.jit.trace(nn.Linear(8, 8), torch.randn(2, 8)), {}
    convert(nn.Sequential(traced, nn.Linear(8, 16)), report=report)
    assert report["left"] == {"0": "compiled by TorchScript"} and list(report["replaced"]) == ["1"]


def test_layers_are_freed_as_they_are_fused(without_collection):
    model = convert(built("llama"), fuse=False)
    gate = weakref.ref(model.model.layers[0].mlp.gate_proj.weight)
    assert gate() is not None
    assert isinstance(convert(model).model.layers[0].mlp, layers.GatedMLP) and gate() is None


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": "int4"}, "weights is 'int4', but it must be one of e4m3 u4"),
        ({"weights": "u4", "block": (128, 128)}, r"block is \(128, 128\), but for u4 it must be \(1, G\)"),
        ({"weights": "mxfp4", "block": (1, 64)}, r"block is \(1, 64\), but mxfp4 has blocks of \(1, 32\)"),
        ({"weights": "u4", "trainable": True}, "weights is 'u4', but with trainable"),
        ({"experts": True, "trainable": True}, "experts is True, but with trainable"),
        ({"experts": "u4"}, "experts is 'u4', but it must be True or False"),
        ({"weights": "u4", "checkpoint": {}}, "weights is 'u4', but a checkpoint is used as stored"),
        ({"backward": "e5m2", "trainable": True}, "backward is 'e5m2', but it must be None or"),
        ({"backward": "e4m3"}, "backward is 'e4m3', but that is only for weights that are trainable"),
        ({"report": []}, "report is .*, but it must be a dict"),
        ({"skip": None}, "skip is None, but it must be a pattern or a list of them"),
        ({"block": (0, 128)}, r"convert: block is \(0, 128\), but its extents must be positive"),
        ({"checkpoint": "u4"}, "checkpoint is 'u4', but there is no such file or folder; .* give weights='u4'"),
    ],
)
def test_bad_options_change_nothing(keywords, message):
    model = nn.Sequential(nn.Linear(128, 8))
    with pytest.raises((FileNotFoundError, TypeError, ValueError), match=message):
        convert(model, **keywords)
    assert type(model[0]) is nn.Linear


def test_a_state_dict_is_not_a_model():
    with pytest.raises(TypeError, match=r"model is a dict of 2 entries, .* convert\(model, state_dict\)"):
        convert(nn.Linear(8, 8).state_dict())


@pytest.mark.parametrize(
    ("weights", "keywords", "message"),
    [
        ("e4m3", {}, r"experts\.\d.* is FP8, but experts is False; give experts=True"),
        ("e4m3", {"trainable": True}, "trainable is True, but .*q_proj is stored in FP8"),
        ("u4", {}, r"holds packed codes, .* estoc\.transformers\.from_pretrained loads"),
    ],
)
def test_a_folder_that_does_not_suit_the_call_says_what_would(weights, keywords, message, tmp_path):
    convert(built("mixtral"), weights=weights, experts=True).save_pretrained(tmp_path)
    with pytest.raises((TypeError, ValueError), match=message):
        convert(built("mixtral"), tmp_path, **keywords)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"trainable": True}, "asks for e4m3 in 128x128 blocks, trainable, but 0 is already converted"),
        ({}, {"weights": "u4"}, "asks for u4 in 1x128 blocks, but 0 .* stays e4m3 in 128x128 blocks, and 1 more"),
        ({"trainable": True}, {}, "stays e4m3 in 128x128 blocks, trainable"),
        ({"trainable": True}, {"trainable": True, "backward": "e4m3"}, "asks for .*, backward='e4m3', but"),
        ({"weights": "u4"}, {"weights": "u4", "block": (1, 64)}, "asks for u4 in 1x64 blocks"),
        ({"weights": "u4", "block": (1, 64)}, {"weights": "u4"}, None),
        ({"weights": "u4"}, {"share_inputs": True}, None),
        ({"weights": "u4"}, {"skip": ("0", "1")}, None),
        ({"weights": "u4", "skip": "1"}, {}, None),
    ],
)
def test_converting_again_warns_if_it_cannot_do_as_asked(first, second, message):
    model = convert(nn.Sequential(nn.Linear(128, 128), nn.Linear(128, 8)), **first)
    with pytest.warns(UserWarning, match=message) if message else warnings.catch_warnings():
        if message is None:
            warnings.simplefilter("error")
        convert(model, **second)


@pytest.mark.parametrize("weights", NARROW)
def test_a_narrow_layer_is_its_dequantised_twin(device, weights):
    twin, x = nn.Linear(320, 40, device=device), torch.randn(2, 3, 320, device=device, requires_grad=True)
    layer = convert(copy.deepcopy(twin), weights=weights)
    assert type(layer) is layers.NarrowLinear
    twin.weight.data = rounded(twin.weight, weights)
    torch.testing.assert_close(layer(x), twin(x))
    torch.testing.assert_close(*(torch.autograd.grad(each(x).square().sum(), (x, each.bias)) for each in (layer, twin)))

    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager") if weights == "u4" else layer
    torch.testing.assert_close(*(torch.autograd.grad(each(x).sum(), x) for each in (compiled, twin)))

    before = layer.operand().dequantize()
    assert layer.bfloat16()(x.bfloat16()).dtype == torch.bfloat16
    assert torch.equal(layer.operand().dequantize(), before)
    with torch.autocast(device, torch.float16):
        assert layer(x).dtype == torch.float16


@pytest.mark.parametrize("weights", ["e4m3", "u4", "nvfp4"])
@pytest.mark.parametrize("kind", ["mixtral", "gpt_oss"])
def test_a_model_on_the_meta_device_is_filled_by_either_state_dict(kind, weights):
    wide = built(kind).model.layers[0]
    source = convert(copy.deepcopy(wide), weights=weights, experts=True)
    for state in (wide.state_dict(), source.state_dict()):
        with pytest.warns(UserWarning, match="meta device"):
            empty = convert(copy.deepcopy(wide).to("meta"), weights=weights, experts=True)
        empty.to_empty(device="cpu").load_state_dict(state)
        torch.testing.assert_close(empty.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_a_narrow_layer_is_reset_to_a_new_one():
    layer = layers.NarrowLinear(200, 24, device="meta", weights="s4", block=(1, 32)).to_empty(device="cpu")
    torch.manual_seed(1)
    layer.reset_parameters()
    torch.manual_seed(1)
    assert torch.equal(
        layer(torch.ones(200)), layers.NarrowLinear(200, 24, weights="s4", block=(1, 32))(torch.ones(200))
    )


@pytest.mark.parametrize(
    ("own", "other", "message"),
    [("s4", "u4", "but this s4 weight has"), ("s8", "s4", r"weight is torch\.uint8, but this s8 weight needs")],
)
def test_codes_of_another_type_are_not_loaded(own, other, message):
    with pytest.raises(RuntimeError, match=message):
        layers.NarrowLinear(128, 8, weights=own).load_state_dict(
            layers.NarrowLinear(128, 8, weights=other).state_dict()
        )


def test_the_keys_of_a_narrow_layer():
    state = layers.NarrowLinear(256, 8).state_dict()
    assert {key: (tensor.dtype, *tensor.shape) for key, tensor in state.items()} == {
        "weight": (torch.uint8, 8, 128),
        "weight_scale": (torch.float32, 8, 2),
        "weight_zero_point": (torch.uint8, 8, 2),
        "bias": (torch.float32, 8),
    }


@torch.no_grad()
def test_prepacked_codes_follow_the_layer(device, monkeypatch):
    monkeypatch.setattr("estoc.torch._parts.prepacks_on", lambda _: True)
    layer, other = (layers.NarrowLinear(256, 64, device=device, dtype=torch.bfloat16) for _ in range(2))
    x = torch.randn(3, 256, device=device, dtype=torch.bfloat16)
    first, second = (estoc.gemm(x, estoc.prepack(each.operand()).T, bias=each.bias) for each in (layer, other))
    assert not layer._packed
    address = layer.eval()._packed["weight"]._stored.data.data_ptr()
    assert layer.weight.is_cpu
    for same in (layer, unpickled(layer), copy.deepcopy(layer).cpu().to(device)):
        assert same._packed and torch.equal(same(x), first)
    layer.load_state_dict(other.state_dict())
    assert torch.equal(layer(x), second)
    assert layer._packed["weight"]._stored.data.data_ptr() == address
    assert torch.equal(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), second)
    assert torch.equal(layer.train()(x), other(x)) and not layer._packed


def gated_otherwise(module):
    module.act_fn = nn.Tanh()


def ungated(module):
    module.has_gate, module.act_fn = False, nn.Tanh()
    module.up_proj = nn.Parameter(module._parameters.pop("gate_up_proj")[:, :128].clone())


@pytest.mark.parametrize("weights", [None, "e4m3", "u4", "mxfp4", "nvfp4"])
@pytest.mark.parametrize(
    ("kind", "change"),
    [("mixtral", None), ("mixtral", gated_otherwise), ("mixtral", ungated), ("gpt_oss", None)],
)
def test_experts_are_their_dequantised_twins(device, kind, change, weights):
    """With no `weights` they stay wide, and run through transformers' registry."""
    twin = built(kind).model.layers[0].mlp.experts.to(device)
    twin.config._experts_implementation = "batched_mm"
    if change:
        change(twin)
    own = copy.deepcopy(twin)
    if weights is None:
        assert estoc.transformers
        own.config._experts_implementation = "estoc"
    else:
        own = convert(own, weights=weights, experts=True)
        for name, parameter in twin.named_parameters():
            for expert in parameter.data if parameter.ndim == 3 else ():
                apart = kind == "mixtral" and name == "gate_up_proj"
                for matrix in (expert.T if kind == "gpt_oss" else expert).chunk(1 + apart):
                    matrix.copy_(rounded(matrix, weights))

    x, shares = (torch.randn(9, width, device=device, requires_grad=True) for width in (128, 2))
    ids, grad = torch.randint(3, (9, 2), device=device), torch.randn_like(x)
    results = [each(x, ids, shares) for each in (own, twin)]
    # FP8 rounds the inputs of both products, each by up to a sixteenth. Any other type changes only the order of sums.
    bound = 2**-4 if weights == "e4m3" else 1e-5
    assert distance(*(each.detach() for each in results)) < bound
    for pair in zip(*(torch.autograd.grad(y, (x, shares), grad) for y in results), strict=True):
        assert distance(*pair) < bound


@pytest.mark.parametrize("weights", ["e4m3", "u4"])
@torch.no_grad()
def test_a_converted_model_compiles_and_pickles(weights):
    model = convert(built("qwen3_moe"), weights=weights, experts=True)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(TOKENS).logits, logits(model))
    assert torch.equal(logits(unpickled(model)), logits(model))
