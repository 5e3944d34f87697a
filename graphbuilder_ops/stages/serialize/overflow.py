"""Buckets with too many edges for a task, as hubs and floods of parallel edges make them.

Such a bucket is sorted in runs, which are then cut into shares of equal size, each for a task and a file.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import gather
from graphbuilder_engine.cuts import even_cuts
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.tables.arrays import edge_pairs, sorted_edges, values
from graphbuilder_ops.tables.blocks import ROW, Block, compacted, total_rows
from graphbuilder_ops.tables.ranks import Keys, cuts_at, store_keys

INHERITED = "\0"  # starts the tag of the parent's edges, which come in order


class Run(NamedTuple):
    """Sorted edges, whose `type` is their tag."""

    block: Block
    first_share: int
    cuts: np.ndarray


class Overflow(NamedTuple):
    runs: list[Run]
    shares: int


def gather_or_cut(scratch: Scratch, pieces: Iterator[Piece], most_rows: int) -> dict[str, pa.Table] | Overflow:
    """A bucket's edges for each tag, unless they are too many."""
    held = _up_to(pieces, most_rows)
    if sum(len(piece.table) for piece in held) <= most_rows:
        return gather(_drained(held))
    by_type, for_keys = defaultdict(list), scratch.temporary(None)
    pieces = chain(_drained(held), pieces)
    while tables := gather(_drained(_up_to(pieces, most_rows // 2))):
        for tag in list(tables):
            by_type[tag.removeprefix(INHERITED)].append(_stored(scratch, for_keys, tag, tables.pop(tag)))
    runs, shares = list[Run](), 0
    for type in sorted(by_type):
        blocks, keys = zip(*by_type[type], strict=True)
        rows = total_rows(blocks)
        ranks = np.array(even_cuts(rows, -(-2 * rows // most_rows)))
        runs += [Run(block, shares, cuts) for block, cuts in zip(blocks, cuts_at(keys, ranks), strict=True)]
        shares += len(ranks) - 1
    return Overflow(runs, shares)


def send_shares(run: Run) -> Generator[Piece, None, None]:
    edges, spans = run.block.read(), enumerate(pairwise(run.cuts.tolist()), run.first_share)
    yield from compacted(
        Piece(share, edges[start:stop], run.block.type) for share, (start, stop) in spans if start < stop
    )


def _up_to(pieces: Iterator[Piece], rows: int) -> list[Piece]:
    """The next pieces, until they have more than this many rows."""
    taken = []
    while rows >= 0 and (piece := next(pieces, None)):
        taken.append(piece)
        rows -= len(piece.table)
    return taken


def _drained(pieces: list[Piece]) -> Iterable[Piece]:
    pieces.reverse()
    while pieces:
        yield pieces.pop()


def _stored(scratch: Scratch, for_keys: Scratch, tag: str, edges: pa.Table) -> tuple[Block, Keys]:
    """Of parallel edges, the parent's come first."""
    is_new = not tag.startswith(INHERITED)
    edges = sorted_edges(edges, ROW) if is_new else edges
    ties = values(edges[ROW]) + 1 if ROW in edges.column_names else int(is_new)
    return Block.store(scratch, edges, tag), store_keys(for_keys, edge_pairs(edges), ties)
