"""PyTorch: block-scaled FP8 layers, and the custom ops through which estoc's calls are traced and differentiated."""

from estoc.torch import _gradients  # noqa: F401  (It registers them.)
from estoc.torch._convert import convert
from estoc.torch._functional import linear
from estoc.torch._linear import Linear
from estoc.torch._mlp import GatedMLP
from estoc.torch._parallel import ColumnParallelLinear, RowParallelLinear

__all__ = ["ColumnParallelLinear", "GatedMLP", "Linear", "RowParallelLinear", "convert", "linear"]
