#!/usr/bin/env python3
"""Turn the CSV of `estoc bench` into Markdown tables, on the standard output, and an SVG chart."""

import argparse
import csv
import math
import os
import sys
from collections import defaultdict
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import geometric_mean, median

PEERS = {"cublaslt": "cuBLASLt", "openblas": "OpenBLAS", "cub": "CUB"}
NOT_SHOWN = ("estoc:", "sweep", "estoc-host", "empty-launch-host")  # Sweeps, and times of the host.
OTHER_FORMATS = {".csv", ".eps", ".gif", ".html", ".jpeg", ".jpg", ".md", ".pdf", ".png", ".svgz", ".tiff", ".webp"}
COLUMNS = {"suite", "case", "provider", "us"}


@dataclass(frozen=True)
class Case:
    name: str
    us: float | None
    peer_us: float | None
    tflops: float | None
    gbps: float | None
    others_us: dict[str, float | None]  # Of variants and yardsticks.

    @property
    def speedup(self) -> float | None:
        return self.peer_us / self.us if self.us and self.peer_us else None


@dataclass(frozen=True)
class Suite:
    name: str
    peer: str | None
    cases: list[Case]

    @property
    def speedups(self) -> list[float]:
        return [case.speedup for case in self.cases if case.speedup]


Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        if missing := COLUMNS - set(reader.fieldnames or ()):
            raise ValueError(f"{path} lacks the columns {', '.join(sorted(missing))} that `estoc bench --csv` writes")
        rows = []
        for row in reader:
            try:
                if None in row or None in row.values():
                    raise ValueError("it has not as many cells as the header")
                if row["us"] == "us":  # The header again, where runs were joined.
                    continue
                for column in ("us", "tflops", "gbps"):
                    if row.get(column) and not 0 < float(row[column]) < math.inf:
                        raise ValueError(f"{column} is {row[column]}, but it must be positive")
            except ValueError as cause:
                raise ValueError(f"{path}, line {reader.line_num}: {cause}") from None
            rows.append(row)
        return rows


def typical(rows: list[Row], provider: str | None, column: str) -> float | None:
    """The median, where a case was run more than once."""
    values = [float(row[column]) for row in rows if row["provider"] == provider and row.get(column)]
    return median(values) if values else None


def others_in(rows: list[Row]) -> list[str]:
    return [name for name in dict.fromkeys(row["provider"] for row in rows) if name != "estoc" and name not in PEERS]


def gather(rows: list[Row]) -> list[Suite]:
    """Cases whose name starts with a type, as in e4m3:1x4096x4096, are kept apart from those of other types."""
    grouped: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        dtype, _, name = row["case"].partition(":")
        suite, name = (f"{row['suite']} ({dtype})", name) if name else (row["suite"], row["case"])
        if not row["provider"].startswith(NOT_SHOWN):
            grouped[suite][name].append(row)
    suites = []
    for suite, by_case in grouped.items():
        peers = {row["provider"] for own in by_case.values() for row in own} & PEERS.keys()
        if len(peers) > 1:
            raise ValueError(f"{suite} has rows of both {' and '.join(sorted(peers))}, so of two devices")
        peer = peers.pop() if peers else None
        cases = [
            Case(
                name,
                typical(own, "estoc", "us"),
                typical(own, peer, "us"),
                typical(own, "estoc", "tflops"),
                typical(own, "estoc", "gbps"),
                {other: typical(own, other, "us") for other in others_in(own)},
            )
            for name, own in by_case.items()
        ]
        suites.append(Suite(suite, PEERS[peer] if peer else None, cases))
    if not suites:
        raise ValueError("there are no rows of the provider estoc")
    return suites


def figure(value: float | None) -> str:
    """At least three significant figures, and never an exponent."""
    return "-" if value is None else f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def ratio(slower_us: float | None, us: float | None) -> str:
    return f"{slower_us / us:.2f}" if slower_us and us else "-"


def beside(case: Case) -> str:
    """Each other provider's time, and estoc's speed-up over it."""
    return "; ".join(f"`{name}` {figure(us)} ({ratio(us, case.us)})" for name, us in case.others_us.items())


def table(suite: Suite) -> str:
    """A suite has only the columns that it fills."""
    columns = {
        "Case": [case.name for case in suite.cases],
        "estoc, us": [figure(case.us) for case in suite.cases],
        "TFLOP/s": [figure(case.tflops) for case in suite.cases],
        "GB/s": [figure(case.gbps) for case in suite.cases],
    }
    if not any(case.tflops for case in suite.cases) and any(case.gbps for case in suite.cases):
        del columns["TFLOP/s"]
    if suite.peer:
        columns[f"{suite.peer}, us"] = [figure(case.peer_us) for case in suite.cases]
        columns["Speed-up"] = [ratio(case.peer_us, case.us) for case in suite.cases]
    rule = "|---|" + "--:|" * (len(columns) - 1)
    mean = "| Geometric mean |" + " |" * (len(columns) - 2)
    if any(case.others_us for case in suite.cases):
        columns["Beside it, us (speed-up)"] = [beside(case) for case in suite.cases]
        rule += "---|"
    heading, *rows = (f"| {' | '.join(cells)} |" for cells in [columns, *zip(*columns.values(), strict=True)])
    if suite.speedups:
        rows.append(f"{mean} **{geometric_mean(suite.speedups):.2f}** |")
    return "\n".join([f"### {suite.name}\n", heading, rule, *rows]) + "\n"


