"""Forced to distribute, on two executors: `rank` and `components` beside GraphFrames, and the SVD beside MLlib.

usage: python benchmarks/spark_peers.py FOLDER [--edges 50000000] [--matrix cnr-2000.tsv.gz]

With --edges the graph is that of cluster.py, and Maven fetches GraphFrames. With --matrix, 20 singular values of that
edge list are computed. Each side has a Spark of its own, and no time covers its start. The peers' input is cached,
while `rank` and `components` also read the snapshot and write a result.
"""

import argparse
import ctypes.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import svd
from cluster import JOBS, OUR_SETTINGS, embedded, start_workers, write_spec
from executors import two_executors
from measure import HERE
from peers import graphframes, svd_mllib

import graphbuilder_ops
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.storage import unique_name

ITERATIONS = JOBS["rank"]["iterations"]


def ours(graph: Path | None, matrix: Path | None, megabytes: int, _jars: Path) -> dict:
    found = {}
    with two_executors(OUR_SETTINGS, megabytes) as session, open_engine(session) as engine:
        start_workers(engine)
        for job in ("rank", "components") if graph else ():
            result = getattr(graphbuilder_ops, job)(graph, engine, name=unique_name(), memory=0, **JOBS[job])
            value = result.summary["top"][0]["rank"] if job == "rank" else result.summary["components"]
            found[job] = {"seconds": result.manifest.seconds, "values": [value]}
        return found | ({"svd": svd.ours(str(matrix), "distributed", "auto")} if matrix else {})


def theirs(graph: Path | None, matrix: Path | None, megabytes: int, jars: Path) -> dict:
    found = {}
    settings = graphframes.SETTINGS | {"spark.jars": ",".join(map(str, jars.glob("*.jar")))} if graph else {}
    with two_executors(settings | {"spark.driver.memory": "2g"}, megabytes) as session:
        for job in ("rank", "components") if graph else ():
            found[job] = graphframes.run(session, str(graphbuilder_ops.open_graph(graph).folder), job, ITERATIONS)
        return found | ({"svd": svd_mllib.solve(session, "entries", str(matrix), svd.RANK)} if matrix else {})


def prepare(folder: Path, edges: int | None, edge_list: str | None) -> tuple[Path | None, Path | None]:
    graph, matrix = folder / f"graph-{edges}" if edges else None, folder / "matrix" if edge_list else None
    if graph and not graph.exists():
        embedded(write_spec(folder, edges), graph, "build", "")
    if graph and not (folder / "jars").exists():
        fetch = ["mvn", "-q", "-B", "-f", HERE / "peers/graphframes.pom.xml", "dependency:copy-dependencies"]
        subprocess.run([*fetch, "-DincludeGroupIds=io.graphframes", f"-DoutputDirectory={folder}/jars"], check=True)
    if matrix and not matrix.exists():
        svd.edges(edge_list, str(matrix))
    return graph, matrix


def compare() -> None:
    sides = []
    for side in ("ours", "theirs"):
        printed = subprocess.run([sys.executable, *sys.argv, "--side", side], stdout=subprocess.PIPE, check=True).stdout
        sides.append(json.loads(printed.splitlines()[-1]))
    for job in sides[0]:
        own, peer = (side[job] for side in sides)
        apart = np.abs(np.divide(own["values"], peer["values"]) - 1).max()
        times = f"{own['seconds']:.1f} s, the peer {peer['seconds']:.1f} s: {peer['seconds'] / own['seconds']:.1f}x"
        print(f"{job:<11} {times}. The answers differ by {apart:.0e}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--edges", type=int)
    parser.add_argument("--matrix")
    parser.add_argument("--megabytes", type=int, default=7000, help="of each executor")
    parser.add_argument("--side", choices=["ours", "theirs"], help="run only this one, and print JSON")
    given = parser.parse_args()
    if not (given.edges or given.matrix):
        parser.error("give --edges, --matrix or both")
    if given.matrix and not ctypes.util.find_library("arpack"):
        parser.error("install libopenblas0 and libarpack2 first, so that MLlib has its native libraries")
    inputs = prepare(given.folder, given.edges, given.matrix)
    if given.side:
        run = ours if given.side == "ours" else theirs
        print(json.dumps(run(*inputs, given.megabytes, given.folder / "jars")))
    else:
        compare()
