"""The script that refits the cost model, on the sweep that the project holds."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("scipy")

import fit_cost_model
import numpy as np

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["ESTOC_BUILD"])
SWEEP = ROOT / "docs/performance/h100-sweep-1.json"
HEADER = ROOT / "src/ops/gemm/cuda/cost_coefficients.hpp"


def coefficients(header):
    return {member["name"]: float(member["value"]) for member in fit_cost_model.MEMBER.finditer(header.read_text())}


def fit(*arguments):
    command = [sys.executable, fit_cost_model.__file__, "--build", BUILD, "fit", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_recovers_the_coefficients_that_made_a_sweep(tmp_path):
    truth = coefficients(HEADER)
    truth["launch_microseconds"] *= 1.5
    truth["memory_slowdown"] *= 1.2
    model = fit_cost_model.Model(BUILD)
    model.add(SWEEP)
    times = iter(model.estimates(np.array(list(truth.values()))))
    sweep = json.loads(SWEEP.read_text())
    sweep["cases"] = {name: {candidate: next(times) for candidate in case} for name, case in sweep["cases"].items()}
    sweep["cases"] = dict(list(sweep["cases"].items())[::2])
    (tmp_path / "made.json").write_text(json.dumps(sweep))
    header = tmp_path / "coefficients.hpp"
    header.write_text(HEADER.read_text())

    run = fit(tmp_path / "made.json", "--header", header, "--write")
    assert run.returncode == 0, run.stderr
    found = coefficients(header)
    assert found["launch_microseconds"] == pytest.approx(truth["launch_microseconds"], rel=0.1)
    assert found["memory_slowdown"] == pytest.approx(truth["memory_slowdown"], rel=0.02)
    assert found["clock_under_load"] == truth["clock_under_load"]
    numbers = re.compile(r"= [\d.e+-]+;")
    assert numbers.sub("", header.read_text()) == numbers.sub("", HEADER.read_text())


def test_a_header_that_is_not_the_builds_is_refused(tmp_path):
    header = tmp_path / "coefficients.hpp"
    header.write_text(HEADER.read_text() + "  double another = 1;\n")
    run = fit(SWEEP, "--header", header)
    assert run.returncode == 1
    assert "build estoc_cost_model again" in run.stderr


def test_a_kernel_that_the_build_lacks_is_named(tmp_path):
    (tmp_path / "old.json").write_text(SWEEP.read_text().replace("sm90_bf16_128x256", "sm90_bf16_128x512"))
    run = fit(tmp_path / "old.json")
    assert run.returncode == 1
    assert "sm90_bf16_128x512" in run.stderr
