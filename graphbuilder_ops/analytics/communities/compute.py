"""Communities level by level, started from the last result and numbered like it."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.scratch import Stored
from graphbuilder_ops.analytics.communities import Communities
from graphbuilder_ops.analytics.communities.leiden import Level, Partition, link_weights
from graphbuilder_ops.analytics.job import AnalysisJob, Computed, numbers
from graphbuilder_ops.analytics.neighbours.lists import NeighbourLists
from graphbuilder_ops.analytics.neighbours.reading import in_one_task_if_small, neighbour_lists
from linalg_ops.checkpoints import Checkpoint

_LARGEST = 8
_ITERATIONS = 12
_VISITS = 1 << 24  # by default, iterations are cheap until they have visited this many entries
_WORTHWHILE = 1e-3  # of modularity: the prospect that a further one must have
_TRIAL_SHARE = 3  # one in so many iterations starts from scratch
_CONVERGED = 1e-4  # of modularity
_INERTIA = 0.02  # of its volume: what a node must gain to leave the community that it had in the last result
_UPHEAVAL = 0.01  # of modularity: if a warm iteration gains more, the graph is too changed to hold on to its past


def compute(job: AnalysisJob, settings: Communities) -> Computed:
    return in_one_task_if_small(job, _compute)


def _compute(job: AnalysisJob, settings: Communities) -> Computed:
    lists, columns, summary = neighbour_lists(job), {}, dict[str, Any]()
    warm = job.previous_with("edges", "weight", "resolution", "seed", "iterations") if settings.warm else None
    above, counts, next_ids = np.zeros(lists.vertices, np.int32), [], []
    for depth in range(settings.levels):
        name = f"community_{depth + 1}" if depth else "community"
        if depth:
            lists = lists.where(partial(_together, job.space.new_scratch().put(above)))
        (before, next_id), volumes = _earlier(job, name, depth), link_weights(lists)
        start = _start(before, above) if warm and (before >= 0).any() else None
        found = _partition(job, settings, lists, volumes, above, start, (depth, warm and warm.id))
        ids = _numbered(above := found.labels, before, next_id)
        columns[name] = numbers(job.space, labels := ids.take(found.labels))
        counts.append(len(ids))
        next_ids.append(int(ids.max(initial=next_id - 1)) + 1)
        summary = summary or {
            "communities": len(ids),
            "modularity": found.modularity,
            "largest": _largest(job, found.labels, ids, volumes),
            "kept": np.mean((labels == before)[before >= 0]) if (before >= 0).any() else None,
            "warm_start": warm.id if warm and start is not None else None,
            "blocks": len(lists.blocks),
        }
    return job.write(columns, summary | {"counts": counts, "next_ids": next_ids})


def _together(labels: Stored, vertices: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    return labels.read().take(vertices) == labels.read().take(neighbours)


def _partition(
    job: AnalysisJob,
    settings: Communities,
    lists: NeighbourLists,
    volumes: np.ndarray,
    above: np.ndarray,
    start: np.ndarray | None,
    variant: object,
) -> Partition:
    """Each community of the level `above` is divided as a graph of its own."""
    found = Partition(np.arange(lists.vertices, dtype=np.int32), 0.0)
    if not lists.entries:
        return found
    wholes = np.maximum(np.bincount(above, volumes), 1e-300).take(above)
    level, inertia = Level.of(lists, volumes, settings.resolution * volumes / wholes), 0.0
    if start is not None:
        inside = link_weights(lists.where(partial(_together, job.space.new_scratch().put(start)))).sum()
        expected = np.bincount(start, volumes) @ np.bincount(start, level.pulls.read())
        found, inertia = Partition(start, (inside - expected) / volumes.sum()), _INERTIA
    checkpoints = job.checkpoints(variant)
    if saved := checkpoints.restore(job.space):
        found, inertia = Partition(saved.arrays[0][0].read(), saved.progress["modularity"]), 0.0
    cheap = settings.iterations or int(np.clip(_VISITS // lists.entries, 1, _ITERATIONS))
    trials = cheap // _TRIAL_SHARE if start is None and cheap >= 2 * _TRIAL_SHARE else 0
    if trials and not saved:
        found = Partition(_agreed(level, trials, np.random.default_rng(settings.seed)), 0.0)
    for step in range(saved.step if saved else trials, settings.iterations or _ITERATIONS):
        if step >= cheap and level.prospect(found.labels, np.random.default_rng(settings.seed)) < _WORTHWHILE:
            break
        before, found = found, level.improve(found.labels, inertia, np.random.default_rng([settings.seed, step]))
        if found.modularity - before.modularity < (_UPHEAVAL if inertia else _CONVERGED):
            break
        inertia, labels = 0.0, job.space.new_scratch().put(found.labels)
        checkpoints.save(job.space, Checkpoint(step + 1, [[labels]], {"modularity": found.modularity}))
    return found


def _agreed(level: Level, trials: int, random: np.random.Generator) -> np.ndarray:
    """The groups that several first passes all keep together. They are a better start than any one pass's end."""
    alone = np.arange(level.lists.vertices, dtype=np.int32)
    agreed = np.zeros_like(alone)
    for _ in range(trials):
        agreed = _start(level.improve(alone, 0.0, random).labels.astype(np.int64), agreed)
    return agreed


def _earlier(job: AnalysisJob, column: str, depth: int) -> tuple[np.ndarray, int]:
    """Each vertex's id in the last result or -1, and the first id that no community has had."""
    count = job.graph.manifest.statistics.vertices
    if not (count and job.previous and column in job.previous.schema.names):
        return np.full(count, -1), 0

    def from_one(ids: pa.ChunkedArray) -> np.ndarray:
        return ids.to_numpy()[:, None] + 1

    rows = job.matched(job.previous, column, from_one, 1, job.space.cuts(count, 8))
    return rows.to_numpy()[:, 0].astype(np.int64) - 1, job.previous.summary["next_ids"][depth]


def _start(before: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A new vertex starts alone, and no community reaches across two of the level above."""
    own = np.where(before >= 0, before * (int(above.max()) + 1) + above, -1 - np.arange(len(before)))
    return np.unique(own, return_inverse=True)[1].astype(np.int32)


def _numbered(labels: np.ndarray, before: np.ndarray, next_id: int) -> np.ndarray:
    """An id for each label. An old id goes to the community that has most of its vertices, unless that has more of
    another's. The rest get new ids, from the largest community down."""
    sizes, known = np.bincount(labels), before >= 0
    pairs, shared = np.unique(before[known] * len(sizes) + labels[known], return_counts=True)
    old, new = np.divmod(pairs[np.argsort(-shared, kind="stable")], max(len(sizes), 1))
    heirs = np.sort(np.unique(old, return_index=True)[1])
    heirs = heirs[np.unique(new[heirs], return_index=True)[1]]
    ids = np.full(len(sizes), -1)
    ids[new[heirs]] = old[heirs]
    rest = np.flatnonzero(ids < 0)
    ids[rest[np.argsort(-sizes[rest], kind="stable")]] = next_id + np.arange(len(rest))
    return ids


def _largest(job: AnalysisJob, labels: np.ndarray, ids: np.ndarray, volumes: np.ndarray) -> list[dict[str, Any]]:
    sizes = np.bincount(labels)
    largest = np.lexsort((ids, -sizes))[:_LARGEST]
    hubs = job.named(np.array([np.where(labels == label, volumes, -1).argmax() for label in largest], np.int64))
    rows = zip(ids[largest], sizes[largest], hubs["label"].to_pylist(), strict=True)
    return [{"community": id, "vertices": size, "hub": hub} for id, size, hub in rows]
