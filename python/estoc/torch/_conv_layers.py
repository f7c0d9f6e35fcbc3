"""PyTorch's convolutional layers, running on estoc, and which of a model's layers can become them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from torch import Tensor, fx, nn
from torch.nn import functional

from estoc.torch._conv import DTYPES, convolve, convolve_transposed

# FX wraps a name only in the module that asks it to.
fx.wrap("convolve")
fx.wrap("convolve_transposed")


class _Direct(nn.Module):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        return convolve(len(self.kernel_size), input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _Transposed(nn.Module):
    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        if self.padding_mode != "zeros":
            raise ValueError(f'{type(self).__name__}: padding_mode is {self.padding_mode!r}, but it must be "zeros"')
        axes, stride, padding, dilation = len(self.kernel_size), self.stride, self.padding, self.dilation
        extra = self._output_padding(input, output_size, stride, padding, self.kernel_size, axes, dilation)
        return convolve_transposed(axes, input, self.weight, self.bias, stride, padding, extra, self.groups, dilation)


class Conv1d(_Direct, nn.Conv1d):
    """`nn.Conv1d`, on `estoc.torch.conv1d`."""


class Conv2d(_Direct, nn.Conv2d):
    """`nn.Conv2d`, on `estoc.torch.conv2d`."""


class Conv3d(_Direct, nn.Conv3d):
    """`nn.Conv3d`, on `estoc.torch.conv3d`."""


class ConvTranspose1d(_Transposed, nn.ConvTranspose1d):
    """`nn.ConvTranspose1d`, on `estoc.torch.conv_transpose1d`."""


class ConvTranspose2d(_Transposed, nn.ConvTranspose2d):
    """`nn.ConvTranspose2d`, on `estoc.torch.conv_transpose2d`."""


class ConvTranspose3d(_Transposed, nn.ConvTranspose3d):
    """`nn.ConvTranspose3d`, on `estoc.torch.conv_transpose3d`."""


_OWN = Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
_IN_PLACE_OF = {getattr(nn, own.__name__): own for own in _OWN}


def is_convolution(module: nn.Module) -> bool:
    return isinstance(module, tuple(_IN_PLACE_OF))


def is_own_convolution(module: nn.Module) -> bool:
    return isinstance(module, _OWN)


def objection_to(layer: nn.Module) -> str | None:
    """Why one of PyTorch's convolutions cannot become estoc's, if there is a reason."""
    if type(layer) not in _IN_PLACE_OF:
        base = next(kind for kind in _IN_PLACE_OF if isinstance(layer, kind))
        return f"{type(layer).__name__} is a subclass of nn.{base.__name__}"
    if "forward" in vars(layer):
        return "has a forward of its own"
    return None if layer.weight.dtype in DTYPES else f"its weight is {layer.weight.dtype}"


def swap(layers: Iterable[nn.Module]) -> None:
    """Only the class changes, so parameters, hooks, their handles and references to the layer all stay valid."""
    for layer in layers:
        layer.__class__ = _IN_PLACE_OF[type(layer)]
