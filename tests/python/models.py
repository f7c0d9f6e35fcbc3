"""Tiny models of transformers', with seeded weights."""

import torch
import transformers

SIZES = {
    "vocab_size": 99,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "initializer_range": 0.08,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ROUTING = {"num_experts_per_tok": 2, "moe_intermediate_size": 64}
KINDS = {
    "mixtral": ROUTING | {"num_local_experts": 3},
    "qwen3_moe": ROUTING | {"num_experts": 11},  # Expert 10 sorts before expert 2.
    "deepseek_v3": ROUTING
    | {"num_hidden_layers": 2, "first_k_dense_replace": 1, "n_routed_experts": 4, "n_group": 2, "topk_group": 1}
    | {"num_key_value_heads": 4, "q_lora_rank": 64, "kv_lora_rank": 64, "head_dim": 16}
    | {"qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 32},
    "gpt_oss": ROUTING | {"num_local_experts": 4, "num_hidden_layers": 2, "sliding_window": 6},
    "mistral": {"sliding_window": 6},
    "gemma2": {"num_hidden_layers": 2, "sliding_window": 6, "attn_logit_softcapping": 0.5},
    "llama4_text": {"attention_chunk_size": 6, "moe_layers": [], "intermediate_size_mlp": 128},
}
TOKENS = torch.arange(3, 43).view(2, 20)


def built(kind, attention="eager", **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **(SIZES | KINDS.get(kind, {}) | settings))
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    for name, parameter in model.named_parameters():
        if name.endswith(("bias", "sinks")):  # These would start as zeros, or too small to matter.
            torch.nn.init.normal_(parameter, std=0.3)
    return model.eval()


@torch.no_grad()
def logits(model):
    return model(TOKENS.to(model.device)).logits.float().cpu()


def distance(actual, expected):
    return float((actual - expected).norm() / expected.norm())
