#!/usr/bin/env python3
"""Time random products and reductions beside PyTorch on a GPU, or NumPy on the CPU, and list the worst ratios.

The exit status is 1 if any call takes more than the limit times the peer's time. See docs/command-line.md.
"""

import argparse
import csv
import itertools
import math
import random
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

import estoc

LARGEST_EXTENT = 4_000_000
STORED_AS = {
    "f64": "float64",
    "f32": "float32",
    "tf32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "s8": "int8",
    "u8": "uint8",
    "s32": "int32",
    "s64": "int64",
}
INTEGERS = ("s8", "u8", "s32", "s64")
ALIGNMENT = 512  # In elements. Each operand starts as well aligned as a fresh array does.

Array: TypeAlias = Any


def size_of(dtype: str) -> int:
    return int(re.sub(r"\D", "", dtype)) // 8


class Bound(NamedTuple):
    """A call with its arrays. Each of the two functions writes `out`."""

    ours: Callable[[], object]
    theirs: Callable[[], object]
    out: Array
    kernel: str


class Machine:
    """The CPU, with NumPy as the peer."""

    peer = "NumPy"
    limit = 3.0
    # For each type of product. NumPy multiplies f16 without BLAS, a hundred times slower.
    most_operations: ClassVar[dict[str, float]] = {"f64": 4e9, "f32": 8e9, "f16": 1e8}

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.xp: Any = np
        self.clock = clock

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        return np.empty(shape, STORED_AS[dtype])

    def random_values(self, count: int, dtype: str) -> Array:
        generator, period = np.random.default_rng(0), min(count, 1_000_003)
        values = generator.integers(0, 100, period) if dtype in INTEGERS else generator.standard_normal(period)
        return np.resize(values.astype(STORED_AS[dtype]), count)

    def matmul(self, a: Array, b: Array, out: Array, dtype: str) -> Callable[[], object]:
        return partial(self.xp.matmul, a, b, out=out)

    def microseconds(self, call: Callable[[], object]) -> float:
        def mean_of(repeats: int) -> float:
            start = self.clock()
            for _ in range(repeats):
                call()
            return max(self.clock() - start, 1e-9) / repeats * 1e6

        first = mean_of(1)  # It also faults the output's pages in.
        repeats = math.ceil(1000 / max(first, 1))
        return min(mean_of(repeats) for _ in range(1 if first > 50_000 else 3))


class Gpu(Machine):
    """The current GPU, with PyTorch as the peer."""

    peer = "PyTorch"
    limit = 2.0
    # About 3 ms of an H100.
    most_operations: ClassVar[dict[str, float]] = {
        "f64": 1.5e11,
        "f32": 1.5e11,
        "tf32": 1e12,
        "f16": 2e12,
        "bf16": 2e12,
    }

    def __init__(self) -> None:
        import torch

        self.xp = torch
        # The default stream cannot be captured.
        torch.cuda.set_stream(torch.cuda.Stream())

    def empty(self, shape: Sequence[int], dtype: str) -> Array:
        return self.xp.empty(shape, dtype=getattr(self.xp, STORED_AS[dtype]), device="cuda")

    def random_values(self, count: int, dtype: str) -> Array:
        values = self.empty((count,), dtype)
        return values.random_(0, 100) if dtype in INTEGERS else values.normal_()

    def matmul(self, a: Array, b: Array, out: Array, dtype: str) -> Callable[[], object]:
        self.xp.set_float32_matmul_precision("high" if dtype == "tf32" else "highest")
        return super().matmul(a, b, out, dtype)

    def microseconds(self, call: Callable[[], object]) -> float:
        cuda = self.xp.cuda

        def between_events(work: Callable[[], object]) -> float:
            start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
            start.record()
            work()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) * 1e3

        call()  # It loads the kernel.
        once = between_events(call)
        if once > 2000:
            return once
        # A graph leaves out the host's time. `cuda.graph` would collect garbage, which takes far longer than this.
        graph, repeats = cuda.CUDAGraph(), min(math.ceil(1000 / max(once, 1)), 20)
        graph.capture_begin()
        try:
            for _ in range(repeats):
                call()
        finally:
            graph.capture_end()
        least = min(between_events(graph.replay) for _ in range(3)) / repeats
        # Each graph has a pool of memory, which no other can reuse.
        del graph
        cuda.empty_cache()
        return least


def log_uniform(rng: random.Random) -> int:
    return int((LARGEST_EXTENT + 1) ** rng.random())


