"""Hands a layer's tensors to the readers in src/checkpoint, which know the formats, and takes back its weight."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from estoc import _native
from estoc._dtypes import PACKED, code_name
from estoc._frameworks import Array, framework_of, numpy_dtype, shown

_Part: TypeAlias = tuple[bytearray, str, list[int]]
"""The bytes, the type and the shape of an array that a reader made."""


class _Weight(NamedTuple):
    """An `estoc::detail::CheckpointWeight`."""

    dtype: str
    shape: list[int]
    block: list[int]
    stored_codes: str
    codes: _Part | None
    scales: _Part
    zeros: _Part | None
    tensor_scale: _Part | None
    group_index: _Part | None
    unused: list[str]
    warnings: list[str]


class _Tensors:
    """The readers ask for only what they need, so codes that serve as they are stay on their device."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        import numpy

        # Indexing a stack of experts gives NumPy's scalars, which are not arrays.
        self.arrays = {
            name: numpy.array(one) if isinstance(one, numpy.generic) else one for name, one in arrays.items()
        }
        self.first: Array = None

    def header(self, name: str) -> tuple[str, tuple[int, ...]]:
        array, subject = self.arrays[name], f"from_checkpoint: {name}"
        framework = framework_of(array, subject)
        framework.require_plain(array, subject)
        if getattr(array, "is_meta", False):
            raise ValueError(f"{subject} is on the meta device, but it must hold values")
        if self.first is None:
            self.first = array
        dtype = code_name(array.dtype, subject)
        return "u8" if dtype in PACKED else dtype, tuple(array.shape)

    def host_bytes(self, name: str) -> Array:
        return framework_of(self.arrays[name], name).host_bytes(self.arrays[name])

    def placed(self, part: _Part | None) -> Array:
        """Beside the codes, which are the first tensor that a reader asks about."""
        import numpy

        if part is None:
            return None
        memory, dtype, shape = part
        dtype = "u8" if dtype == "e8m0" else dtype  # As checkpoints hold it, and as every Inductor takes it.
        values = numpy.frombuffer(memory, numpy_dtype(dtype)).reshape(shape)
        return framework_of(self.first, "the codes").from_host(values, dtype, self.first)


def as_setting(value: Any, depth: int = 0) -> Any:
    """An `estoc::detail::Setting`: a string, or a list of pairs of a key and a setting."""
    if isinstance(value, enum.Enum):
        value = value.value
    if hasattr(value, "to_dict") or hasattr(value, "model_dump"):  # transformers' configs, and compressed-tensors'.
        value = value.to_dict() if hasattr(value, "to_dict") else value.model_dump()
    if isinstance(value, (list, tuple)):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return str(value)
    members = value.items() if depth < _native.max_config_depth else ()
    return [(str(key), as_setting(member, depth + 1)) for key, member in members if member is not None]


def _zero_dtype(weight: _Weight) -> str | None:
    """The 4-bit type of the codes, if the zero points are all of it too. A reader gives a byte for each."""
    import numpy

    if weight.zeros is None or weight.dtype not in PACKED:
        return None
    memory, dtype, _ = weight.zeros
    zeros = numpy.frombuffer(memory, numpy_dtype(dtype))
    lowest = -8 if weight.dtype == "s4" else 0
    return weight.dtype if ((zeros >= lowest) & (zeros < lowest + 16)).all() else None


def read_weight(tensors: Mapping[str, Array], config: Any) -> tuple[Array, Array, Sequence[int], dict[str, Any]]:
    """The arguments of a `Scaled`: its data, scales, block and keywords."""
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError(f"from_checkpoint: tensors is {shown(tensors)}, but it must map names to arrays")
    settings = as_setting({} if config is None else config)
    if isinstance(settings, str) or isinstance(config, (list, tuple)):
        raise TypeError(f"from_checkpoint: config is {shown(config)}, but it must be a quantization_config, as a dict")
    source = _Tensors(tensors)
    weight = _Weight(*_native.read_weight(source, list(tensors), settings))
    warn_of_unused("from_checkpoint", weight.unused, stacklevel=4)
    for warning in weight.warnings:
        warnings.warn(f"from_checkpoint: {warning}", stacklevel=3)

    if weight.codes is not None:
        data = source.placed(weight.codes)
    else:
        data = tensors[weight.stored_codes]
        if weight.dtype in PACKED:
            # Flattening joins gpt-oss's blocks into rows, and copies only codes that are not contiguous.
            data = data.ravel().reshape(*weight.shape[:-1], weight.shape[-1] // 2)
    keywords = {name: source.placed(getattr(weight, name)) for name in ("zeros", "tensor_scale", "group_index")}
    keywords |= {"dtype": weight.dtype, "scale_dtype": weight.scales[1], "shape": weight.shape}
    keywords["zero_dtype"] = _zero_dtype(weight)
    return data, source.placed(weight.scales), weight.block, keywords


def warn_of_unused(call: str, names: Sequence[str], stacklevel: int = 3) -> None:
    """The warning leaves the layers' names out, so that Python shows it once for a model."""
    if names:
        kinds = ", ".join(sorted({name.rpartition(".")[2] for name in names}))
        reason = "they do not change the weights, and activations are scaled on each call"
        warnings.warn(f"{call}: the tensors named {kinds} are not used: {reason}", stacklevel=stacklevel)
