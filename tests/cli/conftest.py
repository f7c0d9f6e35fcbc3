"""Runs the command that ESTOC names, or else build/estoc, in an empty folder."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Command:
    path = Path(os.environ.get("ESTOC", ROOT / "build" / "estoc")).resolve()

    def run(self, words, status, **options):
        run = subprocess.run([self.path, *words.split()], capture_output=True, text=True, timeout=300, **options)
        assert run.returncode == status, run.stdout + run.stderr
        return run

    def __call__(self, words, **options):
        return self.run(words, 0, **options).stdout

    def fails(self, words, status=1, **options):
        return self.run(words, status, **options).stderr

    def bench(self, words, **options):
        self(f"bench --samples 1 --csv rows.csv {words}", **options)
        with Path("rows.csv").open(newline="") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def estoc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture(params=["cpu", "cuda"])
def device(request, estoc):
    if request.param == "cuda" and "no GPU" in estoc("device"):
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture
def stand_in():
    """The library that stand_in.cpp builds."""
    path = Command.path.parent / "tests" / "cli" / "libcli_stand_in.so"
    if not path.exists():
        pytest.skip(f"{path} is not built")
    return str(path)
