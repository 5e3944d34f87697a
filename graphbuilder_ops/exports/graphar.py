"""`graphar`: Apache GraphAr (gar/v1), with each edge type's lists ordered by source."""

import re
import shlex
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from pydantic import Field

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Changes, Export, Format
from graphbuilder_ops.exports.blocks import by_endpoint_types
from graphbuilder_ops.exports.values import PLAIN_KINDS, TIME_KINDS, as_text, carried_kinds, count
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import VERTEX, encode_parquet, free_name
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.joins import shuffle_to_all

_SCALARS = {
    "string": ("string", pa.string()),
    "boolean": ("bool", pa.bool_()),
    "long": ("int64", pa.int64()),
    "float": ("float", pa.float32()),
    "double": ("double", pa.float64()),
    "date": ("date", pa.date32()),
    "timestamp": ("timestamp", pa.timestamp("ms")),
}
_TYPES = _SCALARS | {
    f"{kind}[]": (f"list<{_SCALARS[kind][0]}>", pa.list_(_SCALARS[kind][1]))
    for kind in ("string", "long", "float", "double")
}
_GROUP = "properties"
_INDEXES = ("_graphArVertexIndex", "_graphArSrcIndex", "_graphArDstIndex")


class _Set(NamedTuple):
    """A vertex type, or the edges of one type between two vertex types."""

    type: str
    ends: tuple[str, ...]
    """The vertex type by which it is chunked, and for edges the target's."""
    prefix: str
    names: dict[str, str]
    kinds: dict[str, str]


