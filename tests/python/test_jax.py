"""Calls that JAX traces. Eager calls and PyTorch's gradients have tests of their own, and are the oracles here."""

import functools
import itertools
import os
import pickle
import re
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np
import pytest

import estoc
from conftest import load
from estoc._operation import OPERATIONS
from frameworks import BF16, E4M3, assert_same, exact_fp8, whole_numbers

jax = pytest.importorskip("jax", "0.10")
jnp = jax.numpy


@pytest.fixture(params=["jax-cpu", "jax-cuda"], autouse=True)
def xp(request):
    framework = load(request.param)
    with jax.default_device(jax.devices(framework.device)[0]), jax.default_matmul_precision("highest"):
        yield framework


def refused(error, message):
    return pytest.raises(error, match=re.escape(message))


def drawn(*shape, seed=0):
    return whole_numbers(*shape, seed=seed) / 4


def indices(*values):
    return np.array(values, np.int32)


def complex_numbers(*shape):
    return (drawn(*shape) + 1j * drawn(*shape, seed=1)).astype(np.complex64)


class Case(NamedTuple):
    function: Any
    arrays: dict[str, Any]
    constants: str = ""
    """The floating-point arrays, if any, that have no gradient."""
    folds: str = ""
    """Arrays that `vmap` maps together with no loop."""


def case(function, constants="", folds="", **arguments):
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray | estoc.Scaled)}
    options = {name: value for name, value in arguments.items() if name not in arrays}
    return Case(functools.partial(function, **options), arrays, constants, folds)


def scaled(shape, block):
    codes, scales, _ = exact_fp8(shape, block)
    return estoc.Scaled(codes, scales, block)


A, B, EXPERTS = drawn(6, 8), drawn(8, 4), drawn(3, 8, 4)
QKV = {"q": drawn(2, 3, 4, 8), "k": drawn(2, 5, 2, 8), "v": drawn(2, 5, 2, 8, seed=1)}
PACKED = {name: array[0] for name, array in QKV.items()} | {"q_ends": indices(1, 3), "k_ends": indices(2, 5)}
O, LSE = estoc.attention(**QKV, return_lse=True)  # noqa: E741
PARTS = {"o1": O, "lse1": LSE, "o2": drawn(*O.shape), "lse2": drawn(*LSE.shape)}
IDS = indices([0, 2], [1, 1], [2, -1], [0, 1], [3, 0], [2, 1])
LOGITS = np.random.default_rng(0).standard_normal((6, 8), np.float32)
LAYER = {"x": A, "gate_up": drawn(3, 8, 8), "down": EXPERTS, "ids": IDS, "weights": drawn(6, 2)}
X, W, DY = drawn(2, 5, 4, 4), drawn(6, 3, 2, 2), drawn(2, 2, 5, 6)
GEOMETRY = {"stride": (2, 1), "padding": [(0, 1), 1], "groups": 2}

