"""The helpers that DeepGEMM's tests and benchmarks import."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, TypeAlias
from unittest import mock

import torch
from torch import Tensor

from estoc.deep_gemm._real import missing_attribute

__all__ = [
    "assert_bitwise_equal",
    "bench",
    "bench_kineto",
    "calc_diff",
    "count_bytes",
    "get_arch_major",
    "ignore_env",
    "test_filter",
]

Test: TypeAlias = Callable[..., None]


def calc_diff(x: Tensor, y: Tensor) -> Tensor | float:
    """`|x - y|^2 / (|x|^2 + |y|^2)` in f64: 0 for equal tensors, and about 1 for unrelated ones."""
    x, y = x.double(), y.double()
    energy = x.square().sum() + y.square().sum()
    return 0.0 if energy == 0 else (x - y).square_().sum() / energy


def count_bytes(*tensors: Any) -> int:
    """Of tensors, and of tuples and lists of them. None has no bytes."""
    return sum(
        count_bytes(*item) if isinstance(item, tuple | list) else item.nbytes for item in tensors if item is not None
    )


def assert_bitwise_equal(x: Tensor, y: Tensor, label: str = "") -> None:
    subject = f"{label}: " if label else ""
    if (x.shape, x.dtype) != (y.shape, y.dtype):
        raise AssertionError(f"{subject}x is {tuple(x.shape)} of {x.dtype}, but y is {tuple(y.shape)} of {y.dtype}")
    x_bytes, y_bytes = (tensor.contiguous().view(-1).view(torch.uint8) for tensor in (x, y))
    if not torch.equal(x_bytes, y_bytes):
        places = (x_bytes != y_bytes).view(-1, x.element_size()).any(1).view(x.shape).nonzero()
        raise AssertionError(f"{subject}{len(places)} elements differ, the first at {places[0].tolist()}")


def get_arch_major() -> int:
    major: int = torch.cuda.get_device_capability()[0]
    return major


def test_filter(condition: Callable[[], bool]) -> Callable[[Test], Test]:
    """A decorator: the test runs only if `condition()` holds."""

    def decorate(test: Test) -> Test:
        return functools.wraps(test)(lambda *given, **named: test(*given, **named) if condition() else None)

    return decorate


vars(test_filter)["__test__"] = False  # pytest would collect it from any file that imports it.


def ignore_env(name: str, condition: Callable[[], bool]) -> Callable[[Test], Test]:
    """A decorator: if `condition()` holds, the test runs without that environment variable."""

    def decorate(test: Test) -> Test:
        @functools.wraps(test)
        def run(*given: Any, **named: Any) -> None:
            with mock.patch.dict(os.environ):
                if condition():
                    os.environ.pop(name, None)
                test(*given, **named)

        return run

    return decorate


def _seconds(fn: Callable[[], object], runs: int, prepare: Callable[[], object]) -> float:
    """The mean time of `fn` on the current CUDA stream. `prepare` runs before each call, and is not timed."""
    spans = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs)]
    for start, end in spans:
        prepare()
        start.record()
        fn()
        end.record()
    torch.cuda.synchronize()
    milliseconds: float = sum(start.elapsed_time(end) for start, end in spans)
    return milliseconds / runs / 1e3


def _flush_l2() -> None:
    """It also keeps the GPU busy while the host makes the next call, which hides the host's time."""
    torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")


def bench(fn: Callable[[], object], num_warmups: int = 5, num_tests: int = 10, high_precision: bool = False) -> float:
    """Seconds for each call. `high_precision` leaves the host's time out, and starts each call with a cold L2."""
    for _ in range(num_warmups):
        fn()
    return _seconds(fn, num_tests, _flush_l2 if high_precision else lambda: None)


def bench_kineto(
    fn: Callable[[], object],
    kernel_names: str | tuple[str, ...],
    num_tests: int = 30,
    suppress_kineto_output: bool = False,
    trace_path: str | None = None,
    flush_l2: bool = True,
    with_multiple_kernels: bool = False,
    barrier: Callable[[], object] | None = None,
) -> float | tuple[float, ...]:
    """Seconds for each call, by CUDA events. No kernel has one of DeepGEMM's names, so the first name gets them all."""
    if trace_path is not None:
        raise ValueError(f"bench_kineto: trace_path is {trace_path!r}, but there is no trace; use torch.profiler")

    def prepare() -> None:
        if flush_l2:
            _flush_l2()
        if barrier is not None:
            barrier()

    fn()
    seconds = _seconds(fn, num_tests, prepare)
    return seconds if isinstance(kernel_names, str) else (seconds, *[0.0] * (len(kernel_names) - 1))


__getattr__ = functools.partial(missing_attribute, "testing.")
