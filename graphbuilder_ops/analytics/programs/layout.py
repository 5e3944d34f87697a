"""A snapshot's edges laid out for a program: a block for each partition, over the vertices that it mirrors."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.kernel import F64, I32, U8, MutF64, MutI32, MutU8, MutU64, helper, kernel, prefetch
from graphbuilder_ops.analytics.adjacency import EdgeFile, edge_files, read_edges
from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.spec.refresh.base import UNWEIGHTED, RefreshJob
from linalg_ops.blocks import runs
from linalg_ops.scratch import Shelf, Stored
from linalg_ops.workspace import Cuts, even_cuts

_LEAST_STRIPES = 4
_MOST_BLOCK_EDGES = 1 << 30  # offsets are 32-bit


class Mirrors(NamedTuple):
    """The vertices at one end of a block's edges. The block knows each by its place here."""

    ids: Stored
    """Sorted."""
    bounds: list[int]
    """Where each owner's stripe of ids starts among them."""
    weights: Stored | None
    """The sum over each one's edges in the block, if the program reads that."""

    def within(self, stripe: int) -> slice:
        return slice(self.bounds[stripe], self.bounds[stripe + 1])


class Rows(NamedTuple):
    """Edges grouped by one end."""

    offsets: Stored
    others: Stored
    weights: Stored
    """Empty if all are 1."""

    def read(self) -> list[np.ndarray]:
        return [array.read() for array in self]


class Block(NamedTuple):
    sources: Mirrors
    targets: Mirrors
    """For a program that takes the newest values, the same vertices as `sources`."""
    by_target: Rows | None
    by_source: Rows | None


class Layout(NamedTuple):
    blocks: list[Block]
    cuts: Cuts
    """Each stripe of ids has one task as its owner."""
    is_whole: bool
    """One block and one stripe, which a single process runs from start to end."""


