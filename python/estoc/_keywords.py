"""The types that keywords are declared with, and the keywords that several operations share.

An operation declares its keywords once, in a `TypedDict`. Type checkers read that, and so does the operation's record.
None stands for the default in every keyword.
"""

from collections.abc import Callable, Sequence
from numbers import Complex, Real
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypeAlias,
    TypedDict,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from estoc import _native
from estoc._dtypes import DTypeLike, code_name, dtype_name
from estoc._frameworks import Array, require_plain, shown
from estoc._scaled import SEQUENCES, checked_pair

Keywords: TypeAlias = dict[str, Any]


class Kind(NamedTuple):
    """What the package does with a keyword before the binding reads it."""

    schema: str | None
    """Its type in the schema of a PyTorch op, or None if an op cannot carry it."""
    normalise: Callable[[Any, str], Any] | None = None
    """Takes the value and the subject of an error, and returns the one form that the rest of the package handles."""
    of_out: Callable[[Any], Any] | None = None
    """For a keyword that describes the first result: reads the same property from `out`, which must agree."""


def _constant(value: Any, subject: str) -> Any:
    # Dynamo cannot look for an attribute of a number that it traces as a symbol.
    if isinstance(value, (int, float)):
        return value
    if getattr(value, "requires_grad", False):
        raise TypeError(f"{subject} is a tensor that requires a gradient, but it must be a number")
    # A PyTorch op would drop the imaginary part of NumPy's.
    if isinstance(value, Complex) and not isinstance(value, Real):
        raise TypeError(f"{subject} is {shown(value)}, but it must be a real number")
    return value


def _axes(axis: Any, subject: str) -> Any:
    return axis if isinstance(axis, SEQUENCES) else (axis,)


def _count(value: Any, subject: str) -> Any:
    if not isinstance(value, int):  # As above, since a symbol of Dynamo's counts as an int.
        if not hasattr(value, "__index__") or getattr(value, "ndim", 0) > 0:
            raise TypeError(f"{subject} is {shown(value)}, but it must be an integer")
        require_plain(value, subject)
    if value < 0:
        raise ValueError(f"{subject} is {value}, but it must not be negative")
    return value


OptionalArray: TypeAlias = Annotated[Array, Kind("Tensor")]
Coefficient: TypeAlias = Annotated[float | None, Kind("float", _constant)]
Extent: TypeAlias = Annotated[int | None, Kind("SymInt")]
Count: TypeAlias = Annotated[int, Kind("SymInt", _count)]
Block: TypeAlias = Annotated[Sequence[int] | None, Kind("SymInt[]", checked_pair)]
Axes: TypeAlias = Annotated[int | Sequence[int] | None, Kind("int[]", _axes)]

ResultDType: TypeAlias = Annotated[DTypeLike, Kind("str", dtype_name, lambda out: getattr(out, "dtype", None))]
ResultCodeDType: TypeAlias = Annotated[DTypeLike, Kind("str", code_name, lambda out: getattr(out, "dtype", None))]
ResultScaleDType: TypeAlias = Annotated[
    DTypeLike, Kind("str", dtype_name, lambda out: getattr(out, "scale_dtype", None))
]
ResultBlock: TypeAlias = Annotated[
    Sequence[int] | None, Kind("SymInt[]", checked_pair, lambda out: getattr(out, "block", None))
]
ResultOrigin: TypeAlias = Annotated[
    Sequence[int] | None, Kind("SymInt[]", checked_pair, lambda out: getattr(out, "origin", None))
]

Workspace: TypeAlias = Annotated[Array, Kind(None)]
Tuning: TypeAlias = Annotated[_native.TuningTable | None, Kind(None)]


class PlannerKeywords(TypedDict, total=False):
    """Every operation takes these."""

    kernel: str | None
    tuning: Tuning


class LimitKeywords(PlannerKeywords, total=False):
    max_sms: int | None
    max_threads: int | None


class EpilogueKeywords(TypedDict, total=False):
    alpha: Coefficient
    beta: Coefficient
    out_dtype: ResultDType


class RowGroupKeywords(TypedDict, total=False):
    ends: OptionalArray
    group_ids: OptionalArray
    counts: OptionalArray
    expected_rows: Extent
    alignment: int | None


def has_row_groups(keywords: Keywords) -> bool:
    return not (keywords.get("ends") is None and keywords.get("group_ids") is None and keywords.get("counts") is None)


def required_count(call: str, name: str, keywords: Keywords) -> int:
    """For a `Count` that sizes a result, and so has no default."""
    count: int = _count(None, f"{call}: {name}") if keywords.get(name) is None else keywords[name]
    return count


def beta_of(keywords: Keywords) -> float:
    """For a call that has `c`."""
    return 1.0 if keywords.get("beta") is None else float(keywords["beta"])


def kinds_in(declaration: type) -> dict[str, Kind]:
    """The kind of each keyword of a `TypedDict`, in the order of declaration."""
    return {name: _kind_of(name, hint) for name, hint in get_type_hints(declaration, include_extras=True).items()}


def _kind_of(name: str, hint: Any) -> Kind:
    choices = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    main, *others = (choice for choice in choices if choice is not NoneType)
    if not others:
        if get_origin(main) is Annotated:
            kind: Kind = main.__metadata__[0]
            return kind
        if get_origin(main) is Literal:
            return Kind("str")
        if main in (bool, int, float, str):
            return Kind(main.__name__)
    raise TypeError(
        f"the keyword {name} is declared as {hint}, but it must be a bool, int, float, str or Literal, "
        "or be annotated with a Kind"
    )
