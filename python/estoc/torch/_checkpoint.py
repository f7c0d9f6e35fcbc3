"""Reads checkpoints, and finds a weight's scales in them by the rules of src/checkpoint, which the command shares."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from estoc import _native
from estoc._checkpoint import as_setting
from estoc._dtypes import dtype_name
from estoc._scaled import Scaled, block_count, checked_pair
from estoc.torch._functional import WEIGHT_BLOCK

FP8_DTYPES = (torch.float8_e4m3fn, torch.float8_e5m2)


def read_checkpoint(source: str | os.PathLike[str]) -> dict[str, Tensor]:
    """The tensors of a .safetensors file, of an index of such files, or of a folder that holds either."""
    path = _only_checkpoint_in(Path(source)) if Path(source).is_dir() else Path(source)
    listed = list_tensors("convert", path)
    files = {file: opened("convert", file) for file in {file for file, _ in listed.values()}}
    return {name: files[file].get_tensor(name) for name, (file, _) in listed.items()}


def opened(call: str, file: Path) -> Any:
    from safetensors import SafetensorError, safe_open

    try:
        return safe_open(file, "pt")
    except SafetensorError as error:
        raise ValueError(f"{call}: {file} is not a whole .safetensors file: {error}") from error


def list_tensors(call: str, path: Path) -> dict[str, tuple[Path, str]]:
    """The file of each tensor in a .safetensors file or an index of them, and safetensors' name for its type."""
    indexed = read_index(call, path) if path.suffix.lower() == ".json" else {}
    listed: dict[str, tuple[Path, str]] = {}
    for file in sorted(set(indexed.values())) or [path]:
        reader = opened(call, file)
        held = dict.fromkeys(reader.keys())
        if absent := [name for name, place in indexed.items() if name not in held and place == file]:
            raise ValueError(f"{call}: {path} puts {named(absent)} in {file}, which has no such tensor")
        listed |= {name: (file, reader.get_slice(name).get_dtype()) for name in held if indexed.get(name, file) == file}
    return listed


def config_beside(source: str | os.PathLike[str], call: str) -> object:
    """The first file in a checkpoint's folder that says how it is quantised, or None."""
    folder = Path(source) if Path(source).is_dir() else Path(source).parent
    for name in _native.config_file_names:
        file = folder / name
        if file.is_file() and _native.is_config(name, as_setting(config := _read_json(call, file))):
            return config
    return None


def _only_checkpoint_in(folder: Path) -> Path:
    # diffusers puts a variant before the ending, as in "model.safetensors.index.fp8.json".
    files = sorted(folder.glob("[!.]*.safetensors.index*.json")) or sorted(folder.glob("[!.]*.safetensors"))
    if not files:
        raise ValueError(f"convert: {folder} is a folder with no .safetensors file and no index of them")
    if len(files) > 1:
        raise ValueError(f"convert: {folder} is a folder that holds both {files[0]} and {files[1]}, so name one")
    return files[0]


def _read_json(call: str, path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{call}: {path} is not valid JSON: {error}") from error


def read_index(call: str, path: Path) -> dict[str, Path]:
    index = _read_json(call, path)
    listed = index.get("weight_map") if isinstance(index, dict) else None
    if not listed or not isinstance(listed, dict) or not all(isinstance(file, str) for file in listed.values()):
        raise ValueError(f'{call}: {path} is not an index: it must have a "weight_map" from tensors to files')
    return {name: path.parent / file for name, file in listed.items()}


class StoredWeights:
    """Takes weights out of a state dict, each with all that belongs to it."""

    def __init__(self, state: dict[str, Tensor], call: str, config: object = None) -> None:
        self.state, self.call = state, call
        self.config = as_setting(config or {})
        self.names = _native.TensorNames(list(state))
        self.unused: list[str] = []

    def take(self, layer: str, shape: Sequence[int], block: Sequence[int] | None) -> Scaled | None:
        """The weight of `layer`, if it has scales. Any other weight stays in the state dict."""
        key = f"{layer}.weight" if layer else "weight"
        key = self.names.stored_name(key) or key
        weight = self.state.get(key)
        for packed in (key.removesuffix("weight") + codes for codes in ("qweight", "weight_packed")):
            if packed in self.state:
                raise TypeError(
                    f"{self.call}: {packed} holds packed codes, but these layers take only FP8; "
                    "estoc.transformers.from_pretrained loads such a model, "
                    "and estoc.Scaled.from_checkpoint reads such a weight"
                )
        if weight is not None and weight.is_complex():
            return None
        # A missing weight counts as FP8, so that scales without their weight are found and refused.
        dtype = "e4m3" if weight is None else dtype_name(weight.dtype, f"{self.call}: {key}")
        scales, neutral, unused = self.names.companions(key, dtype)
        for name, value, refusal in neutral:
            tensor, is_scale = self.state.pop(name), self.names.is_scale(name)
            if not (scale_values(tensor) if is_scale else tensor.float()).eq(value).all():
                raise (TypeError if is_scale else ValueError)(f"{self.call}: {refusal}")
        if scales is None:
            return None
        if weight is None or tuple(weight.shape) != tuple(shape):
            found = "missing" if weight is None else tuple(weight.shape)
            raise ValueError(f"{self.call}: {key} is {found}, but the model needs {tuple(shape)}")
        scaled = self._laid_out(layer, weight, scales, block)
        del self.state[key], self.state[scales]
        self.set_aside(unused)
        return scaled

    def set_aside(self, names: Iterable[str]) -> None:
        for name in list(names):
            del self.state[name]
            self.unused.append(name)

    def _laid_out(self, layer: str, weight: Tensor, name: str, block: Sequence[int] | None) -> Scaled:
        scales = self.state[name]
        hint = "" if block else "; block= can state another block"
        if block is None:
            block = _native.configured_block(self.config, tuple(weight.shape), tuple(scales.shape))
        stated = None if block is None else checked_pair(block, f"{self.call}: block")
        dtype = dtype_name(scales.dtype, f"{self.call}: {name}")
        layout = _native.scale_layout(tuple(weight.shape), name, tuple(scales.shape), dtype, stated)
        if layout is None:
            (rows, columns), expected = weight.shape, stated or WEIGHT_BLOCK
            raise ValueError(
                f"{self.call}: the scales of {layer or 'the layer'} are {tuple(scales.shape)}, but a {rows}x{columns} "
                f"weight in {expected[0]}x{expected[1]} blocks needs {scales_shape(weight.shape, expected)}{hint}"
            )
        return Scaled(weight, scales.to(weight.device).reshape(layout[1]), layout[0])


def named(keys: Sequence[str]) -> str:
    return keys[0] if len(keys) == 1 else f"{keys[0]} and {len(keys) - 1} more"


def scales_shape(shape: Sequence[int], block: Sequence[int], origin: Sequence[int] = (0, 0)) -> tuple[int, ...]:
    return tuple(block_count(*axis) for axis in zip(shape, block, origin, strict=True))


def scale_values(scales: Tensor) -> Tensor:
    """Converts scales to f32, which is exact for every type that checkpoints keep them in."""
    scales = scales.view(torch.float8_e8m0fnu) if scales.dtype == torch.uint8 else scales
    return aligned(scales).detach().float().contiguous()


def aligned(tensor: Tensor) -> Tensor:
    """Copies a tensor that is not aligned to its element size, as one that is mapped from a file may not be."""
    return tensor if tensor.data_ptr() % tensor.element_size() == 0 else tensor.detach().clone()
