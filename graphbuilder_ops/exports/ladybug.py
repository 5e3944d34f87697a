"""`ladybug`: Parquet files, and the Cypher that loads them into Ladybug (or Kuzu)."""

import glob
import shlex
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID, by_endpoint_types
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.parquet import storable
from graphbuilder_ops.store.tables import VERTEX, encode_parquet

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


class LadybugTable(NamedTuple):
    name: str
    """In backquotes, as the columns' are."""
    names: dict[str, str]
    types: dict[str, str]
    columns: pa.Schema
    """As the files hold them: COPY goes by position, so one list gives both."""

    @property
    def definitions(self) -> list[str]:
        return [f"{self.names[column]} {type}" for column, type in self.types.items()]


class Tables(NamedTuple):
    nodes: dict[str, LadybugTable]
    rels: dict[str, LadybugTable]
    statements: list[str]
    """Those that create them."""


class Ladybug(Format):
    def write(self, export: Export) -> str:
        tables = tables_for(export)
        statements = [*tables.statements, *write_files(export, tables)]
        (export.folder / "load.cypher").write("".join(f"{statement};\n" for statement in statements).encode())
        if not export.destination.is_local:
            return f"Run {export.destination / 'load.cypher'} in Ladybug, with its httpfs extension and your S3 keys."
        arguments = shlex.join([f"{export.manifest.name}.lbug", f"{export.destination}/load.cypher"])
        return f'python -c "{_LOADER}" {arguments}'


def tables_for(export: Export) -> Tables:
    manifest = export.manifest
    joining = {type: kind for type, kind in manifest.edge_types.items() if kind.endpoints}
    node_names = export.names(manifest.vertex_types, "type", _table_name)  # nodes and edges share one set of names
    rel_names = export.names(joining, "type", _table_name, node_names.values())
    nodes = {
        type: _table(export, type, name, pa.schema([*VERTEX.remove(0), *export.vertex_properties(type)]), [])
        for type, name in node_names.items()
    }
    rels = {
        type: _table(export, type, name, export.edge_values(type), ["from", "to"]) for type, name in rel_names.items()
    }
    export.note_undirected()
    export.note_labels_left_out()
    statements = [
        f"CREATE NODE TABLE {node_table.name}({', '.join(node_table.definitions)}, PRIMARY KEY(`uid`))"
        for node_table in nodes.values()
    ]
    for type, table in rels.items():
        pairs = [f"FROM {nodes[src].name} TO {nodes[dst].name}" for src, dst in joining[type].endpoints]
        statements.append(f"CREATE REL TABLE {table.name}({', '.join([*pairs, *table.definitions])})")
    return Tables(nodes, rels, statements)


def write_files(export: Export, tables: Tables) -> list[str]:
    """Gives the statements that copy them in."""
    writer, copies = _LadybugWriter(export.manifest, export.folder, tables.nodes, tables.rels), defaultdict(list)
    for files in [
        *export.each(export.vertices, writer.write_nodes),
        *export.each(export.edges("uid"), writer.write_rels),
    ]:
        for name, options, path in files:
            copies[name, options].append(export.destination / path)
    return [f"COPY {name} FROM {file_list(files)}{options}" for (name, options), files in copies.items()]


def file_list(files: list[Location]) -> str:
    return f"[{', '.join(cypher_text(glob.escape(file.uri)) for file in files)}]"


def _unquoted(name: str) -> str:
    return name.replace("`", "'")


def _table_name(type: str) -> str:
    """A query takes what comes before a dot for a database's name, even in backquotes."""
    return _unquoted(type).replace(".", "_")


def _table(export: Export, type: str, name: str, schema: pa.Schema, reserved: list[str]) -> LadybugTable:
    names = export.names(schema.names, f"{type} property", _unquoted, [*_RESERVED, *reserved])
    types = {field.name: _column_type(field.type, f"{type}.{field.name}") for field in schema}
    return LadybugTable(
        f"`{name}`",
        {column: f"`{written}`" for column, written in names.items()},
        {column: declared for column, (declared, _) in types.items()},
        pa.schema({column: stored for column, (_, stored) in types.items()}),
    )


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


def cypher_text(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


_File = tuple[str, str, str]  # its table, the options of its COPY, and its path


@dataclass(frozen=True)
class _LadybugWriter:
    """No column is delta-packed: Ladybug 0.22 silently misreads large values in that encoding."""

    manifest: Manifest
    folder: Location
    nodes: dict[str, LadybugTable]
    rels: dict[str, LadybugTable]

    def write_nodes(self, part: Part) -> list[_File]:
        table, path = self.nodes[part.type], f"nodes/{part.number:05}.parquet"
        (self.folder / path).write(encode_parquet(as_stored(part.rows, table)))
        return [(table.name, "", path)]

    def write_rels(self, part: Part) -> list[_File]:
        table, files = self.rels[part.type], list[_File]()
        for src, dst, edges in by_endpoint_types(part.rows, self.manifest):
            path = f"rels/{part.number:05}-{len(files)}.parquet"
            rows = as_stored(edges, table).add_column(0, "src", edges[SRC_UID]).add_column(1, "dst", edges[DST_UID])
            (self.folder / path).write(encode_parquet(rows))
            source, target = (cypher_text(self.nodes[type].name[1:-1]) for type in (src, dst))
            files.append((table.name, f" (from={source}, to={target})", path))
        return files


def as_stored(rows: pa.Table, table: LadybugTable) -> pa.Table:
    columns, rows = {}, storable(rows)
    for field in (column for column in table.columns if column.name in rows.column_names):
        try:
            columns[field.name] = rows[field.name].cast(field.type)
        except pa.ArrowInvalid as error:
            raise GraphBuilderError(
                f"Ladybug cannot hold {table.name}.{field.name} exactly: {error}. State its type in the spec."
            ) from None
    return pa.table(columns)
