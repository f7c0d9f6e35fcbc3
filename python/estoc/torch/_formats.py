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

_FP4_SCALES = {"mxfp4": torch.uint8, "nvfp4": torch.float8_e4m3fn}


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
        tensors = {"weight": split(weight)[0], "weight_scale": scale_values(weight.scales)}
    elif kind.endswith("fp4"):
        tensors = _compressed_fp4(weight, kind)
    else:
        weight = in_shorter_blocks(weight, 1)
        tensors = _compressed_integers(weight)
    return tensors, scheme_of(weight)


def scheme_of(weight: Scaled) -> dict[str, Any]:
    """The members of its entry in `config_groups`. It reads no values, so the weight may be empty."""
    kind = type_name(weight)
    if kind in FP8:
        return {"format": "float-quantized", "weights": {"type": "float", "num_bits": 8, **_grouping(weight)}}
    if kind in _FP4_SCALES:
        settings = {
            "type": "float",
            "num_bits": 4,
            "strategy": "group" if kind == "mxfp4" else "tensor_group",
            "group_size": weight.block[1],
            "scale_dtype": str(_FP4_SCALES[kind]),
        }
        return {"format": f"{kind}-pack-quantized", "weights": settings}
    settings = {"type": "int", "num_bits": _bits(weight), "symmetric": _is_symmetric(weight), **_grouping(weight)}
    if weight.group_index is not None:
        settings["actorder"] = "group"
    return {"format": "pack-quantized", "weights": settings}


def _bits(weight: Scaled) -> int:
    return 4 if weight.dtype in PACKED else 8


def _is_symmetric(weight: Scaled) -> bool:
    return weight.dtype.startswith("s") and weight.zeros is None


def with_other_sign(codes: Tensor, bits: int) -> Tensor:
    """Adds half of their range to signed codes, or takes it from unsigned ones."""
    return codes.view(torch.uint8) ^ (0x88 if bits == 4 else 0x80)


def _grouping(weight: Scaled) -> dict[str, Any]:
    if weight.block[0] > 1:
        return {"strategy": "block", "block_structure": list(weight.block)}
    if weight.scales.shape[-1] == 1:
        return {"strategy": "channel"}
    return {"strategy": "group", "group_size": weight.block[1]}


def _compressed_fp4(weight: Scaled, kind: str) -> dict[str, Tensor]:
    tensors = {"weight_packed": weight.data, "weight_scale": weight.scales.view(_FP4_SCALES[kind])}
    if kind == "nvfp4":
        factors = weight.tensor_scale
        tensors["weight_global_scale"] = 1 / (factors.flatten()[:1] if factors.unique().numel() == 1 else factors)
    return tensors


def _compressed_integers(weight: Scaled) -> dict[str, Tensor]:
    """The format adds half of their range to signed codes and zero points, which makes them unsigned ones."""
    bits, is_signed = _bits(weight), weight.dtype.startswith("s")
    codes = weight.data.view(torch.uint8)
    tensors = {
        "weight_packed": _words(with_other_sign(codes, bits) if is_signed else codes),
        "weight_scale": weight.scales if weight.scales.element_size() > 1 else _wide_scales(weight),
        "weight_shape": torch.tensor(weight.shape),
    }
    if not _is_symmetric(weight):
        zeros = torch.zeros_like(weight.scales, dtype=torch.int16) if weight.zeros is None else weight.zeros.short()
        tensors["weight_zero_point"] = _packed_down(zeros + (is_signed << (bits - 1)), bits)
    if weight.group_index is not None:
        tensors["weight_g_idx"] = weight.group_index.to(torch.int32, copy=True)  # A gate and an up share one.
    return tensors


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