@dataclass(frozen=True)
class Product:
    dtype: str
    batches: int
    m: int
    n: int
    k: int
    order: str  # A letter for A and for B: "t" if it is the transpose of a packed array, and else "n".
    shared: str  # The operand that has no batch axis, if the other has one.

    @staticmethod
    def draw(rng: random.Random, machine: Machine, most_bytes: float) -> "Product":
        # These are drawn only once, so that the limits on size favour none of them.
        dtype = rng.choice(list(machine.most_operations))
        order = rng.choice(("nn", "nt", "tn", "tt"))
        batched = rng.random() < 0.5
        shared = rng.choice(("", "", "a", "b")) if batched else ""
        while True:
            batches, m, n, k = (
                (log_uniform(rng) if batched else 1),
                log_uniform(rng),
                log_uniform(rng),
                log_uniform(rng),
            )
            call = Product(dtype, batches, m, n, k, order, shared if batches > 1 else "")
            if call.bytes() <= most_bytes and 2 * batches * m * n * k <= machine.most_operations[dtype]:
                return call

    def __str__(self) -> str:
        extents = "x".join(map(str, self.shape("d", self.m, self.n, self.k)))
        return f"{self.dtype}:{extents}:{self.order}" + (f":shared-{self.shared}" if self.shared else "")

    def shape(self, operand: str, *extents: int) -> tuple[int, ...]:
        return extents if self.batches == 1 or operand == self.shared else (self.batches, *extents)

    def input_elements(self) -> int:
        return math.prod(self.shape("a", self.m, self.k)) + math.prod(self.shape("b", self.k, self.n))

    def bytes(self) -> int:
        return (self.input_elements() + self.batches * self.m * self.n) * size_of(self.dtype)

    def bind(self, machine: Machine, values: Array) -> Bound:
        def operand(name: str, start: int, rows: int, columns: int, order: str) -> Array:
            shape = self.shape(name, rows, columns) if order == "n" else self.shape(name, columns, rows)
            packed = values[start : start + math.prod(shape)].reshape(shape)
            return packed if order == "n" else packed.swapaxes(-1, -2)

        a = operand("a", 0, self.m, self.k, self.order[0])
        b = operand("b", math.ceil(math.prod(a.shape) / ALIGNMENT) * ALIGNMENT, self.k, self.n, self.order[1])
        out = machine.empty(self.shape("d", self.m, self.n), self.dtype)
        keywords: dict[str, Any] = {"out": out, "math": "tf32"} if self.dtype == "tf32" else {"out": out}
        kernel = estoc.gemm_candidates(a, b, **keywords)[0].name
        return Bound(partial(estoc.gemm, a, b, **keywords), machine.matmul(a, b, out, self.dtype), out, kernel)


@dataclass(frozen=True)
class Reduction:
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    operator: Any
    transposed: bool  # The last two axes of a packed array are swapped.

    @staticmethod
    def draw(rng: random.Random, machine: Machine, most_bytes: float) -> "Reduction":
        dtype = rng.choice([*(name for name in machine.most_operations if name != "tf32"), *INTEGERS])
        # PyTorch has no mean of integers, and neither peer finds an index over several axes.
        operator = rng.choice(("sum", "sum", "sum" if dtype in INTEGERS else "mean", "min", "max", "argmin", "argmax"))
        rank = rng.randint(1, 4)
        axes = tuple(sorted(rng.sample(range(rank), 1 if operator.startswith("arg") else rng.randint(1, rank))))
        transposed = rank > 1 and rng.random() < 0.25
        while True:
            call = Reduction(dtype, tuple(log_uniform(rng) for _ in range(rank)), axes, operator, transposed)
            if call.bytes() <= most_bytes:
                return call

    def __str__(self) -> str:
        name = f"{self.dtype}:{'x'.join(map(str, self.shape))}:{''.join(map(str, self.axes))}:{self.operator}"
        return name + (":transposed" if self.transposed else "")

    def out_shape(self) -> tuple[int, ...]:
        return tuple(extent for axis, extent in enumerate(self.shape) if axis not in self.axes)

    def out_dtype(self) -> str:
        widens = self.operator.startswith("arg") or (self.operator == "sum" and self.dtype in INTEGERS)
        return "s64" if widens else self.dtype

    def input_elements(self) -> int:
        return math.prod(self.shape)

    def bytes(self) -> int:
        return self.input_elements() * size_of(self.dtype) + math.prod(self.out_shape()) * size_of(self.out_dtype())

    def bind(self, machine: Machine, values: Array) -> Bound:
        x = values[: self.input_elements()]
        x = (
            x.reshape(*self.shape[:-2], *self.shape[:-3:-1]).swapaxes(-1, -2)
            if self.transposed
            else x.reshape(self.shape)
        )
        out = machine.empty(self.out_shape(), self.out_dtype())
        function = getattr(machine.xp, {"min": "amin", "max": "amax"}.get(self.operator, self.operator))
        theirs = partial(function, x, self.axes[0] if self.operator.startswith("arg") else self.axes, out=out)
        kernel = estoc.reduce_candidates(x, self.operator, self.axes, out=out)[0].name
        return Bound(partial(estoc.reduce, x, self.operator, self.axes, out=out), theirs, out, kernel)


Call: TypeAlias = Product | Reduction


