"""`estoc bench`, `estoc device` and `estoc kernels`. No test here depends on how long anything takes."""

import os
from pathlib import Path

import pytest


def test_each_case_gets_a_row_for_estoc_and_for_the_peer(estoc, device):
    rows = estoc.bench(f"--shape 8x256x384 --shape 1x128x128 --dtype f32,bf16,fp8 --constant-b --device {device}")
    ours = [row for row in rows if row["provider"] == "estoc"]
    assert [(row["suite"], row["case"]) for row in ours] == [
        (f"shapes-{dtype}", case) for dtype in ("f32", "bf16", "e4m3") for case in ("8x256x384", "1x128x128")
    ]
    assert float(ours[0]["tflops"]) == pytest.approx(2 * 8 * 256 * 384 / float(ours[0]["us"]) / 1e6, rel=1e-4)
    assert float(ours[0]["gbps"]) == pytest.approx(4 * (8 * 640 + 256 * 384) / float(ours[0]["us"]) / 1e3, rel=1e-4)
    assert sum(row["provider"] == "estoc-constant-b" for row in rows) == len(ours)
    peers = [row for row in rows if row["provider"] in ("openblas", "cublaslt")]
    if not peers:
        pytest.skip("the peer is not installed")
    assert [bool(row["us"]) for row in peers] == [True] * 5 + [device == "cpu"]
    assert all(row["us"] or row["note"] for row in rows)


def test_the_other_types_of_factor(estoc, device):
    rows = estoc.bench(f"--shape 8x64x128 --dtype tf32,f64,s8,uint8 --no-peers --device {device}")
    assert [row["suite"] for row in rows if row["us"]] == ["shapes-tf32", "shapes-f64", "shapes-s8", "shapes-u8"]


def test_a_shape_may_give_its_type_batches_and_order(estoc, device):
    shapes = "bf16:7x5x6x40:tn 5x6x40:TT 3x5x6x40 e4m3:2x8x16x256:nn"
    rows = estoc.bench(f"--shape {shapes} --dtype f64 --no-peers --device {device}")
    assert [(row["suite"], row["case"]) for row in rows if row["us"]] == [
        ("shapes-bf16", "bf16:7x5x6x40:tn"),
        ("shapes-f64", "f64:5x6x40:tt"),
        ("shapes-f64", "3x5x6x40"),
        ("shapes-e4m3", "e4m3:2x8x16x256:nn"),
    ]
    for shape, cause in [("f32:4x4x4:nx", "nn, nt, tn or tt"), ("f31:4x4x4", '"f31"'), ("0x4x4x4", "one batch")]:
        assert cause in estoc.run(f"bench --shape {shape}", 2).stderr


@pytest.mark.parametrize(
    ("name", "activation_bytes", "weight_bits"),
    [
        ("u4", 2, 4 + 24 / 128),
        ("nvfp4", 2, 4.5),
        ("s4a8", 1, 4 + 16 / 128),
        ("sparse-bf16", 2, 9),
        ("sparse-e4m3", 1, 5),
    ],
)
def test_a_format_counts_the_real_size_of_its_weights(estoc, device, name, activation_bytes, weight_bits):
    [row] = estoc.bench(f"--shape {name.upper()}:2x128x1024 --no-peers --device {device}")
    assert (row["suite"], row["case"]) == (f"shapes-{name}", f"{name}:2x128x1024")
    expected = 2 * 1024 * activation_bytes + 128 * 1024 * weight_bits / 8 + 2 * 128 * 2
    assert float(row["gbps"]) * float(row["us"]) * 1e3 == pytest.approx(expected, rel=0.01)


def test_an_expert_layer_counts_only_its_busy_experts(estoc, device):
    [row] = estoc.bench(f"--shape E4M3:2x8x2x256x128:3 --device {device}")
    assert (row["suite"], row["case"], row["provider"]) == ("shapes-fp8", "fp8:2x8x2x256x128:3", "estoc")
    assert float(row["gbps"]) * float(row["us"]) * 1e3 == pytest.approx(3 * 3 * 256 * 128 + 2 * 2 * 256 * 2, rel=0.01)
    assert float(row["tflops"]) * float(row["us"]) * 1e6 == pytest.approx(4 * 6 * 256 * 128, rel=0.01)


