"""`Scaled` and `Prepacked` as JAX's pytrees, and whether JAX is tracing a call.

JAX builds trees around any objects at all, so nothing here looks at the arrays.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from estoc._frameworks import Array
from estoc._loaded import notice_jax, when_jax_is_loaded
from estoc._prepacked import Packed, Prepacked
from estoc._scaled import Composite, Scaled, Stored, unchecked

_PARTS = "data", "scales", "zeros", "tensor_scale", "group_index"


def _split_scaled(scaled: Scaled) -> tuple[Sequence[Array], Stored]:
    stored, extra = scaled._stored, scaled._stored.extra
    optional = (None, None, None) if extra is None else extra[:3]
    form = None if extra is None else extra._replace(zeros=None, tensor_scale=None, group_index=None)
    return (stored.data, stored.scales, *optional), stored._replace(data=None, scales=None, extra=form)


def _joined_scaled(form: Stored, parts: Sequence[Array]) -> Scaled:
    data, scales, zeros, factors, index = parts
    extra = None if form.extra is None else form.extra._replace(zeros=zeros, tensor_scale=factors, group_index=index)
    return unchecked(form._replace(data=data, scales=scales, extra=extra))


def _split_prepacked(prepacked: Prepacked) -> tuple[Sequence[Array], Packed]:
    return (prepacked._stored.data,), prepacked._stored._replace(data=None)


def _joined_prepacked(form: Packed, parts: Sequence[Array]) -> Prepacked:
    return Prepacked(form._replace(data=parts[0]))


def _register() -> None:
    from jax import tree_util

    def register(kind: type, split: Any, joined: Any) -> None:
        def split_with_keys(value: Any) -> tuple[Any, Any]:
            parts, form = split(value)
            return list(zip(map(tree_util.GetAttrKey, _PARTS), parts, strict=False)), form

        tree_util.register_pytree_with_keys(kind, split_with_keys, joined, split)

    register(Scaled, _split_scaled, _joined_scaled)
    register(Prepacked, _split_prepacked, _joined_prepacked)


def is_traced(arguments: Iterable[Any]) -> bool:
    """Whether any of a call's arrays, or any part of one, is a tracer of JAX."""
    if not notice_jax():
        return False
    import jax

    tracer = jax.core.Tracer
    for value in arguments:
        for part in jax.tree.leaves(value) if isinstance(value, Composite) else (value,):
            if issubclass(type(part), tracer):
                return True
    return False


when_jax_is_loaded(_register)