@dataclass
class Timing:
    call: Call
    kernel: str = ""
    ours: float = math.inf
    theirs: float = math.inf

    def ratio(self) -> float:
        return self.ours / self.theirs


def draw_calls(count: int, seed: int, machine: Machine, most_bytes: float) -> list[Call]:
    rng = random.Random(seed)
    return [(Reduction if number % 4 == 3 else Product).draw(rng, machine, most_bytes) for number in range(count)]


def values_for(calls: Sequence[Call], machine: Machine) -> Array:
    """Enough for the inputs of any one of these calls, which have one type."""
    return machine.random_values(max(call.input_elements() for call in calls) + ALIGNMENT, calls[0].dtype)


def measure(calls: Sequence[Call], machine: Machine, limit: float) -> list[Timing]:
    """The worst first."""
    timings = sorted((Timing(call) for call in calls), key=lambda timing: timing.call.dtype)
    for _, group in itertools.groupby(timings, key=lambda timing: timing.call.dtype):
        pending = list(group)
        values = values_for([timing.call for timing in pending], machine)
        # A call that is over the limit is timed again, on both sides, in case the machine was busy.
        for _ in range(3):
            # One library makes all its calls before the other, since each has threads that spin after a call.
            for timing in pending:
                bound = timing.call.bind(machine, values)
                timing.kernel, timing.ours = bound.kernel, min(timing.ours, machine.microseconds(bound.ours))
            for timing in pending:
                timing.theirs = min(timing.theirs, machine.microseconds(timing.call.bind(machine, values).theirs))
            pending = [timing for timing in pending if limit < timing.ratio() < 10 * limit]
    return sorted(timings, key=Timing.ratio, reverse=True)


def report(timings: Sequence[Timing], peer: str, limit: float, shown: int) -> int:
    """Returns how many are over the limit."""
    over = sum(timing.ratio() > limit for timing in timings)
    print(f"{'call':48} {'estoc, us':>12} {peer + ', us':>12} {'ratio':>8}  kernel")
    for timing in timings[: max(shown, over)]:
        print(f"{timing.call!s:48} {timing.ours:12.1f} {timing.theirs:12.1f} {timing.ratio():8.2f}  {timing.kernel}")
    mean = geometric_mean(timing.ratio() for timing in timings)
    print(f"{over} of {len(timings)} calls take over {limit:g} times {peer}'s time; the geometric mean is {mean:.2f}")
    return over


def write_csv(timings: Sequence[Timing], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["call", "estoc_us", "peer_us", "ratio", "kernel"])
        for timing in timings:
            figures = (f"{figure:.6g}" for figure in (timing.ours, timing.theirs, timing.ratio()))
            writer.writerow([timing.call, *figures, timing.kernel])


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), help="cuda if there is a GPU, unless given")
    parser.add_argument("--calls", type=int, default=500, help="how many to draw (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gigabytes", type=float, default=2, help="the most in one call's arrays (%(default)s)")
    parser.add_argument("--case", default="", metavar="REGEX", help="only the calls whose name matches")
    parser.add_argument("--limit", type=float, help="the largest ratio that passes (2 on a GPU, 3 on the CPU)")
    parser.add_argument("--show", type=int, default=20, metavar="N", help="list at least the N worst (%(default)s)")
    parser.add_argument("--cpu-time", action="store_true", help="on a busy CPU, count only this process's time")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write every call to this file")
    arguments = parser.parse_args(words)
    on_gpu = arguments.device == "cuda" or (arguments.device is None and estoc.gpu_count() > 0)
    if arguments.calls < 1:
        parser.error(f"--calls is {arguments.calls}, but it must be at least 1")
    if not arguments.gigabytes >= 1e-6:
        parser.error(f"--gigabytes is {arguments.gigabytes}, but it must be at least 1e-6")
    if on_gpu and estoc.gpu_count() == 0:
        parser.error("--device is cuda, but there is no GPU")
    if on_gpu and arguments.cpu_time:
        parser.error("--cpu-time is given, but the device is a GPU")
    try:
        wanted = re.compile(arguments.case)
    except re.error as error:
        parser.error(f"--case is {arguments.case!r}, but it must be a regular expression: {error}")

    machine = Gpu() if on_gpu else Machine(time.process_time if arguments.cpu_time else time.perf_counter)
    calls = draw_calls(arguments.calls, arguments.seed, machine, arguments.gigabytes * 1e9)
    calls = [call for call in calls if wanted.search(str(call))]
    if not calls:
        parser.error(f"--case is {arguments.case!r}, which matches no call")
    limit = machine.limit if arguments.limit is None else arguments.limit
    with np.errstate(over="ignore"):  # A long sum may not fit in f16.
        timings = measure(calls, machine, limit)
    over = report(timings, machine.peer, limit, arguments.show)
    if arguments.csv:
        write_csv(timings, arguments.csv)
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
