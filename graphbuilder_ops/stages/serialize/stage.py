"""Stage 6: the snapshot's Parquet files. They are no snapshot until a job commits them."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.model import CutSpec
from graphbuilder_ops.stages.compress.stage import first_ids
from graphbuilder_ops.stages.compress.uids import read_uids
from graphbuilder_ops.stages.draft import Draft, Uids
from graphbuilder_ops.stages.partition.placement import WINDOW, place, replicas, send_replicas
from graphbuilder_ops.stages.serialize.overflow import INHERITED, Overflow, Run, gather_or_cut, send_shares
from graphbuilder_ops.stages.serialize.statistics import Degrees, summarize
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.manifest import Cut, DataFile, EdgeType, Statistics, VertexType
from graphbuilder_ops.tables.arrays import conform, merged_edges, sorted_edges, values, weights, with_column
from graphbuilder_ops.tables.blocks import ENDS, FINGERPRINT, ORDER, ROW, Block, Codes, compacted, total_rows, unpacked
from graphbuilder_ops.tables.joins import SORTING_BYTES, edge_buckets, edge_row_bytes, is_worth_packing, shuffle_to_all
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.scans import stored_block, type_numbers
from graphbuilder_ops.tables.shared_texts import SharedTexts, number_texts
from graphbuilder_ops.tables.uids import write_retired

_LEAST_OVERFLOW = 1024  # rows


class SnapshotFiles(NamedTuple):
    vertex_types: dict[str, VertexType]
    edge_types: dict[str, EdgeType]
    rejected: list[DataFile]
    retired: list[DataFile]
    statistics: Statistics
    partition: Cut


class _WrittenEdges(NamedTuple):
    type: str
    file: DataFile
    endpoints: set[tuple[str, str]]
    replicas: Block


class _Kinds(NamedTuple):
    vertex_types: dict[str, VertexType]
    edge_types: dict[str, EdgeType]


class _VertexShare(NamedTuple):
    """A block of vertices, with what it takes to write them."""

    block: Block
    first_id: int
    windows: list[Block]
    known_uids: Block | None
    first_new_uid: int


def serialize(context: Runner, spec: CutSpec, draft: Draft, uids: Uids, folder: Location) -> SnapshotFiles:
    """Edges are grouped by partition, sorted and written. Then the vertices, which learn from them where they are."""
    inherited = _inherited(draft)
    # As they would be with ids and partitions, so that the same graph gives the same files however it was built.
    unread = [
        block.model_copy(update={"bytes": block.bytes - 6 * block.rows})
        for block in draft.all_edges[len(draft.edges) :]
    ]
    parts, buckets = spec.partition.parts, edge_buckets(context, draft.edges + unread)
    ids = np.array(first_ids(draft.vertices))
    (edges, texts), ranges = number_texts(context, draft.edges), math.ceil(buckets / parts)
    rows, row_bytes = total_rows(draft.edges + unread), max(edge_row_bytes(draft.edges + unread), SORTING_BYTES)
    most_rows = max(2 * rows // (parts * ranges), context.scratch.task_bytes // row_bytes, _LEAST_OVERFLOW)
    is_large = is_worth_packing(context, edges + unread)
    kinds = _Kinds(draft.vertex_types, draft.edge_types)
    writer = _SnapshotWriter(folder, context.scratch, kinds, int(ids[-1]), parts, ranges, spec.seed, texts, is_large)
    edge_files = _write_edges(context, writer, inherited + edges, most_rows)
    _, windows = shuffle_to_all(context, edge_files, writer.send_replicas, writer.place, math.ceil(ids[-1] / WINDOW))
    shares = [
        _VertexShare(block, first, windows[first // WINDOW : math.ceil((first + block.rows) / WINDOW)], known, new)
        for block, first, known, new in zip(draft.vertices, ids.tolist(), uids.known, uids.first_new, strict=False)
    ]
    reduced = context.map(shares, writer.write_vertices)
    rejected = context.map(draft.rejects, writer.write_rejected)
    retired = context.map(uids.retired, partial(write_retired, folder))

    vertex_types = {name: kind.model_copy(deep=True) for name, kind in draft.vertex_types.items()}
    for block, (vertices, placement, _) in zip(draft.vertices, reduced, strict=True):
        vertex_types[block.type].files.append(vertices)
        vertex_types[block.type].placement.append(placement)
    edge_types, loads = {}, [0] * parts
    for name, kind in sorted(draft.edge_types.items()):
        files = [edge_file.file for edge_file in edge_files if edge_file.type == name]
        found = sorted({pair for edge_file in edge_files if edge_file.type == name for pair in edge_file.endpoints})
        endpoints = found or [pair for pair in kind.endpoints if set(pair) <= vertex_types.keys()]
        count = sum(file.rows for file in files)
        edge_types[name] = kind.model_copy(update={"files": files, "count": count, "endpoints": endpoints})
        for file in files:
            loads[file.partition or 0] += file.rows
    summary = summarize([degrees for *_, degrees in reduced], draft.reports["partition"].notes.method, loads)
    return SnapshotFiles(vertex_types, edge_types, rejected, retired, *summary)


def _write_edges(
    context: Runner, writer: "_SnapshotWriter", blocks: list[Block], most_rows: int
) -> list[_WrittenEdges]:
    """In the order of the partitions, and of their edges."""
    write = partial(writer.write_bucket, most_rows)
    buckets = context.shuffle(blocks, writer.send_edges, write, writer.parts * writer.ranges).reduced
    runs, parts = list[Run](), list[int]()
    for part, result in buckets:
        if isinstance(result, Overflow):
            runs += [run._replace(first_share=len(parts) + run.first_share) for run in result.runs]
            parts += [part] * result.shares
    shares = iter(
        context.shuffle(runs, send_shares, partial(writer.write_share, parts), len(parts)).reduced if runs else []
    )
    files = list[_WrittenEdges]()
    for _, result in buckets:
        files += chain.from_iterable(islice(shares, result.shares)) if isinstance(result, Overflow) else result
    return files


def _inherited(draft: Draft) -> list[Block]:
    """The edges that stay in the parent's partitions. They are read with today's ids, and are still sorted then."""
    if not (growth := draft.growth):
        return []
    codes, blocks = dict.fromkeys(ENDS, Codes(uri=growth.new_ids.columns["id"], bytes=growth.new_ids.bytes)), []
    for type, files in growth.stored.items():
        for file in files:
            kind = draft.edge_types[type]
            block = stored_block(Location(growth.folder), file, tables.edge_schema(kind), type)
            block = block.only(name for name in block.columns if name != "weight" or kind.weighted)
            blocks.append(block.model_copy(update={"codes": codes}))
    return blocks


@dataclass(frozen=True)
class _SnapshotWriter:
    folder: Location
    scratch: Scratch
    kinds: _Kinds
    vertices: int
    parts: int
    ranges: int
    """A partition too big for one task is cut into this many ranges of src."""
    seed: int
    texts: SharedTexts
    packs: bool

    def send_edges(self, block: Block) -> Generator[Piece, None, None]:
        pieces = self._scattered(block) if "partition" in block.columns else self._sliced(block)
        yield from compacted(pieces) if self.packs else pieces

    @property
    def _range_ids(self) -> int:
        return -(-self.vertices // self.ranges)

    def _scattered(self, block: Block) -> Iterator[Piece]:
        edges = block.read([name for name in block.columns if name != ORDER])
        buckets = values(edges["partition"]).astype(np.int32)
        if self.ranges > 1:
            buckets = buckets * self.ranges + values(edges["src"]) // self._range_ids
        return scatter(edges.drop_columns("partition"), buckets, block.type)

    def _sliced(self, inherited: Block) -> Iterator[Piece]:
        edges = inherited.read()
        firsts = np.minimum(np.arange(self.ranges + 1) * self._range_ids, self.vertices).astype(np.int32)
        for index, (start, stop) in enumerate(pairwise(np.searchsorted(values(edges["src"]), firsts).tolist())):
            if start < stop:
                yield Piece(inherited.shard * self.ranges + index, edges[start:stop], INHERITED + inherited.type)

    def write_bucket(
        self, most_rows: int, bucket: int, pieces: Iterator[Piece]
    ) -> tuple[int, list[_WrittenEdges] | Overflow]:
        part, held = bucket // self.ranges, gather_or_cut(self.scratch, unpacked(pieces), most_rows)
        return part, held if isinstance(held, Overflow) else self._write_edges(part, held)

    def write_share(self, parts: list[int], share: int, pieces: Iterator[Piece]) -> list[_WrittenEdges]:
        return self._write_edges(parts[share], gather(unpacked(pieces)))

    def _write_edges(self, part: int, held: dict[str, pa.Table]) -> list[_WrittenEdges]:
        """Sorted by src and dst, with parallel edges in input order."""
        files = []
        for type in sorted({tag.removeprefix(INHERITED) for tag in held}):
            runs = [held.pop(INHERITED + type)] if INHERITED + type in held else []
            if type in held:
                runs.append(self.texts.restore(type, sorted_edges(held.pop(type), ROW)))
            edges, schema = merged_edges(runs), tables.edge_schema(self.kinds.edge_types[type])
            stored = conform(with_column(edges, "weight", weights(edges)), schema)
            file = tables.write_data_file(
                self.folder, f"edges/{tables.type_folder(type)}/partition={part}", stored, part
            )
            endpoints = self._endpoints(values(edges["src"]), values(edges["dst"]))
            files.append(_WrittenEdges(type, file, endpoints, Block.store(self.scratch, replicas(edges), "", part)))
        return files

    def send_replicas(self, file: _WrittenEdges) -> Generator[Piece, None, None]:
        yield from send_replicas(file.replicas.read(), file.replicas.shard)

    def place(self, window: int, pieces: Iterator[Piece]) -> Block:
        first = window * WINDOW
        count = min(WINDOW, self.vertices - first)
        return Block.store(self.scratch, place(first, count, pieces, self.parts, self.seed), "")

    def write_vertices(self, share: _VertexShare) -> tuple[DataFile, DataFile, Degrees]:
        block, first, covering, known, first_new = share
        placement = pa.concat_tables(window.read() for window in covering).slice(first % WINDOW, block.rows)
        vertices = with_column(
            block.read([name for name in block.columns if name != FINGERPRINT]), "id", placement["id"]
        )
        vertices = with_column(vertices, "uid", read_uids(known, first_new, block.rows))
        stored = conform(vertices, tables.vertex_schema(self.kinds.vertex_types[block.type]))
        return (
            tables.write_data_file(self.folder, f"vertices/{tables.type_folder(block.type)}", stored),
            tables.write_data_file(self.folder, f"placement/{tables.type_folder(block.type)}", placement),
            Degrees.of(block.type, vertices["key"], placement, self.parts),
        )

    def write_rejected(self, block: Block) -> DataFile:
        return tables.write_data_file(self.folder, "rejected", block.read())

    def _endpoints(self, src: np.ndarray, dst: np.ndarray) -> set[tuple[str, str]]:
        names, types = list(self.kinds.vertex_types), partial(type_numbers, self.kinds.vertex_types)
        sources, targets = (types(np.array([ids.min(), ids.max()])) for ids in (src, dst))
        if np.ptp(sources) or np.ptp(targets):
            sources, targets = types(src), types(dst)
        pairs = pc.unique(sources * len(names) + targets).to_pylist()
        return {(names[pair // len(names)], names[pair % len(names)]) for pair in pairs}
