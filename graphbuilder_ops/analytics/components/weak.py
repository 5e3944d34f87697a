"""Weak components, from one pass over the edges. Where the vertices fit one process, they meet in a union-find."""

from functools import partial
from typing import Any

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.forests import flatten, unite
from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_ops.analytics.components import Components
from graphbuilder_ops.analytics.components.sizes import Sizes, condensed, summarised
from graphbuilder_ops.analytics.job import AnalysisJob
from graphbuilder_ops.analytics.programs.inputs import Input, column_input, read_rows
from graphbuilder_ops.tables.edges import EdgeFile, edge_files
from linalg_ops import Workspace

_VERTEX_BYTES, _FOREST_BYTES = 24, 4


def find(job: AnalysisJob, settings: Components) -> tuple[Input, dict[str, Any]]:
    space, count, uids = job.space, job.graph.manifest.statistics.vertices, column_input(job.graph, "uid")
    partitions = edge_files(job.graph, settings, lambda _: False)
    files = [file for own in partitions for file in own]
    # The edges only stream past, so they matter only where a cluster could share them out.
    streamed = 0 if space.engine.shares_memory else 16 * sum(file.entries for file in files)
    if count and not space.fits_one_task(streamed, _VERTEX_BYTES * count):
        from graphbuilder_ops.analytics.components.merging import find_by_blocks

        return find_by_blocks(space, partitions, uids, count)
    labels, sizes = space.run(partial(_find_whole, space, space.new_scratch(), files, uids, count), in_one_task=True)
    return partial(read_rows, [labels], (0, count)), summarised([sizes])


def _find_whole(
    space: Workspace, outbox: Scratch, files: list[EdgeFile], uids: Input, count: int
) -> tuple[Stored, Sizes]:
    """Each core grows a forest from its share of the files, and the forests are then united."""
    forests = max(1, min(len(files), space.engine.slots, space.memory // (2 * _FOREST_BYTES * count + 1)))
    roots, *others = space.map([files[first::forests] for first in range(forests)], partial(_forest, count))
    while others:
        unite(np.arange(count, dtype=np.int32), others.pop(), roots)
    flatten(roots)
    sizes = np.bincount(roots)
    sizes, least = sizes[sizes > 0], uids(0, count)
    np.minimum.at(least, roots, least.copy())
    return outbox.put(least[roots]), condensed(sizes)


def _forest(count: int, files: list[EdgeFile]) -> np.ndarray:
    parents = np.arange(count, dtype=np.int32)
    for file in files:
        stop_if_cancelled()
        for batch in file.read().to_batches():
            src, dst = (batch[end].to_numpy().astype(np.int32, copy=False) for end in ("src", "dst"))
            unite(src, dst, parents)
    return parents
