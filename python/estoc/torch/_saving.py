"""Makes transformers' `save_pretrained` write a converted model in a format that it describes in the config.

Otherwise a loader drops the scales. A config cannot carry the description for good: other models may share it, and
layers may be put into a model by hand, or into only a part of it. Likewise, `load_state_dict` is made to take that
format back, since that is how `Trainer` resumes.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from estoc.torch._describing import holders_in, rewrite
from estoc.torch._linear import Linear
from estoc.torch._overwriting import replacing_checkpoint
from estoc.torch._renaming import Renaming
from estoc.torch._restoring import restored


def describe_when_saved() -> None:
    """Importing transformers is slow, so if it is not loaded, this waits until some module is built after it is."""
    _wrap_if_loaded()
    if "transformers.modeling_utils" not in sys.modules:
        nn.modules.module.register_module_module_registration_hook(_wrap_if_loaded)


def _wrap_if_loaded(*_: Any) -> None:
    base: Any = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)
    if base is not None and not hasattr(base.save_pretrained, "_describes_quantisation"):
        base.save_pretrained = _describing(base.save_pretrained)
        base.load_state_dict = _restoring(base)


def _restoring(base: type[Any]) -> Callable[..., Any]:
    own = vars(base).get("load_state_dict")

    @functools.wraps(base.load_state_dict)
    def load_state_dict(model: nn.Module, state_dict: Mapping[str, Tensor], *arguments: Any, **keywords: Any) -> Any:
        # transformers inherits the method, and a model may have another base class that overrides it.
        plain = super(base, model).load_state_dict if own is None else own.__get__(model)
        return plain(restored(model, state_dict), *arguments, **keywords)

    return load_state_dict


def _describing(plain: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(plain)

    @functools.wraps(plain)
    def save_pretrained(model: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        holders = holders_in(model)
        call = signature.bind(model, *arguments, **keywords)
        given = call.arguments.get("state_dict")
        # With adapters of its own, a model saves only those. A rank that writes nothing is given an empty state dict.
        if not holders or getattr(model, "_hf_peft_config_loaded", False) or (given is not None and not given):
            return plain(model, *arguments, **keywords)
        # Such a model is saved as its quantiser says, whatever state dict is given.
        if getattr(model, "hf_quantizer", None) and not all(isinstance(each, Linear) for each in holders.values()):
            raise ValueError(
                "save_pretrained: the model was loaded by one of transformers' quantisers, so it cannot be saved with "
                "narrow layers or quantised experts; load it with estoc.transformers.from_pretrained"
            )
        state, renaming = dict(model.state_dict() if given is None else given), Renaming(model)
        description = rewrite(model, state, renaming)
        call.arguments["state_dict"] = state
        if description is None:
            return plain(*call.args, **call.kwargs)
        if "save_original_format" in signature.parameters:
            _choose_names(call.arguments, renaming.regrouped(list(state)), list(holders))
        with _described_as(model.config, description), _overwriting(model, call.arguments):
            return plain(*call.args, **call.kwargs)

    vars(save_pretrained)["_describes_quantisation"] = True
    return save_pretrained


def _overwriting(model: nn.Module, arguments: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    writes = getattr(model, "should_save_on_this_rank", bool)(arguments.get("is_main_process", True))
    if not writes:
        return contextlib.nullcontext()
    folder = Path(arguments["save_directory"])
    return replacing_checkpoint(folder, arguments.get("variant"), arguments.get("push_to_hub", False))


def _choose_names(arguments: dict[str, Any], regrouped: list[str], holders: list[str]) -> None:
    """transformers' renaming carries scales along, but its cutting and joining of tensors does not."""
    if arguments.setdefault("save_original_format", not regrouped):
        prefixes = tuple(f"{name}." for name in holders)
        if harmed := [key for key in regrouped if key.startswith(prefixes)]:
            raise ValueError(
                f"save_pretrained: save_original_format is True, but that would regroup {harmed[0]} without its scales"
            )


@contextlib.contextmanager
def _described_as(config: Any, description: dict[str, Any]) -> Iterator[None]:
    settings = vars(config)
    before = {key: value for key, value in settings.items() if key == "quantization_config"}
    settings["quantization_config"] = description
    try:
        yield
    finally:
        del settings["quantization_config"]
        settings.update(before)
