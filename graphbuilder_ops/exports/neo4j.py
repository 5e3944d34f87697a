"""`neo4j`: CSV for `neo4j-admin database import`, and the Cypher for its constraints.

The import has the marks and the record that `load` would have left, so `load` can go on from it with deltas. Only a
relationship's `_graph` and its whole `_id` are left for `load` to add, as numbering equal edges takes a shuffle.
"""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_serializer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Changes, Export, Format, Part
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID, lean_edges, value_hashes, valued_columns
from graphbuilder_ops.exports.csv_text import write_csv
from graphbuilder_ops.exports.values import PLAIN_KINDS, TIME_KINDS, Column, as_text, carried_kinds, count, has_any
from graphbuilder_ops.store.holdings import Holding
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import Record
from graphbuilder_ops.tables.arrays import values, whole

KINDS = [f"{kind}{list}" for kind in (*PLAIN_KINDS, *TIME_KINDS) for list in ("", "[]")]
RECORD = "GraphBuilderLoad"
_MARKS = ("_graph", "_snapshot", "_id")
_SEPARATOR = "\x1f"  # between a list's items; Neo4j has no way to escape it
_DEFAULT_BUFFER = 4 << 20


class Element(NamedTuple):
    """A vertex or edge type, as Neo4j will have it."""

    label: str
    names: dict[str, str]
    kinds: dict[str, str]
    further_labels: tuple[str, ...] = ()


def node_pattern(element: Element) -> str:
    return f"(it:`{element.label}`)"


def rel_pattern(element: Element) -> str:
    return f"()-[it:`{element.label}`]->()"


class LoadState(Record):
    """What the database holds, as its RECORD node has it."""

    holdings: list[Holding] = Field(default_factory=list)
    """One after a finished load. None while the rows may be anything."""
    properties: dict[str, set[str]] = Field(default_factory=dict)
    """For each pattern, those that loads have written."""
    labels: dict[str, set[str]] = Field(default_factory=dict)
    """Likewise, the further labels."""
    is_imported: bool = False
    """Whether some relationships may still be as the importer made them."""
    attempt: str = ""

    @classmethod
    def of(cls, export: Export, nodes: dict[str, Element], rels: dict[str, Element]) -> "LoadState":
        patterns = {node_pattern(node): node for node in nodes.values()}
        labels = {pattern: set(node.further_labels) for pattern, node in patterns.items()}
        patterns |= {rel_pattern(rel): rel for rel in rels.values()}
        properties = {pattern: set(element.names.values()) for pattern, element in patterns.items()}
        return cls(holdings=[Holding.of(export.graph, export.results)], properties=properties, labels=labels)

    @field_serializer("properties", "labels")
    def _in_order(self, names: dict[str, set[str]]) -> dict[str, list[str]]:
        return {pattern: sorted(own) for pattern, own in names.items()}


def elements(export: Export) -> tuple[dict[str, Element], dict[str, Element]]:
    """The same for an import and for a load over Bolt, so that queries need not know which it was."""

    def described(schemas: dict[str, pa.Schema]) -> dict[str, Element]:
        labels = export.names(schemas, "type", _plain, [RECORD])
        return {
            type: Element(
                labels[type],
                export.names(schema.names, f"{type} property", _plain, _MARKS),
                carried_kinds(export.notes, type, schema, KINDS),
            )
            for type, schema in schemas.items()
        }

    key, manifest = pa.field("key", pa.string()), export.manifest
    export.note_undirected()
    nodes = described({type: export.vertex_properties(type).insert(0, key) for type in manifest.vertex_types})
    further = export.further_labels(_plain, [RECORD, *(node.label for node in nodes.values())])
    return (
        {type: node._replace(further_labels=further[type]) for type, node in nodes.items()},
        described({type: export.edge_values(type) for type in manifest.edge_types}),
    )


def is_renamed(old: dict[str, Element], new: dict[str, Element]) -> bool:
    """Whether a type or a property that both have is named otherwise, as when a newcomer has taken its name."""
    pairs = [(old[type], new[type]) for type in old.keys() & new.keys()]
    return any(
        a.label != b.label or any(b.names.get(type, name) != name for type, name in a.names.items()) for a, b in pairs
    )


def _plain(name: str) -> str:
    """Without what has a meaning in the importer's headers and arguments, or between backquotes."""
    return re.sub(r'[\x00-\x1f:=,"`\\(){}]|^\s|\s$', "_", name)


def constraints(nodes: dict[str, Element]) -> list[str]:
    return [
        f"CREATE CONSTRAINT IF NOT EXISTS FOR (node:`{element.label}`) REQUIRE node.{name} IS UNIQUE"
        for element in nodes.values()
        for name in ("uid", "key")
    ]


def require_no_null_items(name: str, lists: pa.Array) -> None:
    if lists.flatten().null_count:
        raise GraphBuilderError(f"Neo4j cannot hold a list with a null in it, and {name} has one. Make it a string.")


