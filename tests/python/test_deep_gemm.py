import importlib.util
import sys

import pytest

import estoc

torch = pytest.importorskip("torch")
deep_gemm = estoc.deep_gemm


class Operands:
    """Makes operands whose products are exact, for the calls whose names have `kind` in them."""

    def __init__(self, kind, device):
        self.kind, self.device = kind, device

    def call(self, name):
        return getattr(deep_gemm, name.format(self.kind))

    def make(self, *shape, block_rows=1):
        codes = torch.randint(-3, 4, shape, device=self.device).double()
        if self.kind == "bf16":
            return codes.bfloat16(), codes
        scales = 2.0 ** torch.randint(-2, 3, (*shape[:-2], -(-shape[-2] // block_rows), -(-shape[-1] // 128)))
        scales = scales.to(self.device)
        spread = scales.repeat_interleave(block_rows, -2).repeat_interleave(128, -1)[..., : shape[-2], : shape[-1]]
        return (codes.to(torch.float8_e4m3fn), scales), codes * spread

    def transposed(self, operand):
        return operand.mT.contiguous() if self.kind == "bf16" else tuple(part.mT.contiguous() for part in operand)

    def poisoned(self, *shape, dtype=torch.bfloat16):
        return torch.full(shape, 999, dtype=dtype, device=self.device)

    def ints(self, values):
        return torch.tensor(values, dtype=torch.int32, device=self.device)


@pytest.fixture(params=["fp8", "bf16"])
def operands(request, device):
    return Operands(request.param, device)


@pytest.mark.parametrize("letters", ["nt", "nn", "tn", "tt"])
def test_dense(operands, letters):
    (a, a_values), (b, b_values) = operands.make(33, 384), operands.make(200, 384, block_rows=128)
    a = a if letters[0] == "n" else operands.transposed(a)
    b = b if letters[1] == "t" else operands.transposed(b)
    d = operands.poisoned(33, 200)
    operands.call("{}_gemm_" + letters)(a, b, d)
    assert torch.equal(d, (a_values @ b_values.T).bfloat16())


def test_weight_gradient_accumulates(operands):
    (a, a_values), (b, b_values) = operands.make(64, 256), operands.make(48, 256)
    d = operands.poisoned(64, 48, dtype=torch.float32)
    operands.call("{}_gemm_nt")(a, b, d, c=d, **({"recipe": (1, 1, 128)} if operands.kind == "fp8" else {}))
    assert torch.equal(d.double(), a_values @ b_values.T + 999)


@pytest.mark.parametrize("use_psum_layout", [False, True])
def test_contiguous(operands, use_psum_layout):
    (a, a_values), (b, b_values) = operands.make(400, 256), operands.make(3, 144, 256, block_rows=128)
    layout = [130, 256, 263] if use_psum_layout else [0] * 130 + [-1] * 126 + [2] * 7 + [-1] * 137
    d, expected = operands.poisoned(400, 144), operands.poisoned(400, 144)
    operands.call("m_grouped_{}_gemm_nt_contiguous")(a, b, d, operands.ints(layout), use_psum_layout=use_psum_layout)
    expected[:130], expected[256:263] = a_values[:130] @ b_values[0].T, a_values[256:263] @ b_values[2].T
    assert torch.equal(d, expected)


@pytest.mark.parametrize("name", ["m_grouped_{}_gemm_nt_masked", "{}_m_grouped_gemm_nt_masked"])
def test_masked(operands, name):
    (a, a_values), (b, b_values) = operands.make(3, 16, 256), operands.make(3, 144, 256, block_rows=128)
    d, masked_m = operands.poisoned(3, 16, 144), operands.ints([5, 0, 16])
    operands.call(name)(a, b, d, masked_m, 8)
    real = (torch.arange(16, device=operands.device) < masked_m[:, None])[..., None]
    assert torch.equal(d, (a_values @ b_values.mT).where(real, 999).bfloat16())


def test_grouped_along_k(operands):
    (a, a_values), (b, b_values) = operands.make(32, 384), operands.make(48, 384)
    d, ks = operands.poisoned(3, 32, 48, dtype=torch.float32), [256, 0, 128]
    call = operands.call("k_grouped_{}_gemm_tn_contiguous")
    call(operands.transposed(a), operands.transposed(b), d, ks, operands.ints(ks), d)
    parts = [left @ right.T for left, right in zip(a_values.split(ks, 1), b_values.split(ks, 1), strict=True)]
    assert torch.equal(d.double(), torch.stack(parts) + 999)


@pytest.mark.parametrize("use_ue8m0", [False, True])
@pytest.mark.parametrize(("name", "block"), [("token", (1, 128)), ("channel", (128, 1)), ("block", (128, 128))])
def test_casts(device, name, block, use_ue8m0):
    x = torch.randn(256, 256).bfloat16()
    x[:128, :128] = 0
    blocks = x.float().reshape(256 // block[0], block[0], 256 // block[1], block[1])
    # DeepGEMM divides on the tensor's device, and PyTorch's quotient differs between devices.
    expected = (blocks.abs().amax((1, 3), keepdim=True).clamp(min=1e-4).to(device) / 448).cpu()
    if use_ue8m0:
        expected, unrounded = expected.double().log2().ceil().exp2().float(), expected
        assert torch.equal(deep_gemm.ceil_to_ue8m0(torch.cat([unrounded, expected])), torch.cat([expected] * 2))
    data, scales = getattr(deep_gemm.utils, f"per_{name}_cast_to_fp8")(x.to(device), use_ue8m0)
    assert scales.is_contiguous()
    assert torch.equal(scales.cpu(), expected[:, 0, :, 0])
    assert torch.equal(data.cpu().float(), (blocks * (1 / expected)).reshape(x.shape).to(data.dtype).float())


def test_layout_helpers():
    scales = torch.rand(2, 5, 3)
    aligned = deep_gemm.transform_sf_into_required_layout(scales, 5, 300, (1, 128, 128), num_groups=2, is_sfa=True)
    assert torch.equal(aligned, scales)
    assert aligned.stride() == (24, 1, 8)
    assert deep_gemm.get_mn_major_tma_aligned_tensor(aligned) is aligned
    assert deep_gemm.get_mk_alignment_for_contiguous_layout() == 128
    with pytest.raises(ValueError, match=r"sf is \(2, 5, 3\), but a 5x300 matrix in 128x128 blocks needs \(2, 1, 3\)"):
        deep_gemm.transform_sf_into_required_layout(scales, 5, 300, (1, 128, 128), num_groups=2, is_sfa=False)


def test_a_limit_on_sms(operands):
    (a, values), d = operands.make(256, 256), operands.poisoned(256, 256)
    deep_gemm.set_num_sms(2)
    try:
        operands.call("{}_gemm_nt")(a, a, d)
        assert deep_gemm.get_num_sms() == 2
    finally:
        deep_gemm.set_num_sms(0)
    assert torch.equal(d, (values @ values.T).bfloat16())


def test_install_answers_to_deepgemms_name():
    try:
        deep_gemm.install()
        assert importlib.util.find_spec("deep_gemm") is not None
        from deep_gemm import fp8_gemm_nt
        from deep_gemm.utils.layout import get_mn_major_tma_aligned_tensor
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "deep_gemm"]:
            del sys.modules[name]
    assert fp8_gemm_nt is deep_gemm.fp8_gemm_nt
    assert get_mn_major_tma_aligned_tensor is deep_gemm.get_mn_major_tma_aligned_tensor
