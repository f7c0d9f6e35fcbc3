"""A model's checkpoint, in a folder or on a hub, as tensors that are read only when they are asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from estoc import _native
from estoc.torch._checkpoint import config_beside, list_tensors, opened, read_index

# The pages of a mapped file count as memory until it is closed, so it is opened again after so many bytes.
_BYTES_PER_OPENING = 4 << 20


class Files(Mapping[str, Tensor]):
    def __init__(self, call: str, source: str, hub: Mapping[str, Any]) -> None:
        self._call, self._source, self._hub = call, source, hub
        path = self._fetch(SAFE_WEIGHTS_NAME) or self._fetch(SAFE_WEIGHTS_INDEX_NAME)
        if path is None:
            raise ValueError(
                f"{call}: {source} must have {SAFE_WEIGHTS_NAME} or {SAFE_WEIGHTS_INDEX_NAME}, but has neither"
            )
        if path.name == SAFE_WEIGHTS_INDEX_NAME:
            for file in sorted(set(read_index(call, path).values())):
                if self._fetch(str(file.relative_to(path.parent))) is None:
                    raise ValueError(f"{call}: {path} names {file.name}, but there is no such file")
        self._path, self._listed = path, list_tensors(call, path)
        self.of_bytes = {name for name, (_, dtype) in self._listed.items() if dtype[:2] in ("F4", "F8", "I8", "U8")}
        self._open: tuple[Path | None, Any, int] = None, None, 0

    def _fetch(self, name: str) -> Path | None:
        path = cached_file(self._source, name, _raise_exceptions_for_missing_entries=False, **self._hub)
        return None if path is None else Path(path)

    def config_beside(self) -> Any:
        """AutoGPTQ, AutoAWQ and ModelOpt may describe a checkpoint in a file of their own."""
        for name in _native.config_file_names:
            self._fetch(name)
        return config_beside(self._path, self._call)

    def __getitem__(self, name: str) -> Tensor:
        path, (last, file, size) = self._listed[name][0], self._open
        if path != last or size > _BYTES_PER_OPENING:
            file, size = opened(self._call, path), 0
        tensor = file.get_tensor(name)
        self._open = path, file, size + tensor.nbytes
        # A small tensor that the model keeps would keep more of its file in memory than its own size.
        return tensor.clone() if tensor.nbytes < _BYTES_PER_OPENING // 8 else tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)
