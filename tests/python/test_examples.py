import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "python" / "examples"


def run(script, words):
    command = [sys.executable, EXAMPLES / script, *words.split()]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(printed)
    return printed


@pytest.mark.online
def test_a_language_model_keeps_its_perplexity():
    pytest.importorskip("transformers")
    printed = run("language_model.py", "--device cpu --new-tokens 4")
    before, after = map(float, re.findall(r"perplexity \w+: +([\d.]+)", printed))
    assert before != after < 1.03 * before
    assert re.search(r"after: +'The quickest way to multiply two large matrices is.{4,}'", printed)


def test_the_benchmark_verifies_and_prints_each_row(device):
    printed = run("benchmark.py", f"--device {device} --width 128 --hidden 256 --tokens 1 9 --samples 1")
    assert re.findall(r"^ +([\dx]+) +[\d.]+ +[\d.]+", printed, re.MULTILINE) == [
        *("64x64x64", "16x128x128", "256x32x128"),
        *("1", "9"),
    ]


def test_resnet_is_timed_in_each_layout(device):
    pytest.importorskip("timm")
    printed = run("conv_speed.py", f"--device {device} --batch 2 --size 16 --samples 1")
    assert len(re.findall(r"^\| channels \w+ \| forward[a-z ]*( \| [\d.]+){3} \|$", printed, re.MULTILINE)) == 4


def test_each_row_of_the_models_is_checked_and_timed(device, tmp_path):
    pytest.importorskip("transformers")
    run("model_speed.py", f"--device {device} --tiny --samples 1 --backend eager --csv {tmp_path / 'rows.csv'}")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert len({row["row"] for row in rows}) == 8
    assert all(float(row["speed_up"]) > 0 and float(row["error"]) < 0.1 for row in rows)
