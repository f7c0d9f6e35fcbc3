"""DeepGEMM's settings, which are global to the process."""

import dataclasses

import torch

from estoc._machine import gpu_count, gpu_info

__all__ = ["get_num_sms", "get_pdl", "get_tc_util", "set_num_sms", "set_pdl", "set_tc_util"]


@dataclasses.dataclass
class _Settings:
    max_sms: int = 0
    pdl: bool = True
    tc_util: int = 100


settings = _Settings()


def get_num_sms() -> int:
    """The limit that was set, or else the current GPU's SMs; 0 without a GPU."""
    return settings.max_sms or (gpu_info(torch.cuda.current_device()).sm_count if gpu_count() else 0)


def set_num_sms(new_num_sms: int) -> None:
    """Limits the SMs that each GEMM occupies; 0 lifts the limit."""
    if not isinstance(new_num_sms, int) or new_num_sms < 0:
        raise ValueError(f"set_num_sms: the number is {new_num_sms!r}, but it must be positive, or 0 for no limit")
    settings.max_sms = new_num_sms


def get_pdl() -> bool:
    return settings.pdl


def set_pdl(new_enable_pdl: bool) -> None:
    """Has no effect: estoc's kernels always use programmatic dependent launch (PDL), and wait before they read."""
    settings.pdl = bool(new_enable_pdl)


def get_tc_util() -> int:
    return settings.tc_util


def set_tc_util(new_tc_util: int) -> None:
    """Has no effect, except on `get_tc_util`."""
    settings.tc_util = new_tc_util
