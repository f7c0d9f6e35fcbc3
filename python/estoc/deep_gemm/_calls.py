"""What all the products share. In a name, `nt` is `a @ b.T`; another letter transposes its operand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

import torch
from torch import Tensor

from estoc._frameworks import shown
from estoc._scaled import Scaled
from estoc.deep_gemm._real import lookup
from estoc.deep_gemm._settings import get_deterministic_algorithms, settings

Pair: TypeAlias = Sequence[Tensor]
"""FP8 data and its scales."""
Recipe: TypeAlias = Sequence[int] | None
"""The rows of a's blocks, the rows of b's, and their width; or the rows and width of one operand's blocks."""

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class Lacking(Exception):
    """Names a form of a call that only the real DeepGEMM has. It is raised before anything is written."""


def product(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned | None]:
    """Skips the call in compile mode, and passes it on to the real DeepGEMM if it raises `Lacking`."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned | None:
        if settings.compile_mode:
            return None
        try:
            return function(*arguments, **keywords)
        except Lacking as lacking:
            lack = str(lacking)
        real: Callable[Parameters, Returned] = lookup(function.__name__, lack, NotImplementedError)
        return real(*arguments, **keywords)

    return call


def options(epilogue: object = None) -> dict[str, Any]:
    """The keywords of estoc's call that follow from the settings."""
    if epilogue is not None:
        raise Lacking(f"epilogue classes (epilogue is {shown(epilogue)})")
    return {"max_sms": settings.max_sms, "batch_invariant": get_deterministic_algorithms()}


def require_fp8_pairs(a: Pair, b: Pair) -> None:
    for name, pair in (("a", a), ("b", b)):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"deep_gemm: {name} is {shown(pair)}, but it must be a pair of data and scales")
        if getattr(pair[0], "dtype", None) is torch.int8:
            raise Lacking(f"products in FP4 ({name}'s data is int8)")
        if getattr(pair[1], "dtype", None) is torch.int32:
            raise Lacking(f"products with packed UE8M0 scales ({name}'s scales are int32)")


def operands(
    a: Pair, b: Pair, recipe: Recipe, recipe_a: Recipe = None, recipe_b: Recipe = None
) -> tuple[Scaled, Scaled]:
    """`a` [M, K], and `b` [N, K] transposed."""
    require_fp8_pairs(a, b)
    if recipe is None:
        has_scale_for_each_row = b[1].shape[-2:-1] == b[0].shape[-2:-1]
        recipe = (1, 1 if has_scale_for_each_row else 128, 128)
    if len(recipe) != 3:
        raise ValueError(f"deep_gemm: recipe is {recipe}, but it must be three integers")
    block_a, block_b = recipe_a or (recipe[0], recipe[2]), recipe_b or (recipe[1], recipe[2])
    return Scaled(a[0], a[1], block_a), Scaled(b[0], b[1], block_b).T


def transposed(operand: Any) -> Any:
    return [tensor.mT for tensor in operand] if isinstance(operand, tuple | list) else operand.mT


def with_layout(nt: Callable[..., None], letters: str) -> Callable[..., None]:
    def call(a: Any, b: Any, *others: Any, **keywords: Any) -> None:
        nt(a if letters[0] == "n" else transposed(a), b if letters[1] == "t" else transposed(b), *others, **keywords)

    call.__name__ = call.__qualname__ = nt.__name__.replace("_nt", f"_{letters}")
    vars(call)["__wrapped__"] = nt  # Gives it nt's signature.
    return call
