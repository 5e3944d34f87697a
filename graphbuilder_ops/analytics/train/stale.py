"""A result's values as features, also for vertices that are newer than the result.

A stored matrix cannot hold NaN, so each row ends in a mark that says whether it is known.
"""

import numpy as np
import pyarrow as pa

from graphbuilder_ops.analytics.adjacency import both_ways, for_products
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.spec.refresh import UNWEIGHTED, RefreshJob
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.features import as_matrix
from linalg_ops import RowMatrix
from linalg_ops.frames import unit_rows

KNOWN, NEW, NULL = 1, 0, -1
_MOST_HOPS = 4


def known_rows(column: pa.ChunkedArray) -> np.ndarray:
    rows = as_matrix(whole(column))
    known = np.isfinite(rows).all(axis=1, keepdims=True)
    return np.hstack([np.where(known, rows, 0), np.where(known, KNOWN, NULL)])


def placed(job: AnalysisJob, result: Result, marked: RowMatrix) -> tuple[RowMatrix, int]:
    """Each new vertex gets the mean vector of its neighbours that have one, hop by hop. Also how many got one."""
    settings = result.manifest.settings if result.manifest.job == "embed" else {"weight": UNWEIGHTED}
    length, cuts = float(settings.get("length", 0)), marked.row_cuts

    def lacks(block: np.ndarray) -> np.ndarray:
        return block[:, -1:] == NEW

    def offered(block: np.ndarray) -> np.ndarray:
        return block * (block[:, -1:] > 0)

    def filled(block: np.ndarray, sums: np.ndarray) -> np.ndarray:
        means = sums / np.maximum(sums[:, -1:], 1e-30)
        if length:
            means[:, :-1] = unit_rows(means[:, :-1], length)
        return np.where(lacks(block) & (sums[:, -1:] > 0), means, block)

    first = left = int(marked.fold(lambda block: lacks(block).sum()))
    chosen = RefreshJob(edges=settings.get("edges"), weight=settings["weight"])
    if not (first and any(kind.count for kind in job.graph.edge_types(chosen.edges).values())):
        return marked, 0
    edges = for_products(job.graph, both_ways(job.graph, job.space, chosen), (cuts, cuts))
    edges = edges.scaled_by(1 / max(edges.magnitude, 1e-300))
    for _ in range(_MOST_HOPS):
        sums = edges.times(marked.map(offered).persist())
        marked, counts = marked.map(filled, sums).persist_and(lambda _, block: int(lacks(block).sum()))
        before, left = left, sum(counts)
        if left in (0, before):
            break
    return marked, first - left
