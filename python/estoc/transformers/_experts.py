"""Wide experts, for transformers' registry. Quantised ones are modules of their own."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor, nn
from torch.nn.utils.parametrize import type_before_parametrizations

from estoc.torch._stacked import is_wide_experts, oriented, projections, run_experts


def experts_forward(module: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    if is_wide_experts(module):
        kind, (gate_up, down) = type(module), (oriented(module, getattr(module, name)) for name in projections(module))
    else:
        kind, (gate_up, down) = type_before_parametrizations(module), _computed_weights(module)
    return run_experts(module, kind, gate_up, down, hidden_states, top_k_index, top_k_weights)


def _computed_weights(module: nn.Module) -> Iterator[Tensor]:
    """Weights that are not parameters. PEFT adds its adapters to a stack by parametrising it during each call."""
    weights = {name: getattr(module, name, None) for name in projections(module)}
    if not is_wide_experts(module, weights):
        raise TypeError(
            f'experts_implementation is "estoc", but {type(module).__name__} has quantised weights or a norm after '
            "each expert; estoc.transformers.from_pretrained loads quantised experts"
        )
    return (oriented(module, weight) for weight in weights.values())
