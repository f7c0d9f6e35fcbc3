"""Convolutions under autograd, and behind PyTorch's signatures, with PyTorch's own as the reference."""

import copy
import functools
import itertools
import pickle
import random
import re
import types

import pytest

import estoc

torch = pytest.importorskip("torch")

from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

import estoc.torch  # noqa: E402
from estoc._ops import conv  # noqa: E402
from test_torch_attention import assert_same_function, drawn, with_gradients  # noqa: E402

nn, functional = torch.nn, torch.nn.functional
doubles = functools.partial(drawn, dtype=torch.float64)


@pytest.fixture(autouse=True)
def without_tf32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def both(name, **keywords):
    return [functools.partial(getattr(home, name), **keywords) for home in (estoc.torch, functional)]


GEOMETRY = {"stride": (2, 1), "padding": [(1, 0), (2, -1)], "dilation": (1, 2), "groups": 2, "alpha": 0.5, "beta": 3}
X, W, Y = (1, 4, 4, 2), (4, 2, 2, 1), (1, 2, 3, 4)


@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        (lambda x, w, c, b: estoc.conv(x, w, c=c, bias=b, activation="gelu", **GEOMETRY), (X, W, Y[2:], (4,))),
        (lambda x, w, c: estoc.conv(x, w, c=c, activation="silu", **GEOMETRY), (X, W, Y)),
        (lambda dy, w, c, b: estoc.conv_input_gradient(dy, w, X, c=c, bias=b, **GEOMETRY), (Y, W, X, (2,))),
        (lambda dy, x, c: estoc.conv_weight_gradient(dy, x, W, c=c, **GEOMETRY), (Y, X, W)),
        (functools.partial(estoc.torch.conv1d, stride=2, padding=1), ((2, 2, 5), (3, 2, 2), (3,))),
        (functools.partial(estoc.torch.conv_transpose1d, stride=2, output_padding=1), ((2, 2, 3), (2, 3, 2), (3,))),
    ],
)
def test_first_and_second_derivatives(device, call, shapes):
    inputs = doubles(device, *shapes)
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)
    first = [torch.autograd.grad(call(*inputs).sum(), inputs, create_graph=again) for again in (False, True)]
    torch.testing.assert_close(*first)


