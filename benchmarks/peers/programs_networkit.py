"""PageRank, components or shortest paths in NetworKit, from a snapshot's Parquet to a Parquet file.

usage: programs_networkit.py rank|components|paths SNAPSHOT_FOLDER OUT.parquet
"""

import sys

import networkit as nk
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

job, snapshot, out = sys.argv[1:]
src, dst = (
    it.to_numpy().astype(np.uint64) for it in pq.read_table(f"{snapshot}/edges", columns=["src", "dst"]).columns
)
graph = nk.Graph(int(max(src.max(), dst.max())) + 1, directed=job != "components")
graph.addEdges((src, dst))
if job == "rank":
    ranks = nk.centrality.PageRank(graph, tol=1e-8, distributeSinks=nk.centrality.SinkHandling.DistributeSinks)
    ranks.norm = nk.centrality.Norm.L1_NORM
    answer = ranks.run().scores()
elif job == "components":
    answer = nk.components.ConnectedComponents(graph).run().getPartition().getVector()
else:
    answer = nk.distance.BFS(graph, int(np.bincount(src.view(np.int64)).argmax()), False).run().getDistances()
pq.write_table(pa.table({"answer": answer}), out)
