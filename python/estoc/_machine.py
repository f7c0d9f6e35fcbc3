"""What this build holds, and what the hardware offers."""

from collections.abc import Sequence
from typing import NamedTuple

from estoc import _native


class KernelInfo(NamedTuple):
    name: str
    operation: str
    device: str
    description: str


class CpuInfo(NamedTuple):
    name: str
    vector_unit: str
    threads: int
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int


class GpuInfo(NamedTuple):
    name: str
    compute_capability: int  # 90 on an H100.
    sm_count: int
    shared_bytes_per_sm: int
    shared_bytes_per_block: int
    l2_bytes: int
    memory_bytes: int
    clock_hertz: float
    memory_bytes_per_second: float


def kernels() -> list[KernelInfo]:
    """The manifest: every kernel in this build, whether or not this machine can run it. It does not start CUDA."""
    return [KernelInfo(*row) for row in _native.kernels()]


def cpu_info() -> CpuInfo:
    return CpuInfo(*_native.cpu_info())


def gpu_count() -> int:
    """Zero, and no error, without a driver or in a build without CUDA."""
    return _native.gpu_count()


def gpu_info(index: int = 0) -> GpuInfo:
    return GpuInfo(*_native.gpu_info(index))


def max_active_clusters(cluster: Sequence[int], index: int = 0, kernel: str | None = None) -> int:
    """How many clusters of (x, y) or (x, y, z) CTAs can be active at once on a GPU.

    The CTAs are those of `kernel`, a name from `kernels()`. Without one, each CTA fills an SM.
    """
    if not (isinstance(cluster, tuple | list) and 1 <= len(cluster) <= 3 and all(isinstance(n, int) for n in cluster)):
        raise TypeError(f"max_active_clusters: cluster is {cluster!r}, but it must be 1 to 3 integers")
    x, y, z = (*cluster, 1, 1)[:3]
    return _native.max_active_clusters(x, y, z, index, kernel or "")
