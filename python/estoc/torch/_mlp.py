"""The gated MLP of Llama, Qwen, Mistral and DeepSeek, as two GEMMs."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from estoc._ops.gemm import gemm
from estoc._results import ROW_BLOCK
from estoc._scaled import Scaled
from estoc.torch._autocast import result_dtype
from estoc.torch._eager import eager_mlp, is_eager
from estoc.torch._functional import as_rows
from estoc.torch._joined import split_storage
from estoc.torch._linear import Linear
from estoc.torch._weights import mapped
from estoc.torch._wrappers import calling_wrapper

Names = tuple[str, str, str]


class GatedMLP(nn.Module):
    """`down(silu(gate(x)) * up(x))`.

    One GEMM does gate and up, and its epilogue writes the FP8 operand of down. Where a gradient is needed, the steps
    run one by one. The state dict holds the three layers apart, under `names`, as a checkpoint does.

    PEFT and the wrappers that shard a model look for those three layers, so for them it becomes the three again.
    """

    def __init__(
        self, gate: Linear, up: Linear, down: Linear, names: Names = ("gate_proj", "up_proj", "down_proj")
    ) -> None:
        super().__init__()
        refusal = refusal_to_join(gate, up, down)
        if refusal:
            raise ValueError(f"GatedMLP: {refusal}")
        halves = [layer.operand().data for layer in (gate, up)]
        weight = torch.cat([half.view(torch.uint8) for half in halves]).view(halves[0].dtype)
        scales = torch.cat([gate.weight_scale_inv, up.weight_scale_inv])
        bias = None if gate.bias is None else nn.Parameter(torch.cat([gate.bias, up.bias]), gate.bias.requires_grad)
        self.gate_up = Linear.from_weight(Scaled(weight, scales, gate.block), bias)
        self.down = down
        self.names = names
        self.register_state_dict_post_hook(_save_apart)
        self.register_load_state_dict_pre_hook(_load_joined)

    def _is_joined(self) -> bool:
        return self.names[0] not in self._modules

    def _split_if_wrapped(self) -> None:
        if not self._is_joined() or calling_wrapper() in (None, "ddp"):
            return
        gate_up, down = self._modules.pop("gate_up"), self._modules.pop("down")
        weight, width = gate_up.operand(), down.in_features
        for name, rows in zip(self.names[:2], (slice(width), slice(width, None)), strict=True):
            bias = (
                None if gate_up.bias is None else nn.Parameter(gate_up.bias[rows].clone(), gate_up.bias.requires_grad)
            )
            self.add_module(name, Linear.from_weight(mapped(weight[rows], Tensor.clone), bias).train(gate_up.training))
        self.add_module(self.names[2], down)

    def named_children(self) -> Any:
        self._split_if_wrapped()
        return super().named_children()

    def named_modules(self, *arguments: Any, **keywords: Any) -> Any:
        self._split_if_wrapped()
        return super().named_modules(*arguments, **keywords)

    def forward(self, x: Tensor) -> Tensor:
        if not self._is_joined():
            gate, up, down = (self._modules[name] for name in self.names)
            return down(functional.silu(gate(x)) * up(x))
        gate_up, down = self._modules["gate_up"], self._modules["down"]
        first_bias, down_bias = gate_up._bias(), down._bias()
        if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (x, first_bias, down_bias)):
            gate, up = gate_up(x).chunk(2, dim=-1)
            return down(functional.silu(gate) * up)
        is_direct = is_eager(x, first_bias) and (down_bias is None or is_eager(x, down_bias))
        if is_direct and (first := gate_up._eager_b()) is not None and (second := down._eager_b()) is not None:
            features = gate_up.in_features, down.in_features, down.out_features
            if (y := eager_mlp(x, first, first_bias, second, down_bias, features)) is not None:
                return y
        rows = as_rows(x, (gate_up.out_features, gate_up.in_features), "GatedMLP")
        gating: dict[str, Any] = {"bias": first_bias, "activation": "swiglu", "quantize_a": ROW_BLOCK}
        hidden = gemm(rows, gate_up.operand().T, out_dtype="e4m3", **gating)
        y = gemm(hidden, down.operand().T, bias=down_bias, out_dtype=result_dtype(x))
        return y if x is rows else y.view(*x.shape[:-1], down.out_features)


def refusal_to_join(gate: Linear, up: Linear, down: Linear) -> str | None:
    for name, layer in (("gate", gate), ("up", up), ("down", down)):
        if not isinstance(layer, Linear) or layer.trainable or layer.pow2:
            return f"{name} is {layer!r}, but it must be an estoc.torch.Linear, neither trainable nor pow2"
        if layer.origin != (0, 0) or layer.block[1] != ROW_BLOCK[1]:
            return f"{name} has blocks of {layer.block} from {layer.origin}, but they must be 128 wide, from (0, 0)"
    forms = [
        (tuple(layer.weight.shape), layer.weight.dtype, layer.weight.device, layer.block, layer.bias is None)
        for layer in (gate, up)
    ]
    if forms[0] != forms[1]:
        return f"gate is {gate!r} and up is {up!r}, but they must be alike, and on one device"
    if down.in_features != gate.out_features:
        return f"down takes {down.in_features} features, but gate gives {gate.out_features}"
    if gate.out_features % gate.block[0] != 0:
        return f"gate gives {gate.out_features} features, but that must be whole blocks of {gate.block[0]}"
    return None


def _halves(joined: Tensor) -> list[Tensor]:
    """Both halves share the layer's memory, as the tensors of a state dict do."""
    if type(joined) is not Tensor or joined.is_meta or not joined.is_contiguous():
        return list(joined.chunk(2))  # A parameter, which `keep_vars` asks for, stays attached to autograd.
    return split_storage(joined, [len(joined) // 2] * 2)


def _save_apart(mlp: GatedMLP, state: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    if not mlp._is_joined():
        return
    gate, up, down = (prefix + name for name in mlp.names)
    for field in ("weight", "weight_scale_inv", "bias"):
        if f"{prefix}gate_up.{field}" in state:
            state[f"{gate}.{field}"], state[f"{up}.{field}"] = _halves(state.pop(f"{prefix}gate_up.{field}"))
        if f"{prefix}down.{field}" in state:
            state[f"{down}.{field}"] = state.pop(f"{prefix}down.{field}")


def _load_joined(mlp: GatedMLP, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
    if not mlp._is_joined():
        return
    gate, up, down = (prefix + name for name in mlp.names)
    for field in ("weight", "weight_scale_inv", "bias"):
        if f"{gate}.{field}" in state and f"{up}.{field}" in state:
            state[f"{prefix}gate_up.{field}"] = torch.cat([state.pop(f"{gate}.{field}"), state.pop(f"{up}.{field}")])
        if f"{down}.{field}" in state:
            state[f"{prefix}down.{field}"] = state.pop(f"{down}.{field}")


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Linear)


def _graph_of(module: nn.Module) -> fx.Graph:
    tracer: Any = _Tracer()
    try:
        return tracer.trace(module)
    finally:
        # Tracing leaves the tracer in a cycle, where it would hold the module's weights until the next collection.
        vars(tracer).clear()


def _names_in(graph: fx.Graph) -> Names | None:
    """The layers that a graph uses as gate, up and down, if that is all it does."""

    def is_layer(node: Any, source: Any) -> bool:
        return isinstance(node, fx.Node) and node.op == "call_module" and node.args == (source,) and not node.kwargs

    nodes = list(graph.nodes)
    if len(nodes) != 7:
        return None
    x, *_, product, down, output = nodes
    if output.args != (down,) or not is_layer(down, product) or product.target not in (operator.mul, torch.mul):
        return None
    for silu, up in (product.args, product.args[::-1]):
        if is_layer(up, x) and getattr(silu, "target", None) is functional.silu and is_layer(silu.args[0], x):
            return silu.args[0].target, up.target, down.target
    return None


def as_gated_mlp(module: nn.Module) -> GatedMLP | None:
    """A replacement for a module, if tracing proves that it computes the same, and nothing else of it would be lost."""
    layers = {name: child for name, child in module.named_children() if isinstance(child, Linear)}
    if len(layers) != 3 or any(name.partition(".")[0] not in layers for name in module.state_dict()):
        return None
    if any(has_hooks(part) for part in module.modules()):
        return None
    found = set()
    modes = {part: part.training for part in module.modules()}
    try:
        for training in (False, True):
            found.add(_names_in(_graph_of(module.train(training))))
    except Exception:  # A forward pass that is more than this pattern can fail to trace in any way at all.
        return None
    finally:
        for part, training in modes.items():
            part.training = training
    names = found.pop()
    if found or names is None or set(names) != set(layers):
        return None
    gate, up, down = (layers[name] for name in names)
    if refusal_to_join(gate, up, down):
        return None
    mlp: GatedMLP = GatedMLP(gate, up, down, names).train(module.training)
    return mlp


def has_hooks(module: nn.Module) -> bool:
    """A `forward` of its own counts: that is how accelerate attaches its hooks."""
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    return any(hooks) or "forward" in vars(module)
