"""FlashAttention's options and results, in terms of those of `estoc.attention`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from torch import Tensor

from estoc._frameworks import shown
from estoc._keywords import Keywords
from estoc._ops.attention_torch import finite, flag
from estoc._scaled import SEQUENCES

WindowSize: TypeAlias = Sequence[int] | Tensor


def score_keywords(
    call: str,
    softmax_scale: float | None,
    causal: bool,
    window_size: WindowSize,
    softcap: float,
    alibi_slopes: Tensor | None,
    dropout_p: float = 0.0,
) -> Keywords:
    """The keywords for the options that all three functions share."""
    if dropout_p != 0:
        raise NotImplementedError(f"{call}: dropout_p is {dropout_p}, but it must be 0, since estoc has no dropout")
    if alibi_slopes is not None:
        raise NotImplementedError(
            f"{call}: alibi_slopes is {shown(alibi_slopes)}, but it must be None, since estoc has no ALiBi"
        )
    cap = finite(softcap, f"{call}: softcap")
    if cap is not None and cap < 0:
        raise ValueError(f"{call}: softcap is {softcap}, but it must be positive, or 0 for none")
    return {
        "scale": finite(softmax_scale, f"{call}: softmax_scale"),
        "causal": flag(causal, f"{call}: causal"),
        "window": _window(call, window_size),
        "softcap": cap,
    }


def _window(call: str, window_size: WindowSize) -> tuple[int | None, ...]:
    sides: Any = window_size.tolist() if isinstance(window_size, Tensor) else window_size
    if not isinstance(sides, SEQUENCES) or len(sides) != 2 or not all(_is_whole(side) for side in sides):
        raise TypeError(f"{call}: window_size is {shown(sides)}, but it must be two integers, with -1 for no bound")
    return tuple(None if side < 0 else side for side in sides)


def _is_whole(number: Any) -> bool:
    """Every array has `__index__`, even one that is not a single integer."""
    if isinstance(number, int):
        return True
    is_single = hasattr(number, "__index__") and math.prod(getattr(number, "shape", ())) == 1
    return is_single and "int" in str(getattr(number, "dtype", int))


def flash_lse(lse: Tensor) -> Tensor:
    """FlashAttention 2 marks a query that sees no key with plus infinity."""
    return lse.masked_fill(lse == -math.inf, math.inf)
