"""An array that means more than its memory holds is refused by name, wherever it is given."""

import numpy as np
import pytest

import estoc
from estoc import Scaled, dequantize, gemm, gemm_list, grouped_gemm, quantize, reduce
from frameworks import assert_same


def calls(ones, odd):
    """Each call gives `odd(array)` as one argument. `ones` takes a shape and the name of a type."""
    x, vector, ends = ones((4, 4), "float32"), ones((4,), "float32"), ones((1,), "int32")
    codes, scales = ones((4, 4), "uint8"), ones((4, 1), "float32")

    def out():
        return ones((4, 4), "float32")

    def scaled(data, scales):
        return Scaled(data, scales, (1, 128), dtype="e4m3")

    return [
        ("gemm: a", lambda: gemm(odd(x), x)),
        ("gemm: b", lambda: gemm(x, odd(x))),
        ("gemm: b", lambda: gemm(x, odd(x), out=out())),
        ("gemm: c", lambda: gemm(x, x, c=odd(x))),
        ("gemm: bias", lambda: gemm(x, x, bias=odd(vector), out=out())),
        ("gemm: out", lambda: gemm(x, x, out=odd(out()))),
        ("gemm: workspace", lambda: gemm(x, x, workspace=odd(out()[0]))),
        ("gemm: a.scales", lambda: gemm(scaled(codes, odd(scales)), x)),
        ("grouped_gemm: ends", lambda: grouped_gemm(x, x[None], ends=odd(ends))),
        ("gemm(_list)?: b", lambda: gemm_list([x, x], [x, odd(x)])),
        ("gemm_candidates: a", lambda: estoc.gemm_candidates(odd(x), x, out=out())),
        ("quantize: x", lambda: quantize(odd(x))),
        ("quantize: out.scales", lambda: quantize(x, out=scaled(ones((4, 4), "uint8"), odd(scales)))),
        ("dequantize: x.scales", lambda: dequantize(scaled(codes, odd(scales)))),
        ("reduce: x", lambda: reduce(odd(x))),
        ("reduce: c", lambda: reduce(x, axis=0, c=odd(vector))),
    ]


def assert_refused_everywhere(ones, odd, description):
    for subject, call in calls(ones, odd):
        with pytest.raises(TypeError, match=f"{subject} is a {description}"):
            call()


class Metres(np.ndarray):
    """Takes over NumPy's arithmetic, as the arrays of astropy and unyt do."""

    def __array_ufunc__(self, *arguments, **keywords):
        return NotImplemented


@pytest.mark.parametrize("kind", [np.ma.MaskedArray, Metres])
def test_masks_and_units(kind):
    description = rf"\w+\.{kind.__name__}, but it must be a plain array"
    assert_refused_everywhere(np.ones, lambda array: array.view(kind), description)
    x = np.ones((4, 4), np.float32)
    with pytest.raises(TypeError, match=f"gemm: alpha is a {description}"):
        gemm(x, x, alpha=np.array(2.0).view(kind))
    with pytest.raises(TypeError, match=f"dequantize: x is a {description}"):
        dequantize(Scaled(np.ones((4, 4), np.uint8).view(kind), x[:, :1], (1, 128), dtype="e4m3")[1:].T)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_harmless_subclasses_of_numpy(tmp_path):
    class Tagged(np.ndarray):
        pass

    mapped = np.memmap(tmp_path / "x", np.float32, "w+", shape=(2, 2))
    gemm(np.matrix([[1, 2], [3, 4]], np.float32), np.eye(2, dtype=np.float32).view(Tagged), out=mapped)
    assert_same(reduce(mapped, axis=0, alpha=np.array(2.0)), [8, 12], np.float32)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def ones_of(torch):
    return lambda shape, dtype: torch.ones(shape, dtype=getattr(torch, dtype))


@pytest.mark.filterwarnings("ignore")
def test_masked_tensors(torch):
    def masked(tensor):
        return torch.masked.masked_tensor(tensor, tensor > 0)

    assert_refused_everywhere(ones_of(torch), masked, "torch.MaskedTensor")
    with pytest.raises(TypeError, match=r"linear: x is a torch\.MaskedTensor"):
        estoc.torch.Linear(4, 4)(masked(torch.ones(4, 4)))


@pytest.mark.filterwarnings("ignore")
def test_sparse_tensors(torch):
    assert_refused_everywhere(ones_of(torch), torch.Tensor.to_sparse, "torch.sparse_coo tensor")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layout", "description"), [("strided", "nested tensor"), ("jagged", "torch.NestedTensor")])
def test_nested_tensors(torch, layout, description):
    def nested(tensor):
        return torch.nested.nested_tensor([tensor, tensor[:1]], layout=getattr(torch, layout))

    assert_refused_everywhere(ones_of(torch), nested, description)
    with pytest.raises(TypeError, match=f"linear: x is a {description}"):
        estoc.torch.Linear(4, 4)(nested(torch.ones(4, 4)))


def test_distributed_tensors(torch):
    from torch.distributed import HashStore, destroy_process_group, init_process_group, tensor

    init_process_group("gloo", store=HashStore(), rank=0, world_size=1)
    try:
        mesh = tensor.init_device_mesh("cpu", (1,))
        assert_refused_everywhere(ones_of(torch), lambda local: tensor.DTensor.from_local(local, mesh), "torch.DTensor")
    finally:
        destroy_process_group()


def test_negated_and_conjugate_views(torch):
    def minus_ones(*shape):
        return torch.complex(torch.ones(shape), torch.ones(shape)).conj().imag

    x = torch.ones(4, 4)
    assert (gemm(x, x, c=minus_ones(4, 4), bias=minus_ones(4)) == 2).all()
    with pytest.raises(TypeError, match="gemm: out is a negated view"):
        gemm(x, x, out=minus_ones(4, 4))
    with pytest.raises(TypeError, match="gemm: b is a negated view"):
        gemm(x.numpy(), minus_ones(4, 4))
    with pytest.raises(TypeError, match=r"dequantize: x\.scales is a negated view"):
        dequantize(Scaled(x.to(torch.float8_e4m3fn), minus_ones(4, 1), (1, 128)))
    assert (gemm(x, torch.complex(x, x).conj(), out=torch.empty(4, 4, dtype=torch.complex64)) == 4 - 4j).all()


def test_harmless_subclasses_of_pytorch(torch):
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(4, 4)
    weight = Scaled(x.to(torch.float8_e4m3fn), x[:, :1].as_subclass(Tagged), (1, 128))
    assert (gemm(torch.nn.Parameter(x), x.as_subclass(Tagged), c=dequantize(weight)) == 5).all()
    assert (gemm(x.numpy(), torch.nn.Parameter(x), c=x.as_subclass(Tagged)) == 5).all()
