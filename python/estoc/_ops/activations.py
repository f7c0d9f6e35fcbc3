"""The activations' names, and their values and derivatives, for the backward passes."""

from __future__ import annotations

from typing import Literal, TypeAlias

from estoc._frameworks import Array
from estoc._ops.neutral import accumulator_dtype, cast, is_tensor, namespace, sigmoid, where

Activation: TypeAlias = Literal[
    "none", "relu", "gelu", "gelu_tanh", "silu", "swiglu", "geglu", "geglu_tanh", "clamped_swiglu"
]

_OF_GATE = {"swiglu": "silu", "geglu": "gelu", "geglu_tanh": "gelu_tanh", "clamped_swiglu": "quick_gelu"}
GATED = tuple(_OF_GATE)

_QUICK_GELU = 1.702
_LIMIT = 7


def _value(name: str, x: Array) -> Array:
    if name in ("none", "quick_gelu"):
        return x if name == "none" else x * sigmoid(_QUICK_GELU * x)
    if is_tensor(x):
        from torch.nn import functional

        approximate: str | bool = "tanh" if name == "gelu_tanh" else "none"
    else:
        from jax import nn as functional

        approximate = name == "gelu_tanh"
    return getattr(functional, name)(x) if name in ("relu", "silu") else functional.gelu(x, approximate=approximate)


def _times_slope(name: str, x: Array, grad: Array) -> Array:
    if not is_tensor(x):
        import jax

        # As in PyTorch's kernels, the steps are in at least f32, since some would overflow f16.
        _, backward = jax.vjp(lambda wide: _value(name, wide), cast(x, accumulator_dtype(x)))
        return cast(backward(cast(grad, accumulator_dtype(x)))[0], grad.dtype)
    import torch

    aten = torch.ops.aten
    if name == "relu":
        return aten.threshold_backward(grad, x, 0)
    if name in ("silu", "quick_gelu"):
        x = x if name == "silu" else _QUICK_GELU * x
        if not torch.is_grad_enabled():
            return aten.silu_backward(grad, x)
        # That kernel has no derivative of its own, which a second one would need.
        wide = cast(x, accumulator_dtype(x))
        share = sigmoid(wide)
        return cast(grad * share * (1 + wide * (1 - share)), grad.dtype)
    return (
        grad if name == "none" else aten.gelu_backward(grad, x, approximate="tanh" if name == "gelu_tanh" else "none")
    )


def _halves(before: Array, interleaved: bool) -> tuple[Array, Array]:
    half = before.shape[-1] // 2
    return (before[..., ::2], before[..., 1::2]) if interleaved else (before[..., :half], before[..., half:])


def _limited(activation: str, gate: Array, up: Array) -> tuple[Array, Array]:
    return (gate.clip(max=_LIMIT), up.clip(-_LIMIT, _LIMIT) + 1) if activation == "clamped_swiglu" else (gate, up)


def activated(before: Array, activation: str, interleaved: bool) -> Array:
    if activation not in GATED:
        return _value(activation, before)
    gate, up = _limited(activation, *_halves(before, interleaved))
    return _value(_OF_GATE[activation], gate) * up


def through_activation(grad: Array, before: Array, activation: str, interleaved: bool) -> Array:
    """The gradient of the activation's input, `before`, from that of its result."""
    if activation not in GATED:
        return _times_slope(activation, before, grad)
    whole_gate, whole_up = _halves(before, interleaved)
    gate, up = _limited(activation, whole_gate, whole_up)
    of_gate, of_up = _times_slope(_OF_GATE[activation], gate, grad * up), grad * _value(_OF_GATE[activation], gate)
    if activation == "clamped_swiglu":
        of_gate, of_up = where(~(whole_gate > _LIMIT), of_gate, 0), where(~(abs(whole_up) > _LIMIT), of_up, 0)
    return namespace(grad).stack([of_gate, of_up], -1 if interleaved else -2).reshape(before.shape)
