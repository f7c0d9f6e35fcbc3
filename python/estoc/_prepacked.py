"""A weight that is laid out once: a quantised one, for the kernels that widen it, or a 2:4-sparse one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from estoc import _native
from estoc._dtypes import DTypeLike, dtype_name
from estoc._frameworks import Array, framework_of
from estoc._loaded import is_loaded, loaded_torch, notice_jax
from estoc._scaled import Composite, Operand, Scaled, array_of


class Packed(NamedTuple):
    """The binding reads the first three by position."""

    data: Array  # A vector of bytes that holds every part.
    layout: str  # Where they lie. Only the binding can read it.
    transposed: bool
    dtype: str
    shape: tuple[int, ...]
    has_scales: bool
    extra: bool = True  # As with a `Scaled` that has one, the ops for data and scales alone cannot carry it.


class Prepacked(Composite):
    """What `prepack` and `sparsify` return: a constant operand of `gemm`, `grouped_gemm`, `gemm_list` and `moe`."""

    _stored: Packed

    def __init__(self, stored: Packed) -> None:
        self._stored = stored

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self._stored.shape
        return shape[:-2] + shape[-2:][::-1] if self._stored.transposed else shape

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        size: int = self._stored.data.shape[0]
        return size

    @property
    def T(self) -> Prepacked:
        """The last two axes swapped, which makes a weight [N, K] the `b` of a product."""
        data, layout, transposed, dtype, shape, has_scales, _ = self._stored
        return Prepacked(Packed(data, layout, not transposed, dtype, shape, has_scales))

    def __copy__(self) -> Prepacked:
        return self

    def __deepcopy__(self, memo: Any) -> Prepacked:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Prepacked cannot be pickled, since its layout is private to a release and to a kind of device; "
            "save the weight, and prepack or sparsify it after loading"
        )

    def __repr__(self) -> str:
        return f"Prepacked(shape={self.shape}, dtype={self.dtype!r}, nbytes={self.nbytes})"


def prepack(
    weight: Scaled, a_dtype: DTypeLike = "bf16", *, kernel: str | None = None, max_threads: int | None = None
) -> Prepacked:
    """A copy of a weight, [N, K] or [E, N, K], of 4-bit or 8-bit codes, in the layout that `gemm` reads fastest.

    Its memory comes from the weight's framework, and it does not refer to `weight`.

    Args:
        a_dtype: The type of the activations that it will meet: f32, f16, bf16, e4m3 or s8. With others it is slower.
    """
    keywords = {"kernel": kernel, "max_threads": max_threads}
    keywords["a_dtype"] = None if a_dtype is None else dtype_name(a_dtype, "prepack: a_dtype")
    extra = weight._stored.extra if isinstance(weight, Scaled) else None
    keywords["narrow_zeros"] = extra is not None and extra.zero_dtype is not None
    return _untraced(_pack)("prepack", _native.prepacked_bytes, _native.prepack, weight, keywords)


def sparsify(
    weight: Operand, *, prune: bool = False, kernel: str | None = None, max_threads: int | None = None
) -> Prepacked:
    """A compressed copy of a weight, [N, K] or [E, N, K], in which two of each four neighbours along K are zero.

    The weight is f16, bf16, e4m3 or s8, and may have scales that do not change along K. The copy's memory comes from
    its framework, and no gradient reaches the weight through it.

    Args:
        prune: Keeps the two largest magnitudes of each four. Without it, a weight that is not 2:4 is refused, and on a
            GPU the call waits to know that.
    """
    keywords = {"prune": prune, "kernel": kernel, "max_threads": max_threads}
    if not isinstance(weight, Composite) and getattr(weight, "requires_grad", False):
        weight = weight.detach()
    return _untraced(_pack)("sparsify", _native.sparsified_bytes, _native.sparsify, weight, keywords)


def _untraced(function: Callable[..., Prepacked]) -> Callable[..., Prepacked]:
    """The layout is known only once the weight is packed, so a graph must break there."""
    if is_loaded("torch._dynamo"):
        function = loaded_torch().compiler.disable(function)
    return function


def _pack(
    call: str, size_of: Callable[..., int], fill: Callable[..., str], weight: Operand, keywords: dict[str, Any]
) -> Prepacked:
    notice_jax()  # The result may be given to JAX as a pytree.
    if is_loaded("torch") and isinstance(weight, loaded_torch().Tensor):
        weight = weight.resolve_neg()  # The binding reads only a tensor's memory.
    size = size_of(weight, keywords)
    like = array_of(weight)
    framework = framework_of(like, f"{call}: weight")
    memory = framework.allocate((size,), "u8", like, False)
    layout = fill(weight, memory, keywords)
    has_scales = isinstance(weight, Scaled)
    dtype = weight.dtype if has_scales else dtype_name(weight.dtype, f"{call}: weight")
    return Prepacked(Packed(framework.finish(memory), layout, False, dtype, tuple(weight.shape), has_scales))
