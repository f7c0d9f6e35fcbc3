"""Runs the README's own lines, in each of its three languages, on the same operands."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from frameworks import BF16, E4M3, assert_same, whole_numbers

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ESTOC_BUILD", ROOT / "build"))


def operand(rows):
    """Values that FP8 must round, in blocks whose scales are all 1 / 128, and what they round to."""
    values = whole_numbers(rows, 304, most=20) / 8
    values[:, ::128] = 3.5
    return values, (values * 128).astype(E4M3).astype(np.float64) / 128


(X, X_ROUNDED), (W, W_ROUNDED) = operand(5), operand(136)
EXPECTED = X_ROUNDED @ W_ROUNDED.T


def lines(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def built(path):
    if not (BUILD / path).exists():
        pytest.skip(f"{path} is not built")
    return BUILD / path


def check(y):
    """Within a rounding to bf16, and the last bits that a tensor core drops."""
    np.testing.assert_allclose(y.astype(np.float64), EXPECTED, rtol=2**-8, atol=2**-5)


def test_cpp():
    program = built("tests/python/readme_program")
    run = subprocess.run([program, "5", "136", "304"], input=X.tobytes() + W.tobytes(), capture_output=True, check=True)
    assert_same(np.frombuffer(run.stdout, BF16).reshape(5, 136), EXPECTED, BF16)


def test_python(xp):
    names = {"x": xp.put(X), "w": xp.put(W)}
    exec(lines("python"), names)
    check(xp.get(names["y"]))


def test_shell(tmp_path):
    (tmp_path / "build").symlink_to(built("estoc").parent)
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "w.npy", W)
    subprocess.run(["sh", "-ec", lines("sh")], cwd=tmp_path, check=True)
    check(np.load(tmp_path / "y.npy"))
