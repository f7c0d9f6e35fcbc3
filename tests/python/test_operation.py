"""What a record gives an operation, shown on one with three results and optional tensors of its own."""

import importlib
from types import SimpleNamespace
from typing import Any, TypedDict

import numpy as np
import pytest

import estoc
from estoc._dispatch import run
from estoc._keywords import Coefficient, OptionalArray, ResultDType
from estoc._operation import Gradient, Operation, Output
from estoc._ops.gemm import GEMM, GROUPED_GEMM, GroupedKeywords
from estoc._results import ROW_BLOCK, Result, dtype_of
from frameworks import assert_same, whole_numbers


class SummedKeywords(TypedDict, total=False):
    addend: OptionalArray
    offsets: OptionalArray
    alpha: Coefficient
    out_dtype: ResultDType
    quantized: bool | None


def fill(a, b, product, copy, squares, keywords):
    """Stands in for the binding, and like it writes through views that PyTorch does not see."""
    estoc._native.gemm.run(a, b, product, {"alpha": keywords.get("alpha"), "c": keywords.get("addend")})
    estoc._native.gemm.run(a, b, copy, {})
    estoc._native.reduce.run(product, squares, {"reduction": "sumsq", "axis": [1], "c": keywords.get("offsets")})


def product_result(call, a, b, keywords):
    return Result((a.shape[0], b.shape[1]), keywords.get("out_dtype") or dtype_of(a, call))


def copy_result(call, a, b, keywords):
    result = product_result(call, a, b, keywords)
    return result._replace(dtype="e4m3", block=ROW_BLOCK) if keywords.get("quantized") else result


def formulas(grads, operands, results, keywords):
    (a, b), alpha = operands, keywords["alpha"] or 1
    of_product = grads[0] + 2 * results[0] * grads[2][:, None]
    of_ab = alpha * of_product + grads[1]
    return {
        "a": lambda: of_ab @ b.T,
        "b": lambda: a.T @ of_ab,
        "addend": lambda: of_product,
        "offsets": lambda: grads[2],
    }


SUMMED = Operation(
    "test_summed",
    binding=SimpleNamespace(run=fill),
    operands=("a", "b"),
    keywords=SummedKeywords,
    outputs=(
        Output("product", product_result),
        Output("copy", copy_result, lambda keywords: (ROW_BLOCK, (0, 0)) if keywords.get("quantized") else None),
        Output("squares", lambda call, a, b, keywords: Result((a.shape[0],), dtype_of(a, call))),
    ),
    gradient=Gradient(formulas, reads_results=True),
)


def summed(a, b, out=None, **keywords):
    """`p = alpha * a @ b + addend`, `a @ b`, and `offsets` plus the sum of the squares of each row of `p`."""
    return run(SUMMED, (a, b), out, keywords)


A, B, ADDEND, OFFSETS = (whole_numbers(*shape) for shape in [(3, 5), (5, 4), (3, 4), (3,)])
EXPECTED = 2 * A @ B + ADDEND, A @ B, ((2 * A @ B + ADDEND) ** 2).sum(1) + OFFSETS


@pytest.fixture(scope="module")
def torch():
    module = pytest.importorskip("torch")
    importlib.import_module("estoc._torch_ops").define(SUMMED)
    return module


def test_each_result_is_allocated(xp):
    results = summed(xp.put(A), xp.put(B), alpha=2, addend=xp.put(ADDEND), offsets=xp.put(OFFSETS))
    assert type(results) is tuple
    for result, expected in zip(results, EXPECTED, strict=True):
        assert_same(xp.get(result), expected, np.float32)


def test_out_is_a_tuple(strided):
    out = tuple(strided.put(np.zeros_like(expected)) for expected in EXPECTED)
    a, b, addend, offsets = map(strided.put, (A, B, ADDEND, OFFSETS))
    assert summed(a, b, out, alpha=2, addend=addend, offsets=offsets) is out
    for result, expected in zip(out, EXPECTED, strict=True):
        assert_same(strided.get(result), expected, np.float32)
    for wrong in (out[0], out[:2]):
        with pytest.raises(TypeError, match=r"must be a tuple of 3 arrays \(product, copy, squares\)"):
            summed(a, b, wrong)
    with pytest.raises(ValueError, match="out_dtype is f16, but that of out is"):
        summed(a, b, out, out_dtype="f16")


@pytest.mark.parametrize("given", [(), ("addend",), ("offsets",), ("addend", "offsets")])
def test_gradients_come_from_every_result_and_reach_every_tensor(torch, given):
    optional = [{"addend": ADDEND, "offsets": OFFSETS}[name] for name in given]
    inputs = [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in (A, B, *optional)]
    assert torch.autograd.gradcheck(
        lambda a, b, *others: summed(a, b, alpha=2, **dict(zip(given, others, strict=True))), inputs, fast_mode=True
    )


