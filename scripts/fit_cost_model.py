#!/usr/bin/env python3
"""Fit the coefficients of the GPU GEMMs' cost models to sweeps of their candidates. See docs/planner.md."""

import argparse
import csv
import ctypes
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

ROOT = Path(__file__).resolve().parents[1]
MEMBER = re.compile(r"^(  double (?P<name>\w+) = )(?P<value>[\d.e+-]+)(;.*)$", re.MULTILINE)
CASE = re.compile(r"(?P<type>[\w-]+):(?:(?P<batches>\d+)x)?(?P<m>\d+)x(?P<n>\d+)x(?P<k>\d+):(?P<order>[nt][nt])")
GPU_FIGURES = ("compute_capability", "sm_count", "shared_bytes_per_sm", "clock_hertz", "memory_bytes_per_second")
Floats: TypeAlias = NDArray[np.float64]


def clustered(candidate: str) -> str:
    """The part of a name on which the size of its clusters depends."""
    return candidate.partition("/slices")[0]


class Model:
    """The library's cost model, through tools/cost_model/bridge.cpp."""

    def __init__(self, build: Path) -> None:
        path = build / "libestoc_cost_model.so"
        if not path.is_file():
            sys.exit(f"{path} is missing: build the target estoc_cost_model, with CUDA")
        self.library = library = ctypes.CDLL(str(path.resolve()))
        doubles = np.ctypeslib.ndpointer(np.float64, flags="C_CONTIGUOUS")
        library.measure_gpu.argtypes = [doubles]
        library.use_gpu.argtypes = [doubles]
        library.use_problem.argtypes = [ctypes.c_char_p, *[ctypes.c_int64] * 4, ctypes.c_char_p]
        library.estimate_trials.argtypes = [doubles, ctypes.c_size_t, doubles]
        for function in (library.measure_gpu, library.use_problem, library.add_trial, library.estimate_trials):
            function.restype = ctypes.c_bool
        self.trials = 0

    def add(self, sweep: Path) -> list["Case"]:
        data = json.loads(sweep.read_text(encoding="utf-8"))
        self.library.use_gpu(np.array([data["gpu"][figure] for figure in GPU_FIGURES], dtype=np.float64))
        cases = []
        for name, times in data["cases"].items():
            case = CASE.fullmatch(name)
            extents = [int(extent or 1) for extent in case.group("batches", "m", "n", "k")] if case else []
            if not case or not self.library.use_problem(case["type"].encode(), *extents, case["order"].encode()):
                sys.exit(f"{sweep} has the case {name}, but a case must be like bf16:8x64x64x256:nt")
            for candidate in times:
                if not self.library.add_trial(candidate.encode(), data["active_clusters"].get(clustered(candidate), 0)):
                    sys.exit(f"{sweep} times {candidate}, but this build has no such kernel")
            cases.append(Case(name, slice(self.trials, self.trials + len(times)), np.array(list(times.values()))))
            self.trials += len(times)
        return cases

    def estimates(self, coefficients: Floats) -> Floats:
        result = np.empty(self.trials)
        if not self.library.estimate_trials(coefficients, len(coefficients), result):
            sys.exit("the header's coefficients are not those of the build: build estoc_cost_model again")
        return result


@dataclass
class Case:
    """One problem, and the measured time of each of its candidates."""

    name: str
    trials: slice
    microseconds: Floats

    def regret(self, estimates: Floats) -> float:
        """How much slower than the best the candidate with the lowest estimate is."""
        return float(self.microseconds[np.argmin(estimates[self.trials])] / self.microseconds.min() - 1)

    def residuals(self, estimates: Floats) -> Iterator[Floats]:
        errors = np.log(estimates[self.trials] / self.microseconds)
        weights = (self.microseconds.min() / self.microseconds) ** 4  # A slow candidate need only stay slow.
        weights /= np.linalg.norm(weights)
        shared = np.average(errors, weights=weights**2)
        # An error that all the candidates share changes no choice, so it counts for less.
        yield weights * (errors - shared)
        yield np.array([0.3 * shared])
        # That leaves a slow candidate free to look cheap, so what choosing by the estimates would lose counts too.
        yield np.array([3 * (self.soft_regret(estimates[self.trials]) - self.soft_regret(self.microseconds))])

    def soft_regret(self, prices: Floats) -> float:
        """A regret that has a slope: a candidate is chosen less often the further it is priced above the cheapest."""
        return float(np.average(np.log(self.microseconds), weights=(prices.min() / prices) ** 30))


def fitted(estimates: Callable[[Floats], Floats], cases: list[Case], start: Floats, free: NDArray[np.bool_]) -> Floats:
    """Least squares on logarithms, with a weak pull towards the start for what the sweeps do not determine."""

    def coefficients(steps: Floats) -> Floats:
        values = start.copy()
        values[free] *= np.exp(steps)
        return values

    def residuals(steps: Floats) -> Floats:
        all_estimates = estimates(coefficients(steps))
        return np.concatenate([*(part for case in cases for part in case.residuals(all_estimates)), 0.05 * steps])

    solution = least_squares(residuals, np.zeros(free.sum()), loss="soft_l1", f_scale=0.03, max_nfev=30)
    return np.array([float(f"{value:.3g}") for value in coefficients(solution.x)])


