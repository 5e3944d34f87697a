"""A snapshot's edges laid out for a program: a block for each partition, over the vertices that it mirrors."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.base import in_threads, stop_if_cancelled
from graphbuilder_engine.cuts import Cuts, even_cuts
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored, read_all
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.kernels import group
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.tables.edges import EdgeFile, edge_files, is_weighted, read_edges
from linalg_ops import Workspace
from linalg_ops.matrices.coordinates import EntryBlock
from linalg_ops.matrices.exchange import Mirrors
from linalg_ops.matrices.grouping import count_entries, grouped
from linalg_ops.matrices.renumbering import renumber
from linalg_ops.matrices.tiles import Entries

_LEAST_OWNERS = 4
_MOST_THREADS, _THREAD_EDGES = 8, 500_000
_MOST_BLOCK_EDGES = 1 << 30  # offsets are 32-bit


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
    threads: int
    """That one block's task may use."""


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
    edges_on_disk: bool = False,
) -> Layout:
    """Needs no shuffle. With `edges_on_disk` the layout is whole, which `can_be_whole` must allow."""
    space, count, weighted = job.space, job.graph.manifest.statistics.vertices, is_weighted(job.graph, settings)
    read = partial(_read_file, settings.weight, allow_negative) if weighted else _read_ends
    partitions = [
        [EntryBlock(partial(read, file), file.entries) for file in own] for own in _files(job, settings, program)
    ]
    if addition:
        count, partitions = count + addition.vertices, [*partitions, addition.parts]
    parts = [part for own in partitions for part in own]
    edges, vertex_bytes = count_entries(parts), _vertex_bytes(program)
    needed = edges * (32 if weighted else 16) + count * vertex_bytes + 1
    # Newest values cross a whole graph in one step, which is worth more than a second core.
    fits = edges <= _MOST_BLOCK_EDGES and space.fits_one_task(0 if program.newest else 16 * edges, needed)
    if is_whole := fits or edges_on_disk:
        groups, cuts = [parts] * bool(parts), even_cuts(count, 1)
    else:
        groups, cuts = grouped(space, partitions), owner_cuts(space, count, vertex_bytes)
    # Where not all has room, the edges go to disk: they are written once, and the vertices in every step.
    scratch = space.new_scratch(on_disk=needed > space.memory)
    is_alone = is_whole and space.engine.shares_memory
    threads = min(space.engine.slots, _MOST_THREADS, 1 + edges // _THREAD_EDGES) if is_alone else 1
    flags = program.direction == "backward", program.newest, program.every_step
    wanted = _Wanted(*flags, program.reads, is_whole, threads, _mapped_array if edges_on_disk else np.empty)
    return Layout(space.map(groups, partial(_block, scratch, wanted, cuts)), cuts, is_whole, threads)


def can_be_whole(job: AnalysisJob, settings: RefreshJob, program: Program) -> bool:
    """Whether one task has room for the vertices, if it keeps the edges on its disk."""
    edges, count = sum(map(count_entries, _files(job, settings, program))), job.graph.manifest.statistics.vertices
    return edges <= _MOST_BLOCK_EDGES and job.space.fits_one_task(0, count * _vertex_bytes(program) + 1)


def _files(job: AnalysisJob, settings: RefreshJob, program: Program) -> list[list[EdgeFile]]:
    return edge_files(job.graph, settings, lambda kind: program.direction == "both" or not kind.directed)


def _vertex_bytes(program: Program) -> int:
    return program.vertex_type.itemsize + 3 * program.zeros(1).nbytes


def owner_cuts(space: Workspace, vertices: int, vertex_bytes: int) -> Cuts:
    return max(space.cuts(vertices, vertex_bytes), even_cuts(vertices, _LEAST_OWNERS), key=len)


class _Wanted(NamedTuple):
    """All that a layout's tasks need to know."""

    backward: bool
    newest: bool
    every_step: bool
    reads: Sequence[str]
    is_whole: bool
    readers: int
    """Threads that read a block's files."""
    allocate: Callable[[int, Any], np.ndarray]
    """For the arrays with an item for each edge."""


def _mapped_array(length: int, dtype: Any) -> np.ndarray:
    with tempfile.TemporaryFile(prefix="graphbuilder-") as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=length + 1))[:length]


def _block(scratch: Scratch, wanted: _Wanted, cuts: Cuts, parts: list[EntryBlock]) -> EdgeBlock:
    ends, weights = _read(parts, wanted)
    src, dst = ends[::-1] if wanted.backward else ends
    if wanted.is_whole:
        source_ids = target_ids = np.arange(cuts[-1], dtype=np.int32)
    elif wanted.newest:
        source_ids = target_ids = renumber(cuts[-1], src, dst)
    else:
        source_ids, target_ids = renumber(cuts[-1], src), renumber(cuts[-1], dst)

    ends_by_sum = {"out_weight": (src, len(source_ids)), "in_weight": (dst, len(target_ids))}

    def summed(end: np.ndarray, count: int) -> Stored:
        return scratch.put(np.bincount(end, weights if len(weights) else None, count))

    def rows(count: int, end: np.ndarray, other: np.ndarray, weights: np.ndarray) -> Csr:
        offsets = np.zeros(count + 2, np.int32)
        others, moved = wanted.allocate(len(other), np.int32), wanted.allocate(len(weights), np.float64)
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


def _read_ends(file: EdgeFile) -> Entries:
    """For edges that all weigh 1, so it gives no values."""
    src, dst = (column.to_numpy() for column in file.read().columns)
    if file.mirrored:
        apart = src != dst
        src, dst = np.concatenate([src, dst[apart]]), np.concatenate([dst, src[apart]])
    return Entries(src, dst, np.empty(0))


def _read(parts: list[EntryBlock], wanted: _Wanted) -> tuple[list[np.ndarray], np.ndarray]:
    """The sources and the targets, and the weights, which are empty if all are 1."""
    most = count_entries(parts)
    ends, weights, count = [wanted.allocate(most, np.int32) for _ in range(2)], np.empty(0), 0
    for first in range(0, len(parts), wanted.readers):
        stop_if_cancelled()
        some = parts[first : first + wanted.readers]
        for src, dst, values in in_threads(some, lambda part: part.read()) if some[1:] else [some[0].read()]:
            own = slice(count, count + len(src))
            ends[0][own], ends[1][own], count = src, dst, own.stop
            if (values != 1).any():
                if not len(weights):
                    (weights := wanted.allocate(most, np.float64)).fill(1)
                weights[own] = values
    return [end[:count] for end in ends], weights[:count]