class _Indented(yaml.SafeDumper):
    """GraphAr's parser reads a list only if it is indented below its key."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


class GraphAr(Format):
    vertex_chunk: Annotated[int, Field(ge=1)] = 1 << 18
    """Vertices in a chunk."""
    edge_chunk: Annotated[int, Field(ge=1)] = 1 << 22
    """Edges in a chunk."""

    def write(self, export: Export) -> str:
        manifest, files = export.manifest, dict[str, dict[str, Any]]()
        labels = export.names(
            [*manifest.vertex_types, *manifest.edge_types], "type", lambda name: re.sub(r"\W", "_", name)
        )
        export.note_labels_left_out()
        sets = []
        for type in manifest.vertex_types:
            sets.append(
                _set(
                    export,
                    type,
                    (type,),
                    f"vertex/{labels[type]}/",
                    pa.schema([*VERTEX.remove(0), *export.vertex_properties(type)]),
                )
            )
            files[f"{labels[type]}.vertex.yml"] = {
                "type": labels[type],
                "chunk_size": self.vertex_chunk,
                **_described(sets[-1]),
            }
        for type, kind in manifest.edge_types.items():
            common = _set(export, type, (), "", export.edge_values(type))
            for src, dst in kind.endpoints:
                file = free_name(
                    f"{labels[src]}_{labels[type]}_{labels[dst]}", [file.partition(".")[0] for file in files]
                )
                sets.append(common._replace(ends=(src, dst), prefix=f"edge/{file}/"))
                files[f"{file}.edge.yml"] = {
                    **{"src_type": labels[src], "edge_type": labels[type], "dst_type": labels[dst]},
                    **{
                        "chunk_size": self.edge_chunk,
                        "src_chunk_size": self.vertex_chunk,
                        "dst_chunk_size": self.vertex_chunk,
                    },
                    "directed": kind.directed,
                    "adj_lists": [{"ordered": True, "aligned_by": "src", "file_type": "parquet"}],
                    **_described(sets[-1]),
                }
        sizes = [manifest.vertex_types[edge_set.ends[0]].count for edge_set in sets]
        chunks = [
            (edge_set, chunk)
            for edge_set, size in zip(sets, sizes, strict=True)
            for chunk in range(-(-size // self.vertex_chunk))
        ]
        writer = _GrapharWriter(manifest, export.folder, chunks, self.vertex_chunk, self.edge_chunk)
        items = [*((block, False) for block in export.vertices), *((block, True) for block in export.edges())]
        export.note_changes(shuffle_to_all(export.runner, items, writer.send, writer.write, len(chunks)).reduced)
        for edge_set, size in zip(sets, sizes, strict=True):
            _write_count(
                export.folder / f"{edge_set.prefix}{'ordered_by_source/' * (len(edge_set.ends) > 1)}vertex_count", size
            )
        lists = {
            section: [file for file in files if file.endswith(f".{end}.yml")]
            for section, end in (("vertices", "vertex"), ("edges", "edge"))
        }
        files[main := f"{manifest.name}.graph.yml"] = {"name": manifest.name, **lists, "version": "gar/v1"}
        for name, content in files.items():
            (export.folder / name).write(
                yaml.dump(content, Dumper=_Indented, sort_keys=False, allow_unicode=True).encode()
            )
        return f"graphar show --path {shlex.quote((export.destination / main).uri)}"


def _set(export: Export, type: str, ends: tuple[str, ...], prefix: str, schema: pa.Schema) -> _Set:
    names = export.names(schema.names, f"{type} property", lambda name: re.sub(r"\W", "_", name), _INDEXES)
    return _Set(
        type, ends, prefix, names, carried_kinds(export.notes, type, schema, {*PLAIN_KINDS, *TIME_KINDS, *_TYPES})
    )


def _described(set: _Set) -> dict[str, Any]:
    properties = [
        {"name": set.names[name], "data_type": _TYPES[kind][0], "is_primary": primary, "is_nullable": not primary}
        for name, kind in set.kinds.items()
        for primary in [name == "key" and len(set.ends) == 1]
    ]
    groups = [{"prefix": f"{_GROUP}/", "file_type": "parquet", "properties": properties}]
    return {"prefix": set.prefix, "property_groups": groups, "version": "gar/v1"}


def _write_count(file: Location, number: int) -> None:
    file.write(number.to_bytes(8, "little"))


@dataclass(frozen=True)
class _GrapharWriter:
    manifest: Manifest
    folder: Location
    chunks: list[tuple[_Set, int]]
    """By bucket."""
    vertex_chunk: int
    edge_chunk: int

    def send(self, item: tuple[Block, bool]) -> Generator[Piece, None, None]:
        (block, is_edges), kinds = item, self.manifest.vertex_types
        firsts = {
            (edge_set.type, edge_set.ends): bucket for bucket, (edge_set, chunk) in enumerate(self.chunks) if not chunk
        }
        rows = block.read()
        for *ends, table in by_endpoint_types(rows, self.manifest) if is_edges else [(block.type, rows)]:
            columns = ("src", "dst") if is_edges else ("id",)
            for column, type in zip(columns, ends, strict=True):
                table = with_column(table, column, values(table[column]) - kinds[type].first_id)
            yield from scatter(table, firsts[block.type, tuple(ends)] + values(table[columns[0]]) // self.vertex_chunk)

    def write(self, bucket: int, pieces: Iterator[Piece]) -> Changes:
        (set, chunk), rows, changes = self.chunks[bucket], gather(pieces).get(""), Changes()
        if len(set.ends) == 1:
            table = _properties(set, rows, changes).add_column(0, _INDEXES[0], rows["id"])  # type: ignore[index]
            (self.folder / f"{set.prefix}{_GROUP}/chunk{chunk}").write(encode_parquet(table))
            return changes
        folder, first = self.folder / f"{set.prefix}ordered_by_source", chunk * self.vertex_chunk
        size = min(self.vertex_chunk, self.manifest.vertex_types[set.ends[0]].count - first)
        degrees = np.zeros(size, np.int64)
        if rows is not None:
            rows = rows.sort_by([("src", "ascending"), ("dst", "ascending")])
            degrees = np.bincount(values(rows["src"]) - first, minlength=size)
            for number, start in enumerate(range(0, len(rows), self.edge_chunk)):
                part, name = rows.slice(start, self.edge_chunk), f"part{chunk}/chunk{number}"
                (folder / "adj_list" / name).write(
                    encode_parquet(part.select(["src", "dst"]).rename_columns(_INDEXES[1:]))
                )
                (folder / _GROUP / name).write(encode_parquet(_properties(set, part, changes)))
        offsets = pa.table({"_graphArOffset": np.append(0, np.cumsum(degrees))})
        (folder / f"offset/chunk{chunk}").write(encode_parquet(offsets))
        _write_count(folder / f"edge_count{chunk}", int(degrees.sum()))
        return changes


def _properties(set: _Set, rows: pa.Table, changes: Changes) -> pa.Table:
    columns = {}
    for name, kind in set.kinds.items():
        column = as_text(rows[name]) if kind == "string" else rows[name]
        if kind == "timestamp":
            exact, column = column, pc.floor_temporal(column, unit="millisecond")
            changes[f"{set.type}.{name}", "are cut to milliseconds"] += count(pc.not_equal(column, exact))
        columns[set.names[name]] = column.cast(_TYPES[kind][1])
    return pa.table(columns)
