"""Vertex cuts beside NE, and what a cut saves the SVD. GRAPHBUILDER_DATA names the folder of public data.

usage: python benchmarks/cut.py FOLDER quality [--parts K]... [--methods auto best]
       python benchmarks/cut.py FOLDER large [--edges N] [--mixing SHARE] [--passes N]
       python benchmarks/cut.py FOLDER svd
"""

import argparse
import multiprocessing
import os
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from peers.cut_ne import neighbour_expansion

import graphbuilder_ops
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.stages.partition.routes import partitions
from graphbuilder_ops.stages.partition.stage import partition
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Context

GRAPHS = ["Wiki-Vote", "ca-HepPh", "wikispeedia", "email-Enron", "soc-Slashdot0902", "cnr-2000"]
BLOCK_ROWS = 2_000_000


class Measured(NamedTuple):
    factor: float
    balance: float
    seconds: float
    cpu: float
    """Seconds for a million edges."""
    peak: float
    """Resident bytes for an edge, above what the process had before."""


def public_file(name: str) -> Path:
    return Path(os.environ["GRAPHBUILDER_DATA"]) / "graphs" / f"{name}.tsv.gz"


def save_simple(file: Path, src: np.ndarray, dst: np.ndarray) -> None:
    """Undirected, without loops or repeats, and in random order."""
    keys = np.minimum(src, dst).astype(np.int64) << 32
    keys |= np.maximum(src, dst)
    keys = keys[src != dst]
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    np.random.default_rng(0).shuffle(keys)
    np.save(file, np.ascontiguousarray(keys.view(np.int32).reshape(-1, 2).T))


def public_graph(folder: Path, name: str) -> Path:
    if not (file := folder / f"{name}.npy").exists():
        options = pyarrow.csv.ReadOptions(column_names=["a", "b"]), pyarrow.csv.ParseOptions(delimiter="\t")
        table = pyarrow.csv.read_csv(public_file(name), *options)
        ids = pa.concat_arrays(table["a"].chunks + table["b"].chunks).dictionary_encode().indices.to_numpy()
        save_simple(file, *np.random.default_rng(0).permutation(ids.max() + 1)[ids].reshape(2, -1))
    return file


