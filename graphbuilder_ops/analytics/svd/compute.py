"""The SVD of a graph's matrix."""

import dataclasses

import linalg_ops
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Computed, vectors
from graphbuilder_ops.analytics.svd import Svd
from linalg_ops.solvers.decompose import choose_method


def compute(job: AnalysisJob, settings: Svd) -> Computed:
    matrix, rows, cols = job.adjacency(settings)
    if settings.rank > min(matrix.shape):
        smaller = min(rows, cols, key=lambda side: side.vertices)
        raise GraphBuilderError(
            f"rank is {settings.rank:,}, but the graph has only {smaller.vertices:,} "
            f"{f'{smaller.type} ' if smaller.type else ''}vertices, and as many singular values. Ask for fewer."
        )
    lay_out = linalg_ops.CutMatrix.of if settings.layout == "cut" else linalg_ops.CoordinateMatrix.to_blocks
    blocks = lay_out(matrix, settings.rank)
    method = choose_method(settings.method, matrix.shape, settings.rank, settings.tolerance)
    previous = job.previous_with("edges", "weight") if settings.warm and method not in ("gramian", "tsqr") else None
    found = linalg_ops.svd(
        blocks,
        settings.rank,
        start=job.carried("v", cols.first_id, blocks.col_cuts) if previous else None,
        **settings.model_dump(include={"method", "tolerance", "seed", "max_passes"}),
    )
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
