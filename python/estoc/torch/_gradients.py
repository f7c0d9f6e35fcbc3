"""Autograd for `gemm`, `grouped_gemm` and `reduce`. A scaled or FP8 factor is a constant."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from estoc._calls import gemm, grouped_gemm, reduce
from estoc._results import Keywords, reduced_axes
from estoc._scaled import Scaled
from estoc.torch._ops import SIGNATURES, Operand

Gradients = dict[str, Callable[[], Tensor]]
"""How to compute each input's gradient, should it be wanted. It may still have axes that the input broadcasts along."""


def _through_activation(grad: Tensor, activation: str, before: Tensor) -> Tensor:
    aten = torch.ops.aten
    if activation == "relu":
        return aten.threshold_backward(grad, before, 0)
    if activation == "silu":
        return aten.silu_backward(grad, before)
    if activation == "swiglu":
        gate, up = before.chunk(2, dim=-1)
        return torch.cat([aten.silu_backward(grad * up, gate), grad * aten.silu(gate)], dim=-1)
    return aten.gelu_backward(grad, before, approximate="tanh" if activation == "gelu_tanh" else "none")


def _beta(keywords: Keywords) -> float:
    return 1.0 if keywords.get("beta") is None else float(keywords["beta"])


def _sum_dtype(grad: Tensor) -> torch.dtype:
    """A sum over all the rows would overflow f16."""
    return torch.promote_types(grad.dtype, torch.float32)


def _of_batches(grad: Tensor, a: Tensor, b: Tensor, keywords: Keywords, shared: Keywords) -> Gradients:
    if keywords.get("counts") is not None:
        real = (torch.arange(a.shape[-2], device=a.device) < keywords["counts"][:, None])[..., None]
        grad, a = grad.where(real, 0), a.to(grad.dtype).where(real, 0)
    return {
        "a": lambda: gemm(grad, b.mT, **shared),
        "b": lambda: gemm(a.mT, grad, **shared),
        "c": lambda: grad * _beta(keywords),
        "bias": lambda: grad.sum(-2, dtype=_sum_dtype(grad)),
    }


def _of_row_groups(grad: Tensor, a: Tensor, b: Tensor, keywords: Keywords, shared: Keywords) -> Gradients:
    ends, ids = keywords["ends"], keywords["group_ids"]
    groups: Keywords = {"ends": ends, "group_ids": ids}
    real = ids >= 0 if ends is None else torch.arange(a.shape[0], device=a.device) < ends[-1]
    grad = sorted_grad = grad.where(real[:, None], 0)
    sorted_a = a
    if ids is not None:
        # Sums over each group's rows need those rows together, with the padding last.
        sorted_ids, order = ids.where(ids >= 0, b.shape[0]).sort(stable=True)
        last_ids = torch.arange(b.shape[0], device=ids.device, dtype=ids.dtype)
        ends = torch.searchsorted(sorted_ids, last_ids, right=True, out_int32=True)
        sorted_a, sorted_grad = a[order], grad[order]
    return {
        "a": lambda: grouped_gemm(grad, b.mT, **groups, **shared),
        "b": lambda: grouped_gemm(sorted_a.mT, sorted_grad, k_ends=ends, **shared),
        "c": lambda: grad * _beta(keywords),
        "bias": lambda: grouped_gemm(
            grad.new_ones(1, grad.shape[0]), sorted_grad, k_ends=ends, out_dtype=_sum_dtype(grad)
        )[:, 0],
    }


def _of_k_groups(grad: Tensor, a: Tensor, b: Tensor, keywords: Keywords, shared: Keywords) -> Gradients:
    return _of_batches(grad, a, b, keywords, shared) | {
        "a": lambda: grouped_gemm(b, grad.mT, ends=keywords["k_ends"], **shared).mT,
        "b": lambda: grouped_gemm(a.mT, grad, ends=keywords["k_ends"], **shared),
    }


