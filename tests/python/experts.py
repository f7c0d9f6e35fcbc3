"""An expert layer in plain PyTorch, a slot at a time, and inputs for it."""

import torch
from torch.nn import functional

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}
GATED = {
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "geglu": lambda gate, up: functional.gelu(gate) * up,
    "geglu_tanh": lambda gate, up: functional.gelu(gate, approximate="tanh") * up,
    "clamped_swiglu": lambda gate, up: (g := gate.clamp(max=7)) * (1.702 * g).sigmoid() * (up.clamp(-7, 7) + 1),
}

# Of the largest expected magnitude. In 16 bits, a gradient passes through about six roundings.
TOLERANCE = {torch.float32: 1e-5, torch.float16: 4 * 2**-11, torch.bfloat16: 4 * 2**-8}


def activated(before, activation, interleaved=False):
    if activation not in GATED:
        return ACTIVATIONS[activation](before)
    return GATED[activation](*(before.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else before.chunk(2, -1)))


def plain_moe(x, gate_up, down, ids, weights, gate_up_bias=None, down_bias=None, rounding=lambda x: x, **options):
    """In f64."""
    x, gate_up, down, weights = (each.double() for each in (x, gate_up, down, weights))
    y = torch.zeros_like(x)
    for expert in range(len(gate_up)):
        tokens, slots = (ids == expert + options.get("first_expert", 0)).nonzero().unbind(1)
        before = rounding(x[tokens]) @ gate_up[expert].T + (0 if gate_up_bias is None else gate_up_bias[expert])
        hidden = activated(before, options.get("activation", "swiglu"), options.get("interleaved", False))
        outputs = rounding(hidden) @ down[expert].T + (0 if down_bias is None else down_bias[expert])
        y = y.index_add(0, tokens, outputs * weights[tokens, slots, None])
    return y


def steps(*shape, step):
    """Multiples of `step`, from -1 to 1."""
    return torch.randint(-round(1 / step), round(1 / step) + 1, shape) * step


def drawn_layer(device, dtype, tokens=37, experts=5, k=3, width=64, inner=32, gated=True):
    """`moe`'s arguments. The first product is exact in every type, so no rounding can cross an activation's corner."""
    rows = 2 * inner if gated else inner
    tensors = {
        "x": steps(tokens, width, step=1.0),
        "gate_up": steps(experts, rows, width, step=0.25),
        "down": torch.randn(experts, width, inner) / inner,
        "gate_up_bias": steps(experts, rows, step=0.25),
        "down_bias": torch.randn(experts, width),
    }
    layer = {name: tensor.to(device, dtype).requires_grad_() for name, tensor in tensors.items()}
    weights = torch.rand(tokens, k).to(device).requires_grad_()
    return layer | {"weights": weights, "ids": torch.randint(experts, (tokens, k)).to(device)}


def with_gradients(function, arguments, grad, **options):
    """The result, as "y", and the gradient of each argument that requires one."""
    y = function(**arguments, **options)
    leaves = {name: value for name, value in arguments.items() if getattr(value, "requires_grad", False)}
    return {"y": y.detach()} | dict(zip(leaves, torch.autograd.grad(y, [*leaves.values()], grad.to(y)), strict=True))


def in_f64(arguments):
    return {
        name: value.detach().double().requires_grad_() if getattr(value, "requires_grad", False) else value
        for name, value in arguments.items()
    }


def assert_near(actual, expected, tolerance):
    assert actual.keys() == expected.keys()
    for name, right in expected.items():
        bound = tolerance * right.abs().max().item() if right.numel() else 0
        torch.testing.assert_close(
            actual[name].double(), right.double(), rtol=0, atol=bound, msg=lambda text, name=name: f"{name}: {text}"
        )
