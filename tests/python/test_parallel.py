"""Each rank is this file, run as a script. On the CPU there are two, on gloo; on GPUs, NCCL has one for each."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest

import estoc

torch = pytest.importorskip("torch")
layers = estoc.torch
distributed = torch.distributed


def test_shards_agree_with_the_whole_layer(device, tmp_path):
    ranks = 2 if device == "cpu" else min(torch.cuda.device_count(), 2)
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen([sys.executable, __file__, device, str(rank), str(ranks), tmp_path / "store"], env=environment)
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def exact_input(features, device):
    """Any 32 neighbours hold the largest magnitude, so a block that is cut gets the scale of the whole block."""
    x = torch.randn(2, 3, features).clamp(-3.5, 3.5)
    x[..., ::32] = 3.5
    return x.to(device).requires_grad_()


def compare(sharded, whole, x, select=lambda x: x):
    expected, actual = whole(x), sharded(select(x))
    # The sums are cut in other places, and a tensor core keeps about 14 bits of each.
    tolerance = {"rtol": 0, "atol": 2e-3 if x.is_cuda else 1e-5}
    torch.testing.assert_close(actual, expected, **tolerance)
    grad = torch.randn_like(expected)
    (actual_grad,), (expected_grad,) = (torch.autograd.grad(y, x, grad, retain_graph=True) for y in (actual, expected))
    torch.testing.assert_close(select(actual_grad), select(expected_grad), **tolerance)
    return actual, expected, grad


def check_rank(device, rank, ranks):
    # Halves of 384 and 385 start in the middle of a block, and those of 385 are uneven.
    for inputs, outputs in [(256, 256), (384, 384), (385, 385)]:
        whole, x = layers.Linear(inputs, outputs, device=device), exact_input(inputs, device)
        column, row = layers.ColumnParallelLinear(whole, gather_output=True), layers.RowParallelLinear(whole)
        assert column.shard.origin == (outputs * rank // ranks % 128, 0)
        assert row.shard.origin == (0, inputs * rank // ranks % 128)

        actual, _, grad = compare(column, whole, x)
        torch.testing.assert_close(
            torch.autograd.grad(actual, column.shard.bias, grad)[0], grad.sum((0, 1))[column.features]
        )
        actual, _, grad = compare(row, whole, x, lambda x, share=row.features: x[..., share])
        torch.testing.assert_close(torch.autograd.grad(actual, row.bias, grad)[0], grad.sum((0, 1)))
        compare(layers.RowParallelLinear(whole, input_is_parallel=False), whole, x)

    # One feeds the other with no exchange between. Scales that are powers of two round a cut block as a whole one.
    first, second = (layers.Linear(*sizes, device=device, pow2=True) for sizes in [(128, 384), (384, 64)])
    pair = torch.nn.Sequential(layers.ColumnParallelLinear(first), layers.RowParallelLinear(second))
    compare(pair, torch.nn.Sequential(first, second), exact_input(128, device))

    wide = layers.Linear(128, 256, device=device, trainable=True)
    column = layers.ColumnParallelLinear(wide, gather_output=True)
    actual, expected, grad = compare(column, wide, exact_input(128, device))
    (own,), (all_rows,) = (
        torch.autograd.grad(actual, column.shard.weight, grad),
        torch.autograd.grad(expected, wide.weight, grad),
    )
    torch.testing.assert_close(own, all_rows[column.features])


def main(device, rank, ranks, store):
    torch.manual_seed(0)
    if device == "cuda":
        torch.cuda.set_device(rank)
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, f"file://{store}", timedelta(minutes=5), world_size=ranks, rank=rank)
    check_rank(device, rank, ranks)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
