"""The SVD of a graph's matrix."""

import dataclasses

import linalg_ops
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.adjacency import adjacency
from graphbuilder_ops.analytics.base import Analysis, Computed, vectors
from graphbuilder_ops.spec.refresh.svd import Svd
from linalg_ops.decompose import choose_method


def compute(analysis: Analysis, settings: Svd) -> Computed:
    matrix, rows, cols = adjacency(analysis.graph, analysis.space, settings)
    if settings.rank > min(matrix.shape):
        smaller = min(rows, cols, key=lambda side: side.vertices)
        raise GraphBuilderError(
            f"rank is {settings.rank:,}, but the graph has only {smaller.vertices:,} "
            f"{f'{smaller.type} ' if smaller.type else ''}vertices, and as many singular values. Ask for fewer."
        )
    lay_out = linalg_ops.CutMatrix.of if settings.layout == "cut" else linalg_ops.CoordinateMatrix.to_blocks
    blocks = lay_out(matrix, settings.rank)
    method = choose_method(settings.method, matrix.shape, settings.rank, settings.tolerance)
    previous = analysis.previous if settings.warm and method not in ("gramian", "tsqr") else None
    if previous and any(previous.manifest.settings[key] != getattr(settings, key) for key in ("edges", "weight")):
        previous = None
    found = linalg_ops.svd(
        blocks,
        settings.rank,
        start=analysis.carried("v", cols.first_id, blocks.col_cuts) if previous else None,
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
    return analysis.write({"u": vectors(found.u, rows.first_id), "v": vectors(found.v, cols.first_id)}, summary)
