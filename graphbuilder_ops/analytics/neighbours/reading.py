"""From a snapshot's edge files to neighbour lists. Loops are left out, and direction is ignored."""

from collections.abc import Callable
from functools import partial

import numpy as np

from graphbuilder_ops.analytics.adjacency import read_closeness
from graphbuilder_ops.analytics.job import AnalysisJob, Computed
from graphbuilder_ops.analytics.neighbours.lists import NO_WEIGHTS, Links, NeighbourLists
from graphbuilder_ops.store import tables
from graphbuilder_ops.tables.edges import EdgeFile, EdgeFilter, edge_files, is_weighted

_EDGE_BYTES, _WORKING_EDGE_BYTES, _VERTEX_BYTES = 8, 48, 64
_LIGHTEST = 1e-30  # of the heaviest weight; float32 must hold it


def fits_one_task(job: AnalysisJob) -> bool:
    edges, vertices = sum(file.entries for file in chosen_files(job)), job.graph.manifest.statistics.vertices
    return job.space.fits_one_task(_EDGE_BYTES * edges, _WORKING_EDGE_BYTES * edges + _VERTEX_BYTES * vertices + 1)


def in_one_task_if_small(job: AnalysisJob, compute: Callable[..., Computed]) -> Computed:
    """Call compute(job, settings). A cluster then has to start only one task for a small graph."""
    return job.space.run(partial(compute, job, job.settings), fits_one_task(job))


def chosen_files(job: AnalysisJob) -> list[EdgeFile]:
    return [file for own in edge_files(job.graph, job.settings, lambda _: False) for file in own if file.entries]


def stored_degrees(job: AnalysisJob) -> np.ndarray:
    """Over all edge types, and with repeats. No neighbour list is longer."""
    files = [job.graph.folder / file.path for file in job.graph.manifest.placement_files()]

    def read(index: int) -> np.ndarray:
        ins, outs = tables.read_parquet(files[index], ["in_degree", "out_degree"]).columns
        return np.minimum(ins.to_numpy() + outs.to_numpy(), 1 << 30).astype(np.int32)

    return np.concatenate([np.empty(0, np.int32), *job.space.map(range(len(files)), read)])


def read_pairs(file: EdgeFile) -> tuple[np.ndarray, np.ndarray]:
    src, dst = (column.to_numpy().astype(np.int32) for column in file.read().columns[:2])
    crossing = src != dst
    return (src, dst) if crossing.all() else (src[crossing], dst[crossing])


def neighbour_lists(job: AnalysisJob, ordered: bool = False, only: EdgeFilter | None = None) -> NeighbourLists:
    """With weights, the edges between two vertices add up, and the heaviest edge has 1. Else they count once."""
    files, weight, heaviest = [file._replace(only=only) for file in chosen_files(job)], job.settings.weight, 0.0
    if files and is_weighted(job.graph, job.settings):
        heaviest = max(job.space.map(files, lambda file: read_closeness(weight, [file]).values.max())) or 1.0

    def read(file: EdgeFile) -> Links:
        if heaviest:
            entries = read_closeness(weight, [file])
            src, dst, values = entries.take((entries.rows != entries.cols) & (entries.values > 0))
            weights = np.maximum(values / heaviest, _LIGHTEST).astype(np.float32)
        else:
            (src, dst), weights = read_pairs(file), NO_WEIGHTS
        return (
            np.concatenate([src, dst], dtype=np.int32),
            np.concatenate([dst, src], dtype=np.int32),
            np.tile(weights, 2),
        )

    return NeighbourLists.of(job.space, stored_degrees(job), files, read, fits_one_task(job), ordered or bool(heaviest))
