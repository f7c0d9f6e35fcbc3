"""The backward pass of an expert layer, from its inputs alone: it sorts the slots and runs the first product again.

With g the result's gradient, h a slot's hidden vector and w its weight, the slot adds w * (down @ h + down_bias). So
w's gradient is (g @ down) . h + g . down_bias, and the experts' outputs are never needed.

Everything here has a row for each slot, in the order of the experts. Rows past the last end belong to slots whose ids
name no expert. No product reads them, no position names them, and so they may hold anything.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

from estoc._dtypes import FP8
from estoc._frameworks import Array
from estoc._keywords import Keywords
from estoc._operation import Formulas
from estoc._ops.activations import activated, through_activation
from estoc._ops.gemm import grouped_gemm
from estoc._ops.neutral import cast, contiguous, full, in_f32, is_tensor, put
from estoc._ops.rows import picked_rows
from estoc._ops.slots import combine, sort_by_expert
from estoc._ops.wide import rounded, transposed, widened
from estoc._results import ROW_BLOCK, dtype_of
from estoc._scaled import Operand


class _Backward:
    """What several gradients share is computed once, and only if one of them is wanted."""

    def __init__(self, grad: Array, operands: list[Any], keywords: Keywords) -> None:
        self.x, self.gate_up, self.down, ids, self.weights = operands
        self.grad = contiguous(cast(grad, self.x.dtype))  # That of a sum is broadcast, which no fast kernel gathers.
        self.keywords = keywords
        self.activation = keywords.get("activation") or "swiglu", bool(keywords.get("interleaved"))
        self.limits: Keywords = {name: keywords.get(name) for name in ("max_sms", "max_threads")}
        self.ends, self.tokens, self.positions = sort_by_expert(
            ids, self.gate_up.shape[0], first_expert=keywords.get("first_expert"), **self.limits
        )

    def by_expert(self, a: Array, b: Operand, **keywords: Any) -> Array:
        return grouped_gemm(a, b, ends=self.ends, **({"out_dtype": self.x.dtype} | self.limits | keywords))

    def outer_sums(self, left: Array, right: Array, dtype: Any) -> Array:
        """For each expert, `left.T @ right` over its rows."""
        return grouped_gemm(left.mT, right, k_ends=self.ends, out_dtype=dtype, **self.limits)

    def weight_gradient(self, weight: Array, of_output: Array, inputs: Array) -> Array:
        """It is laid out like the weight, or autograd would copy it."""
        if is_tensor(weight) and weight.stride(-2) == 1:
            return self.outer_sums(inputs, of_output, weight.dtype).mT
        return self.outer_sums(of_output, inputs, weight.dtype)

    def gathered(self, of_tokens: Array) -> Array:
        return combine(of_tokens, self.tokens[:, None], **self.limits)

    def quantizes_for(self, weight: Operand) -> bool:
        stated = self.keywords.get("quantize_a")
        return dtype_of(weight, "moe: a weight") in FP8 if stated is None else bool(stated)

    def as_multiplied(self, inputs: Array, weight: Operand) -> Array:
        return rounded(inputs, ROW_BLOCK) if self.quantizes_for(weight) else inputs

    @cached_property
    def row_weights(self) -> Array:
        """A position of -1 writes to the spare last element."""
        spread = full((self.tokens.shape[0] + 1,), 0, self.x)
        return put(spread, self.positions, cast(self.weights, self.x.dtype))[:-1, None]

    @cached_property
    def before(self) -> Array:
        """The activation's input."""
        block = ROW_BLOCK if self.quantizes_for(self.gate_up) else None
        bias = self.keywords["gate_up_bias"]
        return self.by_expert(self.x, transposed(self.gate_up), a_rows=self.tokens, bias=bias, quantize_a=block)

    @cached_property
    def hidden(self) -> Array:
        return self.as_multiplied(activated(self.before, *self.activation), self.down)

    @cached_property
    def of_hidden(self) -> Array:
        """Before it is weighted."""
        return self.by_expert(self.grad, widened(self.down, self.x.dtype), a_rows=self.tokens)

    @cached_property
    def of_before(self) -> Array:
        return through_activation(self.of_hidden * self.row_weights, self.before, *self.activation)

    def of_x(self) -> Array:
        of_rows = self.by_expert(self.of_before, widened(self.gate_up, self.x.dtype))
        return combine(of_rows, self.positions, **self.limits)

    def of_gate_up(self) -> Array:
        inputs = self.gathered(self.as_multiplied(self.x, self.gate_up))
        return self.weight_gradient(self.gate_up, self.of_before, inputs)

    def of_down(self) -> Array:
        return self.weight_gradient(self.down, self.gathered(self.grad), self.hidden * self.row_weights)

    def of_gate_up_bias(self) -> Array:
        return self.outer_sums(full((self.tokens.shape[0], 1), 1, self.x), self.of_before, "f32")[:, 0]

    def of_down_bias(self) -> Array:
        return self.outer_sums(self.row_weights, self.gathered(self.grad), "f32")[:, 0]

    def of_weights(self) -> Array:
        of_rows = (in_f32(self.of_hidden) * self.hidden).sum(1)
        if (bias := self.keywords["down_bias"]) is not None:
            column = cast(bias, self.x.dtype)[..., None]
            of_rows = of_rows + self.by_expert(self.grad, column, a_rows=self.tokens, out_dtype="f32")[:, 0]
        return picked_rows(of_rows, self.positions)


def moe_gradient(grads: list[Array], operands: list[Any], results: list[Array], keywords: Keywords) -> Formulas:
    backward = _Backward(grads[0], operands, keywords)
    return {
        "x": backward.of_x,
        "gate_up": backward.of_gate_up,
        "down": backward.of_down,
        "weights": backward.of_weights,
        "gate_up_bias": backward.of_gate_up_bias,
        "down_bias": backward.of_down_bias,
    }
