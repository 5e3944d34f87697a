"""Each vertex's list of neighbours, in row blocks that each fit a task."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from graphbuilder_engine.base import Item, Piece, stop_if_cancelled
from graphbuilder_engine.buckets import scatter
from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.scratch import Scratch, Stored, joined
from graphbuilder_engine.workspace import Workspace
from graphbuilder_ops.tables.coarsening import LinkLists, list_links

NO_WEIGHTS = np.empty(0, np.float32)
Links = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The rows and the neighbours as int32, and the weights as float32, which may be empty."""

_ENTRY_BYTES = 16  # while a block is made
_LEAST_BLOCKS, _LEAST_ENTRIES = 4, 1 << 12
_LEAST_BATCH = 1 << 18  # entries


@dataclass(frozen=True)
class NeighbourLists:
    space: Workspace
    cuts: Cuts
    blocks: list[tuple[Stored, ...]]
    is_whole: bool
    """Whether one process can hold all the blocks."""

    @classmethod
    def of(
        cls,
        space: Workspace,
        sizes: np.ndarray,
        items: Sequence[Item],
        read: Callable[[Item], Links],
        is_whole: bool,
        ordered: bool = False,
    ) -> "NeighbourLists":
        """One shuffle. `sizes` are about the lists' lengths. Repeated links add up, and `ordered` sorts each list."""
        cuts, scratch, count = _balanced_cuts(space, sizes, is_whole), space.new_scratch(), len(sizes)

        def block(index: int, rows: np.ndarray, others: np.ndarray, weights: np.ndarray) -> tuple[Stored, ...]:
            lists = list_links(rows - np.int32(cuts[index]), others, weights, (cuts[index + 1] - cuts[index], count))
            return _stored(scratch, _sorted(lists, count) if ordered else lists)

        def emit(item: Item) -> Generator[Piece, None, None]:
            rows, others, weights = read(item)
            homes = np.arange(len(cuts) - 1, dtype=np.min_scalar_type(len(cuts))).repeat(np.diff(cuts))
            columns = {"row": rows, "other": others} | ({"weight": weights} if len(weights) else {})
            yield from scatter(columns, homes.take(rows))

        def reduce(index: int, pieces: Iterator[Piece]) -> tuple[int, tuple[Stored, ...]]:
            columns = [column.to_numpy() for column in pa.concat_tables(piece.table for piece in pieces).columns]
            return index, block(index, *[*columns, NO_WEIGHTS][:3])

        if len(cuts) == 2 and items and is_whole:
            return cls(space, cuts, [block(0, *map(joined, zip(*map(read, items), strict=True)))], is_whole)
        filled, none = dict(space.shuffle(items, emit, reduce, len(cuts) - 1).reduced), np.empty(0, np.int32)
        blocks = [filled.get(index) or block(index, none, none, NO_WEIGHTS) for index in range(len(cuts) - 1)]
        return cls(space, cuts, blocks, is_whole)

    @property
    def vertices(self) -> int:
        return self.cuts[-1]

    @property
    def entries(self) -> int:
        return sum(len(others) for _, others, _ in self.blocks)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "whole"}

    def block(self, index: int) -> LinkLists:
        return LinkLists(*(array.read() for array in self.blocks[index]))

    def map(self, function: Callable[[int, LinkLists], Any]) -> list[Any]:
        """A task for each block, which gets the id of its first vertex and its lists."""
        return self.space.map(range(len(self.blocks)), lambda index: function(self.cuts[index], self.block(index)))

    def rewritten(self, function: Callable[[int, LinkLists], LinkLists]) -> "NeighbourLists":
        scratch = self.space.new_scratch()
        blocks = self.map(lambda first, lists: _stored(scratch, function(first, lists)))
        return NeighbourLists(self.space, self.cuts, blocks, self.is_whole)

    def where(self, keeps: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "NeighbourLists":
        """Only the entries for which keeps(vertices, neighbours) holds."""

        def filtered(first: int, lists: LinkLists) -> LinkLists:
            kept = keeps(owners(first, lists), lists.others)
            weights = lists.weights[kept] if len(lists.weights) else NO_WEIGHTS
            return LinkLists(np.r_[0, kept.cumsum()][lists.offsets], lists.others[kept], weights)

        return self.rewritten(filtered)

    def lengths(self) -> np.ndarray:
        return np.concatenate(self.map(lambda _, lists: np.diff(lists.offsets).astype(np.int32)))

    @cached_property
    def whole(self) -> LinkLists:
        parts = [self.block(index) for index in range(len(self.blocks))]
        offsets = np.r_[0, np.concatenate([np.diff(part.offsets) for part in parts]).cumsum()]
        return LinkLists(offsets, joined([part.others for part in parts]), joined([part.weights for part in parts]))

    def covering(self, *wanted: np.ndarray) -> LinkLists:
        """In a task: lists for all vertices, of which at least the wanted ones are filled. It reads block by block."""
        if self.is_whole:
            return self.whole
        ids, lengths, parts = np.unique(np.concatenate(wanted)), np.zeros(self.vertices + 1, np.int64), []
        for index, (start, stop) in enumerate(spans(tuple(np.searchsorted(ids, self.cuts)))):
            if start < stop:
                parts.append(part := rows_of(self.block(index), ids[start:stop] - self.cuts[index]))
                lengths[ids[start:stop] + 1] = np.diff(part.offsets)
        others, weights = [part.others for part in parts], [part.weights for part in parts]
        return LinkLists(
            lengths.cumsum(), np.concatenate([np.empty(0, np.int32), *others]), np.concatenate([NO_WEIGHTS, *weights])
        )

    def batches(self, costs: np.ndarray) -> Iterator[tuple[int, int]]:
        """Runs of rows whose `costs`, the entries that each makes a task hold, add up to about a block."""
        bounds = np.flatnonzero(np.diff(costs.cumsum() // max(self.space.block_bytes // 8, _LEAST_BATCH))) + 1
        for span in spans((0, *bounds.tolist(), len(costs))):
            stop_if_cancelled()
            yield span


def owners(first: int, lists: LinkLists) -> np.ndarray:
    """For each entry, the vertex whose list it is in."""
    return np.arange(first, first + len(lists.offsets) - 1, dtype=np.int32).repeat(np.diff(lists.offsets))


def row_sums(lists: LinkLists, values: np.ndarray) -> np.ndarray:
    """Of a value for each entry."""
    sums, filled = np.zeros(len(lists.offsets) - 1), np.diff(lists.offsets) > 0
    sums[filled] = np.add.reduceat(values, lists.offsets[:-1][filled], dtype=np.float64)
    return sums


def rows_of(lists: LinkLists, rows: np.ndarray) -> LinkLists:
    lengths = lists.offsets[rows + 1] - lists.offsets[rows]
    offsets = np.r_[0, lengths.cumsum()]
    entries = (lists.offsets[rows] - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
    return LinkLists(offsets, lists.others[entries], lists.weights[entries] if len(lists.weights) else NO_WEIGHTS)


def _stored(scratch: Scratch, lists: LinkLists) -> tuple[Stored, ...]:
    return tuple(map(scratch.put, lists))


def _sorted(lists: LinkLists, count: int) -> LinkLists:
    values = lists.weights if len(lists.weights) else np.ones(len(lists.others), bool)
    matrix = scipy.sparse.csr_array((values, lists.others, lists.offsets), (len(lists.offsets) - 1, count))
    matrix.sort_indices()
    return LinkLists(lists.offsets, matrix.indices.astype(np.int32), matrix.data if len(lists.weights) else NO_WEIGHTS)


def _balanced_cuts(space: Workspace, sizes: np.ndarray, is_whole: bool) -> Cuts:
    ends = np.cumsum(sizes + 1, dtype=np.int64)
    total = int(ends[-1]) if len(ends) else 0
    count = min(len(space.cuts(total, _ENTRY_BYTES)) - 1, total // _LEAST_ENTRIES)
    count = max(count, 1 if is_whole else _LEAST_BLOCKS)
    inner = np.unique(np.searchsorted(ends, np.arange(1, count) * total / count))
    return 0, *inner[inner > 0].tolist(), len(sizes)
