"""`ntriples`: RDF, in parts that can be concatenated."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports import blocks
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.replicas import BATCH_ROWS
from graphbuilder_ops.exports.values import as_text, concatenated, kind_of, write_texts
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.tables.arrays import whole
from graphbuilder_ops.tables.sql import query

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XSD = "http://www.w3.org/2001/XMLSchema#"
_DATATYPES = {"timestamp": "dateTime"} | {
    name: name for name in ("boolean", "long", "float", "double", "decimal", "date")
}
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"}


class NTriples(Format):
    base: Annotated[str, Field(pattern=r"^[a-z][a-z0-9+.-]*:[A-Za-z0-9._~:/#@-]*$")] | None = None
    """What every IRI starts with. urn:graph:NAME: by default."""

    def write(self, export: Export) -> str:
        writer = _NtriplesWriter(
            export.manifest, export.folder, self.base or f"urn:graph:{quote(export.manifest.name)}:"
        )
        export.each(export.vertices, writer.write_vertices)
        export.each(export.edges("key", identified=True), writer.write_edges)
        export.note_undirected()
        return f"cat {shlex.quote(export.destination.uri)}/*.nt | oxigraph load --location store --format nt"


@dataclass(frozen=True)
class _NtriplesWriter:
    manifest: Manifest
    folder: Location
    base: str

    def write_vertices(self, part: Part) -> None:
        def triples(rows: pa.Table) -> Iterator[pa.Array]:
            subjects = self._iris("vertex", pa.repeat(_encoded(part.type), len(rows)), rows["key"])
            for name in (part.type, *self.manifest.vertex_types[part.type].labels):
                yield concatenated(subjects, f" <{_RDF}type> <{self.base}type/{_encoded(name)}> .\n")
            yield from self._literals(subjects, rows.drop_columns("id"))

        self._save("vertices", part, triples)

    def write_edges(self, part: Part) -> None:
        """A triple cannot have values or be there twice, so such an edge is also a node, an rdf:Statement."""
        kind, predicate = self.manifest.edge_types[part.type], f"<{self.base}edge/{_encoded(part.type)}>"
        names = pa.array(map(_encoded, self.manifest.vertex_types), pa.string())
        columns = [*["weight"] * kind.weighted, *["key"] * kind.keyed, *kind.properties.names]

        def triples(rows: pa.Table) -> Iterator[pa.Array]:
            types = blocks.endpoint_types(rows, self.manifest)
            src, dst = (
                self._iris("vertex", names.take(type), rows[key])
                for type, key in zip(types, (blocks.SRC_KEY, blocks.DST_KEY), strict=True)
            )
            yield concatenated(src, f" {predicate} ", dst, " .\n")
            if not columns:
                rows, src, dst = (part.filter(blocks.is_repeat(rows)) for part in (rows, src, dst))
                part.changes[part.type, "repeat an edge, and are there only as an rdf:Statement"] += len(rows)
            edges = self._iris("statement", pa.repeat(_encoded(part.type), len(rows)), rows[blocks.EDGE_ID])
            for role, value in (
                ("type", f"<{_RDF}Statement>"),
                ("subject", src),
                ("predicate", predicate),
                ("object", dst),
            ):
                yield concatenated(edges, f" <{_RDF}{role}> ", value, " .\n")
            yield from self._literals(edges, rows.select(columns))

        self._save("edges", part, triples)

    def _save(self, section: str, part: Part, triples: Callable[[pa.Table], Iterator[pa.Array]]) -> None:
        batches = (part.rows.slice(start, BATCH_ROWS) for start in range(0, len(part.rows), BATCH_ROWS))
        write_texts(
            self.folder / f"{section}-{part.number:05}.nt", (text for rows in batches for text in triples(rows))
        )

    def _iris(self, space: str, types: pa.Array, keys: pa.ChunkedArray) -> pa.Array:
        encoded = whole(query("SELECT url_encode(key) FROM rows", pa.table({"key": keys}))[0])
        return concatenated(f"<{self.base}{space}/", types, "/", encoded, ">")

    def _literals(self, subjects: pa.Array, rows: pa.Table) -> Iterator[pa.Array]:
        for column in rows.schema:
            text = as_text(rows[column.name], infinity="INF")
            if not (datatype := _DATATYPES.get(kind_of(column.type), "")):
                for character, escape in _ESCAPES.items():
                    text = pc.replace_substring(text, character, escape)
            iri = f"{_RDF}JSON" if pa.types.is_nested(column.type) else datatype and _XSD + datatype
            iri = f"{_XSD}base64Binary" if column.type == pa.binary() else iri
            yield concatenated(
                subjects,
                f' <{self.base}property/{_encoded(column.name)}> "',
                text,
                f'"^^<{iri}> .\n' if iri else '" .\n',
            )


def _encoded(name: str) -> str:
    return quote(name, safe="")
