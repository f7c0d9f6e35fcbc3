"""The parts that a `Scaled` may have besides its data and scales: their checks, and how they follow a slice."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from estoc._dtypes import FLOATS, code_name, dtype_name
from estoc._frameworks import Array, framework_of, shown
from estoc._loaded import loaded_torch


class Extra(NamedTuple):
    """What 4-bit codes and the keyword-only arguments add to a `Scaled`. The binding reads it by position."""

    zeros: Array
    tensor_scale: Array  # In f32, and in one of the shapes that the library takes.
    group_index: Array
    scale_dtype: str
    odd: bool  # Whether each row's last byte holds only one code.
    zero_dtype: str | None = None  # The 4-bit type in whose range the zero points lie. Only `prepack` gains from it.


def require_array(array: Array, name: str) -> None:
    if not hasattr(array, "dtype"):
        raise TypeError(f"Scaled: {name} is {shown(array)}, but it must be an array")


def scale_name(scales: Array, stated: Any) -> str:
    held = dtype_name(scales.dtype, "Scaled: scales")
    meant = held if stated is None else dtype_name(stated, "Scaled: scale_dtype")
    if meant != held and not (held == "u8" and meant in ("e4m3", "e8m0")):
        raise TypeError(
            f"Scaled: scale_dtype is {meant} and scales is {held}, but only u8 may stand in, for e4m3 or e8m0"
        )
    return "e8m0" if meant == "u8" else meant


def runs_down(block: Sequence[int]) -> bool:
    """Whether K, along which a weight's blocks run, is its rows."""
    return block[1] == 1 and block[0] != 1


def aligned_tensor_scale(factors: Array, rank: int, block: Sequence[int]) -> Array:
    """With axes of extent 1 added, so that it has `rank` axes and broadcasts to the data."""
    shape = tuple(factors.shape)
    if len(shape) == 1:
        shape = (*shape, 1, 1) if rank > 2 else (1, *shape) if runs_down(block) else (*shape, 1)
    return factors.reshape((1,) * (rank - len(shape)) + shape)


def _in_f32(value: Any, like: Array) -> Array:
    """`torch.compile` traces the branches for tensors."""
    torch = loaded_torch()
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
    if not is_number:
        if not hasattr(value, "dtype"):
            raise TypeError(f"Scaled: tensor_scale is {shown(value)}, but it must be an array or a real number")
        held = dtype_name(value.dtype, "Scaled: tensor_scale")
        if held not in FLOATS:
            raise TypeError(f"Scaled: tensor_scale is {held}, but it must be floating-point")
        if torch is not None and isinstance(value, torch.Tensor):
            return value.float()
        numpy = sys.modules.get("numpy")
        if numpy is None or not isinstance(value, numpy.generic):
            return value if held == "f32" else value.astype("float32")
    if torch is not None and isinstance(like, torch.Tensor):
        return torch.full((), float(value), dtype=torch.float32, device=like.device)
    framework = framework_of(like, "Scaled: data")
    return framework.from_host(sys.modules["numpy"].array(float(value), "float32"), "f32", like)


def checked_tensor_scale(value: Any, like: Array, shape: tuple[int, ...], block: Sequence[int]) -> Array:
    factors = _in_f32(value, like)
    given = tuple(factors.shape)
    if len(shape) > 2 and len(given) == 2:
        factors = factors[:, None, :] if runs_down(block) else factors[:, :, None]
    aligned = tuple(aligned_tensor_scale(factors, len(shape), block).shape)
    if len(aligned) != len(shape) or not _broadcasts(aligned, shape):
        raise ValueError(
            f"Scaled: tensor_scale is {given}, but it must be one value, or one for each matrix or output feature of "
            f"{shape}: [N] for a matrix, and [E] or [E, N] for a batch"
        )
    return factors


def check_zeros(zeros: Array, scales: Array) -> None:
    require_array(zeros, "zeros")
    if tuple(zeros.shape) != tuple(scales.shape):
        raise ValueError(
            f"Scaled: zeros is {tuple(zeros.shape)}, but it must have the scales' shape, {tuple(scales.shape)}"
        )


def narrow_zero_name(zeros: Array, stated: Any) -> str | None:
    """The 4-bit type that the bytes of `zeros` stand in for, if any."""
    if stated is None:
        return None
    meant = code_name(stated, "Scaled: zero_dtype")
    if zeros is None:
        raise TypeError(f"Scaled: zero_dtype is {meant}, but there are no zeros")
    held = dtype_name(zeros.dtype, "Scaled: zeros")
    if meant == held:
        return None
    if (held, meant) not in (("u8", "u4"), ("s8", "s4")):
        raise TypeError(
            f"Scaled: zero_dtype is {meant} and zeros is {held}, but only u8 may stand in for u4, and s8 for s4"
        )
    return meant


def check_group_index(index: Array, shape: tuple[int, ...], block: Sequence[int]) -> None:
    require_array(index, "group_index")
    *batch, rows, columns = shape
    depth, given = rows if runs_down(block) else columns, tuple(index.shape)
    if given[-1:] != (depth,) or len(given) > min(len(batch) + 1, 2) or not _broadcasts(given[:-1], batch):
        raise ValueError(
            f"Scaled: group_index is {given}, but it must be a vector of {depth}, one for each k of {shape}, "
            "or such a vector for each matrix"
        )


def _broadcasts(part: Sequence[int], whole: Sequence[int]) -> bool:
    return all(own == 1 or own == extent for own, extent in zip(part[::-1], whole[::-1], strict=False))


def broadcast_index(extents: Sequence[int], items: Sequence[Any]) -> tuple[Any, ...]:
    """For a part whose axes are the last of those that `items` index. It is whole wherever it is broadcast."""

    def whole(item: Any) -> Any:
        return slice(None) if isinstance(item, (slice, list)) or getattr(item, "ndim", 0) > 0 else 0

    own = items[len(items) - len(extents) :]
    return tuple(item if extent != 1 else whole(item) for extent, item in zip(extents, own, strict=True))
