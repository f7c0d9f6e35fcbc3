"""Arrays with a scale for each block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import ClassVar, NamedTuple, TypeAlias

from estoc._dtypes import FP8, DTypeLike, dtype_name
from estoc._frameworks import Array, shown

Axis: TypeAlias = int | slice | EllipsisType

SEQUENCES = (tuple, list)
"""For `isinstance`. PyTorch 2.7 cannot compile `tuple | list`."""


class Stored(NamedTuple):
    """The parts of a `Scaled`. The binding reads them by position."""

    data: Array
    scales: Array
    block: tuple[int, int]
    origin: tuple[int, int]
    dtype: str
    transposed: bool  # Kept as a flag because JAX would transpose by copying.


def checked_pair(pair: Sequence[int], subject: str) -> tuple[int, int]:
    if (
        isinstance(pair, SEQUENCES)
        and len(pair) == 2
        and hasattr(pair[0], "__index__")
        and hasattr(pair[1], "__index__")
    ):
        return pair[0], pair[1]
    raise TypeError(f"{subject} is {shown(pair)}, but it must be two integers")


def block_count(extent: int, block: int, origin: int) -> int:
    """How many blocks an axis touches. A block or an origin that the library will refuse still gives a count."""
    if block < 1:
        return 0
    inside = origin % block
    count = (inside + extent + block - 1) // block
    # An empty axis touches none. The division tests for that, as a tracer cannot branch on an extent that data decides.
    return count if inside == 0 else count - 1 // (extent + 1)


def _position(bound: int | None, default: int, extent: int) -> int:
    """Resolves one bound of a slice, as `slice.indices` would if `torch.compile` could trace it."""
    return default if bound is None else max(bound + extent, 0) if bound < 0 else min(bound, extent)


class Scaled:
    """A matrix, or a batch of them, whose element (i, j) stands for
    `data[i, j] * scales[(i + origin[0]) // block[0], (j + origin[1]) // block[1]]`.

    It copies nothing, and edge blocks may be partial. `scales` are f32, or e8m0, which may be held as uint8.
    `dtype` names the FP8 type of `data` that is held as bytes, as it must be in CuPy.
    """

    _dequantize: ClassVar[Callable[..., Array]]  # `estoc.dequantize`. Its module imports this one, and so sets this.

    def __init__(
        self,
        data: Array,
        scales: Array,
        block: Sequence[int],
        origin: Sequence[int] = (0, 0),
        dtype: DTypeLike = None,
    ) -> None:
        for name, array in (("data", data), ("scales", scales)):
            if not hasattr(array, "dtype"):
                raise TypeError(f"Scaled: {name} is {shown(array)}, but it must be an array")
        held = dtype_name(data.dtype, "Scaled: data")
        meant = held if dtype is None else dtype_name(dtype, "Scaled: dtype")
        if meant != held and not (held == "u8" and meant in FP8):
            raise TypeError(f"Scaled: dtype is {meant} and data is {held}, but only u8 may stand in for an FP8 type")
        block, origin = checked_pair(block, "Scaled: block"), checked_pair(origin, "Scaled: origin")
        self._stored = Stored(data, scales, block, origin, meant, False)

    @property
    def data(self) -> Array:
        return self._stored.data.swapaxes(-1, -2) if self._stored.transposed else self._stored.data

    @property
    def scales(self) -> Array:
        return self._stored.scales.swapaxes(-1, -2) if self._stored.transposed else self._stored.scales

    @property
    def block(self) -> tuple[int, int]:
        return self._stored.block[::-1] if self._stored.transposed else self._stored.block

    @property
    def origin(self) -> tuple[int, int]:
        """Where a slice starts inside its first block."""
        return self._stored.origin[::-1] if self._stored.transposed else self._stored.origin

    @property
    def dtype(self) -> str:
        """The library's name for the type of the elements, such as "e4m3"."""
        return self._stored.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        shape = tuple(self._stored.data.shape)
        return shape[:-2] + shape[-2:][::-1] if self._stored.transposed else shape

    @property
    def T(self) -> Scaled:
        """The last two axes swapped."""
        data, scales, block, origin, dtype, transposed = self._stored
        return unchecked(Stored(data, scales, block, origin, dtype, not transposed))

    def dequantize(self, dtype: DTypeLike = None, *, out: Array = None) -> Array:
        """The values that it stands for, in f32 unless `dtype` or `out` says otherwise."""
        return Scaled._dequantize(self, dtype, out=out)

    def __getitem__(self, index: Axis | tuple[Axis, ...]) -> Scaled:
        """Slices, which may start and end inside blocks. An integer picks a matrix from a batch."""
        items = index if isinstance(index, tuple) else (index,)
        rank = len(self.shape)
        gap = min([len(items)] + [place for place, item in enumerate(items) if item is ...])
        before, after = items[:gap], items[gap + 1 :]
        items = (*before, *[slice(None)] * (rank - len(before) - len(after)), *after)
        *batch, rows, columns = items
        if len(items) > rank or any(item is None or item is ... for item in batch):
            raise IndexError(f"Scaled: the index is {index}, but it must be for the {rank} axes that there are")
        if not all(isinstance(axis, slice) and axis.step in (None, 1) for axis in (rows, columns)):
            raise IndexError(f"Scaled: the index is {index}, but rows and columns take only slices of step 1")

        scales = self.scales
        if 2 < scales.ndim <= rank:
            # Scales broadcast along an axis of extent 1, which may be left out only if it is their first.
            picks = [
                item if scales.shape[axis] != 1 else slice(None) if axis > 0 and isinstance(item, slice) else 0
                for axis, item in enumerate(batch[rank - scales.ndim :])
            ]
            scales = scales[tuple(picks)]
        spans, origins = [], []
        for axis, extent, block, origin in zip((rows, columns), self.shape[-2:], self.block, self.origin, strict=True):
            assert isinstance(axis, slice)
            begin, end = _position(axis.start, 0, extent), _position(axis.stop, extent, extent)
            first, inside = divmod(begin + origin, max(block, 1))
            spans.append(slice(first, first + block_count(max(end - begin, 0), block, inside)))
            origins.append(inside)
        return Scaled(self.data[items], scales[(..., *spans)], self.block, origins, self.dtype)

    def __repr__(self) -> str:
        return f"Scaled(shape={self.shape}, dtype={self.dtype!r}, block={self.block}, origin={self.origin})"


Operand: TypeAlias = Array | Scaled
"""An array or a `Scaled`."""


def unchecked(stored: Stored) -> Scaled:
    """Makes a `Scaled` of parts that are known to be valid. Checking them would add microseconds to each call."""
    scaled = object.__new__(Scaled)
    scaled._stored = stored
    return scaled


def array_of(operand: Operand) -> Array:
    """An array that tells an operand's framework and device."""
    return operand._stored.data if isinstance(operand, Scaled) else operand