def test_a_dense_peer_says_so_and_has_its_own_bytes(estoc, device):
    _, *peers = estoc.bench(f"--shape u4:8x128x256 --device {device}")
    if not peers:
        pytest.skip("the peer is not installed")
    [peer] = peers
    name, size = ("openblas-dense-f32", 4) if device == "cpu" else ("cublaslt-dense-bf16", 2)
    assert peer["provider"] == name
    assert float(peer["gbps"]) * float(peer["us"]) * 1e3 == pytest.approx(size * (8 * 384 + 128 * 256), rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("u4:4x4x5", "K must be even"),
        ("sparse-f16:4x4x6", "a multiple of 4"),
        ("u4:4x4x4:nn", "takes no order"),
        ("u3:4x4x4", "the formats are u4"),
        ("bf16:4x8x2x16x16", "an expert layer is [TYPE:]TxExkxHxI:U"),
        ("bf16:2x8x2x16x16:5", "must be from 2 to 4"),
        ("bf16:2x1x2x16x16:1", "E must be from k to 8192"),
        ("bf16:0x8x2x16x16:2", "must be from 1 to"),
        ("f64:2x8x2x16x16:2", "f32, f16, bf16, fp8 or a format"),
        ("u4:2x8x2x16x15:2", "K must be even"),
    ],
)
def test_a_shape_that_a_format_cannot_take(estoc, shape, cause):
    assert cause in estoc.fails(f"bench --shape {shape}", 2)


def test_an_fp8_layer_quantises_in_the_call(estoc, device):
    rows = estoc.bench(f"--suite fp8-layer --case ^1x576x --kernel quantize-first --no-peers --device {device}")
    assert [rows[index]["provider"] for index in (0, 1, -1)] == ["estoc", "estoc-prequantized", "kernel-between"]
    assert rows[2]["kernel"].endswith("/quantize-first")


def test_random_shapes_may_come_from_a_regime(estoc, device):
    rows = estoc.bench(f"--random 2 --regime small --seed 3 --dtype f16 --no-peers --device {device}")
    assert [(row["suite"], row["case"][:4]) for row in rows if row["us"]] == [("random-small", "f16:")] * 2
    assert "long-k" in estoc.run("bench --random 1 --regime short", 2).stderr
    assert "--random" in estoc.run("bench --regime all", 2).stderr


def test_the_kernel_between_calls_has_a_row_of_its_own(estoc, device):
    rows = estoc.bench(f"--suite fp8-decode-between --case ^1x576x --all-kernels --no-peers --device {device}")
    assert (rows[0]["provider"], rows[-1]["provider"]) == ("estoc", "kernel-between")
    assert rows[1]["provider"] == f"estoc:{rows[0]['kernel']}"


def test_a_quantiser_s_bytes_are_those_read_and_written(estoc, device):
    [row] = estoc.bench(f"--suite quantize --case :64x7168: --device {device}")
    assert float(row["gbps"]) == pytest.approx(64 * (3 * 7168 + 4 * 56) / float(row["us"]) / 1e3, rel=1e-4)


def test_a_peer_that_does_not_load_is_reported(estoc):
    output = estoc("bench --shape 8x8x8 --device cpu --samples 1", env=os.environ | {"ESTOC_OPENBLAS": "./absent.so"})
    assert 'no peer: ESTOC_OPENBLAS is "./absent.so"' in output
    assert "1 of estoc's results verified" in output


def test_a_sweep_times_the_candidates_but_no_reference(estoc, device):
    shape = f"--shape 16x256x512 --dtype bf16 --no-peers --device {device}"
    ours, *swept = estoc.bench(f"{shape} --all-kernels")
    assert ours["kernel"] == swept[0]["kernel"]
    assert all(row["provider"] == f"estoc:{row['kernel']}" and row["us"] for row in swept)
    assert not any("reference" in row["kernel"] for row in swept)
    assert {row["estimated_us"] for row in estoc.bench(f"{shape} --all-kernels --within 1")} == {ours["estimated_us"]}
    last = swept[-1]["kernel"]
    assert [row["kernel"] for row in estoc.bench(f"{shape} --kernel ^{last}$")[1:]] == [last]
    assert "no candidates" in estoc.bench(f"{shape} --kernel nothing")[1]["note"]


def test_a_case_that_cannot_be_set_up_does_not_stop_the_others(estoc):
    output = estoc.run("bench --shape 1000000x1000000x1000000,8x8x8 --device cpu --samples 1 --no-peers", 1).stdout
    assert "do not fit" in output
    assert "1 of estoc's results verified" in output


def test_host_time(estoc, device):
    if device == "cpu":
        assert "would run on the CPU" in estoc.fails("bench --host-time --device cpu")
    else:
        timed = {row["provider"] for row in estoc.bench("--host-time --shape 16x256x512") if row["us"]}
        assert timed == {"empty-launch-host", "estoc-host", "estoc-host-rotating", "estoc-host-plan"}


def test_a_csv_that_cannot_be_written_fails_at_once(estoc):
    assert "no/rows.csv" in estoc.fails("bench --csv no/rows.csv")


