"""Writes quantised weights in the ecosystem's formats. `Scaled.from_checkpoint` reads each of them back."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from estoc._dtypes import FP8, PACKED
from estoc._scaled import Scaled
from estoc._torch_operands import split
from estoc.torch._checkpoint import scale_values
from estoc.torch._weights import in_shorter_blocks, type_name


def fp8_tensors(weight: Scaled) -> dict[str, Tensor]:
    """As DeepSeek and transformers store them."""
    return {"weight": split(weight)[0], "weight_scale_inv": weight.scales}


def mxfp4_tensors(weight: Scaled) -> dict[str, Tensor]:
    """As gpt-oss stores a stack of experts."""
    return {"blocks": weight.data.unflatten(-1, (-1, 16)), "scales": weight.scales}


def compressed(weight: Scaled, subject: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A weight's tensors in compressed-tensors' format, and the members of its entry in `config_groups`."""
    kind = type_name(weight)
    has_unsaved_part = (weight.tensor_scale is not None) != (kind == "nvfp4") or weight.origin != (0, 0)
    if has_unsaved_part or kind in ("e5m2", "e2m1") or (kind.endswith("fp4") and weight.shape[-1] % 2):
        raise ValueError(f"save_pretrained: {subject} is {weight!r}, but no format for narrow weights holds that")
    if kind in FP8:
        return _compressed_fp8(weight)
    return _compressed_fp4(weight, kind) if kind.endswith("fp4") else _compressed_integers(weight)


def _grouping(weight: Scaled) -> dict[str, Any]:
    if weight.block[0] > 1:
        return {"strategy": "block", "block_structure": list(weight.block)}
    if weight.scales.shape[-1] == 1:
        return {"strategy": "channel"}
    return {"strategy": "group", "group_size": weight.block[1]}


def _compressed_fp8(weight: Scaled) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors = {"weight": split(weight)[0], "weight_scale": scale_values(weight.scales)}
    return tensors, {"format": "float-quantized", "weights": {"type": "float", "num_bits": 8, **_grouping(weight)}}


def _compressed_fp4(weight: Scaled, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    scale_dtype = torch.uint8 if kind == "mxfp4" else torch.float8_e4m3fn
    tensors = {"weight_packed": weight.data, "weight_scale": weight.scales.view(scale_dtype)}
    if kind == "nvfp4":
        factors = weight.tensor_scale
        tensors["weight_global_scale"] = 1 / (factors.flatten()[:1] if factors.unique().numel() == 1 else factors)
    settings = {
        "type": "float",
        "num_bits": 4,
        "strategy": "group" if kind == "mxfp4" else "tensor_group",
        "group_size": weight.block[1],
        "scale_dtype": str(scale_dtype),
    }
    return tensors, {"format": f"{kind}-pack-quantized", "weights": settings}


def _compressed_integers(weight: Scaled) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The format adds half of their range to signed codes and zero points, which makes them unsigned ones."""
    weight = in_shorter_blocks(weight, 1)
    bits, is_signed = 4 if weight.dtype in PACKED else 8, weight.dtype.startswith("s")
    codes = weight.data.view(torch.uint8)
    tensors = {
        "weight_packed": _words(codes ^ (0x88 if bits == 4 else 0x80) if is_signed else codes),
        "weight_scale": weight.scales if weight.scales.element_size() > 1 else _wide_scales(weight),
        "weight_shape": torch.tensor(weight.shape),
    }
    is_symmetric = is_signed and weight.zeros is None
    settings = {"type": "int", "num_bits": bits, "symmetric": is_symmetric, **_grouping(weight)}
    if not is_symmetric:
        zeros = torch.zeros_like(weight.scales, dtype=torch.int16) if weight.zeros is None else weight.zeros.short()
        tensors["weight_zero_point"] = _packed_down(zeros + (is_signed << (bits - 1)), bits)
    if weight.group_index is not None:
        tensors["weight_g_idx"] = weight.group_index.to(torch.int32, copy=True)  # A gate and an up share one.
        settings["actorder"] = "group"
    return tensors, {"format": "pack-quantized", "weights": settings}


def _wide_scales(weight: Scaled) -> Tensor:
    return scale_values(weight.scales.view(torch.float8_e4m3fn) if weight.scale_dtype == "e4m3" else weight.scales)


def _words(rows: Tensor) -> Tensor:
    spare = -rows.shape[-1] % 4
    return (functional.pad(rows, (0, spare)) if spare else rows).flatten().view(torch.int32).view(*rows.shape[:-1], -1)


def _packed_down(zeros: Tensor, bits: int) -> Tensor:
    if ((zeros < 0) | (zeros >= 1 << bits)).any():
        raise ValueError(f"save_pretrained: a zero point is outside the range of its {bits}-bit codes, but must fit it")
    columns = zeros.mT.to(torch.uint8)
    if bits == 4:
        columns = functional.pad(columns, (0, columns.shape[-1] % 2))
        columns = columns[..., ::2] | columns[..., 1::2] << 4
    return _words(columns.contiguous()).mT
