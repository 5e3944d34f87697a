"""Reading a snapshot."""

import contextlib
import os
import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import DamagedFileError, Location
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.log import Log, ResultRef, SnapshotRef, find_log
from graphbuilder_ops.store.manifest import DataFile, EdgeType, Manifest, VertexType
from graphbuilder_ops.store.results import Result

if TYPE_CHECKING:
    import networkx
    import scipy.sparse

Types = str | Iterable[str] | None


def open_graph(uri: "str | os.PathLike[str] | Graph") -> "Graph":
    """The latest snapshot of the graph in a folder or s3:// prefix, or with GRAPH@ID another. Starts no engine."""
    if isinstance(uri, Graph):
        return uri
    log, head, wanted = find_log(uri)
    if wanted is None:
        return Graph.at(log, head.latest)
    if wanted not in log.numbers() or (snapshot := log.entry(wanted).newest).id != wanted:
        raise GraphBuilderError(f"{log.root} has no snapshot {wanted}. Its latest is {head.latest.id}.")
    return Graph.at(log, snapshot)


@dataclass(frozen=True)
class Graph:
    """One immutable snapshot."""

    root: Location
    id: int
    folder: Location = field(repr=False)
    manifest: Manifest = field(repr=False)

    @classmethod
    def at(cls, log: Log, snapshot: SnapshotRef) -> "Graph":
        return cls(log.root, snapshot.id, log.root / snapshot.path, log.manifest(snapshot))

    @property
    def uri(self) -> str:
        return f"{self.root}@{self.id}"

    @property
    def tasks(self) -> Tasks:
        """The `tasks` settings that it was built with. Jobs on it obey them."""
        return Tasks.model_validate(self.manifest.spec.get("tasks", {}))

    def vertices(self, types: Types = None) -> pa.Table:
        """id, uid, type, key and the properties, in the order of `id`."""
        parts = {}
        for name, kind in self.vertex_types(types).items():
            table = self._read(kind.files, tables.vertex_schema(kind))
            parts[name] = table.add_column(2, "type", _repeated(name, len(table)))
        return _stacked(parts, tables.VERTEX.insert(2, pa.field("type", pa.string())))

    def edges(self, types: Types = None) -> pa.Table:
        """src, dst, type, weight, partition, `key` where the type has one, and the properties."""
        parts = {}
        for name, kind in self.edge_types(types).items():
            table = self._read(kind.files, tables.edge_schema(kind))
            numbers = np.array([file.partition for file in kind.files], np.int32)
            partition = pa.array(numbers.repeat([file.rows for file in kind.files]))
            parts[name] = table.add_column(2, "type", _repeated(name, len(table))).add_column(4, "partition", partition)
        ours = tables.EDGE.insert(2, pa.field("type", pa.string())).append(pa.field("partition", pa.int32()))
        return _stacked(parts, ours)

    def neighbours(
        self, key: str | int, type: str | None = None, hops: int = 1, edges: Types = None, direction: str = "both"
    ) -> pa.Table:
        """type, key, caption, hops, id and uid of each vertex within `hops` of the one with this key or name.

        `edges` names the edge types to follow, and `direction` is `out`, `in` or `both`.
        """
        neighbours = pkgutil.resolve_name("graphbuilder_ops.explore.neighbours:neighbours")
        return neighbours(self, key, type, hops, edges, direction)

    def sql(self, query: str) -> pa.Table:
        """The rows of a query in DuckDB's SQL. Each type is a view, and an edge has `source_key` and `target_key`."""
        return pkgutil.resolve_name("graphbuilder_ops.explore.sql:sql")(self, query)

    def placement(self) -> pa.Table:
        """id, owner, mirrors (the other partitions that hold the vertex), in_degree and out_degree."""
        return self._read(self.manifest.placement_files(), tables.PLACEMENT)

    def rejected(self) -> pa.Table:
        """file, place (a line, or a row of a table), reason and detail."""
        return self._read(self.manifest.rejected, tables.REJECTED)

    def first_rejected(self) -> dict[str, Any]:
        return self._read(self.manifest.rejected[:1], tables.REJECTED).slice(0, 1).to_pylist()[0]

    def results(self) -> dict[str, Result]:
        """The newest result of each name, as the log has them now. It may come from another snapshot."""
        log, found = Log(self.root), {}
        for name, result in sorted(log.results(self.id).items()):
            with contextlib.suppress(DamagedFileError):
                found[name] = Result.at(log, result)
        return found

    def damaged_results(self) -> dict[str, ResultRef]:
        """Those that `results` leaves out, as their manifests are missing or altered."""
        log = Log(self.root)
        return {name: result for name, result in log.results(self.id).items() if not log.remaining_manifest(result)}

    def find_result(self, name: str) -> Result | None:
        log = Log(self.root)
        return Result.at(log, found) if (found := log.results(self.id).get(name)) else None

    def result(self, name: str) -> pa.Table:
        """id, type, key and the result's columns, for each vertex in the order of `id`.

        Vertices are matched by `uid`, and those that are newer than the result have nulls. The schema's metadata
        names the `snapshot` that the result was computed on.
        """
        result = self.require_result(name)
        rows = self._read(result.manifest.files, result.schema, result.folder)
        kinds = self.manifest.vertex_types
        ours = {kind: self._read(kinds[kind].files, tables.VERTEX) for kind in kinds}
        typed = {kind: table.add_column(2, "type", pa.repeat(kind, len(table))) for kind, table in ours.items()}
        table = _stacked(typed, tables.VERTEX.insert(2, pa.field("type", pa.string())))
        if result.snapshot != self.id:
            rows = rows.take(pc.index_in(table["uid"], rows["uid"]))
        for column in result.manifest.columns:
            table = table.append_column(column, rows[column.name])
        return table.drop_columns("uid").replace_schema_metadata({"snapshot": str(result.snapshot)})

    def put_result(self, name: str, frame: Any) -> Result:
        """Store a frame's columns as a result. Its `key` (and `type`), `uid` or `id` says whose each row is."""
        return pkgutil.resolve_name("graphbuilder_ops.jobs.results.put:put_result")(self, name, frame)

    def singular_values(self, name: str = "svd") -> np.ndarray:
        """From the largest down."""
        result = self.require_result(name)
        if result.manifest.job != "svd":
            raise GraphBuilderError(f"The result {name!r} comes from {result.manifest.job}. Name one of svd's.")
        return np.array(result.summary["values"])

    def describe(self) -> dict[str, Any]:
        """The manifest as plain data, with the snapshot's id, folder, counts and results."""
        statistics = self.manifest.statistics
        ours = {"id": self.id, "folder": self.folder.uri, "vertices": statistics.vertices, "edges": statistics.edges}
        results = {name: result.describe() for name, result in self.results().items()}
        return ours | self.manifest.model_dump(mode="json") | {"results": results}

    def to_scipy(self, types: Types = None) -> "scipy.sparse.csr_array":
        """The weighted adjacency matrix over `id`. Parallel edges add up, and an undirected edge goes both ways."""
        import scipy.sparse

        entries = [tables.EDGE.empty_table()]
        for kind in self.edge_types(types).values():
            entries.append(edges := self._read(kind.files, tables.EDGE))
            if not kind.directed:
                crossing = edges.filter(edges["src"].to_numpy() != edges["dst"].to_numpy())
                entries.append(crossing.select(["dst", "src", "weight"]).rename_columns(tables.EDGE.names))
        src, dst, weight = (column.to_numpy() for column in pa.concat_tables(entries).columns)
        return scipy.sparse.csr_array((weight, (src, dst)), shape=(self.manifest.statistics.vertices,) * 2)

    def to_networkx(self, simple: bool = False) -> "networkx.Graph":
        """Nodes are ids, with the other columns as attributes.

        A MultiGraph if every edge type is undirected; else a MultiDiGraph, in which undirected edges go both ways.
        `simple` gives a Graph or a DiGraph without loops, whose edges have only the `weight` that they add up to.
        """
        import networkx

        kinds = self.manifest.edge_types
        directed = any(kind.directed for kind in kinds.values()) or not kinds
        classes = (networkx.Graph, networkx.DiGraph) if simple else (networkx.MultiGraph, networkx.MultiDiGraph)
        graph = classes[directed]()
        for name in self.manifest.vertex_types:
            graph.add_nodes_from((row.pop("id"), row) for row in _rows(self.vertices(name)))
        if simple:
            matrix = self.to_scipy().tocoo()
            entries = zip(matrix.row.tolist(), matrix.col.tolist(), matrix.data.tolist(), strict=True)
            graph.add_weighted_edges_from(entry for entry in entries if entry[0] != entry[1])
            return graph
        for name, kind in kinds.items():
            edges = [(row.pop("src"), row.pop("dst"), row) for row in _rows(self.edges(name))]
            graph.add_edges_from(edges)
            if directed and not kind.directed:
                graph.add_edges_from((dst, src, row) for src, dst, row in edges if src != dst)
        return graph

    def to_spark(self, spark: Any) -> tuple[Any, Any]:
        """DataFrames (vertices, edges) with the columns of `vertices()` and `edges()`. S3 needs Spark's s3a."""
        from graphbuilder_ops.store.spark_frames import spark_frames

        return spark_frames(spark, self.folder, self.manifest)

    def vertex_types(self, types: Types = None) -> dict[str, VertexType]:
        return _chosen(self.manifest.vertex_types, types, "vertex")

    def edge_types(self, types: Types = None) -> dict[str, EdgeType]:
        return _chosen(self.manifest.edge_types, types, "edge")

    def require_result(self, name: str) -> Result:
        if result := self.find_result(name):
            return result
        names = Log(self.root).results(self.id)
        remedy = suggest(name, names) if names else "Compute one first, such as with `graphbuilder svd`."
        if name in ANALYSES:
            remedy = f"Compute it with `graphbuilder {name}`." + f" {remedy}" * bool(names)
        raise GraphBuilderError(f"{self.root} has no result {name!r}. {remedy}")

    def require_results(self, names: Iterable[str] | None) -> dict[str, Result]:
        return {name: self.require_result(name) for name in names or []}

    def _read(self, files: list[DataFile], schema: pa.Schema, folder: Location | None = None) -> pa.Table:
        folder = folder or self.folder
        parts = in_threads(files, lambda file: tables.read_parquet(folder / file.path, schema.names))
        return pa.concat_tables([part.cast(schema) for part in parts] or [schema.empty_table()])


