"""An export for Neo4j beside Spark's CSV writer; and with --bolt, a load in parallel rounds beside a single writer.

usage: python benchmarks/handoff.py FOLDER [--edges N] [--runs N] [--bolt]    (--bolt needs tests/handoff/run's jars)
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import make_edges
from measure import GRAPHBUILDER, HERE, measure, side_by_side

import graphbuilder_ops


def time_bolt(graph: graphbuilder_ops.Graph, folder: Path, runs: int) -> None:
    sys.path.insert(0, str(HERE.parent))
    from tests.handoff.neo4j_server import PASSWORD, Neo4jHome

    os.environ["NEO4J_PASSWORD"] = PASSWORD
    shutil.rmtree(folder, ignore_errors=True)
    with (home := Neo4jHome(folder)).started() as ask:
        for turn, writers in enumerate([4, *[1, 4] * runs]):
            while ask("MATCH (it) WITH it LIMIT 2000 DETACH DELETE it RETURN count(*)") != [[0]]:
                pass
            started = time.perf_counter()
            retries = graphbuilder_ops.load(graph, home.uri, writers=writers).retries
            if turn:  # the first warms the server up
                print(f"{writers} writer(s): {time.perf_counter() - started:.1f} s, {retries} retries")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--bolt", action="store_true")
    options = parser.parse_args()
    source, out = options.folder / f"edges-{options.edges}-0", options.folder / "export"
    if not source.exists():
        make_edges.main(source, options.edges, seed=0)
    spec = {"as": "edges", "sources": {"input": source}, "partition": {"parts": 32, "method": "grid"}}
    graph = graphbuilder_ops.build(spec, out=options.folder / f"graph-{options.edges}")
    if options.bolt:
        time_bolt(graph, options.folder / "neo4j", options.runs)
        return
    ours = [*GRAPHBUILDER, "export", graph.uri, "--to", "neo4j", "--out", out]
    measure(ours, out)
    peer = [sys.executable, HERE / "peers/neo4j_csv_spark.py", graph.folder, out]
    results = side_by_side({"graphbuilder": (ours, out), "Spark": (peer, out)}, options.runs)
    print(f"graphbuilder is {results['Spark'].seconds / results['graphbuilder'].seconds:.2f}x as fast as Spark")


if __name__ == "__main__":
    main()
