"""Arrays with only a shape, a type and a layout, which the records' rules and the binding read while JAX traces."""

from __future__ import annotations

import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy

from estoc._dtypes import dtype_name
from estoc._frameworks import Array, Framework, Memory, numpy_dtype


class _StandIns(Framework):
    def describe(self, array: StandIn, subject: str) -> Memory:
        strides, step = [0] * len(array.shape), 1
        for axis in reversed(array.order):
            strides[axis], step = step, step * array.shape[axis]
        return Memory(array.address, dtype_name(array.dtype, subject), array.shape, strides, array.gpu)

    def allocate(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> StandIn:
        return StandIn(tuple(shape), numpy.dtype(numpy_dtype(dtype)), tuple(range(len(shape))), zeroed)

    def allocate_by_columns(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> StandIn:
        """XLA's layouts have no padding, and TMA gains nothing from columns that are not aligned."""
        scales = self.allocate(shape, dtype, like, zeroed)
        if shape[-2] % 4 == 0:
            scales.order = (*scales.order[:-2], *scales.order[-2:][::-1])
        return scales

    def from_host(self, values: Array, dtype: str, like: Array) -> Array:
        raise NotImplementedError


@dataclass
class StandIn:
    own_framework: ClassVar[Framework] = _StandIns(None)

    shape: tuple[int, ...]
    dtype: Any
    order: tuple[int, ...]  # The axes, from the outermost in memory.
    zeroed: bool = False
    address: int = 0
    gpu: int | None = None


def stand_in_for(array: Array, order: Sequence[int] | None = None) -> StandIn:
    return StandIn(tuple(array.shape), array.dtype, tuple(range(array.ndim) if order is None else order))


@contextmanager
def placed(arrays: Sequence[StandIn], gpu: int | None) -> Iterator[tuple[int, int]]:
    """Gives the arrays addresses at equal distances, and yields the first one and that distance.

    The library's checks read index vectors on the CPU, and zeros pass them all. So the addresses are of pages of zeros,
    which take no memory since they cannot be written.
    """
    largest = max(math.prod(array.shape) * array.dtype.itemsize for array in arrays)
    pitch = (largest // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    with mmap.mmap(-1, pitch * len(arrays), flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ) as pages:
        first = numpy.frombuffer(pages, "uint8").ctypes.data
        for place, array in enumerate(arrays):
            array.address, array.gpu = first + place * pitch, gpu
        yield first, pitch
