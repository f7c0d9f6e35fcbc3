"""The shape and type of a result, and its allocation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from estoc._dtypes import CODES, COMPLEX, FP8, INTEGERS, PACKED, dtype_name
from estoc._frameworks import Array, Framework, framework_of
from estoc._keywords import Keywords
from estoc._parts import Extra
from estoc._prepacked import Prepacked
from estoc._scaled import Composite, Operand, Scaled, Stored, block_count, unchecked

ROW_BLOCK = (1, 128)


class Codes(NamedTuple):
    """The form of a `Scaled` result that has an `Extra`."""

    dtype: str
    scale_dtype: str
    has_zeros: bool
    has_tensor_scale: bool
    odd: bool
    transposed: bool  # 4-bit codes share bytes along K, so where that is the rows, they are stored transposed.

    def joined(self, parts: list[Array], block: Sequence[int], origin: Sequence[int]) -> Scaled:
        """Takes its arrays, as they are stored, from the front of `parts`."""
        data, scales = parts.pop(0), parts.pop(0)
        zeros = parts.pop(0) if self.has_zeros else None
        factors = parts.pop(0) if self.has_tensor_scale else None
        # The quantiser chooses each zero point among the codes.
        extra = Extra(zeros, factors, None, self.scale_dtype, self.odd, "u4" if self.dtype == "u4" else None)
        first, second = (1, 0) if self.transposed else (0, 1)
        blocks = (block[first], block[second]), (origin[first], origin[second])
        return unchecked(Stored(data, scales, *blocks, self.dtype, self.transposed, extra))


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    zeroed: bool = False  # For calls that do not write every row.
    block: tuple[int, int] | None = None  # With a block, the result is a `Scaled`.
    origin: tuple[int, int] = (0, 0)
    scale_dtype: str = "f32"
    codes: Codes | None = None

    def allocate(self, framework: Framework, like: Array) -> Array | Scaled:
        if self.codes is not None:
            return self._allocate_codes(self.codes, framework, like)
        data = framework.allocate(self.shape, self.dtype, like, self.zeroed)
        if self.block is None:
            return data
        *_, rows, columns = 1, 1, *self.shape
        counts = block_count(rows, self.block[0], self.origin[0]), block_count(columns, self.block[1], self.origin[1])
        allocate = framework.allocate_by_columns if self.block[0] == 1 else framework.allocate
        scales = allocate(self.shape[:-2] + counts, self.scale_dtype, like, self.zeroed)
        return unchecked(Stored(data, scales, self.block, self.origin, self.dtype, False))

    def _allocate_codes(self, codes: Codes, framework: Framework, like: Array) -> Scaled:
        assert self.block is not None
        order = -1 if codes.transposed else 1
        batch, (rows, columns) = self.shape[:-2], (1, 1, *self.shape)[-2:][::order]
        block, origin = self.block[::order], self.origin[::order]
        if self.dtype in PACKED:
            # The library leaves the rest of an odd row's last byte as it is.
            data = framework.allocate((*batch, rows, (columns + 1) // 2), "u8", like, self.zeroed or codes.odd)
        else:
            data = framework.allocate(self.shape, self.dtype, like, self.zeroed)
        counts = *batch, block_count(rows, block[0], origin[0]), block_count(columns, block[1], origin[1])
        # Only the kernels for FP8 gain from padded columns, and `torch.export` cannot save those from a GPU.
        allocate = framework.allocate_by_columns if block[0] == 1 and self.dtype in FP8 else framework.allocate
        parts = [data, allocate(counts, self.scale_dtype, like, self.zeroed)]
        if codes.has_zeros:
            parts.append(allocate(counts, "u8", like, self.zeroed))
        if codes.has_tensor_scale:
            parts.append(framework.allocate(batch, "f32", like, True))  # An empty matrix leaves it as it is.
        return codes.joined(parts, self.block, self.origin)


def finished(framework: Framework, out: Operand) -> Operand:
    if not isinstance(out, Scaled):
        return framework.finish(out)
    stored, extra = out._stored, out._stored.extra
    if extra is not None:
        zeros, factors = (None if part is None else framework.finish(part) for part in extra[:2])
        extra = extra._replace(zeros=zeros, tensor_scale=factors)
    out._stored = stored._replace(
        data=framework.finish(stored.data), scales=framework.finish(stored.scales), extra=extra
    )
    return out


def dtype_of(operand: Operand, subject: str) -> str:
    if isinstance(operand, Composite):
        return operand.dtype
    framework_of(operand, subject)
    return dtype_name(operand.dtype, subject)


def leading_extents(matrix: Array, subject: str) -> tuple[int, int]:
    """A matrix's shape. An array of another rank still gives two extents, so that the library can refuse it."""
    dtype_of(matrix, subject)
    rows, columns, *_ = (*tuple(matrix.shape), 0, 0)
    return rows, columns


def broadcast_extent(one: int, other: int) -> int:
    """Equality is tested first, because a tracer can settle that even for an extent that data decides."""
    return one if one == other or one != 1 else other


def _has_scales(operand: Operand) -> bool:
    return operand._stored.has_scales if isinstance(operand, Prepacked) else isinstance(operand, Scaled)


def product_dtype(call: str, a: Operand, b: Operand, keywords: Keywords, names: Sequence[str] = ("a", "b")) -> str:
    """`out_dtype`, or else that of `c`, or else the narrowest that holds both operands."""
    left, right = dtype_of(a, f"{call}: {names[0]}"), dtype_of(b, f"{call}: {names[1]}")
    stated: str | None = keywords.get("out_dtype")
    if stated:
        return stated
    if keywords.get("c") is not None:
        return dtype_of(keywords["c"], f"{call}: c")
    if (left in INTEGERS or right in INTEGERS) and not (_has_scales(a) or _has_scales(b)):
        return "s32"
    wide = {dtype for dtype in (left, right) if dtype not in CODES} or {"bf16"}
    if len(wide) == 1:
        return wide.pop()
    if left in COMPLEX or right in COMPLEX:
        return "c128" if "c128" in wide or "f64" in wide else "c64"
    return "f64" if "f64" in wide else "f32"
