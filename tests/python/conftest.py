"""The same tests run on each framework and device that is present. `estoc` is whichever one Python finds."""

import gc
import os

# Several test processes share a GPU, and JAX would take most of its memory in each.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import pytest

import estoc
from frameworks import FRAMEWORKS


def require_gpu():
    if estoc.gpu_count() == 0:
        pytest.skip("there is no GPU")


def load(name):
    framework, device = name.split("-")
    if device == "cuda":
        require_gpu()
    return FRAMEWORKS[framework](pytest.importorskip(framework), device)


WRITABLE = ["numpy-cpu", "torch-cpu", "torch-cuda", "cupy-cuda"]


@pytest.fixture(params=[*WRITABLE, "jax-cpu", "jax-cuda"])
def xp(request):
    return load(request.param)


@pytest.fixture(params=WRITABLE)
def strided(request):
    """The frameworks whose arrays have strides, and can be written."""
    return load(request.param)


@pytest.fixture
def gpu():
    require_gpu()


@pytest.fixture
def without_collection():
    """A cycle of references then always shows, and not only if no collection happens to run."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """For PyTorch."""
    if request.param == "cuda":
        require_gpu()
    pytest.importorskip("torch").manual_seed(0)
    return request.param
