"""Stage 6: the snapshot's Parquet files. They are no snapshot until a job commits them."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.storage import Location
from graphbuilder_ops.stages.arrays import conform, values, weights, with_column
from graphbuilder_ops.stages.compress import first_ids
from graphbuilder_ops.stages.draft import Block, Context, Draft, Uids
from graphbuilder_ops.stages.keyed import shuffle_to_all
from graphbuilder_ops.stages.partition.placement import place, replicas
from graphbuilder_ops.stages.partition.stage import by_partition
from graphbuilder_ops.stages.statistics import Degrees, summarize
from graphbuilder_ops.stages.uids import read_uids
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.manifest import Cut, DataFile, EdgeType, Statistics, VertexType


class Written(NamedTuple):
    vertex_types: dict[str, VertexType]
    edge_types: dict[str, EdgeType]
    rejected: list[DataFile]
    retired: list[DataFile]
    statistics: Statistics
    partition: Cut


@dataclass
class _Files:
    files: list[DataFile] = field(default_factory=list)
    endpoints: set[tuple[str, str]] = field(default_factory=set)


def serialize(context: Context, draft: Draft, uids: Uids, folder: Location) -> Written:
    """One pass: tasks write the edges and send each partition's vertices on to the tasks that write those."""
    parts = context.spec.partition.parts
    writer = _Writer(folder, draft, uids, np.array(first_ids(draft.vertices)), parts, context.spec.seed)
    sections = {"edges": draft.edges, "rejected": draft.rejects, "retired": uids.retired}
    items = [(section, block) for section, blocks in sections.items() for block in blocks]
    emitted, reduced = shuffle_to_all(context, items, writer.write_block, writer.write_vertices, len(draft.vertices))

    vertex_types = {name: kind.model_copy(deep=True) for name, kind in draft.vertex_types.items()}
    for block, (vertices, placement, _) in zip(draft.vertices, reduced, strict=True):
        vertex_types[block.type].files.append(vertices)
        vertex_types[block.type].placement.append(placement)
    gathered = {(section, block.type if section == "edges" else ""): _Files() for section, block in items}
    for (section, block), result in zip(items, emitted, strict=True):
        into = gathered[section, block.type if section == "edges" else ""]
        into.files += result.files
        into.endpoints |= result.endpoints
    edge_types, loads = {}, [0] * parts
    for name, kind in sorted(draft.edge_types.items()):
        found = gathered.get(("edges", name), _Files())
        declared = [pair for pair in kind.endpoints if set(pair) <= vertex_types.keys()]
        changes = {"files": found.files, "count": sum(file.rows for file in found.files)}
        edge_types[name] = kind.model_copy(update=changes | {"endpoints": sorted(found.endpoints) or declared})
        for file in found.files:
            loads[file.partition or 0] += file.rows
    rejected, retired = (gathered.get((section, ""), _Files()).files for section in ("rejected", "retired"))
    summary = summarize([degrees for *_, degrees in reduced], draft.reports["partition"].notes["method"], loads)
    return Written(vertex_types, edge_types, rejected, retired, *summary)


@dataclass(frozen=True)
class _Writer:
    folder: Location
    draft: Draft
    uids: Uids
    first_ids: np.ndarray
    parts: int
    seed: int

    def write_block(self, item: tuple[str, Block]) -> Generator[Piece, None, _Files]:
        section, block = item
        table = block.read()
        if section == "retired":
            table = conform(with_column(table, "type", pa.repeat(block.type, len(table))), tables.RETIRED)
        if section != "edges":
            return _Files([tables.write_data_file(self.folder, section, table)])
        written, schema = (
            _Files(endpoints=self._endpoints(table)),
            tables.edge_schema(self.draft.edge_types[block.type]),
        )
        for part, edges in by_partition(table):
            folder = f"edges/{tables.type_folder(block.type)}/partition={part}"
            stored = conform(with_column(edges, "weight", weights(edges)), schema)
            written.files.append(tables.write_data_file(self.folder, folder, stored, part))
            yield from replicas(part, edges, self.first_ids)
        return written

    def write_vertices(self, index: int, pieces: Iterator[Piece]) -> tuple[DataFile, DataFile, Degrees]:
        block = self.draft.vertices[index]
        placement = place(int(self.first_ids[index]), block.rows, pieces, self.parts, self.seed)
        vertices = with_column(block.read(), "id", placement["id"])
        vertices = with_column(vertices, "uid", read_uids(self.uids, index, block.rows))
        stored, folder = (
            conform(vertices, tables.vertex_schema(self.draft.vertex_types[block.type])),
            tables.type_folder(block.type),
        )
        return (
            tables.write_data_file(self.folder, f"vertices/{folder}", stored),
            tables.write_data_file(self.folder, f"placement/{folder}", placement),
            Degrees.of(block.type, vertices["key"], placement, self.parts),
        )

    def _endpoints(self, edges: pa.Table) -> set[tuple[str, str]]:
        names = [name for name, kind in self.draft.vertex_types.items() if kind.count]
        starts = np.array([self.draft.vertex_types[name].first_id for name in names], np.int32)
        ends = [values(edges[end]) for end in ("src", "dst")]
        extremes = [np.searchsorted(starts, [ids.min(), ids.max()], "right") - 1 for ids in ends]
        if all(low == high for low, high in extremes):
            return {(names[extremes[0][0]], names[extremes[1][0]])}
        src, dst = (np.searchsorted(starts, ids, "right") - 1 for ids in ends)
        return {
            (names[pair // len(names)], names[pair % len(names)])
            for pair in pc.unique(src * len(names) + dst).to_pylist()
        }
