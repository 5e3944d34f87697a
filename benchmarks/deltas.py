"""`diff` and `export` beside DuckDB and Polars, and the load of a 1% delta beside a whole one. Results are checked.

usage: python benchmarks/deltas.py FOLDER [diff | export | ladybug | neo4j]... [--edges N] [--runs N]

Without a job it times diff and export, which need Polars.
The second snapshot lacks 0.5% of the first's edges, and has as many new ones. neo4j needs tests/handoff/run's jars.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import make_edges
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops
from graphbuilder_ops import Graph

CHECKSUM = "MATCH (a:Vertex)-[:EDGE]->(b:Vertex) RETURN count(*), sum((a.uid * 31 + b.uid) % 1000003)"


def snapshots(folder: Path, edges: int) -> tuple[Graph, Graph]:
    source, out = folder / f"changing-{edges}", folder / f"changing-graph-{edges}"
    if not out.exists():
        spec = {"as": "edges", "sources": {"input": source}, "partition": {"parts": 32, "method": "grid"}}
        make_edges.main(source, edges, seed=0)
        graphbuilder_ops.build(spec, out=out)
        rows, share = pq.read_table(file := source / "part-0000.parquet"), edges // 200
        src, dst = rows["src"][:share].combine_chunks(), rows["dst"][share : 2 * share].combine_chunks()
        newcomers = pc.binary_join_element_wise(src[: share // 10], "new", "/")
        added = pa.table({"src": pa.concat_arrays([newcomers, src[share // 10 :]]), "dst": dst})
        pq.write_table(pa.concat_tables([rows[share:], added]), file)
        graphbuilder_ops.build(spec, out=out)
    return graphbuilder_ops.open_graph(f"{out}@1"), graphbuilder_ops.open_graph(f"{out}@2")


def checksum(graph: Graph) -> list[list[int]]:
    uids, edges = graph.vertices()["uid"].to_numpy(), graph.edges()
    return [[len(edges), int(((uids[edges["src"].to_numpy()] * 31 + uids[edges["dst"].to_numpy()]) % 1000003).sum())]]


def compare(job: str, commands: dict[str, list], out: Path, runs: int) -> None:
    print(job)
    results = side_by_side({name: (command, out) for name, command in commands.items()}, runs)
    ours = results.pop("graphbuilder")
    name, best = min(results.items(), key=lambda pair: pair[1].seconds)
    cpu = f"{ours.cpu_seconds:.1f} and {best.cpu_seconds:.1f} CPU seconds"
    print(f"graphbuilder is {best.seconds / ours.seconds:.2f}x as fast as {name}, the fastest peer ({cpu})")
    shutil.rmtree(out, ignore_errors=True)


def time_diff(old: Graph, new: Graph, folder: Path, runs: int) -> None:
    out = folder / "diff"
    commands = {"graphbuilder": [*GRAPHBUILDER, "diff", old.uri, new.uri, "--out", out, "--json"]} | {
        name: [sys.executable, HERE / f"peers/diff_{name.lower()}.py", old.folder, new.folder, out]
        for name in ("DuckDB", "Polars")
    }
    shutil.rmtree(out, ignore_errors=True)
    found, *expected = (json.loads(subprocess.check_output(list(map(str, it)))) for it in commands.values())
    found = {name: {kind: found[name][kind] for kind in counts} for name, counts in expected[0].items()}
    assert expected == [found, found]
    compare(f"diff: {found}", commands, out, runs)


def time_export(_old: Graph, new: Graph, folder: Path, runs: int) -> None:
    out = folder / "export"
    in_new_folder = ["sh", "-c", 'mkdir "$0" && exec "$@"', out, sys.executable]
    commands = {
        "graphbuilder": [*GRAPHBUILDER, "export", new.uri, "--to", "neo4j", "--out", out],
        "DuckDB": [*in_new_folder, HERE / "peers/plain.py", "export", new.folder, out / "csv"],
        "Polars": [*in_new_folder, HERE / "peers/neo4j_csv_polars.py", new.folder, out / "csv"],
    }
    measure(commands["graphbuilder"], out, settle=0)
    lines = sum(file.read_bytes().count(b"\n") for file in out.glob("*/part-*.csv"))
    assert lines == new.manifest.statistics.vertices + new.manifest.statistics.edges
    compare("export to neo4j", commands, out, runs)


def time_ladybug(old: Graph, new: Graph, folder: Path, runs: int) -> None:
    import ladybug

    base, path, expected = folder / f"{old.root.name}.lbug", folder / "timed.lbug", checksum(new)
    if not base.exists():
        graphbuilder_ops.load(old, base)
    for name, options in [("as it chooses", []), ("whole", ["--whole"])] * runs:
        shutil.copy(base, path)
        timed = measure([*GRAPHBUILDER, "load", new.uri, "--into", path, *options])
        print(f"{name}: {timed.seconds:.1f} s, {timed.cpu_seconds:.1f} CPU seconds, {timed.peak_mb:.0f} MB", flush=True)
        with ladybug.Database(path) as database, ladybug.Connection(database) as connection:
            assert connection.execute(CHECKSUM).get_all() == expected


def time_neo4j(old: Graph, new: Graph, folder: Path, runs: int) -> None:
    sys.path.insert(0, str(HERE.parent))
    from tests.handoff.neo4j_server import PASSWORD, Neo4jHome

    os.environ["NEO4J_PASSWORD"] = PASSWORD
    shutil.rmtree(folder / "neo4j", ignore_errors=True)
    with (home := Neo4jHome(folder / "neo4j")).started() as ask:
        turns = [("whole, into an empty database", old), *[("delta", new), ("whole, over the other", old)] * runs]
        for name, graph in turns:
            started = time.perf_counter()
            loaded = graphbuilder_ops.load(graph, home.uri, whole=name != "delta")
            print(f"{name}: {time.perf_counter() - started:.1f} s", flush=True)
            assert (ask(CHECKSUM), bool(loaded.since)) == (checksum(graph), name == "delta")


def main() -> None:
    jobs = {"diff": time_diff, "export": time_export, "ladybug": time_ladybug, "neo4j": time_neo4j}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=["diff", "export"])
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    graphs = snapshots(options.folder, options.edges)
    for job in options.jobs:
        jobs[job](*graphs, options.folder, options.runs)


if __name__ == "__main__":
    main()
