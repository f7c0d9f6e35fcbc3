"""scripts/chart.py, on what `estoc bench` writes."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "chart.py"
HEADER = "suite,case,provider,us\n"


def chart(*words):
    return subprocess.run([sys.executable, SCRIPT, "rows.csv", *words], capture_output=True, text=True)


def test_a_real_run(estoc):
    estoc.bench("--shape 8x16x32 --device cpu --all-kernels")
    assert chart().stdout.count("| 8x16x32 |") == 1


def test_medians_means_and_bars(estoc):
    first = "s,1x2x3,estoc,1\ns,1x2x3,cublaslt,8\ns,1x2x3,estoc:other,0.1\ns,4x5x6,estoc,4\ns,4x5x6,cublaslt,2\n"
    later = "s,1x2x3,estoc,1\ns,1x2x3,estoc,90\ns,7x8x9,estoc,1234\ns,7x8x9,cublaslt,\ns,e4m3:1x2x3,estoc,5\n"
    Path("rows.csv").write_text(HEADER + first + HEADER + later)
    tables = chart("--svg", "chart.svg", "--title", "A & B").stdout
    assert "| 1x2x3 | 1.00 | - | - | 8.00 | 8.00 |" in tables
    assert "| 7x8x9 | 1,234 | - | - | - | - |" in tables
    assert "**2.00**" in tables
    assert "### s (e4m3)" in tables
    bars = {rect.get("class"): rect.get("width") for rect in ElementTree.parse("chart.svg").iterfind(".//{*}rect")}
    assert float(bars["faster"]) / float(bars["slower"]) == pytest.approx(16, rel=0.01)


def test_yardsticks_get_a_column_and_absent_peers_none(estoc):
    rows = "s,f32:4x4:0,estoc,2\ns,f32:4x4:0,plain-read,1\ns,f32:4x4:0,estoc-other,\ns,f32:4x4:1,estoc,4\n"
    Path("rows.csv").write_text(HEADER + rows)
    assert chart().stdout.splitlines()[2:] == [
        "| Case | estoc, us | TFLOP/s | GB/s | Beside it, us (speed-up) |",
        "|---|--:|--:|--:|---|",
        "| 4x4:0 | 2.00 | - | - | `plain-read` 1.00 (0.50); `estoc-other` - (-) |",
        "| 4x4:1 | 4.00 | - | - |  |",
    ]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("M,N,K\n", "lacks the columns"),
        (HEADER, "no rows"),
        (HEADER + "s,c,estoc,fast\n", "line 2"),
        (HEADER + "s,c\n", "line 2"),
        (HEADER + "s,c,estoc,0\n", "line 2: us is 0"),
    ],
)
def test_a_bad_file_is_named(estoc, contents, cause):
    Path("rows.csv").write_text(contents)
    run = chart("--svg", "chart.svg")
    assert (run.returncode, Path("chart.svg").exists()) == (1, False)
    assert cause in run.stderr
