"""`rank`, `components` and `paths` beside SciPy and NetworKit. Whole processes are timed, from snapshot to answer.

usage: python benchmarks/programs.py FOLDER EDGES [RUNS]

The graph is that of cluster.py. Paths start at the vertex with the most edges out, and ranks start cold.
It needs the group `structure-peers`.
"""

import statistics
import sys
from pathlib import Path

import numpy as np
from cluster import embedded, write_spec
from measure import GRAPHBUILDER, HERE, measure

import graphbuilder_ops
from graphbuilder_engine.storage import unique_name

PEERS = {"SciPy": HERE / "peers/plain.py", "NetworKit": HERE / "peers/programs_networkit.py"}


def main(folder: Path, edges: int, runs: int) -> None:
    if not (root := folder / f"graph-{edges}").exists():
        embedded(write_spec(folder, edges), root, "build", "")
    graph = graphbuilder_ops.open_graph(root)
    start = graph.vertices().sort_by("id")["key"][int(np.bincount(graph.edges()["src"]).argmax())].as_py()
    for job, options in {"rank": [], "components": [], "paths": ["--source", start]}.items():
        rounds = []
        for _ in range(runs):
            peers = ([sys.executable, peer, job, graph.folder, folder / "answer.parquet"] for peer in PEERS.values())
            commands = [[*GRAPHBUILDER, job, root, "--name", f"{job}-{unique_name()}", *options], *peers]
            rounds.append([measure(command, settle=1).seconds for command in commands])
        ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
        others = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in zip(PEERS, theirs, strict=True))
        print(f"{job:<11} {ours:.2f} s; {others}: {min(theirs) / ours:.1f}x", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 3)
