"""DeepGEMM's settings, which are global to the process."""

import dataclasses
import os
from collections.abc import Sequence

import torch

from estoc._machine import gpu_count, gpu_info
from estoc.deep_gemm._real import share_setting

__all__ = [
    "get_compile_mode",
    "get_deterministic_algorithms",
    "get_mk_alignment_for_contiguous_layout",
    "get_num_sms",
    "get_pdl",
    "get_tc_util",
    "get_theoretical_mk_alignment_for_contiguous_layout",
    "set_block_size_multiple_of",
    "set_compile_mode",
    "set_ignore_compile_dims",
    "set_mk_alignment_for_contiguous_layout",
    "set_num_sms",
    "set_pdl",
    "set_tc_util",
    "use_deterministic_algorithms",
]

TILE_ROWS = 128
"""With group ids, each aligned run of this many rows belongs to one group."""

# The deterministic modes of vLLM and SGLang take DeepGEMM's FP8 products to be batch-invariant, and call no setter for
# them. SGLang sets its variable while it starts, so both are read on every call.
_ENGINE_SWITCHES = ("VLLM_BATCH_INVARIANT", "SGLANG_ENABLE_DETERMINISTIC_INFERENCE")
_OFF = frozenset(("", "0", "false", "no", "n", "off"))


@dataclasses.dataclass
class _Settings:
    max_sms: int = 0
    pdl: bool = True
    tc_util: int = 100
    alignment: int = TILE_ROWS
    deterministic: bool = False
    compile_mode: int = 0


settings = _Settings()


def get_num_sms() -> int:
    """The limit that was set, or else the current GPU's SMs; 0 without a GPU."""
    return settings.max_sms or (gpu_info(torch.cuda.current_device()).sm_count if gpu_count() else 0)


def set_num_sms(new_num_sms: int) -> None:
    """Limits the SMs that each GEMM occupies; 0 lifts the limit."""
    if not isinstance(new_num_sms, int) or new_num_sms < 0:
        raise ValueError(f"set_num_sms: the number is {new_num_sms!r}, but it must be positive, or 0 for no limit")
    share_setting("set_num_sms", new_num_sms)
    settings.max_sms = new_num_sms


def get_deterministic_algorithms() -> bool:
    """Whether products are batch-invariant, by `use_deterministic_algorithms` or by an engine's variable."""
    for name in _ENGINE_SWITCHES:
        if os.environ.get(name, "").strip().lower() not in _OFF:
            return True
    return settings.deterministic


def use_deterministic_algorithms(enabled: bool) -> None:
    """Makes the bits of each row independent of M, which rules out split-K."""
    share_setting("use_deterministic_algorithms", bool(enabled))
    settings.deterministic = bool(enabled)


def get_mk_alignment_for_contiguous_layout() -> int:
    return settings.alignment


def set_mk_alignment_for_contiguous_layout(new_value: int) -> None:
    """Says that groups start at multiples of this, along M or K."""
    if not isinstance(new_value, int) or new_value < 1:
        raise ValueError(
            f"set_mk_alignment_for_contiguous_layout: the alignment is {new_value!r}, but it must be a positive integer"
        )
    share_setting("set_mk_alignment_for_contiguous_layout", new_value)
    settings.alignment = new_value


def get_theoretical_mk_alignment_for_contiguous_layout(
    expected_m: int | None = None, num_groups: int | None = None
) -> int:
    """The best alignment, which is the same for groups of any size, as it is in DeepGEMM on Hopper."""
    return TILE_ROWS


def get_compile_mode() -> int:
    return settings.compile_mode


def set_compile_mode(new_compile_mode: int) -> None:
    """At 1, products only compile. estoc has nothing to compile, so they return at once and write nothing."""
    if new_compile_mode not in (0, 1):
        raise ValueError(f"set_compile_mode: the mode is {new_compile_mode!r}, but it must be 0 (run) or 1 (compile)")
    share_setting("set_compile_mode", new_compile_mode)
    settings.compile_mode = new_compile_mode


def get_pdl() -> bool:
    return settings.pdl


def set_pdl(new_enable_pdl: bool) -> None:
    """Only for a real DeepGEMM: estoc's kernels always use programmatic dependent launch (PDL)."""
    share_setting("set_pdl", bool(new_enable_pdl))
    settings.pdl = bool(new_enable_pdl)


def get_tc_util() -> int:
    return settings.tc_util


def set_tc_util(new_tc_util: int) -> None:
    """Only for a real DeepGEMM, and for `get_tc_util`."""
    share_setting("set_tc_util", new_tc_util)
    settings.tc_util = new_tc_util


def set_ignore_compile_dims(new_value: bool) -> None:
    """Only for a real DeepGEMM: estoc's kernels take every size at run time."""
    share_setting("set_ignore_compile_dims", new_value)


def set_block_size_multiple_of(new_value: int | Sequence[int]) -> None:
    """Only for a real DeepGEMM: it narrows the choice of tiles to compile."""
    share_setting("set_block_size_multiple_of", new_value)
