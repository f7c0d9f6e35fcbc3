"""The primitive: its inputs are a call's arrays, and its parameters are the rest of the call and the results' types."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy
from jax.extend.core import Primitive

from estoc._frameworks import Array, require_plain, shown
from estoc._jax.stand_ins import StandIn, placed, stand_in_for
from estoc._keywords import Keywords
from estoc._operation import Operation
from estoc._prepacked import Prepacked
from estoc._scaled import SEQUENCES, Operand

PRIMITIVE = Primitive("estoc")
PRIMITIVE.multiple_results = True


@dataclass(frozen=True)
class Call:
    """All of a call but its arrays, in a form that JAX can hash."""

    operation: Operation
    names: tuple[str, ...]  # Of the operands, and then of the tensor keywords that are given.
    tree: Any  # From the primitive's inputs to a list of those.
    constants: tuple[tuple[str, Any], ...]

    def named(self, inputs: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.names, self.tree.unflatten(inputs), strict=True))

    def owners(self) -> list[str]:
        """For each of the primitive's inputs, the name of the argument that it is, or is a part of."""
        trees = zip(self.names, self.tree.children(), strict=True)
        return [name for name, tree in trees for _ in range(tree.num_leaves)]

    def arguments(self, inputs: Sequence[Any]) -> tuple[list[Operand], Keywords]:
        keywords = dict.fromkeys(self.operation.tensors) | dict(self.constants) | self.named(inputs)
        return [keywords.pop(name) for name in self.operation.operands], keywords

    @contextmanager
    def staged(self, inputs: Sequence[StandIn], gpu: int | None) -> Iterator[tuple[list[Any], list[Any], Any]]:
        """Yields stand-ins for the results, the binding's arguments, and what `placed` does."""
        operands, keywords = self.arguments(inputs)
        results = self.operation.allocate(self.operation.name, operands, keywords)[1]
        with placed([*jax.tree.leaves(results), *inputs], gpu) as addresses:
            yield results, [*operands, *results, keywords], addresses

    def __repr__(self) -> str:
        words = [*self.names, *(f"{name}={value!r}" for name, value in self.constants)]
        return f"{self.operation.name}({', '.join(words)})"


def _refuse_wrapping(values: Array, subject: str) -> None:
    """JAX would keep the low 32 bits, which can turn a wrong index into a right one."""
    dtype = jax.dtypes.canonicalize_dtype(values.dtype)
    lost = values[values != values.astype(dtype)]
    if lost.size:
        raise ValueError(f"{subject} holds {lost[0]}, but it must fit in {dtype} unless JAX's x64 is enabled")


def _checked_array(value: Any, subject: str) -> Any:
    """NumPy's arrays become constants of the program, as they do in JAX's own functions."""

    def converted(part: Any) -> Array:
        if not isinstance(part, (jax.Array, numpy.ndarray)):
            raise TypeError(f"{subject} is {shown(part)}, but where JAX traces it must be an array of JAX or NumPy")
        if isinstance(part, numpy.ndarray):
            require_plain(part, subject)
            if part.dtype == numpy.int64:
                _refuse_wrapping(part, subject)
        return jax.numpy.asarray(part)

    if value is None or isinstance(value, (*SEQUENCES, dict)):
        return converted(value)  # JAX would look inside these.
    return jax.tree.map(converted, value)


def _hashable(value: Any, subject: str) -> Any:
    if isinstance(value, SEQUENCES):
        return tuple(_hashable(item, subject) for item in value)
    require_plain(value, subject)
    return value.item() if getattr(value, "shape", None) == () else value


def _split(operation: Operation, operands: Sequence[Operand], keywords: Keywords) -> tuple[Call, list[Array]]:
    arrays, constants = dict(zip(operation.operands, operands, strict=True)), {}
    for name, value in keywords.items():
        kind = operation.keywords.get(name)
        if kind is None or (value is not None and kind.schema is None):
            raise TypeError(f"{operation.name}: there is no keyword {name} for a call that JAX traces")
        if value is not None and name in operation.tensors:
            arrays[name] = value
        elif value is not None:
            constants[name] = _hashable(value, f"{operation.name}: {name}")
    inputs, tree = jax.tree.flatten([_checked_array(arrays[name], f"{operation.name}: {name}") for name in arrays])
    return Call(operation, tuple(arrays), tree, tuple(sorted(constants.items()))), inputs


def _checked_results(call: Call, inputs: Sequence[Array]) -> list[Any]:
    """Stand-ins for the results, once the library has checked the call by planning it for the CPU."""
    with call.staged([stand_in_for(array) for array in inputs], None) as (results, arguments, _):
        # A prepacked weight may be for a GPU, and the device is not known until the program is compiled.
        if not any(isinstance(argument, Prepacked) for argument in arguments):
            call.operation.binding.candidates(call.operation.name, *arguments)
    return results


def _varying_alike(inputs: Sequence[Array]) -> list[Array]:
    """Under `shard_map`, the cast is what sums the gradient of an input that the shards share."""
    own = [jax.typeof(array).manual_axis_type.varying for array in inputs]
    every = frozenset().union(*own)
    return [
        array if axes == every else jax.lax.pcast(array, tuple(sorted(every - axes, key=str)), to="varying")
        for array, axes in zip(inputs, own, strict=True)
    ]


def run_traced(operation: Operation, operands: Sequence[Operand], keywords: Keywords) -> list[Operand]:
    """Returns the results of a call whose keywords are normalised."""
    call, inputs = _split(operation, operands, keywords)
    parts, tree = jax.tree.flatten(_checked_results(call, inputs))
    # Unless x64 is enabled, JAX narrows 64-bit types to 32 bits.
    results = tuple((part.shape, jax.dtypes.canonicalize_dtype(part.dtype)) for part in parts)
    joined: list[Operand] = tree.unflatten(PRIMITIVE.bind(*_varying_alike(inputs), call=call, results=results))
    return joined


@PRIMITIVE.def_abstract_eval
def _result_types(*inputs: Any, call: Call, results: Sequence[tuple[Any, Any]]) -> list[Any]:
    like = inputs[0]
    for name, array in zip(call.owners(), inputs, strict=True):
        if any(axis is not None for axis in array.sharding.spec):
            raise ValueError(
                f"{call.operation.name}: {name} is sharded as {array.sharding.spec}, but it must be whole on each "
                "device; use jax.shard_map"
            )
    whole = like.sharding.update(spec=jax.sharding.PartitionSpec())
    return [like.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole) for shape, dtype in results]


@functools.partial(jax.jit, static_argnames=("call", "results"))
def _compiled(*inputs: Array, call: Call, results: Any) -> Any:
    return PRIMITIVE.bind(*inputs, call=call, results=results)


@PRIMITIVE.def_impl
def _run_alone(*inputs: Array, call: Call, results: Any) -> Any:
    """For `grad` and `vmap` outside `jit`. It is compiled, so that JAX's rules bring the arrays to one device."""
    with jax.disable_jit(False):
        return _compiled(*inputs, call=call, results=results)
