"""What a convolution with `torch_format` does as PyTorch's own does, inside its op."""

from __future__ import annotations

from collections.abc import Sequence

from estoc._dtypes import FRAMEWORK_NAMES
from estoc._frameworks import Array, Framework
from estoc._keywords import Keywords
from estoc._loaded import loaded_torch
from estoc._results import Result


class ChannelsLastTensor(Result):
    """Its channels are its second axis, and the innermost in memory."""

    def allocate(self, framework: Framework, like: Array) -> Array:
        torch, order = framework.module, (0, *range(2, len(self.shape)), 1)
        dtype = getattr(torch, FRAMEWORK_NAMES[self.dtype])
        return torch.empty_permuted(self.shape, order, dtype=dtype, device=like.device)


def follow_cudnn(operands: Sequence[Array], keywords: Keywords) -> None:
    """PyTorch reads this setting as each pass runs, even in a compiled program or a backward pass."""
    if keywords.get("torch_format") is None or not operands[0].is_cuda:
        return
    torch = loaded_torch()
    if operands[0].dtype != torch.float32:
        return
    # From PyTorch 2.9 on, convolutions have a setting of their own, which `allow_tf32` sets but may fail to read.
    cudnn = torch.backends.cudnn
    if cudnn.conv.fp32_precision == "tf32" if hasattr(cudnn, "conv") else cudnn.allow_tf32:
        keywords["math"] = "tf32"
