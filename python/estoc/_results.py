"""The shape and type of a result, and its allocation."""

from __future__ import annotations

from typing import NamedTuple

from estoc._dtypes import COMPLEX, FP8, INTEGERS, dtype_name
from estoc._frameworks import Array, Framework, framework_of
from estoc._keywords import Keywords
from estoc._scaled import Operand, Scaled, Stored, block_count, unchecked

ROW_BLOCK = (1, 128)


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    zeroed: bool = False  # For calls that do not write every row.
    block: tuple[int, int] | None = None  # With a block, the result is a `Scaled`.
    origin: tuple[int, int] = (0, 0)
    scale_dtype: str = "f32"

    def allocate(self, framework: Framework, like: Array) -> Operand:
        data = framework.allocate(self.shape, self.dtype, like, self.zeroed)
        if self.block is None:
            return data
        *_, rows, columns = 1, 1, *self.shape
        counts = block_count(rows, self.block[0], self.origin[0]), block_count(columns, self.block[1], self.origin[1])
        allocate = framework.allocate_by_columns if self.block[0] == 1 else framework.allocate
        scales = allocate(self.shape[:-2] + counts, self.scale_dtype, like, self.zeroed)
        return unchecked(Stored(data, scales, self.block, self.origin, self.dtype, False))


def finished(framework: Framework, out: Operand) -> Operand:
    if not isinstance(out, Scaled):
        return framework.finish(out)
    out._stored = out._stored._replace(data=framework.finish(out.data), scales=framework.finish(out.scales))
    return out


def dtype_of(operand: Operand, subject: str) -> str:
    if isinstance(operand, Scaled):
        return operand.dtype
    framework_of(operand, subject)
    return dtype_name(operand.dtype, subject)


def broadcast_extent(one: int, other: int) -> int:
    """Equality is tested first, because a tracer can settle that even for an extent that data decides."""
    return one if one == other or one != 1 else other


def product_dtype(call: str, a: Operand, b: Operand, keywords: Keywords) -> str:
    """`out_dtype`, or else that of `c`, or else the narrowest that holds both operands."""
    left, right = dtype_of(a, f"{call}: a"), dtype_of(b, f"{call}: b")
    stated: str | None = keywords.get("out_dtype")
    if stated:
        return stated
    if keywords.get("c") is not None:
        return dtype_of(keywords["c"], f"{call}: c")
    if left in INTEGERS or right in INTEGERS:
        return "s32"
    wide = {dtype for dtype in (left, right) if dtype not in FP8} or {"bf16"}
    if len(wide) == 1:
        return wide.pop()
    if left in COMPLEX or right in COMPLEX:
        return "c128" if "c128" in wide or "f64" in wide else "c64"
    return "f64" if "f64" in wide else "f32"