GraphLike = str | os.PathLike[str] | Graph


def is_pinned(graph: GraphLike) -> bool:
    """Whether it names one snapshot, and not just a graph's latest."""
    return isinstance(graph, Graph) or os.fspath(graph).endswith(f"@{open_graph(graph).id}")


def _chosen(kinds: Mapping[str, Any], types: Types, what: str) -> dict[str, Any]:
    names = list(kinds) if types is None else [types] if isinstance(types, str) else list(types)
    for name in names:
        if name not in kinds:
            raise GraphBuilderError(f"The graph has no {what} type {name!r}. {suggest(name, kinds)}")
    return {name: kind for name, kind in kinds.items() if name in names}


def _repeated(text: str, rows: int) -> pa.ChunkedArray:
    """Its chunks share one buffer."""
    chunk = pa.repeat(text, min(rows, 1 << 20))
    return pa.chunked_array([chunk[: rows - start] for start in range(0, rows, 1 << 20)], pa.string())


def _stacked(parts: dict[str, pa.Table], ours: pa.Schema) -> pa.Table:
    names = tables.shared_names({name: table.schema for name, table in parts.items()})
    renamed = [table.rename_columns(names[name]) for name, table in parts.items()]
    return pa.concat_tables(renamed or [ours.empty_table()], promote_options="default")


def _rows(table: pa.Table) -> list[dict[str, Any]]:
    return [{name: value for name, value in row.items() if value is not None} for row in table.to_pylist()]
