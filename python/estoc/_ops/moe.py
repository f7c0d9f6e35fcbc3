"""A mixture-of-experts layer in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from estoc import _native
from estoc._dispatch import Candidate, candidates, run
from estoc._folds import joining
from estoc._frameworks import Array
from estoc._keywords import Keywords, LimitKeywords, OptionalArray, ResultDType, Workspace
from estoc._operation import Gradient, Operation, Output, register
from estoc._ops.activations import Activation
from estoc._ops.moe_gradient import moe_gradient
from estoc._results import Result, dtype_of
from estoc._scaled import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


class LayerKeywords(LimitKeywords, total=False):
    """Those that mean the same whichever of the experts a call has."""

    activation: Activation | None
    interleaved: bool | None
    gate_up_bias: OptionalArray
    down_bias: OptionalArray
    quantize_a: bool | None
    out_dtype: ResultDType
    batch_invariant: bool | None
    workspace: Workspace


class MoeKeywords(LayerKeywords, total=False):
    first_expert: int | None


def moe(
    x: Array,
    gate_up: Operand,
    down: Operand,
    ids: Array,
    weights: Array,
    *,
    out: Array = None,
    **keywords: Unpack[MoeKeywords],
) -> Array:
    """For each token, the sum over its k experts e of `weight * (down[e] @ activation(gate_up[e] @ token))`.

    `x` and the result are [T, H], `gate_up` is [E, 2I, H], `down` is [E, H, I], and `ids` and `weights` are [T, k]. The
    experts may be `Scaled` or `Prepacked`. An id that names none of them adds nothing, whatever its weight, and a
    repeated id counts each time. The k terms are added in FP32, in slot order.

    Args:
        activation: "swiglu" unless given, or any other of `gemm`'s. If it is not gated, `gate_up` is [E, I, H].
        interleaved: The rows of `gate_up` alternate between gate and up. Otherwise the first I are the gate.
        gate_up_bias, down_bias: [E, 2I] and [E, H], added to each product.
        quantize_a: Whether each product's input is rounded to e4m3 in 1x128 blocks. By default it is, if that weight
            is FP8. Gradients pass straight through the rounding.
        first_expert: The id of the first of these E experts, if others live on another rank.
        out_dtype: By default that of `x`.
        batch_invariant, kernel, tuning, workspace, max_sms, max_threads: As for `gemm`.
    """
    return run(MOE, (x, gate_up, down, ids, weights), out, {**keywords})


def moe_candidates(
    x: Array,
    gate_up: Operand,
    down: Operand,
    ids: Array,
    weights: Array,
    *,
    out: Array = None,
    **keywords: Unpack[MoeKeywords],
) -> list[Candidate]:
    """What the planner weighs for `moe`: the kernels that can run, best first, then the rest."""
    return candidates(MOE, "moe_candidates", (x, gate_up, down, ids, weights), out, {**keywords})


def _result(
    call: str, x: Array, gate_up: Operand, down: Operand, ids: Array, weights: Array, keywords: Keywords
) -> Result:
    dtype = dtype_of(x, f"{call}: x")
    return Result(tuple(x.shape), keywords.get("out_dtype") or dtype)


MOE = register(
    Operation(
        "moe",
        binding=_native.moe,
        operands=("x", "gate_up", "down", "ids", "weights"),
        keywords=MoeKeywords,
        outputs=(Output("out", _result),),
        gradient=Gradient(moe_gradient),
        fold=lambda mapped, x, gate_up, down, ids, weights, keywords: joining(x=x, ids=ids, weights=weights),
    )
)