# The chart's geometry, in pixels.
LEAST_LABEL_WIDTH = 130
LETTER_WIDTH = 7
BARS_WIDTH = 230
FIGURE_WIDTH = 40
ROW_HEIGHT = 17
HEADING_HEIGHT = 62
TITLE_HEIGHT = 54
MOST_PANELS_ACROSS = 3

STYLE = """
text { font: 11px system-ui, 'DejaVu Sans', sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 }
.heading { font-size: 13px; font-weight: 600 }
.quiet { fill: #59636e }
.faster { fill: #0969da }
.slower { fill: #d1660f }
"""


def label(x: float, y: float, words: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def panel(suite: Suite, full_scale: float, label_width: int) -> list[str]:
    """Bars start at zero and share one scale, so their lengths compare across panels."""
    level = label_width + BARS_WIDTH / full_scale
    bottom = HEADING_HEIGHT + ROW_HEIGHT * len(suite.cases)
    mean = f"{geometric_mean(suite.speedups):.2f}x {suite.peer}, geometric mean" if suite.speedups else "no peer's time"
    parts = [label(16, 20, suite.name, "heading"), label(16, 36, mean, "quiet")]
    for index, case in enumerate(suite.cases):
        top = HEADING_HEIGHT + ROW_HEIGHT * index
        parts.append(label(label_width - 6, top + 12, case.name, anchor="end"))
        if case.speedup is None:
            why = "failed" if case.us is None else "no peer's time"
            parts.append(label(level + 5, top + 12, why, "quiet"))
            continue
        width = BARS_WIDTH * case.speedup / full_scale
        style = "faster" if round(case.speedup, 2) >= 1 else "slower"
        parts.append(f'<rect x="{label_width}" y="{top + 2}" width="{width:.1f}" height="12" class="{style}"/>')
        parts.append(label(max(label_width + width, level) + 5, top + 12, f"{case.speedup:.2f}"))
    if suite.speedups:
        parts.append(f'<path d="M{level:.1f} {HEADING_HEIGHT - 3}V{bottom + 2}" stroke="#1f2328"/>')
        parts.append(label(level, HEADING_HEIGHT - 7, suite.peer or "", "quiet", "middle"))
    return parts


def chart(suites: list[Suite], title: str) -> str:
    full_scale = max([1.0, *(speedup for suite in suites for speedup in suite.speedups)])
    label_width = max(LEAST_LABEL_WIDTH, *(LETTER_WIDTH * len(case.name) for suite in suites for case in suite.cases))
    panel_width = label_width + BARS_WIDTH + FIGURE_WIDTH
    parts = [
        label(16, 26, title, "title"),
        label(16, 44, "The peer's time over estoc's, in the same run. Longer is faster.", "quiet"),
    ]
    top = TITLE_HEIGHT
    for first in range(0, len(suites), MOST_PANELS_ACROSS):
        across = suites[first : first + MOST_PANELS_ACROSS]
        for column, suite in enumerate(across):
            bars = panel(suite, full_scale, label_width)
            parts += [f'<g transform="translate({column * panel_width} {top})">', *bars, "</g>"]
        top += HEADING_HEIGHT + ROW_HEIGHT * max(len(suite.cases) for suite in across) + 14
    width = panel_width * min(len(suites), MOST_PANELS_ACROSS) + 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{top}" viewBox="0 0 {width} {top}">',
            f"<title>{escape(title)}</title>",
            f"<style>{STYLE}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )


def is_standard_output(path: Path) -> bool:
    return str(path) == "-" or (path.exists() and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno())))


def write_chart(path: Path, svg: str, runs: list[Path]) -> None:
    target = Path("/dev/stdout") if str(path) == "-" else path
    if target.is_file() and any(target.samefile(run) for run in runs):
        raise ValueError(f'--svg is "{path}", but that would overwrite one of the CSV files')
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(f'--svg is "{path}", but the chart is written as .svg')
    if is_standard_output(path):
        sys.stdout.buffer.write(svg.encode())
        return
    # A descriptor is the shell's to empty or not.
    is_descriptor = path.parent == Path("/dev/fd") or path == Path("/dev/stderr")
    with path.open("a" if is_descriptor else "w", encoding="utf-8") as file:
        file.write(svg)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="CSV", help="repeated cases give their median")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="draw the chart in this file, or on -")
    parser.add_argument("--title", default="estoc against its peers", help="such as the hardware's name")
    arguments = parser.parse_args()
    try:
        suites = gather([row for run in arguments.runs for row in read_rows(run)])
        if arguments.svg:
            write_chart(arguments.svg, chart(suites, arguments.title), arguments.runs)
    except (OSError, ValueError, csv.Error) as error:
        print(f"chart.py: {error}", file=sys.stderr)
        return 1
    chart_took_output = arguments.svg and is_standard_output(arguments.svg)
    print("\n".join(map(table, suites)), end="", file=sys.stderr if chart_took_output else sys.stdout)
    return 0


if __name__ == "__main__":
    sys.exit(main())
