"""Each user's best unseen items, exactly.

No score is above |user| |item|. So items are sorted by length, and a task stops reading them once the next cannot get
into any of its users' lists.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_engine.buckets import gather, scatter
from graphbuilder_engine.scratch import Stored, read_all
from linalg_ops.factors.kernels import keep_best
from linalg_ops.factors.sparse_rows import Factors, SparseRows
from linalg_ops.formats.vectors import as_lists, as_rows

_TILE = 512  # rows and columns of scores at a time, which stay in the cache
_SAMPLE = 1024  # lengths from each block, from which the tiers' bounds are chosen


class Tier(NamedTuple):
    """Items by falling length. None is longer than those of an earlier tier."""

    longest: float
    ids: Stored
    lengths: Stored
    factors: Stored


def tiers(by_item: SparseRows, items: Factors) -> list[Tier]:
    """Of the items that have an entry. There are about as many tiers as blocks."""
    space, scratch, blocks = by_item.space, by_item.space.new_scratch(), range(len(items.blocks))

    def rated(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = np.flatnonzero(np.diff(by_item.blocks[index].starts.read()))
        factors = items.blocks[index].read()[rows]
        return rows + by_item.cuts[index], np.linalg.norm(factors, axis=1), factors

    def sample(index: int) -> np.ndarray:
        return (lengths := rated(index)[1])[:: len(lengths) // _SAMPLE + 1].copy()

    falling = np.sort(-np.concatenate(space.map(blocks, sample)))
    bounds = falling[np.arange(1, len(blocks)) * len(falling) // len(blocks)]

    def emit(index: int) -> Generator[Piece, None, None]:
        ids, lengths, factors = rated(index)
        # Items of one length, as in a ranking by popularity, are spread over all the tiers that they span.
        first, last = (np.searchsorted(bounds, -lengths, side) for side in ("left", "right"))
        tier = first + ids * (last - first + 1) // by_item.cuts[-1]
        yield from scatter({"id": ids, "length": lengths, "factors": as_lists(factors)}, tier)

    def store(_tier: int, pieces: Iterator[Piece]) -> Tier:
        rows = gather(pieces)[""]
        ids, lengths = rows["id"].to_numpy(), rows["length"].to_numpy()
        order, factors = np.argsort(-lengths, kind="stable"), as_rows(rows["factors"])
        return Tier(float(lengths.max()), *scratch.put_all([ids[order], lengths[order], factors[order]]))

    return space.shuffle(blocks, emit, store, len(blocks)).reduced


def best_unseen(
    by_user: SparseRows, users: Factors, items: list[Tier], top: int, skip_diagonal: bool, index: int
) -> np.ndarray:
    """For a block of users: `top` columns, and then their scores."""
    csr, own = by_user.blocks[index], users.blocks[index].read()
    starts, known = csr.starts.read(), csr.needed.ids(by_user.col_cuts)[csr.cols.read()]
    best, scores = np.full((len(own), top), -1), np.full((len(own), top), -np.inf, np.float32)
    lengths = 1.001 * np.linalg.norm(own, axis=1)  # with room for rounding
    rows = np.flatnonzero(lengths * np.diff(starts))

    def still_open(rows: np.ndarray, item_length: float) -> np.ndarray:
        return rows[lengths[rows] * item_length > scores[rows, -1]]

    for longest, *stored in items:
        if not len(rows := still_open(rows, longest)):
            break
        ids, item_lengths, factors = read_all(stored)
        for chosen in _tiles(len(ids)):
            stop_if_cancelled()
            rows = still_open(rows, item_lengths[chosen.start])
            for some in map(rows.__getitem__, _tiles(len(rows))):
                found = own[some] @ factors[chosen].T
                if skip_diagonal:
                    found[some[:, None] + csr.top == ids[chosen]] = -np.inf
                keep_best(best.ravel(), scores.ravel(), top, some, found.ravel(), ids[chosen], starts, known)
    return np.hstack([best, np.where(best < 0, 0, scores)])


def _tiles(count: int) -> list[slice]:
    return [slice(start, start + _TILE) for start in range(0, count, _TILE)]