SAME_SHAPES = {
    "plain": b"M,N,K\n2,1024,8\n3,5,7\n",
    "Windows": b"\xef\xbb\xbfm;n;k\r\n2;1024;8\r\n3;5;7",
    "old Mac": b"M,N,K\r2,1024,8\r3,5,7\r",
    "UTF-16": "M\tN\tK\r\n2\t1\u00a0024\t8\r\n3\t5\t7\r\n".encode("utf-16"),
    "titles": b"sep=;\nShapes of my model;;\n\n;;\nM;N;K\nAttention;;\n2;1024;8\n\n# later\nM;N;K\n3;5;7\n;;\n",
    "reordered": b'Layer, K ,"N (outputs)",m,Note\n"q, k ""and"" v",8,"1,024",2,"two\nlines"\n5" tall,7,5.0,3\n',
    "decimal commas": b"M;N;K\n2,0;1.024;8,00\n3;5;7\n",
    "one column": "Name,Shape\nup,2x1024x8\ndown,3 \u00d7 5 \u00d7 7\n".encode(),
    "NumPy": b"# M,N,K\n2.000000e+00,1.024000e+03,8E+00\n3,5,7\n",
    "totals": b"Name,M,N,K\n#1,2,1024,8\n#2,3,5,7\n#old,9,9,9\nTotal,5,1029,15\n",
    "Markdown": b"```\n| M | N | K |\n|---|--:|---|\n| 2 | 1024 | 8 |\n| 3 | 5 | 7 |\n```\n",
    "no header": b"2,1024,8\n3,5,7\n",
    "aligned": b"M    N  K\n2 1024  8\n3    5  7\n",
}


@pytest.mark.parametrize("form", SAME_SHAPES)
def test_shapes_as_people_save_them(estoc, form):
    Path("shapes.csv").write_bytes(SAME_SHAPES[form])
    assert [row["case"] for row in estoc.bench("--shapes shapes.csv --device cpu --no-peers")] == ["2x1024x8", "3x5x7"]


def test_a_row_s_type_overrides_the_option(estoc):
    Path("shapes.csv").write_text("M,N,K,DType\n1,2,3,BF16\n4,5,6,\n")
    rows = estoc.bench("--shapes shapes.csv --dtype f16 --device cpu --no-peers")
    assert [(row["suite"], row["case"]) for row in rows] == [("shapes-bf16", "1x2x3"), ("shapes-f16", "4x5x6")]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("\n\n", "is empty"),
        ("M,N,K\n", "no shapes below it"),
        ("\nM,N,depth\n1,2,3\n", 'line 2: neither "M,N,depth"'),
        ("M,N,K,n\n1,2,3,4\n", "line 1: two columns have the same heading"),
        ("M,N,K\n1,2,3\n\n1,2\n", "line 4: K is missing"),
        ("M,N,K\n1,4,096,3\n", "line 2: it has 4 cells"),
        ("M,N,K\n1,2;3\n", 'line 2: N is "2;3"'),
        ("M;N;K\n1;4.000;3\n", 'line 2: N is "4.000", which may be 4 or 4000'),
        ("M,N,K\n1.5,2,3\n", 'line 2: M is "1.5"'),
        ("M,N,K\n1,1.64E+04,3\n", 'line 2: N is "1.64E+04", which may have been rounded'),
        ("M,N,K\n#REF!,2,3\n", 'line 2: M is "#REF!"'),
        ("M,N,K\n1.25e+01,2,3\n", 'line 2: M is "1.25e+01"'),
        ("M,N,K\n-1,2,3\n", 'line 2: M is "-1"'),
        ("M,N,K\n0,2,3\n", "line 2: the shape is 0x2x3"),
        ("M,N,K,dtype\n1,2,3,int4\n", 'line 2: dtype is "int4"'),
        ("shape\n1x2\n", 'line 2: shape is "1x2"'),
        ("PK\x03\x04", "save the sheet as CSV"),
    ],
)
def test_bad_shapes_name_the_line_and_the_cause(estoc, contents, cause):
    Path("shapes.csv").write_text(contents)
    assert cause in estoc.fails("tune --shapes shapes.csv")


def test_device(estoc, device):
    facts = ["vector unit", "L2 cache"] if device == "cpu" else ["cuda:0", "shared memory", "of 16 blocks"]
    output = estoc("device")
    assert all(fact in output for fact in facts)


def test_kernels(estoc):
    assert {"reference_gemm_cpu", "reference_quantize_cpu"} <= set(estoc("kernels").split())
    for operation in ("quantize", "dequantize", "reduce"):
        assert {line.split()[1] for line in estoc(f"kernels ^{operation.upper()}$").splitlines()} == {operation}
    assert "matches none" in estoc.fails("kernels nothing-like-it")


def test_openblas_is_moved_to_its_best_kernels_or_left_out(estoc, stand_in):
    words, environment = "bench --shape 8x8x8 --device cpu --samples 1", os.environ | {"ESTOC_OPENBLAS": stand_in}
    output = estoc(words, env=environment)
    core = "SkylakeX" if ", avx512," in output else "Haswell" if ", avx2," in output else "Prescott"
    assert f"peer: OpenBLAS stand-in, its {core} kernels" in output
    withheld = "no peer: OpenBLAS keeps to its Prescott kernels" in estoc(words, env=environment | {"FIXED_CORE": "1"})
    assert withheld == (core != "Prescott")
