"""The record that describes an operation once, to the frameworks' allocators, PyTorch, JAX and the binding."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from estoc._folds import FoldRule
from estoc._frameworks import Framework, framework_of, require_plain, shown
from estoc._keywords import Keywords, kinds_in
from estoc._results import Codes, Result, finished
from estoc._scaled import SEQUENCES, Operand, array_of

if TYPE_CHECKING:
    from estoc._native import Binding

Blocks: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""The block and the origin of a `Scaled`."""

Formulas: TypeAlias = dict[str, Callable[[], Any]]
"""A function for the gradient of each operand or tensor keyword that has one, called only if that gradient is needed.
Its value may keep axes that the input broadcasts along, and may be of a wider type."""


class Output(NamedTuple):
    """One of an operation's results."""

    name: str
    rule: Callable[..., Result]
    """Gives its shape and type from the call's name, the operands and the keywords. A rule is lenient: for operands
    that do not fit it chooses something, and leaves the error to the library."""
    blocks: Callable[[Keywords], Blocks | None] | None = None
    """For a result that can be a `Scaled`. It is apart from the rule because `torch.compile` must trace it."""
    codes: Callable[..., Codes | None] | None = None
    """Likewise, for a `Scaled` that can have more than data and scales. It takes the operands and the keywords."""


class Gradient(NamedTuple):
    formulas: Callable[[list[Any], list[Any], list[Any], Keywords], Formulas]
    """Takes the results' gradients, the operands, the results and the keywords. The arrays are PyTorch's or JAX's."""
    reads_results: bool = False
    """Unless it is set, autograd does not keep the results, and `formulas` gets none."""
    zero_for: tuple[str, ...] = ()
    """The tensor keywords that have no formula because their gradient is zero. JAX refuses any other without one."""
    skips_op: bool = False
    """Whether a call that only autograd must see skips the custom op, which takes several times as long as all the
    rest. It is for an operation that has one result, which the formulas do not read, and takes no `Scaled`."""


class Operation:
    """All that the package needs to know to allocate, run, trace and differentiate a call.

    Args:
        name: Of the public function, and of the PyTorch ops `NAME` and `NAME_out`.
        binding: Its part of `estoc._native`, whose functions take the operands, the results and the keywords.
        operands: The names of the arrays that every call has.
        takes_scaled: Whether an operand or a result may be a `Scaled`. Its parts take up some of the 64 arguments that
            a PyTorch op can have.
        keywords: A `TypedDict` of all its other arguments but `out`, the optional tensors included.
        outputs: With several, the call returns a tuple, and `out` is one.
        fold: How JAX's `vmap` becomes one call. Without it, the examples run in a loop.
        released_order: The order of the keywords, and of `out`, in the PyTorch schemas of past releases. Exported
            programs depend on it. A new keyword is not added here: it goes to the end of the schemas by itself.
        expand: Takes the call's name, `out` and the keywords, and replaces any shorthand among those.
        settle: Takes the operands and the keywords of a call that allocates its results, just before it runs, and
            adds those that follow from a framework's settings. A tracer would keep the values that it first saw.
    """

    def __init__(
        self,
        name: str,
        *,
        binding: Binding,
        operands: tuple[str, ...],
        keywords: type,
        outputs: tuple[Output, ...],
        gradient: Gradient | None = None,
        fold: FoldRule | None = None,
        takes_scaled: bool = True,
        released_order: str = "out",
        expand: Callable[[str, Any, Keywords], None] | None = None,
        settle: Callable[[Sequence[Operand], Keywords], None] | None = None,
    ) -> None:
        self.expand, self.settle, self.fold, self.takes_scaled = expand, settle, fold, takes_scaled
        self.name, self.binding, self.operands, self.outputs, self.gradient = name, binding, operands, outputs, gradient
        self.released_order = released_order.split()
        kinds = kinds_in(keywords)
        self.keywords = {keyword: kinds[keyword] for keyword in self.released_order if keyword != "out"} | kinds
        self.tensors = tuple(keyword for keyword, kind in self.keywords.items() if kind.schema == "Tensor")
        self._normalised = tuple(
            (keyword, kind.normalise, kind.of_out) for keyword, kind in kinds.items() if kind.normalise
        )

    def prepare(self, call: str, out: Any, keywords: Keywords) -> Sequence[Operand]:
        """Normalises `keywords` in place, checks `out` against them, and returns its arrays: none if it is None."""
        if out is None:
            outs: Sequence[Operand] = ()
        elif len(self.outputs) == 1:
            outs = (out,)
        elif isinstance(out, SEQUENCES) and len(out) == len(self.outputs):
            outs = out
        else:
            names = ", ".join(output.name for output in self.outputs)
            raise TypeError(
                f"{call}: out is {shown(out)}, but it must be a tuple of {len(self.outputs)} arrays ({names})"
            )
        if self.expand is not None:
            self.expand(call, out, keywords)
        for name, normalise, of_out in self._normalised:
            if name not in keywords or keywords[name] is None:
                continue
            keywords[name] = wanted = normalise(keywords[name], f"{call}: {name}")
            actual = of_out(outs[0]) if out is not None and of_out is not None else None
            if actual is not None and normalise(actual, f"{call}: out") != wanted:
                raise ValueError(f"{call}: {name} is {wanted}, but that of out is {actual}")
        return outs

    def allocate(self, call: str, operands: Sequence[Operand], keywords: Keywords) -> tuple[Framework, list[Operand]]:
        """Makes room for the results, in the first operand's framework and on its device."""
        # Loops, because a comprehension costs a function call before Python 3.12.
        results = []
        try:
            for output in self.outputs:
                results.append(output.rule(call, *operands, keywords))
        except RuntimeError:
            # A nested tensor has no shape for a rule to read.
            for name, value in (dict(zip(self.operands, operands, strict=True)) | keywords).items():
                require_plain(array_of(value), f"{call}: {name}")
            raise
        like = array_of(operands[0])
        framework = framework_of(like, f"{call}: the first argument")
        outs = []
        for result in results:
            outs.append(result.allocate(framework, like))
        return framework, outs

    def compute(self, operands: Sequence[Operand], keywords: Keywords) -> list[Operand]:
        """Allocates the results, and runs the operation."""
        framework, outs = self.allocate(self.name, operands, keywords)
        if self.settle is not None:
            self.settle(operands, keywords)
        self.binding.run(*operands, *outs, keywords)
        return [finished(framework, out) for out in outs] if framework.needs_finishing else outs


OPERATIONS: dict[str, Operation] = {}


def register(operation: Operation) -> Operation:
    """Adds an operation to those that get PyTorch ops and can be recorded in a tuning table."""
    OPERATIONS[operation.name] = operation
    return operation
