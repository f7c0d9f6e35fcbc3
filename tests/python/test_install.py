"""Each way of installing, into a clean virtual environment outside the checkout. It needs a package index.

The builds see nothing of the system but a compiler, git and ccache, through which they share their work.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PARTS = ["CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", "cmake", "include", "python", "src"]
TOOLS = ["ar", "as", "c++", "ccache", "git", "ld", "ranlib", "sh", "strip", "uname"]

TRIAL = """
import importlib.metadata, pathlib, sys
import numpy, estoc

package = pathlib.Path(estoc.__file__).parent
assert package.is_relative_to(sys.prefix)
assert all((package / name).exists() for name in ["py.typed", "_native.pyi", "torch/_linear.py", "deep_gemm/utils.py"])
assert hasattr(estoc._native, "xla_handlers") or not (3, 11) <= sys.version_info < (3, 15)
assert estoc.__version__ == importlib.metadata.version("estoc")
x = estoc.quantize(numpy.full((2, 256), 3.5, numpy.float32))
assert estoc.gemm(x, x.T).tolist() == [[3136, 3136]] * 2
"""

pytestmark = pytest.mark.online


class Machine:
    def __init__(self, folder):
        self.folder, self.checkout = folder, folder / "checkout"
        (folder / "bin").mkdir()
        for tool in filter(shutil.which, TOOLS):
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        self.environment |= {"PATH": str(folder / "bin"), "CXX": "c++", "TMPDIR": str(folder), "ESTOC_CUDA": "OFF"}
        # Optimising is most of a build's time, and no part of what is tested here.
        self.environment["CMAKE_ARGS"] = "-DCMAKE_CXX_FLAGS_RELEASE=-O0"
        if shutil.which("ccache"):
            self.environment |= {
                "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
                "CCACHE_DIR": str(folder / "ccache"),
                "CCACHE_BASEDIR": str(folder),
                "SKBUILD_BUILD_DIR": "build",  # Gives each build the same relative paths.
            }

        self.checkout.mkdir()
        for part in PARTS:
            copy = shutil.copytree if (ROOT / part).is_dir() else shutil.copy
            copy(ROOT / part, self.checkout / part)
        git = ["git", "-C", self.checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in ("init --quiet", "add --all", "commit --quiet --no-gpg-sign --no-verify --message=tree"):
            self.run(*git, *words.split())

    def run(self, *words):
        subprocess.run(words, cwd=self.folder, env=self.environment, check=True)

    def pip(self, name, *words):
        python = self.folder / name / "bin" / "python"
        if not python.exists():
            self.run(sys.executable, "-m", "venv", self.folder / name)
        shutil.rmtree(self.checkout / "build", ignore_errors=True)
        self.run(python, "-m", "pip", *words)

    def install_and_try(self, name, source):
        self.pip(name, "install", "--no-compile", source)
        self.run(self.folder / name / "bin" / "python", "-c", TRIAL)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    return Machine(tmp_path_factory.mktemp("install"))


def test_from_the_checkout(machine):
    machine.install_and_try("from-checkout", machine.checkout)


def test_from_a_wheel(machine):
    machine.pip("from-wheel", "wheel", "--no-deps", "--wheel-dir", "wheels", machine.checkout)
    (wheel,) = (machine.folder / "wheels").iterdir()
    machine.install_and_try("from-wheel", wheel)


def test_from_a_git_url(machine):
    machine.install_and_try("from-git", f"git+{machine.checkout.as_uri()}")
