"""A snapshot's edges laid out for a program: a block for each partition, over the vertices that it mirrors."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.adjacency import EdgeFile, edge_files, read_edges
from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.analytics.programs.kernels import group, renumber
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.spec.refresh.base import UNWEIGHTED, RefreshJob
from linalg_ops.blocks import runs
from linalg_ops.coordinates import Part
from linalg_ops.scratch import Shelf, Stored
from linalg_ops.tiles import Entries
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


class Addition(NamedTuple):
    """Vertices that follow the snapshot's own, and their edges."""

    vertices: int
    parts: list[Part]


def lay_out(
    analysis: Analysis,
    settings: RefreshJob,
    program: Program,
    addition: Addition | None = None,
    allow_negative: bool = False,
) -> Layout:
    """Needs no shuffle. Small partitions share a block, and a big one has several."""
    space, count = analysis.space, analysis.graph.manifest.statistics.vertices
    read = partial(_read_file, settings.weight, allow_negative)
    partitions = [
        [Part(partial(read, file), file.entries) for file in own]
        for own in edge_files(analysis.graph, settings, lambda kind: program.direction == "both" or not kind.directed)
    ]
    if addition:
        count, partitions = count + addition.vertices, [*partitions, addition.parts]
    parts = [part for own in partitions for part in own]
    edges, vertex_bytes = _entries(parts), program.vertex_type.itemsize + 3 * program.zeros(1).nbytes
    weighted = settings.weight != UNWEIGHTED and (
        settings.weight != "weight" or any(kind.weighted for kind in analysis.graph.edge_types(settings.edges).values())
    )
    fits = edges * (32 if weighted else 16) + count * vertex_bytes < space.memory
    # Newest values cross a whole graph in one step, which is worth more than a second core.
    is_whole = fits and edges <= (_MOST_BLOCK_EDGES if program.newest else space.block_bytes // 8)
    if is_whole:
        groups, cuts = [parts] * bool(parts), even_cuts(count, 1)
    else:
        limit = space.block_bytes // 4
        pieces = [piece for own in partitions for piece in runs(own, lambda part: part.entries, limit)]
        groups = [[part for piece in run for part in piece] for run in runs(pieces, _entries, min(limit, edges // 8))]
        cuts = max(space.cuts(count, vertex_bytes), even_cuts(count, _LEAST_STRIPES), key=len)
    # Where not all has room, the edges go to disk: they are written once, and the vertices in every step.
    shelf = space.shelf() if fits else Shelf.under(space.folder, None)
    blocks = space.map(groups, partial(_block, shelf, _Wanted.of(program), cuts))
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


def _entries(parts: Sequence[Part]) -> int:
    return sum(part.entries for part in parts)


def _block(shelf: Shelf, wanted: _Wanted, cuts: Cuts, parts: list[Part]) -> Block:
    ends, weights = _read(parts)
    src, dst = ends[::-1] if wanted.backward else ends
    if wanted.newest:
        source_ids = target_ids = renumber(cuts[-1], src, dst)
    else:
        source_ids, target_ids = renumber(cuts[-1], src), renumber(cuts[-1], dst)

    def mirrors(ids: np.ndarray, end: np.ndarray, name: str) -> Mirrors:
        sums = np.bincount(end, weights if len(weights) else None, len(ids)) if name in wanted.reads else None
        return Mirrors(shelf.put(ids), np.searchsorted(ids, cuts).tolist(), None if sums is None else shelf.put(sums))

    def rows(count: int, end: np.ndarray, other: np.ndarray, weights: np.ndarray) -> Rows:
        offsets, others, moved = np.zeros(count + 2, np.int32), np.empty_like(other), np.empty_like(weights)
        group(end, other, weights, offsets, others, moved)
        return Rows(*map(shelf.put, (offsets[:-1], others, moved)))

    return Block(
        mirrors(source_ids, src, "out_weight"),
        mirrors(target_ids, dst, "in_weight"),
        None if wanted.newest else rows(len(target_ids), dst, src, weights),
        None if wanted.every_step else rows(len(source_ids), src, dst, weights if wanted.newest else weights[:0]),
    )


def _read_file(weight: str, allow_negative: bool, file: EdgeFile) -> Entries:
    src, dst, values = entries = read_edges(weight, 0, 0, [file])
    if not allow_negative and values.min(initial=0) < 0:
        at = values.argmin()
        raise GraphBuilderError(
            f"{file.location}: the {file.type} edge from id {src[at]} to id {dst[at]} has the {weight!r} "
            f"{values[at]}, and this job takes none below 0. Choose another weight, or `none`."
        )
    return entries


def _read(parts: list[Part]) -> tuple[np.ndarray, np.ndarray]:
    """The sources and the targets as two rows, and the weights, which are empty if all are 1."""
    ends, weights, count = np.empty((2, _entries(parts)), np.int32), np.empty(0), 0
    for part in parts:
        stop_if_cancelled()
        src, dst, values = part.read()
        own = slice(count, count + len(src))
        ends[0, own], ends[1, own], count = src, dst, own.stop
        if (values != 1).any():
            weights = weights if len(weights) else np.ones(ends.shape[1])
            weights[own] = values
    return ends[:, :count], weights[:count]
