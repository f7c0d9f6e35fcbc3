"""Layouts and their algebra. The library evaluates everything, so Python agrees with C++ and the shell.

An operation that has no answer raises ValueError, naming the rule.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from estoc import _native
from estoc._picture import draw

Nested: TypeAlias = "int | tuple[Nested, ...]"
Coordinate: TypeAlias = "int | tuple[Coordinate, ...] | None"
Tile: TypeAlias = "Layout | int | Sequence[Layout | int]"
"""A layout, or a tiler: a list whose entry k acts on mode k. An integer n means `n:1`."""


class BankConflicts(NamedTuple):
    ways: int  # The passes of the worst access; 1 means no conflict anywhere.
    passes: int
    ideal_passes: int


class Layout:
    """A function from coordinates to offsets: `Layout("(4,8):(8,1)")`, or `Layout((4, 8), (8, 1))`.

    The text may be any expression that `estoc layout` takes. A shape alone is packed with its first leaf fastest.
    """

    def __init__(self, shape: str | Nested, stride: Nested | None = None) -> None:
        if isinstance(shape, str) and stride is None:
            parts = _native.layout_parts(shape)
        else:
            spelt = f"column_major({_spelt(shape)})" if stride is None else f"{_spelt(shape)}:{_spelt(stride)}"
            parts = _native.layout_parts(_evaluated(spelt))
        self._shape, self._stride, self._swizzle = parts

    @property
    def shape(self) -> Nested:
        return _nested(self._shape)

    @property
    def stride(self) -> Nested:
        return _nested(self._stride)

    @property
    def swizzle(self) -> tuple[int, int, int] | None:
        """The bits, base and shift of the swizzle that is applied to each offset."""
        return self._swizzle if self._swizzle[0] else None

    @property
    def size(self) -> int:
        return int(_call("size", self))

    @property
    def cosize(self) -> int:
        return int(_call("cosize", self))

    @property
    def rank(self) -> int:
        return int(_call("rank", self))

    def __call__(self, first: Nested, *rest: Nested) -> int:
        """The offset of an index, of one index for each mode, or of a nested coordinate."""
        return int(_call("at", self, (first, *rest) if rest else first))

    def mode(self, number: int) -> Layout:
        return Layout(_call("mode", self, number))

    def flatten(self) -> Layout:
        return Layout(_call("flatten", self))

    def group(self, first: int, end: int) -> Layout:
        """With modes `first` to `end - 1` nested as one."""
        return Layout(_call("group", self, first, end))

    def select(self, *modes: int) -> Layout:
        return Layout(_call("select", self, modes))

    def slice(self, *coordinate: Coordinate) -> tuple[Layout, int]:
        """The layout of the modes that are given as None, and the offset of the rest."""
        return Layout(_call("slice", self, coordinate)), int(_call("slice_offset", self, coordinate))

    def coalesce(self) -> Layout:
        """The same function, as flat and short as it can be."""
        return Layout(_call("coalesce", self))

    def coalesce_modes(self) -> Layout:
        return Layout(_call("coalesce_modes", self))

    def compose(self, inner: Tile) -> Layout:
        """`self(inner(i))`."""
        return Layout(_call("compose", self, _tile(inner)))

    def complement(self, extent: int) -> Layout:
        """The offsets at which copies of this layout fill at least 0 to `extent - 1`."""
        return Layout(_call("complement", self, extent))

    def right_inverse(self) -> Layout:
        return Layout(_call("right_inverse", self))

    def left_inverse(self) -> Layout:
        return Layout(_call("left_inverse", self))

    def logical_divide(self, tile: Tile) -> Layout:
        """(within a tile, over the tiles)."""
        return Layout(_call("logical_divide", self, _tile(tile)))

    def zipped_divide(self, tile: Tile) -> Layout:
        """((tile 0, tile 1, ...), (rest 0, rest 1, ...))."""
        return Layout(_call("zipped_divide", self, _tile(tile)))

    def tiled_divide(self, tile: Tile) -> Layout:
        """((tile 0, tile 1, ...), rest 0, rest 1, ...)."""
        return Layout(_call("tiled_divide", self, _tile(tile)))

    def logical_product(self, pattern: Layout) -> Layout:
        """(within this block, over its copies), the copies arranged as `pattern`."""
        return Layout(_call("logical_product", self, pattern))

    def blocked_product(self, pattern: Layout) -> Layout:
        return Layout(_call("blocked_product", self, pattern))

    def raked_product(self, pattern: Layout) -> Layout:
        return Layout(_call("raked_product", self, pattern))

    def recast(self, from_bits: int, to_bits: int) -> Layout:
        """The same memory, as elements of another width."""
        return Layout(_call("recast", self, from_bits, to_bits))

    def swizzled(self, bits: int, base: int, shift: int) -> Layout:
        return Layout(_evaluated(f"compose(swizzle{_spelt((bits, base, shift))},{self})"))

    def bank_conflicts(self, element_bits: int = 32, vector: int = 1) -> BankConflicts:
        """The conflicts in shared memory, with the first mode as the threads and the others as their values."""
        return BankConflicts(*_native.bank_conflicts(str(self), element_bits, vector))

    def svg(self) -> str:
        """A picture of the offsets, with the first mode running down. Notebooks show it."""
        rows = 1 if self.rank == 1 else Layout(self.shape).mode(0).size
        return draw(str(self), rows, self.size // rows, lambda row, column: self(row + rows * column))

    _repr_svg_ = svg

    def __str__(self) -> str:
        plain = f"{self._shape}:{self._stride}"
        return f"compose(swizzle{_spelt(self.swizzle)},{plain})" if self.swizzle else plain

    def __repr__(self) -> str:
        return f"Layout({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        """Equal as written. Two layouts are the same function if they coalesce to equal layouts."""
        return str(self) == str(other) if isinstance(other, Layout) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))


def row_major(*shape: Nested) -> Layout:
    return Layout(_call("row_major", *shape))


def column_major(*shape: Nested) -> Layout:
    return Layout(_call("column_major", *shape))


def concat(*modes: Layout) -> Layout:
    """The layout whose modes are the arguments."""
    return Layout(_call("concat", *modes))


class _Tiler(NamedTuple):
    entries: Sequence[Layout | int]


def _tile(tile: Tile) -> Layout | _Tiler:
    if isinstance(tile, list | tuple):
        return _Tiler(tile)
    return Layout(tile, 1) if isinstance(tile, int) else tile  # type: ignore[return-value]


def _spelt(value: object) -> str:
    if isinstance(value, _Tiler):
        return f"[{','.join(map(_spelt, value.entries))}]"
    if isinstance(value, tuple | list):
        return f"({','.join(map(_spelt, value))})"
    if value is None or isinstance(value, Layout):
        return "_" if value is None else str(value)
    if not hasattr(value, "__index__"):
        raise TypeError(f"Layout: an argument is {value!r}, but it must be an integer, a tuple or a Layout")
    return str(operator.index(value))


def _nested(text: str) -> Nested:
    value: Nested = ast.literal_eval(text.replace(")", ",)"))
    return value


def _evaluated(expression: str) -> str:
    try:
        return _native.evaluate_layout(expression)
    except ValueError as error:
        # The caller never saw this text, so a column of it would not help.
        raise ValueError(re.sub(r"^column \d+: ", "", str(error))) from None


def _call(function: str, *arguments: object) -> str:
    return _evaluated(function + _spelt(arguments))
