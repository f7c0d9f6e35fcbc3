"""`route` and `moe` against the routers and eager experts of transformers, with small random layers."""

import copy
import importlib
from typing import NamedTuple

import pytest

import estoc

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers", minversion="5.17")

from experts import TOLERANCE, assert_near, steps  # noqa: E402

SIZES = {"hidden_size": 64, "num_attention_heads": 2, "num_experts_per_tok": 4, "intermediate_size": 32}
DEEPSEEK = {"moe_intermediate_size": 32, "n_routed_experts": 16, "n_group": 4, "topk_group": 2}


class Model(NamedTuple):
    module: str
    prefix: str
    router: str
    config: dict
    routing: dict


MODELS = {
    "qwen3": Model(
        "qwen3_moe",
        "Qwen3Moe",
        "TopKRouter",
        {"moe_intermediate_size": 32, "num_experts": 16, "norm_topk_prob": True},
        {},
    ),
    "qwen3-unnormalized": Model(
        "qwen3_moe", "Qwen3Moe", "TopKRouter", {"moe_intermediate_size": 32, "num_experts": 16}, {"normalize": False}
    ),
    "mixtral": Model("mixtral", "Mixtral", "TopKRouter", {"num_local_experts": 8}, {}),
    "deepseek-v2": Model(
        "deepseek_v2",
        "DeepseekV2",
        "TopkRouter",
        DEEPSEEK | {"topk_method": "group_limited_greedy", "routed_scaling_factor": 16.0},
        {"normalize": False, "groups": (4, 2), "scale": 16},
    ),
    "deepseek-v3": Model(
        "deepseek_v3",
        "DeepseekV3",
        "TopkRouter",
        DEEPSEEK | {"routed_scaling_factor": 2.5},
        {"score": "sigmoid", "groups": (4, 2), "scale": 2.5},
    ),
    "gpt-oss": Model("gpt_oss", "GptOss", "TopKRouter", {"num_local_experts": 8}, {}),
}


def drawn_block(model, device):
    """The router and the experts. The first product is exact in bf16, so no rounding crosses gpt-oss's limit."""
    code = importlib.import_module(f"transformers.models.{model.module}.modeling_{model.module}")
    config = getattr(transformers, f"{model.prefix}Config")(**SIZES, **model.config, experts_implementation="eager")
    block = torch.nn.ModuleDict(
        {
            name: getattr(code, model.prefix + kind)(config)
            for name, kind in [("router", model.router), ("experts", "Experts")]
        }
    )
    for name, tensor in block.state_dict().items():
        tensor.copy_(steps(*tensor.shape, step=0.25) if "gate_up" in name else torch.randn(tensor.shape) / 8)
    block.experts.bfloat16().float()
    return block.to(device)


def theirs(model, block, x):
    _, weights, ids = block.router(x)
    return block.experts(x, ids, weights), ids


def ours(model, block, x):
    router, experts = block.router, block.experts
    logits = torch.nn.functional.linear(x.float(), router.weight, getattr(router, "bias", None))
    ids, weights = estoc.route(logits, 4, bias=getattr(router, "e_score_correction_bias", None), **model.routing)
    if model.module != "gpt_oss":
        return estoc.moe(x, experts.gate_up_proj, experts.down_proj, ids, weights), ids
    options = {"gate_up_bias": experts.gate_up_proj_bias, "down_bias": experts.down_proj_bias, "interleaved": True}
    operands = x, experts.gate_up_proj.mT, experts.down_proj.mT, ids, weights
    return estoc.moe(*operands, activation="clamped_swiglu", **options), ids


def results(function, model, block, x, grad):
    x = x.detach().requires_grad_()
    y, ids = function(model, block, x)
    y.backward(grad.to(y))
    return {"y": y.detach(), "x": x.grad} | {name: each.grad for name, each in block.named_parameters()}, ids


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_results_and_gradients_agree(device, name, dtype):
    """Theirs always runs in f32. So do both routers, which then choose alike."""
    model = MODELS[name]
    block, x, grad = drawn_block(model, device), *(steps(50, 64, step=step).to(device) for step in (1.0, 0.125))
    own = copy.deepcopy(block)
    own.experts.to(dtype)
    actual, ids = results(ours, model, own, x.to(dtype), grad)
    expected, expected_ids = results(theirs, model, block, x, grad)
    assert torch.equal(ids.sort().values, expected_ids.sort().values)
    assert_near(actual, expected, TOLERANCE[dtype])
