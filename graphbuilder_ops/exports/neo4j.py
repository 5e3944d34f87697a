"""`neo4j`: CSV for `neo4j-admin database import`, and the Cypher for its constraints."""

import re
import shlex
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Changes, Export, Format, Part
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID
from graphbuilder_ops.exports.values import PLAIN_KINDS, TIME_KINDS, as_text, carried_kinds, count, write_csv
from graphbuilder_ops.tables.arrays import values, whole

KINDS = [f"{kind}{list}" for kind in (*PLAIN_KINDS, *TIME_KINDS) for list in ("", "[]")]
_SEPARATOR = "\x1f"  # between a list's items; Neo4j has no way to escape it
_DEFAULT_BUFFER = 4 << 20


class Element(NamedTuple):
    """A vertex or edge type, as Neo4j will have it."""

    label: str
    names: dict[str, str]
    kinds: dict[str, str]


def elements(export: Export, reserved: tuple[str, ...] = ()) -> tuple[dict[str, Element], dict[str, Element]]:
    """The same for an import and for a load over Bolt, so that queries need not know which it was."""

    def described(schemas: dict[str, pa.Schema]) -> dict[str, Element]:
        labels = export.names(schemas, "type", _plain)
        return {
            type: Element(
                labels[type],
                export.names(schema.names, f"{type} property", _plain, reserved),
                carried_kinds(export.notes, type, schema, KINDS),
            )
            for type, schema in schemas.items()
        }

    key, manifest = pa.field("key", pa.string()), export.manifest
    export.note_undirected()
    return (
        described({type: export.vertex_properties(type).insert(0, key) for type in manifest.vertex_types}),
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
        files: list[_File] = []
        for section, types, ours, items in (
            ("nodes", nodes, {"uid": "uid:ID"}, export.vertices),
            ("relationships", rels, {SRC_UID: ":START_ID", DST_UID: ":END_ID"}, export.edges("uid")),
        ):
            files += (written := export.each(items, _Neo4jWriter(export.folder, section, types, list(ours)).write))
            paths = defaultdict(list)
            for file in written:
                paths[file.type].append(file.path)
            for number, (type, own) in enumerate(paths.items()):
                element, header = types[type], f"{section}/header-{number}.csv"
                typed = [
                    f"{element.names[type]}:{kind.replace('timestamp', 'datetime')}"
                    for type, kind in element.kinds.items()
                ]
                (export.folder / header).write(",".join([*ours.values(), *typed]).encode() + b"\n")
                arguments.append(f"--{section}={element.label}={','.join([header, *own])}")
        if not files:
            (export.folder / "nodes/header.csv").write(b"uid:ID\n")
            arguments.append("--nodes=nodes/header.csv")
        if any(file.has_line_breaks for file in files):
            arguments.append("--multiline-fields=true")
        if (longest := max((file.longest_row for file in files), default=0)) > _DEFAULT_BUFFER // 4:
            arguments.append(f"--read-buffer-size={4 * longest}")
        (export.folder / "import.args").write("".join(f'"{argument}"\n' for argument in arguments).encode())
        (export.folder / "schema.cypher").write(
            "".join(f"{constraint};\n" for constraint in constraints(nodes)).encode()
        )
        place = f"cd {shlex.quote(export.destination.uri)}" if export.destination.is_local else "# in a local copy"
        return (
            f"{place}\nneo4j-admin database import full neo4j @import.args\n"
            "cypher-shell --file schema.cypher    # once Neo4j has started"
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
    ours: list[str]

    def write(self, part: Part) -> _File:
        columns = [part.rows[name] for name in self.ours]
        for name, kind in self.types[part.type].kinds.items():
            column = whole(part.rows[name])
            if kind.endswith("[]"):
                column = _joined(f"{part.type}.{name}", column, part.changes)
            columns.append(as_text(column) if kind == "string" else column)
        path, texts = (
            f"{self.section}/part-{part.number:05}.csv",
            [column for column in columns if column.type == pa.string()],
        )
        write_csv(self.folder / path, columns)
        breaks = any(pc.any(pc.match_substring_regex(text, r"[\r\n]")).as_py() for text in texts)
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
