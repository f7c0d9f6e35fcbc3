"""Candidates, `kernel=` and tuning tables, which work alike for every operation."""

import numpy as np
import pytest

import estoc
from frameworks import exact_fp8, whole_numbers

NAMES = ["gemm", "quantize", "dequantize", "reduce"]


def arguments_for(name, xp):
    x = xp.put(whole_numbers(64, 256))
    return {
        "gemm": (x, xp.put(whole_numbers(256, 32))),
        "quantize": (x, (128, 128), "e5m2"),
        "dequantize": (xp.scaled(*exact_fp8((64, 256), (1, 128))[:2], (1, 128)), "f16"),
        "reduce": (x, "max", 0),
    }[name]


def runnable(name, arguments, **keywords):
    return [each.name for each in getattr(estoc, f"{name}_candidates")(*arguments, **keywords) if not each.refusal]


def values(result, xp):
    return xp.get(result.dequantize() if isinstance(result, estoc.Scaled) else result)


@pytest.mark.parametrize("name", NAMES)
def test_every_candidate_runs_by_name(xp, name):
    call, arguments = getattr(estoc, name), arguments_for(name, xp)
    kernels = runnable(name, arguments)
    assert kernels
    for kernel in kernels:
        np.testing.assert_array_equal(values(call(*arguments, kernel=kernel), xp), values(call(*arguments), xp))
    with pytest.raises(ValueError, match="fastest"):
        call(*arguments, kernel="fastest")


@pytest.mark.parametrize("name", NAMES)
def test_a_recorded_choice_is_saved(xp, name, tmp_path):
    call, arguments = getattr(estoc, name), arguments_for(name, xp)
    table, kernel = estoc.TuningTable(), runnable(name, arguments)[-1]
    table.record(call, *arguments, kernel=kernel, microseconds=2.5)
    (line,) = [line for line in table.text().splitlines() if line.startswith(f"{name} ")]
    assert kernel in line

    (tmp_path / "saved.tuning").write_text(table.text())
    loaded = estoc.TuningTable.load(tmp_path / "saved.tuning")
    assert isinstance(loaded, estoc.TuningTable) and len(loaded) == 1 and loaded.warnings() == []
    np.testing.assert_array_equal(values(call(*arguments, tuning=loaded), xp), values(call(*arguments), xp))
    with pytest.raises(TypeError, match=r"it must be an estoc\.TuningTable"):
        call(*arguments, tuning="saved.tuning")


@pytest.mark.parametrize("name", ["gemm", "reduce"])
def test_a_table_changes_the_kernel_that_runs(name):
    """The reference kernels sum in FP64, so their bits differ."""
    x = np.random.default_rng(0).standard_normal((64, 512), np.float32)
    call, arguments = getattr(estoc, name), (x, x.T) if name == "gemm" else (x, "sum", 0)
    table, kernel = estoc.TuningTable(), runnable(name, arguments)[-1]
    table.record(call, *arguments, kernel=kernel, microseconds=1)
    assert np.array_equal(call(*arguments, tuning=table), call(*arguments, kernel=kernel))
    assert not np.array_equal(call(*arguments, tuning=table), call(*arguments))


def test_copies_are_independent_and_merge():
    x, out = whole_numbers(8, 8), np.zeros((8, 8), np.float32)
    first = estoc.TuningTable()
    first.record(estoc.gemm, x, b=x, out=out, kernel=runnable("gemm", (x, x))[0], microseconds=1)
    second = estoc.TuningTable(first)
    second.record(estoc.reduce, x, axis=1, kernel=runnable("reduce", (x,), axis=1)[0], microseconds=1)
    assert (len(first), len(second)) == (1, 2) and not out.any()
    first.merge(second)
    assert first.text() == second.text()


def test_what_cannot_be_recorded_is_named():
    x, table = whole_numbers(8, 8), estoc.TuningTable()
    good = {"kernel": runnable("gemm", (x, x))[0], "microseconds": 1}
    for call, keywords, error, message in [
        (estoc.gemm, {"kernel": "fastest"}, ValueError, "fastest"),
        (estoc.gemm, {"microseconds": -1}, ValueError, "microseconds is -1"),
        (estoc.gemm, {"microseconds": "1"}, TypeError, "microseconds is '1', but it must be a number"),
        (estoc.gemm, {"speed": 1}, TypeError, "there is no keyword speed"),
        (estoc.grouped_gemm, {"ends": np.array([8], np.int32)}, ValueError, "a table holds no grouped calls"),
        (estoc.gemm_list, {}, TypeError, "it must be an operation's function"),
        ("gemm", {}, TypeError, "call is 'gemm'"),
    ]:
        with pytest.raises(error, match=message):
            table.record(call, x, x, **good | keywords)
    assert len(table) == 0


def test_a_traced_call_takes_a_kernel():
    torch = pytest.importorskip("torch")
    from torch.fx.experimental.proxy_tensor import make_fx

    x = torch.randn(4, 256)
    first, second = runnable("quantize", (x,))[-1], runnable("dequantize", (estoc.quantize(x),))[-1]
    traced = make_fx(lambda x: estoc.dequantize(estoc.quantize(x, kernel=first), kernel=second))(x)
    assert [node.kwargs["kernel_name"] for node in traced.graph.nodes if "kernel_name" in node.kwargs] == [
        first,
        second,
    ]
    assert torch.equal(traced(x), estoc.quantize(x).dequantize())
