"""`neptune` (Gremlin CSV) and `neptune-opencypher`: files for Amazon Neptune's bulk loader, and its request."""

import json
import re
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.blocks import DST_UID, EDGE_ID, SRC_UID
from graphbuilder_ops.exports.values import PLAIN_KINDS, TIME_KINDS, carried_kinds, concatenated, count, write_csv

_TYPES = {"boolean": "Bool", "timestamp": "DateTime"}


class Gremlin(Format):
    iam_role: str = "ROLE_ARN"
    """The role with which Neptune reads the files."""
    region: str = "REGION"

    loader_format: ClassVar[str] = "csv"
    vertex_header: ClassVar[list[str]] = ["~id", "~label"]
    edge_header: ClassVar[list[str]] = ["~id", "~from", "~to", "~label"]
    cardinality: ClassVar[str] = "(single)"  # else a reload adds a changed value beside the old one
    settings: ClassVar[dict[str, object]] = {
        "updateSingleCardinalityProperties": "TRUE",
        "parserConfiguration": {"allowEmptyStrings": True},
    }

    def write(self, export: Export) -> str:
        manifest, ours = export.manifest, [pa.field("uid", pa.int64()), pa.field("key", pa.string())]
        vertices = {type: pa.schema([*ours, *export.vertex_properties(type)]) for type in manifest.vertex_types}
        edges = {type: export.edge_values(type) for type in manifest.edge_types}
        export.each(export.vertices, _writer(export, vertices, self.vertex_header, self.cardinality).write_vertices)
        export.each(export.edges(identified=True), _writer(export, edges, self.edge_header, "").write_edges)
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
        return (
            f"# {'' if on_s3 else 'copy data/ to S3; '}fill in the capitals in {export.destination}/request.json\n"
            "curl -X POST -H 'Content-Type: application/json' -d @request.json https://NEPTUNE_ENDPOINT:8182/loader"
        )


class OpenCypher(Gremlin):
    loader_format: ClassVar[str] = "opencypher"
    vertex_header: ClassVar[list[str]] = [":ID", ":LABEL"]
    edge_header: ClassVar[list[str]] = [":ID", ":START_ID", ":END_ID", ":TYPE"]
    cardinality: ClassVar[str] = ""
    settings: ClassVar[dict[str, object]] = {"userProvidedEdgeIds": "TRUE"}


def _plain(name: str) -> str:
    return re.sub(r'[\s,;:"()\[\]\\]|^~', "_", name)


def _writer(export: Export, schemas: dict[str, pa.Schema], ours: list[str], cardinality: str) -> "_Writer":
    """Lists travel as JSON text: Neptune's arrays are sets, and edges and openCypher have none."""
    headers, columns = {}, {}
    for type, schema in schemas.items():
        names = export.names(schema.names, f"{type} property", _plain)
        kinds = carried_kinds(export.notes, type, schema, (*PLAIN_KINDS, *TIME_KINDS))
        typed = [f"{names[name]}:{_TYPES.get(kind, kind.title())}{cardinality}" for name, kind in kinds.items()]
        headers[type], columns[type] = [*ours, *typed], schema.names
    labels = export.names(schemas, "type", lambda name: re.sub(r"[;:]", "_", name))
    return _Writer(export.folder / "data", labels, headers, columns, drops_empty=ours[0] == ":ID")


@dataclass(frozen=True)
class _Writer:
    folder: Location
    labels: dict[str, str]
    headers: dict[str, list[str]]
    columns: dict[str, list[str]]
    drops_empty: bool

    def write_vertices(self, part: Part) -> None:
        self._save("vertices", part, [part.rows["uid"]])

    def write_edges(self, part: Part) -> None:
        ids = concatenated(f"{self.labels[part.type]}:", part.rows[EDGE_ID])
        self._save("edges", part, [ids, part.rows[SRC_UID], part.rows[DST_UID]])

    def _save(self, section: str, part: Part, ours: list[pa.Array]) -> None:
        columns = [*ours, pa.repeat(self.labels[part.type], len(part.rows))]
        for name in self.columns[part.type]:
            column, subject = part.rows[name], f"{part.type}.{name}"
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
