"""Prints the speed of `estoc.attention` on the CPU over that of PyTorch's, in f32."""

import statistics
import time
from collections.abc import Callable

import torch

import estoc

# Queries, keys, heads, KV heads, the heads' size, and whether the mask is causal.
CASES = (
    (1024, 1024, 12, 12, 64, False),
    (1024, 1024, 12, 12, 64, True),
    (1024, 1024, 8, 2, 128, False),
    (1, 4096, 32, 8, 128, False),
    (1, 4096, 12, 12, 64, False),
)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def speed_up(mine: Callable[[], object], theirs: Callable[[], object]) -> float:
    """The two take turns, so that both meet the same load on the machine."""
    own, others = zip(*((seconds(mine), seconds(theirs)) for _ in range(15)), strict=True)
    return float(statistics.median(others) / statistics.median(own))


def row(queries: int, keys: int, heads: int, kv_heads: int, size: int, causal: bool) -> str:
    shapes = (heads, queries), (kv_heads, keys), (kv_heads, keys)
    inputs = [torch.randn(1, *shape, size, requires_grad=True) for shape in shapes]
    q, k, v = (each.detach().transpose(1, 2) for each in inputs)

    def pytorch() -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=heads > kv_heads)

    o, lse = estoc.attention(q, k, v, causal=causal, return_lse=True)
    result = pytorch()
    forward = speed_up(lambda: estoc.attention(q, k, v, causal=causal), pytorch)
    backward = speed_up(
        lambda: estoc.attention_backward(o, q, k, v, o, lse, causal=causal),
        lambda: torch.autograd.grad(result, inputs, result, retain_graph=True),
    )
    mask = ", causal" if causal else ""
    return f"| {queries} x {keys}{mask} | {heads} / {kv_heads} | {size} | {forward:.2f} | {backward:.2f} |"


if __name__ == "__main__":
    print("| Queries x keys | H / Hkv | d | Forward | Backward |\n|---|---|--:|--:|--:|")
    for case in CASES:
        print(row(*case))
