"""`csv` and `parquet`: a folder of plain tables for each type, which need no ids to be joined."""

from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import quote

import pyarrow as pa

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports import blocks
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.csv_text import write_csv
from graphbuilder_ops.exports.values import PLAIN_KINDS, TIME_KINDS, carried_kinds
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import encode_parquet

_ENDS = {
    "source_key": blocks.SRC_KEY,
    "target_key": blocks.DST_KEY,
    "source_uid": blocks.SRC_UID,
    "target_uid": blocks.DST_UID,
}
_END_TYPES = ("source_type", "target_type")


class Parquet(Format):
    extension: ClassVar[str] = "parquet"

    def write(self, export: Export) -> str:
        manifest = export.manifest
        names = {
            type: export.names(export.edge_values(type).names, f"{type} property", reserved=[*_ENDS, *_END_TYPES])
            for type in manifest.edge_types
        }
        writer = _TableWriter(manifest, export.folder, self.extension, names)
        export.each(export.vertices, writer.write_vertices)
        export.each(export.edges("uid", "key"), writer.write_edges)
        export.note_undirected()
        return (
            f"Read {export.destination}/vertices/TYPE/*.{self.extension}, and edges/TYPE/*.{self.extension} beside it."
        )


class Csv(Parquet):
    extension: ClassVar[str] = "csv"

    def write(self, export: Export) -> str:
        schemas = [(type, export.vertex_properties(type)) for type in export.manifest.vertex_types]
        for type, schema in schemas + [(type, export.edge_values(type)) for type in export.manifest.edge_types]:
            carried_kinds(export.notes, type, schema, (*PLAIN_KINDS, *TIME_KINDS, "decimal"))
        return super().write(export)


@dataclass(frozen=True)
class _TableWriter:
    manifest: Manifest
    folder: Location
    extension: str
    edge_names: dict[str, dict[str, str]]

    def write_vertices(self, part: Part) -> None:
        self._save("vertices", part, part.rows.select([2, 1, *range(3, part.rows.num_columns)]))

    def write_edges(self, part: Part) -> None:
        types = map(pa.array(list(self.manifest.vertex_types)).take, blocks.endpoint_types(part.rows, self.manifest))
        ends = {name: part.rows[column] for name, column in _ENDS.items()} | dict(zip(_END_TYPES, types, strict=True))
        self._save(
            "edges",
            part,
            pa.table(ends | {name: part.rows[original] for original, name in self.edge_names[part.type].items()}),
        )

    def _save(self, section: str, part: Part, table: pa.Table) -> None:
        file = self.folder / section / folder_name(part.type) / f"part-{part.number:05}.{self.extension}"
        if self.extension == "csv":
            write_csv(file, table.columns, table.column_names)
        else:
            file.write(encode_parquet(table))


def folder_name(type: str) -> str:
    return quote(type, safe="").replace(".", "%2E")
