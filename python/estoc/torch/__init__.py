"""Quantised layers, attention and sharded experts for PyTorch. Importing this also registers `torch.ops.estoc`."""

from estoc.torch._attention import scaled_dot_product_attention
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
    "GatedMLP",
    "Linear",
    "NarrowLinear",
    "RowParallelLinear",
    "convert",
    "expert_parallel_moe",
    "linear",
    "scaled_dot_product_attention",
]

_describe_when_saved()