DIFFERENTIABLE = {
    "gemm": case(estoc.gemm, a=A, b=B, folds="a"),
    "epilogue": case(estoc.gemm, a=A, b=B, c=drawn(1, 4), bias=drawn(4), alpha=0.5, beta=2, folds="a b c"),
    "batches": case(estoc.gemm, a=drawn(2, 1, 6, 8), b=EXPERTS, folds="b"),
    "vector by matrix": case(estoc.gemm, a=A[0], b=B, bias=drawn(4), folds="a"),
    "vector by batch": case(estoc.gemm, a=A[0], b=EXPERTS, folds="a b"),
    "matrix by vector": case(estoc.gemm, a=A, b=A[0], c=drawn(6)),
    "complex": case(estoc.gemm, a=complex_numbers(6, 8), b=complex_numbers(8, 4), folds="a b"),
    "real by complex": case(estoc.gemm, a=A, b=complex_numbers(8, 4)),
    "bf16": case(estoc.gemm, a=A.astype(BF16), b=B.astype(BF16), bias=drawn(4)),
    "gather": case(estoc.gemm, a=A, b=B, a_rows=indices(5, -1, 0, 5)),
    "quantize_a": case(estoc.gemm, a=LOGITS, b=B, quantize_a=(4, 8), folds="a"),
    "scaled weight": case(estoc.gemm, a=A, b=scaled((4, 8), (2, 4)).T, folds="a b"),
    "scaled batches": case(estoc.gemm, a=A, b=scaled((2, 3, 8, 4), (4, 2)), folds="b"),
    "u4 weight": case(estoc.gemm, a=A, b=estoc.quantize(B.T, (1, 4), "u4").T, folds="a"),
    **{name: case(estoc.gemm, a=A, b=B, activation=name) for name in ("relu", "gelu", "gelu_tanh", "silu", "geglu")},
    "clamped": case(estoc.gemm, a=17 * A, b=B, activation="clamped_swiglu", interleaved=True, folds="a b"),
    "ends": case(estoc.grouped_gemm, a=A, b=EXPERTS, bias=drawn(3, 4), ends=indices(1, 2, 5), alignment=2),
    "group_ids": case(estoc.grouped_gemm, a=drawn(130, 8), b=EXPERTS, group_ids=indices(*[2] * 100, *[-1] * 28, 0, 0)),
    "counts": case(estoc.grouped_gemm, a=drawn(3, 6, 8), b=EXPERTS, counts=indices(6, 0, 2)),
    "k_ends": case(estoc.grouped_gemm, a=A, b=B, k_ends=indices(3, 3, 7)),
    "einsum": case(estoc.einsum, subscripts="...ij,kjl->li...", a=drawn(2, 6, 8), b=EXPERTS, c=drawn(2), folds="a c"),
    "diagonal": case(estoc.einsum, subscripts="ii,ij->j", a=drawn(8, 8), b=B, folds="a b"),
    **{
        name: case(estoc.reduce, x=EXPERTS, reduction=name, axis=[0, -1], c=drawn(8), folds="x c")
        for name in ("sum", "mean", "prod", "min", "absmax", "sumsq")
    },
    "all axes": case(estoc.reduce, x=A, reduction="max", keepdims=True, folds="x"),
    "attention": case(estoc.attention, **QKV, causal=True, window=(2, None), return_lse=True, folds="q k v"),
    "sinks": case(estoc.attention, **QKV, sinks=drawn(4), softcap=3.0, k_lengths=indices(2, 5), folds="q k_lengths"),
    "boolean mask": case(estoc.attention, **QKV, mask=drawn(2, 1, 3, 5) > 0, folds="q"),
    "added mask": case(estoc.attention, **QKV, mask=drawn(3, 5), constants="mask", folds="mask"),
    "packed": case(estoc.attention, **PACKED),
    "merge": case(estoc.merge_attention, **PARTS, folds="o1 lse1"),
    "packed merge": case(estoc.merge_attention, **{name: x[0] for name, x in PARTS.items()}, folds="o2 lse2"),
    "route": case(estoc.route, logits=LOGITS, k=2, normalize=False, folds="logits"),
    "sigmoid route": case(estoc.route, logits=LOGITS, k=3, score="sigmoid", bias=drawn(8), folds="logits"),
    "combine": case(estoc.combine, rows=B, positions=IDS, weights=drawn(6, 2), folds="positions weights"),
    "moe": case(estoc.moe, **LAYER, gate_up_bias=drawn(3, 8), down_bias=drawn(3, 8, seed=1), folds="x ids weights"),
    "conv": case(estoc.conv, x=X, w=W, **GEOMETRY, bias=drawn(6), activation="silu", folds="x"),
    "conv with c": case(estoc.conv, x=X, w=W, **GEOMETRY, c=drawn(2, 1, 1, 6), alpha=2, folds="x"),
    "transposed conv": case(estoc.conv_input_gradient, dy=DY, w=W, shape=X.shape, **GEOMETRY, bias=drawn(4)),
    "conv's dw": case(estoc.conv_weight_gradient, dy=DY, x=X, shape=W.shape, **GEOMETRY, c=W, beta=2),
}
CASES = DIFFERENTIABLE | {
    "fp8 result": case(estoc.gemm, a=drawn(4, 8), b=drawn(8, 256), out_dtype="e4m3", folds="a"),
    "empty": case(estoc.gemm, a=A[:, :0], b=B[:0], folds="a"),
    "argmax": case(estoc.reduce, x=A, reduction="argmax", axis=1, folds="x"),
    "integer mean": case(estoc.reduce, x=IDS, reduction="mean", axis=0),
    "quantize": case(estoc.quantize, x=drawn(3, 4, 8), block=(1, 4), folds="x"),
    "quantize_both": case(estoc.quantize_both, x=A),
    "quantize groups": case(estoc.quantize, x=A, block=(1, 4), ends=indices(1, 4)),
    "odd u4": case(estoc.quantize, x=drawn(7, 4), block=(4, 1), dtype="u4", folds="x"),
    "nvfp4": case(estoc.quantize, x=drawn(4, 32), dtype="nvfp4", folds="x"),
    "dequantize": case(estoc.dequantize, x=scaled((6, 8), (4, 4)).T, dtype="bf16", folds="x"),
    "dequantize nvfp4": case(estoc.dequantize, x=estoc.quantize(drawn(4, 32), dtype="nvfp4")),
    "sort": case(estoc.sort_by_expert, ids=IDS, experts=3),
    "backward": case(estoc.attention_backward, do=drawn(*O.shape), **QKV, o=O, lse=LSE, folds="do"),
}


