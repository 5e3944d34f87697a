"""The edges as adjacency lists. Vertices are ranked by rising degree, and an edge is listed at its lower end.

The lists are stored as chunks, which follow from the edges alone, however they were split into blocks.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.stages.partition.routes import Trip, ends, partitions, shuffle_edges
from graphbuilder_ops.tables.arrays import sort_order, values
from graphbuilder_ops.tables.blocks import Block, total_rows
from graphbuilder_ops.tables.runner import Runner

_COUNTERS = 16  # the most tasks that count degrees; each hands on a number for every vertex
_CHUNKS, _LEAST_CHUNK, _MOST_CHUNK = 16, 1 << 20, 1 << 23


class Lists(NamedTuple):
    """Adjacency lists of the vertices from `first` on."""

    first: int
    offsets: np.ndarray
    others: np.ndarray

    @property
    def vertices(self) -> slice:
        return slice(self.first, self.first + len(self.offsets) - 1)


class Chunk(NamedTuple):
    first: int
    offsets: Block
    edges: Block
    """`other`, the rank of the higher end, and `order`, the place in which the edge came."""

    def read(self) -> Lists:
        return Lists(self.first, column(self.offsets, "offset"), column(self.edges, "other"))

    def in_arrival_order(self, answer: Block) -> np.ndarray:
        assigned = np.empty(answer.rows, np.int16)
        assigned[column(self.edges, "order")] = partitions(answer)
        return assigned


class Ranked(NamedTuple):
    degrees: Block
    """By rank, of the vertices that have edges."""
    trip: Trip[Chunk]


def column(block: Block, name: str) -> np.ndarray:
    return values(block.read([name])[name])


def rank_edges(runner: Runner, blocks: Sequence[Block], vertices: int, max_task_edges: int) -> Ranked:
    scratch, counters = runner.scratch, min(len(blocks), runner.engine.slots, _COUNTERS)
    splits = [blocks[start::counters] for start in range(counters)]
    counts = runner.map(splits, partial(_count, scratch, vertices))
    size = min(max_task_edges, _MOST_CHUNK, max(_LEAST_CHUNK, 2 * total_rows(blocks) // _CHUNKS))
    [(ranks, degrees, bounds)] = runner.map([counts], partial(_rank, scratch, size))
    split, receive = partial(_split, ranks, bounds), partial(_list, scratch, bounds)
    return Ranked(degrees, shuffle_edges(runner, blocks, split, receive, len(bounds) - 1))


def _count(scratch: Scratch, vertices: int, blocks: Sequence[Block]) -> Block:
    degrees = np.zeros(vertices, np.uint32)
    for block in blocks:
        for ids in ends(block):
            np.add.at(degrees, ids, np.uint32(1))
    return Block.store(scratch, pa.table({"degree": degrees}), "")


def _rank(scratch: Scratch, size: int, counts: list[Block]) -> tuple[Block, Block, list[int]]:
    """Also the first rank of each chunk, whose degrees add up to `size` at most."""
    degrees = sum(column(block, "degree") for block in counts[1:]) + column(counts[0], "degree")
    present = np.flatnonzero(degrees)
    keys = np.sort(degrees[present].astype(np.uint64) << np.uint64(32) | present.view(np.uint64))
    ranks, rising = np.zeros(len(degrees), np.int32), (keys >> np.uint64(32)).astype(np.uint32)
    ranks[keys.astype(np.uint32)] = np.arange(len(keys), dtype=np.int32)
    totals, bounds = np.concatenate([[0], np.cumsum(rising, dtype=np.int64)]), [0]
    while bounds[-1] < len(keys):
        bounds.append(max(bounds[-1] + 1, int(np.searchsorted(totals, totals[bounds[-1]] + size, "right")) - 1))
    return (
        Block.store(scratch, pa.table({"rank": ranks}), ""),
        Block.store(scratch, pa.table({"degree": rising}), ""),
        bounds,
    )


def _split(ranks: Block, bounds: list[int], block: Block) -> tuple[pa.Table, np.ndarray]:
    src, dst = map(column(ranks, "rank").take, ends(block))
    lower, chunks = np.minimum(src, dst), np.arange(len(bounds) - 1, dtype=np.min_scalar_type(len(bounds)))
    return pa.table({"lower": lower, "other": np.maximum(src, dst)}), chunks.repeat(np.diff(bounds)).take(lower)


def _list(scratch: Scratch, bounds: list[int], index: int, tables: Iterator[pa.Table]) -> Chunk:
    lower, other, *places = map(values, pa.concat_tables(tables).columns)
    first, lower = bounds[index], lower - np.int32(bounds[index])
    keys = lower.astype(np.uint64)
    keys <<= np.uint64(bounds[-1].bit_length())
    keys |= other.view(np.uint32)
    order = sort_order(keys, *places)
    offsets = np.concatenate([[0], np.cumsum(np.bincount(lower, minlength=bounds[index + 1] - first))])
    edges = pa.table({"other": other.take(order), "order": order.astype(np.uint32)})
    return Chunk(first, Block.store(scratch, pa.table({"offset": offsets}), ""), Block.store(scratch, edges, ""))
