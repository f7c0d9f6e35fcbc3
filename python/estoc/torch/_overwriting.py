"""Keeps a folder from holding parts of two checkpoints, which may load as a wrong model without any error."""

from __future__ import annotations

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from estoc.torch._checkpoint import list_tensors

_CONFIGS = ("config.json", "generation_config.json")


@contextlib.contextmanager
def replacing_checkpoint(folder: Path, variant: str | None, uploads: bool) -> Iterator[None]:
    """The old checkpoint waits in a hidden folder while the new one is written, and comes back if that fails.

    The new one is written in its final place, since transformers uploads it from there and other ranks wait for it.
    """
    tag = "" if variant is None else f".{variant}"
    entries = [folder / f"model{tag}.safetensors", folder / f"model.safetensors.index{tag}.json"]
    shard = re.compile(rf"model{re.escape(tag)}-\d+-of-\d+\.safetensors")

    def files() -> list[Path]:
        found = folder.iterdir() if folder.is_dir() else ()
        return [file for file in found if file in entries or file.name in _CONFIGS or shard.fullmatch(file.name)]

    old = files()
    aside = Path(tempfile.mkdtemp(prefix=".replaced-", dir=folder)) if old else None
    is_begun = is_written = False
    try:
        if aside is not None:
            for file in old:
                file.rename(aside / file.name)
        is_begun = True
        yield
        is_written = True
    except BaseException:
        # An upload that fails must not cost the checkpoint that was written for it.
        is_written = is_begun and uploads and any(map(_is_whole, entries))
        for file in files() if is_begun and not is_written else ():
            file.unlink()
        raise
    finally:
        if aside is not None:
            for file in list(aside.iterdir()):
                # A model that does not generate writes no config for that.
                if not is_written or (file.name in _CONFIGS and not (folder / file.name).exists()):
                    file.rename(folder / file.name)
            shutil.rmtree(aside)


def _is_whole(checkpoint: Path) -> bool:
    try:
        return bool(list_tensors("save_pretrained", checkpoint))
    except (OSError, ValueError):
        return False
