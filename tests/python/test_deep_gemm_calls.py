"""The stand-in's products, as DeepGEMM's tests, vLLM and SGLang call them."""

import inspect

import pytest

import estoc
from test_deep_gemm import Operands, deep_gemm, operands, torch  # noqa: F401

# ruff: noqa: F811 (the fixture is imported)

SWITCHES = ["VLLM_BATCH_INVARIANT", "SGLANG_ENABLE_DETERMINISTIC_INFERENCE"]
IDS = [0] * 130 + [-1] * 126 + [2] * 7 + [-1] * 137
PSUM = [130, 256, 263]


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    for name in SWITCHES:
        monkeypatch.delenv(name, raising=False)
    yield
    deep_gemm.set_mk_alignment_for_contiguous_layout(128)
    deep_gemm.use_deterministic_algorithms(False)
    deep_gemm.set_compile_mode(0)


@pytest.fixture
def fp8(device):
    return Operands("fp8", device)


def zero(operand, values, index, value=0.0):
    data = operand[0] if isinstance(operand, tuple) else operand
    bits = torch.int8 if data.element_size() == 1 else torch.int16
    data.view(bits)[index] = torch.tensor(value).to(data).view(bits)
    values[index] = 0


def by_ids(a_values, b_values, ids):
    return torch.stack([b_values[max(group, 0)] @ row for row, group in zip(a_values, ids, strict=True)]).bfloat16()


