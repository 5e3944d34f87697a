"""A build with 1% new input, beside a build of the same input from nothing. Whole processes are timed.

usage: python benchmarks/incremental.py FOLDER table [--edges N]
       python benchmarks/incremental.py FOLDER wiki --sample DUMP.bz2 [--megabytes N] [--kind KIND]
"""

import argparse
import bz2
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import make_dump
import make_edges
import numpy as np
from measure import GRAPHBUILDER, measure

import graphbuilder_ops

FILES = 100


def write_table(folder: Path, edges: int) -> None:
    make_edges.write(folder, make_edges.communities, edges * (FILES + 1) // FILES, edges // 10, edges // FILES)


def write_wiki(folder: Path, sample: Path, megabytes: int) -> None:
    head, *pages = make_dump.pages(sample, megabytes)
    folder.mkdir(parents=True)

    def write(number: int) -> None:
        own = pages[len(pages) * number // (FILES + 1) : len(pages) * (number + 1) // (FILES + 1)]
        (folder / f"part-{number:04}.xml.bz2").write_bytes(bz2.compress(f"{head}{''.join(own)}</mediawiki>\n".encode()))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(FILES + 1)))


def placed_edges(graph: graphbuilder_ops.Graph) -> np.ndarray:
    """A number for each edge's endpoints and partition."""
    uids, edges = graph.vertices()["uid"].to_numpy(), graph.edges().select(["src", "dst", "partition"])
    src, dst, part = (column.to_numpy() for column in edges.columns)
    return np.sort((uids[src] << 26 | uids[dst]) << 12 | part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("input", choices=["table", "wiki"])
    parser.add_argument("--edges", type=int, default=50_000_000)
    parser.add_argument("--sample", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--kind", default="wiki-links")
    parser.add_argument("--step", choices=["prepare", "time", "check"], help="do only this; all three by default")
    options = parser.parse_args()
    is_table = options.input == "table"
    source, nightly, fresh = (options.folder / f"{options.input}-{name}" for name in ("input", "nightly", "fresh"))
    build = [*GRAPHBUILDER, "build", "--as", "edges" if is_table else options.kind]
    if not source.exists():
        write_table(source, options.edges) if is_table else write_wiki(source, options.sample, options.megabytes)
    files = sorted(source.iterdir())
    if options.step in (None, "prepare"):
        measure([*build, *files[:-1], "--out", nightly], nightly)
        shutil.rmtree(fresh, ignore_errors=True)
    if options.step in (None, "time"):
        own, full = (measure([*build, *files, "--out", out]) for out in (nightly, fresh))
        print(
            f"incremental {own.seconds:.1f} s, {own.peak_mb:.0f} MB; full {full.seconds:.1f} s, {full.peak_mb:.0f} MB"
        )
        print(f"{full.seconds / own.seconds:.1f}x as fast")
    if options.step in (None, "check"):
        before, after, anew = map(graphbuilder_ops.open_graph, (f"{nightly}@1", nightly, fresh))
        for name, graph in (("incremental", after), ("full", anew)):
            print(name, {stage: round(report.seconds, 1) for stage, report in graph.manifest.stages.items()})
        old, new = placed_edges(before), placed_edges(after)
        stayed = np.count_nonzero(new[np.searchsorted(new, old).clip(max=len(new) - 1)] == old)
        factors = [graph.manifest.partition.replication_factor for graph in (after, anew)]
        print(f"{stayed / len(old):.2%} of the {len(old):,} old edges stayed in their partitions")
        print(f"replication factor {factors[0]:.4f}, and {factors[1]:.4f} when cut anew")
        assert after.vertices().drop_columns("uid").equals(anew.vertices().drop_columns("uid"))
        assert after.manifest.statistics == anew.manifest.statistics


if __name__ == "__main__":
    main()
