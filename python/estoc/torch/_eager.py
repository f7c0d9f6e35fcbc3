"""The product of a tensor and a frozen weight, for a call that no tracer must see.

A model makes hundreds of these calls for each token, and the GPU waits for them, so they go straight to the binding.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_any_autocast_enabled, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter

from estoc import _native
from estoc._native import gated_mlp, gated_mlp_bytes
from estoc._ops.gemm import gemm
from estoc._ops.wide import widened
from estoc._prepacked import Packed, Prepacked
from estoc._scaled import Operand, Stored, unchecked
from estoc.torch._autocast import result_dtype

ACTIVATIONS = frozenset((torch.bfloat16, torch.float16, torch.float32))
"""The types that a GEMM can quantise by itself."""

Fp8Weight: TypeAlias = tuple[Tensor, Tensor, tuple[int, int], tuple[int, int]]
"""The e4m3 codes, scales, block and origin of an [N, K] weight, which stand for its transpose.

A `Scaled` is slow to make for each call, and one that a layer kept would hold the memory of buffers that were replaced.
"""

Weight: TypeAlias = Operand | Fp8Weight

run_gemm, run_linear = _native.gemm.run, _native.linear


def is_eager(x: Tensor, bias: Tensor | None = None) -> bool:
    """Whether only autograd may need to see a layer's call. It takes half the time of `needs_torch_op`."""
    return not (
        is_dynamo_compiling()
        or type(x) is not Tensor
        or _len_torch_dispatch_stack()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or _are_functorch_transforms_active()
        or x.is_meta
        or x.is_nested
        or x.is_neg()
        or (bias is not None and (type(bias) not in (Parameter, Tensor) or bias.is_neg()))
    )


def eager_product(
    x: Tensor,
    b: Weight,
    bias: Tensor | None,
    features: tuple[int, int],
    block: tuple[int, int] | None,
    out_dtype: torch.dtype | None,
) -> Tensor | None:
    """`x @ b + bias` for a call that `is_eager`, or None for an `x` that the caller should refuse in its own words.

    `features` is the shape of `b`. `x` is quantised in `block`s if that is given, and else cast as autocast would.
    """
    shape, dtype = [*x.shape], x.dtype
    if not shape or shape[-1] != features[0] or (block and dtype not in ACTIVATIONS):
        return None
    shape[-1] = features[1]
    if _is_any_autocast_enabled():
        dtype = result_dtype(x)
        x = x if block else x.to(dtype)
    if (x.requires_grad or (bias is not None and bias.requires_grad)) and torch.is_grad_enabled():
        return _record(x, bias, (_as_operand(b), block, shape, out_dtype or dtype, dtype))
    return _multiply(x, bias, b, block, shape, out_dtype or dtype)


def _as_operand(b: Weight) -> Operand:
    if not isinstance(b, tuple):
        return b
    data, scales, block, origin = b
    return unchecked(Stored(data, scales, block, origin, "e4m3", True))


def _multiply(
    x: Tensor, bias: Tensor | None, b: Weight, block: tuple[int, int] | None, shape: list[int], out_dtype: torch.dtype
) -> Tensor:
    out = y = x.new_empty(*shape, dtype=out_dtype)  # PyTorch parses separate extents faster than a list.
    # A batch of one matrix is planned as that matrix is. Any other must become one, so that the weight is read once.
    if len(shape) != 2 and (len(shape) != 3 or shape[0] != 1):
        x, out = as_matrix(x), as_matrix(y)
    run_linear(x, b, bias, block, out)
    return y


def eager_mlp(
    x: Tensor,
    gate_up: Weight,
    first_bias: Tensor | None,
    down: Weight,
    down_bias: Tensor | None,
    features: tuple[int, int, int],
) -> Tensor | None:
    """A gated MLP that needs no gradient, as `eager_product`. `features` are its input's, hidden and output's."""
    shape, (in_features, width, out_features) = [*x.shape], features
    if not shape or shape[-1] != in_features:
        return None
    shape[-1] = out_features
    out = y = x.new_empty(*shape, dtype=result_dtype(x) if _is_any_autocast_enabled() else x.dtype)
    if len(shape) != 2 and (len(shape) != 3 or shape[0] != 1):
        x, out = as_matrix(x), as_matrix(y)
    room = x.new_empty(gated_mlp_bytes(x.shape[-2], width), dtype=torch.uint8)
    gated_mlp(x, gate_up, first_bias, down, down_bias, width, room, out)
    return y


def as_matrix(x: Tensor) -> Tensor:
    return x[None] if x.ndim == 1 else x.flatten(0, -2)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor | None, plan: tuple[Any, ...]) -> Tensor:
        b, block, shape, out_dtype, product_dtype = plan
        # The codes are saved as a tensor, so that checkpointing can drop them and a write to them is noticed.
        ctx.save_for_backward(b._stored[0])
        ctx.rest = type(b), b._stored[1:], x.dtype, product_dtype
        return _multiply(x, bias, b, block, shape, out_dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        kind, others, x_dtype, product_dtype = ctx.rest
        rows, grad_x = as_matrix(grad), None
        if ctx.needs_input_grad[0]:
            parts = *ctx.saved_tensors, *others
            weight = (Prepacked(Packed(*parts)) if kind is Prepacked else unchecked(Stored(*parts))).T
            grad_x = gemm(rows.to(product_dtype), widened(weight, product_dtype), out_dtype=x_dtype)
            grad_x = grad_x.view(*grad.shape[:-1], weight.shape[1])
        return grad_x, rows.sum(0, dtype=torch.float32) if ctx.needs_input_grad[1] else None, None


# `Function.apply` only adds the handling of `torch.func`, whose calls never come here.
_record = super(torch.autograd.Function, _Product).apply
