"""What a snapshot holds about some vertices, from just the row groups that have them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.explore.groups import RowGroup, all_row_groups, rows_at
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.lookup import NAMED, caption_column, with_label
from graphbuilder_ops.store.manifest import VertexType
from graphbuilder_ops.store.results import Result


def names(graph: Graph, ids: np.ndarray) -> pa.Table:
    """A row of NAMED for each id."""
    distinct, places = np.unique(ids, return_inverse=True)
    parts = [NAMED.empty_table()]
    for type, kind, own in _by_type(graph, distinct):
        caption = caption_column(graph.manifest, type)
        rows = rows_at(graph.folder, kind.files, own, list({*tables.VERTEX.names, caption}))
        parts.append(with_label(rows, type, caption))
    return pa.concat_tables(parts).take(places)


def captions(graph: Graph, types: dict[int, str]) -> dict[int, str]:
    """For ids and their types: the captions of those that have one. They adorn, so a damaged file only costs them."""
    ids = [id for id, type in types.items() if caption_column(graph.manifest, type) != "key"]
    try:
        rows = names(graph, np.array(ids, np.int64)).to_pylist()
    except GraphBuilderError:
        return {}
    return {row["id"]: row["label"] for row in rows if row["label"] != row["key"]}


def properties(graph: Graph, id: int) -> pa.Table:
    """One row."""
    ((_, kind, place),) = _by_type(graph, np.array([id]))
    return rows_at(graph.folder, kind.files, place, ["id", *kind.properties.names]).select(kind.properties.names)


def placement(graph: Graph, ids: np.ndarray) -> pa.Table:
    """For ids that are in order. Only newer snapshots have IN_GROUPS."""
    if not len(ids):
        return tables.PLACEMENT.empty_table()
    return rows_at(graph.folder, graph.manifest.placement_files(), ids, [*tables.PLACEMENT.names, tables.IN_GROUPS])


def degrees(graph: Graph, ids: np.ndarray) -> np.ndarray:
    if not len(ids):
        return np.empty(0, np.int64)
    distinct, places = np.unique(ids, return_inverse=True)
    rows = rows_at(graph.folder, graph.manifest.placement_files(), distinct, ["in_degree", "out_degree"])
    return pc.add(rows["in_degree"], rows["out_degree"]).to_numpy()[places]


def result_rows(graph: Graph, result: Result, vertices: pa.Table, columns: list[str]) -> pa.Table:
    """A result's columns for each row of `vertices`. Those that are newer than the result get nulls."""
    wanted, parts = ["uid", *columns], [result.schema.empty_table().select(["uid", *columns])]

    def matching(group: RowGroup) -> list[pa.Table]:
        found = pc.is_in(group.read(["uid"])["uid"], vertices["uid"].combine_chunks())
        return [group.read(wanted).filter(found)] if pc.any(found).as_py() else []

    if len(vertices) and result.snapshot == graph.id:
        parts = [rows_at(result.folder, result.manifest.files, np.unique(vertices["id"].to_numpy()), wanted)]
    elif len(vertices):
        groups = all_row_groups(result.folder, result.manifest.files)
        parts = [rows for found in in_threads(groups, matching, threads=8) for rows in found] or parts
    rows = pa.concat_tables(parts)
    return rows.take(pc.index_in(vertices["uid"], rows["uid"].combine_chunks())).select(columns)


def _by_type(graph: Graph, ids: np.ndarray) -> Iterator[tuple[str, VertexType, np.ndarray]]:
    """For ids that are in order: each type that has some, and their places in it."""
    for type, kind in graph.manifest.vertex_types.items():
        if len(own := ids[slice(*np.searchsorted(ids, [kind.first_id, kind.first_id + kind.count]))]):
            yield type, kind, own - kind.first_id
