"""A gather of rows, and its transpose, for the backward passes. A number that names no row is ignored."""

from __future__ import annotations

from estoc._frameworks import Array
from estoc._ops.neutral import accumulator_dtype, added, cast, full, namespace, where


def _or_spare_row(index: Array, count: int) -> Array:
    """A mask would give a shape that only the host could learn, so such numbers name one more row instead."""
    return where((index >= 0) & (index < count), index, count)


def picked_rows(rows: Array, index: Array) -> Array:
    with_spare = namespace(rows).concatenate([rows, full((1, *rows.shape[1:]), 0, rows)])
    return with_spare[_or_spare_row(index, rows.shape[0])]


def summed_rows(rows: Array, index: Array, count: int) -> Array:
    """Row r of the result is the sum of the `rows` whose `index` is r, in at least f32."""
    rows = cast(rows, accumulator_dtype(rows))
    return added(full((count + 1, rows.shape[1]), 0, rows), _or_spare_row(index, count), rows)[:count]
