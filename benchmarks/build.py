"""A string-keyed edge list to a partitioned graph, beside DuckDB, Polars and Spark SQL.

Whole processes are timed.

usage: python benchmarks/build.py FOLDER [--edges N] [--hub N] [--runs N] [--method M]... [--spark] [--against PYTHON]
"""

import argparse
import sys
from pathlib import Path

import make_edges
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import GRAPHBUILDER, HERE, describe_disk, measure_disk, side_by_side

import graphbuilder_ops

SETTINGS = ["transform.self_loops=drop", "transform.duplicates=merge", "partition.parts=32"]
PEERS = {"DuckDB": "duckdb", "Polars": "polars"}


def write_input(folder: Path, edges: int, hub: int) -> None:
    """`hub` of the edges touch one vertex, half in each direction, and no two of those are the same."""
    make_edges.main(folder, edges - hub, seed=0)
    for start in range(0, hub, make_edges.ROWS_PER_FILE):
        numbers = np.arange(start, min(hub, start + make_edges.ROWS_PER_FILE))
        others = pc.binary_join_element_wise(
            "https://example.org/page/", pa.array(numbers // 2 * 7919 + 10**9).cast("str"), ""
        )
        leaves = pa.array(numbers % 2 == 0)
        table = pa.table({"src": pc.if_else(leaves, "hub", others), "dst": pc.if_else(leaves, others, "hub")})
        pq.write_table(table, folder / f"hub-{start:010}.parquet", row_group_size=500_000)


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*.parquet")) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--hub", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--method", action="append", help="grid and auto by default")
    parser.add_argument("--spark", action="store_true", help="also time Spark SQL and --engine spark")
    parser.add_argument("--alone", action="store_true", help="time no peer")
    parser.add_argument("--against", type=Path, help="also time the GraphBuilder that this Python has")
    options = parser.parse_args()
    source, graph = options.folder / f"edges-{options.edges}-{options.hub}", options.folder / "graph"
    if not source.exists():
        write_input(source, options.edges, options.hub)
    build = ["build", source, "--as", "edges", "--out", graph, *(f"--set={setting}" for setting in SETTINGS)]
    builds = {method: [*build, f"--set=partition.method={method}"] for method in options.method or ["grid", "auto"]}
    ours = {method: [*GRAPHBUILDER, *arguments] for method, arguments in builds.items()}
    for method, command in ours.items():  # this also compiles the kernels
        print(f"{method}: {describe_disk(measure_disk(command, graph)[1], graph, options.edges)}", flush=True)
    if options.spark:
        ours |= {f"{method} on Spark": [*command, "--engine", "spark"] for method, command in ours.items()}
    commands = {}
    if options.against:
        other = [options.against, "-P", "-m", "graphbuilder_ops"]
        commands |= {f"{method}, the other's": ([*other, *arguments], graph) for method, arguments in builds.items()}
    commands |= {name: (command, graph) for name, command in ours.items()}
    peers = {} if options.alone else PEERS | ({"Spark SQL": "spark_sql"} if options.spark else {})
    for peer, script in peers.items():
        out = options.folder / script
        commands[peer] = ([sys.executable, HERE / f"peers/build_{script}.py", source, out], out)
    times = {name: result.seconds for name, result in side_by_side(commands, options.runs).items()}
    for name in ours if peers else ():
        print(f"{name} is " + ", ".join(f"{times[peer] / times[name]:.2f}x as fast as {peer}" for peer in peers))
    built = graphbuilder_ops.open_graph(graph)
    statistics = built.manifest.statistics
    print(f"{statistics.edges:,} edges, greatest degree {statistics.max_degree:,}")
    print(f"edge files: {megabytes(Path(built.folder.path) / 'edges'):.1f} MB")
    for peer in PEERS.keys() & peers:
        edges = options.folder / PEERS[peer] / "edges"
        assert statistics.edges == sum(pq.read_metadata(file).num_rows for file in edges.glob("*/*.parquet"))
        print(f"{peer}'s: {megabytes(edges):.1f} MB")


if __name__ == "__main__":
    main()
