"""The package as a whole: what importing it does, threads, devices and streams."""

import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import estoc
from frameworks import assert_same, whole_numbers


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_importing_loads_no_framework_and_no_driver():
    run_python("""
import sys, estoc
estoc.kernels()
assert not {"torch", "jax", "cupy"} & set(sys.modules)
libraries = open("/proc/self/maps").read()
assert "_native" in libraries and "libcuda" not in libraries and "libtorch" not in libraries
""")


def test_pytorch_without_the_exchange_api(device):
    run_python(f"""
import torch, estoc
torch.Tensor.__dlpack_c_exchange_api__ = None
a = torch.arange(12.0, device="{device}").reshape(3, 4)
assert torch.equal(estoc.gemm(a.T, a[:, 1:]), a.T @ a[:, 1:])
""")


def test_the_gil_is_released():
    """With no time slices, this thread can only run again before the other ends if the call lets go."""
    a, finished = np.ones((200, 200)), threading.Event()
    seen = False

    def multiply():
        out = np.empty_like(a)
        for _ in range(200):
            if not seen:
                estoc.gemm(a, a, out=out, max_threads=1)
        finished.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=multiply)
        thread.start()
        seen = not finished.is_set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen


def test_manifest_and_cpu():
    assert {"gemm", "quantize", "reduce"} <= {kernel.operation for kernel in estoc.kernels()}
    assert estoc.cpu_info().vector_unit in ("avx512", "avx2", "portable")


def test_tuning_table():
    table = estoc.TuningTable.load(Path(__file__).parents[1] / "tuning" / "version-1.tuning")
    assert len(estoc.TuningTable.parse(table.text())) == len(table) > 0
    a = whole_numbers(8, 8)
    assert_same(estoc.gemm(a, a, tuning=table), a @ a, np.float32)


def test_gpu_information(gpu):
    info = estoc.gpu_info()
    if info.compute_capability < 90:
        pytest.skip("this GPU has no clusters")
    assert estoc.max_active_clusters((1, 1)) == info.sm_count
    assert 0 < estoc.max_active_clusters((2, 2)) <= info.sm_count // 4


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_calls_run_on_the_current_stream(gpu, framework):
    """The stream does not block on the default one, and writes `a` late: on any other, the call would read zeros."""
    torch, module = pytest.importorskip("torch"), pytest.importorskip(framework)
    a, out = torch.zeros(2, 64, 64, dtype=torch.float16, device="cuda")
    convert = module.from_dlpack if framework == "cupy" else torch.as_tensor
    theirs, their_out = convert(a), convert(out)
    estoc.gemm(theirs, theirs, out=their_out)  # Loading a kernel may wait for the whole device.
    a.fill_(0)
    torch.cuda.synchronize()

    own = module.cuda.Stream(non_blocking=True) if framework == "cupy" else torch.cuda.Stream()
    with torch.cuda.stream(torch.cuda.ExternalStream(own.ptr) if framework == "cupy" else own):
        torch.cuda._sleep(200_000_000)
        a.fill_(1)
    with own if framework == "cupy" else torch.cuda.stream(own):
        estoc.gemm(theirs, theirs, out=their_out)
    torch.cuda.synchronize()
    assert (out == 64).all()


def test_jax_work_in_flight_is_waited_for(gpu):
    jax = pytest.importorskip("jax")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, y: y.T + 1, x) / 2000)
    ones = slow(jax.numpy.zeros((512, 512)))
    np.testing.assert_allclose(estoc.gemm(ones, ones) + 1, np.full((512, 512), 513), rtol=1e-5)


def test_gpu_arrays_must_be_of_one_framework_and_device(gpu):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    a = torch.ones(8, 8, device="cuda")
    with pytest.raises(TypeError, match="must be of one framework"):
        estoc.gemm(a, cupy.from_dlpack(a))
    with pytest.raises(ValueError, match="all operands must be on one device"):
        estoc.gemm(a, a.cpu())
    workspace = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    assert (estoc.gemm(a.half(), a.half(), workspace=workspace) == 8).all()
