"""Finds the layers whose `weight` a model reads itself, and for which it would take codes for values.

Only reads that no `if` guards are counted. Models have many others, on paths that few programs take.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from types import FunctionType

from torch import nn

from estoc.torch._layer import weight_of

_READ = re.compile(r"self\.([\w.]+?)\.weight(?:\.(\w+).*)?")
_SAME_FOR_CODES = frozenset(("device", "is_cuda", "ndim", "numel", "requires_grad", "shape", "size"))


def layers_that_are_read(model: nn.Module) -> dict[nn.Module, str]:
    """Each, with the reason to leave it wide."""
    reasons = {}
    for parent in model.modules():
        for path in _paths_read_by(type(parent)):  # type: ignore[arg-type]
            with contextlib.suppress(AttributeError):  # This parent was built without that layer.
                if weight_of(layer := parent.get_submodule(path)) is not None:
                    reasons[layer] = f"{type(parent).__name__} reads its weight"
    return reasons


@functools.cache
def _paths_read_by(kind: type) -> frozenset[str]:
    """By `forward`, or by any method that it leads to."""
    waiting, seen, paths = ["forward"], set(), set[str]()
    while waiting:
        method = inspect.unwrap(inspect.getattr_static(kind, waiting.pop(), None))
        if isinstance(method, FunctionType) and method not in seen:
            seen.add(method)
            waiting += method.__code__.co_names
            if "weight" in method.__code__.co_names:
                with contextlib.suppress(OSError, SyntaxError):  # Its source may be gone, or be part of a line.
                    source = textwrap.indent(inspect.getsource(method), " ")
                    paths.update(_paths_read_in(ast.parse(f"class _:\n{source}")))
    return frozenset(paths)


def _paths_read_in(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.If | ast.IfExp):
        yield from _paths_read_in(node.test)
    elif isinstance(node, ast.Attribute) and (read := _READ.fullmatch(ast.unparse(node))):
        if read[2] not in _SAME_FOR_CODES:
            yield read[1]
    elif not (isinstance(node, ast.Compare) and re.search(r"\.dtype\b|\bNone$", ast.unparse(node))):
        for child in ast.iter_child_nodes(node):
            yield from _paths_read_in(child)
