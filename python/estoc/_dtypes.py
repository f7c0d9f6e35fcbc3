"""Element types, which the package knows by the library's names."""

from typing import Any, TypeAlias

DTypeLike: TypeAlias = Any
"""One of the library's names, such as "bf16", or a framework's own dtype."""

FRAMEWORK_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "s8": "int8",
    "u8": "uint8",
    "s32": "int32",
    "s64": "int64",
    "e8m0": "float8_e8m0fnu",
    "c64": "complex64",
    "c128": "complex128",
}
FP8 = ("e4m3", "e5m2")
INTEGERS = ("s8", "u8", "s32", "s64")
COMPLEX = ("c64", "c128")

_NAMES = {spelling: name for name, theirs in FRAMEWORK_NAMES.items() for spelling in (name, theirs, f"torch.{theirs}")}


def dtype_name(dtype: DTypeLike, subject: str) -> str:
    spelling = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    if spelling not in _NAMES:
        raise TypeError(f"{subject} is {spelling}, but it must be one of {' '.join(FRAMEWORK_NAMES)}")
    return _NAMES[spelling]
