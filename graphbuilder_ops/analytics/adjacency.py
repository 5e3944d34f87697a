"""A snapshot's edges as a distributed matrix."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.refresh.base import UNWEIGHTED, RefreshJob
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import EdgeType
from linalg_ops import CoordinateMatrix, Workspace
from linalg_ops.blocks import runs
from linalg_ops.coordinates import ENTRY_BYTES, Part
from linalg_ops.tiles import Entries


class Side(NamedTuple):
    """The vertices that a matrix's rows, or its columns, stand for."""

    type: str | None
    """None for all."""
    first_id: int
    vertices: int


class Adjacency(NamedTuple):
    matrix: CoordinateMatrix
    """Each of its parts lies within one partition."""
    rows: Side
    cols: Side


class EdgeFile(NamedTuple):
    location: Location
    type: str
    mirrored: bool
    entries: int


def adjacency(graph: Graph, space: Workspace, settings: RefreshJob) -> Adjacency:
    """Parallel edges add up, and an undirected edge goes both ways. But if `edges` names a single type that leads
    from one vertex type to another, the matrix has a row for each source and a column for each target."""
    kinds = graph.edge_types(settings.edges)
    pairs = [pair for kind in kinds.values() for pair in kind.endpoints]
    bipartite = bool(settings.edges) and len(kinds) == len(pairs) == 1 and pairs[0][0] != pairs[0][1]
    rows = cols = Side(None, 0, graph.manifest.statistics.vertices)
    if bipartite:
        types = graph.manifest.vertex_types
        rows, cols = (Side(name, types[name].first_id, types[name].count) for name in pairs[0])
    partitions = edge_files(graph, settings, lambda kind: not (kind.directed or bipartite))
    groups = [
        group
        for files in partitions
        for group in runs(files, lambda file: ENTRY_BYTES * file.entries, 4 * space.block_bytes)
    ]
    read = partial(read_edges, settings.weight, rows.first_id, cols.first_id)
    parts = [Part(partial(read, group), sum(file.entries for file in group)) for group in groups]
    matrix = CoordinateMatrix(space, (rows.vertices, cols.vertices), parts)
    if bipartite and _stated_source(graph, next(iter(kinds))) == [cols.type]:
        return Adjacency(matrix.T, cols, rows)
    return Adjacency(matrix, rows, cols)


def edge_files(graph: Graph, settings: RefreshJob, mirrors: Callable[[EdgeType], bool]) -> list[list[EdgeFile]]:
    """Each partition's files. `mirrors` says whether a type's edges are to be read both ways."""
    partitions = defaultdict(list)
    for name, kind in graph.edge_types(settings.edges).items():
        _require_weight(name, kind, settings.weight)
        mirrored = mirrors(kind)
        for file in kind.files:
            partitions[file.partition].append(EdgeFile(graph.folder / file.path, name, mirrored, file.rows << mirrored))
    return list(partitions.values())


def _stated_source(graph: Graph, edge_type: str) -> list[str] | None:
    """An undirected edge is stored from its lower id, whichever end the spec calls its source."""
    if graph.manifest.edge_types[edge_type].directed:
        return None
    mappings = graph.manifest.spec.get("edges", {}).get(edge_type, [{}])
    return mappings[0].get("source", {}).get("type")


def numeric_names(properties: pa.Schema) -> list[str]:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return [it.name for it in properties if any(test(it.type) for test in tests)]


def _require_weight(name: str, kind: EdgeType, weight: str) -> None:
    choices = ["weight", UNWEIGHTED, *numeric_names(kind.properties)]
    if weight not in choices:
        raise GraphBuilderError(f"{name} edges have no numeric property {weight!r}. {suggest(weight, choices)}")


def read_edges(weight: str, first_row: int, first_col: int, files: Sequence[EdgeFile]) -> Entries:
    parts = []
    for file in files:
        table = tables.read_parquet(file.location, ["src", "dst", *[weight] * (weight != UNWEIGHTED)])
        src, dst = table["src"].to_numpy(), table["dst"].to_numpy()
        values = np.ones(len(table)) if weight == UNWEIGHTED else table[weight].cast(pa.float64(), False).to_numpy()
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise GraphBuilderError(
                f"{file.location}: the {file.type} edge from id {src[bad[0]]} to id {dst[bad[0]]} has no finite "
                f"{weight!r}. Fill it in, filter such edges out, or choose another weight."
            )
        parts.append(Entries(src - first_row, dst - first_col, values))
        if file.mirrored:
            parts.append(Entries(dst, src, values).take(src != dst))
    return Entries.concat(parts)
