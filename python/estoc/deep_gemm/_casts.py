"""DeepGEMM's casts to FP8 and FP4 and back, with its bits on each device, and its packed formats."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from estoc._ops.quantize import quantize
from estoc._scaled import Scaled

__all__ = [
    "cast_back_from_fp4",
    "cast_back_from_fp8",
    "ceil_to_ue8m0",
    "pack_ue8m0_to_int",
    "per_block_cast_to_fp8",
    "per_channel_cast_to_fp8",
    "per_custom_dims_cast_to_fp8",
    "per_token_cast_to_fp4",
    "per_token_cast_to_fp8",
    "transpose_packed_fp4",
    "unpack_ue8m0_from_int",
]

_EPS = 1e-4
_FP8_LARGEST = 448.0
_FP4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_FP4_SIGN = 8
_MANTISSA_BITS = 23


def ceil_to_ue8m0(x: Tensor) -> Tensor:
    """Each magnitude rounded up to a power of two that is a normal f32."""
    mantissa, exponent = torch.frexp(x.abs().float().clamp(2.0**-126, 2.0**127))
    return ((exponent - (mantissa == 0.5).int() + 127) << _MANTISSA_BITS).view(torch.float32)


def pack_ue8m0_to_int(x: Tensor) -> Tensor:
    """The exponents of f32 powers of two, four of the last axis to an int32, the first in the low byte."""
    if x.dtype != torch.float32 or x.shape[-1] % 4 != 0:
        raise ValueError(
            f"pack_ue8m0_to_int: x is {tuple(x.shape)} of {x.dtype}, but it must be float32, in rows of a multiple of 4"
        )
    exponents = (x.view(torch.int32) >> _MANTISSA_BITS).to(torch.uint8).contiguous()
    if not torch.equal(unpack_ue8m0_from_int(exponents), x):
        raise ValueError("pack_ue8m0_to_int: x holds a value that is neither zero nor a positive power of two")
    return exponents.view(torch.int32)


def unpack_ue8m0_from_int(packed_sf: Tensor) -> Tensor:
    return (packed_sf.contiguous().view(torch.uint8).int() << _MANTISSA_BITS).view(torch.float32)


def _normalised(x: Tensor, axes: Sequence[int], largest: float, use_ue8m0: bool) -> tuple[Tensor, Tensor]:
    """`x` over its scales, in f32, and those scales, which are shared along `axes`."""
    amax = x.detach().abs().amax(tuple(axes), keepdim=True).float().clamp(min=_EPS)
    # PyTorch divides by a Python number on the CPU, but multiplies by its reciprocal on a GPU. DeepGEMM's scales are
    # this very operation, so it gives their bits on both, which the division in `estoc.quantize` does not.
    scales = amax / largest
    scales = ceil_to_ue8m0(scales) if use_ue8m0 else scales
    return x.detach() * scales.reciprocal(), scales


def _in_blocks(x: Tensor, block: tuple[int, int], largest: float, use_ue8m0: bool) -> tuple[Tensor, Tensor]:
    """`_normalised` for the blocks of a matrix or a batch. Those at the edges may be partial."""
    if min(block) < 1:
        raise ValueError(f"deep_gemm: gran_k is {min(block)}, but it must be positive")
    rows, columns = x.shape[-2:]
    margins = (0, -columns % block[1], 0, -rows % block[0])
    padded = pad(x, margins) if any(margins) else x
    blocks = padded.unflatten(-1, (-1, block[1])).unflatten(-3, (-1, block[0]))
    values, scales = _normalised(blocks, (-3, -1), largest, use_ue8m0)
    return values.reshape(padded.shape)[..., :rows, :columns], scales[..., 0, :, 0].contiguous()


def _to_fp8(x: Tensor, block: tuple[int, int], use_ue8m0: bool) -> tuple[Tensor, Tensor]:
    if not use_ue8m0:
        values, scales = _in_blocks(x, block, _FP8_LARGEST, False)
        return values.to(torch.float8_e4m3fn, memory_format=torch.contiguous_format), scales
    # A quotient and a product with the reciprocal round up to the same power of two, so one kernel can do it all.
    *batch, rows, columns = x.shape
    data = x.new_empty(x.shape, dtype=torch.float8_e4m3fn)
    scales = x.new_empty((*batch, -(-rows // block[0]), -(-columns // block[1])), dtype=torch.float32)
    quantize(x, out=Scaled(data, scales, block), eps=_EPS, reciprocal=True, pow2=True)
    return data, scales


def _packed_if(use_packed_ue8m0: bool, use_ue8m0: bool, scales: Tensor) -> Tensor:
    if use_packed_ue8m0 and not use_ue8m0:
        raise ValueError("deep_gemm: use_packed_ue8m0 is True, but only the scales of use_ue8m0 can be packed")
    return pack_ue8m0_to_int(pad(scales, (0, -scales.shape[-1] % 4), value=1.0)) if use_packed_ue8m0 else scales


def per_token_cast_to_fp8(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = 128, use_packed_ue8m0: bool = False
) -> tuple[Tensor, Tensor]:
    data, scales = _to_fp8(x, (1, gran_k), use_ue8m0)
    return data, _packed_if(use_packed_ue8m0, use_ue8m0, scales)


def per_channel_cast_to_fp8(x: Tensor, use_ue8m0: bool = False, gran_k: int = 128) -> tuple[Tensor, Tensor]:
    return _to_fp8(x, (gran_k, 1), use_ue8m0)


def per_block_cast_to_fp8(x: Tensor, use_ue8m0: bool = False, gran_k: int = 128) -> tuple[Tensor, Tensor]:
    return _to_fp8(x, (gran_k, gran_k), use_ue8m0)


def per_custom_dims_cast_to_fp8(x: Tensor, dims: Sequence[int], use_ue8m0: bool = False) -> tuple[Tensor, Tensor]:
    """One scale for each position along `dims`."""
    values, scales = _normalised(x, [axis for axis in range(x.ndim) if axis not in dims], _FP8_LARGEST, use_ue8m0)
    return values.to(torch.float8_e4m3fn), scales.squeeze()


def _packed_nibbles(call: str, codes: Tensor) -> Tensor:
    """Two codes to a byte along the rows, the even one low."""
    if codes.shape[-1] % 2 != 0:
        raise ValueError(f"{call}: a row of the result has {codes.shape[-1]} elements, but FP4 is packed in pairs")
    return (codes[..., ::2] | (codes[..., 1::2] << 4)).contiguous().view(torch.int8)


def _nibbles(packed: Tensor) -> Tensor:
    pairs = packed.view(torch.uint8)
    return torch.stack((pairs & 15, pairs >> 4), -1).flatten(-2)


def per_token_cast_to_fp4(
    x: Tensor, use_ue8m0: bool = False, gran_k: int = 128, use_packed_ue8m0: bool = False
) -> tuple[Tensor, Tensor]:
    """E2M1 codes, packed in int8, and their scales. Ties go to the even code, and zero has no sign."""
    values, scales = _in_blocks(x, (1, gran_k), _FP4_MAGNITUDES[-1], use_ue8m0)
    grid, magnitudes = values.new_tensor(_FP4_MAGNITUDES), values.abs().contiguous()
    midpoints = (grid[:-1] + grid[1:]) / 2
    down, up = (torch.bucketize(magnitudes, midpoints, right=right, out_int32=True) for right in (False, True))
    codes = down.where(down % 2 == 0, up).to(torch.uint8)
    codes = codes.where((values >= 0) | (codes == 0), codes | _FP4_SIGN)
    return _packed_nibbles("per_token_cast_to_fp4", codes), _packed_if(use_packed_ue8m0, use_ue8m0, scales)


def transpose_packed_fp4(a: Tensor) -> Tensor:
    """[M, N / 2] bytes as [N, M / 2]."""
    return _packed_nibbles("transpose_packed_fp4", _nibbles(a).mT)


def cast_back_from_fp8(x_fp8: Tensor, sf: Tensor, gran_k: int = 128, use_packed_ue8m0: bool = False) -> Tensor:
    """The f32 values that `per_token_cast_to_fp8`'s result stands for."""
    scales = unpack_ue8m0_from_int(sf) if use_packed_ue8m0 else sf
    return x_fp8.float() * scales.repeat_interleave(gran_k, -1)[..., : x_fp8.shape[-1]]


def cast_back_from_fp4(packed: Tensor, sf: Tensor, gran_k: int = 128, use_packed_ue8m0: bool = False) -> Tensor:
    """The f32 values that `per_token_cast_to_fp4`'s result stands for."""
    values = [*_FP4_MAGNITUDES, *(0 - magnitude for magnitude in _FP4_MAGNITUDES)]
    table = torch.tensor(values, dtype=torch.float32, device=packed.device)
    return cast_back_from_fp8(table[_nibbles(packed).int()], sf, gran_k, use_packed_ue8m0)
