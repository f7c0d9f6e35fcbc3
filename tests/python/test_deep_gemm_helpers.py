"""The stand-in's casts, its helpers for tests, and what it passes on to a real DeepGEMM."""

import importlib
import os
import sys
import types

import pytest

import estoc

torch = pytest.importorskip("torch")
deep_gemm = estoc.deep_gemm

FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
PRETEND_PACKAGE = {
    "__init__": """
from . import mega, utils
told = {}
def set_num_sms(count): told["sms"] = count
def fp8_mqa_logits(q): return "logits", q
def fp8_gemm_nt(a, b, d, **keywords): d.fill_(7)
""",
    "mega": "SymmBuffer = 'buffer'",
    "utils": "def init_dist(): return 'dist'",
}


@pytest.mark.parametrize("use_ue8m0", [False, True])
@pytest.mark.parametrize(("name", "block"), [("token", (1, 128)), ("channel", (128, 1)), ("block", (128, 128))])
def test_casts_have_the_bits_of_pytorch_on_the_same_device(device, name, block, use_ue8m0):
    x = torch.randn(130, 200, device=device) * 2.0 ** torch.randint(-20, 5, (130, 1), device=device)
    x[129, 199] = 448 * 32  # A scale that is exactly a power of two.
    data, scales = getattr(deep_gemm, f"per_{name}_cast_to_fp8")(x, use_ue8m0)
    amax = torch.nn.functional.max_pool2d(x.abs()[None], block, ceil_mode=True)[0].clamp(min=1e-4)
    expected = deep_gemm.ceil_to_ue8m0(amax / 448.0) if use_ue8m0 else amax / 448.0
    assert torch.equal(scales, expected)
    spread = expected.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:130, :200]
    assert torch.equal(data.view(torch.uint8), (x * (1.0 / spread)).to(data.dtype).view(torch.uint8))
    assert data.is_contiguous()
    assert scales.is_contiguous()


