#!/usr/bin/env python3
"""Measure nvcc's time and memory on a kernel, against an empty .cu file. Fails if either is over its limit."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
OPTIONS = ["-std=c++20", "-O3", "-gencode=arch=compute_90a,code=sm_90a", f"-I{ROOT / 'include'}", "-c"]
RUNS = 3


@dataclass
class Cost:
    seconds: float  # Of CPU time, in nvcc and all that it starts.
    megabytes: float  # In the largest of those processes.


def compile_once(nvcc: str, source: Path, output: Path) -> Cost:
    process = os.posix_spawn(nvcc, [nvcc, *OPTIONS, str(source), "-o", str(output)], os.environ)
    _, status, usage = os.wait4(process, 0)
    if status != 0:
        sys.exit(f"{source} does not compile")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def summarize(name: str, runs: list[Cost]) -> Cost:
    cost = Cost(statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs))
    print(f"{name}: {cost.seconds:.2f} s, {cost.megabytes:.0f} MB")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, default=ROOT / "examples" / "hopper_gemm.cu")
    parser.add_argument("--nvcc", default="nvcc")
    parser.add_argument("--max-ratio", type=float, default=4.5, help="of the two times (4.5)")
    parser.add_argument("--max-megabytes", type=float, default=1000, help="(1000)")
    arguments = parser.parse_args()

    nvcc = shutil.which(arguments.nvcc)
    if nvcc is None:
        parser.error(f"there is no compiler named {arguments.nvcc}")
    if not arguments.source.is_file():
        parser.error(f"{arguments.source} is not a file")

    with tempfile.TemporaryDirectory() as folder:
        empty_source, output = Path(folder, "empty.cu"), Path(folder, "output.o")
        empty_source.touch()
        # In turns, so that a change in the machine's load reaches both.
        pairs = [
            [compile_once(nvcc, source, output) for source in (empty_source, arguments.source)] for _ in range(RUNS)
        ]
    empty = summarize("empty.cu", [pair[0] for pair in pairs])
    kernel = summarize(arguments.source.name, [pair[1] for pair in pairs])

    ratio = kernel.seconds / empty.seconds
    print(f"ratio {ratio:.2f}; the limits are {arguments.max_ratio:g} and {arguments.max_megabytes:g} MB")
    return 0 if ratio <= arguments.max_ratio and kernel.megabytes < arguments.max_megabytes else 1


if __name__ == "__main__":
    sys.exit(main())
