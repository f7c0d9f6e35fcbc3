"""Every operation as one JAX primitive, which XLA runs as a custom call. It is imported at the first traced call."""

from estoc._jax import batching, derivatives, lowering
from estoc._jax.primitive import run_traced

lowering.register()
derivatives.register()
batching.register()

__all__ = ["run_traced"]
