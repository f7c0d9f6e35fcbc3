"""Arrays with a scale for each block."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType
from typing import Any, ClassVar, NamedTuple, TypeAlias

from estoc._checkpoint import read_weight
from estoc._dtypes import FP8, PACKED, DTypeLike, code_name
from estoc._frameworks import Array, shown
from estoc._loaded import loaded_torch, notice_jax
from estoc._parts import (
    Extra,
    aligned_tensor_scale,
    broadcast_index,
    check_group_index,
    check_zeros,
    checked_tensor_scale,
    narrow_zero_name,
    require_array,
    runs_down,
    scale_name,
)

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
    extra: Extra | None = None


def is_index(value: object) -> bool:
    """Dynamo cannot look for an attribute of a number that it traces as a symbol, but it counts that as an int."""
    return isinstance(value, int) or hasattr(value, "__index__")


def checked_pair(pair: Sequence[int], subject: str) -> tuple[int, int]:
    if isinstance(pair, SEQUENCES) and len(pair) == 2 and is_index(pair[0]) and is_index(pair[1]):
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


def is_odd(dtype: str, columns: int) -> bool:
    """Whether a row ends in half a byte. A tracer settles the branch, and so gives a constant."""
    return True if dtype in PACKED and columns % 2 == 1 else False  # noqa: SIM210


def _checked_shape(data: Array, dtype: str, stated: Sequence[int] | None) -> tuple[int, ...]:
    held = tuple(data.shape)
    if len(held) < 2:
        raise ValueError(f"Scaled: data is {held}, but it must be a matrix or a batch of them")
    whole = (*held[:-1], 2 * held[-1]) if dtype in PACKED else held
    if stated is None or (isinstance(stated, SEQUENCES) and tuple(stated) == whole):
        return whole
    odd = (*whole[:-1], whole[-1] - 1)
    if dtype in PACKED and odd[-1] > 0 and isinstance(stated, SEQUENCES) and tuple(stated) == odd:
        return odd
    choices = f"{whole} or {odd}" if dtype in PACKED and odd[-1] > 0 else whole
    raise ValueError(f"Scaled: shape is {shown(stated)}, but {dtype} data that is {held} holds {choices}")


def _byte_range(begin: int, end: int, extent: int, dtype: str) -> slice:
    if begin == end:
        return slice(0, 0)
    if begin % 2 == 1 or (end % 2 == 1 and end != extent):
        raise ValueError(
            f"Scaled: the slice is {begin}:{end}, but two {dtype} codes share a byte along that axis, "
            "and a slice must not split one"
        )
    return slice(begin // 2, (end + 1) // 2)


class Composite:
    """An operand that is not one array. Its `_stored` has `data`, `dtype`, `transposed` and `extra`."""

    _stored: Any

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError  # An abstract class would make `isinstance` slower, and every call uses that.

    @property
    def dtype(self) -> str:
        """The library's name for the type of the elements, such as "e4m3"."""
        name: str = self._stored.dtype
        return name


