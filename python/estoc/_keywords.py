"""The keyword arguments of the calls, for type checkers and editors. None stands for the default in each."""

from typing import Literal, TypeAlias, TypedDict

from estoc._dtypes import DTypeLike
from estoc._frameworks import Array
from estoc._native import TuningTable

Activation: TypeAlias = Literal["none", "relu", "gelu", "gelu_tanh", "silu", "swiglu"]
Reduction: TypeAlias = Literal["sum", "mean", "prod", "min", "max", "absmax", "sumsq", "argmin", "argmax"]


class _Epilogue(TypedDict, total=False):
    alpha: float | None
    beta: float | None
    out_dtype: DTypeLike
    workspace: Array
    kernel: str | None
    max_threads: int | None


class ListKeywords(_Epilogue, total=False):
    activation: Activation | None
    math: Literal["ieee", "tf32"] | None
    max_sms: int | None
    batch_invariant: bool | None
    constant_b: bool | None
    tuning: TuningTable | None


class GemmKeywords(ListKeywords, total=False):
    c: Array
    bias: Array


class _RowGroups(TypedDict, total=False):
    ends: Array
    group_ids: Array
    counts: Array
    expected_rows: int | None


class GroupedKeywords(GemmKeywords, _RowGroups, total=False):
    k_ends: Array


class QuantizeKeywords(_RowGroups, total=False):
    origin: tuple[int, int] | None
    scale_dtype: DTypeLike
    eps: float | None
    pow2: bool | None
    reciprocal: bool | None
    swiglu: bool | None
    max_threads: int | None


class ReduceKeywords(_Epilogue, total=False):
    c: Array
