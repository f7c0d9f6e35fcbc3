"""What `save_pretrained` writes for a converted model, and what transformers and `convert` then load."""

import json
import re
import subprocess
import sys
from unittest import mock

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5")

from safetensors.torch import load_file  # noqa: E402

import estoc.transformers  # noqa: E402
import models  # noqa: E402

convert = estoc.torch.convert

pytestmark = pytest.mark.filterwarnings("ignore:convert. only")

SIZES = {"vocab_size": 99, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
KINDS = {
    "llama": ("CausalLM", {"intermediate_size": 256}),
    "gpt2": ("CausalLM", {}),
    "mixtral": ("CausalLM", {"intermediate_size": 128, "num_key_value_heads": 2, "num_local_experts": 2}),
    "bert": ("MaskedLM", {"intermediate_size": 128}),
    "distilbert": ("SequenceClassification", {"hidden_dim": 128}),
    "vit": ("ImageClassification", {"intermediate_size": 128, "image_size": 32}),
}


def built(kind, **sizes):
    task, own = KINDS[kind]
    config = transformers.AutoConfig.for_model(kind, **(SIZES | own | sizes))
    return getattr(transformers, f"AutoModelFor{task}").from_config(config).eval()


@torch.no_grad()
def logits(model):
    is_image = model.main_input_name == "pixel_values"
    return model(torch.arange(3072.0).sin().view(1, 3, 32, 32) if is_image else torch.arange(20)[None]).logits


@pytest.fixture
def on_the_cpu(monkeypatch):
    """Where transformers dequantises what it loads."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def described(folder):
    return json.loads((folder / "config.json").read_text()).get("quantization_config")


def reloaded(model, folder):
    return convert(type(model)(transformers.AutoConfig.from_pretrained(folder)).eval(), folder)


@pytest.mark.parametrize("kind", ["llama", "mixtral", "bert", "vit"])
def test_a_saved_model_loads_right(kind, tmp_path, on_the_cpu):
    built(kind).save_pretrained(tmp_path)
    model = convert(type(built(kind)).from_pretrained(tmp_path))  # A loaded model remembers how its keys were renamed.
    expected = logits(model)
    model.save_pretrained(tmp_path)
    assert not hasattr(model.config, "quantization_config")
    for same in (model, reloaded(model, tmp_path)):
        assert torch.equal(logits(same), expected)

    assert (logits(type(model).from_pretrained(tmp_path)) - expected).norm() < 0.15 * expected.norm()


@pytest.mark.parametrize(
    ("kind", "keywords", "left"),
    [
        ("llama", {"skip": ("lm_head", "up_proj"), "block": (64, 128)}, ["model.layers.0.mlp.up_proj", "lm_head"]),
        ("mixtral", {}, ["model.layers.0.mlp.experts", "lm_head"]),
        ("distilbert", {"skip": "classifier"}, ["^classifier$"]),  # The bare name would cover pre_classifier too.
    ],
)
def test_the_config_names_what_was_left(kind, keywords, left, tmp_path):
    convert(built(kind), **keywords).save_pretrained(tmp_path)
    assert described(tmp_path) == {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": list(keywords.get("block", (128, 128))),
        "modules_to_not_convert": left,
    }


def test_the_config_is_that_of_the_model_being_saved(tmp_path):
    model = built("llama")
    twin, trained = type(model)(model.config), convert(type(model)(model.config), trainable=True)
    convert(model.model.layers)
    model.lm_head = convert(model.lm_head, trainable=True)
    model.save_pretrained(tmp_path)
    assert described(tmp_path)["modules_to_not_convert"] == ["lm_head"]
    for wide in (twin, trained):
        wide.save_pretrained(tmp_path)
        assert described(tmp_path) is None


def in_two_blocks():
    model = built("llama")
    convert(model.model.layers[0].mlp, block=(1, 128))
    return convert(model)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: convert(built("gpt2")), "c_attn was a conv1d"),
        (lambda: convert(built("llama", hidden_size=192)), "would misread the partial blocks of"),
        (in_two_blocks, "it has blocks of both"),
    ],
)
def test_transformers_refuses_what_it_would_get_wrong(make, reason, tmp_path):
    model = make()
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=f"only estoc can load this model.*{reason}"):
        type(model).from_pretrained(tmp_path)
    assert torch.equal(logits(reloaded(model, tmp_path)), logits(model))


def loaded_here(folder, weights=None):
    return estoc.transformers.from_pretrained(transformers.AutoModelForCausalLM, folder, weights)


def saved_and_reloaded(model, folder):
    model.save_pretrained(folder)
    loaded, expected = loaded_here(folder), models.logits(model)
    assert torch.equal(models.logits(loaded), expected)
    # This is how Trainer resumes. A model that was loaded has signed codes where the converted one has unsigned ones.
    state = load_file(folder / "model.safetensors")
    for each in (model, loaded):
        before = {key: tensor.clone() for key, tensor in each.state_dict().items()}
        for tensor in each.state_dict().values():
            tensor.zero_()
        outcome = each.load_state_dict(state, strict=False)
        assert not outcome.unexpected_keys and set(outcome.missing_keys) <= each.all_tied_weights_keys.keys()
        torch.testing.assert_close(each.state_dict(), before, rtol=0, atol=0)


def mixed():
    model = models.built("llama", "estoc")
    convert(model.model.layers[0].mlp, weights="u4")
    convert(model, weights="s8", skip=("lm_head", "q_proj"), block=(1, 32))
    return convert(model, skip=("lm_head", "mlp", "[kvo]_proj"))


def fused_beside_narrow():
    model = models.built("llama", "estoc")
    convert(model.model.layers[0].mlp)
    return convert(model, weights="u4")


def converted(kind, weights, skip="lm_head", **sizes):
    return lambda: convert(models.built(kind, "estoc", **sizes), weights=weights, experts=True, skip=skip)


@pytest.mark.parametrize(
    ("make", "method"),
    [
        *((converted("llama", each, hidden_size=256), "compressed-tensors") for each in ("u4", "s4", "u8", "s8")),
        (converted("llama", "u4"), "compressed-tensors"),
        (converted("llama", "mxfp4"), "compressed-tensors"),
        (converted("llama", "nvfp4"), "compressed-tensors"),
        (mixed, "compressed-tensors"),
        (fused_beside_narrow, "compressed-tensors"),
        (converted("mixtral", "s4"), "compressed-tensors"),
        (converted("mixtral", "mxfp4"), "compressed-tensors"),
        (converted("mixtral", "e4m3"), "fp8"),
        (converted("qwen3_moe", "e4m3"), "fp8"),
        (converted("deepseek_v3", "e4m3", v_head_dim=16), "fp8"),
        (converted("gpt_oss", "mxfp4", ("lm_head", "self_attn")), "mxfp4"),
    ],
)
def test_transformers_loads_the_same_weights(make, method, tmp_path, on_the_cpu):
    saved_and_reloaded(make(), tmp_path)
    assert described(tmp_path)["quant_method"] == method
    options = {"quantization_config": transformers.CompressedTensorsConfig(dequantize=True)}
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, **options if method[0] == "c" else {})
    for name, expected in loaded_here(tmp_path, "f32").state_dict().items():
        # It may dequantise in bf16, where the scale and the product are each rounded.
        torch.testing.assert_close(theirs.state_dict()[name].float(), expected, rtol=2**-7, atol=0)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (converted("gpt2", "u4"), "c_attn was a Conv1D"),
        (converted("llama", "u4", hidden_size=192), "ends in a partial block"),
        (converted("mixtral", "u4"), "would misread the experts"),
        (converted("mixtral", "nvfp4"), "would misread the experts"),
        (converted("gpt_oss", "u4"), "is a stack of experts"),
        (converted("gpt_oss", "e4m3"), "is a stack of experts"),
    ],
)
def test_only_estoc_loads_the_rest(make, reason, tmp_path):
    saved_and_reloaded(make(), tmp_path)
    assert reason in json.dumps(described(tmp_path))
    with pytest.raises(ValueError, match=r"<only estoc"):
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path)


def test_tensors_have_the_names_of_the_models_checkpoints(tmp_path):
    converted("mixtral", "e4m3")().save_pretrained(tmp_path)
    assert "model.layers.0.block_sparse_moe.experts.2.w3.weight_scale_inv" in load_file(tmp_path / "model.safetensors")


@pytest.mark.parametrize(
    ("saved", "own", "lost"),
    [("s4", "u4", "$^"), ("s8", "s4", "$^"), ("nvfp4", "mxfp4", "$^"), ("u4", "u4", "shape"), ("s4", "s4", r"\.1\.w3")],
)
def test_a_file_of_another_type_or_a_part_of_one_loads_nothing(saved, own, lost, tmp_path):
    converted("mixtral", saved)().save_pretrained(tmp_path)
    state = {key: each for key, each in load_file(tmp_path / "model.safetensors").items() if not re.search(lost, key)}
    model = converted("mixtral", own, initializer_range=0.1)()
    expected = models.logits(model)
    with pytest.raises(RuntimeError, match=r"load_state_dict: .* must have all the tensors that save_pretrained"):
        model.load_state_dict(state, strict=False)
    assert torch.equal(models.logits(model), expected)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(("before", "after"), [("1GB", "30KB"), ("100KB", "1GB")])
def test_saving_replaces_all_of_an_old_checkpoint(before, after, tmp_path):
    models.built("llama").save_pretrained(tmp_path / "used", max_shard_size=before)
    others = {"tokenizer.json": b"{}", "model.fp16.safetensors": b"a variant"}
    for name, content in others.items():
        (tmp_path / "used" / name).write_bytes(content)
    model = loaded_here(tmp_path / "used", "u4")
    for name in ("used", "new"):
        model.save_pretrained(tmp_path / name, max_shard_size=after)
    assert contents(tmp_path / "used") == contents(tmp_path / "new") | others


def test_a_save_that_fails_leaves_the_folder_as_it_was(tmp_path):
    models.built("llama").save_pretrained(tmp_path / "used")
    model, before = loaded_here(tmp_path / "used", "e4m3"), contents(tmp_path / "used")
    model.generation_config.temperature = 0.5
    for name, expected in (("used", before), ("new", {})):
        with pytest.raises(ValueError, match="temperature"):
            model.save_pretrained(tmp_path / name)
        assert contents(tmp_path / name) == expected


def test_an_upload_that_fails_keeps_the_new_checkpoint(tmp_path, monkeypatch):
    models.built("llama").save_pretrained(tmp_path)
    model = loaded_here(tmp_path, "u4")
    monkeypatch.setattr("transformers.modeling_utils.hf_api", mock.Mock())
    monkeypatch.setattr("transformers.modeling_utils.create_and_tag_model_card", mock.Mock(side_effect=ConnectionError))
    with pytest.raises(ConnectionError):
        model.save_pretrained(tmp_path, push_to_hub=True)
    assert contents(tmp_path).keys() == {"config.json", "generation_config.json", "model.safetensors"}
    assert torch.equal(models.logits(loaded_here(tmp_path)), models.logits(model))


def test_a_trainable_conv1d_is_saved_as_it_was(tmp_path):
    wide = built("gpt2")
    expected = logits(wide)
    convert(wide, trainable=True).save_pretrained(tmp_path)
    assert torch.equal(logits(type(wide).from_pretrained(tmp_path)), expected)


def test_a_weight_that_no_format_holds_writes_nothing(tmp_path):
    model = built("llama")
    model.lm_head = estoc.torch.NarrowLinear.from_weight(estoc.quantize(model.lm_head.weight, (1, 64), "e2m1"))
    with pytest.raises(ValueError, match=r"lm_head is Scaled.*, but no format for narrow weights holds that"):
        model.save_pretrained(tmp_path)
    assert not any(tmp_path.iterdir())


WITHOUT_CONVERT = """
import sys, torch, estoc.torch

layer = estoc.torch.Linear(128, 99, bias=False)
assert "transformers" not in sys.modules
import transformers

model = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_pretrained(sys.argv[1]))
model.lm_head = layer
model.save_pretrained(sys.argv[1] + "/by hand")
"""
UNPICKLED = 'import sys, torch; torch.load(sys.argv[1] + "/model.pt", weights_only=False).save_pretrained(sys.argv[1])'


def test_a_process_that_never_converts_describes_the_layers_too(tmp_path):
    model = built("llama")
    model.config.save_pretrained(tmp_path)
    torch.save(convert(model), tmp_path / "model.pt")
    for program, folder in ((WITHOUT_CONVERT, tmp_path / "by hand"), (UNPICKLED, tmp_path)):
        subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
        assert described(folder)["quant_method"] == "fp8"
