"""Choosing a method, and giving each edge its partition. Properties are neither read nor moved."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_ops.stages.arrays import range_of, scatter, sort_order, values, with_column
from graphbuilder_ops.stages.draft import ROW, Block, Context, Draft, Scratch, total_rows
from graphbuilder_ops.stages.hashing import hash_pairs
from graphbuilder_ops.stages.partition.greedy import greedy_cut
from graphbuilder_ops.stages.partition.hashed import grid_cut, random_cut

_HASHED = {"random": random_cut, "grid": grid_cut}
_Runs = list[tuple[int, int]]  # a loader's edges, as (block, how many of that block's)


def partition(context: Context, draft: Draft) -> Draft:
    settings, seed, edges = context.spec.partition, context.spec.seed, total_rows(draft.edges)
    loaders, method = math.ceil(edges / settings.max_task_edges), settings.method
    if method == "auto":
        method = "greedy" if loaders <= 1 else "oblivious"
    if method == "greedy" and loaders > 1:
        raise context.spec.error(
            ("partition", "method"),
            f"greedy cuts all {edges:,} edges in one task, and partition.max_task_edges is "
            f"{settings.max_task_edges:,}. Raise that, or use auto.",
        )
    if method in _HASHED:
        cut = partial(_by_hash, context.scratch, _HASHED[method], settings.parts, seed)
        draft.edges = context.engine.map(draft.edges, cut)
    else:
        count = 1 if method == "greedy" else max(loaders, settings.loaders)
        blocks = sorted(draft.edges, key=lambda block: block.type)
        work = _Loaders(context.scratch, blocks, count, settings.parts, seed)
        _, loaded = context.engine.shuffle(range(len(blocks)), work.deal, work.load, count)
        _, draft.edges = context.engine.shuffle(loaded, work.send_back, work.record, len(blocks))
    context.report.notes["method"] = method
    return draft


def _ends(block: Block) -> list[np.ndarray]:
    return [values(column) for column in block.read(["src", "dst"]).columns]


def _with_partitions(scratch: Scratch, block: Block, assigned: np.ndarray) -> Block:
    table = pa.table({"partition": assigned.astype(np.int16, copy=False)})
    return scratch.amend(block, table, block.bytes + table.nbytes)


def _by_hash(scratch: Scratch, cut: Callable[..., np.ndarray], parts: int, seed: int, block: Block) -> Block:
    return _with_partitions(scratch, block, cut(*_ends(block), parts, seed))


@dataclass(frozen=True)
class _Loaders:
    """Deals the edges to independent loaders, and takes their answers back to the blocks."""

    scratch: Scratch
    blocks: list[Block]
    count: int
    parts: int
    seed: int

    def _loader_of(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        if self.count == 1:
            return np.zeros(len(src), np.int32)
        return range_of(hash_pairs(src, dst, ("loader", self.seed)), self.count)

    def deal(self, index: int) -> Generator[Piece, None, None]:
        block = self.blocks[index]
        edges = block.read([name for name in ("src", "dst", ROW) if name in block.columns])
        if ROW not in block.columns and any(ROW in other.columns for other in self.blocks):
            edges = with_column(edges, ROW, np.zeros(len(edges), np.int64))
        yield from scatter(edges, self._loader_of(values(edges["src"]), values(edges["dst"])), str(index))

    def load(self, loader: int, pieces: Iterator[Piece]) -> tuple[Block, _Runs]:
        """Edges are taken in an order that is random, but follows from the edges and the seed alone."""
        held = list(pieces)
        runs = [(int(tag), sum(len(it.table) for it in run)) for tag, run in groupby(held, lambda piece: piece.tag)]
        src, dst, *places = map(values, pa.concat_tables(piece.table for piece in held).columns)
        held.clear()
        order = sort_order(hash_pairs(src, dst, ("order", self.seed)), *places)
        assigned = np.empty(len(src), np.int16)
        assigned[order] = greedy_cut(src[order], dst[order], self.parts, loader * self.parts // self.count)
        return self.scratch.put(pa.table({"partition": assigned}), "", loader), runs

    @staticmethod
    def send_back(loaded: tuple[Block, _Runs]) -> Generator[Piece, None, None]:
        assigned, start = loaded[0].read(), 0
        for index, size in loaded[1]:
            yield Piece(index, assigned.slice(start, size))
            start += size

    def record(self, index: int, pieces: Iterator[Piece]) -> Block:
        """The answers come loader by loader, each in the block's own order."""
        block = self.blocks[index]
        assigned = np.empty(block.rows, np.int16)
        dealt = np.argsort(self._loader_of(*_ends(block)).astype(np.int16), kind="stable")
        assigned[dealt] = np.concatenate([values(piece.table["partition"]) for piece in pieces])
        return _with_partitions(self.scratch, block, assigned)
