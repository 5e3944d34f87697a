"""The topics of a document-word graph."""

import math
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_ops.analytics.adjacency import VertexRange
from graphbuilder_ops.analytics.bipartite import choose_edges
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed, vectors
from graphbuilder_ops.analytics.topics import Topics
from graphbuilder_ops.tables.merging import COUNTED
from linalg_ops import RowMatrix
from linalg_ops.factors.lda import lda
from linalg_ops.formats.vectors import as_array

_LEAST_EFFORT = 0.2  # of the iterations, which a warm run makes even if no document is new


def compute(job: AnalysisJob, settings: Topics) -> Computed:
    graph, weight = job.graph, settings.weight
    edges = choose_edges(graph, settings, "document", "word")
    properties = graph.manifest.edge_types[edges].properties
    if weight == "weight" and any(field.name == "count" and field.metadata == COUNTED for field in properties):
        weight = "count"
    chosen = settings.model_copy(update={"edges": [edges], "weight": weight})
    return chosen.learn(job, settings.topics, _learn)


def _learn(job: AnalysisJob, settings: Topics) -> Computed:
    counts, rows, cols = counted = job.adjacency(settings)
    options = settings.model_dump(include={"iterations", "alpha", "beta", "sync_every", "seed"})

    def carried(column: str, side: VertexRange) -> RowMatrix:
        return job.carried(column, side.first_id, job.space.cuts(side.vertices, 8 * settings.topics))

    before = carried("probabilities", cols) if job.previous else None
    warm, start = job.previous_with("edges", "weight", "topics", "alpha", "beta", "seed"), None
    if before and warm and settings.warm and warm.snapshot != job.graph.id:
        start = carried("topics", rows), before
        new = start[0].fold(lambda block: np.count_nonzero(~block.any(axis=1))) / rows.vertices
        options["iterations"] = math.ceil(settings.iterations * min(_LEAST_EFFORT + 2 * new, 1))
    warm_start = warm.id if warm and start else None
    found = lda(counts, settings.topics, **options, start=start, checkpoints=job.checkpoints(warm_start))
    found = found.numbered_like(before) if before else found
    places, chances = _likeliest(found.words, settings.words)
    names = job.named(places.ravel() + cols.first_id)
    keys = np.array(names["key"].to_pylist(), object).reshape(places.shape)
    topics = [
        {"share": share, "words": words[own > 0].tolist(), "probabilities": own[own > 0].tolist()}
        for share, words, own in zip(found.shares.tolist(), keys.T, chances.T, strict=True)
    ]
    mixtures = vectors(found.documents, rows.first_id, pa.float32())
    columns = {
        "topic": Column(pa.int32(), partial(_main_topic, mixtures)),
        "topics": mixtures,
        "probabilities": vectors(found.words, cols.first_id, pa.float32()),
    }
    summary = {"tokens": found.tokens, "topics": topics, "sweeps": options["iterations"], "warm_start": warm_start}
    return job.write(columns, settings.about(counted) | summary)


def _likeliest(words: RowMatrix, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the rows of its largest values and those values, from the largest down."""

    def best(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-values, axis=0, kind="stable")[:count]
        return np.take_along_axis(places, order, 0), np.take_along_axis(values, order, 0)

    def of_block(index: int) -> tuple[np.ndarray, np.ndarray]:
        return best(np.arange(*words.row_cuts[index : index + 2])[:, None], words.block(index))

    def merged(*two: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return best(*map(np.vstack, zip(*two, strict=True)))

    return words.space.fold(words.row_blocks, of_block, merged, 16 * count * words.shape[1])


def _main_topic(mixtures: Column, start: int, stop: int) -> pa.Array:
    rows = as_array(mixtures.part(start, stop), mixtures.type.list_size)
    return pa.array(rows.argmax(axis=1), pa.int32(), mask=~rows.any(axis=1))
