"""`estoc.transformers.from_pretrained`, on checkpoints that are packed here and have a dequantised twin."""

import json
import re
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.17")

from safetensors.torch import load_file, save_file  # noqa: E402

import estoc.transformers  # noqa: E402
from models import TOKENS, built, distance, logits  # noqa: E402
from narrow import E2M1, paired  # noqa: E402
from packing import AWQ, GPTQ, NVFP4, Integers, compressed, scheme  # noqa: E402

Auto, convert = transformers.AutoModelForCausalLM, estoc.torch.convert
FP8 = torch.float8_e4m3fn


def load(folder, *arguments, **keywords):
    return estoc.transformers.from_pretrained(Auto, folder, *arguments, **keywords)


def integers(form, scattered=False):
    def pack(shape):
        layer = Integers(shape, scattered=scattered)
        layer.codes = torch.randint(16, shape, dtype=torch.uint8).numpy()
        layer.scales /= 64
        return {name: torch.tensor(part.copy()) for name, part in form(layer).items()}, torch.tensor(layer.values())

    return pack


def fp8(block, name):
    def pack(shape):
        rows, columns = (torch.arange(size) // extent for size, extent in zip(shape, block, strict=True))
        codes, scales = torch.randn(shape).to(FP8), (1 + torch.rand(rows[-1] + 1, columns[-1] + 1)) / 16
        return {"weight": codes, name: scales}, codes.float() * scales[rows][:, columns]

    return pack


def fp4_codes(shape):
    codes = torch.randint(16, shape, dtype=torch.uint8).numpy()
    return torch.tensor(paired(codes)), torch.tensor(E2M1[codes])


def nvfp4(shape):
    (codes, values), scales = fp4_codes(shape), (1 + torch.rand(shape[0], shape[1] // 16)).to(FP8)
    factor = 2.0 ** -torch.randint(5, 8, ())
    tensors = {"weight": codes, "weight_scale": scales, "weight_scale_2": factor}
    return tensors, values * scales.float().repeat_interleave(16, -1) * factor


FORMATS = {
    "fp8": (fp8((128, 128), "weight_scale_inv"), {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    "fp8 rows": (
        fp8((1, 1000), "weight_scale"),
        compressed("float-quantized", {"type": "float", "num_bits": 8, "strategy": "channel"}),
    ),
    "fp8 tensors": (fp8((1000, 1000), "weight_scale"), {"quant_method": "fp8"}),
    "gptq": (integers(Integers.gptq, scattered=True), GPTQ | {"desc_act": True}),
    "awq": (integers(Integers.awq), AWQ),
    "compressed": (integers(Integers.packed), compressed("pack-quantized", scheme())),
    "nvfp4": (nvfp4, NVFP4),
}


def write(folder, tensors, config, description):
    """In three shards, among which the parts of a layer are scattered."""
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps(config | ({"quantization_config": description} if description else {}))
    )
    files = {name: f"part-{place % 3}.safetensors" for place, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: tensors[name].contiguous() for name in files if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    return folder


def checkpoint(kind, form, folder):
    """The tensors and the config of a quantised checkpoint, with the names of the hub's, and its twin."""
    built(kind).save_pretrained(folder)
    config, wide, tensors = (
        json.loads((folder / "config.json").read_text()),
        load_file(folder / "model.safetensors"),
        {},
    )
    for name, tensor in wide.items():
        if form == "mxfp4" and name.endswith("_proj"):
            count, depth, rows = tensor.shape
            (codes, values), scales = (
                fp4_codes((count, rows, depth)),
                torch.randint(120, 124, (count, rows, depth // 32)),
            )
            tensors |= {f"{name}_blocks": codes.view(count, rows, -1, 16), f"{name}_scales": scales.to(torch.uint8)}
            wide[name] = (values * 2.0 ** (scales - 127).repeat_interleave(32, -1)).mT
        elif form != "mxfp4" and re.search(r"(_proj\w*|\.w\d)\.weight$", name):
            parts, wide[name] = FORMATS[form][0](tuple(tensor.shape))
            tensors |= {name.removesuffix("weight") + member: part for member, part in parts.items()}
        else:
            tensors[name] = tensor
    return (
        tensors,
        config,
        Auto.from_pretrained(write(folder / "twin", wide, config, None), attn_implementation="eager"),
    )


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        *(("qwen3_moe", form) for form in FORMATS),
        *(("deepseek_v3", form) for form in ("fp8", "awq", "nvfp4")),
        ("mixtral", "gptq"),
        ("gpt_oss", "mxfp4"),
    ],
)
def test_a_quantised_checkpoint_agrees_with_its_twin(kind, form, tmp_path):
    tensors, config, twin = checkpoint(kind, form, tmp_path)
    description = FORMATS[form][1] if form in FORMATS else {"quant_method": "mxfp4"}
    folder, report = write(tmp_path / "stored", tensors, config, description), {}
    model = load(folder, report=report)
    assert (model.config._attn_implementation, model.training) == ("estoc", False)
    assert any(name.endswith(".experts") for name in report["replaced"])
    assert not any(parameter.ndim == 3 for parameter in model.parameters())
    # FP8 rounds the input of each layer, and that may tip a token to another expert. No other format rounds anything.
    errors = (logits(model) - logits(twin)).norm(dim=-1) / logits(twin).norm(dim=-1)
    assert errors.median() < 0.15 if form.startswith("fp8") else errors.max() < 1e-4
    torch.testing.assert_close(load(folder, "f32").state_dict(), twin.state_dict(), rtol=0, atol=0)

    model.save_pretrained(tmp_path / "again")
    torch.testing.assert_close(load(tmp_path / "again", "f32").state_dict(), twin.state_dict(), rtol=0, atol=0)
    expected = logits(model)
    model.load_state_dict(load_file(tmp_path / "again" / "model.safetensors"))
    assert torch.equal(logits(model), expected)


def test_convert_takes_a_checkpoints_names_and_its_experts(tmp_path):
    tensors, config, _ = checkpoint("mixtral", "fp8", tmp_path)
    assert "model.layers.0.block_sparse_moe.experts.2.w3.weight_scale_inv" in tensors
    folder = write(tmp_path / "stored", tensors, config, FORMATS["fp8"][1])
    assert torch.equal(logits(convert(built("mixtral", "estoc"), folder, experts=True)), logits(load(folder)))


@pytest.mark.parametrize("weights", ["e4m3", "u4", "nvfp4"])
@pytest.mark.parametrize("kind", ["qwen3_moe", "gpt_oss", "gpt2"])
def test_quantising_while_loading_is_converting(device, kind, weights, tmp_path):
    built(kind).save_pretrained(tmp_path, max_shard_size="200KB")
    reports = {}, {}
    model = load(tmp_path, weights, device_map=device, report=reports[0])
    options = {"weights": weights, "experts": True, "share_inputs": True}
    converted = convert(built(kind, "estoc").to(device), report=reports[1], **options)
    assert torch.equal(logits(model), logits(converted))
    assert reports[0] == reports[1]


def test_requantising_leaves_what_is_skipped_as_it_is_stored(tmp_path):
    tensors, config, twin = checkpoint("llama", "awq", tmp_path)
    model = load(write(tmp_path / "stored", tensors, config, AWQ), "e4m3", skip=("lm_head", "q_proj"))
    own, wide = model.model.layers[0].self_attn, twin.model.layers[0].self_attn
    assert torch.equal(own.q_proj.operand().dequantize(), wide.q_proj.weight)
    assert torch.equal(own.k_proj.operand().dequantize(), convert(wide.k_proj).operand().dequantize())


def test_a_wide_model_runs_on_the_registries(tmp_path):
    twin = built("qwen3_moe", tie_word_embeddings=True)
    twin.generation_config.max_new_tokens = 3
    twin.save_pretrained(tmp_path)
    model = load(tmp_path)
    assert (model.config._attn_implementation, model.config._experts_implementation) == ("estoc", "estoc")
    assert distance(logits(model), logits(twin)) < 1e-5
    assert torch.equal(model.generate(TOKENS), twin.generate(TOKENS))
    other = estoc.transformers.from_pretrained(
        transformers.Qwen3MoeModel, tmp_path, "u4", dtype="bfloat16", attn_implementation="sdpa", rms_norm_eps=0.5
    )
    assert (other.dtype, other.config._attn_implementation, other.norm.variance_epsilon) == (
        torch.bfloat16,
        "sdpa",
        0.5,
    )
    assert isinstance(other.layers[0].self_attn.q_proj, estoc.torch.NarrowLinear)


def test_the_keywords_of_usual_scripts(tmp_path):
    convert(built("llama"), weights="u4").save_pretrained(tmp_path)
    config = transformers.AutoConfig.from_pretrained(tmp_path, rms_norm_eps=0.5)
    usual = {"use_safetensors": True, "low_cpu_mem_usage": True, "device_map": {"": "cpu"}}
    model = load(tmp_path, config=config, **usual)
    assert torch.equal(logits(model), logits(load(tmp_path, config=tmp_path, rms_norm_eps=0.5)))
    assert config.quantization_config and config._attn_implementation is None

    # This config does not describe the checkpoint, whose own then does.
    model = load(tmp_path, config=built("llama", "sdpa").config, rms_norm_eps=0.25)
    assert (model.config._attn_implementation, model.model.norm.variance_epsilon) == ("sdpa", 0.25)
    assert isinstance(model.model.layers[0].mlp.up_proj, estoc.torch.NarrowLinear)


def test_a_new_head_stays_wide(tmp_path):
    built("llama").save_pretrained(tmp_path)
    report, kind = {}, transformers.AutoModelForSequenceClassification
    model = estoc.transformers.from_pretrained(kind, tmp_path, "u4", num_labels=3, report=report)
    assert report["left"]["score"] == "not in the checkpoint" and len(report["replaced"]) == 7
    model(TOKENS, labels=torch.tensor([0, 2])).loss.backward()
    assert model.score.weight.grad.any()


def test_a_model_with_attention_of_its_own_keeps_it(tmp_path):
    twin = built("bloom")
    twin.save_pretrained(tmp_path)
    assert torch.equal(logits(load(tmp_path, "s8")), logits(convert(twin, weights="s8")))


def test_autogptqs_own_config_and_biases(tmp_path):
    tensors, config, twin = checkpoint("llama", "gptq", tmp_path)
    folder = write(tmp_path / "stored", tensors | {"model.layers.0.mlp.up_proj.bias": torch.zeros(128)}, config, None)
    (folder / "quantize_config.json").write_text('{"bits": 4, "group_size": 32, "desc_act": true}')
    assert distance(logits(load(folder)), logits(twin)) < 1e-4


def test_a_quantised_embedding_is_dequantised(tmp_path):
    tensors, config, _ = checkpoint("llama", "fp8", tmp_path)
    parts, values = FORMATS["fp8"][0]((99, 128))
    tensors |= {f"model.embed_tokens.{member}": part for member, part in parts.items()}
    model = load(write(tmp_path / "stored", tensors, config, FORMATS["fp8"][1]))
    assert torch.equal(model.model.embed_tokens.weight, values)


def without(pattern):
    return lambda tensors: {name: tensor for name, tensor in tensors.items() if not re.search(pattern, name)}


def adding(name, *shape):
    return lambda tensors: tensors | {f"model.layers.0.{name}": torch.ones(shape)}


@pytest.mark.parametrize(
    ("change", "description", "message"),
    [
        (without(r"experts\.7\.up_proj"), AWQ, "lacks a matrix of expert 7, but .*gate_up_proj has 11 experts"),
        (without("q_proj.qzeros"), AWQ, r"q_proj\.weight: qzeros is missing"),
        (without("k_proj"), AWQ, r"lacks .*k_proj\.weight, or has it in a format that is not known"),
        (adding("self_attn.q_proj.bias", 128), AWQ, r"has .*q_proj\.bias, but the model's layer has no bias"),
        (adding("mlp.gate.weight_scale", 1), AWQ, "but the weight that it scales is not quantised"),
        (dict, {"quant_method": "hqq"}, "quant_method is hqq, but it must be one of"),
        (dict, AWQ | {"transform_config": {"config_groups": {"u": {}}}}, "has a transform_config"),
        (dict, None, "there is no quantization config"),
    ],
)
def test_a_bad_checkpoint_is_refused(change, description, message, tmp_path):
    tensors, config, _ = checkpoint("qwen3_moe", "awq", tmp_path)
    with pytest.raises(ValueError, match=f"from_pretrained: .*{message}"):
        load(write(tmp_path / "stored", change(tensors), config, description))


def test_bad_arguments_and_files_are_refused(tmp_path):
    built("llama").save_pretrained(tmp_path, max_shard_size="300KB")
    for keywords, message in [
        ({"weights": "int4"}, "weights is 'int4', but it must be None or one of"),
        ({"block": (1, 64)}, r"block is \(1, 64\), but weights is None"),
        ({"device_map": "auto"}, "device_map is 'auto', but it must be one device"),
        ({"device_map": {"model": "cpu", "lm_head": "meta"}}, "device_map is .*, but it must be one device"),
        ({"weights": "e4m3", "block": (0, 128)}, r"block is \(0, 128\), but its extents must be positive"),
        ({"weights": "u4", "skip": None}, "skip is None, but it must be a pattern"),
        ({"use_safetensors": False}, "use_safetensors is False, but only"),
        ({"config": {}}, "config is {}, but it must be a config of transformers"),
        ({"config": transformers.LlamaConfig(), "wieghts": "u4"}, "there is no keyword wieghts"),
        ({"dtype": torch.int8}, "dtype is .*int8.*, but it must be bfloat16"),
        ({"weights": "bf16", "dtype": torch.float32}, "dtype is torch.float32 and weights is 'bf16'"),
        ({"wieghts": "u4"}, "there is no keyword wieghts"),
        ({"quantization_config": {}}, "there is no keyword quantization_config"),
        ({"weights": "u4", "intermediate_size": 64}, r"is \(128, 128\), but the model needs \(64, 128\)"),
    ]:
        with pytest.raises((TypeError, ValueError), match=f"from_pretrained: .*{message}"):
            load(tmp_path, **keywords)
    with pytest.raises(TypeError, match=r"model_class is 'llama', .* from_pretrained\(AutoModelForCausalLM, path\)"):
        estoc.transformers.from_pretrained("llama", Auto)
    for path, message in (("./nope", "there is no such folder"), (tmp_path / "config.json", "which is a file")):
        with pytest.raises(OSError, match=f"from_pretrained: path is .*{message}"):
            load(path)
    min(tmp_path.glob("*.safetensors")).unlink()
    with pytest.raises(ValueError, match=r"names model-00001-of-\d+\.safetensors, but there is no such file"):
        load(tmp_path)
    (tmp_path / "model.safetensors.index.json").unlink()
    with pytest.raises(ValueError, match=r"must have model\.safetensors or"):
        load(tmp_path)


MEASURE = """
import gc, re, sys, estoc.transformers, transformers

def status(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

def load(folder, weights):
    return estoc.transformers.from_pretrained(transformers.AutoModelForCausalLM, folder, weights or None)

load(sys.argv[1], sys.argv[3])  # Whatever is imported or started once is no part of the measure.
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
model = load(sys.argv[2], sys.argv[3])
print(status("VmHWM") - before, sum(tensor.nbytes for tensor in model.state_dict().values()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak of its memory from /proc")
def test_loading_takes_no_more_than_the_model_and_a_shard(tmp_path):
    built("qwen3_moe").bfloat16().save_pretrained(tmp_path / "small")
    sizes = {"hidden_size": 512, "moe_intermediate_size": 512, "num_hidden_layers": 8, "num_experts": 16}
    with torch.device("meta"):
        large = built("qwen3_moe", **sizes).bfloat16()
    for parameter in large.to_empty(device="cpu").parameters():
        parameter.data.fill_(0.5)
    large.save_pretrained(tmp_path / "large", max_shard_size="26MB")
    shards = [file.stat().st_size for file in (tmp_path / "large").glob("*.safetensors")]
    command = [sys.executable, "-c", MEASURE, tmp_path / "small", tmp_path / "large", "u4"]
    peak, held = map(int, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split())
    print(f"a peak of {peak} bytes, for a model of {held} from shards of {shards}")
    assert held < sum(shards) / 3 and len(shards) >= 8
    assert held / 2 < peak <= held + max(shards)


def bert(model_class, kind="bert", **settings):
    torch.manual_seed(0)
    sizes = {"vocab_size": 99, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1}
    config = transformers.AutoConfig.for_model(kind, **sizes, num_attention_heads=2, **settings)
    return model_class.from_config(config).eval()


def test_a_stored_weight_that_the_model_reads_is_dequantised(tmp_path):
    model_class, report = transformers.AutoModelForMaskedLM, {}
    model = bert(model_class, "mobilebert", embedding_size=64)
    head = model.cls.predictions
    wide, head.dense = head.dense, convert(head.dense)
    model.save_pretrained(tmp_path)
    wide.weight.data, head.dense = head.dense.operand().dequantize(), wide
    loaded = estoc.transformers.from_pretrained(model_class, tmp_path, report=report)
    assert report["left"]["cls.predictions.dense"] == "MobileBertLMPredictionHead reads its weight"
    assert distance(logits(loaded), logits(model)) < 1e-5


def test_a_classifier_may_need_a_new_pooler_or_a_head_of_another_size(tmp_path):
    model_class, report = transformers.AutoModelForSequenceClassification, {}
    convert(bert(transformers.AutoModelForMaskedLM)).save_pretrained(tmp_path / "masked")
    model = estoc.transformers.from_pretrained(model_class, tmp_path / "masked", report=report)
    assert report["left"]["bert.pooler.dense"] == "not in the checkpoint"
    convert(model).save_pretrained(tmp_path / "two")
    keywords = {"num_labels": 5, "ignore_mismatched_sizes": True, "report": report}
    assert logits(estoc.transformers.from_pretrained(model_class, tmp_path / "two", "s8", **keywords)).shape == (2, 5)
    assert report["left"]["classifier"] == "not in the checkpoint" and "bert.pooler.dense" in report["replaced"]
