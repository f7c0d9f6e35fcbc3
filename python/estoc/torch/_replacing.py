"""Makes the module that takes another's place, and puts such modules into a model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from estoc._dtypes import FP8
from estoc._scaled import Scaled
from estoc._torch_operands import is_narrow
from estoc.torch._layer import Layer
from estoc.torch._linear import Linear
from estoc.torch._mlp import as_gated_mlp
from estoc.torch._narrow import NarrowLinear
from estoc.torch._stacked import Experts, projections
from estoc.torch._weights import Recipe, stacked


def layer_for(
    old: nn.Module, weight: Tensor | Scaled, recipe: Recipe, trainable: bool = False, backward: str | None = None
) -> Layer:
    """`recipe` is for a weight that is still wide."""
    if isinstance(weight, Tensor) and recipe.dtype not in FP8:
        weight = recipe.quantised(weight)
    made: Layer
    if isinstance(weight, Scaled) and (is_narrow(weight) or weight.dtype not in FP8):
        made = NarrowLinear.from_weight(weight, old.bias)
        made._a_dtype = old.weight.dtype
    else:
        made = Linear.from_weight(
            weight, old.bias, block=recipe.block, pow2=recipe.pow2, trainable=trainable, backward=backward
        )
        made.weight.requires_grad_(trainable and old.weight.requires_grad)
    made._was_conv1d = not isinstance(old, nn.Linear)
    return made


def experts_for(
    call: str,
    name: str,
    old: nn.Module,
    matrices: Callable[[str], Iterable[Sequence[Tensor | Scaled]]],
    prepared: Callable[[Any], Tensor | Scaled],
) -> Experts:
    """`matrices` gives each expert's for a projection's name, and `prepared` quantises or moves one of them."""

    def checked(matrix: Tensor | Scaled) -> Scaled:
        matrix = prepared(matrix)
        if not isinstance(matrix, Scaled):
            raise ValueError(f"{call}: {name} has both wide and quantised matrices, but they must be alike")
        return matrix

    weights = {}
    for each in projections(old):
        experts = ([checked(matrix) for matrix in expert] for expert in matrices(each))
        weights[each] = stacked(experts, old.down_proj.shape[0], f"{call}: {name}.{each}")
    return Experts(old, weights)


def replace(model: nn.Module, replacements: Mapping[nn.Module, nn.Module]) -> nn.Module:
    for old, new in replacements.items():
        new.train(old.training)
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if name and module in replacements:
            parent, _, child = name.rpartition(".")
            setattr(model.get_submodule(parent), child, replacements[module])
    _disable_fast_paths(model)
    return replacements.get(model, model)


def fused(module: nn.Module) -> nn.Module:
    mlp = as_gated_mlp(module)
    if mlp is not None:
        return mlp
    for name in [name for name, _ in module.named_children()]:
        setattr(module, name, fused(getattr(module, name)))
    return module


def _disable_fast_paths(model: nn.Module) -> None:
    """Turns off the inference fast path of PyTorch's encoder, which reads the layers' weights without calling them."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer):
            module.activation_relu_or_gelu = 0
        elif isinstance(module, nn.TransformerEncoder):
            module.use_nested_tensor = False
