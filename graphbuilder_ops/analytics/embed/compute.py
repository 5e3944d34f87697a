"""A vector for each vertex, started from the last result and rotated onto it."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.workspace import one_blas_thread
from graphbuilder_ops.analytics.embed import Embed, frame_of, propagated, spectral
from graphbuilder_ops.analytics.embed.links import LinkMatrix, lay_out
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed, vectors
from graphbuilder_ops.store.results import Result
from linalg_ops import RowMatrix
from linalg_ops.formats.vectors import as_array
from linalg_ops.frames import procrustes, row_lengths, unit_rows

_START = "warm_start"  # in the result's files, but not among its columns
_SAME_PROBLEM = ("edges", "weight", "method", "dim", "directed", "regularization", "seed")
_COSINE_STEPS = 10_000
_MOVED = 0.9  # the cosine below which a vertex counts as moved


def compute(job: AnalysisJob, settings: Embed) -> Computed:
    method = spectral if settings.method == "spectral" else propagated
    width = method.width(settings)
    links = lay_out(job, settings, width)
    warm = job.previous_with(*_SAME_PROBLEM) if settings.warm else None
    target = job.previous_with("dim") if settings.align else None
    links.unrest = warm.summary.get("unrest", 0.0) if warm else 0.0
    with one_blas_thread():
        rows, state = method.solve(links, settings, warm and _start(job, warm, links, width))
        rows = rows.map(partial(unit_rows, length=settings.length / np.sqrt(links.roles))).persist()
        rows, drift = _aligned(job, target, links, rows) if target else (rows, None)
    rows = links.by_vertex(rows).persist()
    summary = {
        "method": settings.method,
        "dim": settings.dim,
        "passes": links.passes,
        "sparseness": links.sparseness,
        "unrest": links.unrest,
        "without_edges": rows.fold(lambda block: int(np.count_nonzero(~block.any(axis=1)))),
        "warm_start": warm and warm.id,
        "aligned_to": target.id if target and drift else None,
        "frame": frame_of(target) if target and drift else None,
        "drift": drift,
        **dataclasses.asdict(job.space.usage),
    }
    columns = {"vector": vectors(rows, item=pa.float32()), _START: _packed(links.by_vertex(state))}
    written = job.write(columns, summary)
    return written._replace(columns=written.columns.remove(1))


def _packed(state: RowMatrix) -> Column:
    """Each row as the bytes of its float16 numbers. A start's scale does not matter, so it fills their range."""
    stored, kind = state.persist(), pa.binary(2 * state.shape[1])
    scale = 2.0**15 / max(stored.magnitude, 1e-30)

    def part(start: int, stop: int) -> pa.Array:
        packed = (stored.rows(start, stop) * scale).astype("<f2", order="C")
        return pa.FixedSizeBinaryArray.from_buffers(kind, stop - start, [None, pa.py_buffer(packed)])

    return Column(kind, part, kind.byte_width)


def _unpacked(column: pa.ChunkedArray) -> np.ndarray:
    rows, width = column.combine_chunks(), column.type.byte_width // 2
    return np.frombuffer(rows.buffers()[1] or b"", "<f2", len(rows) * width, 2 * width * rows.offset).reshape(-1, width)


def _start(job: AnalysisJob, result: Result, links: LinkMatrix, width: int) -> RowMatrix:
    return links.by_role(job.matched(result, _START, _unpacked, width * links.roles, links.vertex_cuts, 0, np.float32))


def _aligned(
    job: AnalysisJob, target: Result, links: LinkMatrix, rows: RowMatrix
) -> tuple[RowMatrix, dict[str, Any] | None]:
    """The rows rotated onto the target's, and the drift. It is None if no vertex has a vector in both."""
    dim = rows.shape[1] * links.roles
    old = job.matched(target, "vector", partial(as_array, width=dim), dim, links.vertex_cuts, 0, np.float32)
    turn = procrustes(rows, links.by_role(old)).astype(np.float32)

    def count_cosines(index: int, block: np.ndarray) -> np.ndarray:
        before = old.block(index)
        block = block.reshape(before.shape)
        lengths = (row_lengths(block) * row_lengths(before)).ravel()
        cosines = np.einsum("ij,ij->i", block, before)[lengths > 0] / lengths[lengths > 0]
        return np.bincount(np.rint((cosines + 1) * _COSINE_STEPS).astype(np.int64), minlength=2 * _COSINE_STEPS + 1)

    turned, parts = rows.map(lambda block: block @ turn).persist_and(count_cosines)
    counts, cosines = np.sum(parts, axis=0), np.arange(-_COSINE_STEPS, _COSINE_STEPS + 1) / _COSINE_STEPS
    if not counts.any():
        return rows, None
    low, median = np.quantile(cosines, [0.05, 0.5], weights=counts, method="inverted_cdf").tolist()
    return turned, {
        "compared": int(counts.sum()),
        "median_cosine": median,
        "mean_cosine": float(np.average(cosines, weights=counts)),
        "fifth_percentile": low,
        "moved": int(counts[cosines < _MOVED].sum()),
    }
