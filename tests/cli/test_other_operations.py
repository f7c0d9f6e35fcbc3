"""Sweeps and tuning for the operations other than GEMM."""

from pathlib import Path

import pytest

CASES = {
    "quantize": "--suite quantize --case ^bf16:64x7168:1x128$",
    "dequantize": "--suite quantize --case :1x128-to-bf16$",
    "reduce": "--suite cpu-reduce --case :1$",
    "conv": "--shape 1x6x6x16:16:r3s2:dgrad",
}


def test_a_sweep_times_every_candidate_but_the_reference(estoc, device):
    planned, *swept = estoc.bench(f"{CASES['quantize']} --device {device} --all-kernels")
    assert planned["kernel"] == swept[0]["kernel"]
    assert all(row["provider"] == f"estoc:{row['kernel']}" and row["us"] for row in swept)
    entries = {line.split()[0] for line in estoc("kernels ^quantize$").splitlines() if "reference" not in line}
    assert {row["kernel"].split("/")[0] for row in swept} <= entries


@pytest.mark.parametrize("operation", CASES)
def test_bench_follows_what_tune_saved(estoc, device, operation):
    case = f"{CASES[operation]} --device {device}"
    # The planner prefers any vector unit to the portable kernel, so only the table can have chosen that.
    assert "tuned 1 of 1" in estoc(f"tune {case} --samples 1 --kernel {'portable' if device == 'cpu' else '.'}")
    [choice] = [line for line in Path("estoc.tuning").read_text().splitlines() if "kernel=" in line]
    assert choice.startswith(f"{operation} ")
    tuned = estoc.bench(f"{case} --tuning estoc.tuning --no-peers")[1]
    assert tuned["provider"] == "estoc-tuned"
    assert f"kernel={tuned['kernel']} " in choice
    assert tuned["us"]


def test_one_table_holds_several_operations(estoc):
    assert "tuned 2 of 2" in estoc(
        "tune --suite quantize --shape 2x3x4 --case :64x7168:|2x3x4 --device cpu --samples 1"
    )
    lines = Path("estoc.tuning").read_text().splitlines()
    assert sorted(line.split()[0] for line in lines if "kernel=" in line) == ["gemm", "quantize"]
