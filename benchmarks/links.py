"""Hits@10 of `links` beside Adamic-Adar, by score_links.py. GRAPHBUILDER_DATA names the folder of public data.

usage: links.py FOLDER [GRAPH]...
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from score_links import adamic_adar, hits, split
from structure import build

import graphbuilder_ops

GRAPHS = {name: f"labeled/{name}/edges" for name in ("cora", "ppi", "dblp")}
GRAPHS |= {name: f"graphs/{name}" for name in ("Wiki-Vote", "email-Enron")}


def main(folder: str, *names: str) -> None:
    ratios = []
    for name in names or GRAPHS:
        train, held = split(str(Path(os.environ["GRAPHBUILDER_DATA"], f"{GRAPHS.get(name, name)}.tsv.gz")))
        graph, started = build(pa.table({"src": train[:, 0], "dst": train[:, 1]}), folder), time.process_time()
        graphbuilder_ops.links(graph)
        seconds, found = time.process_time() - started, graph.result("links").to_pydict()
        ours = hits(
            {int(key): list(map(int, keys)) for key, keys in zip(found["key"], found["keys"], strict=True)}, held
        )
        plain = hits(adamic_adar(train, np.unique(held[:, 0])), held)
        ratios.append(ours / plain)
        print(f"{name:<14} {ours:.3f}  Adamic-Adar {plain:.3f}  {seconds:.1f} CPU s", flush=True)
    print(f"geometric mean of the ratios {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
