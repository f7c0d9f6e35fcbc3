"""Converted layers under PyTorch's DDP, FSDP2 and tensor parallelism. Each rank is this file, run as a script."""

import copy

import pytest

import estoc

torch = pytest.importorskip("torch")

from torch.distributed import fsdp, init_device_mesh  # noqa: E402
from torch.distributed.checkpoint import state_dict as sharded_state  # noqa: E402
from torch.distributed.tensor import DTensor, Replicate, parallel  # noqa: E402

from ranks import run_ranks, serve  # noqa: E402

nn, convert = torch.nn, estoc.torch.convert
# Scales that are powers of two round a block that is cut as they would the whole one.
WAYS = [{"pow2": True}, {"pow2": True, "trainable": True}, {"weights": "u4"}, {"weights": "nvfp4"}]


def test_wrapped_layers_agree_with_plain_ones(device, tmp_path):
    run_ranks(__file__, device, tmp_path)


class MLP(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(128, width), nn.Linear(128, width), nn.Linear(width, 64)

    def forward(self, x):
        return self.down(nn.functional.silu(self.gate(x)) * self.up(x))


def made(device, way, width=384):
    """Half of 384 ends inside a block."""
    model = convert(nn.Sequential(MLP(width)).to(device), **way)
    return model, copy.deepcopy(model)


def whole(tensor):
    if not isinstance(tensor, DTensor):
        return tensor
    if tensor.element_size() > 1:
        return tensor.full_tensor()
    as_bytes = DTensor.from_local(tensor.to_local().view(torch.uint8), tensor.device_mesh, tensor.placements)
    return as_bytes.full_tensor().view(tensor.dtype)


def gradients(model):
    """In one vector, since a fused MLP holds the gate's bias and the up's as one."""
    return torch.cat([whole(parameter.grad).flatten() for parameter in model.parameters() if parameter.requires_grad])


def assert_close(actual, expected, device):
    # The sums are cut in other places, and a tensor core keeps about 14 bits of each.
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-3 if device == "cuda" else 1e-5)


def assert_same_state(model, plain):
    state = {key: whole(tensor) for key, tensor in model.state_dict().items()}
    torch.testing.assert_close(state, dict(plain.state_dict()), rtol=0, atol=0)


def check_data_parallel(wrap, device, rank, ranks, way):
    model, plain = made(device, way)
    x = torch.randn(ranks, 5, 128, device=device)
    wrapped = wrap(model)
    y, expected = wrapped(x[rank]), plain(x)
    assert_close(y, expected[rank], device)
    y.sum().backward()
    (expected.sum() / ranks).backward()
    assert_close(gradients(model), gradients(plain), device)
    assert_same_state(model, plain)
    return model


def check_fsdp(device, rank, ranks, mesh, way):
    def shard(model, **keywords):
        return fsdp.fully_shard(model, mesh=mesh, reshard_after_forward=True, **keywords)

    model = check_data_parallel(shard, device, rank, ranks, way)
    assert len(model[0].up.weight.to_local()) == 384 // ranks

    other, plain = made(device, way)
    sharded_state.set_model_state_dict(model, sharded_state.get_model_state_dict(shard(other)))
    assert_same_state(model, plain)
    if not way.get("trainable"):
        layer, x = convert(nn.Linear(128, 64, bias=False, device=device), **way), torch.randn(5, 128, device=device)
        assert torch.equal(layer(x), shard(layer)(x))

        model, plain = made(device, way)
        shard(model, mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16))
        x = torch.randn(5, 128, device=device, dtype=torch.bfloat16)
        assert torch.equal(model(x), plain.bfloat16()(x))


def check_tensor_parallel(device, ranks, mesh, way, width=384, data_mesh=None):
    model, plain = made(device, way, width)
    plan = {"0.gate": parallel.ColwiseParallel(), "0.up": parallel.ColwiseParallel()}
    parallel.parallelize_module(model, mesh, plan | {"0.down": parallel.RowwiseParallel()})
    assert len(model[0].up.weight.to_local()) == width // ranks
    assert model[0].down.weight.to_local().shape[1] == model[0].down.weight.shape[1] // ranks
    if data_mesh is not None:
        fsdp.fully_shard(model, mesh=data_mesh, reshard_after_forward=True)
    x, grad = torch.randn(2, 5, 128, device=device), torch.randn(2, 5, 64, device=device)
    results = []
    for each in (model, plain):
        y = each(own := x.clone().requires_grad_())
        y.backward(grad)
        results.append([y + 0, own.grad, gradients(each)])
    assert_close(*results, device)
    assert_same_state(model, plain)


class Scores(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key = nn.Linear(128, 256), nn.Linear(128, 256)

    def forward(self, x):
        return self.query(x) * self.key(x)


@torch.no_grad()
def check_shared_inputs(device, mesh, way):
    """A wrapper takes the layers' tensors, so their joined weight must be let go."""
    columns = {name: parallel.ColwiseParallel(output_layouts=Replicate()) for name in ("query", "key")}
    for wrap in (
        nn.parallel.DistributedDataParallel,
        lambda model: fsdp.fully_shard(model, mesh=mesh),
        lambda model: parallel.parallelize_module(model, mesh, columns),
    ):
        model, x = convert(Scores().to(device).eval(), share_inputs=True, **way), torch.randn(5, 128, device=device)
        expected = model(x)
        assert_close(wrap(model)(x), expected, device)
        assert model.key._group().joined.b is None


def check_rank(device, rank, ranks):
    mesh = init_device_mesh(device, (ranks,))
    for way in WAYS:
        check_data_parallel(nn.parallel.DistributedDataParallel, device, rank, ranks, way)
        check_fsdp(device, rank, ranks, mesh, way)
        check_tensor_parallel(device, ranks, mesh, way)
    check_tensor_parallel(device, ranks, mesh, {}, width=256)
    for way in ({}, {"weights": "u4"}):
        check_shared_inputs(device, mesh, way)
    both = init_device_mesh(device, (1, ranks), mesh_dim_names=("data", "tensor"))
    check_tensor_parallel(device, ranks, both["tensor"], {"weights": "u4"}, data_mesh=both["data"])

    # A layer that no wrapper has seen stays as it is, although there is a process group.
    model, _ = made(device, {})
    assert dict(model.named_buffers())["0.gate_up.weight"].dtype == torch.float8_e4m3fn


if __name__ == "__main__":
    serve(check_rank)