def community_graph(folder: Path, edges: int, mixing: float) -> Path:
    """Power-law degrees, and communities of 1,000 vertices that `mixing` of the edges ignore."""
    if not (file := folder / f"communities-{edges}-{mixing}.npy").exists():
        random, vertices = np.random.default_rng(0), edges // 10
        names, ends, count = random.permutation(vertices), np.empty((2, edges), np.int32), vertices // 1000
        for start in range(0, edges, BLOCK_ROWS):
            rows = min(BLOCK_ROWS, edges - start)
            src, dst = ((vertices * random.random(rows) ** power).astype(np.int64) for power in (1.5, 2.5))
            dst = np.where(random.random(rows) < mixing, dst, dst // count * count + src % count)
            ends[:, start : start + rows] = names[src], names[dst]
        save_simple(file, *ends)
    return file


def kilobytes(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def prepared(folder: Path, edges: np.ndarray, parts: int, settings: dict):
    """A function that cuts the edges, and one that reads its answer."""
    if settings["method"] == "NE":
        return lambda: neighbour_expansion(*edges, parts, settings.get("seed", 0)), lambda assigned: assigned
    scratch = Scratch(Location(str(folder.resolve() / "scratch")), 64 << 20)
    spec = {"as": "edges", "sources": {"input": "unread.csv"}, "partition": {"parts": parts, **settings}}
    context = Context(EmbeddedEngine(), scratch, spec=graphbuilder_ops.load_spec(spec))
    shares = np.array_split(edges, -(-edges.shape[1] // BLOCK_ROWS), axis=1)
    draft = Draft.model_construct(
        vertices=[Block(columns={}, type="", rows=edges.max() + 1, bytes=0)],
        edges=[Block.store(scratch, pa.table({"src": src, "dst": dst}), "") for src, dst in shares],
    )
    return lambda: partition(context, context.spec, draft), lambda draft: np.concatenate(
        list(map(partitions, draft.edges))
    )


def run(file: Path, parts: int, settings: dict) -> Measured:
    edges = np.load(file)
    prepared(file.parent, np.ascontiguousarray(edges[:, :2000] % 500), parts, settings)[0]()  # loads the kernels
    cut, read = prepared(file.parent, edges, parts, settings)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, started, cpu = kilobytes("VmRSS"), time.perf_counter(), time.process_time()
    answer = cut()
    seconds, cpu, peak = time.perf_counter() - started, time.process_time() - cpu, kilobytes("VmHWM") - before
    assigned, count = read(answer), edges.shape[1]
    Location(str(file.parent.resolve() / "scratch")).delete()
    held = np.zeros((edges.max() + 1, parts), bool)
    held[edges[0], assigned] = held[edges[1], assigned] = True
    factor, balance = held.sum() / held.any(axis=1).sum(), np.bincount(assigned).max() * parts / count
    return Measured(factor, balance, seconds, cpu / count * 1e6, peak * 1024 / count)


def measure(file: Path, parts: int, **settings) -> Measured:
    """In a process of its own, so that no memory is left from the last."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(run, (file, parts, settings))


def task_limits(file: Path, share: int) -> dict[str, int]:
    edges = np.load(file, "r")
    return {"max_task_edges": edges.shape[1] // share, "max_task_vertices": int(edges.max() + 1) // share}


def quality(folder: Path, all_parts: list[int], methods: list[str]) -> None:
    files = [public_graph(folder, name) for name in GRAPHS]
    for method in ("NE", "auto"):  # so that the processes below inherit the kernels
        run(files[0], 32, {"method": method})
    print("parts, method, share a task, the factor on", *GRAPHS)
    for parts in all_parts:
        for method, share in (("NE", 1), ("auto", 1), ("best", 1), ("auto", 16), ("best", 16)):
            if (share > 1 and parts != 32) or method not in ("NE", *methods):
                continue
            limits = (task_limits(it, share) if share > 1 else {} for it in files)
            if method == "NE":  # its seeds matter on a web graph, so it gets the best of several
                peer = found = [min(measure(it, parts, method="NE", seed=n) for n in range(5)) for it in files]
            else:
                found = [measure(it, parts, method=method, **limit) for it, limit in zip(files, limits, strict=True)]
            ratios = [own.factor / other.factor for own, other in zip(found, peer, strict=True)]
            print(
                f"{parts} {method:<4} 1/{share:<2}",
                *(f"{it.factor:.3f}" for it in found),
                f"| to NE {statistics.geometric_mean(ratios):.3f}, at worst {max(ratios):.3f}",
                f"| balance {max(it.balance for it in found):.3f} | CPU s a million",
                *(f"{it.cpu:.2f}" for it in found),
                "| bytes an edge",
                *(f"{it.peak:.0f}" for it in found),
                flush=True,
            )


def large(folder: Path, edges: int, mixing: float, passes: int, methods: list[str]) -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        file = pool.apply(community_graph, (folder, edges, mixing))
    print(f"{np.load(file, 'r').shape[1]:,} edges in 32 parts")
    for method in methods:
        found = measure(file, 32, method=method, passes=passes if method == "best" else None)
        print(f"{method:<9}", *(f"{name} {value:.3f}" for name, value in found._asdict().items()), flush=True)


def svd(folder: Path, all_parts: list[int]) -> None:
    spec = {"as": "edges", "sources": {"input": str(public_file("cnr-2000"))}}
    for parts in all_parts:
        for method in ("random", "grid", "best"):
            out = folder / f"svd-{method}-{parts}"
            graph = graphbuilder_ops.build(spec | {"partition": {"parts": parts, "method": method}}, out=out)
            graphbuilder_ops.svd(graph, rank=20, layout="cut", warm=False, seed=time.time_ns() % 2**31)
            result = graph.require_result("svd").manifest
            passes, moved = result.summary["passes"], result.summary["bytes_read"] + result.summary["bytes_written"]
            print(
                f"{parts} {method:<6} factor {graph.manifest.partition.replication_factor:.2f}, {passes} passes; "
                f"for each, {moved / passes / 1e6:.0f} MB read and written, {result.seconds / passes * 1000:.0f} ms",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["quality", "large", "svd"])
    parser.add_argument("--parts", type=int, action="append")
    parser.add_argument("--edges", type=int, default=100_000_000)
    parser.add_argument("--mixing", type=float, default=0.2)
    parser.add_argument("--passes", type=int, default=20, help="for best on the large graph")
    parser.add_argument("--methods", nargs="+", default=["grid", "oblivious", "auto", "best", "NE"])
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.what == "quality":
        quality(options.folder, options.parts or [32, 8], options.methods)
    elif options.what == "large":
        large(options.folder, options.edges, options.mixing, options.passes, options.methods)
    else:
        svd(options.folder, options.parts or [32])


if __name__ == "__main__":
    main()
