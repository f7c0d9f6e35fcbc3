#!/usr/bin/env python3
"""Run clang-tidy on what a build compiles for the host, which includes the kernels that the simulator runs."""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = shutil.which("clang-tidy-14") or "clang-tidy"


def own_files() -> set[Path]:
    """Those that git does not ignore. A build also compiles nanobind's sources, which lie in the project's folder."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return {ROOT / name for name in listing.split("\0")}


def host_commands(build: Path, wanted: list[Path]) -> dict[Path, dict[str, object]]:
    """A command for each of the project's sources under `wanted`, or for a whole unity batch of them.

    Most of the time goes on the standard headers, which a batch reads only once.
    """
    commands: dict[Path, dict[str, object]] = {}
    own = own_files()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiled = Path(entry["file"]).resolve()
        compiler, *options = shlex.split(entry["command"])
        if Path(compiler).name == "nvcc":
            continue
        parts = unbatched(compiled)
        left = [part for part in parts if original(part) in own and any(map(original(part).is_relative_to, wanted))]
        own -= set(map(original, left))
        for source in [compiled] if left == parts else left:
            arguments = [compiler, *clang_options(options), str(source)]
            commands[source] = {"directory": entry["directory"], "file": str(source), "arguments": arguments}
    return commands


def unbatched(source: Path) -> list[Path]:
    """The files of a unity batch, or else the file itself."""
    if source.parent.name != "Unity":
        return [source]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', source.read_text())]


def clang_options(options: list[str]) -> list[str]:
    """Without the source, the options that only GCC knows, or precompiled headers, which hide a missing #include."""
    kept: list[str] = []
    for option in options[: options.index("-o")]:
        if "cmake_pch" in option:
            kept.pop()  # The -include before it.
        elif option == "-fopenmp" or not option.startswith(("-f", "-W", "--param")):
            kept.append(option)
    return kept


def original(source: Path) -> Path:
    """The simulator compiles a file through a generated one that includes it."""
    generated = source.name.endswith((".cu.cpp", ".cpp.cpp"))
    included = re.search(r'#include "(.+\.(?:cu|cpp))"', source.read_text()) if generated else None
    return Path(included[1]).resolve() if included else source


def is_clean(source: Path, database: str) -> bool:
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", "-p", database, str(source)]
    if source.parent.name == "Unity":
        command.append("--checks=-bugprone-suspicious-include")
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        print(run.stdout or run.stderr, end="", flush=True)
    return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="files or folders to check (all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build folder (build)")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    if not (arguments.build / "compile_commands.json").is_file():
        parser.error(f"{arguments.build} has no compile_commands.json: configure it first")
    commands = host_commands(arguments.build, [path.resolve() for path in arguments.paths])
    sources = list(commands)
    if not sources:
        parser.error("the build compiles none of those files for the host")

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(arguments.jobs) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        clean = sum(pool.map(lambda source: is_clean(source, database), sources))
    print(f"clang-tidy: {clean} of {len(sources)} files and batches are clean")
    return 0 if clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