class Scaled(Composite):
    """A matrix, or a batch of them, whose element (i, j) stands for `(data[i, j] - zeros[b]) * scales[b] *
    tensor_scale`, where `b` is `((i + origin[0]) // block[0], (j + origin[1]) // block[1])`.

    It copies nothing but a `tensor_scale` that is not in f32, and edge blocks may be partial.

    Args:
        scales: f32, f16, bf16, e4m3 or e8m0. uint8 holds e8m0, unless `scale_dtype` says e4m3.
        dtype: The type of `data` that is held as uint8: FP8, as in CuPy, or "u4", "s4" or "e2m1". Two of those share a
            byte along the last axis, the even one low, and `shape`, `block` and slices count codes.
        zeros: The zero points of integer codes, in uint8 or int8 and shaped like the scales.
        zero_dtype: "u4" or "s4" states that they all lie in that type's range, so that `prepack` may keep only 4 bits.
        tensor_scale: One value; [N], one for each output feature of a matrix; or [E] or [E, N] for a batch.
        group_index: [K] or [E, K], in int32 or int64: the block of each k, for GPTQ's scattered groups.
        shape: In codes. It is needed only if the last extent is odd, so that each row ends in half a byte.
    """

    _stored: Stored
    _dequantize: ClassVar[Callable[..., Array]]  # `estoc.dequantize`. Its module imports this one, and so sets this.

    def __init__(
        self,
        data: Array,
        scales: Array,
        block: Sequence[int],
        origin: Sequence[int] = (0, 0),
        dtype: DTypeLike = None,
        *,
        zeros: Array = None,
        tensor_scale: Array | float = None,
        group_index: Array = None,
        scale_dtype: DTypeLike = None,
        shape: Sequence[int] | None = None,
        zero_dtype: DTypeLike = None,
    ) -> None:
        notice_jax()  # It may be given to JAX as a pytree before any call.
        require_array(data, "data")
        require_array(scales, "scales")
        held = code_name(data.dtype, "Scaled: data")
        meant = held if dtype is None else code_name(dtype, "Scaled: dtype")
        if meant != held and not (held == "u8" and (meant in FP8 or meant in PACKED)):
            raise TypeError(
                f"Scaled: dtype is {meant} and data is {held}, but only u8 may stand in for an FP8 or a 4-bit type"
            )
        block, origin = checked_pair(block, "Scaled: block"), checked_pair(origin, "Scaled: origin")
        plain = zeros is None and tensor_scale is None and group_index is None and meant not in PACKED
        if plain and scale_dtype is None and shape is None and zero_dtype is None:
            self._stored = Stored(data, scales, block, origin, meant, False)
            return

        if held in PACKED:
            data = data.view(loaded_torch().uint8)  # Few of PyTorch's operations take float4_e2m1fn_x2.
        codes = _checked_shape(data, meant, shape)
        if zeros is not None:
            check_zeros(zeros, scales)
        if tensor_scale is not None:
            tensor_scale = checked_tensor_scale(tensor_scale, data, codes, block)
        if group_index is not None:
            check_group_index(group_index, codes, block)
        scale_type = scale_name(scales, scale_dtype)
        if scale_dtype is None and meant == "e2m1" and 16 in block and code_name(scales.dtype, "scales") == "u8":
            raise TypeError(
                "Scaled: scales is u8, which means e8m0, but NVFP4's blocks of 16 have e4m3 scales; state scale_dtype"
            )
        zero_type = narrow_zero_name(zeros, zero_dtype)
        extra = Extra(zeros, tensor_scale, group_index, scale_type, is_odd(meant, codes[-1]), zero_type)
        needed = not plain or scale_type != scale_name(scales, None)
        self._stored = Stored(data, scales, block, origin, meant, False, extra if needed else None)

    @staticmethod
    def from_checkpoint(tensors: Mapping[str, Array], config: Any = None) -> Scaled:
        """One layer's weight, as [N, K] or [E, N, K], in the framework and on the device of its codes.

        Args:
            tensors: The layer's own tensors by name, such as "qweight" or "weight_scale". A bias may be among them.
            config: The checkpoint's `quantization_config`, as a dict or as transformers' object. FP8 and FP4 can do
                without.
        """
        data, scales, block, keywords = read_weight(tensors, config)
        return Scaled(data, scales, block, **keywords)

    def _oriented(self, part: Array) -> Array:
        return part.swapaxes(-1, -2) if self._stored.transposed and part is not None else part

    @property
    def data(self) -> Array:
        """4-bit codes are given as their bytes."""
        return self._oriented(self._stored.data)

    @property
    def scales(self) -> Array:
        return self._oriented(self._stored.scales)

    @property
    def zeros(self) -> Array:
        extra = self._stored.extra
        return None if extra is None else self._oriented(extra.zeros)

    @property
    def tensor_scale(self) -> Array:
        """In f32. Axes of extent 1 are added to [E, N], and by a slice or `T`, so that it broadcasts to the data."""
        stored = self._stored
        factors = None if stored.extra is None else stored.extra.tensor_scale
        if factors is None or factors.ndim == 0 or not stored.transposed:
            return factors
        return self._oriented(aligned_tensor_scale(factors, stored.data.ndim, stored.block))

    @property
    def group_index(self) -> Array:
        extra = self._stored.extra
        return None if extra is None else extra.group_index

    @property
    def scale_dtype(self) -> str:
        """The library's name for the type of the scales, such as "e8m0" for those that are held as bytes."""
        extra = self._stored.extra
        return scale_name(self._stored.scales, None) if extra is None else extra.scale_dtype

    @property
    def zero_dtype(self) -> str | None:
        """The library's name for the type of the zero points, such as "u4" for bytes that hold no more than that."""
        extra = self._stored.extra
        if extra is None or extra.zeros is None:
            return None
        return extra.zero_dtype or code_name(extra.zeros.dtype, "Scaled: zeros")

    @property
    def block(self) -> tuple[int, int]:
        return self._stored.block[::-1] if self._stored.transposed else self._stored.block

    @property
    def origin(self) -> tuple[int, int]:
        """Where a slice starts inside its first block."""
        return self._stored.origin[::-1] if self._stored.transposed else self._stored.origin

    @property
    def shape(self) -> tuple[int, ...]:
        stored = self._stored
        shape = tuple(stored.data.shape)
        if stored.extra is not None and stored.dtype in PACKED:
            shape = (*shape[:-1], 2 * shape[-1] - (1 if stored.extra.odd else 0))
        return shape[:-2] + shape[-2:][::-1] if stored.transposed else shape

    @property
    def T(self) -> Scaled:
        """The last two axes swapped."""
        data, scales, block, origin, dtype, transposed, extra = self._stored
        return unchecked(Stored(data, scales, block, origin, dtype, not transposed, extra))

    def dequantize(self, dtype: DTypeLike = None, *, out: Array = None) -> Array:
        """The values that it stands for, in f32 unless `dtype` or `out` says otherwise."""
        return Scaled._dequantize(self, dtype, out=out)

    def __getitem__(self, index: Axis | tuple[Axis, ...]) -> Scaled:
        """Slices, which may cut blocks but not bytes. An integer picks a matrix from a batch."""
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

        if self._stored.transposed:
            return self.T._sliced(batch, columns, rows).T
        return self._sliced(batch, rows, columns)

    def _require_scales_for(self, side: int) -> None:
        """A slice keeps only the scales that it needs, so a later call could not tell that the blocks are wrong."""
        _, scales, block, origin, *_ = self._stored
        extent = self.shape[side - 2]
        if block[side] <= 1 or scales.ndim < 2 or extent == 0:
            return
        count = block_count(extent, block[side], origin[side])
        if scales.shape[side - 2] != count:
            raise ValueError(
                f"Scaled: an axis of {extent} has {scales.shape[side - 2]} scales, "
                f"but in blocks of {block[side]} it needs {count}"
            )

    def _sliced(self, batch: Sequence[Any], rows: Any, columns: Any) -> Scaled:
        """For one that is not transposed."""
        data, scales, block, origin, dtype, _, extra = self._stored
        shape = self.shape
        scattered = None if extra is None or extra.group_index is None else 0 if runs_down(block) else 1
        ranges, spans, origins = [], [], []
        for side, (axis, extent) in enumerate(zip((rows, columns), shape[-2:], strict=True)):
            if side != scattered:
                self._require_scales_for(side)
            begin = _position(axis.start, 0, extent)
            end = max(_position(axis.stop, extent, extent), begin)
            start, size = begin + origin[side], max(block[side], 1)
            first, inside = start // size, start % size  # Dynamo cannot trace divmod of symbols.
            ranges.append(slice(begin, end))
            # Any of the scattered groups may be among the columns that are left.
            spans.append(
                slice(None)
                if side == scattered
                else slice(first, first + block_count(end - begin, block[side], inside))
            )
            origins.append(origin[side] if side == scattered else inside)

        picks = []
        if 2 < scales.ndim <= len(shape):
            # Scales broadcast along an axis of extent 1, which may be left out only if it is their first.
            picks = [
                item if scales.shape[axis] != 1 else slice(None) if axis > 0 and isinstance(item, slice) else 0
                for axis, item in enumerate(batch[len(shape) - scales.ndim :])
            ]
        blocks = (*picks, ..., *spans)
        if extra is not None:
            zeros, factors, index, scale_dtype, _, zero_dtype = extra
            if factors is not None and factors.ndim > 0:
                factors = aligned_tensor_scale(factors, len(shape), block)
                factors = factors[broadcast_index(factors.shape, (*batch, *ranges))]
            if scattered is not None:
                index = index[(*broadcast_index(index.shape[:-1], batch), ranges[scattered])]
            odd = is_odd(dtype, ranges[1].stop - ranges[1].start)
            extra = Extra(None if zeros is None else zeros[blocks], factors, index, scale_dtype, odd, zero_dtype)
        if dtype in PACKED:
            columns = _byte_range(ranges[1].start, ranges[1].stop, shape[-1], dtype)
        part = data[(*batch, rows, columns)]
        return unchecked(Stored(part, scales[blocks], block, (origins[0], origins[1]), dtype, False, extra))

    def __setstate__(self, state: dict[str, Any]) -> None:
        notice_jax()
        self.__dict__.update(state)

    def __repr__(self) -> str:
        return f"Scaled(shape={self.shape}, dtype={self.dtype!r}, block={self.block}, origin={self.origin})"


Operand: TypeAlias = Array | Composite
"""An array, a `Scaled` or a `Prepacked`."""


def unchecked(stored: Stored) -> Scaled:
    """Makes a `Scaled` of parts that are known to be valid. Checking them would add microseconds to each call."""
    scaled = object.__new__(Scaled)
    scaled._stored = stored
    return scaled


def array_of(operand: Operand) -> Array:
    """An array that tells an operand's framework and device."""
    return operand._stored.data if isinstance(operand, Composite) else operand