def on_device(xp, arrays):
    return jax.tree.map(xp.put, arrays)


def assert_same_trees(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        assert np.asarray(one).tobytes() == np.asarray(other).tobytes()


def assert_near(actual, expected):
    """Each side rounds a few times in f32, or is exact."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for one, other in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert one.dtype == other.dtype
        one, other = np.asarray(one).astype(complex), np.asarray(other).astype(complex)
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-5 * np.abs(other).max(initial=0), strict=True)


def program(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text()


def test_every_operation_has_a_case():
    assert {each.function.func.__name__ for each in CASES.values()} == set(OPERATIONS)


@pytest.mark.parametrize("name", CASES)
def test_jit_gives_the_eager_result(xp, name):
    function, arrays = CASES[name].function, on_device(xp, CASES[name].arrays)
    lowered = jax.jit(lambda arrays: function(**arrays)).lower(arrays)
    assert re.findall(r"custom_call @(\w+)", lowered.as_text()) == ["estoc"]
    assert_same_trees(lowered.compile()(arrays), function(**arrays))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_are_pytorchs(xp, name):
    torch, tensors = pytest.importorskip("torch"), load("torch-cpu")
    function, arrays, constants, _ = DIFFERENTIABLE[name]
    varied = [key for key, x in arrays.items() if isinstance(x, np.ndarray) and jnp.issubdtype(x.dtype, jnp.inexact)]
    varied = [key for key in varied if key not in constants.split()]

    def loss(put, arguments):
        results = function(**arguments)
        results = results if isinstance(results, tuple) else (results,)
        terms = (y * put(drawn(*y.shape, seed=2)) for y in results if "int" not in str(y.dtype))
        return sum((term * (1 + 2j) if "complex" in str(term.dtype) else term).real.sum() for term in terms)

    theirs = jax.tree.map(tensors.put, arrays)
    leaves = [theirs[key].requires_grad_() for key in varied]
    grads = torch.autograd.grad(loss(tensors.put, theirs), leaves, materialize_grads=True)
    expected = {key: tensors.get(grad.resolve_conj()).conj() for key, grad in zip(varied, grads, strict=True)}

    ours = on_device(xp, arrays)
    gradient = jax.grad(lambda some: loss(jnp.asarray, ours | some))
    assert_near(jax.jit(gradient)({key: ours[key] for key in varied}), expected)


@pytest.mark.parametrize("name", CASES)
def test_vmap_is_a_loop_over_the_examples(xp, name):
    function, arrays, _, folds = CASES[name]
    arrays = on_device(xp, arrays)

    def other_example(key):
        """Index vectors stay valid, and all else changes."""
        if isinstance(arrays[key], estoc.Scaled):
            return jax.tree.map(lambda part: 2 * part if part.dtype == np.float32 else part, arrays[key])
        x = np.asarray(arrays[key])
        return arrays[key] if key.endswith(("ends", "group_ids")) else xp.put(np.roll(x, 1))

    for mapped in {tuple(arrays), (next(reversed(arrays)),), tuple(folds.split() or arrays)}:
        examples = [{key: arrays[key] for key in mapped}, {key: other_example(key) for key in mapped}]
        stacked = jax.tree.map(lambda *parts: xp.put(np.stack(parts)), *examples)
        lowered = jax.jit(jax.vmap(lambda some: function(**(arrays | some)))).lower(stacked)
        results = [function(**(arrays | example)) for example in examples]
        assert_near(lowered.compile()(stacked), jax.tree.map(lambda *parts: np.stack(parts), *results))
        assert mapped != tuple(folds.split()) or "while" not in lowered.as_text()


def layer(multiply, weight, x):
    return jnp.tanh(multiply(x, weight.T)).sum()


def scanned(f):
    return lambda weight, xs: jax.lax.scan(lambda total, x: (total + f(weight, x), None), 0.0, xs)[0]


TRANSFORMS = {
    "grad": lambda f: jax.grad(f, (0, 1)),
    "grad of jit": lambda f: jax.grad(jax.jit(f)),
    "grad of vmap": lambda f: jax.grad(lambda weight, xs: jax.vmap(f, (None, 1))(weight, xs).sum()),
    "vmap of grad": lambda f: jax.vmap(jax.grad(f), (None, 0)),
    "nested vmap": lambda f: jax.vmap(jax.vmap(f, (0, None)), (None, 0)),
    "grad of grad": lambda f: jax.grad(lambda weight, x: (jax.grad(f, 1)(weight, x) ** 2).sum()),
    "jacrev": lambda f: jax.jacrev(jax.vmap(f, (None, 0))),
    "checkpoint in a scan": lambda f: jax.grad(scanned(jax.checkpoint(f))),
}


@pytest.mark.parametrize(("name", "jit"), list(itertools.product(TRANSFORMS, (False, True))))
def test_transforms_compose_as_with_matmul(xp, name, jit):
    ours, theirs = (TRANSFORMS[name](functools.partial(layer, multiply)) for multiply in (estoc.gemm, jnp.matmul))
    weight, xs = xp.put(B.T), xp.put(drawn(3, 6, 8))
    assert_near((jax.jit(ours) if jit else ours)(weight, xs), jax.jit(theirs)(weight, xs))


def test_a_weight_that_examples_share_gets_one_product_as_its_gradient():
    text = program(jax.grad(lambda b, xs: jax.vmap(estoc.gemm, (0, None))(xs, b).sum()), B, drawn(5, 6, 8))
    assert "30x8xf32" in text and "5x8x4xf32" not in text


def test_transposed_operands_are_not_copied(xp):
    def function(x, weights):
        codes = estoc.quantize(x, (1, 4), pow2=True)  # Its scales are column-major.
        return estoc.einsum("ji,jek->eik", x.T, weights.transpose(1, 2, 0)), estoc.gemm(codes, x.T)

    arrays = xp.put(drawn(4, 8)), xp.put(drawn(5, 8, 3))
    compiled = jax.jit(function).lower(*arrays).compile()
    assert not re.search(r" (copy|transpose|fusion)\(", compiled.as_text())
    assert_same_trees(compiled(*arrays), function(*arrays))
    backward = jax.jit(lambda a, b, grad: jax.vjp(estoc.gemm, a, b)[1](grad)).lower(A, B, A @ B).compile()
    assert not re.search(r" (copy|transpose|fusion)\(", backward.as_text())


def test_a_gpu_gets_the_same_call():
    traced = jax.jit(lambda a, b: estoc.grouped_gemm(a, b.mT, ends=indices(1, 2, 5))).trace(A, EXPERTS.mT)
    texts = (traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cpu", "cuda"))
    on_cpu, on_gpu = (re.findall("@estoc.*", text) for text in texts)
    assert len(on_gpu) == 1 and on_gpu == on_cpu


def test_a_program_of_another_release_is_refused(xp):
    (transcript,) = re.findall('transcript = "(.*?)"', program(estoc.gemm, A, B))
    call = functools.partial(jax.ffi.ffi_call("estoc", A @ B), xp.put(A), B)
    assert_same(xp.get(call(transcript=transcript)), A @ B, np.float32)
    for other in (transcript.replace(estoc.__version__, "0.0.0"), transcript[:-8]):
        with refused((ValueError, jax.errors.JaxRuntimeError), "estoc: the program was compiled by another build"):
            call(transcript=other).block_until_ready()


def test_scratch_memory(xp):
    a, b = xp.put(drawn(6, 40, 8)), xp.put(drawn(8, 6, 40))
    function = functools.partial(estoc.einsum, "ijk,kim->jm")
    assert estoc.einsum_candidates("ijk,kim->jm", a, b)[0].workspace_bytes > 0
    assert_same_trees(jax.jit(function)(a, b), function(a, b))


def test_subnormal_numbers_are_kept(xp):
    tiny = np.full((2, 4), 2.0**-140, np.float32)
    assert_same(xp.get(jax.jit(lambda x: estoc.reduce(x, "sum", 1))(xp.put(tiny))), [2.0**-138] * 2, np.float32)


def test_64_bit_types(xp):
    with jax.enable_x64(True):
        product = jax.jit(lambda a: estoc.gemm(a, a.T))(A.astype(np.float64))
        ids, _ = jax.jit(lambda logits: estoc.route(logits, 2))(LOGITS)
    assert_same(xp.get(product), A @ A.T, np.float64)
    assert_same(xp.get(ids), estoc.route(LOGITS, 2)[0], np.int64)


def test_constants_inside_a_traced_function(xp):
    weight = xp.put(B.T)

    def function(a):
        codes = estoc.quantize(weight, (1, 4), "s8")  # It is concrete, so this runs while JAX traces.
        return estoc.gemm(a, codes.T, alpha=np.float32(2)), estoc.gemm_list([a, a], [B, weight.T])

    expected = estoc.gemm(xp.put(A), estoc.quantize(weight, (1, 4), "s8").T, alpha=2), [A @ B] * 2
    assert_same_trees(jax.jit(function)(A), expected)


def test_scaled_is_a_pytree(xp):
    weight = estoc.quantize(xp.put(drawn(2, 4, 16)), (1, 4), "u4")[..., 2:].T
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(weight)]
    assert paths == [".data", ".scales", ".zeros"]
    same = jax.jit(lambda x: x)(weight)
    assert (same.shape, same.block, same.origin, same.zero_dtype) == ((2, 14, 4), (4, 1), (2, 0), "u4")
    _, values = jax.lax.scan(lambda _, expert: (None, expert[2:].dequantize()), None, weight)
    assert_same_trees(values, weight.dequantize()[:, 2:])

    codes, scales, meant = exact_fp8((6, 8), (4, 4))
    made = jax.jit(lambda codes: estoc.Scaled(codes, scales, (4, 4), tensor_scale=2.0).dequantize())
    assert_same(xp.get(made(xp.put(codes, E4M3))), 2 * meant, np.float32)


def test_prepacked_is_a_pytree(xp):
    x, weight = xp.put(drawn(5, 256), BF16), estoc.quantize(xp.put(drawn(64, 256)), (1, 128), "u4")
    packed = estoc.prepack(weight).T
    assert_same_trees(jax.jit(estoc.gemm)(x, packed), estoc.gemm(x, packed))
    gradient = jax.jit(jax.grad(lambda x, b: estoc.gemm(x, b).sum()))(x, packed)
    assert_same_trees(gradient, estoc.gemm(xp.put(np.ones((5, 64)), BF16), packed.T))


def test_vmap_beside_a_batch_of_prepacked_weights(xp):
    x, weights = xp.put(drawn(2, 3, 5, 128), BF16), estoc.quantize(xp.put(drawn(3, 8, 128)), (1, 128), "u4")
    packed = estoc.prepack(weights).T
    assert_same_trees(jax.vmap(lambda a: estoc.gemm(a, packed))(x)[1], estoc.gemm(x[1], packed))


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment)


@pytest.mark.parametrize("xp", ["jax-cpu"], indirect=True)
@pytest.mark.parametrize("making", ["estoc.Scaled(x, x[:1, :1], (2, 2))", "pickle.loads(bytes.fromhex(sys.argv[1]))"])
def test_jax_may_be_imported_after_estoc(making):
    code = f"import pickle, sys, estoc, jax\nx = jax.numpy.ones((2, 2))\nassert len(jax.tree.leaves({making})) == 2"
    run_python(code, pickle.dumps(scaled((2, 2), (2, 2))).hex())


@pytest.mark.parametrize("xp", ["jax-cpu"], indirect=True)
def test_several_devices():
    run_python(
        """
import jax, numpy, pytest, estoc
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

x, w = numpy.arange(32, dtype="f4").reshape(4, 8), numpy.ones((3, 8), "f4")
ends = numpy.array([1], "i4")
automatic, explicit = (jax.make_mesh((2,), ("rows",), (kind,)) for kind in (AxisType.Auto, AxisType.Explicit))

def sharded(function):
    return jax.shard_map(function, mesh=automatic, in_specs=(P(), P("rows")), out_specs=P("rows"))

def check(function, rows):
    y, grad = jax.jit(jax.value_and_grad(lambda w, x: function(w, x).sum()))(w, jax.device_put(x, by_rows))
    assert y == (rows @ w.T).sum() and (grad == rows.sum(0)).all()

by_rows = NamedSharding(automatic, P("rows"))
check(lambda w, x: estoc.gemm(x, w.T), x)
check(sharded(lambda w, x: estoc.gemm(x, w.T)), x)
check(sharded(lambda w, x: estoc.grouped_gemm(x, w.T[None], ends=ends)), x[::2])
second = jax.device_put(x, jax.devices()[1])
assert jax.grad(lambda w: estoc.gemm(second, w.T).sum())(w).devices() == second.devices()
with pytest.raises(ValueError, match="gemm: a is sharded as .* use jax.shard_map"):
    jax.jit(estoc.gemm)(jax.device_put(x, NamedSharding(explicit, P("rows"))), w.T)
""",
        JAX_NUM_CPU_DEVICES="2",
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: estoc.gemm(a, a), ValueError, "gemm: a is 6x8 and b is 6x8, but b must have as many rows"),
        (lambda a: estoc.gemm(a, B.astype("i2")), TypeError, "gemm: b is int16, but it must be one of"),
        (lambda a: estoc.gemm(a, B, bias=B.astype("i2")), TypeError, "gemm: bias is int16, but it must be one of"),
        (lambda a: estoc.gemm(a, B.tolist()), TypeError, "but where JAX traces it must be an array of JAX or NumPy"),
        (lambda a: estoc.gemm(a, np.ma.array(B)), TypeError, "gemm: b is a numpy.MaskedArray, but it must be a plain"),
        (lambda a: estoc.gemm(a, B, activation="tanh"), ValueError, "gemm: activation is 'tanh', but it must be one"),
        (lambda a: estoc.gemm(a, B, alhpa=2), TypeError, "gemm: there is no keyword alhpa"),
        (lambda a: estoc.gemm(a, B, alpha=a[0, 0]), TypeError, "gemm: alpha is being traced by JAX, but it must be"),
        (lambda a: estoc.gemm(A, B, alpha=a[0, 0]), TypeError, "gemm: alpha is being traced by JAX, but it must be"),
        (lambda a: estoc.gemm(a, B, out=A @ B), TypeError, "gemm: out is a numpy.ndarray, but a call that JAX traces"),
        (lambda a: estoc.reduce(a, "sum", 0, out=A[0]), TypeError, "reduce: out is a numpy.ndarray, but a call that"),
        (lambda a: estoc.gemm(a, B, tuning=estoc.TuningTable()), TypeError, "no keyword tuning for a call that JAX"),
        (lambda a: estoc.gemm(a, B, workspace=A), TypeError, "no keyword workspace for a call that JAX traces"),
        (lambda a: estoc.gemm(a, B, a_rows=np.array([1, 2**32])), ValueError, "a_rows holds 4294967296, but it must"),
        (lambda a: estoc.route(a, a.argmax()), TypeError, "route: k is being traced by JAX"),
        (lambda a: estoc.prepack(estoc.quantize(a)), TypeError, "prepack: weight is being traced by JAX"),
    ],
)
def test_bad_input_is_named_while_tracing(call, error, message):
    with refused(error, message):
        jax.eval_shape(call, A)


def test_an_error_at_run_time_has_the_librarys_message(xp):
    with refused(jax.errors.JaxRuntimeError, 'INVALID_ARGUMENT: gemm: kernel is "none", which is not'):
        jax.jit(functools.partial(estoc.gemm, kernel="none"))(xp.put(A), B).block_until_ready()


def test_a_build_without_the_headers_says_so(monkeypatch):
    monkeypatch.delattr(estoc._native, "xla_handlers")
    with refused(NotImplementedError, "gemm: JAX traces the call, but estoc was built without jaxlib's headers"):
        jax.eval_shape(lambda a: estoc.gemm(a, B), A)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: estoc.quantize(a).dequantize(), "quantize: x is differentiated, but the call has no gradient"),
        (lambda a: jax.lax.stop_gradient(estoc.quantize(a)).scales, "apply jax.lax.stop_gradient to the input x"),
        (lambda a: estoc.gemm(a, B, out_dtype="e4m3").scales, "gemm: a is differentiated, but a quantised result"),
        (lambda a: estoc.gemm(estoc.Scaled(A.astype(E4M3), a, (1, 1)), B), "but a quantised operand has no gradient"),
        (lambda a: estoc.attention(**QKV, mask=a[:3, :5]), "attention: mask is differentiated, but the call has no"),
        (lambda a: jax.jvp(lambda a: estoc.gemm(a, B), (a,), (a,))[1], "gemm: the call is differentiated in forward"),
    ],
)
def test_a_missing_gradient_is_named(function, message):
    with refused(NotImplementedError, message):
        jax.grad(lambda a: function(a).sum())(A)


@pytest.mark.parametrize("transform", [jax.jacfwd, lambda f: jax.jit(lambda a: jax.jvp(f, (a,), (a,)))])
def test_forward_mode_is_refused(transform):
    with refused(NotImplementedError, "gemm: the call is differentiated in forward mode"):
        transform(lambda a: estoc.gemm(a, B))(A)


def test_indices_need_no_gradient():
    gradient = jax.grad(lambda a: a.ravel()[estoc.reduce(a, "argmax")])(LOGITS)
    assert_same(np.asarray(gradient), LOGITS.max() == LOGITS, np.float32)
