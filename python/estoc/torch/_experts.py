"""An expert layer whose experts are shared out among the ranks of `torch.distributed`.

A token travels once to each rank that has any of its experts. That rank sums its own experts' terms, and sends back one
row. Going and coming back are each other's transposes, so each is also the other's backward pass.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributed
from torch.autograd.function import once_differentiable
from torch.nn import functional

from estoc._frameworks import shown
from estoc._ops.moe import LayerKeywords, moe
from estoc._ops.slots import combine, sort_by_expert
from estoc._scaled import Operand

if TYPE_CHECKING:
    from typing_extensions import Unpack


def expert_parallel_moe(
    x: Tensor,
    gate_up: Operand,
    down: Operand,
    ids: Tensor,
    weights: Tensor,
    group: distributed.ProcessGroup | None = None,
    *,
    max_tokens: int | None = None,
    **keywords: Unpack[LayerKeywords],
) -> Tensor:
    """`estoc.moe` of this rank's tokens, with the experts of all the ranks.

    `gate_up`, `down` and the biases are this rank's experts, whose ids follow those of the ranks before it. Every rank
    must make the call and its backward pass, even with no tokens. An expert's gradient comes from every rank's tokens.

    Args:
        max_tokens: The most tokens that any rank has, and the same number on each. Every pair of ranks then exchanges
            that many rows, and nothing is read on the host. Without it, only the rows that are needed travel, and the
            call waits for the device to count them.
    """
    _check(x, gate_up, ids, weights, max_tokens, keywords)
    exchange = _Exchange(ids, gate_up.shape[0], group, max_tokens)
    their_x, their_weights = _Send.apply(exchange, x, weights)
    parts = moe(their_x, gate_up, down, exchange.send_ids(ids), their_weights, **keywords)
    return _Collect.apply(exchange, parts)


def _check(x: Tensor, gate_up: Operand, ids: Tensor, weights: Tensor, max_tokens: int | None, keywords: Any) -> None:
    """Only what the exchange relies on. `moe` checks the rest."""
    call = "expert_parallel_moe"
    for name in ("out", "first_expert"):
        if name in keywords:
            raise TypeError(f"{call}: there is no keyword {name}")
    for name, value in (("x", x), ("ids", ids), ("weights", weights)):
        if not isinstance(value, Tensor):
            raise TypeError(f"{call}: {name} is {shown(value)}, but it must be a tensor")
    if x.ndim != 2 or ids.ndim != 2 or ids.shape[0] != x.shape[0] or weights.shape != ids.shape:
        raise ValueError(
            f"{call}: x is {tuple(x.shape)}, ids is {tuple(ids.shape)} and weights is {tuple(weights.shape)}, "
            "but they must be [T, H], [T, k] and [T, k]"
        )
    shape = tuple(getattr(gate_up, "shape", ()))
    if len(shape) != 3 or shape[0] == 0:
        raise ValueError(f"{call}: gate_up is {shape}, but it must be [E, 2I, H], with at least one expert")
    if max_tokens is not None and x.shape[0] > max_tokens:
        raise ValueError(f"{call}: max_tokens is {max_tokens}, but x has {x.shape[0]} tokens")


class _Exchange:
    """The rows that leave are in the order of their ranks. `tokens` and `positions` are as `sort_by_expert` gives."""

    def __init__(
        self, ids: Tensor, experts: int, group: distributed.ProcessGroup | None, max_tokens: int | None
    ) -> None:
        self.group = group
        count = distributed.get_world_size(group)
        ranks = torch.arange(count, device=ids.device)
        shares = self._all_to_all(torch.full_like(ranks, experts), [1] * count, [1] * count)
        firsts = shares.cumsum(0) - shares
        self.first_expert = firsts[distributed.get_rank(group)]
        needed = ((ids[..., None] >= firsts) & (ids[..., None] < firsts + shares)).any(1)  # [T, ranks]
        if max_tokens is None:
            ends, tokens, self.positions = sort_by_expert(ranks.where(needed, -1), count)
            leaving = ends.diff(prepend=ends.new_zeros(1))
            arriving = self._all_to_all(leaving, [1] * count, [1] * count)
            self.leaving, self.arriving = torch.stack([leaving, arriving]).tolist()
            self.tokens = tokens[: sum(self.leaving)]
        else:
            own = torch.arange(ids.shape[0], device=ids.device)[:, None]
            self.positions = (ranks * max_tokens + own).where(needed, -1)
            self.tokens = functional.pad(own.where(needed, -1).T, (0, max_tokens - ids.shape[0]), value=-1).flatten()
            self.leaving = self.arriving = [max_tokens] * count

    def _all_to_all(self, rows: Tensor, leaving: list[int], arriving: list[int]) -> Tensor:
        arrived = rows.new_empty(sum(arriving), *rows.shape[1:])
        distributed.all_to_all_single(arrived, rows.contiguous(), arriving, leaving, group=self.group)
        return arrived

    def send(self, of_tokens: Tensor) -> Tensor:
        return self._all_to_all(combine(of_tokens, self.tokens[:, None]), self.leaving, self.arriving)

    def send_ids(self, ids: Tensor) -> Tensor:
        """What arrives counts from this rank's first expert. A row of padding is token -1, which picks ids of -1."""
        padded = functional.pad(ids, (0, 0, 0, 1), value=-1)
        return self._all_to_all(padded[self.tokens], self.leaving, self.arriving) - self.first_expert

    def collect(self, parts: Tensor) -> Tensor:
        return combine(self._all_to_all(parts, self.arriving, self.leaving), self.positions)


class _Send(torch.autograd.Function):
    """One node sends both tensors, so that the ranks cannot run their backward exchanges in different orders."""

    @staticmethod
    def forward(ctx: Any, exchange: _Exchange, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        ctx.exchange = exchange
        return exchange.send(x), exchange.send(weights)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_x: Tensor, of_weights: Tensor) -> tuple[None, Tensor, Tensor]:
        return None, ctx.exchange.collect(of_x), ctx.exchange.collect(of_weights)


class _Collect(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, exchange: _Exchange, parts: Tensor) -> Tensor:
        ctx.exchange = exchange
        return exchange.collect(parts)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.exchange.send(grad)
