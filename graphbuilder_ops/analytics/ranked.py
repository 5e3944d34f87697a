"""A ranked list of other vertices for each vertex, as a result's columns and as examples for its summary."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_ops.analytics.adjacency import VertexRange
from graphbuilder_ops.analytics.job import AnalysisJob, Column
from graphbuilder_ops.store.lookup import named, vertex_files
from graphbuilder_ops.tables.scans import type_numbers
from linalg_ops import RowMatrix

_LIKELY_BYTES = 64  # of a key, a label and their offsets
_EXAMPLES = 4  # lists in the summary, and entries for each


class RankedLists(NamedTuple):
    job: AnalysisJob
    best: RowMatrix
    """Places among the `listed` vertices, the best first. -1 fills a short list."""
    scores: RowMatrix
    owners: VertexRange
    listed: VertexRange

    def column(self, what: str) -> Column:
        """Of each entry's key, type or score. It is null for a vertex that is not among the owners."""
        kind, size = (pa.float32(), 4) if what == "score" else (pa.string(), _LIKELY_BYTES)
        return Column(pa.list_(kind), partial(self._part, what, kind), size * self.best.shape[1])

    def examples(self) -> list[tuple[str, list[str]]]:
        """The first lists, which are a random few, by name or title where there is one."""
        return self.job.space.map([min(_EXAMPLES, self.owners.vertices)], self._examples)[0]

    def _part(self, what: str, kind: pa.DataType, start: int, stop: int) -> pa.Array:
        graph, owners = self.job.graph, self.owners
        low, high = (min(max(id - owners.first_id, 0), owners.vertices) for id in (start, stop))
        if low == high:  # a file holds one type
            return pa.nulls(stop - start, pa.list_(kind))
        found = (places := self.best.rows(low, high).astype(np.int64)) >= 0
        ids, kinds = places[found] + self.listed.first_id, graph.manifest.vertex_types
        if what == "score":
            values: Any = pa.array(self.scores.rows(low, high)[found], kind)
        elif what == "type":
            values = pa.array(list(kinds)).take(type_numbers(kinds, ids))
        else:
            values = named(vertex_files(graph), ids)["key"].combine_chunks()
        return pa.ListArray.from_arrays(np.r_[0, found.sum(axis=1).cumsum()], values)

    def _examples(self, count: int) -> list[tuple[str, list[str]]]:
        rows, places = np.nonzero((first := self.best.rows(0, count).astype(np.int64)[:, :_EXAMPLES]) >= 0)
        ids = np.r_[np.arange(count) + self.owners.first_id, first[rows, places] + self.listed.first_id]
        labels = np.array(named(vertex_files(self.job.graph), ids)["label"].to_pylist(), object)
        return [(labels[row], labels[count:][rows == row].tolist()) for row in np.unique(rows)]