def summary(cases: list[Case], estimates: Floats) -> str:
    regrets = np.array([case.regret(estimates) for case in cases])
    errors = np.concatenate([np.log(estimates[case.trials] / case.microseconds) for case in cases])
    return (
        f"choice {regrets.mean():.2%} slower than the best on average, {regrets.max():.1%} at worst; "
        f"median error of an estimate {np.median(np.abs(errors)):.1%}"
    )


def fit(arguments: argparse.Namespace) -> None:
    header = arguments.header.read_text(encoding="utf-8")
    members = list(MEMBER.finditer(header))
    start = np.array([float(member["value"]) for member in members])
    model = Model(arguments.build)
    cases = [case for sweep in arguments.sweeps for case in model.add(sweep)]
    held_out = [case for sweep in arguments.check for case in model.add(sweep)]
    free = np.array(["// Fixed" not in member[0] and bool(arguments.only.search(member["name"])) for member in members])
    if not free.any():
        sys.exit(f"--only is {arguments.only.pattern!r}, but it must match a coefficient that is not fixed")
    result = fitted(model.estimates, cases, start, free)

    for member, old, new in zip(members, start, result, strict=True):
        if new != old:
            print(f"{member['name']:32} {old:8g} -> {new:g}")
    for title, group in (("fitted", cases), ("held-out", held_out)):
        for when, coefficients in (("before", start), ("after", result)) if group else ():
            print(f"{len(group)} {title} cases, {when}: {summary(group, model.estimates(coefficients))}")
    if arguments.write:
        values = iter(result)
        rewritten = MEMBER.sub(lambda member: f"{member[1]}{next(values):g}{member[4]}", header)
        arguments.header.write_text(rewritten, encoding="utf-8")


def case_name(row: dict[str, str], dtype: str) -> str:
    """A model's layer is named by its extents alone, and a format has no order."""
    name = row["case"] if ":" in row["case"] else f"{dtype}:{row['case']}"
    return name if CASE.fullmatch(name) else f"{name}:nt"


def sweep(arguments: argparse.Namespace) -> None:
    library = Model(arguments.build).library
    figures = np.zeros(len(GPU_FIGURES))
    if not library.measure_gpu(figures):
        sys.exit("a sweep needs a GPU, but there is none")
    cases: dict[str, dict[str, float]] = {}
    clusters: dict[str, int] = {}
    # The regimes draw their own types.
    for dtype in arguments.dtype or ([""] if arguments.regime or arguments.shape else ["e4m3", "bf16"]):
        with tempfile.NamedTemporaryFile("r", suffix=".csv", encoding="utf-8") as table:
            drawn = ["--random", str(arguments.shapes), "--seed", str(arguments.seed)]
            shapes = ["--shape", *arguments.shape] if arguments.shape else drawn
            shapes += ["--dtype", dtype] if dtype else []
            shapes += ["--regime", *arguments.regime] if arguments.regime else []
            method = [
                "--all-kernels",
                "--within",
                arguments.within,
                "--samples",
                "3",
                "--no-peers",
                "--csv",
                table.name,
            ]
            subprocess.run([arguments.build.resolve() / "estoc", "bench", *shapes, *method], check=True)
            rows = list(csv.DictReader(Path(table.name).read_text(encoding="utf-8").splitlines()))
        for row in rows:
            candidate = row["provider"].removeprefix("estoc:")
            if row["us"] and candidate != row["provider"]:
                cases.setdefault(case_name(row, dtype), {})[candidate] = float(f"{float(row['us']):.4g}")
                if count := library.measure_active_clusters(candidate.encode()):
                    clusters[clustered(candidate)] = count
    gpu = dict(zip(GPU_FIGURES, figures, strict=True))
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(times)}" for name, times in cases.items())
    text = f'{{"gpu": {json.dumps(gpu)},\n"active_clusters": {json.dumps(clusters)},\n"cases": {{\n{lines}\n}}}}\n'
    arguments.output.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder (build)")
    commands = parser.add_subparsers(required=True)

    measuring = commands.add_parser("sweep", help="time the candidates of random shapes, on a Hopper GPU")
    measuring.add_argument("output", type=Path, help="the JSON file to write")
    measuring.add_argument("--shapes", type=int, default=100, help="how many, for each type (100)")
    measuring.add_argument("--seed", type=int, default=1)
    measuring.add_argument("--dtype", nargs="+", help="e4m3 and bf16 for layers, or every wide type for regimes")
    measuring.add_argument("--regime", nargs="+", help="draw from these of `estoc bench`, and not from models' layers")
    measuring.add_argument("--shape", nargs="+", help="time these, such as u4:16x4096x4096, and draw none")
    measuring.add_argument("--within", default="1.6", help="time what is estimated at up to this times the cheapest")
    measuring.set_defaults(run=sweep)

    fitting = commands.add_parser("fit", help="fit the coefficients to sweeps; it needs no GPU")
    fitting.add_argument("sweeps", nargs="+", type=Path)
    fitting.add_argument("--check", nargs="+", type=Path, default=[], help="sweeps to judge the fit on, and not to fit")
    fitting.add_argument("--only", type=re.compile, default="", help="a pattern: fit only the coefficients it matches")
    fitting.add_argument("--write", action="store_true", help="put the result in the header")
    fitting.add_argument("--header", type=Path, default=ROOT / "src/ops/gemm/cuda/cost_coefficients.hpp")
    fitting.set_defaults(run=fit)

    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except (OSError, json.JSONDecodeError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
