"""How much can go from one vertex to each other along a single path? Usage: widest_paths.py GRAPH KEY"""

import math
import sys

from graphbuilder_ops import Program, open_graph, run_program


def start(vertex, step):
    vertex.width = math.inf if vertex.source else 0.0
    return vertex.source


def apply(vertex, widest, step):
    wider = widest > vertex.width
    vertex.width = max(widest, vertex.width)
    return wider


WIDEST = Program(
    state={"width": float},
    reads=["source"],
    start=start,
    scatter=lambda vertex: vertex.width,
    gather=lambda width, capacity: min(width, capacity),
    combine=max,
    apply=apply,
    newest=True,
)

if __name__ == "__main__":
    run_program(sys.argv[1], WIDEST, name="widest", sources=[sys.argv[2]])
    print(open_graph(sys.argv[1]).result("widest").sort_by([("width", "descending")])[:10].to_pylist())
