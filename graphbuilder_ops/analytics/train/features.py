"""The net's inputs: properties, results and edges, as a standardized row for each vertex."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.analytics.adjacency import both_ways
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.train import Train
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.features import as_matrix, feature_names
from linalg_ops import RowMatrix
from linalg_ops.matrices.tiles import Array


class VertexSpan(NamedTuple):
    """A run of vertices of one type."""

    file: Location
    type: str
    properties: pa.Schema
    start: int
    rows: int

    def read(self, name: str) -> pa.Array:
        return whole(tables.read_parquet(self.file, [name])[0].slice(self.start, self.rows))


class Feature(NamedTuple):
    name: str
    column: pa.Field
    result: Result | None

    @property
    def width(self) -> int:
        return getattr(self.column.type, "list_size", 1)


def vertex_spans(job: AnalysisJob, row_bytes: float) -> list[VertexSpan]:
    return [
        VertexSpan(file.location, file.type, file.properties, start, stop - start)
        for file, start, stop in job.vertex_spans(row_bytes)
    ]


def cuts_of(pieces: list[VertexSpan]) -> Cuts:
    return (0, *itertools.accumulate(piece.rows for piece in pieces))


def chosen_features(graph: Graph, settings: Train) -> list[Feature]:
    """Types share a property of the same name and width."""
    schemas = [kind.properties for kind in graph.manifest.vertex_types.values()]
    own = [Feature(name, schema.field(name), None) for schema in schemas for name in feature_names(schema)]
    own = list({(feature.name, feature.width): feature for feature in own if feature.name != settings.label}.values())
    if settings.features is None:
        embedding = graph.find_result("embed")
        chosen = own + (_of_result(embedding) if embedding else [])
        if not (chosen or settings.neighbours):
            raise GraphBuilderError(
                "There is nothing to learn from: no other numeric property, and no result called embed. "
                "Run `graphbuilder embed` first, or name `features`, or turn `neighbours` on."
            )
        return chosen
    return [feature for name in dict.fromkeys(settings.features) for feature in _named(graph, settings, name, own)]


def _named(graph: Graph, settings: Train, name: str, own: list[Feature]) -> list[Feature]:
    if found := [feature for feature in own if feature.name == name]:
        return found
    result = graph.find_result(name)
    if name == settings.label or (result and result.manifest.settings.get("label") == settings.label):
        raise GraphBuilderError(f"{name!r} holds the label, so it cannot be a feature too. Remove it from `features`.")
    if result and (found := _of_result(result)):
        return found
    choices = [feature.name for feature in own] + [name for name, other in graph.results().items() if _of_result(other)]
    raise GraphBuilderError(f"There is no numeric property, vector or result {name!r}. {suggest(name, choices)}")


def _of_result(result: Result) -> list[Feature]:
    name, columns = result.manifest.name, result.manifest.columns
    return [
        Feature(name if len(columns) == 1 else f"{name}_{column}", columns.field(column), result)
        for column in feature_names(columns)
    ]


def inputs(
    job: AnalysisJob, settings: Train, features: list[Feature], pieces: list[VertexSpan]
) -> tuple[RowMatrix, dict[str, int]]:
    """The rows, and for each feature how many vertices lack it. They get its mean."""
    space, cuts = job.space, cuts_of(pieces)
    readers = [_reader(job, feature, pieces) for feature in features]

    def raw(index: int) -> np.ndarray:
        return np.hstack([np.empty((pieces[index].rows, 0)), *(read(index) for read in readers)])

    def moments(index: int) -> np.ndarray:
        block = raw(index)
        known = np.isfinite(block)
        block[~known] = 0
        return np.array([known.sum(axis=0), block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

    counts, sums, squares = space.fold(range(len(pieces)), moments)
    mean = sums / np.maximum(counts, 1)
    variances = np.maximum(squares / np.maximum(counts, 1) - mean**2, 1e-14 * mean**2)
    groups = spans((0, *itertools.accumulate(feature.width for feature in features)))
    scale = np.ones(len(mean))
    for start, stop in groups:
        # A vector keeps its shape, and counts as the square root of its width in plain numbers.
        scale[start:stop] = np.sqrt(variances[start:stop].sum() / np.sqrt(stop - start)) or 1

    def standard(index: int) -> np.ndarray:
        return np.nan_to_num((raw(index) - mean) / scale, copy=False, posinf=0, neginf=0).astype(np.float32)

    rows = RowMatrix(space, cuts, len(mean), standard)
    missing = {
        feature.name: int(cuts[-1] - counts[slice(*span)].min()) for feature, span in zip(features, groups, strict=True)
    }
    if settings.neighbours:
        edges = both_ways(job.graph, job.space, settings).to_grid(cuts, (0, cuts[-1])).to_rows()
        rows = RowMatrix(space, cuts, len(mean) + cuts[-1], lambda i: _beside(standard(i), edges.block(i)), sparse=True)
    return rows.persist(), {name: count for name, count in missing.items() if count}


def _reader(job: AnalysisJob, feature: Feature, pieces: list[VertexSpan]) -> Callable[[int], np.ndarray]:
    """A row block's values, with NaN for those that are missing."""
    name, width = feature.column.name, feature.width
    if feature.result:
        marked = job.matched(feature.result, name, _marked, width + 1, cuts_of(pieces), 0, np.float32)
        return marked.map(lambda block: np.where(block[:, -1:] > 0, block[:, :-1], np.nan), width=width).block
    return partial(_property, pieces, name, width)


def _marked(column: pa.ChunkedArray) -> np.ndarray:
    """With a last number that is 1 where the row is known, since a stored matrix cannot hold NaN."""
    rows = as_matrix(whole(column))
    known = np.isfinite(rows).all(axis=1, keepdims=True)
    return np.hstack([np.where(known, rows, 0), known])


def _property(pieces: list[VertexSpan], name: str, width: int, index: int) -> np.ndarray:
    piece = pieces[index]
    if name in feature_names(piece.properties) and (rows := as_matrix(piece.read(name))).shape[1] == width:
        return rows
    return np.full((piece.rows, width), np.nan)


def _beside(numbers: np.ndarray, edges: Array) -> Array:
    """The edges' weights follow the numbers, as the roots of their shares, so that each vertex's have length 1."""
    totals = np.maximum(edges.sum(axis=1), 1e-300)
    shares = scipy.sparse.diags_array(1 / totals) @ edges
    return scipy.sparse.hstack([scipy.sparse.csr_array(numbers), shares.sqrt()], "csr")