def _of_product(product: Callable[..., Any], grad: Tensor, inputs: list[Operand], keywords: Keywords) -> Gradients:
    if keywords.get("activation") not in (None, "none"):
        before = product(*inputs, **(keywords | {"activation": None, "kernel": None}))
        grad = _through_activation(grad, keywords["activation"], before)
    narrow = grad.dtype if grad.element_size() == 2 else torch.float32
    a, b = (
        x.dequantize(narrow) if isinstance(x, Scaled) else x.to(narrow) if x.element_size() == 1 else x for x in inputs
    )
    shared = {name: keywords.get(name) for name in ("alpha", "math", "max_threads", "max_sms")}
    if keywords.get("k_ends") is not None:
        return _of_k_groups(grad, a, b, keywords, shared)
    if keywords.get("ends") is not None or keywords.get("group_ids") is not None:
        return _of_row_groups(grad, a, b, keywords, shared)
    return _of_batches(grad, a, b, keywords, shared)


def _slope(x: Tensor, reduction: str, axes: list[int]) -> Tensor:
    """The derivative of a reduction by each of its elements."""

    def over_axes(values: Tensor, how: Any = "sum") -> Tensor:
        return reduce(values, how, axes, keepdims=True)

    if reduction in ("sum", "mean"):
        count = functools.reduce(lambda count, axis: count * x.shape[axis], axes, 1)
        return torch.ones_like(x) / (count if reduction == "mean" else 1)
    if reduction == "sumsq":
        return 2 * x
    if reduction == "prod":
        zero = (x == 0).to(x.dtype)
        return (over_axes(x + zero, "prod") / (x + zero)).where(over_axes(zero) == zero, 0)
    # Elements that tie share the gradient equally.
    chosen = ((x.abs() if reduction == "absmax" else x) == over_axes(x, reduction)).to(x.dtype)
    return chosen / over_axes(chosen) * (x.sign() if reduction == "absmax" else 1)


def _of_reduce(grad: Tensor, inputs: list[Tensor], keywords: Keywords) -> Gradients:
    x = inputs[0] if inputs[0].dtype == torch.float64 else inputs[0].float()
    axes = reduced_axes(x.ndim, keywords.get("axis"))
    kept = grad.reshape([1 if axis in axes else extent for axis, extent in enumerate(x.shape)])
    alpha = 1 if keywords.get("alpha") is None else keywords["alpha"]
    return {
        "x": lambda: alpha * kept * _slope(x, keywords.get("reduction") or "sum", axes),
        "c": lambda: grad * _beta(keywords),
    }


def _register(call: str, formulas: Callable[[Tensor, list[Any], Keywords], Gradients]) -> None:
    signature = SIGNATURES[call]
    names = [name for operand in signature.operands for name in (operand, f"{operand}_scales")] + [*signature.tensors]

    def remember(ctx: Any, inputs: tuple[Any, ...], keyword_only_inputs: Keywords, output: list[Tensor]) -> None:
        ctx.save_for_backward(*inputs)
        ctx.given = keyword_only_inputs

    def backward(ctx: Any, grads: list[Tensor]) -> tuple[Tensor | None, ...]:
        tensors = dict(zip(names, ctx.saved_tensors, strict=True))
        gradients = formulas(grads[0], *signature.gathered(list(tensors.values()), ctx.given))

        def gradient(name: str) -> Tensor | None:
            tensor = tensors[name]
            if name not in gradients or tensors.get(f"{name}_scales") is not None or tensor.element_size() == 1:
                return None
            return gradients[name]().sum_to_size(tensor.shape).to(tensor.dtype)

        return tuple(
            gradient(name) if wanted else None for name, wanted in zip(names, ctx.needs_input_grad, strict=True)
        )

    torch.library.register_autograd(f"estoc::{call}", backward, setup_context=remember)


_register("gemm", functools.partial(_of_product, gemm))
_register("grouped_gemm", functools.partial(_of_product, grouped_gemm))
_register("reduce", _of_reduce)
