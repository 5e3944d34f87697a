"""`json`: a folder for each partition, with its vertices and edges as JSON Lines, and graph.json to describe them."""

import json
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.stages.arrays import scatter, values, whole
from graphbuilder_ops.stages.keyed import shuffle_to_all
from graphbuilder_ops.stages.sql import query, quoted
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.tables import read_parquet

_BATCH_ROWS = 1 << 17
_FIELDS = {
    "vertex": {
        "id": "dense, from 0; it holds in this export only",
        "uid": "permanent",
        "type": "with `key`, what identifies the vertex",
        "key": "text",
        "owner": "the partition that owns the vertex",
        "mirrors": "the other partitions that hold it; each of them lists it too",
        "in_degree": "in the whole graph",
        "out_degree": "in the whole graph",
        "properties": "as `vertex_types` lists them",
    },
    "edge": {
        "src": "a vertex's id",
        "dst": "a vertex's id",
        "type": "one of `edge_types`",
        "weight": "1 where the spec gave none",
        "properties": "as `edge_types` lists them, and `key` if the type has one",
    },
    "values": "Times are ISO 8601 in UTC. Decimals, nan, inf and -inf are strings. Bytes are base64.",
}


class JsonLines(Format):
    gzip: bool = False

    def write(self, export: Export) -> str:
        manifest, writer = export.graph.manifest, _Writer(export.graph, export.folder, self.gzip)
        vertex_files = [
            (type, *files)
            for type, kind in manifest.vertex_types.items()
            for files in zip(kind.files, kind.placement, strict=True)
        ]
        _, partitions = shuffle_to_all(export.runner, vertex_files, writer.deal, writer.write, manifest.partition.parts)
        description = {
            "format": "graphbuilder-json",
            "version": 1,
            "name": manifest.name,
            "fields": _FIELDS,
            "vertex_types": {
                name: {"count": kind.count, "first_id": kind.first_id, "properties": _types(kind.properties)}
                for name, kind in manifest.vertex_types.items()
            },
            "edge_types": {
                name: {
                    "count": kind.count,
                    "directed": kind.directed,
                    "endpoints": kind.endpoints,
                    "properties": _types(kind.properties),
                }
                for name, kind in manifest.edge_types.items()
            },
            "partitions": partitions,
        }
        (export.folder / "graph.json").write(json.dumps(description, indent=1).encode())
        return f"Start from {export.destination / 'graph.json'}, which describes the files and their fields."


def _types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: str(field.type) for field in schema}


@dataclass(frozen=True)
class _Writer:
    graph: Graph
    folder: Location
    gzip: bool

    def deal(self, files: tuple[str, DataFile, DataFile]) -> Generator[Piece, None, None]:
        """Send each vertex's line to every partition that holds it."""
        type, vertices, placement = files[0], *(read_parquet(self.graph.folder / file.path) for file in files[1:])
        for start in range(0, len(vertices), _BATCH_ROWS):
            rows, places = vertices.slice(start, _BATCH_ROWS), placement.slice(start, _BATCH_ROWS)
            ours = {"id": rows["id"], "uid": rows["uid"], "type": pa.repeat(type, len(rows)), "key": rows["key"]}
            ours |= {name: places[name] for name in places.column_names[1:]}
            lines, mirrors = _lines(ours, rows.drop_columns(["id", "uid", "key"])), whole(places["mirrors"])
            copies = np.append(np.arange(len(rows)), values(pc.list_parent_indices(mirrors)))
            parts, order = (
                np.append(values(places["owner"]), values(mirrors.flatten())),
                np.argsort(copies, kind="stable"),
            )
            for part, chosen, _ in scatter(pa.table({"row": copies[order]}), parts[order]):
                yield Piece(part, pa.table({"line": lines.take(whole(chosen["row"]))}))

    def write(self, part: int, pieces: Iterator[Piece]) -> dict[str, object]:
        vertices = self._save(part, "vertices", (whole(piece.table["line"]) for piece in pieces))
        return {"partition": part, "vertices": vertices, "edges": self._save(part, "edges", self._edge_lines(part))}

    def _edge_lines(self, part: int) -> Iterator[pa.Array]:
        for type, kind in self.graph.manifest.edge_types.items():
            for file in (file for file in kind.files if file.partition == part):
                for rows in map(pa.table, read_parquet(self.graph.folder / file.path).to_batches(_BATCH_ROWS)):
                    ours = {
                        "src": rows["src"],
                        "dst": rows["dst"],
                        "type": pa.repeat(type, len(rows)),
                        "weight": rows["weight"],
                    }
                    yield _lines(ours, rows.drop_columns(["src", "dst", "weight"]))

    def _save(self, part: int, name: str, batches: Iterator[pa.Array]) -> dict[str, object]:
        path, count = f"partition-{part:04}/{name}.jsonl{'.gz' * self.gzip}", 0
        codec = pa.Codec("gzip", compression_level=1)
        with (self.folder / path).create() as file:
            for lines in batches:
                stop_if_cancelled()
                offsets = np.frombuffer(lines.buffers()[1], np.int32)[lines.offset :]
                text = lines.buffers()[2][offsets[0] : offsets[len(lines)]]
                file.write(codec.compress(text) if self.gzip else text)  # gzip members may follow each other
                count += len(lines)
            if self.gzip and not count:
                file.write(codec.compress(b""))
        return {"path": path, "count": count}


def _lines(ours: dict[str, pa.Array], properties: pa.Table) -> pa.Array:
    columns = {f"p{index}": column.cast(_zoneless(column.type)) for index, column in enumerate(properties.columns)}
    pairs = [f"{quoted(it.name)} := {_as_json(f'p{index}', it.type)}" for index, it in enumerate(properties.schema)]
    nested = f"struct_pack({', '.join(pairs)})" if pairs else "'{}'::JSON"
    fields = ", ".join(f"{quoted(name)} := {quoted(name)}" for name in ours)
    sql = f"SELECT to_json(struct_pack({fields}, properties := {nested}))::VARCHAR || chr(10) FROM rows"
    return whole(query(sql, pa.table(ours | columns))[0])


def _zoneless(type: pa.DataType) -> pa.DataType:
    if pa.types.is_list(type):
        return pa.list_(_zoneless(type.value_type))
    return pa.timestamp(type.unit) if pa.types.is_timestamp(type) else type


def _as_json(value: str, type: pa.DataType) -> str:
    """SQL for a value in a form that JSON carries exactly."""
    if pa.types.is_list(type) or pa.types.is_fixed_size_list(type):
        return f"list_transform({value}, lambda item: {_as_json('item', type.value_type)})"
    if pa.types.is_struct(type):
        fields = ", ".join(f"{quoted(it.name)} := {_as_json(f'({value}).{quoted(it.name)}', it.type)}" for it in type)
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({fields}) END"
    if pa.types.is_floating(type):
        return f"CASE WHEN isfinite({value}) THEN to_json({value}) ELSE to_json({value}::VARCHAR) END"
    if pa.types.is_timestamp(type):
        return f"replace({value}::{'TIMESTAMP_NS' if type.unit == 'ns' else 'TIMESTAMP'}::VARCHAR, ' ', 'T') || 'Z'"
    if pa.types.is_binary(type) or pa.types.is_fixed_size_binary(type):
        return f"to_base64({value})"
    return f"{value}::VARCHAR" if pa.types.is_decimal(type) else value
