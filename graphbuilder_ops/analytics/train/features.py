"""The net's inputs: properties, results and edges, as a standardized row for each vertex."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.analytics.adjacency import both_ways
from graphbuilder_ops.analytics.job import AnalysisJob, Column
from graphbuilder_ops.analytics.train import Train
from graphbuilder_ops.analytics.train.stale import NEW, known_rows, placed
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.features import as_matrix, feature_names
from linalg_ops import RowMatrix
from linalg_ops.matrices.tiles import Array, Entries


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


class Encoding(NamedTuple):
    """How features become a net's inputs."""

    mean: np.ndarray
    scale: np.ndarray
    width: int
    places: RowMatrix | None = None
    """For a net from another snapshot: each vertex's place among the neighbours, from 1, or 0 if it is new."""


class NetInputs(NamedTuple):
    rows: RowMatrix
    known: RowMatrix
    """0 for a vertex that no feature tells from any other: it is newer than they are, or has no edge to embed."""
    encoding: Encoding
    summary: dict[str, Any]

    def where_known(self, columns: dict[str, Column]) -> dict[str, Column]:
        known = self.known

        def part(column: Column, start: int, stop: int) -> pa.Array:
            rows = pa.array(np.arange(stop - start), mask=known.rows(start, stop)[:, 0] == 0)
            return column.part(start, stop).take(rows)

        return {name: column._replace(part=partial(part, column)) for name, column in columns.items()}


def vertex_spans(job: AnalysisJob, settings: Train, features: list[Feature]) -> list[VertexSpan]:
    statistics, row_bytes = job.graph.manifest.statistics, 8.0 * sum(feature.width for feature in features) + 8
    row_bytes += 48 * settings.neighbours * statistics.edges / max(statistics.vertices, 1)
    return [
        VertexSpan(file.location, file.type, file.properties, start, stop - start)
        for file, start, stop in job.vertex_spans(row_bytes)
    ]


def cuts_of(pieces: list[VertexSpan]) -> Cuts:
    return (0, *itertools.accumulate(piece.rows for piece in pieces))


def own_features(graph: Graph) -> list[Feature]:
    """Types share a property of the same name and width."""
    schemas = [kind.properties for kind in graph.manifest.vertex_types.values()]
    own = [Feature(name, schema.field(name), None) for schema in schemas for name in feature_names(schema)]
    return list({(feature.name, feature.width): feature for feature in own}.values())


def chosen_features(graph: Graph, settings: Train) -> list[Feature]:
    own = [feature for feature in own_features(graph) if feature.name != settings.label]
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
    job: AnalysisJob, settings: Train, features: list[Feature], pieces: list[VertexSpan], kept: Encoding | None = None
) -> NetInputs:
    """A vertex that lacks a feature gets its mean. By default the features are standardized as they are today."""
    space, cuts = job.space, cuts_of(pieces)
    sources = [_source(job, feature, pieces) for feature in features]

    def raw(index: int) -> np.ndarray:
        return np.hstack([np.empty((pieces[index].rows, 0)), *(source.read(index) for source in sources)])

    def moments(index: int) -> np.ndarray:
        block = raw(index)
        known = np.isfinite(block)
        block[~known] = 0
        return np.array([known.sum(axis=0), block.sum(axis=0), np.einsum("ij,ij->j", block, block)])

    def is_known(index: int) -> np.ndarray:
        new = [source.marks.block(index) == NEW for source in sources if source.marks and not settings.neighbours]
        if not np.any(new):
            return np.ones((pieces[index].rows, 1))
        return 1.0 * (np.isfinite(raw(index)).any(axis=1, keepdims=True) | ~np.any(new, axis=0))

    counts, sums, squares = space.fold(range(len(pieces)), moments)
    mean = sums / np.maximum(counts, 1)
    variances = np.maximum(squares / np.maximum(counts, 1) - mean**2, 1e-14 * mean**2)
    groups = spans((0, *itertools.accumulate(feature.width for feature in features)))
    scale = np.ones(len(mean))
    for start, stop in groups:
        # A vector keeps its shape, and counts as the square root of its width in plain numbers.
        scale[start:stop] = np.sqrt(variances[start:stop].sum() / np.sqrt(stop - start)) or 1
    mean, scale, width, places = encoding = kept or Encoding(mean, scale, len(mean) + cuts[-1] * settings.neighbours)

    def standard(index: int) -> np.ndarray:
        return np.nan_to_num((raw(index) - mean) / scale, copy=False, posinf=0, neginf=0).astype(np.float32)

    rows = RowMatrix(space, cuts, len(mean), standard)
    if settings.neighbours:
        edges = both_ways(job.graph, job.space, settings).to_grid(cuts, (0, cuts[-1])).to_rows()
        edges = edges.map(partial(_as_before, places, width - len(mean))) if places else edges
        rows = RowMatrix(space, cuts, width, lambda i: _beside(standard(i), edges.block(i)), sparse=True)
    known, unknown = RowMatrix(space, cuts, 1, is_known).persist_and(lambda _, block: int((block == 0).sum()))
    missing = [int(cuts[-1] - counts[slice(*span)].min()) - sum(unknown) for span in groups]
    summary = {
        "features": [feature.name for feature in features] + ["neighbours"] * settings.neighbours,
        "placed": {feature.name: own.placed for feature, own in zip(features, sources, strict=True) if own.placed},
        "missing": {feature.name: count for feature, count in zip(features, missing, strict=True) if count},
        "unknown": sum(unknown),
    }
    return NetInputs(rows.persist(), known, encoding, summary)


class _Source(NamedTuple):
    read: Callable[[int], np.ndarray]
    """A row block's values, with NaN for those that are missing."""
    marks: RowMatrix | None = None
    placed: int = 0


def _source(job: AnalysisJob, feature: Feature, pieces: list[VertexSpan]) -> _Source:
    name, width, result = feature.column.name, feature.width, feature.result
    if not result:
        return _Source(partial(_property, pieces, name, width))
    marked, count = job.matched(result, name, known_rows, width + 1, cuts_of(pieces), 0, np.float32), 0
    if result.manifest.job == "embed":  # its zeros stand for a vertex without edges, of which it knows nothing
        marked = marked.map(lambda block: np.where(block[:, :-1].any(axis=1, keepdims=True), block, NEW))
    if result.snapshot != job.graph.id and width > 1:
        marked, count = placed(job, result, marked)
    rows = marked.map(lambda block: np.where(block[:, -1:] > 0, block[:, :-1], np.nan), width=width)
    return _Source(rows.block, marked.map(lambda block: block[:, -1:], width=1), count)


def _as_before(places: RowMatrix, width: int, edges: Array) -> Array:
    """With each neighbour in the column that it had when the net was trained. New ones are left out."""
    rows, cols, values = Entries.of(edges)
    distinct, inverse = np.unique(cols, return_inverse=True)
    before = places.take(distinct)[inverse, 0].astype(np.int64) - 1
    return Entries(rows, before, values).take(before >= 0).to_scipy((edges.shape[0], width))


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
