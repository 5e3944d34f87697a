"""20 iterations of PageRank beside GraphX, each in a process of its own. docs/programs.md has the figures.

rank.py edges GRAPH FOLDER                   write the graph's edges as GraphX reads them
rank.py compare GRAPH FOLDER CONTENDER...    graphx, embedded, spark, or distributed (on Spark, with memory=0)

GraphX is timed on a graph that it holds in memory. Our `seconds` also cover reading the snapshot, laying it out and
writing the result; `step_seconds` are the iterations alone. No time covers start-up or compiling.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
from measure import HERE

import graphbuilder_ops
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.storage import unique_name

ITERATIONS = 20
SMALL_EDGES = 10_000_000  # up to here GraphX gets a run to warm up, and its ranks are compared with ours


def edges(graph: str, folder: str) -> None:
    table, options = (
        graphbuilder_ops.open_graph(graph).edges(),
        pyarrow.csv.WriteOptions(include_header=False, delimiter="\t"),
    )
    table, cores = table.select(["src", "dst"]), os.cpu_count()
    Path(folder).mkdir(parents=True)
    for part in range(cores):  # whole partitions of our cut, which spares GraphX replicas
        own = table[len(table) * part // cores : len(table) * (part + 1) // cores]
        pyarrow.csv.write_csv(own, f"{folder}/{part}.tsv", options)


def compare(graph: str, folder: str, *contenders: str) -> None:
    is_small = graphbuilder_ops.open_graph(graph).manifest.statistics.edges <= SMALL_EDGES
    with tempfile.TemporaryDirectory() as scratch:
        for name in contenders:
            peer = [HERE / "peers/rank_graphx.py", folder, ITERATIONS, *([5, f"{scratch}/ranks"] if is_small else [0])]
            command = [sys.executable, *map(str, peer if name == "graphx" else [__file__, "run", graph, name])]
            found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
            print(f"{name:<12} {found.pop('seconds'):7.2f} s  {found or ''}", flush=True)
        if lines := [line for file in Path(scratch).glob("ranks/part-*") for line in file.read_text().split()]:
            ids, theirs = np.array([line.strip("()").split(",") for line in lines], float).T
            graphbuilder_ops.rank(graph, iterations=ITERATIONS, weight="none", name="beside-graphx")
            ours = graphbuilder_ops.open_graph(graph).result("beside-graphx")["rank"].to_numpy()[ids.astype(int)]
            print(f"The ranks differ by {np.abs(ours - theirs / theirs.sum()).sum():.1e} in all.")


def run(graph: str, name: str) -> None:
    settings = {"weight": "none", **({"memory": 0} if name == "distributed" else {})}
    with open_engine("embedded" if name == "embedded" else "spark") as engine:
        graphbuilder_ops.rank(graph, engine, iterations=1, name=unique_name(), **settings)
        found = graphbuilder_ops.rank(graph, engine, iterations=ITERATIONS, name=unique_name(), **settings).manifest
    figures = {key: round(found.summary[key], 2) for key in ("step_seconds", "blocks")}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"seconds": found.seconds, **figures, "peak_mb": peak}))


if __name__ == "__main__":
    commands = {command.__name__: command for command in (edges, compare, run)}
    if len(sys.argv) < 4 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
