"""DeepGEMM's dense and grouped products and their helpers, under its names and signatures, on PyTorch tensors.

Nothing is compiled at run time, any shapes and strides will do, and it also runs on the CPU. Arguments that only steer
DeepGEMM's compiler or its Blackwell kernels are accepted and ignored.
"""

import sys

from estoc.deep_gemm import utils
from estoc.deep_gemm._products import *  # noqa: F403
from estoc.deep_gemm._settings import *  # noqa: F403
from estoc.deep_gemm.utils import *  # noqa: F403


def install() -> None:
    """Makes `import deep_gemm` give this module from now on, for programs that cannot be edited."""
    sys.modules["deep_gemm"] = sys.modules[__name__]
    for name in ("utils", "utils.layout", "utils.math"):
        sys.modules[f"deep_gemm.{name}"] = utils
    vars(utils).update(layout=utils, math=utils)
