"""A vertex's neighbours: all within some hops, or a page of its edges for each type and direction."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_ops.explore.finding import find
from graphbuilder_ops.explore.incidence import Incidence
from graphbuilder_ops.explore.vertices import names, placement
from graphbuilder_ops.store.graph import Graph, Types

Direction = Literal["out", "in", "both"]
NEIGHBOUR = "neighbour id"

_OTHER_END = {"src": "dst", "dst": "src"}
_QUICK_ROWS = 8_000_000  # of edges to search; past it a page of a hub is not worth sorting by weight


def neighbours(
    graph: Graph,
    key: str | int,
    type: str | None = None,
    hops: int = 1,
    edges: Types = None,
    direction: str = "both",
) -> pa.Table:
    """See Graph.neighbours."""
    if direction not in ("out", "in", "both"):
        raise GraphBuilderError(f"direction is {direction!r}. {suggest(str(direction), ['out', 'in', 'both'])}")
    return within(graph, find(graph, key, type)["id"][0].as_py(), hops, edges, direction)


def within(graph: Graph, id: int, hops: int, edges: Types = None, direction: str = "both") -> pa.Table:
    """type, key, caption, hops, id and uid, the nearest first."""
    if not isinstance(hops, int) or hops < 1:
        raise GraphBuilderError(f"hops is {hops!r}. Give a whole number from 1 up.")
    kinds, frontier = graph.edge_types(edges), np.array([id])
    seen = np.zeros(graph.manifest.statistics.vertices, bool)
    reached: list[np.ndarray] = []
    while len(frontier) and len(reached) < hops:
        placed, found = placement(graph, frontier), np.zeros(len(seen), bool)
        for end, way in (("src", "out"), ("dst", "in")):
            types = [name for name, kind in kinds.items() if direction in (way, "both") or not kind.directed]
            for _, rows in Incidence(graph, frontier, end, placed).edges(types):
                found[rows[_OTHER_END[end]].to_numpy()] = True
        frontier = (ends := np.flatnonzero(found))[~seen[ends]]
        seen[frontier] = seen[id] = True  # so it is its own neighbour only by a loop
        reached.append(frontier)
    table = names(graph, np.concatenate(reached)).rename_columns({"label": "caption"})
    table = table.append_column("hops", pa.array(np.arange(1, len(reached) + 1).repeat(list(map(len, reached)))))
    order = [(name, "ascending") for name in ("hops", "type", "key")]
    return table.select(["type", "key", "caption", "hops", "id", "uid"]).sort_by(order)


@dataclass
class EdgePage:
    """Some of a vertex's edges of one type and direction. That of an undirected type is `both`."""

    type: str
    direction: Direction
    count: int
    """Of all such edges."""
    edges: pa.Table
    """NEIGHBOUR, weight, the edges' key if they have one, and their properties."""
    by_weight: bool
    """Whether the heaviest come first."""


def edge_pages(graph: Graph, id: int, most: int | None, placed: pa.Table | None = None) -> list[EdgePage]:
    """The first edges of each type and direction. With a greater `most`, a page starts as it did before."""
    ids, kinds = np.array([id]), graph.manifest.edge_types
    placed = placement(graph, ids) if placed is None else placed
    gathered: dict[tuple[str, Direction], _FirstEdges] = defaultdict(lambda: _FirstEdges(most))
    leaving, arriving = (Incidence(graph, ids, end, placed) for end in ("src", "dst"))
    # The largest type's edges need not be counted, as the degree tells how many are left.
    largest = arriving.types[-1] if most and arriving.missing > most else None
    if largest and arriving.rows_to_read(largest) > _QUICK_ROWS:
        gathered[largest, "in" if kinds[largest].directed else "both"].by_weight = False
    else:
        largest = None
    loops: dict[str, int] = defaultdict(int)  # undirected ones, which are found from both ends and count once
    for type, edges in leaving.edges(with_properties=True):
        gathered[type, "out" if kinds[type].directed else "both"].add(edges, "dst")
        loops[type] += 0 if kinds[type].directed else pc.sum(pc.equal(edges["dst"], id)).as_py()
    for type, edges in arriving.edges(with_properties=True):
        own = gathered[type, "in" if kinds[type].directed else "both"]
        others = edges if kinds[type].directed else edges.filter(pc.not_equal(edges["src"], id))
        own.add(others, "src")
        loops[type] -= len(edges) - len(others)
        if type == largest and most and own.count >= most:
            own.count += arriving.missing - loops[type]
            break
    return [
        EdgePage(type, direction, own.count, own.first(), own.by_weight and kinds[type].weighted)
        for (type, direction), own in sorted(gathered.items(), key=lambda item: (item[0][0], item[0][1] == "in"))
        if own.count
    ]


class _FirstEdges:
    """Counts edges, and holds only the first, so that a hub takes little memory."""

    def __init__(self, most: int | None) -> None:
        self.most, self.count, self.by_weight = most, 0, True
        self._parts: list[pa.Table] = []

    def add(self, edges: pa.Table, other_end: str) -> None:
        self._parts.append(edges.drop_columns(["src", "dst"]).add_column(0, NEIGHBOUR, edges[other_end]))
        self.count += len(edges)
        if self.most:
            self._parts = [self.first()]

    def first(self) -> pa.Table:
        edges = pa.concat_tables(self._parts)
        if not self.by_weight:
            return edges.slice(0, self.most)
        return edges.take(pc.sort_indices(edges, [("weight", "descending"), (NEIGHBOUR, "ascending")])[: self.most])
