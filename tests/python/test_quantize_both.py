"""`estoc.quantize_both` gives what two calls of `quantize` do."""

import pytest

import estoc

torch = pytest.importorskip("torch")


def assert_same(actual, expected):
    assert (actual.shape, actual.block) == (expected.shape, expected.block)
    assert torch.equal(actual.data.view(torch.uint8), expected.data.view(torch.uint8))
    assert torch.equal(actual.scales, expected.scales)


@pytest.mark.parametrize("shape", [(136, 264), (2, 5, 131), (0, 8)])
@pytest.mark.parametrize("pow2", [False, True])
def test_it_is_quantize_of_a_matrix_and_of_its_transpose(device, shape, pow2):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(1)).to(device, torch.bfloat16)
    upright, transposed = estoc.quantize_both(x, pow2=pow2)
    assert_same(upright, estoc.quantize(x, pow2=pow2))
    assert_same(transposed, estoc.quantize(x.mT, pow2=pow2))


def test_it_compiles_whole(device):
    x = torch.randn(130, 40, generator=torch.Generator().manual_seed(2)).to(device)
    compiled = torch.compile(lambda x: estoc.quantize_both(x)[1].dequantize(), fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(x), estoc.quantize(x.T).dequantize())


def test_a_vector_is_refused():
    with pytest.raises(ValueError, match="quantize_both: x is 8"):
        estoc.quantize_both(torch.ones(8))