def test_the_op_has_the_same_first_and_second_derivatives(device):
    def through_the_op(x, w, bias):
        with FlopCounterMode(display=False):  # Any dispatch mode must see the op.
            return estoc.torch.conv1d(x, w, bias, padding="same")

    inputs = doubles(device, (2, 2, 5), (3, 2, 2), (3,))
    assert "estoc_conv" in through_the_op(*inputs).grad_fn.name()
    assert "estoc_conv" not in estoc.torch.conv1d(*inputs).grad_fn.name()
    assert torch.autograd.gradcheck(through_the_op, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(through_the_op, inputs, fast_mode=True)


def test_autograd_refuses_a_changed_input_a_workspace_and_forward_mode(device):
    x, w = drawn(device, (2, 5, 3), (4, 2, 3))
    changed = x.clone()
    y = estoc.conv(changed, w)
    changed.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    with pytest.raises(TypeError, match="there is no keyword workspace for a call that PyTorch"):
        estoc.conv(x, w, workspace=torch.empty(8, dtype=torch.uint8, device=device))
    with pytest.raises(NotImplementedError, match="conv: x has a forward-mode tangent"):
        torch.func.jvp(lambda x: estoc.conv(x, w), (x,), (x,))


def test_a_wider_result_gives_gradients_of_the_operands_type(device):
    inputs = drawn(device, (2, 5, 3), (4, 2, 3), dtype=torch.bfloat16)
    mine = with_gradients(functools.partial(estoc.conv, out_dtype="f32"), inputs)
    torch.testing.assert_close(mine, with_gradients(lambda x, w: estoc.conv(x.float(), w.float()), inputs))


@pytest.mark.parametrize("seed", range(30))
def test_random_calls_are_pytorchs(device, seed):
    draw, axes, transposed = random.Random(seed), 1 + seed % 3, seed % 2 == 1

    def each_axis(least, most):
        return tuple(draw.randint(least, most) for _ in range(axes))

    groups, inputs, outputs = draw.randint(1, 3), draw.randint(1, 3), draw.randint(1, 3)
    keywords = {"stride": each_axis(1, 3), "padding": each_axis(0, 2), "dilation": each_axis(1, 2), "groups": groups}
    if transposed:
        keywords["output_padding"] = [
            draw.randrange(max(pair)) for pair in zip(keywords["stride"], keywords["dilation"], strict=True)
        ]
    weight = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    batch = draw.choice([(), (1,), (2,)])
    shapes = [(*batch, groups * inputs, *each_axis(5, 7)), (*weight, *each_axis(1, 3)), (groups * outputs,)]
    calls = both(f"conv{'_transpose' * transposed}{axes}d", **keywords)
    assert_same_function(*calls, doubles(device, *shapes[: draw.randint(2, 3)]))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_padding_by_name(device, padding):
    assert_same_function(*both("conv2d", padding=padding, dilation=(1, 3)), doubles(device, (2, 3, 6, 9), (4, 3, 4, 2)))


def test_an_empty_batch(device):
    assert_same_function(*both("conv2d"), drawn(device, (0, 3, 5, 5), (4, 3, 2, 2), (4,)))


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "conv3d", "conv_transpose2d"])
def test_the_memory_format_is_pytorchs(device, name):
    axes = int(name[-2])
    forms = [torch.clone, lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1)]
    for channels, side, for_x, for_w in itertools.product(
        (1, 4), (1, 3), [*forms, lambda x: forms[1](x)[..., ::2]], forms
    ):
        x = for_x(torch.randn(2, channels, *[6] * axes, device=device))
        w = for_w(torch.randn((channels, 2) if "transpose" in name else (2, channels), device=device))
        w = for_w(w[(..., *[None] * axes)].repeat(1, 1, *[side] * axes))
        mine, theirs = (call(x, w) for call in both(name))
        torch.testing.assert_close(mine, theirs)
        assert mine._base is None
        if axes < 3:
            assert mine.stride() == theirs.stride()
        else:  # PyTorch gives small calls on the CPU to a kernel that has no channels-last form.
            suggested = {torch._prims_common.suggest_memory_format(each) for each in (x, w)}
            assert mine.is_contiguous() == (suggested == {torch.contiguous_format})


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
def test_autocast(device, name):
    inputs = drawn(device, (2, 3, 5, 5), (3, 3, 2, 2), (3,))
    with torch.autocast(device, torch.bfloat16):
        mine, theirs = (with_gradients(call, inputs) for call in both(name))
    assert mine[0].dtype == torch.bfloat16
    torch.testing.assert_close(mine, theirs, atol=0.1, rtol=0.02)


def test_each_pass_reads_cudnns_setting_as_it_runs(monkeypatch):
    asked = []

    def as_on_a_gpu(operands, keywords):
        conv.follow_cudnn([types.SimpleNamespace(is_cuda=True, dtype=operands[0].dtype)], keywords)
        asked.append(keywords.get("math"))

    for operation in (conv.CONV, conv.INPUT_GRADIENT, conv.WEIGHT_GRADIENT):
        monkeypatch.setattr(operation, "settle", as_on_a_gpu)
    compiled = torch.compile(estoc.torch.conv1d, fullgraph=True, backend="aot_eager")
    for allowed, call in itertools.product((True, False), (estoc.torch.conv1d, compiled)):
        torch.backends.cudnn.allow_tf32 = allowed
        with_gradients(call, drawn("cpu", (1, 2, 3), (2, 2, 1)))
    assert asked == ["tf32"] * 6 + [None] * 6


