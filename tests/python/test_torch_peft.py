"""PEFT's adapters on converted models."""

import copy
import warnings

import pytest

import estoc

torch = pytest.importorskip("torch")
peft = pytest.importorskip("peft")

from models import TOKENS, built, distance, logits  # noqa: E402

convert = estoc.torch.convert
both_types = pytest.mark.parametrize("weights", ["e4m3", "u4"])


def adapted(model, **settings):
    torch.manual_seed(1)
    return peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "target_modules": "all-linear"} | settings))


def trained(model):
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


@both_types
@pytest.mark.parametrize("targets", ["all-linear", ["q_proj", "up_proj"]])
def test_lora_trains_alike_before_or_after_converting(weights, targets, tmp_path):
    before = convert(adapted(built("llama"), target_modules=targets), weights=weights)
    after = adapted(convert(built("llama"), weights=weights), target_modules=targets)
    assert trained(after).keys() == trained(adapted(built("llama"), target_modules=targets)).keys()
    for model in (before, after):
        optimiser, losses = torch.optim.Adam(trained(model).values(), lr=0.01), []
        for _ in range(3):
            losses.append(model(TOKENS, labels=TOKENS).loss)
            optimiser.zero_grad()
            losses[-1].backward()
            optimiser.step()
        assert losses[2] < losses[1] < losses[0]
    torch.testing.assert_close(trained(after), trained(before), rtol=0, atol=0)

    after.save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(convert(built("llama"), weights=weights), tmp_path)
    assert torch.equal(logits(loaded), logits(after))
    assert torch.equal(logits(loaded.unload()), logits(convert(built("llama"), weights=weights, fuse=False)))


@pytest.mark.parametrize("compiled", [False, True])
def test_dora_reads_the_values_of_a_weight(compiled):
    torch.manual_seed(0)
    twin, x = torch.nn.Sequential(torch.nn.Linear(128, 16)), torch.randn(3, 128)
    model = convert(copy.deepcopy(twin), weights="s8")
    twin[0].weight.data = model[0].operand().dequantize()
    model, twin = (
        adapted(each, target_modules=["0"], use_dora=True, init_lora_weights=False) for each in (model, twin)
    )
    run = torch.compile(model, backend="aot_eager") if compiled else model
    assert distance(run(x).detach(), twin(x).detach()) < 1e-5


@both_types
@pytest.mark.parametrize(
    "write",
    [
        lambda model: adapted(model).merge_and_unload(),
        lambda model: adapted(model).merge_and_unload(safe_merge=True),
        lambda model: adapted(model, init_lora_weights="pissa"),
    ],
)
def test_a_write_to_a_quantised_weight_is_refused(weights, write):
    with pytest.raises(TypeError, match="that weight is quantised; do this to the wide model"):
        write(convert(built("llama"), weights=weights))


def test_a_model_without_adapters_stays_fused():
    model = convert(built("llama"))
    assert [name for name, _ in model.model.layers[0].mlp.named_children()] == ["gate_up", "down"]


def test_experts_that_have_adapters_stay_wide():
    targets, report = {"target_modules": ["q_proj"], "target_parameters": ["experts.down_proj"]}, {}
    model = adapted(built("mixtral"), init_lora_weights=False, **targets)
    with pytest.warns(UserWarning, match="its adapter may read it"):
        convert(model, experts=True, report=report)
    assert not any("experts" in name for name in report["replaced"])
    model(TOKENS, labels=TOKENS).loss.backward()
    assert all(parameter.grad.any() for parameter in trained(model).values())


@pytest.mark.parametrize(
    ("kind", "targets"),
    [("qwen3_moe", {}), ("gpt_oss", {"target_modules": [], "target_parameters": ["experts.down_proj"]})],
)
def test_lora_trains_wide_experts_on_estoc(kind, targets):
    assert estoc.transformers
    own, twin = (adapted(built(kind), init_lora_weights=False, **targets) for _ in range(2))
    own.set_experts_implementation("estoc")
    for model in (own, twin):
        model(TOKENS, labels=TOKENS).loss.backward()
    assert distance(logits(own), logits(twin)) < 1e-5
    gradients = {name: parameter.grad for name, parameter in trained(twin).items() if "experts" in name}
    assert gradients and all(distance(trained(own)[name].grad, grad) < 1e-4 for name, grad in gradients.items())


@pytest.mark.filterwarnings("ignore:convert. only")
@pytest.mark.parametrize(("weights", "name"), [("e4m3", "mlp"), ("u4", "down_proj")])
def test_a_quantised_module_to_save_gets_a_warning(weights, name):
    settings = {"target_modules": ["q_proj"], "modules_to_save": [name]}
    with pytest.warns(UserWarning, match="modules_to_save.* will not be trained; .* skip="):
        adapted(convert(built("llama"), weights=weights), **settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "PEFT's modules_to_save")
        model = adapted(convert(built("llama"), weights=weights, skip=("lm_head", name)), **settings)
        copy.deepcopy(model)
    assert any("down_proj" in each for each in trained(model))
