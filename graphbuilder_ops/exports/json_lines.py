"""`json`: a folder for each partition, with its vertices and edges as JSON Lines, and graph.json to describe them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.exports.replicas import BATCH_ROWS, for_each_partition
from graphbuilder_ops.exports.values import concatenated, joined_bytes, json_rows
from graphbuilder_ops.tables.blocks import Block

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
    """Compress the files."""

    def write(self, export: Export) -> str:
        manifest = export.manifest
        partitions = for_each_partition(
            export, _vertex_lines, _JsonLinesWriter(export.folder, export.edges(), self.gzip).write
        )
        description = {
            "format": "graphbuilder-json",
            "version": 1,
            "name": manifest.name,
            "fields": _FIELDS,
            "vertex_types": {
                name: {
                    "count": kind.count,
                    "first_id": kind.first_id,
                    "labels": kind.labels,
                    "properties": _types(export.vertex_properties(name)),
                }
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


def _vertex_lines(type: str, vertices: pa.Table, placement: pa.Table) -> pa.Array:
    ours = {
        "id": vertices["id"],
        "uid": vertices["uid"],
        "type": pa.repeat(type, len(vertices)),
        "key": vertices["key"],
    }
    ours |= {name: placement[name] for name in placement.column_names[1:]}
    return json_rows(pa.table(ours), {"properties": vertices.drop_columns(["id", "uid", "key"])})


@dataclass(frozen=True)
class _JsonLinesWriter:
    folder: Location
    edges: list[Block]
    gzip: bool

    def write(self, part: int, lines: Iterator[pa.Array]) -> dict[str, object]:
        vertices = self._save(part, "vertices", lines)
        return {"partition": part, "vertices": vertices, "edges": self._save(part, "edges", self._edge_lines(part))}

    def _edge_lines(self, part: int) -> Iterator[pa.Array]:
        for block in (block for block in self.edges if block.shard == part):
            for rows in map(pa.table, block.read().to_batches(BATCH_ROWS)):
                ours = rows.select(["src", "dst", "weight"]).add_column(2, "type", pa.repeat(block.type, len(rows)))
                yield json_rows(ours, {"properties": rows.drop_columns(["src", "dst", "weight"])})

    def _save(self, part: int, name: str, batches: Iterator[pa.Array]) -> dict[str, object]:
        path, count = f"partition-{part:04}/{name}.jsonl{'.gz' * self.gzip}", 0
        codec = pa.Codec("gzip", compression_level=1)
        with (self.folder / path).create() as file:
            for lines in batches:
                stop_if_cancelled()
                text = joined_bytes(concatenated(lines, "\n"))
                file.write(codec.compress(text) if self.gzip else text)  # gzip members may follow each other
                count += len(lines)
            if self.gzip and not count:
                file.write(codec.compress(b""))
        return {"path": path, "count": count}
