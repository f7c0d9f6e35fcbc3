"""The corners of a file of shapes. test_bench.py has the usual forms."""

from pathlib import Path

import pytest

SAME_SHAPES = {
    "big-endian UTF-16": "\ufeffName,Shape\n\U0001f600,2\u00d71024\u00d78\n\u5c42,3x5x7\n".encode("utf-16-be"),
    "Latin-1": "Couche;M;N;K\nentr\u00e9e;2;1\u00a0024;8\nsortie;3;5;7\n".encode("latin-1"),
    "quotes that never close": b'Name,M,N,K\n"up,2,1024,8\n"down",3,5,7\n',
    "quotes around part of a cell": b'Name,M,N,K\n"up" half,2,1024,8\n"down",3,5,7\n',
    "a stray quote beside a quoted cell": b'Name,M,N,K\n5" tall,2,"1,024",8\n"Big" ones\ndown,3,5,7\n',
    "an empty cell between spaces": b'Name  M\tN K\n""  2\t1024 8\n"q k"  3\t5 7\n',
    "a zero byte in a name": b"Name,M,N,K\nu\0p,2,1024,8\ndown,3,5,7\n",
    "NumPy with no header": b"2.000e+00 1.024e+03 8.000e+00\n3.000e+00 5.000e+00 7.000e+00\n",
    "decimal commas with no header": b"2,0;1.024,0;8,0\n3,0;5,0;7,0\n",
}

CAUSES = {
    "UTF-16 with no byte-order mark": "M,N,K\n1,2,3\n".encode("utf-16-le"),
    "is not from byte 14 on": "M,N,K\n".encode("utf-16") + b"1",
    'line 2: N is "2?0"': b"M,N,K\n1,2\x000,3\n",
    "line 4: K is missing": b'Note,M,N,K\n"two\nlines",1,2,3\n,1,2\n',
    'line 2: M is "99999999999999999999"': b"M,N,K\n99999999999999999999,2,3\n",
    "is over 16 MiB": b"\n" * (2**24 + 1),
}


@pytest.mark.parametrize("form", SAME_SHAPES)
def test_every_row_is_read(estoc, form):
    Path("shapes.csv").write_bytes(SAME_SHAPES[form])
    assert [row["case"] for row in estoc.bench("--shapes shapes.csv --device cpu --no-peers")] == ["2x1024x8", "3x5x7"]


@pytest.mark.parametrize("cause", CAUSES)
def test_a_refusal_names_the_cause(estoc, cause):
    Path("shapes.csv").write_bytes(CAUSES[cause])
    assert cause in estoc.fails("bench --shapes shapes.csv")


def test_the_last_of_200000_rows(estoc):
    Path("many.csv").write_text("M,N,K\n" + "".join(f"{m},8,8\n" for m in range(200_000, 0, -1)))
    rows = estoc.bench("--shapes many.csv --case ^1x8x8$ --device cpu --no-peers")
    assert [row["case"] for row in rows] == ["1x8x8"]
