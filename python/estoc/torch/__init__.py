"""Quantised layers, attention, convolutions and sharded experts for PyTorch.

Importing this also registers `torch.ops.estoc`.
"""

from estoc.torch._attention import scaled_dot_product_attention
from estoc.torch._conv import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from estoc.torch._conv_layers import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from estoc.torch._convert import convert
from estoc.torch._experts import expert_parallel_moe
from estoc.torch._functional import linear
from estoc.torch._linear import Linear
from estoc.torch._mlp import GatedMLP
from estoc.torch._narrow import NarrowLinear
from estoc.torch._parallel import ColumnParallelLinear, RowParallelLinear
from estoc.torch._saving import describe_when_saved as _describe_when_saved

__all__ = [
    "ColumnParallelLinear",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "GatedMLP",
    "Linear",
    "NarrowLinear",
    "RowParallelLinear",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "convert",
    "expert_parallel_moe",
    "linear",
    "scaled_dot_product_attention",
]

_describe_when_saved()
