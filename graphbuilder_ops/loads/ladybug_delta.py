"""A delta as Parquet files and Ladybug's statements.

Its relationships have no id of ours, so all those between a pair of vertices are replaced if any of them differs.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.exports.base import Part
from graphbuilder_ops.exports.blocks import DST_UID, SRC_UID, by_endpoint_types
from graphbuilder_ops.exports.delta import Delta
from graphbuilder_ops.exports.ladybug import Tables, as_stored, file_list, write_files
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import encode_parquet
from graphbuilder_ops.tables.blocks import total_rows

# Rough microseconds, in Ladybug 0.22. Setting a single number or string costs no more than copying it.
_COPY_ROW, _COPY_ITEM, _DELETE_ROW, _SET_ITEM = 1.2, 0.3, 130, 10
_REWRITE_EDGE, _REGION_VERTICES = 0.9, 1024  # a commit rewrites the edges of each region in which any has changed
_TOO_SHORT_TO_MATTER = 1e6
_Step = tuple[str, Location]  # the statement's end, and one of the files that it reads


def is_slower_than_whole(delta: Delta) -> bool:
    manifest = delta.new.manifest
    whole = _COPY_ROW * (manifest.statistics.vertices + manifest.statistics.edges)
    changes: float = _DELETE_ROW * total_rows([*delta.vertices.removed, *delta.unmatched[0]])
    regions = 1 + manifest.statistics.vertices / _REGION_VERTICES
    changes += _REWRITE_EDGE * manifest.statistics.edges * min(1, sum(map(total_rows, delta.unmatched)) / regions)
    for type, kind in manifest.vertex_types.items():
        changed = total_rows(block for block in delta.vertices.changed if block.type == type)
        for column in delta.new.vertex_properties(type):
            items = getattr(column.type, "list_size", 0)
            whole += _COPY_ITEM * items * kind.count
            changes += _SET_ITEM * items * changed * ((type, column.name) in delta.vertices.columns)
    return changes > max(whole, _TOO_SHORT_TO_MATTER)


def delta_statements(delta: Delta, tables: Tables) -> list[str]:
    old, new, vertices = delta.old, delta.new, delta.vertices
    writer, files = _LadybugDeltaWriter(old.manifest, new.folder, tables), defaultdict(list)
    for steps in [
        *old.each(old.only([], delta.touched[0]).edges("uid"), writer.delete_rels),
        *old.each(vertices.removed, writer.delete_nodes),
        *new.each(vertices.changed, partial(writer.update_nodes, set(vertices.columns))),
    ]:
        for action, file in steps:
            files[action].append(file)
    changes = [f"LOAD FROM {file_list(own)} {action}" for action, own in files.items()]
    erased = [
        f"UNWIND {uids} AS uid MATCH (vertex:{tables.nodes[type].name} {{uid: uid}}) DETACH DELETE vertex"
        for type, uids in delta.unseen.removed.items()
    ]
    return [*erased, *changes, *write_files(new.only(vertices.added, delta.touched[1]), tables)]


@dataclass(frozen=True)
class _LadybugDeltaWriter:
    old_manifest: Manifest
    folder: Location
    tables: Tables

    def delete_rels(self, part: Part) -> list[_Step]:
        nodes, rel, steps = self.tables.nodes, self.tables.rels[part.type], []
        for src, dst, edges in by_endpoint_types(part.rows, self.old_manifest):
            pattern = f"(a:{nodes[src].name} {{uid: c0}})-[it:{rel.name}]->(b:{nodes[dst].name} {{uid: c1}})"
            pairs = edges.group_by([SRC_UID, DST_UID], use_threads=False).aggregate([])
            steps.append((f"MATCH {pattern} DELETE it", self._save(pairs)))
        return steps

    def delete_nodes(self, part: Part) -> list[_Step]:
        found = f"MATCH (it:{self.tables.nodes[part.type].name} {{uid: c0}})"
        return [(f"{found} DELETE it", self._save(part.rows.select(["uid"])))]

    def update_nodes(self, changed: set[tuple[str, str]], part: Part) -> list[_Step]:
        table = self.tables.nodes[part.type]
        columns = [name for name in table.names if (part.type, name) in changed]
        settings = [
            f"it.{table.names[column]} = CAST(c{index} AS {table.types[column]})"
            for index, column in enumerate(columns, 1)
        ]
        rows = as_stored(part.rows.select(["uid", *columns]), table)
        return [(f"MATCH (it:{table.name} {{uid: c0}}) SET {', '.join(settings)}", self._save(rows))]

    def _save(self, rows: pa.Table) -> Location:
        file = self.folder / "changes" / f"{unique_name()}.parquet"
        file.write(encode_parquet(rows.rename_columns([f"c{index}" for index in range(rows.num_columns)])))
        return file