def lay_out(analysis: Analysis, settings: RefreshJob, program: Program, allow_negative: bool = False) -> Layout:
    """Needs no shuffle. Small partitions share a block, and a big one has several."""
    space, count = analysis.space, analysis.graph.manifest.statistics.vertices
    partitions = edge_files(analysis.graph, settings, lambda kind: program.direction == "both" or not kind.directed)
    files = [file for own in partitions for file in own]
    edges, vertex_bytes = _entries(files), program.vertex_type.itemsize + 3 * program.zeros(1).nbytes
    weighted = settings.weight != UNWEIGHTED and (
        settings.weight != "weight" or any(kind.weighted for kind in analysis.graph.edge_types(settings.edges).values())
    )
    fits = edges * (32 if weighted else 16) + count * vertex_bytes < space.memory
    # Newest values cross a whole graph in one step, which is worth more than a second core.
    is_whole = fits and edges <= (_MOST_BLOCK_EDGES if program.newest else space.block_bytes // 8)
    if is_whole:
        groups, cuts = [files] * bool(files), even_cuts(count, 1)
    else:
        limit = space.block_bytes // 4
        pieces = [piece for own in partitions for piece in runs(own, lambda file: file.entries, limit)]
        groups = [[file for piece in run for file in piece] for run in runs(pieces, _entries, min(limit, edges // 8))]
        cuts = max(space.cuts(count, vertex_bytes), even_cuts(count, _LEAST_STRIPES), key=len)
    # Where not all has room, the edges go to disk: they are written once, and the vertices in every step.
    shelf = space.shelf() if fits else Shelf.under(space.folder, None)
    blocks = space.map(groups, partial(_block, shelf, _Wanted.of(program), settings.weight, allow_negative, cuts))
    return Layout(blocks, cuts, is_whole)


class _Wanted(NamedTuple):
    """All that a layout's tasks need of the program."""

    backward: bool
    newest: bool
    every_step: bool
    reads: Sequence[str]

    @classmethod
    def of(cls, program: Program) -> "_Wanted":
        return cls(program.direction == "backward", program.newest, program.every_step, program.reads)


def _entries(files: Sequence[EdgeFile]) -> int:
    return sum(file.entries for file in files)


def _block(
    shelf: Shelf, wanted: _Wanted, weight: str, allow_negative: bool, cuts: Cuts, files: list[EdgeFile]
) -> Block:
    ends, weights = _read(files, weight, allow_negative)
    src, dst = ends[::-1] if wanted.backward else ends
    if wanted.newest:
        source_ids = target_ids = _renumber(cuts[-1], src, dst)
    else:
        source_ids, target_ids = _renumber(cuts[-1], src), _renumber(cuts[-1], dst)

    def mirrors(ids: np.ndarray, end: np.ndarray, name: str) -> Mirrors:
        sums = np.bincount(end, weights if len(weights) else None, len(ids)) if name in wanted.reads else None
        return Mirrors(shelf.put(ids), np.searchsorted(ids, cuts).tolist(), None if sums is None else shelf.put(sums))

    def rows(count: int, end: np.ndarray, other: np.ndarray, weights: np.ndarray) -> Rows:
        offsets, others, moved = np.zeros(count + 2, np.int32), np.empty_like(other), np.empty_like(weights)
        _group(end, other, weights, offsets, others, moved)
        return Rows(*map(shelf.put, (offsets[:-1], others, moved)))

    return Block(
        mirrors(source_ids, src, "out_weight"),
        mirrors(target_ids, dst, "in_weight"),
        None if wanted.newest else rows(len(target_ids), dst, src, weights),
        None if wanted.every_step else rows(len(source_ids), src, dst, weights if wanted.newest else weights[:0]),
    )


def _read(files: list[EdgeFile], weight: str, allow_negative: bool) -> tuple[np.ndarray, np.ndarray]:
    """The sources and the targets as two rows, and the weights, which are empty if all are 1."""
    ends, weights, count = np.empty((2, _entries(files)), np.int32), np.empty(0), 0
    for file in files:
        stop_if_cancelled()
        src, dst, values = read_edges(weight, 0, 0, [file])
        if not allow_negative and values.min(initial=0) < 0:
            at = values.argmin()
            raise GraphBuilderError(
                f"{file.location}: the {file.type} edge from id {src[at]} to id {dst[at]} has the {weight!r} "
                f"{values[at]}, and this job takes none below 0. Choose another weight, or `none`."
            )
        own = slice(count, count + len(src))
        ends[0, own], ends[1, own], count = src, dst, own.stop
        if (values != 1).any():
            weights = weights if len(weights) else np.ones(ends.shape[1])
            weights[own] = values
    return ends[:, :count], weights[:count]


def _renumber(vertices: int, *ends: np.ndarray) -> np.ndarray:
    """Replace each id by its place among the distinct ids, and give those. A bitmap does it without a sort."""
    words = np.zeros(vertices // 64 + 1, np.uint64)
    for ids in ends:
        _visit(ids, words, np.empty(0, np.int32), np.empty(0, np.int32))
    counts = np.bitwise_count(words)
    before, distinct = np.cumsum(counts, dtype=np.int32) - counts, np.empty(int(counts.sum()), np.int32)
    for ids in ends:
        _visit(ids, words, before, distinct)
    return distinct


@helper
def _ones(word: np.uint64) -> np.uint64:
    """LLVM knows this as one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def _visit(ids: MutI32, words: MutU64, before: I32, distinct: MutI32) -> None:
    """Without `before`, set the ids' bits. With it, replace the ids."""
    for edge in range(len(ids)):
        word, bit = np.uint32(ids[edge] >> 6), np.uint64(1) << np.uint64(ids[edge] & 63)
        if len(before):
            ids[edge] = before[word] + np.int64(_ones(words[word] & (bit - np.uint64(1))))
        else:
            words[word] |= bit
    place = 0
    for index in range(len(before)):
        left = words[index]
        while left:
            distinct[place] = 64 * index + np.int64(_ones(~left & (left - np.uint64(1))))
            left, place = left & (left - np.uint64(1)), place + 1


@kernel
def _group(ends: I32, others: I32, weights: F64, offsets: MutI32, grouped: MutI32, moved: MutF64) -> None:
    """A counting sort by `ends`. `offsets` is zeros, and one longer than it ends up."""
    last = len(ends) - 1
    for edge in range(len(ends)):
        prefetch(offsets, ends[min(edge + 32, last)])
        offsets[ends[edge] + 2] += 1
    for row in range(2, len(offsets)):
        offsets[row] += offsets[row - 1]
    for edge in range(len(ends)):
        prefetch(offsets, ends[min(edge + 32, last)])
        prefetch(grouped, offsets[ends[min(edge + 16, last)] + 1])
        place = offsets[ends[edge] + 1]
        offsets[ends[edge] + 1], grouped[place] = place + 1, others[edge]
        if len(weights):
            moved[place] = weights[edge]


@kernel
def wake(offsets: I32, targets: I32, active: U8, marks: MutU8) -> None:
    """Mark the targets of the active sources."""
    for source in range(len(active)):
        if active[source]:
            for edge in range(offsets[source], offsets[source + 1]):
                marks[targets[edge]] = 1
