"""`graphml` and `gexf`: one XML file, for Gephi, networkx and others. Tasks write its parts, and join them."""

import shlex
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Changes, Export, Format, Part
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID
from graphbuilder_ops.exports.joining import Extent, join_parts, save_part
from graphbuilder_ops.exports.replicas import BATCH_ROWS
from graphbuilder_ops.exports.values import (
    PLAIN_KINDS,
    as_text,
    carried_kinds,
    concatenated,
    count,
)
from graphbuilder_ops.store.tables import shared_names

_ILLEGAL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}
# Gephi or networkx takes these as its own.
_RESERVED = {
    "node": ("id", "label", "x", "y", "z", "size", "r", "g", "b", "color"),
    "edge": ("id", "label", "key", "undirected"),
}
_UNDIRECTED = "undirected"  # networkx refuses edges of both directions in one graph, so they are marked instead
_PROLOG = '<?xml version="1.0" encoding="UTF-8"?>\n'


class Attribute(NamedTuple):
    id: str
    name: str
    kind: str


Attributes = dict[str, dict[str, Attribute]]
"""By type and column."""


class _Xml(Format):
    extension: ClassVar[str]
    node: ClassVar[tuple[str, str]]
    edge: ClassVar[tuple[str, str]]
    """What stands before and after an element's values."""
    value: ClassVar[tuple[str, str]]
    """What stands before and after one value."""

    @abstractmethod
    def frame(self, nodes: list[Attribute], edges: list[Attribute], directed: bool) -> tuple[str, str, str]:
        """The text before the nodes, between them and the edges, and after those."""

    def edge_settings(self, edges: pa.Table) -> list[pa.Array | str]:
        """More attributes of each edge's tag."""
        return []

    def node_settings(self, nodes: pa.Table) -> list[pa.Array | str]:
        """More attributes of each node's tag."""
        return []

    def edge_schema(self, export: Export, type: str) -> pa.Schema:
        return export.edge_values(type)

    def write(self, export: Export) -> str:
        manifest, type, key = export.manifest, pa.field("type", pa.string()), pa.field("key", pa.string())
        directed = any(kind.directed for kind in manifest.edge_types.values()) or not manifest.edge_types
        nodes = _attributes(
            export,
            "node",
            {name: pa.schema([type, key, *export.vertex_properties(name)]) for name in manifest.vertex_types},
        )
        edges = _attributes(
            export, "edge", {name: self.edge_schema(export, name).insert(0, type) for name in manifest.edge_types}
        )
        export.note_labels_left_out()
        undirected = {name for name, kind in manifest.edge_types.items() if directed and not kind.directed}
        marks = [Attribute(_UNDIRECTED, _UNDIRECTED, "boolean")] * bool(undirected)
        if undirected:
            export.notes.append(
                f"The edges of {', '.join(sorted(undirected))} are written once, as directed edges with the attribute "
                f"`{_UNDIRECTED}`, since networkx cannot open a graph with both kinds."
            )
        edge_blocks = export.edges("uid")
        writer = _XmlWriter(
            self,
            export.runner.scratch.folder,
            list(accumulate((block.rows for block in edge_blocks), initial=0)),
            undirected,
        )
        node_parts = export.each(export.vertices, partial(writer.write, writer.nodes, nodes))
        edge_parts = export.each(edge_blocks, partial(writer.write, writer.edges, edges))
        head, middle, tail = self.frame(_declared(nodes), _declared(edges) + marks, directed)
        name = f"graph.{self.extension}"
        join_parts(export.runner, export.folder / name, [_PROLOG + head, *node_parts, middle, *edge_parts, tail])
        return f"gephi --open {shlex.quote((export.destination / name).uri)}    # or networkx.read_{self.extension}"


class GraphMl(_Xml):
    extension = "graphml"
    node = (">", "</node>\n")
    edge = (">", "</edge>\n")
    value = ('<data key="{}">', "</data>")

    def frame(self, nodes: list[Attribute], edges: list[Attribute], directed: bool) -> tuple[str, str, str]:
        keys = "".join(
            f'<key id="{attribute.id}" for="{owner}" attr.name="{attribute.name}" attr.type="{attribute.kind}"/>\n'
            for owner, attributes in (("node", nodes), ("edge", edges))
            for attribute in attributes
        )
        graph = f'<graph edgedefault="{"directed" if directed else "undirected"}">\n'
        return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n{keys}{graph}', "", "</graph>\n</graphml>\n"


