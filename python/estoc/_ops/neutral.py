"""What the gradients' formulas need that PyTorch and JAX spell differently. Each function takes either's arrays.

They import the framework themselves, so that importing estoc does not.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from estoc._frameworks import Array
from estoc._loaded import loaded_torch


def is_tensor(x: Array) -> bool:
    torch = loaded_torch()
    return torch is not None and isinstance(x, torch.Tensor)


def namespace(x: Array) -> Any:
    """`torch` or `jax.numpy`, for the functions and types that both have, such as `where` and `float32`."""
    return loaded_torch() if is_tensor(x) else x.__array_namespace__()


def cast(x: Array, dtype: Any) -> Array:
    return x.to(dtype) if is_tensor(x) else x.astype(dtype)


def in_f32(x: Array) -> Array:
    return cast(x, namespace(x).float32)


def accumulator_dtype(x: Array) -> Any:
    """For a sum of many elements, which would overflow f16."""
    xp = namespace(x)
    return xp.promote_types(x.dtype, xp.float32)


def is_complex(x: Array) -> bool:
    return bool(x.is_complex() if is_tensor(x) else x.dtype.kind == "c")


def where(condition: Array, x: Array, other: Any) -> Array:
    return namespace(x).where(condition, x, other)


def arange(count: int, like: Array) -> Array:
    return namespace(like).arange(count, device=like.device if is_tensor(like) else None)


def full(shape: Sequence[int], value: int, like: Array) -> Array:
    """With the type and the device of `like`."""
    return like.new_full(shape, value) if is_tensor(like) else namespace(like).full_like(like, value, shape=shape)


def contiguous(x: Array) -> Array:
    return x.contiguous() if is_tensor(x) else x


def merged_axes(x: Array, last: int) -> Array:
    """The axes from the first to `last`, as one."""
    if is_tensor(x):
        return x.flatten(0, last)
    import jax

    return jax.lax.collapse(x, 0, last % x.ndim + 1)


def is_surely_one(x: Array, axis: int) -> bool:
    """Whether an extent is 1, found without tying a graph of PyTorch's to the answer."""
    if not is_tensor(x):
        return bool(x.shape[axis] == 1)
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return bool(statically_known_true(x.shape[axis] == 1))


def sigmoid(x: Array) -> Array:
    if is_tensor(x):
        return x.sigmoid()
    import jax

    return jax.nn.sigmoid(x)


def softmax_of_rows(x: Array) -> Array:
    if is_tensor(x):
        return x.softmax(1)
    import jax

    return jax.nn.softmax(x, 1)


def taken_from_rows(x: Array, columns: Array) -> Array:
    return x.gather(1, columns) if is_tensor(x) else namespace(x).take_along_axis(x, columns, 1)


def put_in_rows(x: Array, columns: Array, values: Array) -> Array:
    if is_tensor(x):
        return x.scatter(1, columns, values)
    return namespace(x).put_along_axis(x, columns, values, 1, inplace=False)


def put(x: Array, index: Array, values: Array) -> Array:
    """A copy of `x` after `x[index] = values`."""
    return x.index_put((index,), values) if is_tensor(x) else x.at[index].set(values)


def added(x: Array, index: Array, rows: Array) -> Array:
    """A copy of `x` in which each of `rows` is added to the row that its `index` names."""
    if not is_tensor(x):
        return x.at[index].add(rows)
    # Each of these adds in a fixed order on its own kind of device, and with atomics on the other.
    return x.index_put((index,), rows, accumulate=True) if rows.is_cuda else x.index_add(0, index, rows)
