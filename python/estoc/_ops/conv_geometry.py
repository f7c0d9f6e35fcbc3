"""A convolution's keywords that have a value for each axis, and the extents that follow from them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

from estoc._frameworks import shown
from estoc._keywords import Keywords, Kind
from estoc._scaled import SEQUENCES

_MOST_AXES = 3
_MOST_PADDING = 2**31 - 1


def _is_integer(value: Any) -> bool:
    # Dynamo cannot look for an attribute of a number that it traces as a symbol.
    if isinstance(value, int):
        return True
    return hasattr(value, "__index__") and getattr(value, "ndim", 0) == 0 and "int" in str(getattr(value, "dtype", int))


def _plain(value: Any) -> Any:
    """NumPy's small integers would overflow in the rule for the extents. A tracer's symbols have no `ndim`."""
    return value if isinstance(value, int) or not hasattr(value, "ndim") else operator.index(value)


def _integers(values: Sequence[Any]) -> tuple[int, ...] | None:
    for value in values:
        if not isinstance(value, int):
            return tuple(map(_plain, values)) if all(map(_is_integer, values)) else None
    return tuple(values)


def per_axis(given: Any, subject: str) -> tuple[int, ...]:
    """One integer for all the axes, or one for each."""
    values = _integers(given if isinstance(given, SEQUENCES) else (given,))
    if values is None or not 1 <= len(values) <= _MOST_AXES:
        raise TypeError(f"{subject} is {shown(given)}, but it must be an integer, or one for each spatial axis")
    return values


def sides_of(padding: Any, subject: str) -> Keywords:
    """The keywords `padding` and `padding_high`, if any axis has a pair. Otherwise none."""
    if not isinstance(padding, SEQUENCES) or not any(isinstance(axis, SEQUENCES) for axis in padding):
        return {}
    pairs = [_integers(axis if isinstance(axis, SEQUENCES) else (axis, axis)) or () for axis in padding]
    if len(pairs) > _MOST_AXES or any(len(pair) != 2 for pair in pairs):
        raise TypeError(
            f"{subject} is {shown(padding)}, but each spatial axis must have an integer or a (low, high) pair of them"
        )
    return {"padding": [pair[0] for pair in pairs], "padding_high": [pair[1] for pair in pairs]}


def refuse_flat_pairs(padding: Any, axes: int, subject: str) -> None:
    """Two numbers for each axis are most likely pairs that lack their brackets."""
    values = _integers(padding) if isinstance(padding, SEQUENCES) and len(padding) == 2 * axes else None
    if values:
        raise ValueError(
            f"{subject} is {values}, but it must have one entry, or one for each spatial axis, and there "
            f"{'is 1' if axes == 1 else f'are {axes}'}; write (low, high) pairs in a list, as in "
            f"{list(zip(values[::2], values[1::2], strict=True))}"
        )


def checked_shape(shape: Any, subject: str) -> tuple[int, ...]:
    extents = _integers(shape) if isinstance(shape, SEQUENCES) else None
    if extents is None:
        raise TypeError(f"{subject} is {shown(shape)}, but it must be a tuple of integers, as an array's shape is")
    for extent in extents:
        if extent < 0:
            raise ValueError(f"{subject} is {extents}, but no extent may be negative")
    return extents


def output_extents(inputs: Sequence[int], filters: Sequence[int], keywords: Keywords) -> list[int]:
    """Along the spatial axes, for normalised keywords. It is lenient, and leaves errors to the library."""
    strides, dilations = keywords.get("stride") or (1,), keywords.get("dilation") or (1,)
    lows = keywords.get("padding") or (0,)
    highs = keywords.get("padding_high") or lows
    extents = []
    for axis, extent in enumerate(inputs):
        low, high = lows[axis % len(lows)], highs[axis % len(highs)]
        stride, dilation = strides[axis % len(strides)], dilations[axis % len(dilations)]
        spare = extent + low + high - dilation * (filters[axis] - 1) - 1
        fits = spare >= 0 and stride > 0 and dilation > 0 and low <= _MOST_PADDING and high <= _MOST_PADDING
        extents.append(spare // stride + 1 if fits else 0)
    return extents


Shape: TypeAlias = Sequence[int]
Steps: TypeAlias = Annotated[int | Sequence[int] | None, Kind("SymInt[]", per_axis)]
Padding: TypeAlias = Annotated[int | Sequence[int | Sequence[int]] | None, Kind("SymInt[]", per_axis)]
