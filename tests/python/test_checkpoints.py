"""How `convert` and `load_state_dict` find a weight's scales, and how `convert` reads files."""

import json

import pytest

import estoc

torch = pytest.importorskip("torch")
save_file = pytest.importorskip("safetensors.torch").save_file
layers, nn = estoc.torch, torch.nn

ONES = torch.ones(2, 128).to(torch.float8_e4m3fn)
SCALES = torch.tensor([0.25, 0.5])
STATE = {"0.weight": ONES, "0.weight_scale": SCALES}


def model():
    return nn.Sequential(nn.Linear(128, 2, bias=False))


def converted(state, **keywords):
    return layers.convert(model(), state, **keywords)


def loaded(state, **keywords):
    target = layers.convert(model())
    target.load_state_dict(state, **keywords)
    return target


def result(module):
    return module(torch.ones(128)).tolist()


both_ways = pytest.mark.parametrize("load", [converted, loaded])


@both_ways
@pytest.mark.parametrize(
    ("weight", "scales"),
    [
        ("weight", "weight_scale_inv"),
        ("weight", "weight_scale"),
        ("weight", "scale"),
        ("weight", "scale_weight"),
        ("weight._data", "weight._scale"),
        ("_weight_qdata", "_weight_scale"),
    ],
)
def test_each_producers_names(load, weight, scales):
    assert result(load({f"0.{weight}": ONES, f"0.{scales}": SCALES})) == pytest.approx([32, 64])


@both_ways
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float8_e8m0fnu])
@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (1, 1, 1, 1), (2,), (2, 1), (1, 2), (2, 1, 1, 1)])
def test_each_shape_and_type(load, shape, dtype):
    scales = SCALES[: torch.Size(shape).numel()].reshape(shape).to(dtype)
    module = load(STATE | {"0.weight_scale": scales})
    assert result(module) == pytest.approx([32, 64] if 2 in shape else [32, 32])
    assert result(loaded(module.state_dict())) == result(module)


def test_modelopts_blocks():
    blocks = torch.tensor([[1.0, 2], [4, 8]])
    state = {"weight": torch.ones(256, 256).to(ONES.dtype), "weight_scale": blocks.reshape(2, 1, 2, 1)}
    layer = layers.convert(nn.Linear(256, 256, bias=False), state)
    assert torch.equal(layer.operand().dequantize(), torch.kron(blocks, torch.ones(128, 128)))


def test_an_ambiguous_shape_needs_its_block():
    state = {"weight": ONES[:, :2], "weight_scale": SCALES[None]}
    with pytest.raises(ValueError, match="for each row or for each column; state the block, 1x2 or 2x1"):
        layers.convert(nn.Linear(2, 2, bias=False), state)
    layer = layers.convert(nn.Linear(2, 2, bias=False), state, block=(1, 2))
    assert layer.operand().dequantize().tolist() == [[0.25, 0.25], [0.5, 0.5]]


@both_ways
def test_a_static_checkpoint_loads_strictly_and_says_what_it_leaves(load):
    with pytest.warns(UserWarning, match="named input_scale are not used"):
        module = load(STATE | {"0.input_scale": torch.tensor(3.0), "0.weight_zero_point": torch.zeros(2)})
    assert result(module) == pytest.approx([32, 64])


def test_markers_and_scales_of_the_kv_cache_are_left_too():
    with pytest.warns(UserWarning, match="named k_scale, scaled_fp8 are not used"):
        converted(STATE | {"attention.k_scale": torch.tensor(3.0), "scaled_fp8": ONES[0, :2]})


@both_ways
@pytest.mark.parametrize(
    "name", ["scales", "weight_scale_2", "pre_quant_scale", "weight_zero_point", "weight_scale_inv"]
)
def test_a_tensor_that_may_change_the_weight_is_refused_even_without_strict(load, name):
    with pytest.raises((ValueError, RuntimeError), match=f"0.{name}"):
        load(STATE | {f"0.{name}": SCALES}, strict=False)


@both_ways
def test_scales_that_cannot_apply(load):
    with pytest.raises((TypeError, RuntimeError), match="a weight that has scales must be FP8"):
        load(STATE | {"0.weight": ONES.float()}, strict=False)
    with pytest.raises((TypeError, RuntimeError), match="scales must be floating-point"):
        load(STATE | {"0.weight_scale": torch.ones(2, dtype=torch.int32)})


def test_a_layer_that_holds_fp8_follows_the_same_rules():
    held = model()
    held[0].weight, held[0].scales = nn.Parameter(ONES, requires_grad=False), SCALES
    with pytest.raises(ValueError, match=r"0\.scales may be a scale"):
        layers.convert(held)
    held[0].scale_weight = vars(held[0]).pop("scales")
    assert result(layers.convert(held)) == pytest.approx([32, 64])


def test_a_file_an_index_and_a_folder(tmp_path):
    with pytest.raises(ValueError, match="is a folder with no"):
        converted(tmp_path)
    save_file(STATE, tmp_path / "model.safetensors")
    for source in (str(tmp_path / "model.safetensors"), tmp_path):
        assert result(converted(source)) == pytest.approx([32, 64])

    for name, tensor in STATE.items():
        save_file({name: tensor}, tmp_path / f"{name}.safetensors")
    with pytest.raises(ValueError, match="so name one"):
        converted(tmp_path)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in STATE}}), "utf-8-sig")
    for source in (index, tmp_path):
        assert result(converted(source)) == pytest.approx([32, 64])

    (tmp_path / "0.weight.safetensors").write_text("version https://git-lfs")
    with pytest.raises(ValueError, match=r"0\.weight\.safetensors is not a whole"):
        converted(tmp_path)


@pytest.mark.parametrize(
    "config",
    [
        {"weight_block_size": [96, 96]},
        {"config_groups": {"a": {"weights": {"type": "float", "strategy": "block", "block_structure": [96, 96]}}}},
    ],
)
@pytest.mark.parametrize("name", ["config.json", "hf_quant_config.json"])
def test_the_config_beside_a_checkpoint_states_the_block(tmp_path, config, name):
    scales = torch.tensor([[1.0, 2], [4, 8]])
    weight = torch.ones(192, 192).to(torch.float8_e4m3fn)
    save_file({"0.weight": weight, "0.weight_scale": scales}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / name).write_text(json.dumps({"quantization_config": config}))
    model = estoc.torch.convert(torch.nn.Sequential(torch.nn.Linear(192, 192, bias=False)), tmp_path)
    assert model(torch.ones(1, 192))[0].tolist() == pytest.approx([288] * 96 + [1152] * 96)


def test_scales_that_do_not_fit_the_config(tmp_path):
    save_file({"0.weight": ONES, "0.weight_scale": torch.ones(2, 2)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"quant_method": "fp8", "weight_block_size": [1, 32]}')
    with pytest.raises(ValueError, match=r"in 1x32 blocks needs \(2, 4\); block= can state"):
        converted(tmp_path)
    assert result(converted(tmp_path, block=(1, 64))) == pytest.approx([128, 128])


@both_ways
def test_packed_codes_are_refused_with_what_reads_them(load):
    with pytest.raises((TypeError, RuntimeError), match=r"0\.qweight holds packed codes.*from_checkpoint"):
        load({"0.qweight": torch.zeros(16, 2, dtype=torch.int32), "0.qzeros": torch.zeros(1, 1, dtype=torch.int32)})
