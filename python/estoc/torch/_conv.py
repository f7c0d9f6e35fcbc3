"""Convolutions and transposed ones, behind the signatures of PyTorch's own functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from estoc._dispatch import run
from estoc._frameworks import shown
from estoc._keywords import Keywords
from estoc._operation import Operation
from estoc._ops.conv import CONV, INPUT_GRADIENT
from estoc._ops.conv_geometry import per_axis
from estoc.torch._autocast import as_autocast_would

Sizes: TypeAlias = int | Sequence[int]

DTYPES = torch.float32, torch.bfloat16, torch.float16, torch.float64


def convolve(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    call = f"conv{axes}d"
    x, w = _operands(call, axes, input, weight, groups)
    _check_channels(call, input, weight, bias, groups, x.shape[1], w.shape[1] * groups, w.shape[0])
    strides, dilations = _sizes(call, "stride", stride, axes, 1), _sizes(call, "dilation", dilation, axes, 1)
    keywords: Keywords = {"stride": strides, "dilation": dilations, "groups": groups, "bias": bias}
    spans = [dilations[axis] * (w.shape[2 + axis] - 1) + 1 for axis in range(axes)]
    if not isinstance(padding, str) or padding == "valid":
        keywords["padding"] = lows = _sizes(call, "padding", 0 if isinstance(padding, str) else padding, axes, 0)
        for axis in range(axes):
            if spans[axis] > x.shape[2 + axis] + 2 * lows[axis]:
                raise ValueError(
                    f"{call}: weight has shape {tuple(w.shape)}, and with dilation {dilation} it spans {spans[axis]} "
                    f"along spatial axis {axis}, but it must fit in input, {tuple(input.shape)}, with padding {padding}"
                )
    elif padding == "same":
        if max(strides) > 1:
            raise ValueError(f'{call}: stride is {stride}, but with padding="same" it must be 1')
        keywords["padding"] = [(span - 1) // 2 for span in spans]
        keywords["padding_high"] = [span // 2 for span in spans]
    else:
        raise ValueError(f'{call}: padding is {padding!r}, but as a string it must be "same" or "valid"')
    y = _run(CONV, x, w, keywords)
    return y if input.ndim == x.ndim else y.squeeze(0)


def convolve_transposed(
    axes: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    call = f"conv_transpose{axes}d"
    dy, w = _operands(call, axes, input, weight, groups)
    _check_channels(call, input, weight, bias, groups, dy.shape[1], w.shape[0], w.shape[1] * groups)
    strides, dilations = _sizes(call, "stride", stride, axes, 1), _sizes(call, "dilation", dilation, axes, 1)
    lows, extras = _sizes(call, "padding", padding, axes, 0), _sizes(call, "output_padding", output_padding, axes, 0)
    shape, highs = [dy.shape[0], w.shape[1] * groups], []
    for axis in range(axes):
        if extras[axis] >= max(strides[axis], dilations[axis]):
            raise ValueError(
                f"{call}: output_padding is {output_padding}, but on each axis it must be less than the stride, "
                f"{stride}, or than the dilation, {dilation}"
            )
        # The convolution of which this is the gradient never reads the extra outputs, so it crops them.
        highs.append(lows[axis] - extras[axis])
        reach = (dy.shape[2 + axis] - 1) * strides[axis] + (w.shape[2 + axis] - 1) * dilations[axis] + 1
        shape.append(reach - lows[axis] - highs[axis])
        if shape[-1] < 1:
            raise ValueError(
                f"{call}: padding is {padding}, but it must leave some of the {reach + extras[axis]} outputs along "
                f"spatial axis {axis}"
            )
    geometry = {"stride": strides, "padding": lows, "padding_high": highs, "dilation": dilations, "groups": groups}
    dx = _run(INPUT_GRADIENT, dy, w, {**geometry, "shape": shape, "bias": bias})
    return dx if input.ndim == dy.ndim else dx.squeeze(0)


# FX records each as one call, since their checks cannot run on its proxies.
torch.fx.wrap("convolve")
torch.fx.wrap("convolve_transposed")


def _operands(call: str, axes: int, input: Tensor, weight: Tensor, groups: int) -> tuple[Tensor, Tensor]:
    """With a batch axis, and in the type that they are multiplied in."""
    for name, tensor in (("input", input), ("weight", weight)):
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{call}: {name} is {shown(tensor)}, but it must be a tensor")
    if input.ndim not in (axes + 1, axes + 2):
        raise ValueError(
            f"{call}: input has shape {tuple(input.shape)}, but it must have {axes + 2} axes, "
            f"or {axes + 1} without a batch"
        )
    if weight.ndim != axes + 2:
        raise ValueError(f"{call}: weight has shape {tuple(weight.shape)}, but it must have {axes + 2} axes")
    if not isinstance(groups, int) and not hasattr(groups, "__index__"):
        raise TypeError(f"{call}: groups is {shown(groups)}, but it must be an integer")
    if groups < 1 or weight.shape[0] % groups != 0:
        raise ValueError(
            f"{call}: groups is {groups}, but it must be positive and divide the first axis of weight, "
            f"which has shape {tuple(weight.shape)}"
        )
    x, w = as_autocast_would(input), as_autocast_would(weight)
    if x.dtype not in DTYPES or w.dtype != x.dtype:
        raise TypeError(
            f"{call}: input is {x.dtype} and weight is {w.dtype}, but they must have one type: f64, f32, f16 or bf16"
        )
    return x if x.ndim == w.ndim else x.unsqueeze(0), w


def _check_channels(
    call: str, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int, given: int, inputs: int, outputs: int
) -> None:
    """The library checks these too, but its words are for shapes that have their channels last."""
    if given != inputs:
        raise ValueError(
            f"{call}: input has shape {tuple(input.shape)}, but it must have {inputs} channels, since weight has shape "
            f"{tuple(weight.shape)} and groups is {groups}"
        )
    if bias is not None and not isinstance(bias, Tensor):
        raise TypeError(f"{call}: bias is {shown(bias)}, but it must be a tensor or None")
    if bias is not None and bias.shape != (outputs,):
        raise ValueError(
            f"{call}: bias has shape {tuple(bias.shape)}, but it must have shape ({outputs},), one for each channel"
        )


def _sizes(call: str, name: str, given: Sizes, axes: int, least: int) -> tuple[int, ...]:
    values = per_axis(given, f"{call}: {name}")
    if len(values) not in (1, axes):
        raise ValueError(f"{call}: {name} is {given}, but it must be one number, or one for each of {axes} axes")
    if min(values) < least:
        raise ValueError(f"{call}: {name} is {given}, but it must be at least {least}")
    return values if len(values) == axes else values * axes


def _run(operation: Operation, first: Tensor, weight: Tensor, keywords: Keywords) -> Tensor:
    # On one axis, PyTorch goes by the weight alone.
    is_last = _suggests_channels_last(weight) or (first.ndim > 3 and _suggests_channels_last(first))
    keywords["torch_format"] = "channels_last" if is_last else "contiguous"
    return run(operation, (first, weight), None, keywords)


def _suggests_channels_last(tensor: Tensor) -> bool:
    """PyTorch's rule: strides grow from the channels, through space, to the batch. A tie is not channels last."""
    shape, strides = tensor.shape, tensor.stride()
    least = strides[1]
    if least == 0:
        return False
    for axis in (1, *range(len(shape) - 1, 1, -1), 0):
        if shape[axis] == 0 or strides[axis] < least or (axis == 0 and least == strides[1]):
            return False
        least = strides[axis] * shape[axis]
    return True


def _functions(axes: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        return convolve(axes, input, weight, bias, stride, padding, dilation, groups)

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Tensor:
        return convolve_transposed(axes, input, weight, bias, stride, padding, output_padding, groups, dilation)

    for function in (conv, conv_transpose):
        function.__name__ = function.__qualname__ = f"{function.__name__}{axes}d"
        function.__doc__ = f"As `torch.nn.functional.{function.__name__}`, in f64, f32, f16 or bf16."
    return conv, conv_transpose


conv1d, conv_transpose1d = _functions(1)
conv2d, conv_transpose2d = _functions(2)
conv3d, conv_transpose3d = _functions(3)
