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
PACKED = ("u4", "s4", "e2m1")
"""Two of these share a byte, so only a `Scaled` holds them."""
CODES = frozenset((*FP8, "s8", "u8", *PACKED))
FLOATS = ("f64", "f32", "f16", "bf16", *FP8, "e8m0")
INTEGERS = ("s8", "u8", "s32", "s64")
COMPLEX = ("c64", "c128")

_NAMES = {spelling: name for name, theirs in FRAMEWORK_NAMES.items() for spelling in (name, theirs, f"torch.{theirs}")}
CODE_NAMES = _NAMES | {name: name for name in PACKED} | {"torch.float4_e2m1fn_x2": "e2m1"}


def dtype_name(dtype: DTypeLike, subject: str, names: dict[str, str] = _NAMES) -> str:
    spelling = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    if spelling not in names:
        raise TypeError(f"{subject} is {spelling}, but it must be one of {' '.join(dict.fromkeys(names.values()))}")
    return names[spelling]


def code_name(dtype: DTypeLike, subject: str) -> str:
    """`dtype_name`, for the elements of a `Scaled`."""
    return dtype_name(dtype, subject, CODE_NAMES)
