"""Layers that share an input share a product, and give what they would give alone whatever their parent does."""

import copy
import io
import pickle
import weakref

import pytest

import estoc

torch = pytest.importorskip("torch")
layers, nn = estoc.torch, torch.nn
NAMES = "q_proj", "k_proj", "v_proj"


def together(self, x, other):
    return self.q_proj(x), self.k_proj(x), self.v_proj(x)


class Attention(nn.Module):
    def __init__(self, body, widths, biases):
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj = map(nn.Linear, [256] * 3, widths, biases)
        self.body = body

    def forward(self, x, other=None):
        return self.body(self, x, other)


def pair(device="cpu", body=together, widths=(256, 128, 72), biases=(True, False, True), seed=0, **keywords):
    """A model whose layers share their input, and its twin whose layers do not."""
    torch.manual_seed(seed)
    wide = Attention(body, widths, biases).to(device).eval()
    return [layers.convert(copy.deepcopy(wide), share_inputs=share, **keywords) for share in (True, False)]


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=2e-3, atol=2e-3)
    assert all(each.is_contiguous() for each in actual)


@pytest.fixture(autouse=True)
def without_gradients():
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def widths(monkeypatch):
    """Gives the width of each GEMM that a function runs."""
    seen, binding = [], estoc._ops.gemm.GEMM.binding
    real = binding.run

    def run(a, b, out, keywords):
        seen.append(out.shape[-1])
        real(a, b, out, keywords)

    def run_linear(x, weight, bias, block, out):
        seen.append(out.shape[-1])
        estoc._native.linear(x, weight, bias, block, out)

    monkeypatch.setattr(binding, "run", run)
    monkeypatch.setattr("estoc.torch._functional.run_gemm", run)
    monkeypatch.setattr("estoc.torch._eager.run_linear", run_linear)

    def of(function, *arguments):
        seen.clear()
        function(*arguments)
        return list(seen)

    return of


@pytest.fixture
def prepacking(monkeypatch):
    monkeypatch.setattr("estoc.torch._parts.prepacks_on", lambda device: device.type != "meta")


def compiled(model):
    return torch.compile(model, fullgraph=True, backend="aot_eager")


JOINED, APART = [456], [256, 128, 72]


