"""Core numbers: by peeling if one process holds the graph, and else by lowering each vertex's estimate in steps."""

import itertools
from functools import partial

import numpy as np

from graphbuilder_engine.jit.kernel import I32, I64, MutI32, kernel
from graphbuilder_engine.jit.words import prefetch
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_ops.analytics.cores import Cores
from graphbuilder_ops.analytics.job import AnalysisJob, Computed, numbers
from graphbuilder_ops.analytics.neighbours.lists import NeighbourLists
from graphbuilder_ops.analytics.neighbours.reading import in_one_task_if_small, neighbour_lists
from graphbuilder_ops.tables.coarsening import LinkLists
from linalg_ops.checkpoints import Checkpoint, Checkpoints
from linalg_ops.matrices.exchange import Mirrors, Published, publish
from linalg_ops.matrices.renumbering import renumber

_SWEEPS = 4  # of a block between two exchanges


def compute(job: AnalysisJob, settings: Cores) -> Computed:
    return in_one_task_if_small(job, _compute)


def _compute(job: AnalysisJob, _settings: Cores) -> Computed:
    lists, steps = neighbour_lists(job), 0
    if lists.is_whole:
        cores = lists.lengths()
        _peel(*lists.whole[:2], cores, np.arange(len(cores), dtype=np.int32), np.empty(len(cores), np.int32))
    else:
        cores, steps = _by_estimates(lists, job.checkpoints(lists.cuts))
    counts = np.bincount(cores)
    summary = {"sizes": np.c_[np.flatnonzero(counts), counts[counts > 0]], "steps": steps, "blocks": len(lists.blocks)}
    return job.write({"core": numbers(job.space, cores.astype(np.int64))}, summary)


def _by_estimates(lists: NeighbourLists, checkpoints: Checkpoints) -> tuple[np.ndarray, int]:
    """An estimate starts as the degree, and falls to the largest h such that h neighbours have at least h."""
    space, cuts, kept = lists.space, lists.cuts, lists.space.new_scratch()

    def mirrored(first: int, own: LinkLists) -> tuple[Mirrors, Stored, Stored]:
        others, rows = own.others.copy(), np.arange(first, first + len(own.offsets) - 1, dtype=np.int32)
        mirrors = Mirrors.of(kept, renumber(cuts[-1], others, rows), cuts)
        return mirrors, kept.put(others), kept.put(np.diff(own.offsets).astype(np.int32))

    readers, places, degrees = zip(*lists.map(mirrored), strict=True)

    def offer(scratch: Scratch, index: int, estimates: np.ndarray, fell: int) -> tuple[Stored, Published, int]:
        return (stored := scratch.put(estimates)), publish(scratch, estimates, index, readers, stored), fell

    def lower(scratch: Scratch, published: list[Published], index: int) -> tuple[Stored, Published, int]:
        values, own = readers[index].fetch(published, index), readers[index].within(index)
        offsets, tally = lists.blocks[index][0].read(), np.empty(values[own].max(initial=0) + 1, np.int32)
        fell = _lower(own.start, offsets, places[index].read(), values, tally)
        return offer(scratch, index, values[own].copy(), fell)

    saved, blocks = checkpoints.restore(space), range(len(readers))
    start = [array for (array,) in saved.arrays] if saved else degrees
    owners = space.map(blocks, lambda index: offer(kept, index, start[index].read(), 0))
    for step in itertools.count(saved.step + 1 if saved else 1):
        owners = space.map(blocks, partial(lower, space.new_scratch(), [published for _, published, _ in owners]))
        if not any(fell for *_, fell in owners):
            break
        checkpoints.save(space, Checkpoint(step, [[stored] for stored, *_ in owners], {}))
    return np.concatenate([stored.read() for stored, *_ in owners]), step


@kernel
def _lower(first: int, offsets: I64, others: I32, values: MutI32, tally: MutI32) -> int:
    """Gives how often an estimate fell. The rows' own estimates are values[first:]."""
    falls = 0
    for _ in range(_SWEEPS):
        before = falls
        for row in range(len(offsets) - 1):
            estimate = values[first + row]
            tally[: estimate + 1] = 0
            for other in others[offsets[row] : offsets[row + 1]]:
                tally[min(values[other], estimate)] += 1
            support = tally[estimate]
            while support < estimate:
                estimate, falls = estimate - 1, falls + 1
                support += tally[estimate]
            values[first + row] = estimate
        if falls == before:
            break
    return falls


@kernel
def _peel(offsets: I64, others: I32, degrees: MutI32, left: MutI32, queue: MutI32) -> None:
    """Turn the degrees into core numbers. `left` comes as all vertices."""
    core, count = 0, len(left)
    while count:
        head = tail = kept = 0
        for vertex in left[:count]:
            if degrees[vertex] == core:
                queue[tail], tail = vertex, tail + 1
            elif degrees[vertex] > core:
                left[kept], kept = vertex, kept + 1
        while head < tail:
            prefetch(offsets, queue[min(head + 8, tail - 1)])
            prefetch(others, offsets[queue[min(head + 4, tail - 1)]])
            vertex, head = queue[head], head + 1
            for other in others[offsets[vertex] : offsets[vertex + 1]]:
                degree = degrees[np.uint32(other)]
                degrees[np.uint32(other)] = degree - (degree > core)
                if degree == core + 1:
                    queue[tail], tail = other, tail + 1
        core, count = core + 1, kept
