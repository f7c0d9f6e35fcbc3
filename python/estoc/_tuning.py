"""Tuning tables, and recording in them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from numbers import Real
from os import PathLike
from typing import Any

from estoc import _native
from estoc._dispatch import planned_arrays
from estoc._frameworks import shown
from estoc._operation import OPERATIONS


class TuningTable(_native.TuningTable):
    """Measured choices of kernel, for the keyword `tuning`. `estoc tune` writes them, and so does `record`.

    `TuningTable()` is empty, and `TuningTable(other)` is a copy.
    """

    @staticmethod
    def load(path: str | PathLike[str], /) -> TuningTable:
        return TuningTable(_native.TuningTable.load(path))

    @staticmethod
    def parse(text: str, /) -> TuningTable:
        """Reads what `text()` returns."""
        return TuningTable(_native.TuningTable.parse(text))

    def record(
        self, call: Callable[..., Any], /, *arguments: Any, kernel: str, microseconds: float, **keywords: Any
    ) -> None:
        """Chooses `kernel` for calls like `call(*arguments, **keywords)`. Nothing is run, and `out` is not written.

        Args:
            call: The function of an operation, such as `estoc.gemm` or `estoc.reduce`.
            kernel: The name of a candidate that can run the call.
            microseconds: The time that you measured. It is only kept for people to read.
        """
        operation = OPERATIONS.get(getattr(call, "__name__", ""))
        if operation is None or not call.__module__.startswith("estoc."):
            raise TypeError(
                f"TuningTable.record: call is {call!r}, but it must be an operation's function, such as estoc.gemm"
            )
        if not isinstance(microseconds, Real):
            raise TypeError(f"TuningTable.record: microseconds is {shown(microseconds)}, but it must be a number")
        bound = inspect.signature(call).bind(*arguments, kernel=kernel, **keywords)
        bound.apply_defaults()
        given = dict(bound.arguments)
        given |= given.pop("keywords")
        operands, out = [given.pop(name) for name in operation.operands], given.pop("out")
        arrays = planned_arrays(operation, operation.name, operands, out, given)
        operation.binding.record(self, float(microseconds), *arrays, given)
