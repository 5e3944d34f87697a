"""The edges at some vertices. Their replicas say which partitions to open, and a row group is read only if it may
hold one: by its range of `src` for edges that leave, and by the vertices' IN_GROUPS for those that arrive."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads
from graphbuilder_ops.explore.groups import RowGroup, row_groups
from graphbuilder_ops.explore.vertices import placement
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph

_BATCH = 8  # row groups that are read side by side
_FEW = 16  # ids, which are quicker to compare with than to look up
_ALL_BITS = 2**64 - 1


class _Candidate(NamedTuple):
    group: RowGroup
    type: str
    partition: int
    bit: int


class Incidence:
    """Reads the edges whose `end`, which is src or dst, is among the ids. They must be distinct and in order."""

    def __init__(self, graph: Graph, ids: np.ndarray, end: str, placed: pa.Table | None = None) -> None:
        self.graph, self.ids, self.end = graph, ids, end
        self._placed = placement(graph, ids) if placed is None else placed
        self.missing: int = pc.sum(self._placed["out_degree" if end == "src" else "in_degree"]).as_py() or 0
        """How many of the edges are still to come."""
        kinds = graph.manifest.vertex_types
        own = {
            name
            for name, kind in kinds.items()
            if np.ptp(np.searchsorted(ids, [kind.first_id, kind.first_id + kind.count]))
        }
        by_size = sorted(graph.manifest.edge_types.items(), key=lambda item: item[1].count)
        self.types = [
            name for name, kind in by_size if kind.count and any(pair[end == "dst"] in own for pair in kind.endpoints)
        ]
        """The edge types that can end there, the smallest first."""
        self._wanted = np.zeros(graph.manifest.statistics.vertices * (len(ids) > _FEW), bool)
        self._wanted[ids[: len(self._wanted)]] = True
        self._marked, self._explained = _ALL_BITS, 0
        if end == "dst" and tables.IN_GROUPS in self._placed.column_names:
            bits = self._placed[tables.IN_GROUPS].to_numpy()
            self._marked = int(np.bitwise_or.reduce(bits)) & _ALL_BITS

    def edges(self, types: list[str] | None = None, with_properties: bool = False) -> Iterator[tuple[str, pa.Table]]:
        """(type, edges), type after type. It stops as soon as it has found as many as the degrees add up to."""
        for type in self.types:
            if self.missing and (types is None or type in types):
                yield from self._read(self._candidates(type), with_properties)

    def rows_to_read(self, type: str) -> int:
        return sum(candidate.group.rows for candidate in self._candidates(type))

    def _candidates(self, type: str) -> list[_Candidate]:
        holders = {*self._placed["owner"].unique().to_pylist()}
        holders |= {*pc.list_flatten(self._placed["mirrors"]).unique().to_pylist()}
        files = [file for file in self.graph.manifest.edge_types[type].files if file.partition in holders]
        found = []
        for file, groups in zip(files, row_groups(self.graph.folder, files), strict=True):
            least, greatest = np.array([(group.least, group.greatest) for group in groups], np.int64).reshape(-1, 2).T
            spanned = np.searchsorted(self.ids, greatest, "right") > np.searchsorted(self.ids, least)
            found += [
                _Candidate(group, type, file.partition or 0, 1 << bit)
                for group, bit, spans in zip(groups, tables.group_bits(least).tolist(), spanned, strict=True)
                if (spans if self.end == "src" else self._marked >> bit & 1)
            ]
        return found

    def _read(self, candidates: list[_Candidate], with_properties: bool) -> Iterator[tuple[str, pa.Table]]:
        """The likeliest first. Groups share bits, so a bit may be explained by an edge that was found already; and a
        good cut keeps most of a vertex's edges in one partition."""
        hits, tries = Counter[int](), Counter[int]()
        while candidates and self.missing:
            odds = {part: (hits[part] + 0.5) / (tries[part] + 2) for part in {own.partition for own in candidates}}
            candidates = sorted(candidates, key=lambda own: (bool(own.bit & self._explained), -odds[own.partition]))
            batch, candidates = candidates[:_BATCH], candidates[_BATCH:]
            for candidate, edges in zip(batch, in_threads(batch, partial(self._of, with_properties)), strict=True):
                tries[candidate.partition] += 1
                if edges is not None:
                    hits[candidate.partition] += 1
                    self.missing -= len(edges)
                    self._explained |= candidate.bit
                    yield candidate.type, edges

    def _are_wanted(self, ends: np.ndarray) -> np.ndarray:
        return self._wanted[ends] if len(self._wanted) else np.isin(ends, self.ids)

    def _of(self, with_properties: bool, candidate: _Candidate) -> pa.Table | None:
        ends = candidate.group.read([self.end])[self.end]
        if not len(places := np.flatnonzero(self._are_wanted(ends.to_numpy()))):
            return None
        schema = tables.edge_schema(self.graph.manifest.edge_types[candidate.type]) if with_properties else tables.EDGE
        edges = candidate.group.read([name for name in schema.names if name != self.end]).take(places)
        return edges.append_column(self.end, ends.take(places)).select(schema.names).cast(schema)
