"""`ladybug`: Parquet files, and the Cypher that loads them into Ladybug (or Kuzu)."""

import glob
import shlex
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.exports.endpoints import DST_UID, SRC_UID, by_endpoint_types, edges_with_uids
from graphbuilder_ops.stages.draft import Block
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile

_RESERVED = ("_id", "_label", "_src", "_dst", "_nodes", "_rels", "_length", "_direction", "_row_offset", "rowid")
_TYPES = {
    pa.string(): "STRING",
    pa.binary(): "BLOB",
    pa.bool_(): "BOOLEAN",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
    pa.date32(): "DATE",
}
_LOADER = (
    "import ladybug, sys; "
    "ladybug.Connection(ladybug.Database(sys.argv[1])).execute(open(sys.argv[2], encoding='utf-8').read())"
)


class _Table(NamedTuple):
    name: str
    definitions: list[str]
    columns: pa.Schema
    """As the files hold them: COPY goes by position, so one list gives both."""


class Ladybug(Format):
    def write(self, export: Export) -> str:
        graph, manifest, taken = export.graph, export.graph.manifest, list[str]()
        nodes = {
            type: _table(export, type, tables.vertex_schema(kind).remove(0), taken, [])
            for type, kind in manifest.vertex_types.items()
        }
        rels = {
            type: _table(export, type, tables.edge_schema(kind).remove(0).remove(0), taken, ["from", "to"])
            for type, kind in manifest.edge_types.items()
            if kind.endpoints
        }
        writer = _Writer(graph, export.folder, nodes, rels)
        vertex_files = [(type, file) for type, kind in manifest.vertex_types.items() for file in kind.files]
        node_files = export.runner.engine.map(list(enumerate(vertex_files)), writer.write_nodes)
        rel_files = export.runner.engine.map(list(enumerate(edges_with_uids(export.runner, graph))), writer.write_rels)

        script = [
            f"CREATE NODE TABLE {it.name}({', '.join(it.definitions)}, PRIMARY KEY(`uid`));" for it in nodes.values()
        ]
        for type, table in rels.items():
            pairs = [f"FROM {nodes[src].name} TO {nodes[dst].name}" for src, dst in manifest.edge_types[type].endpoints]
            script.append(f"CREATE REL TABLE {table.name}({', '.join([*pairs, *table.definitions])});")
            if not manifest.edge_types[type].directed:
                export.notes.append(f"{type} is undirected and stored once: match it as (a)-[:{table.name}]-(b).")
        copies = defaultdict(list)
        for name, options, path in [*node_files, *(file for files in rel_files for file in files)]:
            copies[name, options].append(_text(glob.escape((export.destination / path).uri)))
        script += [f"COPY {name} FROM [{', '.join(paths)}]{options};" for (name, options), paths in copies.items()]
        (export.folder / "load.cypher").write("\n".join(script).encode() + b"\n")
        if not export.destination.is_local:
            return f"Run {export.destination / 'load.cypher'} in Ladybug, with its httpfs extension and your S3 keys."
        arguments = shlex.join([f"{manifest.name}.lbug", f"{export.destination}/load.cypher"])
        return f'python -c "{_LOADER}" {arguments}'


def _table(export: Export, type: str, schema: pa.Schema, taken: list[str], reserved: list[str]) -> _Table:
    """Ladybug's names ignore case, and nodes and edges share them."""

    def named(name: str, what: str, others: list[str]) -> str:
        free = tables.free_name(name.replace("`", "'"), others)
        if free != name:
            export.notes.append(f"The {what} {name!r} is named {free!r}, as Ladybug cannot take its own name.")
        others.append(free)
        return f"`{free}`"

    used, definitions, fields = [*_RESERVED, *reserved], [], []
    for field in schema:
        declared, stored = _column_type(field.type, f"{type}.{field.name}")
        definitions.append(f"{named(field.name, f'{type} property', used)} {declared}")
        fields.append(pa.field(field.name, stored))
    return _Table(named(type, "type", taken), definitions, pa.schema(fields))


def _column_type(type: pa.DataType, name: str) -> tuple[str, pa.DataType]:
    """Ladybug's type, and the Arrow type in which the file holds it."""
    if pa.types.is_list(type) or pa.types.is_fixed_size_list(type):
        item, stored = _column_type(type.value_type, name)
        return f"{item}[{getattr(type, 'list_size', '')}]", pa.list_(stored)
    if pa.types.is_integer(type):
        return str(type).upper(), type
    if pa.types.is_decimal(type):  # it refuses Arrow's decimals, and reads their text exactly
        return f"DECIMAL({type.precision}, {type.scale})", pa.string()
    if pa.types.is_timestamp(type):
        return "TIMESTAMP", pa.timestamp("us")
    if type not in _TYPES:
        raise GraphBuilderError(
            f"The ladybug export cannot carry {name}, a {type}. Give it `type: string` in the spec."
        )
    return _TYPES[type], type


def _text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


_File = tuple[str, str, str]  # its table, the options of its COPY, and its path


@dataclass(frozen=True)
class _Writer:
    """No column is delta-packed: Ladybug 0.22 silently misreads large values in that encoding."""

    graph: Graph
    folder: Location
    nodes: dict[str, _Table]
    rels: dict[str, _Table]

    def write_nodes(self, item: tuple[int, tuple[str, DataFile]]) -> _File:
        number, (type, file) = item
        vertices, path = tables.read_parquet(self.graph.folder / file.path), f"nodes/{number:05}.parquet"
        (self.folder / path).write(tables.encode_parquet(_stored(vertices, self.nodes[type])))
        return self.nodes[type].name, "", path

    def write_rels(self, item: tuple[int, Block]) -> list[_File]:
        (number, block), files = item, list[_File]()
        table = self.rels[block.type]
        for src, dst, edges in by_endpoint_types(block.read(), self.graph.manifest):
            path = f"rels/{number:05}-{len(files)}.parquet"
            rows = _stored(edges, table).add_column(0, "src", edges[SRC_UID]).add_column(1, "dst", edges[DST_UID])
            (self.folder / path).write(tables.encode_parquet(rows))
            source, target = (_text(self.nodes[type].name[1:-1]) for type in (src, dst))
            files.append((table.name, f" (from={source}, to={target})", path))
        return files


def _stored(rows: pa.Table, table: _Table) -> pa.Table:
    columns = {}
    for field in table.columns:
        try:
            columns[field.name] = rows[field.name].cast(field.type)
        except pa.ArrowInvalid as error:
            raise GraphBuilderError(
                f"Ladybug cannot hold {table.name}.{field.name} exactly: {error}. State its type in the spec."
            ) from None
    return pa.table(columns)
