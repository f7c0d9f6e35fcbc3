"""Each rank is this file, run as a script. On the CPU there are two, on gloo; on GPUs, NCCL has one for each."""

import pytest

import estoc

torch = pytest.importorskip("torch")

from ranks import run_ranks, serve  # noqa: E402

layers = estoc.torch


def test_shards_agree_with_the_whole_layer(device, tmp_path):
    run_ranks(__file__, device, tmp_path)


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


if __name__ == "__main__":
    serve(check_rank)
