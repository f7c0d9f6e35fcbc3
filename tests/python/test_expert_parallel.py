"""Each rank is this file, run as a script. On the CPU there are two, on gloo; on GPUs, NCCL has one for each."""

import functools
import itertools

import pytest

import estoc

torch = pytest.importorskip("torch")

from experts import TOLERANCE, assert_near, drawn_layer, with_gradients  # noqa: E402
from ranks import run_ranks, serve  # noqa: E402

EXPERTS = 7  # Two ranks have shares of different sizes.
OF_TOKENS = ("x", "ids", "weights", "y")


def test_shards_agree_with_the_whole_layer(device, tmp_path):
    run_ranks(__file__, device, tmp_path)


def check_case(device, rank, counts, choices, max_tokens, dtype):
    """Every rank draws the same whole layer. `counts` are the ranks' numbers of tokens, and ids come from `choices`."""
    whole = drawn_layer(device, dtype, sum(counts), EXPERTS)
    whole["ids"] = torch.tensor(choices)[torch.randint(len(choices), (sum(counts), 3))].to(device)
    grad = torch.randn(whole["x"].shape).to(device)
    tokens = slice(sum(counts[:rank]), sum(counts[: rank + 1]))
    experts = slice(rank * EXPERTS // len(counts), (rank + 1) * EXPERTS // len(counts))

    def own(tensors):
        return {name: each[tokens if name in OF_TOKENS else experts] for name, each in tensors.items()}

    options = {"activation": "clamped_swiglu", "interleaved": True}
    sharded = functools.partial(estoc.torch.expert_parallel_moe, max_tokens=max_tokens)
    actual = with_gradients(sharded, own(whole), grad[tokens], **options)
    assert_near(actual, own(with_gradients(estoc.moe, whole, grad, **options)), TOLERANCE[dtype])


def check_rank(device, rank, ranks):
    for counts, choices, max_tokens, dtype in itertools.product(
        [(20, 13), (0, 9), (9, 0), (0, 0)],
        [range(-1, EXPERTS + 1), [0, 2], [-1, 2**40]],  # With the second, rank 1's experts get nothing.
        [None, 20],
        [torch.float32, torch.bfloat16],
    ):
        check_case(device, rank, counts[:ranks], choices, max_tokens, dtype)

    if device == "cuda":
        layer = drawn_layer(device, torch.bfloat16)
        torch.cuda.set_sync_debug_mode("error")
        with_gradients(estoc.torch.expert_parallel_moe, layer, layer["x"].detach(), max_tokens=40)
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("changes", "error", "text"),
    [
        ({"max_tokens": 36}, ValueError, "max_tokens is 36, but x has 37 tokens"),
        ({"x": torch.ones(36, 64)}, ValueError, r"x is \(36, 64\), ids is \(37, 3\) and weights is \(37, 3\), but"),
        ({"gate_up": torch.ones(64, 64)}, ValueError, r"gate_up is \(64, 64\), but it must be \[E, 2I, H\]"),
        ({"ids": None}, TypeError, "ids is None, but it must be a tensor"),
        ({"first_expert": 1}, TypeError, "there is no keyword first_expert"),
    ],
)
def test_errors_come_before_any_exchange(changes, error, text):
    with pytest.raises(error, match=f"expert_parallel_moe: {text}"):
        estoc.torch.expert_parallel_moe(**drawn_layer("cpu", torch.float32) | changes)


if __name__ == "__main__":
    serve(check_rank)