class Neo4j(Format):
    def write(self, export: Export) -> str:
        nodes, rels = elements(export)
        arguments = ["--id-type=integer", "--array-delimiter=U+001F", "--strict=true"]
        marks = {"_graph:long": Log(export.graph.root).lineage(), "_snapshot:long": export.graph.id}
        keyed = {type for type, kind in export.manifest.edge_types.items() if kind.keyed}
        ends = {":START_ID": SRC_UID, ":END_ID": DST_UID}
        node_writer = _Neo4jWriter(export.folder, "nodes", nodes, {"uid:ID": "uid"}, marks, set(), {})
        rel_marks, valued = {"_snapshot:long": export.graph.id}, valued_columns(export.manifest)
        rel_writer = _Neo4jWriter(export.folder, "relationships", rels, ends, rel_marks, keyed, valued)
        files: list[_File] = []
        for writer, items in (
            (node_writer, export.vertices),
            (rel_writer, export.only([], lean_edges(export.graph)).edges("uid")),
        ):
            files += (written := export.each(items, writer.write))
            arguments += writer.arguments(written)
        state = LoadState.of(export, nodes, rels).model_copy(update={"is_imported": True}).model_dump_json()
        record = [pa.array([value]) for value in (*marks.values(), state)]
        write_csv(export.folder / "record.csv", record, ["graph:long", "snapshot:long", "state:string"])
        arguments.append(f"--nodes={RECORD}=record.csv")
        if any(file.has_line_breaks for file in files):
            arguments.append("--multiline-fields=true")
        if (longest := max((file.longest_row for file in files), default=0)) > _DEFAULT_BUFFER // 4:
            arguments.append(f"--read-buffer-size={4 * longest}")
        (export.folder / "import.args").write("".join(f'"{argument}"\n' for argument in arguments).encode())
        (export.folder / "schema.cypher").write(
            "".join(f"{constraint};\n" for constraint in constraints(nodes)).encode()
        )
        loading = ["graphbuilder", "load", export.graph.root.uri, "--into", "bolt://HOST:7687"]
        place = f"cd {shlex.quote(export.destination.uri)}" if export.destination.is_local else "# in a local copy"
        return (
            f"{place}\nneo4j-admin database import full neo4j @import.args\n"
            "cypher-shell --file schema.cypher    # once Neo4j has started\n"
            "# To keep the database up to date by deltas, run this now and after each build:\n"
            f"# {shlex.join([*loading, *(word for name in export.results for word in ('--results', name))])}"
        )


class _File(NamedTuple):
    type: str
    path: str
    has_line_breaks: bool
    longest_row: int


@dataclass(frozen=True)
class _Neo4jWriter:
    folder: Location
    section: str
    types: dict[str, Element]
    ids: dict[str, str]
    """The columns that come first, by their headers."""
    marks: dict[str, int]
    keyed: set[str]
    valued: dict[str, list[str]]

    def arguments(self, files: list[_File]) -> list[str]:
        """Writes each type's header, and gives the importer's arguments."""
        paths, arguments = defaultdict(list), []
        for file in files:
            paths[file.type].append(file.path)
        for number, (type, own) in enumerate(paths.items()):
            element, header = self.types[type], f"{self.section}/header-{number}.csv"
            kinds = element.kinds.items()
            typed = [f"{element.names[name]}:{kind.replace('timestamp', 'datetime')}" for name, kind in kinds]
            identity = ["_id:string"] * (type in self.keyed or type in self.valued)
            (self.folder / header).write(",".join([*self.ids, *typed, *identity, *self.marks]).encode() + b"\n")
            labels = ":".join([element.label, *element.further_labels])
            arguments.append(f"--{self.section}={labels}={','.join([header, *own])}")
        return arguments

    def write(self, part: Part) -> _File:
        columns: list[Column | int] = [part.rows[name] for name in self.ids.values()]
        for name, kind in self.types[part.type].kinds.items():
            if name not in part.rows.column_names:  # the weight of unweighted edges
                columns.append(1)
                continue
            column = whole(part.rows[name])
            if kind.endswith("[]"):
                column = _joined(f"{part.type}.{name}", column, part.changes)
            columns.append(as_text(column) if kind == "string" else column)
        if part.type in self.keyed:
            columns.append(part.rows["key"])
        elif part.type in self.valued:
            columns.append(pa.array(value_hashes(part.rows, self.valued[part.type])))
        path, texts = (
            f"{self.section}/part-{part.number:05}.csv",
            [column for column in columns if not isinstance(column, int) and column.type == pa.string()],
        )
        write_csv(self.folder / path, [*columns, *self.marks.values()])
        breaks = any(has_any(text, b"\r\n") for text in texts)
        return _File(part.type, path, breaks, sum(pc.max(pc.binary_length(text)).as_py() or 0 for text in texts))


def _joined(name: str, lists: pa.Array, changes: Changes) -> pa.Array:
    require_no_null_items(name, lists)
    items, lengths = as_text(lists.flatten()), pc.list_value_length(lists)
    if pc.any(pc.match_substring(items, _SEPARATOR)).as_py():
        raise GraphBuilderError(
            f"Neo4j's importer cannot read a list with U+001F in it, and {name} has one. Use `load`."
        )
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths.fill_null(0))])
    text = pc.binary_join(pa.ListArray.from_arrays(values(offsets), items, mask=lists.is_null()), _SEPARATOR)
    empty = pc.equal(text, "")
    changes[name, "are left out: the importer has no way to write an empty list, or one of an empty string"] += count(
        empty
    )
    return pc.if_else(empty, None, text)
