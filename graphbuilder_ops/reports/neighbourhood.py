"""The hubs, drawn with their heaviest edges. Tasks read the edges once, and each returns a few."""

from collections import Counter
from functools import partial

import networkx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.buckets import spread
from graphbuilder_ops.reports.drawing import vertex_picture, vertex_table
from graphbuilder_ops.reports.subject import Panel, Subject
from graphbuilder_ops.spec.refresh import UNWEIGHTED
from graphbuilder_ops.tables.edges import EdgeFile, edge_files, read_edges
from linalg_ops.matrices.tiles import Entries

_HUBS, _NEIGHBOURS, _COUNTED = 10, 14, 2_000
_TITLE = "Hubs and their neighbours"


def hubs(subject: Subject) -> Panel:
    manifest = subject.graph.manifest
    files = [file for own in edge_files(subject.graph, subject.settings, lambda _: False) for file in own]
    chosen = f"{', '.join(subject.settings.edges)} " if subject.settings.edges else ""
    ids = _busiest(subject, files) if chosen else np.array([hub.id for hub in manifest.statistics.hubs], np.int64)
    if not (len(ids) and files):
        return Panel(_TITLE, "", f"The graph has no {chosen}edges.")
    found = _heaviest(ids, Entries.concat(subject.engine.map(files, partial(_of_file, ids, subject.settings.weight))))
    drawn = np.union1d(ids, found.cols)
    links = np.unique(np.sort(np.searchsorted(drawn, np.c_[found.rows, found.cols])), axis=0).tolist()
    vertices = subject.vertices(drawn).append_column("is_hub", pa.array(np.isin(drawn, ids))).to_pylist()
    places = _layout(len(drawn), links, np.searchsorted(drawn, ids))
    note = (
        f"The {len(ids)} vertices with the most {chosen}edges, each with up to {_NEIGHBOURS} of its neighbours: those "
        "whose edges have the greatest weight. The larger a dot, the more edges it has."
    )
    picture = vertex_picture(vertices, places, links, list(manifest.vertex_types), 18)
    return Panel(_TITLE, picture + vertex_table(vertices), note)


def _busiest(subject: Subject, files: list[EdgeFile]) -> np.ndarray:
    """The hubs of just these edges, by the counts of each file's busiest vertices."""
    counts = Counter[int]()
    for part in subject.engine.map(files, _busiest_of_file):
        counts.update(part)
    return np.array(sorted(counts, key=lambda id: (-counts[id], id))[:_HUBS], np.int64)


def _busiest_of_file(file: EdgeFile) -> dict[int, int]:
    ids, counts = np.unique(np.concatenate(read_edges(UNWEIGHTED, 0, 0, [file])[:2]), return_counts=True)
    top = np.argsort(-counts, kind="stable")[:_COUNTED]
    return dict(zip(ids[top].tolist(), counts[top].tolist(), strict=True))


def _of_file(ids: np.ndarray, weight: str, file: EdgeFile) -> Entries:
    src, dst, values = read_edges(weight, 0, 0, [file])
    both_ways = Entries(src, dst, values), Entries(dst, src, values)
    at_hubs = [
        entries.take(pc.is_in(entries.rows, pa.array(ids)).to_numpy(zero_copy_only=False)) for entries in both_ways
    ]
    return _heaviest(ids, Entries.concat(at_hubs))


def _heaviest(ids: np.ndarray, edges: Entries) -> Entries:
    """For each hub in `rows`, its heaviest neighbours and the other hubs, once each. All hubs break ties alike."""
    kept = []
    for hub in ids:
        own = edges.take((edges.rows == hub) & (edges.cols != hub))
        own = own.take(np.lexsort((own.cols, spread(own.cols, 1 << 31), -own.values)))
        own = own.take(np.sort(np.unique(own.cols, return_index=True)[1]))
        kept.append(own.take((np.arange(len(own.cols)) < _NEIGHBOURS) | np.isin(own.cols, ids)))
    return Entries.concat(kept)


def _layout(count: int, links: list[list[int]], centres: np.ndarray) -> np.ndarray:
    """Hubs keep their distance, and a hidden vertex ties them together."""
    graph, is_hub = networkx.empty_graph(count + 1), set(centres.tolist())
    graph.add_weighted_edges_from((a, b, 2.2 if {a, b} <= is_hub else 1) for a, b in links)
    graph.add_weighted_edges_from((count, hub, 1.8) for hub in is_hub)
    start = networkx.random_layout(graph, seed=0)
    return np.array(list(networkx.kamada_kawai_layout(graph, pos=start).values()))[:count]
