"""A string-keyed edge list to a partitioned graph, beside DuckDB and Spark SQL. Whole processes are timed.

usage: python benchmarks/build.py FOLDER [--edges N] [--hub N] [--runs N] [--spark]
"""

import argparse
import sys
from pathlib import Path

import make_edges
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops

SETTINGS = ["transform.self_loops=drop", "transform.duplicates=merge", "partition.parts=32"]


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
    parser.add_argument("--method", default="grid")
    parser.add_argument("--spark", action="store_true", help="also time Spark SQL and --engine spark")
    parser.add_argument("--alone", action="store_true", help="time no peer")
    options = parser.parse_args()
    source = options.folder / f"edges-{options.edges}-{options.hub}"
    graph, duckdb, spark = (options.folder / name for name in ("graph", "duckdb", "spark"))
    if not source.exists():
        write_input(source, options.edges, options.hub)
    ours = [*GRAPHBUILDER, "build", source, "--as", "edges", "--out", graph]
    ours += [f"--set={setting}" for setting in [*SETTINGS, f"partition.method={options.method}"]]
    demo = [*GRAPHBUILDER, "demo", "--out", graph]
    measure(demo, graph)  # compiles the kernels
    commands = {"demo": (demo, graph), "graphbuilder": (ours, graph)}
    if options.spark:
        commands["graphbuilder on Spark"] = ([*ours, "--engine", "spark"], graph)
        commands["Spark SQL"] = ([sys.executable, HERE / "peers/build_spark_sql.py", source, spark], spark)
    if not options.alone:
        commands["DuckDB"] = ([sys.executable, HERE / "peers/build_duckdb.py", source, duckdb], duckdb)
    times = {name: result.seconds for name, result in side_by_side(commands, options.runs).items()}
    for peer, own in (
        ("DuckDB", "graphbuilder"),
        ("Spark SQL", "graphbuilder"),
        ("Spark SQL", "graphbuilder on Spark"),
    ):
        if peer in times:
            print(f"{own} is {times[peer] / times[own]:.2f}x as fast as {peer}")
    built = graphbuilder_ops.open_graph(graph)
    statistics = built.manifest.statistics
    print(f"{statistics.edges:,} edges, greatest degree {statistics.max_degree:,}")
    print(f"edge files: {megabytes(Path(built.folder.path) / 'edges'):.1f} MB")
    if not options.alone:
        assert statistics.edges == sum(pq.read_metadata(file).num_rows for file in duckdb.glob("edges/*/*.parquet"))
        print(f"DuckDB's: {megabytes(duckdb / 'edges'):.1f} MB")


if __name__ == "__main__":
    main()
