"""Tells traced code whether tensors are still the ones they were, with the values that they had.

Eager code uses `estoc._native.stamp`.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def _writes_to(tensors: Sequence[Tensor]) -> list[int] | None:
    try:
        return [tensor._version for tensor in tensors]
    except RuntimeError:  # One was made in inference mode.
        return None


def stamped(result: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """`result`, which remembers the state of the tensors that it was computed from. They may be a tracer's."""
    result._estoc_sources = sources, _writes_to(sources)
    return result


def unless_changed(result: Tensor, otherwise: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """`result` if it is `stamped` with these tensors as they are now."""
    then, writes = vars(result).pop("_estoc_sources", ((), None))
    is_same = list(map(id, then)) == list(map(id, sources))
    return result if is_same and writes is not None and writes == _writes_to(sources) else otherwise


def may_keep_state() -> bool:
    """Whether the code that Dynamo is tracing may write to an object.

    An export may not, nor may the body of a higher-order op such as a checkpoint. Dynamo calls this and does not trace
    it, since traced code is always told that it is being exported.
    """
    try:
        from torch._dynamo.symbolic_convert import InstructionTranslator

        return not torch.compiler.is_exporting() and bool(InstructionTranslator.current_tx().output.is_root_tracer())
    except (ImportError, AttributeError):  # These names are private, and the layers can always run alone.
        return False


def let_dynamo_defer() -> None:
    """Stamps must be read when AOTAutograd traces, where writes are counted. This imports Dynamo, which is slow."""
    torch.compiler.allow_in_graph([stamped, unless_changed])
    torch.compiler.assume_constant_result(may_keep_state)