@pytest.mark.parametrize("weights", ["e4m3", "u4", "s8", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("packs", [False, True])
def test_one_product_serves_all(device, weights, packs, widths, request):
    if packs:
        request.getfixturevalue("prepacking")
    shared, alone = pair(device, weights=weights)
    for shape in [(), (1, 1), (2, 5), (0,)]:
        x = torch.randn(*shape, 256, device=device)
        assert_same(shared(x), alone(x))
        assert (widths(shared, x), widths(alone, x)) == (JOINED, APART)


def crossing(self, x, other):
    return self.q_proj(x), self.k_proj(other), self.v_proj(x)


def writing(self, x, other):
    q, k = self.q_proj(x), self.k_proj(x)
    x[..., :7].mul_(3)
    return q, k, self.v_proj(x)


def repeating(self, x, other):
    return self.v_proj(x).zero_(), self.v_proj(x), self.k_proj(x).add_(1), self.k_proj(x), self.q_proj(x)


def changing_a_bias(self, x, other):
    q = self.q_proj(x)
    self.v_proj.bias.add_(1)
    return q, self.v_proj(x)


def casting(self, x, other):
    q = self.q_proj(x)
    with torch.autocast(x.device.type, torch.bfloat16):
        return q, self.k_proj(x)


@pytest.mark.parametrize("mode", ["eager", "compiled", "inference", "compiled inference"])
@pytest.mark.parametrize("body", [crossing, writing, repeating, changing_a_bias, casting])
def test_whatever_the_parent_does(device, body, mode):
    shared, alone = pair(device, body)
    model = compiled(shared) if "compiled" in mode else shared
    with torch.inference_mode("inference" in mode), torch.no_grad():
        for x, other in torch.randn(2, 2, 3, 256, device=device):
            assert_same(model(x.clone(), other), alone(x.clone(), other))


def test_a_write_to_one_result_leaves_the_others_usable_by_autograd(device):
    q, k, _ = pair(device)[0](torch.randn(1, 256, device=device))
    factor = torch.ones((), device=device, requires_grad=True)
    with torch.enable_grad():
        loss = (factor * q).sum()
        k.zero_()
        loss.backward()
    torch.testing.assert_close(factor.grad, q.sum())


def test_a_stamp_changes_with_a_tensor_its_values_and_its_memory():
    stamp, x = estoc._native.stamp, torch.ones(3)
    alias = x.detach()
    stamps = [stamp(None), stamp(alias), stamp(x), stamp(x.mul_(2))]
    x.data = x.clone()
    assert len({*stamps, stamp(x)}) == 5 and stamp(x, None) == stamp(x, None) != stamp(None, x)
    with torch.inference_mode():
        frozen = torch.ones(3)
    assert stamp(frozen) == stamp(frozen)


@pytest.mark.parametrize(("weights", "backend"), [("e4m3", "inductor"), ("u4", "aot_eager")])
def test_a_compiled_model_has_one_product(device, weights, backend, widths, prepacking):
    shared, alone = pair(device, weights=weights)
    model = torch.compile(shared, fullgraph=True, backend=backend, dynamic=True)
    for x in (torch.randn(2, 3, 256, device=device), torch.randn(4, 5, 256, device=device)):
        assert_same(model(x), alone(x))
        assert widths(model, x) == JOINED


def test_a_compiled_model_notices_a_write_and_keeps_its_weights_in_place(widths):
    graphs, model = [], pair(body=writing)[0]

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    assert sorted(widths(torch.compile(model, fullgraph=True, backend=backend), torch.randn(3, 256))) == [72, 456]
    # mode="reduce-overhead" would copy any other input before each replay.
    inputs = graphs[0].graph.find_nodes(op="placeholder")
    assert sum(not node.meta["tensor_dict"].get("_dynamo_static_input_type") for node in inputs) == 1


def test_a_graph_break_between_the_layers():
    def body(self, x, other):
        q = self.q_proj(x)
        torch._dynamo.graph_break()
        return q, self.k_proj(x.mul_(2)), self.v_proj(x)

    (shared, alone), x = pair(body=body), torch.randn(3, 256)
    assert_same(torch.compile(shared, backend="aot_eager")(x.clone()), alone(x))


def test_a_checkpointed_parent_compiles():
    (shared, alone), x = pair(), torch.randn(3, 256)
    assert_same(compiled(lambda x: torch.utils.checkpoint.checkpoint(shared, x, use_reentrant=False))(x), alone(x))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_has_the_separate_layers(strict):
    (shared, alone), x = pair(), torch.randn(3, 256)
    program = torch.export.export(shared, (x,), strict=strict)
    assert_same(program.module()(x), alone(x))
    assert not program.constants


@pytest.mark.parametrize("weights", ["e4m3", "u4"])
def test_a_cuda_graph_follows_its_input_and_its_weights(gpu, weights):
    (shared, _), (_, other) = (pair("cuda", weights=weights, seed=seed) for seed in (0, 1))
    x, graph = torch.randn(1, 256, device="cuda"), torch.cuda.CUDAGraph()
    shared(x)
    with torch.cuda.graph(graph):
        results = shared(x)
    shared.load_state_dict(other.state_dict())
    x.normal_()
    graph.replay()
    assert_same(results, other(x))


def test_hooks_see_and_change_their_own_layer(device, widths):
    models, x = pair(device), torch.randn(3, 256, device=device)
    for model in models:
        model.q_proj.register_forward_hook(lambda layer, arguments, y: y + arguments[0])
        model.v_proj.register_forward_pre_hook(lambda layer, arguments: layer.weight_scale_inv.mul_(2).sum() * x)
    assert_same(*(model(x) for model in models))
    assert widths(models[0], x) == [456, 72]


def test_gradients_and_training_use_the_separate_layers(device, widths):
    (shared, alone), x = pair(device), torch.randn(3, 256, device=device, requires_grad=True)
    with torch.enable_grad():
        assert_same(*(torch.autograd.grad(model(x)[2].sum(), (x, model.v_proj.bias)) for model in (shared, alone)))
    assert (widths(shared.train(), x), widths(shared.eval(), x), widths(shared.k_proj, x)) == (APART, JOINED, [128])


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_outlives_a_call_or_the_model(fails, without_collection):
    memory = []

    def body(self, x, other):
        memory.append(weakref.ref(self.q_proj(x).untyped_storage()))
        if fails:
            raise KeyError

    model, x = pair(body=body)[0], torch.randn(1, 256)
    with pytest.raises(KeyError) if fails else torch.no_grad():
        model(x)
    assert memory[0]() is None
    kept = [weakref.ref(each) for each in (model.k_proj, model.k_proj.weight, x)]
    del model, x
    assert fails or not any(each() is not None for each in kept)  # A traceback may hold the frames.


def test_a_layer_that_is_replaced_is_freed(widths):
    (shared, alone), x = pair(), torch.randn(3, 256)
    old = weakref.ref(shared.k_proj)
    shared.k_proj = alone.k_proj
    assert old() is None and widths(shared.eval(), x) == APART
    for model in (shared, compiled(shared), copy.deepcopy(shared)):
        assert_same(model(x), alone(x))


def reloaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("weights", ["e4m3", "u4", "nvfp4"])
def test_copies_moves_and_loads_stay_joined(device, weights, widths, prepacking):
    (shared, alone), (_, other) = (pair(device, weights=weights, seed=seed) for seed in (0, 1))
    x = torch.randn(3, 256, device=device)
    assert list(shared.state_dict()) == list(alone.state_dict())
    moved = copy.deepcopy(shared).to("meta").to_empty(device=device)
    moved.load_state_dict(shared.state_dict())
    for model in (
        copy.deepcopy(shared),
        reloaded(shared),
        moved,
        shared.train().cpu().double().float().to(device).eval(),
    ):
        assert_same(model(x), alone(x))
        assert widths(model, x) == JOINED
    assert_same([copy.deepcopy(shared.k_proj)(x)], [alone.k_proj(x)])

    joined = shared.q_proj._group().joined
    address = joined.b._stored.data.data_ptr()
    shared.load_state_dict(other.state_dict())
    assert joined.b._stored.data.data_ptr() == address
    assert_same(shared(x), other(x))
    shared.load_state_dict(alone.state_dict(), assign=True)
    assert_same(shared(x), alone(x))
    assert widths(shared, x) == JOINED


def test_the_joined_weight_takes_no_more_memory_and_saves_apart(tmp_path):
    files = pytest.importorskip("safetensors.torch")
    shared, alone = pair()
    assert shared.k_proj.weight.data_ptr() == shared.q_proj._group().joined.b.data.data_ptr() + 256 * 256
    files.save_model(shared, tmp_path / "model.safetensors")
    torch.testing.assert_close(files.load_file(tmp_path / "model.safetensors"), alone.state_dict(), rtol=0, atol=0)
    assert len(pickle.dumps(shared)) < 1.05 * len(pickle.dumps(alone))


@pytest.mark.parametrize("run", [lambda model: model, compiled])
def test_a_tensor_that_is_swapped_in_is_used(run):
    (shared, alone), x = pair(), torch.randn(3, 256)
    model = run(shared)
    model(x)
    for each in (shared, alone):
        each.k_proj.weight_scale_inv = each.k_proj.weight_scale_inv * 2
    assert_same(model(x), alone(x))


@pytest.mark.parametrize("keywords", [{"block": (64, 64)}, {"block": (1, 128)}, {"pow2": True}])
def test_other_blocks_and_scales(keywords, widths):
    (shared, alone), x = pair(**keywords), torch.randn(3, 256)
    assert_same(shared(x), alone(x))
    assert widths(shared, x) == JOINED


@pytest.mark.parametrize("keywords", [{"widths": (200, 128, 128)}, {"trainable": True}])
def test_layers_that_cannot_be_joined_run_alone(keywords, widths):
    report, x = {}, torch.randn(3, 256)
    shared, alone = pair(report=report, **keywords)
    assert_same(shared(x), alone(x))
    assert len(widths(shared, x)) == 3 and report["shared"] == []


@pytest.mark.parametrize("alike", [False, True])
def test_scattered_groups_must_be_alike(alike, widths):
    torch.manual_seed(0)
    x = torch.randn(3, 256)
    model = Attention(together, APART, [False] * 3).eval()
    for place, name in enumerate(NAMES):
        w = estoc.quantize(getattr(model, name).weight, dtype="u4")
        index = ((torch.arange(256) + (0 if alike else place)) % 2).int()
        w = estoc.Scaled(w.data, w.scales, w.block, dtype="u4", zeros=w.zeros, group_index=index)
        setattr(model, name, layers.NarrowLinear.from_weight(w))
    expected = model(x)
    assert_same(layers.convert(model, share_inputs=True)(x), expected)
    assert widths(model, x) == (JOINED if alike else APART)


def test_the_report_and_the_modules_that_are_passed_over():
    model = nn.ModuleDict({name: Attention(together, APART, [False] * 3) for name in ("own", "cross_attn")})
    report = {}
    for _ in range(2):
        layers.convert(model, skip="k_proj", share_inputs=True, report=report)
    assert report["shared"] == ["own.q_proj", "own.v_proj"] and len(model.own._forward_hooks) == 1
    with pytest.raises(TypeError, match="share_inputs is 'qkv', but it must be True or False"):
        layers.convert(model, share_inputs="qkv")


@pytest.mark.parametrize("adapted", ["never", "before", "after"])
def test_a_language_model(adapted, widths, tmp_path):
    transformers = pytest.importorskip("transformers")
    from models import TOKENS, built, logits

    def adapt(model):
        peft = pytest.importorskip("peft")
        torch.manual_seed(0)
        return peft.get_peft_model(model, peft.LoraConfig(target_modules=NAMES[::2], init_lora_weights=False)).eval()

    def loaded(share):
        if adapted == "before":
            return layers.convert(adapt(copy.deepcopy(wide)), share_inputs=share)
        keywords = {} if share else {"share_inputs": False}
        model = estoc.transformers.from_pretrained(transformers.AutoModelForCausalLM, tmp_path, "e4m3", **keywords)
        return adapt(model) if adapted == "after" else model

    wide = built("qwen2", num_key_value_heads=4)
    wide.save_pretrained(tmp_path)
    shared, alone = loaded(True), loaded(False)
    torch.testing.assert_close(logits(shared), logits(alone), rtol=0.02, atol=0.02)
    assert widths(shared, TOKENS)[0] == 384 and widths(alone, TOKENS)[0] == 128


@pytest.mark.parametrize("weights", ["e4m3", "s8"])
def test_layers_with_one_scale_for_each_row_are_joined(device, weights, widths):
    (shared, alone), x = pair(device, weights=weights, block=(1, 256)), torch.randn(3, 256, device=device)
    assert_same(shared(x), alone(x))
    assert widths(shared, x) == JOINED


@pytest.mark.parametrize("compiled", [False, True])
def test_biases_in_one_16_bit_type_under_autocast_to_the_other(device, compiled):
    shared, alone = (model.half() for model in pair(device))
    x = torch.randn(3, 256, device=device).half()
    with torch.autocast(device, torch.bfloat16):
        actual = (torch.compile(shared, fullgraph=True, backend="aot_eager") if compiled else shared)(x)
        torch.testing.assert_close(actual, alone(x))