def test_an_optional_tensor_alone_brings_autograd_in(torch):
    offsets = torch.zeros(3, requires_grad=True)
    summed(torch.tensor(A), torch.tensor(B), offsets=offsets)[2].sum().backward()
    assert offsets.grad.tolist() == [1, 1, 1]


def test_a_write_to_any_out_is_announced(torch):
    out = [torch.zeros(expected.shape) for expected in EXPECTED]
    loss = (out[2] * torch.ones(3, requires_grad=True)).sum()
    summed(torch.tensor(A), torch.tensor(B), out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_it_compiles_with_a_scaled_among_its_results_and_with_out(torch):
    def both(a, b, offsets, out):
        summed(a, b, out, offsets=offsets)
        product, copy, squares = summed(a, b, alpha=2, quantized=True)
        return product, copy.dequantize(), squares

    inputs = [torch.tensor(values) for values in (A, B, OFFSETS)]
    outs = [tuple(torch.zeros(expected.shape) for expected in EXPECTED) for _ in range(2)]
    compiled = torch.compile(both, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close((compiled(*inputs, outs[0]), outs[0]), (both(*inputs, outs[1]), outs[1]), rtol=0, atol=0)


def test_opcheck(torch):
    a, b, offsets = (torch.tensor(values, requires_grad=True) for values in (A, B, OFFSETS))
    torch.library.opcheck(torch.ops.estoc.test_summed.default, (a, None, b, None, None, offsets), {"alpha": 2.0})
    outs = [part for expected in EXPECTED for part in (torch.zeros(expected.shape), None)]
    torch.library.opcheck(torch.ops.estoc.test_summed_out.default, (a.detach(), None, b.detach(), None, *outs))


def test_new_keywords_go_to_the_ends_of_a_released_schema(torch):
    class Earlier(TypedDict):
        rows: OptionalArray
        fast: bool | None

    class Grown(Earlier, GroupedKeywords):
        pass

    grown = Operation(
        "grown",
        binding=GROUPED_GEMM.binding,
        operands=GROUPED_GEMM.operands,
        keywords=Grown,
        outputs=GROUPED_GEMM.outputs,
        released_order=" ".join(GROUPED_GEMM.released_order),
    )
    schema = importlib.import_module("estoc._torch_ops").Schema(grown, fills_out=True).text
    assert "Tensor? k_ends, Tensor(a!) out, Tensor(b!)? out_scales, Tensor? rows=None" in schema
    assert "SymInt? expected_rows=None, bool? fast=None" in schema


def test_a_keyword_of_no_known_kind_is_refused():
    class Vague(TypedDict):
        mask: Any

    with pytest.raises(TypeError, match=r"the keyword mask is declared as typing\.Any"):
        Operation("vague", binding=GEMM.binding, operands=("x",), keywords=Vague, outputs=GEMM.outputs)


@pytest.mark.parametrize("name", estoc._operation.OPERATIONS)
def test_the_binding_reads_every_declared_keyword(name):
    operation, x = estoc._operation.OPERATIONS[name], np.ones((4, 4), np.float32)
    needed = {"ends": np.array([4], np.int32)} if "ends" in operation.keywords else {}
    needed |= {"subscripts": "ij,jk"} if name == "einsum" else {}
    needed |= {count: 4 for count in ("k", "experts") if count in operation.keywords}
    needed |= {"shape": (4, 1, 4)} if "shape" in operation.keywords else {}
    ids = np.zeros((4, 4), np.int32)
    special = {
        **dict.fromkeys(("conv", "conv_input_gradient", "conv_weight_gradient"), (x[:, None],) * 2),
        "grouped_gemm": (x, x[None]),
        "dequantize": (estoc.quantize(x),),
        "moe": (x, x[None], x[None, :, :2], ids, x),
        "sort_by_expert": (ids,),
        "combine": (x, ids),
        "attention": (x[None, None],) * 3,
        "attention_backward": (*(x[None, None],) * 5, x[None, :, :1]),
        "merge_attention": (x[None], x[:, :1]) * 2,
    }
    operands = special.get(name, (x,) * len(operation.operands))
    results = run(operation, operands, None, dict.fromkeys(operation.keywords) | needed)
    if "attention" in name:
        assert results[0].shape == operands[0].shape
    else:
        assert (results[-1] if isinstance(results, tuple) else results).shape in [(4, 4), (4, 1, 4), ()]
