"""The stacked experts of transformers' models, wide or quantised, on `moe`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from estoc._autograd import needs_torch_op
from estoc._dtypes import FP8
from estoc._ops.activations import Activation
from estoc._ops.gemm import grouped_gemm
from estoc._ops.moe import MOE, moe
from estoc._ops.slots import combine, sort_by_expert
from estoc._ops.wide import transposed
from estoc._results import ROW_BLOCK
from estoc._scaled import Operand, Scaled
from estoc.torch._autocast import result_dtype
from estoc.torch._parts import PartsHolder
from estoc.torch._weights import stacked

_GATES: dict[str, Activation] = {
    "SiLU": "swiglu",
    "SiLUActivation": "swiglu",
    "GELUActivation": "geglu",
    "GELUTanh": "geglu_tanh",
    "NewGELUActivation": "geglu_tanh",
}
"""By the class of `act_fn`."""


def projections(module: nn.Module) -> tuple[str, str]:
    return "gate_up_proj" if module.has_gate else "up_proj", "down_proj"


def is_wide_experts(module: nn.Module, tensors: Mapping[str, Tensor] | None = None) -> bool:
    """Whether it keeps the contract of transformers' registry of experts, with weights that are not quantised.

    The weights are among its parameters, unless `tensors` has them.
    """
    flags = "has_gate", "has_bias", "is_transposed", "is_concatenated"
    if not all(flag in vars(module) for flag in flags) or getattr(module, "has_post_expert_norm", False):
        return False
    weights = [(tensors or module._parameters).get(name) for name in projections(module)]
    return all(each is not None and each.ndim == 3 and each.element_size() > 1 for each in weights)


def oriented(module: nn.Module, weight: Tensor) -> Tensor:
    """Turns a weight as the module holds it into [E, N, K], and back."""
    return weight.mT if module.is_transposed else weight


def matrix_count(module: nn.Module, name: str) -> int:
    """Gate and up are separate matrices in a checkpoint, unless their rows alternate."""
    return 2 if name == "gate_up_proj" and module.is_concatenated else 1


def matrices_of(module: nn.Module, name: str, weight: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Each expert's, from a wide weight as the module holds it."""
    return (each.chunk(matrix_count(module, name)) for each in oriented(module, weight.detach()))


def own_matrices(module: nn.Module, name: str) -> Iterator[tuple[Tensor, ...]]:
    return matrices_of(module, name, getattr(module, name))


def _fused_activation(module: nn.Module, kind: type[Any]) -> Activation | None:
    """Models override the gate freely, so only those that are known are left to the kernel."""
    if kind.__name__ == "GptOssExperts":
        return "clamped_swiglu" if (module.alpha, module.limit) == (1.702, 7.0) else None
    if not (module.has_gate and module.is_concatenated) or kind._apply_gate.__name__ != "_default_apply_gate":
        return None
    return _GATES.get(type(module.act_fn).__name__)


def run_experts(
    module: nn.Module, kind: type[Any], gate_up: Operand, down: Operand, x: Tensor, ids: Tensor, weights: Tensor
) -> Tensor:
    """`kind` is transformers' class, whose attributes `module` has. The result is in x's type, even under autocast."""
    first_bias = down_bias = None
    if module.has_bias:
        first_bias, down_bias = (getattr(module, f"{name}_bias") for name in projections(module))
    dtype = result_dtype(x)
    tokens = x if x.dtype is dtype else x.to(dtype)
    activation = _fused_activation(module, kind)
    if activation is not None:
        operands = tokens, gate_up, down, ids, weights
        keywords: dict[str, Any] = {"activation": activation, "interleaved": not module.is_concatenated}
        keywords["gate_up_bias"], keywords["down_bias"] = first_bias, down_bias
        if needs_torch_op((*operands, first_bias, down_bias), True):
            return moe(*operands, out_dtype=x.dtype, **keywords)
        # Decoding is bound by the host's time, so this skips the general allocator.
        y = x.new_empty(x.shape)
        MOE.binding.run(*operands, y, keywords)
        return y

    ends, rows, positions = sort_by_expert(ids, down.shape[0])

    def product(a: Tensor, weight: Operand, bias: Tensor | None, a_rows: Tensor | None) -> Tensor:
        block = ROW_BLOCK if weight.dtype in FP8 else None
        return grouped_gemm(a, transposed(weight), ends=ends, a_rows=a_rows, bias=bias, quantize_a=block)

    before = product(tokens, gate_up, first_bias, rows)
    hidden = kind._apply_gate(module, before) if module.has_gate else module.act_fn(before)
    return combine(product(hidden.to(tokens.dtype), down, down_bias, None), positions, weights, out_dtype=x.dtype)


class Experts(PartsHolder):
    """Replaces a module of wide experts, and keeps all of it but its two weights, which are [E, N, K] here."""

    def __init__(self, wide: nn.Module, weights: dict[str, Scaled]) -> None:
        super().__init__()
        self.__dict__.update({name: value for name, value in vars(wide).items() if name not in vars(self)})
        self._modules.update(wide._modules)
        self._buffers.update(wide._buffers)
        self._non_persistent_buffers_set.update(wide._non_persistent_buffers_set)
        self._parameters.update({name: each for name, each in wide._parameters.items() if name not in weights})
        self._kind = type(wide)
        self._hold(weights, wide.down_proj.dtype)

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        first, second = projections(self)
        gate_up, down = self._fastest(first), self._fastest(second)
        return run_experts(self, self._kind, gate_up, down, hidden_states, top_k_index, top_k_weights)

    def _quantised(self, name: str, wide: Tensor) -> Scaled:
        recipe = self._forms[name].recipe
        return stacked(
            ([recipe.quantised(each) for each in expert] for expert in matrices_of(self, name, wide)), len(wide), name
        )

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={form.shape} in {form.recipe.dtype}" for name, form in self._forms.items())
