"""How the examples of a `vmap` become one call, in an operation's own batch axes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias


class Fold(NamedTuple):
    """Each result of the one call must hold those of the examples one after another, in row-major order."""

    shapes: dict[str, tuple[int, ...]]
    """The arguments that gain the mapped axis, each with the shape that one example of it is broadcast to. If any other
    is mapped, the examples run in a loop."""
    joins: bool
    """Whether that axis merges with their first. Otherwise it goes before it."""
    keywords: Mapping[str, Any] = MappingProxyType({})
    """Those that change."""


FoldRule: TypeAlias = Callable[..., Fold | None]
"""Takes the names of the mapped arguments, and then one example's operands and keywords, which have passed the checks.
Its arrays have only shapes and types. It gives None if the examples must run in a loop."""


def padded(shape: Sequence[int], rank: int) -> tuple[int, ...]:
    return (*[1] * (rank - len(shape)), *shape)


def joining(**arrays: Any) -> Fold:
    """For arguments whose first axis counts the same independent items, such as tokens. Any may be None."""
    return Fold({name: tuple(array.shape) for name, array in arrays.items() if array is not None}, joins=True)


def broadcasting(mapped: Set[str], rank: int, **arrays: Any) -> dict[str, tuple[int, ...]]:
    """The shapes for arguments that broadcast to `rank` axes, and so need the new one only if they are mapped."""
    return {name: padded(array.shape, rank) for name, array in arrays.items() if name in mapped}
