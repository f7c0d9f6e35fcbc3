"""`estoc tune`, and the commands that follow its table."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

TABLE = Path("estoc.tuning")


def tuned_shapes():
    return re.findall(r"^gemm (\S+)", TABLE.read_text(), re.MULTILINE)


@pytest.mark.parametrize("kind", ["e4m3", "u4", "sparse-bf16", "quantize-a"])
def test_bench_follows_the_table(estoc, device, kind):
    shape = f"--shape {kind}:16x256x512 --device {device}"
    other = estoc.bench(f"{shape} --all-kernels --no-peers")[-1]["kernel"]
    assert "tuned 1 of 1" in estoc(f"tune {shape} --kernel ^{other}$ --samples 1")
    rows = estoc.bench(f"{shape} --tuning {TABLE} --no-peers")
    assert (rows[1]["provider"], rows[1]["kernel"]) == ("estoc-tuned", other)


def test_each_type_has_a_choice_of_its_own(estoc):
    estoc("tune --shape 4x64x64 --dtype f32,tf32,s8,u8 --samples 1 --device cpu")
    assert tuned_shapes() == ["4x64x64"] * 4


def test_the_fastest_candidate_is_kept(estoc):
    estoc("tune --shape 4x64x64 --samples 1 --csv rows.csv --device cpu")
    rows = [line.split(",") for line in Path("rows.csv").read_text().splitlines() if ",estoc:" in line]
    assert f"kernel={min(rows, key=lambda row: float(row[3]))[6]} " in TABLE.read_text()


def test_gemm_follows_a_table_unless_it_is_for_another_device_or_kernel(estoc):
    np.save("a.npy", np.ones((8, 64), np.float32))
    estoc("tune --shape 8x8x64 --device cpu --samples 1")
    table = re.sub(r"kernel=\S+", "kernel=reference_gemm_cpu", TABLE.read_text())
    for contents, warning in (
        (table, ""),
        (table.replace("device cpu", "device cpu Another"), "no such device"),
        (table.replace("reference_gemm_cpu", "retired"), "no such kernel"),
    ):
        TABLE.write_text(contents)
        run = estoc.run(f"gemm a.npy a.npy --transpose-b -o d.npy --device cpu --tuning {TABLE}", 0)
        assert ("by reference_gemm_cpu" in run.stdout) == (run.stderr == "") == (warning == "")
        assert warning in run.stderr
        np.testing.assert_array_equal(np.load("d.npy"), np.full((8, 8), 64))


def test_tuning_adds_to_a_table_and_keeps_other_devices(estoc):
    TABLE.write_text((Path(__file__).parents[1] / "tuning" / "version-1.tuning").read_text())
    before = tuned_shapes()
    for _ in range(2):
        estoc("tune --shape 2x3x4 --device cpu --samples 1")
    assert sorted(tuned_shapes()) == sorted([*before, "2x3x4"])


def test_eight_processes_tune_into_one_new_file(estoc):
    shapes = [[f"{m}x{n}x16" for n in range(1, 7)] for m in range(1, 9)]
    command = [estoc.path, "tune", "--device=cpu", "--samples=1", "--threads=1", "--shape"]
    processes = [subprocess.Popen([*command, *own], stdout=subprocess.DEVNULL) for own in shapes]
    assert [process.wait(timeout=300) for process in processes] == [0] * 8
    assert sorted(tuned_shapes()) == [shape for own in shapes for shape in own]
    assert list(Path().iterdir()) == [TABLE]
    estoc(f"bench --shape 1x1x16 --samples 1 --no-peers --tuning {TABLE}")


@pytest.mark.parametrize("contents", ["my notes\n", "estoc tuning table version 2\n"])
def test_a_file_that_is_not_a_known_table_is_left_alone(estoc, contents):
    TABLE.write_text(contents)
    assert "estoc.tuning, line 1" in estoc.fails("tune --shape 2x3x4")
    assert TABLE.read_text() == contents


def test_nothing_is_written_when_nothing_could_be_chosen(estoc):
    assert "was not written" in estoc.fails("tune --shape 2x3x4 --kernel nothing --samples 1")
    assert not TABLE.exists()
