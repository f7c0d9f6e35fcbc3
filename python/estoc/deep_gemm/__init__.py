"""DeepGEMM's dense and grouped products and their helpers, under its names and signatures, on PyTorch tensors.

Nothing is compiled at run time, any shapes and strides will do, and it also runs on the CPU. What estoc lacks goes to a
real DeepGEMM if there is one, and is refused by name if not. docs/deep-gemm.md lists the differences.
"""

import functools
import sys

from estoc.deep_gemm import _real, testing, utils
from estoc.deep_gemm._dense import *  # noqa: F403
from estoc.deep_gemm._grouped import *  # noqa: F403
from estoc.deep_gemm._settings import *  # noqa: F403
from estoc.deep_gemm.utils import *  # noqa: F403

__version__ = "2.8.1"
"""The release of DeepGEMM whose signatures these are."""

vars(utils).update(layout=utils, math=utils)
vars(testing).update(numeric=testing, utils=testing)


def install() -> None:
    """Makes `import deep_gemm` give this module from now on, for programs that cannot be edited.

    A real DeepGEMM is imported first, so that it, and its submodules such as `deep_gemm.mega`, can still be reached.
    """
    _real.import_installed()
    sys.modules["deep_gemm"] = sys.modules[__name__]
    for name in ("utils", "utils.layout", "utils.math"):
        sys.modules[f"deep_gemm.{name}"] = utils
    for name in ("testing", "testing.bench", "testing.numeric", "testing.utils"):
        sys.modules[f"deep_gemm.{name}"] = testing


__getattr__ = functools.partial(_real.missing_attribute, "")
