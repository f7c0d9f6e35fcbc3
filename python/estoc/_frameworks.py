"""What differs between NumPy, PyTorch, CuPy and JAX: reading an array, making one, and the stream."""

from __future__ import annotations

import contextlib
import functools
import importlib
import operator
import reprlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from estoc import _native
from estoc._dtypes import FP8, FRAMEWORK_NAMES, dtype_name

Array: TypeAlias = Any
"""An array of NumPy, PyTorch, CuPy or JAX."""


class Memory(NamedTuple):
    address: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]  # In elements.
    gpu: int | None
    writable: bool = True


class Scratch(NamedTuple):
    """GPU memory for one call. The binding drops it once the call's kernels are queued."""

    address: int
    owner: object


class Framework(ABC):
    exchange_api: object = None
    """DLPack's table of C functions. Where there is one, it takes the place of `describe` and `stream`."""
    needs_finishing = False
    """Whether `finish` does anything."""

    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def describe(self, array: Array, subject: str) -> Memory: ...

    @abstractmethod
    def allocate(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        """A packed array on the device of `like`, for one call to fill."""

    @abstractmethod
    def from_host(self, values: Array, dtype: str, like: Array) -> Array:
        """An array on the device of `like`, from one of NumPy's that nothing else refers to."""

    def host_bytes(self, array: Array) -> Array:
        """The bytes of an array's elements in row-major order, as a vector of NumPy's."""
        import numpy

        return numpy.ascontiguousarray(array).reshape(-1).view("uint8")

    def is_plain(self, kind: type) -> bool:
        """Whether the arrays of a class mean no more than the values in their memory."""
        return True

    def require_plain(self, array: Array, subject: str) -> None:
        """Refuses an array that has a mask, a unit or anything else that reading its memory would lose."""
        if not self.is_plain(type(array)):
            raise TypeError(
                f"{subject} is {shown(array)}, but it must be a plain array: "
                "that class has arithmetic of its own, which would be ignored"
            )

    def allocate_by_columns(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        """A column-major array for per-row scales. TMA can load them if each column is aligned to 16 bytes."""
        *batch, rows, columns = shape
        return self.allocate((*batch, columns, scale_pitch(rows)), dtype, like, zeroed)[..., :rows].swapaxes(-1, -2)

    def stream(self, gpu: int) -> int:
        return 0

    def scratch(self, size: int, gpu: int) -> Scratch:
        """`size` bytes that, once dropped, are reused only after the work that is queued on `stream`."""
        raise NotImplementedError

    def free_cache(self, gpu: int) -> None:  # noqa: B027
        """Gives the driver the memory that the framework holds but does not use, if it can."""

    def finish(self, array: Array) -> Array:
        """Turns what `allocate` gave into the array to return, once the call that fills it is queued."""
        return array


def scale_pitch(rows: int) -> int:
    return (rows + 3) // 4 * 4


def numpy_dtype(dtype: str) -> Any:
    import ml_dtypes

    return getattr(ml_dtypes, FRAMEWORK_NAMES[dtype], FRAMEWORK_NAMES[dtype])


def _element_strides(array: Array, subject: str) -> list[int]:
    size = array.itemsize
    if any(stride % size and extent > 1 for stride, extent in zip(array.strides, array.shape, strict=True)):
        raise ValueError(f"{subject} has strides of {array.strides} bytes, but they must be multiples of {size}")
    return [stride // size for stride in array.strides]


class _LikeNumPy(Framework):
    def is_plain(self, kind: type) -> bool:
        """Masked arrays and arrays with units replace one of these methods. `memmap` and `matrix` do not."""
        base = self.module.ndarray
        methods = "__array_ufunc__", "__array_function__", "__add__", "__matmul__"
        return kind is base or all(getattr(kind, name, None) is getattr(base, name, None) for name in methods)


class _NumPy(_LikeNumPy):
    def describe(self, array: Array, subject: str) -> Memory:
        if type(array) is not self.module.ndarray:
            self.require_plain(array, subject)
        dtype = dtype_name(array.dtype, subject)
        address, read_only = array.__array_interface__["data"]
        return Memory(address, dtype, array.shape, _element_strides(array, subject), None, not read_only)

    def allocate(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        return (self.module.zeros if zeroed else self.module.empty)(shape, numpy_dtype(dtype))

    def from_host(self, values: Array, dtype: str, like: Array) -> Array:
        return values


class _CuPy(_LikeNumPy):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._captured: list[Any] = []

    def describe(self, array: Array, subject: str) -> Memory:
        if type(array) is not self.module.ndarray:
            self.require_plain(array, subject)
        dtype = dtype_name(array.dtype, subject)
        return Memory(array.data.ptr, dtype, array.shape, _element_strides(array, subject), array.device.id)

    def allocate(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        with like.device:
            return (self.module.zeros if zeroed else self.module.empty)(tuple(shape), self._held_as(dtype))

    def from_host(self, values: Array, dtype: str, like: Array) -> Array:
        with like.device:
            return self.module.asarray(values.view(self._held_as(dtype)))

    def host_bytes(self, array: Array) -> Array:
        return super().host_bytes(array.get())

    @staticmethod
    def _held_as(dtype: str) -> Any:
        return numpy_dtype("u8" if dtype in (*FP8, "e8m0") else dtype)  # CuPy has no 8-bit floats.

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.get_current_stream(gpu).ptr)

    def scratch(self, size: int, gpu: int) -> Scratch:
        memory = self.module.cuda.alloc(size)  # The library has made the GPU current.
        if self.module.cuda.get_current_stream(gpu).is_capturing():
            # CuPy's pool knows nothing of graphs, and would give this memory to an array that each replay then spoils.
            self._captured.append(memory)
        return Scratch(memory.ptr, memory)

    def free_cache(self, gpu: int) -> None:
        if not self.module.cuda.get_current_stream(gpu).is_capturing():
            with self.module.cuda.Device(gpu):
                self.module.get_default_memory_pool().free_all_blocks()


class _PyTorch(Framework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.exchange_api = getattr(module.Tensor, "__dlpack_c_exchange_api__", None)

    def is_plain(self, kind: type) -> bool:
        """A subclass that dispatches ops itself, as `DTensor` does, keeps its values elsewhere or in another form."""
        return getattr(kind, "__torch_dispatch__", None) is self.module.Tensor.__torch_dispatch__

    def require_plain(self, array: Array, subject: str) -> None:
        torch = self.module
        if type(array) is not torch.Tensor:
            super().require_plain(array, subject)
        if array.is_nested or array.layout != torch.strided:
            self._refuse_form(array, subject)

    def describe(self, array: Array, subject: str) -> Memory:
        self.require_plain(array, subject)
        dtype, on_gpu = dtype_name(array.dtype, subject), array.is_cuda
        if not (on_gpu or array.is_cpu):
            self._refuse_form(array, subject)
        if array.is_neg():
            raise TypeError(f"{subject} is a negated view, but here it must hold its values; call resolve_neg()")
        gpu = array.get_device() if on_gpu else None
        return Memory(array.data_ptr(), dtype, array.shape, array.stride(), gpu)

    def allocate(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        make = self.module.zeros if zeroed else self.module.empty
        return make(shape, dtype=getattr(self.module, FRAMEWORK_NAMES[dtype]), device=like.device)

    def from_host(self, values: Array, dtype: str, like: Array) -> Array:
        # PyTorch does not know ml_dtypes' types, so the bits cross as integers.
        bits = self.module.from_numpy(values.view(f"i{values.itemsize}"))
        return bits.view(getattr(self.module, FRAMEWORK_NAMES[dtype])).to(like.device)

    def host_bytes(self, array: Array) -> Array:
        bits = array.detach().resolve_neg().view(getattr(self.module, f"int{8 * array.element_size()}"))
        return super().host_bytes(bits.cpu().numpy())

    def allocate_by_columns(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        if zeroed or len(shape) != 2:
            # Slicing would compare `rows` with the pitch, which a tracer cannot do if the data decides `rows`.
            *batch, rows, columns = shape
            padded = self.allocate((*batch, columns, scale_pitch(rows)), dtype, like, zeroed)
            return padded.as_strided(shape, (*padded.stride()[:-2], 1, scale_pitch(rows)))
        own_dtype = getattr(self.module, FRAMEWORK_NAMES[dtype])
        return self.module.empty_strided(shape, (1, scale_pitch(shape[0])), dtype=own_dtype, device=like.device)

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)

    def scratch(self, size: int, gpu: int) -> Scratch:
        tensor = self.module.empty(size, dtype=self.module.uint8, device=gpu)
        return Scratch(tensor.data_ptr(), tensor)

    def free_cache(self, gpu: int) -> None:
        if not self.module.cuda.is_current_stream_capturing():
            self.module.cuda.empty_cache()

    def _refuse_form(self, array: Array, subject: str) -> NoReturn:
        form = "nested" if array.is_nested else array.layout
        raise TypeError(f"{subject} is a {form} tensor on {array.device}, but it must be a dense one on cpu or cuda")


class _Unpublished:
    """A JAX array that nothing else has seen yet, which is the only kind that may be written."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.dtype = array.dtype


class _InUse(NamedTuple):
    """JAX reuses a freed array's memory at once, on streams of its own, so dropping this first waits for the GPU."""

    array: Array
    gpu: int

    def __del__(self) -> None:
        _native.synchronize(self.gpu)


class _Jax(Framework):
    """For concrete arrays. JAX has no current stream, so calls run on the default one.

    DLPack makes that stream wait for each input, and `finish` synchronises before JAX may see the result.
    """

    needs_finishing = True
    _DLPACK_DEFAULT_STREAM = 1

    def require_plain(self, array: Array, subject: str) -> None:
        if isinstance(array, self.module.core.Tracer):
            raise TypeError(
                f"{subject} is being traced by JAX, but it must be concrete: only the arrays of an operation without "
                "out may be traced"
            )

    def describe(self, array: Array, subject: str) -> Memory:
        writable = isinstance(array, _Unpublished)
        array = array.array if writable else array
        dtype, gpu = dtype_name(array.dtype, subject), self._gpu_of(array, subject)
        capsule = array.__dlpack__(stream=None if gpu is None else self._DLPACK_DEFAULT_STREAM)
        address, strides = _native.read_dlpack(capsule, subject)
        return Memory(address, dtype, array.shape, strides, gpu, writable)

    def allocate(self, shape: Sequence[int], dtype: str, like: Array, zeroed: bool) -> Array:
        device = self._device_of(like, "the first argument")
        with self._eagerly_in_64_bits():
            return _Unpublished(self.module.numpy.zeros(shape, numpy_dtype(dtype), device=device))

    allocate_by_columns = allocate  # JAX has no strides.

    def from_host(self, values: Array, dtype: str, like: Array) -> Array:
        if isinstance(like, self.module.core.Tracer):
            return self.module.numpy.asarray(values)
        return self.module.device_put(values, self._device_of(like, "the weight"))

    def scratch(self, size: int, gpu: int) -> Scratch:
        device = next(each for each in self.module.local_devices(backend="gpu") if each.local_hardware_id == gpu)
        with self._eagerly_in_64_bits():
            array = self.module.numpy.zeros(size, "uint8", device=device)
        return Scratch(self.describe(array, "the scratch memory").address, _InUse(array, gpu))

    def finish(self, array: Array) -> Array:
        array = array.array
        gpu = self._gpu_of(array, "the result")
        if gpu is not None:
            _native.synchronize(gpu)
        # Unless x64 is enabled, JAX narrows 64-bit types to 32 bits.
        usual = self.module.dtypes.canonicalize_dtype(array.dtype)
        with self._eagerly_in_64_bits():
            return array if usual == array.dtype else array.astype(usual)

    @contextlib.contextmanager
    def _eagerly_in_64_bits(self) -> Iterator[None]:
        """A call on concrete arrays runs at once, even inside a function that JAX is tracing."""
        jax = self.module
        home = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
        with home.enable_x64(True), jax.core.eval_context():
            yield

    def _device_of(self, array: Array, subject: str) -> Any:
        self.require_plain(array, subject)
        device, *others = array.devices()
        if others or device.platform not in ("cpu", "gpu", "cuda"):
            raise ValueError(f"{subject} is on {array.devices()}, but it must be on one CPU or GPU")
        return device

    def _gpu_of(self, array: Array, subject: str) -> int | None:
        device = self._device_of(array, subject)
        return None if device.platform == "cpu" else int(device.local_hardware_id)


@functools.cache
def _instance(framework: type[Framework], module: Any) -> Framework:
    return framework(module)


@functools.cache
def framework_for(kind: type) -> Framework | None:
    if kind is _Unpublished:
        return _instance(_Jax, sys.modules["jax"])
    if isinstance(own := getattr(kind, "own_framework", None), Framework):
        return own  # For the arrays that stand in for JAX's tracers.
    for module_name, path, framework in (
        ("torch", "Tensor", _PyTorch),
        ("numpy", "ndarray", _NumPy),
        ("cupy", "ndarray", _CuPy),
        ("jax", "Array", _Jax),
        ("jax", "core.Tracer", _Jax),
    ):
        # No array of a framework can exist before that framework is imported.
        module = sys.modules.get(module_name)
        if module is not None and issubclass(kind, operator.attrgetter(path)(module)):
            return _instance(framework, module)
    return None


def framework_of(array: Array, subject: str) -> Framework:
    framework = framework_for(type(array))  # type: ignore[arg-type]
    if framework is None:
        raise TypeError(f"{subject} is {shown(array)}, but it must be an array of NumPy, PyTorch, CuPy or JAX")
    return framework


def require_plain(value: object, subject: str) -> None:
    """`Framework.require_plain`, for a value that need not be an array."""
    framework = framework_for(type(value))  # type: ignore[arg-type]
    if framework is not None:
        framework.require_plain(value, subject)


def shown(value: object) -> str:
    """A short form of a value, for an error."""
    kind = type(value)
    is_array = hasattr(kind, "shape") or hasattr(value, "shape")  # A nested tensor raises when asked for its shape.
    name = f"{kind.__module__.partition('.')[0]}.{kind.__name__}"
    return f"{'an' if name[0] in 'aeio' else 'a'} {name}" if is_array else reprlib.repr(value)
