"""Each user's best unseen items."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_ops.analytics.bipartite import choose_edges
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed, vectors
from graphbuilder_ops.analytics.recommend import Recommend
from graphbuilder_ops.store.lookup import named, vertex_files
from linalg_ops.factors.als import als

_LIKELY_ITEM_BYTES = 64  # of a key, a label and their offsets
_EXAMPLES = 4  # users in the summary, and items for each


def compute(job: AnalysisJob, settings: Recommend) -> Computed:
    edges = choose_edges(job.graph, settings, "user", "item")
    return settings.model_copy(update={"edges": [edges]}).learn(job, settings.rank + settings.top, _learn)


def _learn(job: AnalysisJob, settings: Recommend) -> Computed:
    graph, top = job.graph, settings.top
    matrix, users, items = rated = job.adjacency(settings)
    options = settings.model_dump(include={"implicit", "iterations", "regularization", "alpha", "seed"})
    model, files = als(matrix, settings.rank, **options, checkpoints=job.checkpoints()), vertex_files(graph)
    best, scores = model.best(top, skip_diagonal=users == items)

    def lists(keys: bool, start: int, stop: int) -> pa.Array:
        """Null for a vertex that is no user."""
        low, high = (min(max(id - users.first_id, 0), users.vertices) for id in (start, stop))
        if low == high:  # a file holds one type
            return pa.nulls(stop - start, pa.list_(pa.string() if keys else pa.float32()))
        found = (places := best.rows(low, high).astype(np.int64)) >= 0
        if keys:
            values = named(files, places[found] + items.first_id)["key"].combine_chunks()
        else:
            values = pa.array(scores.rows(low, high)[found], pa.float32())
        return pa.ListArray.from_arrays(np.r_[0, found.sum(axis=1).cumsum()], values)

    def examples(count: int) -> list[dict[str, Any]]:
        """The first users, who are a random few, by name or title where there is one."""
        rows, places = np.nonzero((first := best.rows(0, count).astype(np.int64)[:, :_EXAMPLES]) >= 0)
        ids = np.r_[np.arange(count) + users.first_id, first[rows, places] + items.first_id]
        labels = np.array(named(files, ids)["label"].to_pylist(), object)
        return [{"user": labels[row], "items": labels[count:][rows == row].tolist()} for row in np.unique(rows)]

    columns = {
        "items": Column(pa.list_(pa.string()), partial(lists, True), _LIKELY_ITEM_BYTES * top),
        "scores": Column(pa.list_(pa.float32()), partial(lists, False), 4 * top),
        "user_factors": vectors(model.users, users.first_id, pa.float32()),
        "item_factors": vectors(model.items, items.first_id, pa.float32()),
    }
    fitted = {"entries": model.entries, "implicit": model.implicit, "rmse": model.rmse}
    shown = job.space.map([min(_EXAMPLES, users.vertices)], examples)[0]
    return job.write(columns, settings.about(rated) | fitted | {"examples": shown})
