"""A snapshot's edges laid out for a program: a block for each partition, over the vertices that it mirrors."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.cuts import Cuts, even_cuts, runs, wide_count
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored, read_all
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.kernels import group, renumber
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.tables.edges import EdgeFile, edge_files, is_weighted, read_edges
from linalg_ops import Workspace
from linalg_ops.matrices.coordinates import EntryBlock
from linalg_ops.matrices.exchange import Mirrors
from linalg_ops.matrices.tiles import Entries

_LEAST_OWNERS, _LEAST_BLOCKS = 4, 8
_UNEVEN = 1.2  # how much larger than the mean a partition may be, and still be one block
_LEAST_SPLIT_EDGES = 1 << 20
_MOST_BLOCK_EDGES = 1 << 30  # offsets are 32-bit

Part = TypeVar("Part", EntryBlock, EdgeFile)


class Csr(NamedTuple):
    """Edges grouped by one end."""

    offsets: Stored
    others: Stored
    weights: Stored
    """Empty if all are 1."""

    def read(self) -> list[np.ndarray]:
        return read_all(self)


class EdgeBlock(NamedTuple):
    sources: Mirrors
    targets: Mirrors
    """For a program that takes the newest values, the same vertices as `sources`."""
    by_target: Csr | None
    by_source: Csr | None
    weights: dict[str, Stored]
    """in_weight for the targets and out_weight for the sources, over this block's edges, if the program reads them."""


class Layout(NamedTuple):
    blocks: list[EdgeBlock]
    cuts: Cuts
    """Each row block of ids has one task as its owner."""
    is_whole: bool
    """One block and one row block, which a single process runs from start to end."""


class Addition(NamedTuple):
    """Vertices that follow the snapshot's own, and their edges."""

    vertices: int
    parts: list[EntryBlock]


def lay_out(
    job: AnalysisJob,
    settings: RefreshJob,
    program: Program,
    addition: Addition | None = None,
    allow_negative: bool = False,
) -> Layout:
    """Needs no shuffle."""
    space, count = job.space, job.graph.manifest.statistics.vertices
    read = partial(_read_file, settings.weight, allow_negative)
    partitions = [
        [EntryBlock(partial(read, file), file.entries) for file in own]
        for own in edge_files(job.graph, settings, lambda kind: program.direction == "both" or not kind.directed)
    ]
    if addition:
        count, partitions = count + addition.vertices, [*partitions, addition.parts]
    parts = [part for own in partitions for part in own]
    edges, vertex_bytes = _entries(parts), program.vertex_type.itemsize + 3 * program.zeros(1).nbytes
    needed = edges * (32 if is_weighted(job.graph, settings) else 16) + count * vertex_bytes + 1
    # Newest values cross a whole graph in one step, which is worth more than a second core.
    is_whole = edges <= _MOST_BLOCK_EDGES and space.fits_one_task(0 if program.newest else 16 * edges, needed)
    if is_whole:
        groups, cuts = [parts] * bool(parts), even_cuts(count, 1)
    else:
        groups, cuts = grouped(space, partitions), owner_cuts(space, count, vertex_bytes)
    # Where not all has room, the edges go to disk: they are written once, and the vertices in every step.
    scratch = space.new_scratch(on_disk=needed > space.memory)
    blocks = space.map(groups, partial(_block, scratch, _Wanted.of(program), cuts))
    return Layout(blocks, cuts, is_whole)


def grouped(space: Workspace, partitions: Sequence[Sequence[Part]]) -> list[list[Part]]:
    """The parts for each block. Small partitions share a block, and a big one has several."""
    edges = sum(map(_entries, partitions))
    share = int(_UNEVEN * edges / max(_LEAST_BLOCKS, wide_count(16 * edges, space.block_bytes)))
    limit = min(space.block_bytes // 4, max(share, _LEAST_SPLIT_EDGES))
    pieces = [piece for own in partitions for piece in runs(own, lambda part: part.entries, limit)]
    return [[part for piece in run for part in piece] for run in runs(pieces, _entries, min(limit, share))]


def owner_cuts(space: Workspace, vertices: int, vertex_bytes: int) -> Cuts:
    return max(space.cuts(vertices, vertex_bytes), even_cuts(vertices, _LEAST_OWNERS), key=len)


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


def _block(scratch: Scratch, wanted: _Wanted, cuts: Cuts, parts: list[EntryBlock]) -> EdgeBlock:
    ends, weights = _read(parts)
    src, dst = ends[::-1] if wanted.backward else ends
    if wanted.newest:
        source_ids = target_ids = renumber(cuts[-1], src, dst)
    else:
        source_ids, target_ids = renumber(cuts[-1], src), renumber(cuts[-1], dst)

    ends_by_sum = {"out_weight": (src, len(source_ids)), "in_weight": (dst, len(target_ids))}

    def summed(end: np.ndarray, count: int) -> Stored:
        return scratch.put(np.bincount(end, weights if len(weights) else None, count))

    def rows(count: int, end: np.ndarray, other: np.ndarray, weights: np.ndarray) -> Csr:
        offsets, others, moved = np.zeros(count + 2, np.int32), np.empty_like(other), np.empty_like(weights)
        group(end, other, weights, offsets, others, moved)
        return Csr(*scratch.put_all([offsets[:-1], others, moved]))

    return EdgeBlock(
        Mirrors.of(scratch, source_ids, cuts),
        Mirrors.of(scratch, target_ids, cuts),
        None if wanted.newest else rows(len(target_ids), dst, src, weights),
        None if wanted.every_step else rows(len(source_ids), src, dst, weights if wanted.newest else weights[:0]),
        {name: summed(*end) for name, end in ends_by_sum.items() if name in wanted.reads},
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


def _read(parts: list[EntryBlock]) -> tuple[np.ndarray, np.ndarray]:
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
