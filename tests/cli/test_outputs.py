"""An output gets only its data, never replaces an input, and leaves nothing behind."""

import io
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file

CHART = Path(__file__).resolve().parents[2] / "scripts" / "chart.py"
QUICK = "--shape 4x8x8 --samples 1 --device cpu"


def is_product(data):
    stream = io.BytesIO(data)
    return np.load(stream).tolist() == [[2, 2], [2, 2]] and not stream.read()


def is_svg(data):
    return ElementTree.fromstring(data).tag.endswith("svg")


WRITERS = {
    "gemm a.npy a.npy -o": is_product,
    f"bench {QUICK} --no-peers --csv": lambda data: [row[:6] for row in data.splitlines()] == [b"suite,", b"shapes"],
    f"tune {QUICK} --shape 2x8x8 -o": lambda data: data.rfind(b"estoc tuning") == 0 and data.count(b"\ngemm ") == 2,
    "layout 4:1 --svg": is_svg,
    "chart rows.csv --svg": is_svg,
}


@pytest.fixture
def command(estoc):
    np.save("a.npy", np.ones((2, 2), np.float32))
    Path("rows.csv").write_text("suite,case,provider,us\ns,1x2x3,estoc,1\ns,1x2x3,cublaslt,8\n")
    Path("s.csv").write_text("M,N,K\n4,8,8\n")

    def spelled(words):
        first, *rest = words.split()
        return [sys.executable, CHART, *rest] if first == "chart" else [estoc.path, first, *rest]

    return spelled


@pytest.mark.parametrize("words", WRITERS)
@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_the_standard_output_gets_only_the_data_and_is_appended_to(command, words, name):
    piped = subprocess.run(command(f"{words} {name}"), capture_output=True, check=True)
    assert WRITERS[words](piped.stdout)
    assert piped.stderr
    Path("log").write_bytes(b"before\n")
    with Path("log").open("ab") as log:
        subprocess.run(command(f"{words} {name}"), stdout=log, check=True)
    before, data = Path("log").read_bytes().split(b"\n", 1)
    assert before == b"before"
    assert WRITERS[words](data)


@pytest.mark.parametrize("words", WRITERS)
def test_another_descriptor_is_appended_to(command, words):
    Path("log").write_bytes(b"before\n")
    with Path("log").open("ab") as log:
        subprocess.run(command(f"{words} /dev/fd/{log.fileno()}"), pass_fds=[log.fileno()], check=True)
    before, data = Path("log").read_bytes().split(b"\n", 1)
    assert before == b"before"
    assert WRITERS[words](data)


def test_messages_for_a_closed_standard_output_reach_no_file(command):
    words = command(f"bench {QUICK} --no-peers --csv new.csv")
    run = subprocess.run(words, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: os.close(1))
    assert run.returncode == 1
    assert "cannot write to the standard output" in run.stderr
    assert all(row.startswith(("suite,", "shapes")) for row in Path("new.csv").read_text().splitlines())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("bench --shapes s.csv --csv ./s.csv", "would overwrite s.csv"),
        ("bench --shapes s.csv --csv link", "would overwrite s.csv"),
        ("tune --shapes s.csv -o s.csv", "would overwrite s.csv"),
        ("tune --shapes s.csv -o new --csv new", "would overwrite new"),
        ("tune --shapes s.csv -o - --csv -", "would overwrite -"),
        ("gemm a.npy m.safetensors -o weights", "would overwrite m.safetensors"),
        ("gemm a.npy a.npy --tuning s.csv -o link", "would overwrite s.csv"),
        ("chart rows.csv --svg rows.csv", "would overwrite"),
        ("gemm a.npy a.npy -o d.npz", "written as .npy"),
        ("gemm a.npy a.npy -o d.CSV", "written as .npy"),
        ("bench --shapes s.csv --csv rows.xlsx", "written as .csv"),
        ("tune --shapes s.csv -o table.json", "written as .tuning"),
        ("layout 4:1 --svg picture.png", "written as .svg"),
        ("chart rows.csv --svg picture.png", "written as .svg"),
    ],
)
def test_an_output_that_is_an_input_or_names_another_format(command, words, cause):
    Path("link").symlink_to("s.csv")
    save_file({"w": np.load("a.npy")}, "m.safetensors")
    Path("weights").symlink_to("m.safetensors")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = subprocess.run(command(words), capture_output=True, text=True)
    assert run.returncode != 0
    assert cause in run.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("words", ["gemm a.npy a.npy -o d.npy", f"tune {QUICK}"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_write_leaves_nothing(command, stand_in, words, number):
    before = sorted(Path().iterdir())
    environment = os.environ | {"LD_PRELOAD": stand_in, "SIGNAL_AT_FSYNC": str(int(number))}
    run = subprocess.run(command(words), env=environment, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert run.returncode == -number
    assert sorted(Path().iterdir()) == before