@pytest.mark.parametrize("shape", [(0, 256), (2, 0, 128), (2, 3, 130)])
def test_casts_take_batches_and_no_rows(device, shape):
    data, scales = deep_gemm.per_token_cast_to_fp8(torch.full(shape, 448.0, device=device))
    assert (data.shape, scales.shape) == (shape, (*shape[:-1], -(-shape[-1] // 128)))
    assert (deep_gemm.cast_back_from_fp8(data, scales) == 448).all()


def test_a_scale_for_each_position_of_chosen_axes(device):
    x = torch.tensor([[[448.0, 7]], [[-112, 224]]], device=device)
    data, scales = deep_gemm.per_custom_dims_cast_to_fp8(x, (0,), False)
    assert (data.float().tolist(), scales.tolist()) == ([[[448, 7]], [[-224, 448]]], [1, 0.5])


def test_fp4_rounds_to_even_and_packs_the_even_code_low(device):
    x = torch.tensor([[0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 6, -0.1, -0.3, 5.1, -6]], device=device)
    packed, scales = deep_gemm.utils.per_token_cast_to_fp4(x * 4, use_ue8m0=True, gran_k=32)
    assert (packed.dtype, scales.tolist()) == (torch.int8, [[4]])
    assert packed.view(torch.uint8).tolist() == [[0x20, 0x42, 0x64, 0x76, 0x90, 0xF7]]
    values = deep_gemm.cast_back_from_fp4(packed, scales, 32) / 4
    assert values.tolist() == [[0, 1, 1, 2, 2, 4, 4, 6, 0, -0.5, 6, -6]]


def test_transposing_packed_fp4(device):
    x = torch.tensor(FP4 + [-value for value in FP4], device=device)[torch.randint(16, (6, 10))]
    x[0], x[:, 0] = 6, 6  # Every row and column then has a scale of 1.
    packed, transposed = (deep_gemm.per_token_cast_to_fp4(matrix, True)[0] for matrix in (x, x.T))
    assert torch.equal(deep_gemm.utils.transpose_packed_fp4(packed), transposed)
    with pytest.raises(ValueError, match="a row of the result has 5 elements, but FP4 is packed in pairs"):
        deep_gemm.transpose_packed_fp4(packed[:5])


def test_packed_scales(device):
    x = torch.tensor([[448.0, 896, 112]], device=device)
    data, packed = deep_gemm.per_token_cast_to_fp8(x, True, gran_k=1, use_packed_ue8m0=True)
    assert packed.tolist() == [[0x7F7D807F]]
    assert torch.equal(deep_gemm.cast_back_from_fp8(data, packed, 1, use_packed_ue8m0=True), x)
    with pytest.raises(ValueError, match="neither zero nor a positive power of two"):
        deep_gemm.pack_ue8m0_to_int(torch.tensor([1.0, 2, 3, 4], device=device))


def test_numeric_helpers(device):
    testing, x = deep_gemm.testing, torch.tensor([[3.0, 0], [0, 4]], device=device)
    assert [float(testing.calc_diff(x, y)) for y in (x, 0 * x, -x, 3 * x)] == [0, 1, 2, 0.4]
    assert testing.calc_diff(0 * x, 0 * x) == 0
    assert testing.count_bytes(x, None, (x.bfloat16(), [x[0]])) == 32
    testing.assert_bitwise_equal(x.T, x)
    with pytest.raises(AssertionError, match=r"signs: 2 elements differ, the first at \[0, 1\]"):
        testing.assert_bitwise_equal(x, x.where(x != 0, -0.0), "signs")


@pytest.mark.parametrize("holds", [False, True])
def test_decorators(monkeypatch, holds):
    monkeypatch.setenv("DG_SOME_SWITCH", "1")
    seen = []
    deep_gemm.testing.ignore_env("DG_SOME_SWITCH", lambda: holds)(lambda: seen.append(os.getenv("DG_SOME_SWITCH")))()
    deep_gemm.testing.test_filter(lambda: holds)(seen.append)("ran")
    assert seen == ([None, "ran"] if holds else ["1"])
    assert os.environ["DG_SOME_SWITCH"] == "1"


def test_timing_helpers(gpu):
    testing, x = deep_gemm.testing, torch.zeros(1 << 20, device="cuda")
    first, second = testing.bench_kineto(lambda: x.add_(1), ("nvjet", "reduce"), num_tests=2)
    assert (first > 0, second, x[0].item()) == (True, 0, 3)
    assert testing.bench(x.neg_) > 0
    assert testing.get_arch_major() == estoc.gpu_info(0).compute_capability // 10


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """Writes a package named `deep_gemm`, in a process that has not looked for one yet."""

    def write(files):
        (tmp_path / "deep_gemm").mkdir()
        for name, text in files.items():
            (tmp_path / "deep_gemm" / f"{name}.py").write_text(text)
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(deep_gemm._real, "_search", deep_gemm._real._Search())
    yield write
    deep_gemm.set_num_sms(0)
    for name in [name for name in sys.modules if name.partition(".")[0] == "deep_gemm"]:
        del sys.modules[name]


def lacking_calls(device):
    """Dense products in the forms that estoc lacks, each with what its refusal says."""
    data, scales = deep_gemm.per_token_cast_to_fp8(torch.ones(4, 128, device=device))
    pair = data, scales
    return [
        (pair, (data.view(torch.int8)[:, :64], scales), {}, r"products in FP4 \(b's data is int8\)"),
        ((data, scales.int()), pair, {}, "products with packed UE8M0 scales"),
        (pair, pair, {"epilogue": object()}, "epilogue classes"),
    ]


def test_the_imports_of_deepgemms_tests(packages):
    deep_gemm.install()
    import deep_gemm as installed
    from deep_gemm.testing import bench_kineto, calc_diff, count_bytes, get_arch_major, ignore_env  # noqa: F401
    from deep_gemm.testing.numeric import assert_bitwise_equal
    from deep_gemm.utils import per_token_cast_to_fp4, set_mk_alignment_for_contiguous_layout  # noqa: F401
    from deep_gemm.utils.math import transpose_packed_fp4

    assert installed.__version__.startswith("2.")
    assert assert_bitwise_equal is installed.testing.assert_bitwise_equal
    assert transpose_packed_fp4 is installed.transpose_packed_fp4


@pytest.mark.parametrize("installs", [False, True])
def test_what_estoc_lacks_goes_to_the_real_one(packages, device, installs):
    deep_gemm.set_num_sms(5)
    packages(PRETEND_PACKAGE)
    if installs:
        deep_gemm.install()
        deep_gemm.install()
        from deep_gemm import bf16_gemm_nt, fp8_mqa_logits
        from deep_gemm.mega import SymmBuffer

        assert (bf16_gemm_nt, fp8_mqa_logits(1), SymmBuffer) == (deep_gemm.bf16_gemm_nt, ("logits", 1), "buffer")
    assert (deep_gemm.utils.init_dist(), deep_gemm.told) == ("dist", {"sms": 5})
    deep_gemm.set_num_sms(9)
    assert deep_gemm.told == {"sms": 9}
    for a, b, keywords, _ in lacking_calls(device):
        d = torch.zeros(4, 4, device=device)
        deep_gemm.fp8_fp4_gemm_nt(a, b, d, **keywords)
        assert (d == 7).all()
    deep_gemm.fp8_gemm_nt(a, b, d)
    assert torch.allclose(d, torch.full_like(d, 128))
    with pytest.raises(AttributeError, match=r"deep_gemm\.mega_mhc: .* and so does the real DeepGEMM"):
        _ = deep_gemm.mega_mhc


def test_vllms_own_copy_counts_as_real(packages, monkeypatch):
    packages({"__init__": "raise ImportError"})
    monkeypatch.setitem(sys.modules, "vllm", types.ModuleType("vllm"))
    monkeypatch.setitem(sys.modules, "vllm.third_party.deep_gemm", types.SimpleNamespace(fp8_fp4_mqa_logits=max))
    deep_gemm.install()
    assert deep_gemm.fp8_fp4_mqa_logits is max


@pytest.mark.parametrize("text", ["from estoc.deep_gemm import *", "import estoc; estoc.deep_gemm.install()"])
def test_a_package_that_only_leads_here_is_not_real(packages, text):
    packages({"__init__": text})
    deep_gemm.install()
    deep_gemm.set_num_sms(3)
    with pytest.raises(AttributeError, match="no real DeepGEMM is installed"):
        deep_gemm.fp8_mqa_logits()


def test_without_a_real_one_it_is_refused_by_name(packages, device):
    packages({"__init__": "assert False, 'no toolkit'"})
    deep_gemm.install()
    assert not hasattr(deep_gemm, "fp8_mqa_logits")
    with pytest.raises(AttributeError, match=r"deep_gemm\.fp8_mqa_logits: estoc's stand-in lacks .*no toolkit"):
        deep_gemm.fp8_mqa_logits()
    for a, b, keywords, lack in lacking_calls(device):
        with pytest.raises(NotImplementedError, match=rf"deep_gemm\.fp8_gemm_nt: estoc's stand-in lacks {lack}"):
            deep_gemm.fp8_gemm_nt(a, b, torch.zeros(4, 4, device=device), **keywords)