def pytorch_kernels(call):
    """The PyTorch operations that a call runs, without those that only make views."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    names = {event.name for event in profile.events() if event.name.startswith("aten::")}
    return names - {f"aten::{name}" for name in ("mT", "transpose", "as_strided", "empty", "detach")}


def test_alignment_is_a_setting():
    best = deep_gemm.get_theoretical_mk_alignment_for_contiguous_layout
    assert best() == best(None) == best(expected_m=3) == best(4096, 8) == 128
    deep_gemm.utils.set_mk_alignment_for_contiguous_layout(256)
    assert (deep_gemm.get_mk_alignment_for_contiguous_layout(), best()) == (256, 128)
    with pytest.raises(ValueError, match="the alignment is 0, but it must be a positive integer"):
        deep_gemm.set_mk_alignment_for_contiguous_layout(0)


@pytest.mark.parametrize("padding", [0.0, -0.0])
@pytest.mark.parametrize("ids", [IDS, IDS[:384], [-1] * 128 + IDS[:256], [1] * 5 + [-1] * 3])
def test_zero_padding_gives_zeros(operands, ids, padding):
    (a, a_values), (b, b_values) = operands.make(len(ids), 256), operands.make(3, 144, 256, block_rows=128)
    layout, d = operands.ints(ids), operands.poisoned(len(ids), 144)
    zero(a, a_values, (layout < 0).nonzero()[:, 0].tolist(), padding)
    operands.call("m_grouped_{}_gemm_nt_contiguous")(a, b, d, layout)
    assert torch.equal(d, by_ids(a_values, b_values, ids))
    assert layout.tolist() == ids


def test_grouped_gemm_itself_leaves_zero_padding(device):
    a, b, d = (
        torch.full(shape, fill, device=device) for shape, fill in [((8, 4), 0.0), ((1, 4, 4), 1.0), ((8, 4), 9.0)]
    )
    estoc.grouped_gemm(a, b, out=d, group_ids=torch.tensor([0] * 3 + [-1] * 5, dtype=torch.int32, device=device))
    assert d[:, 0].tolist() == [0] * 3 + [9] * 5


def test_ids_that_break_the_layout_are_refused():
    a, b, d = torch.zeros(8, 16).bfloat16(), torch.ones(2, 8, 16).bfloat16(), torch.ones(8, 8).bfloat16()
    ids = torch.tensor([0] * 4 + [1] * 4, dtype=torch.int32)
    with pytest.raises(ValueError, match="a group must start at a multiple of 128"):
        deep_gemm.m_grouped_bf16_gemm_nt_contiguous(a, b, d, ids)
    with pytest.raises(ValueError, match="it needs an id for each of the 8 rows"):
        deep_gemm.m_grouped_bf16_gemm_nt_contiguous(a, b, d, ids[:2])
    deep_gemm.set_mk_alignment_for_contiguous_layout(4)
    with pytest.raises(ValueError, match="was given 4, but without use_psum_layout"):
        deep_gemm.m_grouped_bf16_gemm_nt_contiguous(a, b, d, ids)


@pytest.mark.parametrize(("alignment", "ends"), [(128, PSUM), (32, [130, 160, 167]), (256, [130, 256, 263])])
def test_psum_is_one_native_call(operands, alignment, ends):
    (a, a_values), (b, b_values) = operands.make(400, 256), operands.make(3, 144, 256, block_rows=128)
    d, expected, layout = operands.poisoned(400, 144), operands.poisoned(400, 144), operands.ints(ends)
    deep_gemm.set_mk_alignment_for_contiguous_layout(alignment)
    call = operands.call("m_grouped_{}_gemm_nt_contiguous")
    assert pytorch_kernels(lambda: call(a, b, d, layout, use_psum_layout=True)) == set()
    last = slice(ends[1], ends[2])
    expected[:130], expected[last] = a_values[:130] @ b_values[0].T, a_values[last] @ b_values[2].T
    assert torch.equal(d, expected)


@pytest.mark.parametrize("rows", [384, 300])
def test_psum_arguments_by_position(operands, rows):
    (a, a_values), (b, b_values) = operands.make(rows, 256), operands.make(3, 144, 256, block_rows=128)
    padding = [row for row in range(rows) if IDS[row] < 0]
    zero(a, a_values, padding)
    call, expected = operands.call("m_grouped_{}_gemm_nt_contiguous"), by_ids(a_values, b_values, IDS[:rows])
    names = list(inspect.signature(call).parameters)
    assert names[-4:-1] == ["use_psum_layout", "ensure_zero_padding", "expected_m_for_psum_layout"]
    before = (None, None, None, "nk", False) if operands.kind == "fp8" else ("nk",)
    for last, in_padding in [((True, 64), 0), ((False, 64), 999), ((64,), 999)]:
        d = operands.poisoned(rows, 144)
        call(a, b, d, operands.ints(PSUM), *before, True, *last)
        expected[padding] = in_padding
        assert torch.equal(d, expected)


@pytest.mark.parametrize("use_psum_layout", [False, True])
def test_contiguous_groups_may_change_between_replays(gpu, use_psum_layout):
    fp8 = Operands("fp8", "cuda")
    (a, a_values), (b, b_values) = fp8.make(400, 256), fp8.make(3, 144, 256, block_rows=128)
    d, layout = fp8.poisoned(400, 144), fp8.ints([0] * (3 if use_psum_layout else 400))
    deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, b, d, layout, use_psum_layout=use_psum_layout)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, b, d, layout, use_psum_layout=use_psum_layout)
    layout.copy_(fp8.ints(PSUM if use_psum_layout else IDS))
    graph.replay()
    real = fp8.ints(IDS) >= 0
    assert torch.equal(d[real], by_ids(a_values, b_values, IDS)[real])


@pytest.mark.parametrize("accumulate", [False, True])
def test_packed_groups_along_k(fp8, accumulate):
    (a, a_values), (b, b_values), ks = fp8.make(32, 512), fp8.make(48, 512), [256, 0, 128, 128]
    # DeepGEMM's tests give scales that are contiguous along M and N.
    a, b = ((torch.cat([part.flatten() for part in data.split(ks, 1)]), sf.T.contiguous().T) for data, sf in (a, b))
    d = fp8.poisoned(4, 32, 48, dtype=torch.float32)
    deep_gemm.k_grouped_fp8_gemm_nt_contiguous(
        a, b, d, ks, fp8.ints(ks), d if accumulate else None, recipe=(1, 1, 128), use_psum_layout=False
    )
    parts = [left @ right.T for left, right in zip(a_values.split(ks, 1), b_values.split(ks, 1), strict=True)]
    assert torch.equal(d.double(), torch.stack(parts) + 999 * accumulate)
    for sizes, message in [(None, "ks_cpu is None"), ([200, 56, 128, 128], "4 multiples"), ([128, 0, 0, 0], "a has")]:
        with pytest.raises(ValueError, match=message):
            deep_gemm.k_grouped_fp8_gemm_nt_contiguous(a, b, d, sizes, fp8.ints(ks))


@pytest.mark.parametrize("ks_cpu", [None, [], [256, 0, 128]])
def test_psum_along_k(operands, ks_cpu):
    (a, a_values), (b, b_values) = operands.make(32, 384), operands.make(48, 384)
    for operand, values in ((a, a_values), (b, b_values)):
        zero(operand, values.clone(), (..., [*range(130, 256), *range(263, 384)]))
    d = operands.poisoned(3, 32, 48, dtype=torch.float32)
    call = operands.call("k_grouped_{}_gemm_tn_contiguous")
    call(operands.transposed(a), operands.transposed(b), d, ks_cpu, operands.ints(PSUM), d, use_psum_layout=True)
    parts = [a_values[:, span] @ b_values[:, span].T for span in (slice(130), slice(0), slice(256, 263))]
    assert torch.equal(d.double(), torch.stack(parts) + 999)


def first_rows(kind, device, counts):
    """The first row of one product at several M. Its sums are inexact, so their order shows in the bits."""
    a, b = torch.randn(max(counts), 8192, device=device).bfloat16(), torch.randn(128, 8192, device=device).bfloat16()
    for rows in counts:
        d = torch.empty(rows, 128, device=device)
        if kind == "fp8":
            deep_gemm.fp8_gemm_nt(deep_gemm.per_token_cast_to_fp8(a[:rows]), deep_gemm.per_block_cast_to_fp8(b), d)
        else:
            deep_gemm.bf16_gemm_nt(a[:rows], b, d)
        yield d[0]


@pytest.mark.parametrize("kind", ["fp8", "bf16"])
@pytest.mark.parametrize("switch", ["setter", *SWITCHES])
def test_deterministic_modes_are_batch_invariant(device, monkeypatch, kind, switch):
    assert not deep_gemm.get_deterministic_algorithms()
    if switch == "setter":
        deep_gemm.use_deterministic_algorithms(True)
    else:
        monkeypatch.setenv(switch, "1")
    assert deep_gemm.get_deterministic_algorithms()
    first, *others = first_rows(kind, device, [1, 7, 64, 300, *[8192] * (device == "cuda")])
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize(("value", "invariant"), [("0", False), ("False", False), ("", False), ("True", True)])
def test_other_calls_keep_the_planners_choice(device, monkeypatch, value, invariant):
    monkeypatch.setenv(SWITCHES[1], value)
    a, b = torch.randn(1, 8192, device=device).bfloat16(), torch.randn(128, 8192, device=device).bfloat16()
    d = torch.empty(1, 128, device=device)
    deep_gemm.bf16_gemm_nt(a, b, d)
    assert torch.equal(d, estoc.gemm(a, b.T, out_dtype="f32", batch_invariant=invariant))
    assert not torch.equal(d, estoc.gemm(a, b.T, out_dtype="f32", batch_invariant=not invariant))


def test_compile_mode_runs_nothing(operands):
    (a, a_values), d = operands.make(2, 16, 128), operands.poisoned(2, 16, 16)
    matrix = a[0] if operands.kind == "bf16" else (a[0][0], a[1][0])
    assert deep_gemm.get_compile_mode() == 0
    deep_gemm.set_compile_mode(1)
    operands.call("{}_gemm_nt")(matrix, matrix, d[0])
    operands.call("m_grouped_{}_gemm_nt_contiguous")(matrix, a, d[0], operands.ints([0] * 16))
    operands.call("m_grouped_{}_gemm_nt_masked")(a, a, d, masked_m=operands.ints([16, 16]), expected_m=4)
    assert deep_gemm.get_compile_mode() == 1
    assert torch.equal(d, operands.poisoned(2, 16, 16))
    deep_gemm.set_compile_mode(0)
    operands.call("{}_gemm_nt")(matrix, matrix, d[0])
    assert torch.equal(d[0], (a_values[0] @ a_values[0].T).bfloat16())


def test_overlap_signals_each_block_of_real_rows(fp8):
    (a, a_values), (b, b_values) = fp8.make(3, 130, 128), fp8.make(3, 16, 128, block_rows=128)
    d, masked_m, signal = fp8.poisoned(3, 130, 16), fp8.ints([65, 0, 130]), fp8.ints([0] * 9)
    call = deep_gemm.fp8_m_grouped_gemm_nt_masked
    with pytest.raises(ValueError, match=r"signal is \(8,\) on \S+, but enable_overlap needs a vector of 9"):
        call(a, b, d, masked_m, 64, enable_overlap=True, signal=signal[:8])
    assert torch.equal(d, fp8.poisoned(3, 130, 16))
    block_m, threshold = call(a, b, d, masked_m, 64, enable_overlap=True, max_block_n=160, signal=signal)
    assert (block_m, threshold > 0) == (64, True)
    assert signal.tolist() == [threshold * done for done in (1, 1, 0, 0, 0, 0, 1, 1, 1)]
    assert torch.equal(d[2], (a_values[2] @ b_values[2].T).bfloat16())
    assert call(a, b, d, masked_m, 64) is None


def test_alpha(operands):
    (a, values), d = operands.make(16, 128), operands.poisoned(16, 16, dtype=torch.float32)
    operands.call("{}_gemm_nt")(a, a, d, c=d, alpha=-0.5)
    assert torch.equal(d.double(), 999 - values @ values.T / 2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
@pytest.mark.parametrize("letters", ["nt", "nn", "tn", "tt"])
def test_cublaslt_names(device, letters, dtype):
    a, b = (torch.randint(-3, 4, (rows, 64), device=device).float() for rows in (16, 48))
    d = torch.ones(16, 48, device=device)
    left, right = a if letters[0] == "n" else a.T, b if letters[1] == "t" else b.T
    getattr(deep_gemm, f"cublaslt_gemm_{letters}")(left.contiguous().to(dtype), right.contiguous().to(dtype), d, c=d)
    assert torch.equal(d, a @ b.T + 1)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_symmetric_products(device, batch):
    a = torch.randint(-3, 4, (*batch, 10, 20), device=device).float()
    gram, d = torch.empty(*batch, 10, 10, device=device), torch.empty_like(a)
    deep_gemm.batched_syrk(a, gram)
    deep_gemm.batched_symm(gram, a, d)
    assert torch.equal(d, a @ a.mT @ a)


@pytest.mark.parametrize("expr", ["bhr,hdr->bhd", "bhd,hdr->bhr", "bhd,bhr->hdr", "bmk,bnk->mn"])
def test_einsum(device, expr):
    sizes = dict(zip("bhrdmnk", (5, 3, 32, 16, 8, 24, 40), strict=True))
    a, b, d = (
        torch.randint(-3, 4, [sizes[letter] for letter in letters], device=device).float()
        for letters in expr.replace("->", ",").split(",")
    )
    expected = torch.einsum(expr, a, b) + d
    deep_gemm.einsum(expr, a.bfloat16(), b.bfloat16(), d, c=d)
    assert torch.equal(d, expected)
    with pytest.raises(ValueError, match="expr is 'bhr,hdr->hhd', but it must be a batch of matrix products"):
        deep_gemm.einsum("bhr,hdr->hhd", a, b, d)


@pytest.mark.parametrize(
    ("expr", "orders", "block_rows"),
    [
        ("bhr,hdr->bhd", [(1, 0, 2), (0, 1, 2), (1, 0, 2)], 128),
        ("bhd,hdr->bhr", [(1, 0, 2), (0, 2, 1), (1, 0, 2)], 128),
        ("bhd,bhr->hdr", [(2, 0, 1), (2, 0, 1), (0, 1, 2)], 1),
    ],
)
def test_fp8_einsum(fp8, expr, orders, block_rows):
    (a, a_values), (b, b_values) = fp8.make(3, 5, 256), fp8.make(3, 144, 256, block_rows=block_rows)
    a, b = ([part.permute(order).contiguous() for part in pair] for pair, order in zip((a, b), orders, strict=False))
    expected = torch.einsum(expr, a_values.permute(orders[0]), b_values.permute(orders[1])).bfloat16()
    d = fp8.poisoned(*expected.shape)
    deep_gemm.fp8_einsum(expr, a, b, d, recipe=(1, block_rows, 128), use_128x4_sfd_layout=False)
    assert torch.equal(d, expected)


def test_products_compile_as_one_graph(operands):
    (a, a_values), (b, b_values) = operands.make(400, 128), operands.make(3, 16, 128, block_rows=128)
    zero(a, a_values, [row for row, group in enumerate(IDS) if group < 0])
    d, call = operands.poisoned(400, 16), operands.call("m_grouped_{}_gemm_nt_contiguous")
    torch.compile(lambda *given: call(*given), fullgraph=True, backend="eager")(a, b, d, operands.ints(IDS))
    assert torch.equal(d, by_ids(a_values, b_values, IDS))
