"""The weights of several layers as one, with each layer's buffers lying in its memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from estoc._native import stamp
from estoc._prepacked import Prepacked
from estoc.torch._layer import Layer
from estoc.torch._parts import ENDINGS, prepacked_in_place_of
from estoc.torch._weights import moved

_TENSOR_SCALE, _GROUP_INDEX = (f"weight{ENDINGS[part]}" for part in ("tensor_scale", "group_index"))


def split_storage(joined: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Runs of a contiguous tensor's rows. They share its memory, but each has a storage of its own.

    safetensors refuses to save or load a model that has a tensor which covers only a part of its storage.
    """
    parts = []
    for part in joined.split(list(sizes)):
        start = part.storage_offset() * part.element_size()
        storage = part.untyped_storage()[start : start + part.nbytes]
        parts.append(part.new_empty(0).set_(storage, 0, part.shape, part.stride()))
    return parts


class JoinedWeight:
    """It keeps its addresses when it can, since a CUDA graph may hold them.

    A `Prepacked` cannot be cut, so layers that have one keep it for when they run alone, and this has a second.
    """

    def __init__(self) -> None:
        self.release()

    def release(self) -> None:
        self.b: Any = None  # [K, N], or None while the layers cannot be joined.
        self._parts: dict[str, Tensor] = {}
        self._sources: list[Tensor] = []
        self._stamps: list[bytes] = []

    def is_current(self, layer: Layer) -> bool:
        """Whether it still holds this layer's weight."""
        return self.b is not None and stamp(*layer._buffers.values()) == self._stamps[layer._place]

    def has_tensors_of(self, layers: Sequence[Layer]) -> bool:
        """As much of `is_current` as Dynamo can trace."""
        buffers = _buffers_of(layers)
        if len(buffers) != len(self._sources):
            return False
        return all(one is other for one, other in zip(buffers, self._sources, strict=True))

    def follow(self, layers: Sequence[Any], changed: bool) -> None:
        """Joins the layers' weights as they now are, or lets go of them. `changed` says that values may be new."""
        if not _can_join(layers):
            self.release()
            return
        first, is_packed = layers[0], isinstance(layers[0]._operand(), Prepacked)
        if not changed and all(map(self.is_current, layers)) and is_packed == isinstance(self.b, Prepacked):
            return
        with torch.inference_mode(first._buffers["weight"].is_inference()), torch.no_grad():
            self._parts = {name: self._joined_part(layers, name) for name in first._buffers}
            weight = first._scaled_from("weight", self._parts.__getitem__)
            if is_packed:
                old = self.b.T if isinstance(self.b, Prepacked) else None
                weight = prepacked_in_place_of(old, moved(weight, weight.scales.device), first._a_dtype)
        self.b, self._sources = weight.T, _buffers_of(layers)
        self._stamps = [stamp(*layer._buffers.values()) for layer in layers]

    def _joined_part(self, layers: Sequence[Layer], name: str) -> Tensor:
        parts, old = [layer._buffers[name] for layer in layers], self._parts.get(name)
        if name == _GROUP_INDEX:
            return parts[0]
        if name == _TENSOR_SCALE:
            new = torch.cat([part.reshape(-1).expand(n.out_features) for part, n in zip(parts, layers, strict=True)])
            is_usable = old is not None and (old.device, old.is_inference()) == (new.device, new.is_inference())
            return old.copy_(new) if old is not None and is_usable else new
        if old is not None and _lie_in(parts, old):
            return old
        # Not every device can join tensors of FP8. Wider types cannot always be viewed as bytes, since a single column
        # counts as contiguous whatever its stride.
        dtype = parts[0].dtype
        joined = torch.cat([part.view(torch.uint8 if dtype.itemsize == 1 else dtype) for part in parts]).view(dtype)
        for layer, part in zip(layers, split_storage(joined, [len(part) for part in parts]), strict=True):
            layer._buffers[name] = part
        return joined


def _buffers_of(layers: Sequence[Layer]) -> list[Tensor]:
    return [tensor for layer in layers for tensor in layer._buffers.values()]


def _lie_in(parts: Sequence[Tensor], joined: Tensor) -> bool:
    address = joined.data_ptr()
    for part in parts:
        if (part.data_ptr(), part.device, part.shape[1:]) != (address, joined.device, joined.shape[1:]):
            return False
        address += part.nbytes
    return bool(address == joined.data_ptr() + joined.nbytes)


def _form_of(layer: Layer) -> tuple[Any, ...] | None:
    """All that layers must have in common, or None for one that cannot be joined to any."""
    buffers = layer._buffers
    if "weight" not in buffers or not layer._parameters.keys() <= {"bias"}:
        return None
    # Joining moves the tensors, which would take them out of memory that other processes share.
    if any(type(each) is not Tensor or each.is_meta or (each.is_cpu and each.is_shared()) for each in buffers.values()):
        return None
    used: set[str] = set()

    def part(name: str) -> Tensor:
        used.add(name)
        return buffers[name]

    weight = layer._scaled_from("weight", part)
    if used != buffers.keys() or weight.origin != (0, 0) or weight.scales.ndim != 2:
        return None
    if len(weight.scales) != -(-layer.out_features // weight.block[0]):
        return None
    if weight.tensor_scale is not None and weight.tensor_scale.shape[1:].numel() != 1:
        return None
    tensors = {
        name: (each.dtype, each.device, None if name == _TENSOR_SCALE else each.shape[1:])
        for name, each in buffers.items()
    }
    types = weight.dtype, weight.scale_dtype, weight.zero_dtype, type(layer), type(layer._operand())
    return weight.block, layer.in_features, getattr(layer, "pow2", False), types, tensors


def _can_join(layers: Sequence[Any]) -> bool:
    if len(layers) < 2 or None in layers:
        return False
    form, *others = map(_form_of, layers)
    if form is None or any(other != form for other in others):
        return False
    # A block must not reach from one layer into the next.
    if any(layer.out_features % form[0][0] for layer in layers[:-1]):
        return False
    indices = [layer._buffers[_GROUP_INDEX] for layer in layers if _GROUP_INDEX in layer._buffers]
    return all(torch.equal(index, indices[0]) for index in indices[1:])
