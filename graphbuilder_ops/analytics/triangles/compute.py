"""Each edge is listed at its end of lower degree, so that no list is long and each triangle is met once."""

from functools import partial

import numpy as np

from graphbuilder_engine.cuts import spans
from graphbuilder_engine.jit.kernel import I32, I64, MutI64, MutU8, kernel
from graphbuilder_engine.jit.words import prefetch
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_ops.analytics.job import AnalysisJob, Computed, numbers
from graphbuilder_ops.analytics.neighbours.lists import NO_WEIGHTS, Links, NeighbourLists, row_sums
from graphbuilder_ops.analytics.neighbours.reading import (
    chosen_files,
    fits_one_task,
    in_one_task_if_small,
    read_pairs,
    stored_degrees,
)
from graphbuilder_ops.analytics.triangles import Triangles
from graphbuilder_ops.tables.coarsening import LinkLists
from graphbuilder_ops.tables.edges import EdgeFile
from linalg_ops.matrices.exchange import Mirrors, collect

_TOP = 5
_AHEAD = 8


def compute(job: AnalysisJob, settings: Triangles) -> Computed:
    return in_one_task_if_small(job, _compute)


def _compute(job: AnalysisJob, _settings: Triangles) -> Computed:
    space, ranks, scratch = job.space, stored_degrees(job), job.space.new_scratch()
    upward = partial(_upward, scratch.put(ranks))
    sizes = np.minimum(ranks, 2 * int(ranks.mean() if len(ranks) else 0)) // 2
    lists = NeighbourLists.of(space, sizes, chosen_files(job), upward, fits_one_task(job))
    senders, sent = zip(*lists.map(partial(_count_block, lists, scratch.put(lists.lengths()), scratch)), strict=True)

    def add_up(owner: int) -> np.ndarray:
        totals = np.zeros((2, int(np.diff(spans(lists.cuts)[owner])[0])), np.int64)
        for places, counts in collect(owner, senders, sent):
            totals[0, places] += counts[:, 0]
            totals[1, places] += counts[:, 1]
        return totals

    triangles, degrees = np.hstack(space.map(range(len(lists.blocks)), add_up))
    pairs = degrees * (degrees - 1.0) / 2
    clustering = triangles / np.maximum(pairs, 1)
    top = np.flatnonzero(triangles >= max(np.sort(triangles)[-_TOP:].min(initial=1 << 62), 1))
    top = top[np.argsort(-triangles[top], kind="stable")[:_TOP]]
    names = job.named(top).select(["type", "key", "label"]).to_pylist()
    summary = {
        "triangles": int(triangles.sum()) // 3,
        "average_clustering": clustering.sum() / max(len(clustering), 1),
        "transitivity": triangles.sum() / max(pairs.sum(), 1),
        "top": [name | {"triangles": count} for name, count in zip(names, triangles[top], strict=True)],
        "blocks": len(lists.blocks),
    }
    return job.write({"triangles": numbers(space, triangles), "clustering": numbers(space, clustering)}, summary)


def _upward(ranks: Stored, file: EdgeFile) -> Links:
    (src, dst), rank = read_pairs(file), ranks.read()
    ours, theirs = rank.take(src), rank.take(dst)
    swap = (src ^ dst) * ((ours > theirs) | ((ours == theirs) & (src > dst)))
    return src ^ swap, dst ^ swap, NO_WEIGHTS


def _count_block(
    lists: NeighbourLists, lengths: Stored, scratch: Scratch, first: int, own: LinkLists
) -> tuple[Mirrors, Stored]:
    """The triangles and the edges that this block finds for each vertex."""
    rows, marks = len(own.offsets) - 1, np.zeros(lists.vertices, np.uint8)
    triangles, degrees = np.zeros(lists.vertices, np.int64), np.bincount(own.others, minlength=lists.vertices)
    degrees[first : first + rows] += np.diff(own.offsets)
    for start, stop in [(0, rows)] if lists.is_whole else lists.batches(row_sums(own, lengths.read().take(own.others))):
        far = lists.covering(own.others[own.offsets[start] : own.offsets[stop]])
        _count(first + start, own.offsets[start : stop + 1], own.others, far.offsets, far.others, marks, triangles)
    ids = np.flatnonzero(degrees)
    return Mirrors.of(scratch, ids, lists.cuts), scratch.put(np.column_stack([triangles[ids], degrees[ids]]))


@kernel
def _count(first: int, offsets: I64, others: I32, far_offsets: I64, far: I32, marks: MutU8, triangles: MutI64) -> None:
    last, index = len(others) - 1, np.uint32  # an unsigned index is not checked for being negative
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            marks[others[entry]] = 1
        for entry in range(offsets[row], offsets[row + 1]):
            prefetch(far_offsets, others[min(entry + 2 * _AHEAD, last)])
            prefetch(far, far_offsets[others[min(entry + _AHEAD, last)]])
            middle, found = others[entry], 0
            for third in far[far_offsets[middle] : far_offsets[middle + 1]]:
                if marks[index(third)]:
                    triangles[index(third)] += 1
                    found += 1
            if found:
                triangles[middle] += found
                triangles[first + row] += found
        for entry in range(offsets[row], offsets[row + 1]):
            marks[others[entry]] = 0
