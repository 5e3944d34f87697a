"""Another graph as a source: one type of its vertices, with results beside them, or one type of its edges."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import digest
from graphbuilder_ops.sources.tables.base import BATCH_ROWS, Batch, Input, InputPart, numbered
from graphbuilder_ops.sources.versions import GRAPH
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.lookup import VertexFile, named, vertex_files
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tables.arrays import values

_VALUE_BYTES = 16
_ENDS = {"source": "src", "target": "dst"}


def describe_graph(place: Location, source: Source, out: Location | None) -> InputFile:
    graph = open_graph(place.uri)
    if graph.root == out and place == out:
        raise GraphBuilderError(
            f"{place} is the graph that is being built. Name one snapshot of it, as in {graph.uri}."
        )
    kinds = graph.vertex_types(source.vertices) if source.vertices else graph.edge_types(source.edges)
    size = sum(file.bytes for kind in kinds.values() for file in kind.files)
    return InputFile(uri=graph.uri, bytes=size, version=_version(graph, graph.require_results(source.results)))


def _version(graph: Graph, results: dict[str, Result]) -> str:
    return GRAPH + digest([graph.folder.name, [result.folder.name for result in results.values()]])


def open_snapshot(file: InputFile, source: Source) -> Input:
    graph = open_graph(file.uri)
    if _version(graph, results := graph.require_results(source.results)) != file.version:
        raise GraphBuilderError(f"{file.uri} or its results changed during the build. Start a new build.")
    return _Vertices(graph, source.vertices, results) if source.vertices else _Edges(graph, source.edges or "")


class _SnapshotRows(Input):
    """Each of the type's files is a part."""

    def __init__(self, graph: Graph, schema: pa.Schema, rows: list[int]) -> None:
        self.name, self.schema, self._rows = graph.uri, schema, rows
        self.bytes = sum(rows) * len(schema) * _VALUE_BYTES

    def parts(self, part_bytes: int, probed: list[Any]) -> list[InputPart]:
        firsts = zip(self._rows, accumulate(self._rows, initial=1), strict=False)
        row_bytes = len(self.schema) * _VALUE_BYTES
        return [InputPart(rows * row_bytes, (index, first)) for index, (rows, first) in enumerate(firsts)]

    def read(self, part: InputPart, columns: list[str]) -> Iterator[Batch]:
        index, first = part.where
        return numbered(iter(self.table(index, columns).select(columns).to_batches(BATCH_ROWS)), first)

    def table(self, index: int, columns: list[str]) -> pa.Table:
        raise NotImplementedError


class _Vertices(_SnapshotRows):
    def __init__(self, graph: Graph, type: str, results: dict[str, Result]) -> None:
        self._files, self._snapshot, self._results = vertex_files(graph, type), graph.id, results
        fields = [tables.VERTEX.field("key"), *graph.manifest.vertex_types[type].properties]
        self._stored = [field.name for field in fields]
        self._names: dict[str, dict[str, str]] = {name: {} for name in results}
        """For each result, its columns by their names here."""
        for name, result in results.items():
            for column in list(result.schema)[2:]:
                taken = [field.name for field in fields]
                own = column.name if tables.free_name(column.name, taken) == column.name else f"{name}_{column.name}"
                fields.append(column.with_name(tables.free_name(own, taken)))
                self._names[name][fields[-1].name] = column.name
        super().__init__(graph, pa.schema(fields), [file.rows for file in self._files])

    def table(self, index: int, columns: list[str]) -> pa.Table:
        file = self._files[index]
        table = tables.read_parquet(file.location, ["uid", *(name for name in columns if name in self._stored)])
        for result, names in self._names.items():
            if wanted := {name: stored for name, stored in names.items() if name in columns}:
                rows = self._result_rows(self._results[result], file, table["uid"], list(wanted.values()))
                for name, stored in wanted.items():
                    table = table.append_column(name, rows[stored])
        return table

    def _result_rows(self, result: Result, file: VertexFile, uids: pa.ChunkedArray, columns: list[str]) -> pa.Table:
        """A result of another snapshot has other ids, so any of its files may hold these vertices."""
        schema, start = pa.schema(map(result.schema.field, ["uid", *columns])), 0
        found = [schema.empty_table()]
        for own in result.manifest.files:
            if result.snapshot != self._snapshot or (start < file.stop and file.start < start + own.rows):
                rows = tables.read_parquet(result.folder / own.path, schema.names).cast(schema)
                found.append(rows.filter(pc.is_in(rows["uid"], uids.combine_chunks())))
            start += own.rows
        rows = pa.concat_tables(found)
        return rows.take(pc.index_in(uids, rows["uid"].combine_chunks()))


class _Edges(_SnapshotRows):
    def __init__(self, graph: Graph, type: str) -> None:
        kind = graph.manifest.edge_types[type]
        self._files, self._vertices = [graph.folder / file.path for file in kind.files], vertex_files(graph)
        ends = [pa.field(f"{end}_{part}", pa.string()) for part in ("key", "type") for end in _ENDS]
        stored = [field for field in list(tables.edge_schema(kind))[2:] if kind.weighted or field.name != "weight"]
        self._stored = {tables.free_name(field.name, [end.name for end in ends]): field for field in stored}
        schema = pa.schema([*ends, *(field.with_name(name) for name, field in self._stored.items())])
        super().__init__(graph, schema, [file.rows for file in kind.files])

    def table(self, index: int, columns: list[str]) -> pa.Table:
        wanted = {name: field.name for name, field in self._stored.items() if name in columns}
        edges = tables.read_parquet(self._files[index], [*_ENDS.values(), *wanted.values()])
        ids = np.concatenate([values(edges[column]) for column in _ENDS.values()])
        ends = named(self._vertices, ids, lambda files, read: map(read, files))
        found = {name: edges[stored] for name, stored in wanted.items()}
        for number, end in enumerate(_ENDS):
            found |= {f"{end}_{part}": ends[part].slice(number * len(edges), len(edges)) for part in ("key", "type")}
        return pa.table(found)
