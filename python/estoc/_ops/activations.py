"""The activations' names, and their values and derivatives in PyTorch, for the backward passes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor

Activation: TypeAlias = Literal[
    "none", "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"
]

_OF_GATE = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh", "clamped_swiglu": "quick_gelu"}
GATED = tuple(_OF_GATE)

_QUICK_GELU = 1.702
_LIMIT = 7


def _value(name: str, x: Tensor) -> Tensor:
    from torch.nn import functional

    if name == "relu":
        return x.relu()
    if name == "silu":
        return functional.silu(x)
    if name == "quick_gelu":
        return x * (_QUICK_GELU * x).sigmoid()
    return x if name == "none" else functional.gelu(x, approximate="tanh" if name == "gelu_tanh" else "none")


def _times_slope(name: str, x: Tensor, grad: Tensor) -> Tensor:
    import torch

    aten = torch.ops.aten
    if name == "relu":
        return aten.threshold_backward(grad, x, 0)
    if name in ("silu", "quick_gelu"):
        return aten.silu_backward(grad, x if name == "silu" else _QUICK_GELU * x)
    return (
        grad if name == "none" else aten.gelu_backward(grad, x, approximate="tanh" if name == "gelu_tanh" else "none")
    )


def _halves(before: Tensor, interleaved: bool) -> tuple[Tensor, Tensor]:
    half = before.shape[-1] // 2
    return (before[..., ::2], before[..., 1::2]) if interleaved else (before[..., :half], before[..., half:])


def _limited(activation: str, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    return (gate.clamp(max=_LIMIT), up.clamp(-_LIMIT, _LIMIT) + 1) if activation == "clamped_swiglu" else (gate, up)


def activated(before: Tensor, activation: str, interleaved: bool) -> Tensor:
    if activation not in GATED:
        return _value(activation, before)
    gate, up = _limited(activation, *_halves(before, interleaved))
    return _value(_OF_GATE[activation], gate) * up


def through_activation(grad: Tensor, before: Tensor, activation: str, interleaved: bool) -> Tensor:
    """The gradient of the activation's input, `before`, from that of its result."""
    import torch

    if activation not in GATED:
        return _times_slope(activation, before, grad)
    whole_gate, whole_up = _halves(before, interleaved)
    gate, up = _limited(activation, whole_gate, whole_up)
    of_gate, of_up = _times_slope(_OF_GATE[activation], gate, grad * up), grad * _value(_OF_GATE[activation], gate)
    if activation == "clamped_swiglu":
        of_gate, of_up = of_gate.masked_fill(whole_gate > _LIMIT, 0), of_up.masked_fill(whole_up.abs() > _LIMIT, 0)
    return torch.stack([of_gate, of_up], dim=-1).flatten(-2) if interleaved else torch.cat([of_gate, of_up], dim=-1)
