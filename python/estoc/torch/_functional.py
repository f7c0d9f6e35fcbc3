"""A linear layer's arithmetic in block-scaled FP8, as a function and as the op `torch.ops.estoc.linear`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from estoc import _native
from estoc._autograd import needs_torch_op
from estoc._dtypes import dtype_name
from estoc._frameworks import framework_of, require_plain, shown
from estoc._ops.gemm import gemm
from estoc._ops.quantize import quantize
from estoc._ops.quantize_both import quantize_both
from estoc._results import ROW_BLOCK, Result
from estoc._scaled import Scaled, Stored, checked_pair, unchecked
from estoc._torch_operands import joined, require_plain_form, split
from estoc._torch_ops import call_op, check_fake_call
from estoc._transforms import refuse_uninspected_tangents
from estoc.torch._autocast import result_dtype
from estoc.torch._eager import ACTIVATIONS, as_matrix, run_gemm

WEIGHT_BLOCK = (128, 128)


def linear(
    x: Tensor,
    weight: Tensor | Scaled,
    bias: Tensor | None = None,
    *,
    block: Sequence[int] = WEIGHT_BLOCK,
    pow2: bool = False,
    out_dtype: torch.dtype | None = None,
    backward: str | None = None,
) -> Tensor:
    """`x @ weight.T + bias`, with `x` [..., K] quantised to e4m3 on the way in.

    Gradients pass straight through the rounding, and are computed in x's type, or in that of autocast.

    Args:
        weight: [N, K]. A `Scaled` is a constant. A tensor is quantised in `block`s on each call, and can be trained.
        pow2: Rounds the scales that this call makes up to powers of two.
        out_dtype: By default that of `x`, or of autocast.
        backward: "e4m3" rounds the operands of both backward products too. The weight must be a tensor.
    """
    rows = as_rows(x, weight.shape, "linear")
    require_plain_form(weight, "linear: weight")
    data, scales, blocks = split(weight)
    if backward is not None:
        check_backward("linear", backward, scales is None)
    blocks = blocks or [*checked_pair(block, "linear: block"), 0, 0]
    arguments = rows, data, scales, bias, blocks, pow2, out_dtype or result_dtype(x), backward is not None
    if not needs_torch_op((rows, data, bias), True):
        y = _forward(*arguments)
    elif needs_torch_op((rows, data, bias), False):
        y = call_op("linear", {"x": x, "weight": weight, "bias": bias}, lambda: _linear_op(*arguments))
    else:
        y = _EagerLinear.apply(*arguments)
    return y if x is rows else y.view(*x.shape[:-1], data.shape[0])


def check_backward(call: str, backward: str | None, is_trainable: bool) -> None:
    if backward not in (None, "e4m3"):
        raise ValueError(f'{call}: backward is {backward!r}, but it must be None or "e4m3"')
    if backward is not None and not is_trainable:
        raise ValueError(f"{call}: backward is {backward!r}, but that is only for weights that are trainable")


def as_rows(x: Tensor, weight_shape: Sequence[int], call: str) -> Tensor:
    if not isinstance(x, Tensor) or x.is_nested:
        require_plain(x, f"{call}: x")
        raise TypeError(f"{call}: x is {shown(x)}, but it must be a tensor")
    if len(weight_shape) != 2 or x.ndim == 0 or x.shape[-1] != weight_shape[1]:
        raise ValueError(
            f"{call}: x is {tuple(x.shape)} and the weight is {tuple(weight_shape)}, "
            "but they must be [..., K] and [N, K]"
        )
    return x if x.ndim == 2 else as_matrix(x)


def _forward(
    x: Tensor,
    weight: Tensor,
    weight_scales: Tensor | None,
    bias: Tensor | None,
    blocks: Sequence[int],
    pow2: bool,
    out_dtype: torch.dtype,
    fp8_backward: bool = False,
) -> Tensor:
    refuse_uninspected_tangents("linear")
    framework, keywords = framework_of(x, "linear: x"), {"pow2": pow2}
    block, origin = (blocks[0], blocks[1]), (blocks[2], blocks[3])
    if weight_scales is None:
        scaled = _quantized(weight, blocks, pow2)
    else:
        scaled = unchecked(
            Stored(weight, weight_scales, block, origin, dtype_name(weight.dtype, "linear: weight"), False)
        )
    # Along K, x's scale blocks must line up with the weight's, even in a shard that starts inside a block.
    width = max(min(block[1], ROW_BLOCK[1]), 1)
    y = x.new_empty((x.shape[0], weight.shape[0]), dtype=out_dtype)
    if not pow2 and origin[1] % width == 0 and x.dtype in ACTIVATIONS:
        # For a few rows, the GEMM's own quantising saves a launch.
        run_gemm(x, scaled.T, y, {"bias": bias, "quantize_a": (1, width)})
        return y
    rows = Result(x.shape, "e4m3", block=(1, width), origin=(0, origin[1] % width)).allocate(framework, x)
    _native.quantize.run(x, rows, keywords)
    run_gemm(rows, scaled.T, y, {"bias": bias})
    return y


def _quantized(weight: Tensor, blocks: Sequence[int], pow2: bool) -> Any:
    framework = framework_of(weight, "linear: weight")
    scaled = Result(weight.shape, "e4m3", block=(blocks[0], blocks[1])).allocate(framework, weight)
    _native.quantize.run(weight, scaled, {"pow2": pow2})
    return scaled


_linear_op = torch.library.custom_op("estoc::linear", _forward, mutates_args=())


@_linear_op.register_fake
def _allocate(x: Tensor, weight: Tensor, *others: Any) -> Tensor:
    check_fake_call("linear", (x, weight, *others))
    return x.new_empty(x.shape[0], weight.shape[0], dtype=others[4])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, weight_scales, bias, ctx.blocks, ctx.pow2, _, ctx.fp8_backward = inputs
    trains_weight = weight_scales is None and weight.requires_grad
    ctx.save_for_backward(x if trains_weight else None, weight, weight_scales)
    ctx.x_dtype, ctx.bias_dtype = x.dtype, None if bias is None else bias.dtype
    ctx.product_dtype = result_dtype(x)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.fp8_backward and torch.is_grad_enabled():
        raise NotImplementedError('linear: create_graph is True, but with backward="e4m3" it has no second derivative')
    # If x's scales are saved too, x is the codes of its transpose.
    x, weight, weight_scales, *transposed_scales = ctx.saved_tensors
    wants_x, _, _, wants_bias, *others = ctx.needs_input_grad

    def rounded(matrix: Tensor, block: Sequence[int] = ROW_BLOCK) -> Any:
        """Its rows run along the sum, which is the only order that the FP8 tensor cores read."""
        return quantize(matrix, block, pow2=ctx.pow2) if ctx.fp8_backward else matrix.to(ctx.product_dtype)

    narrow = grad.to(ctx.product_dtype)
    upright: Any
    transposed: Any
    if ctx.fp8_backward and wants_x and x is not None:
        upright, transposed = quantize_both(narrow, pow2=ctx.pow2)
    else:
        upright, transposed = rounded(narrow) if wants_x else None, None if x is None else rounded(narrow.T)
    grad_x = None
    if wants_x:
        values = joined(weight, weight_scales, ctx.blocks)
        values = values.dequantize(narrow.dtype) if isinstance(values, Scaled) else rounded(values.T, WEIGHT_BLOCK).T
        grad_x = gemm(upright, values, out_dtype=ctx.x_dtype)
    grad_weight = None
    if x is not None:
        columns = Scaled(x, transposed_scales[0], ROW_BLOCK) if transposed_scales else rounded(x.T)
        grad_weight = gemm(transposed, columns.T, out_dtype=weight.dtype)
    grad_bias = grad.sum(0, dtype=torch.float32).to(ctx.bias_dtype) if wants_bias else None
    return grad_x, grad_weight, None, grad_bias, *[None] * len(others)


_linear_op.register_autograd(_backward, setup_context=_remember)


class _EagerLinear(torch.autograd.Function):
    """For a call that only autograd must see. It takes the host less time than the op does."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        x, weight, _, bias, blocks, pow2, out_dtype, fp8_backward = arguments
        if not (fp8_backward and weight.requires_grad and blocks[1] >= ROW_BLOCK[1]):
            y = _forward(*arguments)
            _remember(ctx, arguments, y)
            return y
        # The weight's gradient needs only the rounded transpose of x, and making it now spares a second read.
        framework = framework_of(x, "linear: x")
        rows = Result(x.shape, "e4m3", block=ROW_BLOCK).allocate(framework, x)
        columns = Result(x.shape[::-1], "e4m3", block=ROW_BLOCK).allocate(framework, x)
        _native.quantize_both.run(x, rows, columns, {"pow2": pow2})
        y = x.new_empty(x.shape[0], weight.shape[0], dtype=out_dtype)
        run_gemm(rows, _quantized(weight, blocks, pow2).T, y, {"bias": bias})
        _remember(ctx, arguments, y)
        ctx.save_for_backward(columns.data, weight, None, columns.scales)  # In the place of x.
        return y

    backward = staticmethod(_backward)
