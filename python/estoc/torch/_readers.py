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
_MEMBER = re.compile(r"(self|super\(.*?\))\.(\w+)")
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
    waiting, seen, paths = _definitions(kind, "forward")[:1], set(), set[str]()
    while waiting:
        member = waiting.pop()
        method = member.fget if isinstance(member, property) else member
        if not isinstance(method, FunctionType) or method in seen:
            continue
        seen.add(method)
        with contextlib.suppress(ValueError):  # A cell may be empty.
            waiting += [cell.cell_contents for cell in method.__closure__ or ()]  # What a decorator wraps.
        tree = _parsed(method)
        used = list(_unguarded_attributes(tree))
        paths.update(read[1] for read in map(_READ.fullmatch, used) if read and read[2] not in _SAME_FOR_CODES)
        # In transformers, a guarded call usually tests for the very layer that it reads.
        if kind.__module__.startswith("transformers."):
            used += [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        for owner, name in (use.groups() for use in map(_MEMBER.match, used) if use):
            waiting += _definitions(kind, name)[: 1 if owner == "self" else None]
    return frozenset(paths)


def _definitions(kind: type, name: str) -> list[object]:
    return [vars(base)[name] for base in kind.__mro__ if name in vars(base)]


def _parsed(method: FunctionType) -> ast.AST:
    try:
        return ast.parse(f"class _:\n{textwrap.indent(inspect.getsource(method), ' ')}")
    except (OSError, SyntaxError, TypeError):  # Its source may be gone, or be part of a line.
        return ast.Pass()


def _unguarded_attributes(node: ast.AST) -> Iterator[str]:
    """The text of each. Comparing a weight's type, or testing it for None, is no use of it."""
    if isinstance(node, ast.If | ast.IfExp):
        yield from _unguarded_attributes(node.test)
    elif not (isinstance(node, ast.Compare) and re.search(r"\.dtype\b|\bNone$", ast.unparse(node))):
        text = ast.unparse(node) if isinstance(node, ast.Attribute) else ""
        if text:
            yield text
        if not _READ.fullmatch(text):  # Or `weight.device` would count as `weight` too.
            for child in ast.iter_child_nodes(node):
                yield from _unguarded_attributes(child)
