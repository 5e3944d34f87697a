"""`neptune` (Gremlin CSV) and `neptune-opencypher`: files for Amazon Neptune's bulk loader, and its request."""

import json
import re
import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Part
from graphbuilder_ops.exports.blocks import DST_UID, EDGE_ID, SRC_UID
from graphbuilder_ops.exports.csv_text import write_csv
from graphbuilder_ops.exports.delta import Delta, DeltaFormat
from graphbuilder_ops.exports.neo4j import Element, is_renamed
from graphbuilder_ops.exports.neptune_deletes import Deletes, Language, write_relabelling
from graphbuilder_ops.exports.values import (
    PLAIN_KINDS,
    TIME_KINDS,
    as_text,
    carried_kinds,
    concatenated,
    count,
    has_any,
)
from graphbuilder_ops.tables.arrays import whole

_TYPES = {"boolean": "Bool", "timestamp": "DateTime"}


class Gremlin(DeltaFormat):
    iam_role: str = "ROLE_ARN"
    """The role with which Neptune reads the files."""
    region: str = "REGION"
    """The AWS region of the bucket and the cluster."""

    loader_format: ClassVar[str] = "csv"
    language: ClassVar[Language] = "gremlin"
    vertex_header: ClassVar[list[str]] = ["~id", "~label"]
    edge_header: ClassVar[list[str]] = ["~id", "~from", "~to", "~label"]
    cardinality: ClassVar[str] = "(single)"  # else a reload adds a changed value beside the old one
    settings: ClassVar[dict[str, object]] = {
        "updateSingleCardinalityProperties": "TRUE",
        "parserConfiguration": {"allowEmptyStrings": True},
    }

    def write(self, export: Export) -> str:
        vertices, edges = self._writers(export)
        export.each(export.vertices, vertices.write_vertices)
        export.each(export.edges(identified=True), edges.write_edges)
        export.note_undirected()
        on_s3 = not export.destination.is_local
        request = {
            "source": f"{export.destination if on_s3 else 's3://BUCKET/PREFIX'}/data/",
            "format": self.loader_format,
            "iamRoleArn": self.iam_role,
            "region": self.region,
            "mode": "NEW",  # AUTO reports success without loading if the prefix was loaded before
            "failOnError": "TRUE",
            "queueRequest": "TRUE",
            **self.settings,
        }
        (export.folder / "request.json").write(json.dumps(request, indent=1).encode())
        has_data = any((export.folder / "data").files())
        queries = sum(len((export.folder / name).files()) for name in ("delete", "labels"))
        settings = f"language={self.language} has_data={str(has_data).lower()} query_files={queries}"
        script = Path(__file__).with_name("neptune_apply.sh").read_text().replace("# SETTINGS", settings)
        (export.folder / "apply.sh").write(script.encode())
        steps = f"# {'' if on_s3 else 'copy data/ to S3; '}fill in the capitals in {export.destination}/request.json\n"
        place = "LOCAL_COPY" if on_s3 else shlex.quote(export.destination.uri)
        return f"{steps * has_data}bash {place}/apply.sh https://NEPTUNE_ENDPOINT:8182"

    def write_delta(self, delta: Delta) -> str:
        """The loader neither deletes nor unsets, so a changed edge is deleted first, and so are a vertex's values."""
        old, vertices, edges = delta.old, delta.vertices, delta.edges
        before, now = self._writers(old), self._writers(delta.new)
        if any(is_renamed(one.elements, other.elements) for one, other in zip(before, now, strict=True)):
            raise GraphBuilderError("A label or a property has another name now. Export whole, for an empty database.")
        deletes = Deletes(old.folder / "delete", self.language)
        if erased := [uid for uids in delta.unseen.removed.values() for uid in uids]:
            deletes.erased(as_text(pa.array(erased)))
        old.each([*edges.removed, *edges.outdated], partial(before[1].delete_edges, deletes))
        old.each(vertices.removed, partial(before[0].delete_vertices, deletes))
        old.each(vertices.outdated, partial(before[0].delete_values, deletes))
        for type in before[0].elements.keys() & now[0].elements.keys():
            was, wanted = (set(side[0].elements[type].further_labels) for side in (before, now))
            own = [block.only(["uid"]) for block in old.vertices if block.type == type] if was != wanted else []
            number = list(now[0].elements).index(type)
            old.each(own, partial(_relabel, old.folder / "labels", number, wanted - was, was - wanted))
        return self.write(delta.new.only([*vertices.added, *vertices.changed], [*edges.added, *edges.changed]))

    def _writers(self, export: Export) -> tuple["_NeptuneWriter", "_NeptuneWriter"]:
        manifest, ours = export.manifest, [pa.field("uid", pa.int64()), pa.field("key", pa.string())]
        vertices = {type: pa.schema([*ours, *export.vertex_properties(type)]) for type in manifest.vertex_types}
        edges = {type: export.edge_values(type) for type in manifest.edge_types}
        return (
            _writer(export, vertices, self.vertex_header, self.cardinality),
            _writer(export, edges, self.edge_header, ""),
        )


