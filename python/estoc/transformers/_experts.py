"""Wide experts, for transformers' registry. Quantised ones are modules of their own."""

from __future__ import annotations

from torch import Tensor, nn

from estoc.torch._stacked import is_wide_experts, oriented, projections, run_experts


def experts_forward(module: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    if not is_wide_experts(module):
        raise TypeError(
            f'experts_implementation is "estoc", but {type(module).__name__} has quantised weights or a norm after '
            "each expert; estoc.transformers.from_pretrained loads quantised experts"
        )
    gate_up, down = (oriented(module, getattr(module, name)) for name in projections(module))
    return run_experts(module, type(module), gate_up, down, hidden_states, top_k_index, top_k_weights)