def test_a_gpu_keeps_all_of_f32_unless_tf32_is_allowed(gpu):
    x, w = torch.full((8, 64, 16, 16), 1 + 2**-20, device="cuda"), torch.eye(64, device="cuda")[..., None, None]
    x = x.contiguous(memory_format=torch.channels_last)
    assert torch.equal(estoc.torch.conv2d(x, w), x)
    torch.backends.cudnn.allow_tf32 = True
    torch.testing.assert_close(estoc.torch.conv2d(x, w), x, atol=2**-10, rtol=0)


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_it_compiles(device, backend, dynamic):
    def network(x, w, bias):
        y = estoc.torch.conv2d(x.contiguous(memory_format=torch.channels_last), w, bias, padding="same").relu_()
        y = estoc.torch.conv_transpose2d(y.contiguous(), w, stride=2, padding=1, output_padding=(1, 0))
        return estoc.conv(y.movedim(1, -1), w.movedim(1, -1), stride=2, padding=[(0, 1), 1], bias=bias)

    torch._dynamo.reset()
    compiled = torch.compile(network, fullgraph=True, backend=backend, dynamic=dynamic)
    # Dynamo would tie extents that happen to be equal.
    assert_same_function(compiled, network, doubles(device, (6, 3, 7, 8), (4, 3, 2, 5), (4,)))
    if dynamic:
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_same_function(compiled, network, doubles(device, (9, 3, 10, 11), (4, 3, 2, 5), (4,)))


@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [
        ("conv2d", {"input": 3}, TypeError, "input is 3, but it must be a tensor"),
        ("conv2d", {"input": torch.ones(4, 5)}, ValueError, "input has shape (4, 5), but it must have 4 axes, or 3"),
        (
            "conv2d",
            {"input": torch.ones(3, 5, 5)},
            ValueError,
            "input has shape (3, 5, 5), but it must have 4 channels",
        ),
        ("conv2d", {"weight": torch.ones(4, 4, 3)}, ValueError, "weight has shape (4, 4, 3), but it must have 4 axes"),
        ("conv2d", {"weight": torch.ones(4, 4, 3, 3).half()}, TypeError, "input is torch.float32 and weight is"),
        ("conv2d", {"bias": torch.ones(1)}, ValueError, "bias has shape (1,), but it must have shape (4,)"),
        ("conv2d", {"groups": 3}, ValueError, "groups is 3, but it must be positive and divide"),
        ("conv2d", {"groups": 1.0}, TypeError, "groups is 1.0, but it must be an integer"),
        (
            "conv2d",
            {"stride": (1, 1, 1)},
            ValueError,
            "stride is (1, 1, 1), but it must be one number, or one for each",
        ),
        ("conv2d", {"padding": -1}, ValueError, "padding is -1, but it must be at least 0"),
        ("conv2d", {"padding": "full"}, ValueError, "padding is 'full', but as a string"),
        ("conv2d", {"padding": "same", "stride": 2}, ValueError, 'stride is 2, but with padding="same" it must be 1'),
        ("conv2d", {"dilation": 3}, ValueError, "weight has shape (4, 4, 3, 3), and with dilation 3 it spans 7"),
        ("conv_transpose2d", {"padding": "same"}, TypeError, "padding is 'same', but it must be an integer"),
        ("conv_transpose2d", {"padding": 4}, ValueError, "padding is 4, but it must leave some of the 7 outputs"),
        (
            "conv_transpose2d",
            {"output_padding": 1},
            ValueError,
            "output_padding is 1, but on each axis it must be less",
        ),
    ],
)
def test_bad_arguments_are_named(name, changes, error, message):
    with pytest.raises(error, match=re.escape(f"{name}: {message}")):
        getattr(estoc.torch, name)(**({"input": torch.ones(1, 4, 5, 5), "weight": torch.ones(4, 4, 3, 3)} | changes))