class OpenCypher(Gremlin):
    loader_format: ClassVar[str] = "opencypher"
    language: ClassVar[Language] = "opencypher"
    vertex_header: ClassVar[list[str]] = [":ID", ":LABEL"]
    edge_header: ClassVar[list[str]] = [":ID", ":START_ID", ":END_ID", ":TYPE"]
    cardinality: ClassVar[str] = ""
    settings: ClassVar[dict[str, object]] = {"userProvidedEdgeIds": "TRUE"}


def label_of(type: str) -> str:
    return re.sub(r"[;:\x00]", "_", type)


def _plain(name: str) -> str:
    return re.sub(r'[\s\x00,;:"()\[\]\\]|^~', "_", name)


def _relabel(folder: Location, type_number: int, added: set[str], removed: set[str], part: Part) -> None:
    write_relabelling(folder / f"{type_number}-{part.number:05}.jsonl", as_text(part.rows["uid"]), added, removed)


def _writer(export: Export, schemas: dict[str, pa.Schema], ours: list[str], cardinality: str) -> "_NeptuneWriter":
    """Lists travel as JSON text: Neptune's arrays are sets, and edges and openCypher have none."""
    headers, elements, is_opencypher = {}, {}, ours[0] == ":ID"
    labels = export.names(schemas, "type", label_of)
    further = export.further_labels(label_of, labels.values()) if len(ours) == 2 else {}
    for type, schema in schemas.items():
        names = export.names(schema.names, f"{type} property", _plain)
        kinds = carried_kinds(export.notes, type, schema, (*PLAIN_KINDS, *TIME_KINDS))
        if is_opencypher:  # its loader would store a Date as a string
            for name in [name for name, kind in kinds.items() if kind == "date"]:
                kinds[name] = "timestamp"
                export.notes.append(f"{type}.{name} is a DateTime at midnight UTC, as the format has no date.")
        typed = [f"{names[name]}:{_TYPES.get(kind, kind.title())}{cardinality}" for name, kind in kinds.items()]
        headers[type], elements[type] = [*ours, *typed], Element(labels[type], names, kinds, further.get(type, ()))
    return _NeptuneWriter(export.folder / "data", elements, headers, drops_empty=is_opencypher)


@dataclass(frozen=True)
class _NeptuneWriter:
    folder: Location
    elements: dict[str, Element]
    headers: dict[str, list[str]]
    drops_empty: bool

    def write_vertices(self, part: Part) -> None:
        self._save("vertices", part, [part.rows["uid"]])

    def write_edges(self, part: Part) -> None:
        self._save("edges", part, [self._edge_ids(part), part.rows[SRC_UID], part.rows[DST_UID]])

    def delete_edges(self, deletes: Deletes, part: Part) -> None:
        deletes.edges(part.number, self._edge_ids(part))

    def delete_vertices(self, deletes: Deletes, part: Part) -> None:
        deletes.vertices(part.number, as_text(part.rows["uid"]))

    def delete_values(self, deletes: Deletes, part: Part) -> None:
        names = [name for column, name in self.elements[part.type].names.items() if column != "uid"]
        deletes.values(part.number, as_text(part.rows["uid"]), names)

    def _edge_ids(self, part: Part) -> pa.Array:
        """A key with a NUL is escaped, and its id starts with a colon, as no other does."""
        label, keys = self.elements[part.type].label, whole(part.rows[EDGE_ID])
        ids = concatenated(f"{label}:", keys)
        if not has_any(keys, b"\0"):
            return ids
        escaped = pc.replace_substring(pc.replace_substring(keys, "%", "%25"), "\0", "%00")
        return pc.if_else(pc.match_substring(keys, "\0"), concatenated(f":{label}:", escaped), ids)

    def _save(self, section: str, part: Part, ours: list[pa.Array]) -> None:
        element = self.elements[part.type]
        columns = [*ours, pa.repeat(";".join([element.label, *element.further_labels]), len(part.rows))]
        for name in element.kinds:
            column, subject = whole(part.rows[name]), f"{part.type}.{name}"
            if column.type == pa.string() and has_any(column, b"\0"):
                part.changes[subject, "have U+FFFD in place of NUL, which Neptune cannot hold"] += count(
                    pc.match_substring(column, "\0")
                )
                column = pc.replace_substring(column, "\0", "\ufffd")
            if pa.types.is_timestamp(column.type):
                seconds = pc.floor_temporal(column, unit="second")
                part.changes[subject, "lose their fraction of a second"] += count(pc.not_equal(seconds, column))
                column = seconds.cast(pa.timestamp("s", "UTC"))
            if self.drops_empty and column.type == pa.string():
                part.changes[subject, "are empty strings, which the loader may leave out"] += count(
                    pc.equal(column, "")
                )
            columns.append(column)
        write_csv(self.folder / f"{section}-{part.number:05}.csv", columns, self.headers[part.type])