class Gexf(_Xml):
    extension = "gexf"
    node = ("><attvalues>", "</attvalues></node>\n")
    edge = ("><attvalues>", "</attvalues></edge>\n")
    value = ('<attvalue for="{}" value="', '"/>')

    def frame(self, nodes: list[Attribute], edges: list[Attribute], directed: bool) -> tuple[str, str, str]:
        head = '<gexf xmlns="http://gexf.net/1.3" version="1.3">\n'
        head += f'<graph defaultedgetype="{"directed" if directed else "undirected"}">\n'
        for owner, attributes in (("node", nodes), ("edge", edges)):
            listed = "".join(
                f'<attribute id="{attribute.id}" title="{attribute.name}" type="{attribute.kind}"/>\n'
                for attribute in attributes
            )
            head += f'<attributes class="{owner}">\n{listed}</attributes>\n'
        return f"{head}<nodes>\n", "</nodes>\n<edges>\n", "</edges>\n</graph>\n</gexf>\n"

    def edge_schema(self, export: Export, type: str) -> pa.Schema:
        return export.edge_values(type).remove(0)

    def node_settings(self, nodes: pa.Table) -> list[pa.Array | str]:
        return [' label="', _escaped(as_text(nodes["key"]), "", Changes()), '"']  # counted as the `key` attribute

    def edge_settings(self, edges: pa.Table) -> list[pa.Array | str]:
        return [' weight="', as_text(edges["weight"]), '"']


def _attributes(export: Export, owner: str, schemas: dict[str, pa.Schema]) -> Attributes:
    """One for each name and kind, which all types share."""
    shared = shared_names(schemas)
    names = export.names(
        sorted({name for own in shared.values() for name in own}), f"{owner} property", reserved=_RESERVED[owner]
    )
    ids = {name: f"{owner[0]}{number}" for number, name in enumerate(names)}
    escaped = dict(
        zip(names, _escaped(pa.array(names.values(), pa.string()), "A name", Changes()).to_pylist(), strict=True)
    )
    attributes: Attributes = defaultdict(dict)
    for type, schema in schemas.items():
        kinds = carried_kinds(export.notes, type, schema, PLAIN_KINDS)
        for column, name in zip(schema.names, shared[type], strict=True):
            attributes[type][column] = Attribute(ids[name], escaped[name], kinds[column])
    return attributes


def _declared(attributes: Attributes) -> list[Attribute]:
    return sorted({attribute for own in attributes.values() for attribute in own.values()})


def _escaped(text: pa.Array, name: str, changes: Changes) -> pa.Array:
    if illegal := count(pc.match_substring_regex(text, _ILLEGAL)):
        changes[name, "have U+FFFD in place of control characters, which XML cannot hold"] += illegal
        text = pc.replace_substring_regex(text, _ILLEGAL, "\ufffd")
    if pc.any(pc.match_substring_regex(text, f"[{''.join(_ENTITIES)}]")).as_py():
        for character, entity in _ENTITIES.items():
            text = pc.replace_substring(text, character, entity)
    return text


Tags = Callable[[Part, pa.Table, int], tuple[list[pa.Array | str], str]]


@dataclass(frozen=True)
class _XmlWriter:
    format: _Xml
    folder: Location
    first_edges: list[int]
    undirected: set[str]

    def nodes(self, part: Part, rows: pa.Table, _start: int) -> tuple[list[pa.Array | str], str]:
        settings = self.format.node_settings(rows)
        return ['<node id="', as_text(rows["uid"]), '"', *settings, self.format.node[0]], self.format.node[1]

    def edges(self, part: Part, rows: pa.Table, start: int) -> tuple[list[pa.Array | str], str]:
        first = self.first_edges[part.number] + start
        ids, ends = as_text(pa.arange(first, first + len(rows))), [as_text(rows[end]) for end in (SRC_UID, DST_UID)]
        part.changes[f"{part.type}.weight", "are 0, and Gephi drops such edges"] += count(pc.equal(rows["weight"], 0))
        settings = self.format.edge_settings(rows)
        tag = ['<edge id="', ids, '" source="', ends[0], '" target="', ends[1], '"', *settings, self.format.edge[0]]
        mark = f"{self.format.value[0].format(_UNDIRECTED)}true{self.format.value[1]}"
        return [*tag, *[mark] * (part.type in self.undirected)], self.format.edge[1]

    def write(self, tags: Tags, attributes: Attributes, part: Part) -> Extent:
        def texts(start: int) -> pa.Array:
            rows = part.rows.slice(start, BATCH_ROWS)
            (opening, closing), (before, after), values = tags(part, rows, start), self.format.value, []
            for column, attribute in attributes[part.type].items():
                text = pa.repeat(part.type, len(rows)) if column == "type" else as_text(rows[column])
                text = _escaped(text, f"{part.type}.{column}", part.changes) if attribute.kind == "string" else text
                values.append(concatenated(before.format(attribute.id), text, after).fill_null(""))
            return concatenated(*opening, *values, closing)

        return save_part(self.folder, map(texts, range(0, len(part.rows), BATCH_ROWS)))
