"""A snapshot's edges as a distributed matrix."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from graphbuilder_engine.cuts import Cuts, runs
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.tables.edges import EdgeFile, EdgeFilter, edge_files, read_edges
from linalg_ops import BlockMatrix, CoordinateMatrix, CutMatrix, Workspace
from linalg_ops.matrices.coordinates import ENTRY_BYTES, EntryBlock
from linalg_ops.matrices.tiles import Entries

_READS_FOR_A_REPLICA = 8  # a mirror's row is written and read on its way out and back, and a write costs more


class VertexRange(NamedTuple):
    """The vertices that a matrix's rows, or its columns, stand for."""

    type: str | None
    """None for all."""
    first_id: int
    vertices: int


class Adjacency(NamedTuple):
    matrix: CoordinateMatrix
    """Each of its parts lies within one partition."""
    rows: VertexRange
    cols: VertexRange


def adjacency(
    graph: Graph, space: Workspace, settings: RefreshJob, square: bool = False, only: EdgeFilter | None = None
) -> Adjacency:
    """Parallel edges add up, and an undirected edge goes both ways. But if `edges` names a single type that leads
    from one vertex type to another, the matrix has a row for each source and a column for each target, unless
    it must be `square`."""
    kinds = graph.edge_types(settings.edges)
    pairs = [pair for kind in kinds.values() for pair in kind.endpoints]
    bipartite = bool(settings.edges) and not square and len(kinds) == len(pairs) == 1 and pairs[0][0] != pairs[0][1]
    rows = cols = VertexRange(None, 0, graph.manifest.statistics.vertices)
    if bipartite:
        types = graph.manifest.vertex_types
        rows, cols = (VertexRange(name, types[name].first_id, types[name].count) for name in pairs[0])
    partitions = edge_files(graph, settings, lambda kind: not (kind.directed or bipartite))
    partitions = [[file._replace(only=only) for file in files] for files in partitions]
    parts = _parts(space, partitions, partial(read_edges, settings.weight, rows.first_id, cols.first_id))
    matrix = CoordinateMatrix(space, (rows.vertices, cols.vertices), parts)
    if bipartite and _stated_source(graph, next(iter(kinds))) == [cols.type]:
        return Adjacency(matrix.T, cols, rows)
    return Adjacency(matrix, rows, cols)


def _stated_source(graph: Graph, edge_type: str) -> list[str] | None:
    """An undirected edge is stored from its lower id, whichever end the spec calls its source."""
    if graph.manifest.edge_types[edge_type].directed:
        return None
    mappings = graph.manifest.spec.get("edges", {}).get(edge_type, [{}])
    return mappings[0].get("source", {}).get("type")


def both_ways(graph: Graph, space: Workspace, settings: RefreshJob, roles: int = 1) -> CoordinateMatrix:
    """The symmetric matrix of the chosen edges. Parallel and opposite edges add up."""
    partitions = edge_files(graph, settings, lambda kind: roles == 1 or not kind.directed)
    partitions = [[file._replace(entries=roles * file.entries) for file in own if file.entries] for own in partitions]
    if not (parts := _parts(space, partitions, partial(_read, settings.weight, roles))):
        raise GraphBuilderError(f"{graph.uri} has no edges{' of those types' * bool(settings.edges)} to learn from.")
    return CoordinateMatrix(space, (roles * graph.manifest.statistics.vertices,) * 2, parts)


def _parts(
    space: Workspace, partitions: list[list[EdgeFile]], read: Callable[[list[EdgeFile]], Entries]
) -> list[EntryBlock]:
    return [
        EntryBlock(partial(read, group), sum(file.entries for file in group), partition)
        for partition, files in enumerate(partitions)
        for group in runs(files, lambda file: ENTRY_BYTES * file.entries, 2 * space.block_bytes)
    ]


def for_products(
    graph: Graph, matrix: CoordinateMatrix, grid: tuple[Cuts, Cuts], layout: str = "auto"
) -> BlockMatrix | CutMatrix:
    """The graph's matrix, laid out to multiply vectors in these row blocks."""
    if layout == "cut" or (layout == "auto" and follows_cut(graph, matrix.space, max(map(len, grid)) - 1)):
        return CutMatrix.of(matrix, grid=grid)
    return matrix.to_grid(*grid)


def follows_cut(graph: Graph, space: Workspace, row_blocks: int) -> bool:
    """On a grid each row block's task reads all the vectors, which only one machine can afford if there are many."""
    replicas = graph.manifest.partition.replication_factor
    return not space.engine.shares_memory and row_blocks > _READS_FOR_A_REPLICA * replicas


def read_closeness(weight: str, files: list[EdgeFile]) -> Entries:
    sources, targets, values = entries = read_edges(weight, 0, 0, files)
    if values[least := values.argmin()] < 0:
        raise GraphBuilderError(
            f"The edge between the ids {sources[least]} and {targets[least]} has the {weight!r} {values[least]:g}, "
            "but a weight says how close two vertices are, from 0 up. Filter such edges out, or use the weight `none`."
        )
    return entries


def _read(weight: str, roles: int, files: list[EdgeFile]) -> Entries:
    sources, targets, values = entries = read_closeness(weight, files)
    if roles == 1:
        return entries
    sources, targets = 2 * sources, 2 * targets + 1
    return Entries.concat([Entries(sources, targets, values), Entries(targets, sources, values)])
