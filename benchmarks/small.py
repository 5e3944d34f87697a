"""What a build costs apart from its rows: its start, and each input file. Whole processes are timed.

usage: python benchmarks/small.py FOLDER [--files N] [--runs N]
"""

import argparse
import shutil
import sys
from pathlib import Path

from measure import GRAPHBUILDER, measure, side_by_side

import graphbuilder_ops


def write_file(folder: Path, number: int) -> None:
    rows = "".join(f"u{number + row},u{number * 7919 % 50_000 + row}\n" for row in range(2))
    (folder / f"part-{number:06}.csv").write_text(f"src,dst\n{rows}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    source, graph = options.folder / "small-files", options.folder / "small-graph"
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir(parents=True)
    write_file(source, 0)
    build = [*GRAPHBUILDER, "build", source, "--as", "edges", "--out", graph]
    measure(build, graph, settle=0)  # compiles the kernels
    imports = [sys.executable, "-c", "import pyarrow.parquet, numba"]
    ours, theirs = side_by_side({"a tiny build": (build, graph), "imports": (imports, None)}, options.runs, 0).values()
    print(f"a tiny build takes {ours.seconds / theirs.seconds:.2f}x as long as importing pyarrow.parquet and Numba")
    for number in range(1, options.files):
        write_file(source, number)
    full = measure(build, graph, settle=0)
    write_file(source, options.files)
    added = measure(build, settle=0)
    assert graphbuilder_ops.open_graph(graph).manifest.statistics.edges == 2 * (options.files + 1)
    print(f"{options.files:,} two-row files: {full.cpu_seconds:.1f} CPU s; adding one: {added.cpu_seconds:.1f} CPU s")


if __name__ == "__main__":
    main()
