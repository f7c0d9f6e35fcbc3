"""The command line of release 0.1.0, which scripts rely on. It may grow, but nothing listed here may change."""

import re

import pytest

HARDWARE = ["--device cpu", "--device cuda", "--device cuda:1", "--threads 2"]
SELECTION = [
    *HARDWARE,
    "--suite quick cpu",
    "--suite quick,cpu",
    "--shape 1x2x3 4x5x6",
    "--shapes a.csv b.csv",
    "--random 2",
    "--random 2 --seed 1",
    "--dtype f32 bf16",
    "--case x",
    "--kernel x",
    "--within 1.5",
    "--samples 2",
    "--csv rows.csv",
]

# Each subcommand with its required arguments, and the words that may follow them.
GRAMMAR = {
    "gemm a.npy b.npy -o d.npy": [
        *HARDWARE,
        "--transpose-a",
        "--transpose-b",
        "--quantize e4m3",
        "--out-dtype f32",
        "--math tf32",
        "--verify",
        "--block-a 1x128",
        "--block-b 128x128",
        "--kernel x",
        "--tuning x",
    ],
    "gemm a.npy b.npy --output d.npy": [],
    "bench": [*SELECTION, "--all-kernels", "--constant-b", "--tuning x", "--no-peers", "--host-time"],
    "tune": [*SELECTION, "-o x", "--output x"],
    "kernels": ["gemm"],
    "layout 8:1": ["--svg x.svg", "--threads 8:1", "--element-bits 16", "--vector 4"],
    "device": [],
}

SUITES = [
    "quick",
    "fp8-decode",
    "fp8-prefill",
    "bf16",
    "coverage",
    "moe-contiguous",
    "moe-masked",
    "moe-skewed",
    "quantize",
    "reduce",
    "reduce-more",
    "cpu",
    "cpu-reduce",
]

CSV_COLUMNS = ["suite", "case", "provider", "us", "tflops", "gbps", "kernel", "estimated_us", "note"]


@pytest.mark.parametrize("line", [f"{start} {rest}".strip() for start in GRAMMAR for rest in ["", *GRAMMAR[start]]])
def test_the_parser_takes_every_word(estoc, line):
    # The unknown flag stops the command before it runs, and the message lists every word that was left over. A flag
    # that is gone, or has lost its value, adds to that list. One that has gained a value swallows the unknown flag.
    assert re.search(r"not expected: --unknown\n", estoc.fails(f"{line} --unknown", status=2))


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_help(estoc, flag):
    for subcommand in {start.split()[0] for start in GRAMMAR}:
        assert subcommand in estoc(flag).split()
        assert f"estoc {subcommand}" in estoc(f"{subcommand} {flag}")


def test_version(estoc):
    assert re.fullmatch(r"estoc \d+\.\d+\.\d+\S*\n", estoc("--version"))


@pytest.mark.parametrize("suite", SUITES)
def test_suite_names(estoc, suite):
    assert "matches no case" in estoc.fails(f"bench --suite {suite} --device cpu --case ^$", status=2)


def test_new_csv_columns_come_last(estoc):
    [row] = estoc.bench("--shape 1x2x3 --device cpu --no-peers")
    assert list(row)[: len(CSV_COLUMNS)] == CSV_COLUMNS
