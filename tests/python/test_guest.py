"""estoc shares a process with a framework: its GPU memory, its captures and its forks."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import estoc
from conftest import load
from estoc._frameworks import framework_of
from frameworks import assert_same, whole_numbers

# Rows of an odd length are not aligned, so the fast kernels copy both operands to scratch memory.
A, B = whole_numbers(256, 1025), whole_numbers(1025, 257)


def run_python(code):
    """In a new process, which can import this file."""
    search = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})"
    subprocess.run([sys.executable, "-c", f"{search}\n{code}"], check=True, timeout=300)


def with_scratch(candidates):
    return next(candidate for candidate in candidates if not candidate.refusal and candidate.workspace_bytes > 0)


def product_with_scratch(xp):
    """The operands, a result of zeros, and the name of a kernel that needs scratch memory for them."""
    a, b, out = xp.put(A, np.float16), xp.put(B, np.float16), xp.put(np.zeros_like(A @ B))
    return a, b, out, with_scratch(estoc.gemm_candidates(a, b, out=out)).name


@pytest.mark.parametrize("name", ["torch-cuda", "cupy-cuda", "jax-cuda"])
def test_scratch_comes_from_the_framework_and_only_when_needed(name, monkeypatch):
    xp, sizes = load(name), []
    a, b, x = xp.put(A, np.float16), xp.put(B, np.float16), xp.put(np.ones(1 << 22, np.float32))
    framework = framework_of(a, "a")
    scratch = framework.scratch
    monkeypatch.setattr(framework, "scratch", lambda size, gpu: sizes.append(size) or scratch(size, gpu))

    product = with_scratch(estoc.gemm_candidates(a, b, out_dtype="f32"))
    assert_same(xp.get(estoc.gemm(a, b, out_dtype="f32", kernel=product.name)), A @ B, np.float32)
    total = with_scratch(estoc.reduce_candidates(x))
    assert float(estoc.reduce(x, kernel=total.name)) == 1 << 22
    assert sizes == [product.workspace_bytes, total.workspace_bytes]

    small = xp.put(np.ones((128, 128)), np.float16)
    assert estoc.gemm_candidates(small, small)[0].workspace_bytes == 0
    estoc.gemm(small, small)
    assert len(sizes) == 2


def fill_cache(allocate, out_of_memory):
    """Leaves all of the GPU's free memory in a framework's cache."""
    blocks = []
    for size in (1 << 30, 1 << 24, 1 << 20):
        try:
            while True:
                blocks.append(allocate(size))
        except out_of_memory:
            pass
    blocks.clear()


def fill_cache_of_torch(torch):
    fill_cache(lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"), torch.OutOfMemoryError)


def test_bits_do_not_depend_on_what_pytorch_has_cached(gpu):
    torch = pytest.importorskip("torch")
    a, b = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in [(8192, 4097), (4097, 4096)])
    expected, best = estoc.gemm(a, b), estoc.gemm_candidates(a, b)[0]
    out = torch.zeros_like(expected)
    try:
        fill_cache_of_torch(torch)
        assert torch.cuda.mem_get_info()[0] < best.workspace_bytes
        held, cached = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
        torch.cuda.reset_peak_memory_stats()
        estoc.gemm(a, b, out=out)
        assert estoc.gemm_candidates(a, b, out=out)[0] == best
        assert torch.cuda.max_memory_allocated() >= held + best.workspace_bytes
        assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (held, cached)
    finally:
        torch.cuda.empty_cache()
    assert torch.equal(out, expected)


@pytest.mark.parametrize(
    ("framework", "fill", "free"),
    [
        ("torch", "fill_cache_of_torch(torch)", "torch.cuda.empty_cache()"),
        ("cupy", "fill_cache(cupy.cuda.alloc, MemoryError)", "cupy.get_default_memory_pool().free_all_blocks()"),
    ],
    ids=["torch", "cupy"],
)
def test_kernels_load_when_the_cache_has_filled_the_gpu(gpu, framework, fill, free):
    pytest.importorskip(framework)
    run_python(f"""