@pytest.mark.parametrize(
    ("kind", "keywords"),
    [
        ("Conv1d", {"padding": "same", "padding_mode": "circular"}),
        ("Conv2d", {"padding": (1, 2), "padding_mode": "reflect", "stride": 2, "groups": 2}),
        ("Conv3d", {"padding": 1, "bias": False}),
        ("ConvTranspose1d", {"stride": 3, "output_padding": 2}),
        ("ConvTranspose2d", {"padding": 1, "dilation": 2, "groups": 2}),
        ("ConvTranspose3d", {"stride": 2}),
    ],
)
def test_convert_swaps_a_layer_and_keeps_all_that_it_holds(device, kind, keywords):
    layer = getattr(nn, kind)(4, 6, 2, **keywords, device=device, dtype=torch.float64)
    theirs, parameters, report = nn.Sequential(copy.deepcopy(layer)), list(layer.parameters()), {}
    model = nn.Sequential(layer)
    handle = layer.register_forward_hook(lambda module, inputs, output: 2 * output)
    assert estoc.torch.convert(model, convolutions=True, report=report) is model
    assert type(model[0]) is getattr(estoc.torch, kind)
    assert report == {"replaced": {"0": f"estoc.torch.{kind}"}, "fused": [], "left": {}, "share": 1}
    assert all(one is other for one, other in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == list(theirs.state_dict())
    inputs = doubles(device, (2, 4, *[4] * int(kind[-2])))
    assert_same_function(model, lambda x: 2 * theirs(x), inputs)
    handle.remove()
    assert_same_function(pickle.loads(pickle.dumps(model)), theirs, inputs)


def test_a_transposed_layer_takes_an_output_size(device):
    layer = estoc.torch.ConvTranspose2d(2, 3, 3, stride=2, device=device)
    assert layer(torch.ones(1, 2, 4, 4, device=device), output_size=(10, 9)).shape == (1, 3, 10, 9)


def test_fx_traces_the_layers_and_the_functions(device):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.down = estoc.torch.Conv2d(2, 3, 3, padding=1, padding_mode="reflect")
            self.up = estoc.torch.ConvTranspose2d(3, 2, 2, stride=2)

        def forward(self, x):
            y = estoc.torch.conv2d(self.up(self.down(x)), self.down.weight, padding="same")
            return estoc.torch.conv_transpose2d(y, self.up.weight)

    model = Network().to(device)
    traced = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(model)))
    assert_same_function(traced, model, drawn(device, (1, 2, 4, 4)))


def test_convert_reports_the_convolutions_that_it_leaves():
    class Own(nn.Conv1d):
        pass

    layers = {name: nn.Conv1d(2, 2, 1) for name in ("skipped", "patched")} | {"plain": nn.Conv1d(9, 9, 1)}
    model = nn.ModuleDict(layers | {"own": Own(2, 2, 1), "complex": nn.Conv1d(2, 2, 1, dtype=torch.complex64)})
    model["patched"].forward = lambda x: x
    left = {
        "skipped": "named by skip",
        "patched": "has a forward of its own",
        "own": "Own is a subclass of nn.Conv1d",
        "complex": "its weight is torch.complex64",
    }
    report = {}
    with pytest.warns(UserWarning, match="nothing is converted.*convolutions need convolutions=True"):
        estoc.torch.convert(model, skip="skipped", report=report)
    assert type(model["plain"]) is nn.Conv1d
    estoc.torch.convert(model, skip="skipped", convolutions=True, report=report)
    assert (report["left"], list(report["replaced"]), report["share"]) == (left, ["plain"], 90 / 114)
    estoc.torch.convert(model, skip="skipped", convolutions=True, report=report)
    assert (report["left"], report["replaced"]) == (left | {"plain": "already converted"}, {})
    with pytest.raises(TypeError, match="convolutions is 'bf16', but it must be True or False"):
        estoc.torch.convert(model, convolutions="bf16")
