"""Layers that the compressed-tensors package packs itself, against what it makes of them again."""

import pytest

import estoc

torch = pytest.importorskip("torch")
compressors = pytest.importorskip("compressed_tensors.compressors")
quantization = pytest.importorskip("compressed_tensors.quantization")
observing = pytest.importorskip("compressed_tensors.quantization.utils")
files = pytest.importorskip("safetensors.torch")

GROUPS = {"strategy": "group", "group_size": 32}
FP8 = {"type": "float", "num_bits": 8}
FP4 = {"type": "float", "num_bits": 4}


def ranges(weight, weights):
    """The least and the greatest value of each block."""
    rows, depth = weight.shape
    blocks = {"tensor": (rows, depth), "channel": (1, depth), "block": weights.block_structure}
    height, width = blocks.get(weights.strategy, (1, weights.group_size))
    parts = weight.view(rows // height, height, depth // width, width)
    return parts.amin((1, 3)), parts.amax((1, 3))


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        ("pack-quantized", {"num_bits": 4, **GROUPS}),
        ("pack-quantized", {"num_bits": 4, "symmetric": False, **GROUPS}),
        ("pack-quantized", {"num_bits": 4, "symmetric": False, "strategy": "tensor"}),
        ("pack-quantized", {"num_bits": 8, "symmetric": False, "strategy": "channel"}),
        ("int-quantized", {"num_bits": 8, "strategy": "channel"}),
        ("int-quantized", {"num_bits": 4, "symmetric": False, **GROUPS}),
        ("float-quantized", {**FP8, "strategy": "tensor"}),
        ("float-quantized", {**FP8, "strategy": "block", "block_structure": [4, 32]}),
        ("mxfp8-quantized", {**FP8, **GROUPS, "scale_dtype": torch.uint8}),
        ("mxfp4-pack-quantized", {**FP4, **GROUPS, "scale_dtype": torch.uint8}),
        ("nvfp4-pack-quantized", {**FP4, "strategy": "tensor_group", "group_size": 16}),
    ],
)
def test_what_the_package_packs(tmp_path, form, settings):
    weights = quantization.QuantizationArgs(**settings)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=weights)
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, format=form)
    state = {"weight": torch.randn(12, 96, generator=torch.Generator().manual_seed(0)) + 0.5}
    if form.startswith("nvfp4"):
        state["weight_global_scale"] = torch.tensor([256.0])
    state["weight_scale"], state["weight_zero_point"] = observing.calculate_qparams(
        *ranges(state["weight"], weights), weights, state.get("weight_global_scale")
    )
    compressor = compressors.BaseCompressor.get_value_from_registry(form)
    files.save_file(compressor.compress(state, scheme), tmp_path / "layer.safetensors")

    tensors = files.load_file(tmp_path / "layer.safetensors")
    values = estoc.Scaled.from_checkpoint(tensors, config).dequantize()
    # It widens FP4 only to bf16, which holds each of these values exactly.
    torch.testing.assert_close(values, compressor.decompress(tensors, scheme)["weight"].float(), rtol=0, atol=0)
    assert (values - state["weight"]).std() < 0.2
