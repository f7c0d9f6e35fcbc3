"""What `save_pretrained` writes for a converted model, and what transformers and `convert` then load."""

import json

import pytest

import estoc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5")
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


def described(folder):
    return json.loads((folder / "config.json").read_text()).get("quantization_config")


def reloaded(model, folder):
    return convert(type(model)(transformers.AutoConfig.from_pretrained(folder)).eval(), folder)


@pytest.mark.parametrize("kind", ["llama", "mixtral", "bert", "vit"])
def test_a_saved_model_loads_right(kind, tmp_path, monkeypatch):
    built(kind).save_pretrained(tmp_path)
    model = convert(type(built(kind)).from_pretrained(tmp_path))  # A loaded model remembers how its keys were renamed.
    expected = logits(model)
    model.save_pretrained(tmp_path)
    assert not hasattr(model.config, "quantization_config")
    for same in (model, reloaded(model, tmp_path)):
        assert torch.equal(logits(same), expected)

    # transformers asks for accelerate, but does not use it to dequantise on the CPU.
    monkeypatch.setattr("transformers.quantizers.quantizer_finegrained_fp8.is_accelerate_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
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
