"""`graphlab`: the partitioned JSON layout of Intel's GraphBuilder."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.base import Export, Format, Part
from graphbuilder_ops.exports.replicas import for_each_partition
from graphbuilder_ops.exports.values import as_text, concatenated, count, joined_bytes, json_rows, write_texts
from graphbuilder_ops.tables.arrays import run_starts, values, whole, with_column

_VALUES_A_LINE = 1000
_PLACEMENT_NAMES = {
    "id": "gvid",
    "owner": "owner",
    "mirrors": "mirrors",
    "in_degree": "inEdges",
    "out_degree": "outEdges",
}


class GraphLab(Format):
    def write(self, export: Export) -> str:
        edges, met = export.edges(), [0] * export.manifest.partition.parts
        subparts = []
        for block in edges:
            subparts.append(f"partition{block.shard}/subpart{met[block.shard]}")
            met[block.shard] += 1
        writer = _GraphlabWriter(export.folder, subparts, export.manifest.partition.owned_vertices)
        export.each(edges, writer.write_edges)
        export.each(export.vertices, partial(_write_ids, export.folder, len(export.manifest.vertex_types) > 1))
        for_each_partition(export, _records, writer.write_records)
        export.note_undirected()
        return (
            f"Give {export.destination}/graph_partitioned to a reader of that layout. graph_norm/vidmap has the keys."
        )


def _records(type: str, vertices: pa.Table, placement: pa.Table) -> pa.Array:
    data = vertices.drop_columns("id").add_column(0, "type", pa.repeat(type, len(vertices)))
    return json_rows(placement.rename_columns(_PLACEMENT_NAMES), {"vdata": data})


def _write_ids(folder: Location, several_types: bool, part: Part) -> None:
    keys = concatenated(f"{part.type}:" * several_types, part.rows["key"])
    change = "have a space for each tab or line break in vidmap, which has no escapes; vdata has them whole"
    part.changes[f"{part.type}.key", change] += count(pc.match_substring_regex(keys, r"[\t\r\n]"))
    lines = concatenated(as_text(part.rows["id"]), "\t", pc.replace_substring_regex(keys, r"[\t\r\n]", " "), "\n")
    write_texts(folder / f"graph_norm/vidmap/part-{part.number:05}", [lines])


@dataclass(frozen=True)
class _GraphlabWriter:
    folder: Location
    subparts: list[str]
    owned: list[int]

    def write_edges(self, part: Part) -> None:
        """A snapshot's edge files are sorted by source, so each is a subpart as it stands."""
        folder, rows = self.folder / "graph_partitioned/edges" / self.subparts[part.number], part.rows
        starts = run_starts(values(rows["src"]))
        targets = pa.ListArray.from_arrays(np.append(starts, len(rows)).astype(np.int32), whole(rows["dst"]))
        lines = json_rows(pa.table({"source": rows["src"].take(starts), "targets": targets}))
        write_texts(folder / "edgelist", [concatenated(lines, "\n")])
        data = json_rows(with_column(rows.drop_columns(["src", "dst"]), "type", pa.repeat(part.type, len(rows))))
        bounds = np.append(np.arange(0, len(rows), _VALUES_A_LINE), len(rows)).astype(np.int32)
        write_texts(
            folder / "edata", [concatenated("[", pc.binary_join(pa.ListArray.from_arrays(bounds, data), ","), "]\n")]
        )
        (folder / "meta").write(json.dumps({"numEdges": len(rows)}).encode())

    def write_records(self, part: int, batches: Iterator[pa.Array]) -> None:
        folder, held = self.folder / f"graph_partitioned/vrecords/partition{part}", 0
        with (folder / "vrecord").create() as file:
            for lines in batches:
                file.write(joined_bytes(concatenated(lines, "\n")))
                held += len(lines)
        (folder / "meta").write(json.dumps({"numVertices": held, "numOwnVertices": self.owned[part]}).encode())
