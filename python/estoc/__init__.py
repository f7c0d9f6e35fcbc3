"""Tensor-core linear algebra on the arrays of NumPy, PyTorch, CuPy and JAX.

`estoc.torch` has layers for PyTorch, `estoc.transformers` loads models, `estoc.deep_gemm` and `estoc.flash_attn` stand
in for DeepGEMM and FlashAttention, and `estoc.layout` is the algebra of layouts. Importing `estoc` imports no
framework, and does not start CUDA.
"""

import importlib
from types import ModuleType

from estoc import _native, layout
from estoc._dispatch import Candidate
from estoc._machine import CpuInfo, GpuInfo, KernelInfo, cpu_info, gpu_count, gpu_info, kernels, max_active_clusters
from estoc._native import DeviceError
from estoc._ops.attention import attention, attention_backward, attention_candidates
from estoc._ops.conv import (
    conv,
    conv_candidates,
    conv_input_gradient,
    conv_input_gradient_candidates,
    conv_weight_gradient,
    conv_weight_gradient_candidates,
)
from estoc._ops.einsum import einsum, einsum_candidates
from estoc._ops.gemm import gemm, gemm_candidates, gemm_list, grouped_gemm
from estoc._ops.merge import merge_attention
from estoc._ops.moe import moe, moe_candidates
from estoc._ops.quantize import dequantize, dequantize_candidates, quantize, quantize_candidates
from estoc._ops.quantize_both import quantize_both, quantize_both_candidates
from estoc._ops.reduce import reduce, reduce_candidates
from estoc._ops.route import route, route_candidates
from estoc._ops.slots import combine, combine_candidates, sort_by_expert, sort_by_expert_candidates
from estoc._prepacked import Prepacked, prepack, sparsify
from estoc._scaled import Scaled
from estoc._tuning import TuningTable
from estoc.layout import Layout

__version__: str = _native.version

GemmCandidate = Candidate

__all__ = [
    "Candidate",
    "CpuInfo",
    "DeviceError",
    "GemmCandidate",
    "GpuInfo",
    "KernelInfo",
    "Layout",
    "Prepacked",
    "Scaled",
    "TuningTable",
    "attention",
    "attention_backward",
    "attention_candidates",
    "combine",
    "combine_candidates",
    "conv",
    "conv_candidates",
    "conv_input_gradient",
    "conv_input_gradient_candidates",
    "conv_weight_gradient",
    "conv_weight_gradient_candidates",
    "cpu_info",
    "dequantize",
    "dequantize_candidates",
    "einsum",
    "einsum_candidates",
    "gemm",
    "gemm_candidates",
    "gemm_list",
    "gpu_count",
    "gpu_info",
    "grouped_gemm",
    "kernels",
    "layout",
    "max_active_clusters",
    "merge_attention",
    "moe",
    "moe_candidates",
    "prepack",
    "quantize",
    "quantize_both",
    "quantize_both_candidates",
    "quantize_candidates",
    "reduce",
    "reduce_candidates",
    "route",
    "route_candidates",
    "sort_by_expert",
    "sort_by_expert_candidates",
    "sparsify",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("deep_gemm", "flash_attn", "torch", "transformers"):
        return importlib.import_module(f"estoc.{name}")
    raise AttributeError(f"module 'estoc' has no attribute {name!r}")
