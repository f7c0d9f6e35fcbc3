"""The real DeepGEMM, where there is one. It gets the names and the calls that estoc lacks."""

from __future__ import annotations

import dataclasses
import importlib
import sys
from types import ModuleType
from typing import Any

_VLLM_COPY = "vllm.third_party.deep_gemm"


@dataclasses.dataclass
class _Search:
    module: ModuleType | None = None
    outcome: str = "no real DeepGEMM is installed"
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # The last value that each setter was given.


_search = _Search()


def _found() -> ModuleType | None:
    """A package named `deep_gemm` that only re-exports the stand-in is not real, and calling it would never end."""
    setter = getattr(_search.module, "set_num_sms", None)
    return None if setter is sys.modules[__package__].set_num_sms else _search.module


def _try_import(name: str) -> None:
    try:
        module = importlib.import_module(name)
    except Exception as error:  # DeepGEMM asserts on import if it finds no CUDA toolkit.
        if not isinstance(error, ModuleNotFoundError) or error.name != name:
            _search.outcome = f"importing {name} failed with {error!r}"
        return
    _search.module = module
    for setter, value in list(_search.settings.items()):
        share_setting(setter, value)


def _name_is_taken() -> bool:
    return sys.modules.get("deep_gemm") is sys.modules[__package__]


def import_installed() -> None:
    """Imports the package named `deep_gemm`, which is possible only until `install` takes that name."""
    if not _name_is_taken():
        _search.module, _search.outcome = None, _Search.outcome
        _try_import("deep_gemm")


def lookup(path: str, lack: str, refusal: type[Exception]) -> Any:
    """The real DeepGEMM's attribute at a dotted `path`. If there is none, `refusal` says what estoc lacks."""
    if _found() is None:
        import_installed()
    if _found() is None and "vllm" in sys.modules:
        _try_import(_VLLM_COPY)
    found: Any = _found()
    if found is None:
        raise refusal(f"deep_gemm.{path}: estoc's stand-in lacks {lack}, and {_search.outcome}")
    for name in path.split("."):
        if not hasattr(found, name):
            raise refusal(f"deep_gemm.{path}: estoc's stand-in lacks {lack}, and so does the real DeepGEMM")
        found = getattr(found, name)
    return found


def missing_attribute(prefix: str, name: str) -> Any:
    """A module's `__getattr__`. Engines choose their fallbacks with `hasattr`, so an absent name must stay absent."""
    if name.startswith("__"):
        raise AttributeError(f"module 'deep_gemm' has no attribute '{prefix}{name}'")
    return lookup(prefix + name, "this name", AttributeError)


def share_setting(setter: str, value: Any) -> None:
    """Keeps the real DeepGEMM in step. Its attention kernels, for one, must agree with `get_num_sms`."""
    _search.settings[setter] = value
    if hasattr(_found(), setter):
        getattr(_search.module, setter)(value)
