"""communities, triangles and cores. EDGES is a TSV file, or a folder of Parquet files, of a simple undirected graph.

usage: structure.py make EDGES COUNT                  a folder of COUNT edges, in communities of 1,000 vertices
       structure.py speed EDGES FOLDER                the three whole commands; peers/algorithms.py EDGES has the peers
       structure.py quality EDGES FOLDER [KEY=VALUE]...   modularity, and the ids kept after 1% of the edges change
"""

import shutil
import sys
from pathlib import Path

import duckdb
import make_edges
import numpy as np
import pyarrow as pa
from measure import GRAPHBUILDER, measure

import graphbuilder_ops
from graphbuilder_ops.spec.load import parsed_overrides


def read(edges: str) -> pa.Table:
    table = f"'{edges}/*.parquet'" if Path(edges).is_dir() else f"read_csv('{edges}', header=false, all_varchar=true)"
    return duckdb.sql(f"select #1 src, #2 dst from {table}").to_arrow_table()


def build(table: pa.Table, folder: str, fresh: bool = True) -> graphbuilder_ops.Graph:
    if fresh:
        shutil.rmtree(Path(folder, "graph"), ignore_errors=True)
    policies = {"direction": "undirected", "duplicates": "merge", "self_loops": "drop"}
    spec = {"as": "edges", "sources": {"input": table}, "transform": policies}
    return graphbuilder_ops.build(spec, out=Path(folder, "graph"))


def make(edges: str, count: str) -> None:
    make_edges.write(Path(edges), make_edges.communities, int(count), int(count) // 10)


def speed(edges: str, folder: str) -> None:
    graph = build(read(edges), folder)
    for job in ("communities", "triangles", "cores"):
        command = [*GRAPHBUILDER, job, graph.uri, "--weight", "none", "--name"]
        print(f"{job:<12}", min(measure([*command, f"{job}-{run}"], settle=1) for run in range(3)), flush=True)
    print("modularity", graph.results()["communities-0"].summary["modularity"])


def quality(edges: str, folder: str, *settings: str) -> None:
    table, options = read(edges), {"weight": "none"} | dict(parsed_overrides(list(settings)))
    cold = graphbuilder_ops.communities(build(table, folder), **options).summary
    rng, rows = np.random.default_rng(0), np.arange(len(table))
    rows[rng.choice(rows, len(rows) // 100, replace=False)] = rng.integers(len(rows), size=len(rows) // 100)
    changed = build(table.set_column(1, "dst", table["dst"].take(rows)), folder, fresh=False)
    warm = graphbuilder_ops.communities(changed, **options).summary
    anew = graphbuilder_ops.communities(changed, name="anew", **options).summary
    print(
        f"modularity {cold['modularity']:.4f}; after the change {warm['modularity']:.4f} "
        f"(from scratch {anew['modularity']:.4f}), and {warm['kept']:.1%} keep their id"
    )


if __name__ == "__main__":
    {command.__name__: command for command in (make, speed, quality)}[sys.argv[1]](*sys.argv[2:])
