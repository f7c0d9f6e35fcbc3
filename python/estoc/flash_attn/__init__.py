"""FlashAttention 2's functions, under its names, on PyTorch tensors.

They also run on the CPU. What estoc lacks is refused by name. docs/flash-attention.md lists the differences.
"""

from estoc.flash_attn._cache import flash_attn_with_kvcache
from estoc.flash_attn._packed import (
    flash_attn_kvpacked_func,
    flash_attn_qkvpacked_func,
    flash_attn_varlen_kvpacked_func,
    flash_attn_varlen_qkvpacked_func,
)
from estoc.flash_attn._sequences import flash_attn_func, flash_attn_varlen_func

__all__ = [
    "flash_attn_func",
    "flash_attn_kvpacked_func",
    "flash_attn_qkvpacked_func",
    "flash_attn_varlen_func",
    "flash_attn_varlen_kvpacked_func",
    "flash_attn_varlen_qkvpacked_func",
    "flash_attn_with_kvcache",
]
