"""scripts/hunt_cliffs.py. Nothing here depends on how long a call takes."""

import csv
import importlib.util
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

spec = importlib.util.spec_from_file_location("hunt_cliffs", Path(__file__).parents[2] / "scripts" / "hunt_cliffs.py")
hunt = sys.modules["hunt_cliffs"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(hunt)


@pytest.fixture(params=["cpu", "cuda"])
def machine(request):
    if request.param == "cpu":
        yield hunt.Machine()
        return
    request.getfixturevalue("gpu")
    torch = pytest.importorskip("torch")
    stream, precision = torch.cuda.current_stream(), torch.get_float32_matmul_precision()
    yield hunt.Gpu()
    torch.cuda.set_stream(stream)
    torch.set_float32_matmul_precision(precision)


def test_a_seed_draws_every_form_within_the_limits():
    calls = hunt.draw_calls(500, 1, hunt.Gpu, 2e9)
    assert calls == hunt.draw_calls(500, 1, hunt.Gpu, 2e9) != hunt.draw_calls(500, 2, hunt.Gpu, 2e9)
    assert 1e9 < max(call.bytes() for call in calls) <= 2e9
    products = [call for call in calls if isinstance(call, hunt.Product)]
    kinds = set(itertools.product(("f64", "f32", "tf32", "f16", "bf16"), ("nn", "nt", "tn", "tt")))
    assert {(call.dtype, call.order) for call in products} == kinds
    assert {call.shared for call in products if call.batches > 1} == {"", "a", "b"}
    for axis in ("batches", "m", "n", "k"):
        extents = [getattr(call, axis) for call in products]
        assert min(extents) == 1 and 500_000 < max(extents) <= 4_000_000
    operators = {call.operator for call in calls if isinstance(call, hunt.Reduction)}
    assert operators == {"sum", "mean", "min", "max", "argmin", "argmax"}


def test_both_sides_compute_the_same(machine):
    def result_of(function, out):
        out[...] = 77
        function()
        return np.array(out.tolist(), np.float64)

    for call in hunt.draw_calls(80, 2, machine, 4e3):
        bound = call.bind(machine, hunt.values_for([call], machine))
        ours, theirs = result_of(bound.ours, bound.out), result_of(bound.theirs, bound.out)
        terms = call.k if isinstance(call, hunt.Product) else call.input_elements() // ours.size
        exact = call.dtype in hunt.INTEGERS or str(call).split(":")[-1] in ("min", "max", "argmin", "argmax")
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=0 if exact else 0.05 * terms**0.5, err_msg=str(call))
        assert machine.microseconds(bound.ours) > 0


@pytest.mark.parametrize(("ours", "status"), [(2.5, 0), (3.5, 1)])
def test_the_status_tells_whether_a_call_is_over_the_limit(ours, status, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(
        hunt.Machine, "microseconds", lambda self, call: ours if call.func is hunt.estoc.reduce else 1.0
    )
    assert hunt.main(f"--device cpu --calls 8 --gigabytes 1e-5 --csv {tmp_path}/all.csv".split()) == status
    assert f"{2 * status} of 8 calls take over 3 times NumPy's time" in capsys.readouterr().out
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [float(row["ratio"]) for row in rows] == [ours] * 2 + [1] * 6
    assert rows[0]["kernel"].startswith("cpu_reduce")


@pytest.mark.parametrize("words", ["--calls 0", "--gigabytes 0", "--case (", "--case nothing"])
def test_a_bad_option_is_named(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        hunt.main(["--device", "cpu", *words.split()])
    assert f"error: {words.split()[0]} is" in capsys.readouterr().err
