"""Forward mode and `torch.func` give the right result or an error, and never a derivative of zero."""

import pytest

import estoc

torch = pytest.importorskip("torch")
func, forward_ad, layers = torch.func, torch.autograd.forward_ad, estoc.torch

pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.ones(128, 128)
CODES = X.to(torch.float8_e4m3fn)
LAYER = layers.Linear(128, 128)
MLP = layers.GatedMLP(*(layers.Linear(128, 128, bias=False) for _ in range(3)))
CALLS = {
    "layer": LAYER,
    "mlp": MLP,
    "weight": lambda x: layers.linear(X, x),
    "gemm": lambda x: estoc.gemm(X, x),
    "bias": lambda x: estoc.gemm(X, X, bias=x[0]),
    "out": lambda x: estoc.gemm(x, X, out=torch.empty(128, 128)),
    "list": lambda x: estoc.gemm_list([X], [x])[0],
    "groups": lambda x: estoc.grouped_gemm(x, X[None], ends=torch.tensor([128], dtype=torch.int32)),
    "reduce": lambda x: estoc.reduce(x, axis=0),
    "quantize": lambda x: estoc.quantize(x).dequantize(),
    "scales": lambda x: estoc.Scaled(CODES, x[:, :1], (1, 128)).dequantize(),
}


def with_dual(call):
    with forward_ad.dual_level():
        return call(forward_ad.make_dual(X, X))


DERIVATIVES = {
    "dual": with_dual,
    "jvp": lambda call: func.jvp(call, (X,), (X,)),
    "jvp of vmap": lambda call: func.jvp(func.vmap(call), (X[None],), (X[None],)),
    "vmap of jvp": lambda call: func.vmap(lambda x: func.jvp(call, (x,), (x,)))(X[None]),
    "jvp of jvp": lambda call: func.jvp(lambda x: func.jvp(lambda y: call(x) * y, (X,), (X,))[1], (X,), (X,)),
    "vjp": lambda call: func.vjp(call, X),
    "grad of vmap": lambda call: func.grad(lambda x: func.vmap(call)(x).sum())(X[None]),
}


@pytest.mark.parametrize("derivative", DERIVATIVES)
@pytest.mark.parametrize("call", CALLS)
def test_derivatives_that_the_ops_lack_are_refused(call, derivative):
    with pytest.raises(NotImplementedError, match="but estoc has only derivatives in reverse mode"):
        DERIVATIVES[derivative](CALLS[call])


def test_the_argument_with_a_tangent_is_named():
    with pytest.raises(NotImplementedError, match="gemm: alpha has a forward-mode tangent"):
        with_dual(lambda x: estoc.gemm(X, X, alpha=x[0, 0], out=torch.empty(128, 128)))
    with pytest.raises(NotImplementedError, match="gemm: b has a forward-mode tangent"):
        with_dual(lambda x: estoc.gemm(X.numpy(), x, out=torch.empty(128, 128)))


@pytest.mark.parametrize("call", ["layer", "gemm", "out"])
def test_programs_that_call_the_ops_directly_refuse_tangents(call):
    from torch.fx.experimental.proxy_tensor import make_fx

    program = make_fx(lambda x: CALLS[call](x))(X.clone())
    with torch.no_grad(), pytest.raises(NotImplementedError, match="the op is called with forward mode on"):
        with_dual(program)


@pytest.mark.parametrize("call", ["layer", "gemm", "quantize"])
def test_constants_pass_through_forward_mode(call):
    expected = CALLS[call](X)
    assert torch.equal(with_dual(lambda x: forward_ad.unpack_dual(CALLS[call](X) * x).tangent), expected)
    with torch.no_grad():
        assert torch.equal(func.jvp(lambda x: CALLS[call](X) * x, (X,), (X,))[1], expected)


def test_vmap_of_a_layer():
    x = torch.randn(3, 2, 128)
    assert torch.equal(func.vmap(LAYER)(x), torch.stack([LAYER(rows) for rows in x]))


@pytest.mark.parametrize("call", ["layer", "gemm", "reduce", "quantize"])
@torch.no_grad()
def test_functionalize(call):
    x = torch.randn(129, 128)
    assert torch.equal(func.functionalize(lambda x: CALLS[call](x[1:]))(x), CALLS[call](x[1:]))
