"""Today's id for each of the parent snapshot's, kept in ranges that a task can hold."""

from collections.abc import Generator, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.scratch import Scratch, joined
from graphbuilder_ops.stages.compress.uids import read_ids_and_uids
from graphbuilder_ops.stages.draft import Draft
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.results import KEYS
from graphbuilder_ops.tables.arrays import values, with_column
from graphbuilder_ops.tables.blocks import Block, total_rows
from graphbuilder_ops.tables.runner import Context, Outcome, Output, Runner
from graphbuilder_ops.tables.scans import stored_block, stored_vertices
from graphbuilder_ops.tables.uids import match_by_uid

_RANGE_BITS = 16
_DEGREES = pa.schema({"id": pa.int32(), "out_degree": pa.int64()})


class NewIds(NamedTuple):
    ranges: list[Block]
    """Each has an `id` for as many old ones as the first, or for the rest. It is -1 if the vertex has gone."""

    def between(self, start: int, stop: int) -> np.ndarray:
        size = self.ranges[0].rows
        covering = range(start // size, (stop - 1) // size + 1)
        return joined([self._read(at)[max(start - at * size, 0) : stop - at * size] for at in covering])

    def prepare(self, runner: Runner, stored: list[Block]) -> list[Block]:
        """If the ids are several ranges, the parent's edges visit those of their targets, and then of their sources."""
        blocks = stored
        for end in ("dst", "src") if len(self.ranges) > 1 else ():
            emit, reduce = partial(self._to_ranges, end), partial(self._renumber, runner.scratch, end)
            blocks = runner.collect(runner.shuffle(blocks, emit, reduce, len(self.ranges)).reduced)
        return blocks

    def edges(self, prepared: Block) -> pa.Table:
        """Those whose ends are still there, with today's `src` and `dst`, and their `partition`."""
        edges = _with_partition(prepared)
        return edges if len(self.ranges) > 1 else self._renumbered(self._renumbered(edges, "dst", 0), "src", 0)

    def _read(self, index: int) -> np.ndarray:
        return values(self.ranges[index].read()["id"])

    def _renumbered(self, edges: pa.Table, end: str, index: int) -> pa.Table:
        ids = self._read(index).take(values(edges[end]) - index * self.ranges[0].rows)
        edges = with_column(edges, end, ids)
        return edges if ids.min(initial=0) >= 0 else edges.filter(ids >= 0)

    def _to_ranges(self, end: str, block: Block) -> Generator[Piece, None, None]:
        edges = _with_partition(block)
        yield from scatter(edges, values(edges[end]) // self.ranges[0].rows, block.type)

    def _renumber(self, scratch: Scratch, end: str, index: int, pieces: Iterator[Piece]) -> Outcome:
        output = Output(scratch)
        for _, edges, type in pieces:
            output.add(type, self._renumbered(edges, end, index))
        return output.finish()


class SourceRanges(NamedTuple):
    """Ranges of today's ids whose vertices had equally many edges."""

    shift: int
    buckets: np.ndarray
    """By the top bits of a source's id."""


def survey(context: Context, draft: Draft, parent: Graph, buckets: int) -> tuple[NewIds, SourceRanges]:
    today = [partial(read_ids_and_uids, draft, index) for index in range(len(draft.vertices))]
    moved = match_by_uid(context, today, [block.only(KEYS.names) for block in stored_vertices(parent)], "today")
    degrees = [stored_block(parent.folder, file, _DEGREES) for file in parent.manifest.placement_files()]
    size = max(min(context.spec.partition.max_task_vertices, context.scratch.task_bytes // 4), 1)
    before, count = parent.manifest.statistics.vertices, total_rows(draft.vertices)
    shift = max(0, count.bit_length() - _RANGE_BITS)
    reduce = partial(_store_range, context.scratch, size, before, shift, (count >> shift) + 1)
    found = context.shuffle([*moved, *degrees], partial(_by_old_id, size), reduce, -(-before // size)).reduced
    edges = sum(counted for _, counted in found)
    ranges = SourceRanges(shift, ((np.cumsum(edges) - edges) * buckets // (np.sum(edges) + 1)).astype(np.int32))
    return NewIds([ids for ids, _ in found]), ranges


def _with_partition(block: Block) -> pa.Table:
    if "partition" in block.columns:
        return block.read(["src", "dst", "partition"])
    return with_column(block.read(["src", "dst"]), "partition", np.full(block.rows, block.shard, np.int16))


def _by_old_id(size: int, block: Block) -> Generator[Piece, None, None]:
    name = "today" if "today" in block.columns else "out_degree"
    rows = block.read(["id", name])
    yield from scatter(rows, values(rows["id"]) // size, name)


def _store_range(
    scratch: Scratch, size: int, before: int, shift: int, bins: int, index: int, pieces: Iterator[Piece]
) -> tuple[Block, np.ndarray]:
    """Also the edges that left its vertices, by the top bits of their new ids."""
    held, first = gather(pieces), index * size
    ids = np.full(min(size, before - first), -1, np.int32)
    if "today" in held:
        ids[values(held["today"]["id"]) - first] = values(held["today"]["today"])
    old, degrees = map(values, held["out_degree"].columns)
    sources = ids.take(old - first)
    edges = np.bincount(np.maximum(sources, 0) >> shift, degrees * (sources >= 0), bins)
    return Block.store(scratch, pa.table({"id": ids}), ""), edges
