"""The topics of a document-word graph."""

from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_ops.analytics.bipartite import choose_edges
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed, vectors
from graphbuilder_ops.analytics.topics import Topics
from graphbuilder_ops.tables.merging import COUNTED
from linalg_ops import RowMatrix
from linalg_ops.factors.lda import lda
from linalg_ops.formats.vectors import as_array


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
    found = lda(counts, settings.topics, **options, checkpoints=job.checkpoints())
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
    return job.write(columns, settings.about(counted) | {"tokens": found.tokens, "topics": topics})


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