import {framework}
from test_guest import *
xp = load("{framework}-cuda")
a, out = xp.put(np.ones((256, 256)), np.float16), xp.put(np.zeros((256, 256)), np.float16)
total = xp.put(np.zeros(256), np.float32)
{fill}
estoc.gemm(a, a, out=out)
{fill}
estoc.reduce(out, axis=1, out=total)
{free}
assert (xp.get(total) == 256 * 256).all()
""")


def driver(function, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments) == 0, function


def graph_being_captured(stream):
    status, graph = ctypes.c_int(), ctypes.c_void_p()
    driver(
        "cuStreamGetCaptureInfo_v2",
        ctypes.c_void_p(stream),
        ctypes.byref(status),
        None,
        ctypes.byref(graph),
        None,
        None,
    )
    return graph


def assert_clones(graph):
    """The driver does not clone a graph that holds allocation nodes."""
    count, clone = ctypes.c_size_t(), ctypes.c_void_p()
    driver("cuGraphGetNodes", graph, None, ctypes.byref(count))
    assert count.value > 0
    driver("cuGraphClone", ctypes.byref(clone), graph)
    driver("cuGraphDestroy", clone)


def test_a_graph_of_pytorchs_holds_no_allocation_nodes():
    xp = load("torch-cuda")
    torch, (a, b, out, kernel) = xp.module, product_with_scratch(xp)
    if torch.__version__ < "2.8":
        pytest.skip("this PyTorch destroys a graph once it is instantiated")
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        estoc.gemm(a, b, out=out, kernel=kernel)
        captured = graph_being_captured(torch.cuda.current_stream().cuda_stream)
    assert_clones(captured)
    graph.replay()
    assert_same(xp.get(out), A @ B, np.float32)


def test_a_graph_of_cupys_holds_no_allocation_nodes_and_keeps_its_scratch():
    xp = load("cupy-cuda")
    cupy, (a, b, out, kernel) = xp.module, product_with_scratch(xp)
    pool = cupy.get_default_memory_pool()
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        used = pool.used_bytes()
        stream.begin_capture()
        estoc.gemm(a, b, out=out, kernel=kernel)
        captured = graph_being_captured(stream.ptr)
        graph = stream.end_capture()
        assert pool.used_bytes() > used
        assert_clones(captured)
        graph.launch(stream)
        stream.synchronize()
    assert_same(xp.get(out), A @ B, np.float32)


@pytest.mark.parametrize("name", ["torch-cuda", "cupy-cuda"])
def test_a_call_with_scratch_leaves_another_threads_capture_alone(name):
    xp, torch = load(name), pytest.importorskip("torch")
    a, b, out, kernel = product_with_scratch(xp)
    # A new stream has no cached blocks, so the framework must ask the driver for the scratch memory.
    own = torch.cuda.stream(torch.cuda.Stream()) if xp.module is torch else xp.module.cuda.Stream(non_blocking=True)

    def multiply():
        with own:
            estoc.gemm(a, b, out=out, kernel=kernel)

    counter, graph = torch.zeros(1, device="cuda").add_(1), torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as thread, torch.cuda.graph(graph, capture_error_mode="global"):
        counter.add_(1)
        thread.submit(multiply).result()
        counter.add_(1)
    graph.replay()
    torch.cuda.synchronize()
    assert counter.item() == 3
    assert_same(xp.get(out), A @ B, np.float32)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_multiplies_after_its_parent_used_pytorchs_threads():
    pytest.importorskip("torch")
    run_python("""
import os, signal
import numpy as np, torch, estoc
torch.set_num_threads(2)
torch.ones(1 << 22).exp().sum()
if os.fork() == 0:
    signal.alarm(60)
    a = np.ones((512, 512), np.float32)
    os._exit(0 if (estoc.gemm(a, a) == 512).all() else 1)
assert os.wait()[1] == 0
""")
