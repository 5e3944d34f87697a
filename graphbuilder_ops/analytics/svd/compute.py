"""The SVD of a graph's matrix."""

import dataclasses

import numpy as np

import linalg_ops
from graphbuilder_engine.cuts import spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.adjacency import for_products
from graphbuilder_ops.analytics.job import AnalysisJob, Computed, vectors
from graphbuilder_ops.analytics.svd import DEFAULT_RANK, Svd
from linalg_ops import RowMatrix
from linalg_ops.frames import nearest_rotation
from linalg_ops.solvers.decompose import SVD, choose_method

_EQUAL = 1e-9  # of a singular value: how close another must be for their vectors to be interchangeable


def compute(job: AnalysisJob, settings: Svd) -> Computed:
    matrix, rows, cols = job.adjacency(settings)
    rank = settings.rank or max(1, min(DEFAULT_RANK, *matrix.shape))
    if rank > min(matrix.shape):
        smaller = min(rows, cols, key=lambda side: side.vertices)
        raise GraphBuilderError(
            f"rank is {rank:,}, but the graph has only {smaller.vertices:,} "
            f"{f'{smaller.type} ' if smaller.type else ''}vertices, and as many singular values. Ask for fewer."
        )
    blocks = for_products(job.graph, matrix, matrix.grid(rank), settings.layout)
    method = choose_method(settings.method, matrix.shape, rank, settings.tolerance)
    before = job.carried("v", cols.first_id, blocks.col_cuts) if job.previous else None
    previous = job.previous_with("edges", "weight") if settings.warm and method not in ("gramian", "tsqr") else None
    found = linalg_ops.svd(
        blocks,
        rank,
        start=before if previous else None,
        **settings.model_dump(include={"method", "tolerance", "seed", "max_passes"}),
    )
    found = _lined_up(found, before, min(settings.tolerance, _EQUAL)) if before else found
    summary = {
        "values": found.values.tolist(),
        "residuals": found.residuals.tolist(),
        "shape": matrix.shape,
        "row_type": rows.type,
        "column_type": cols.type,
        "method": found.method,
        "passes": found.passes,
        "warm_start": previous and previous.id,
        **dataclasses.asdict(found.usage),
    }
    return job.write({"u": vectors(found.u, rows.first_id), "v": vectors(found.v, cols.first_id)}, summary)


def _lined_up(found: SVD, before: RowMatrix, equal: float) -> SVD:
    """Each pair of vectors takes the sign of the one before it. Those of equal values are rotated together."""
    values, shared = found.values, min(len(found.values), before.shape[1])
    turn, overlaps = np.eye(len(values)), found.v.inner(before)
    gaps = np.flatnonzero(-np.diff(values[:shared]) > equal * values[1:shared]) + 1
    for start, stop in spans((0, *gaps.tolist(), shared)):
        if np.abs(own := overlaps[start:stop, start:stop]).max() > _EQUAL:
            turn[start:stop, start:stop] = nearest_rotation(own)
    return dataclasses.replace(found, u=found.u.times_local(turn), v=found.v.times_local(turn))
