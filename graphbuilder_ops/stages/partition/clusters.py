"""A first part for each vertex: cluster the graph level by level, grow parts from the clusters, and come back down."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_ops.stages.partition.moves import grow, move
from graphbuilder_ops.stages.partition.ranked import Lists
from graphbuilder_ops.tables.coarsening import list_links, without_gaps

Readers = Sequence[Callable[[], Lists]]
_NEAREST = 8  # of a vertex's listed neighbours, those of least degree are its links
_CACHED_VERTICES = 1 << 21  # with more, each link is a trip to memory, and half as many must do
_VISITS_PER_LINK = 48  # so that clustering takes a fixed share of the time that the passes do
_LEAST_LINKS, _LEAST_COARSE_LINKS, _LINKS_PER_NODE = 1 << 19, 1 << 16, 6
_NODES_PER_PART = 20  # at the coarsest level
_CLUSTER_SHARES = 1 / 6, 1 / 4  # the most that a cluster has of a part's edges, and of its vertices
_PART_SLACKS, _MOST_ROOM = (1.03, 1.25), 0.2


class _Links(NamedTuple):
    one: np.ndarray
    other: np.ndarray
    weights: np.ndarray

    def where(self, chosen: np.ndarray) -> "_Links":
        rows = np.flatnonzero(chosen)
        return _Links(*(column.take(rows) for column in self))

    def sample(self, count: int, random: np.random.Generator) -> "_Links":
        """At most `count`, the heavier more likely, with weights raised to stand for the rest."""
        if len(self.weights) <= count:
            return self
        priority = self.weights / (1 - random.random(len(self.weights), np.float32))
        threshold = np.partition(priority, -count - 1)[-count - 1]
        kept = self.where(priority > threshold)
        return kept._replace(weights=np.maximum(kept.weights, threshold))


class _Level(NamedTuple):
    """A graph of clusters, with each link listed at both ends."""

    offsets: np.ndarray
    others: np.ndarray
    weights: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, links: _Links, sizes: np.ndarray) -> "_Level":
        """Links between the same two nodes become one."""
        return cls(*list_links(*links, (len(sizes) // 2,) * 2, both_ends=True), sizes)

    @property
    def nodes(self) -> int:
        return len(self.offsets) - 1

    def links(self, labels: np.ndarray) -> _Links:
        """Those between nodes of different labels, each once."""
        links = _Links(labels.repeat(np.diff(self.offsets)), labels.take(self.others), self.weights)
        return links.where(links.one < links.other)

    def settle(self, labels: np.ndarray, room: np.ndarray, most: int, most_room: int) -> np.ndarray:
        stop_if_cancelled()
        move(0, *self, labels, room, most, most_room, *_workspace(len(room) // 2), True)
        return labels


def first_parts(
    chunks: Readers, degrees: np.ndarray, shares: np.ndarray, passes: int, max_edges: int, random: np.random.Generator
) -> np.ndarray:
    """A part for each vertex, such that the edges listed at each part's vertices are about as `shares` says."""
    sizes = np.tile([0, 1], len(degrees))
    for lists in (read() for read in chunks):
        sizes[::2][lists.vertices] = np.diff(lists.offsets)
    totals = np.array([sizes[::2].sum(), len(degrees)])
    caps = np.maximum(totals * _CLUSTER_SHARES / len(shares), 2).astype(np.int64)
    budget = min(max_edges, max(_LEAST_LINKS, int(totals[0]) * passes // _VISITS_PER_LINK))
    clusters, level = _first_level(chunks, degrees, sizes, caps, budget, max_edges, random)
    finer = []
    while level.nodes > _NODES_PER_PART * len(shares):
        alone, room = np.arange(level.nodes, dtype=np.int32), np.tile(caps, level.nodes) - level.sizes
        labels, merged = _renumber(level.settle(alone, room, caps[1], 0), level.sizes)
        if len(merged) > 0.95 * len(level.sizes):
            break
        finer.append((level, labels))
        budget //= 2  # without structure links do not merge, and each level would cost as much as the first
        level = _Level.of(level.links(labels).sample(_enough(budget, merged), random), merged)
    parts, limits = np.full(level.nodes, -1, np.int32), np.outer(shares / shares.sum(), totals * _PART_SLACKS)
    loose = np.bincount(level.others, level.weights, level.nodes).astype(np.float32)
    grow(*level, shares, random.random(level.nodes) * 1e-6, loose, np.empty_like(loose), parts)
    finer.append((level, np.arange(level.nodes)))
    for level, labels in reversed(finer):
        parts = parts[labels]
        room = limits.astype(np.int64).ravel() - _add_up(parts, level.sizes, len(shares))
        level.settle(parts, room, 0, int(_MOST_ROOM * limits[0, 0]))
    return parts.astype(np.uint8)[clusters]


def _first_level(
    chunks: Readers,
    degrees: np.ndarray,
    sizes: np.ndarray,
    caps: np.ndarray,
    budget: int,
    max_edges: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, _Level]:
    """If the links exceed the budget, each vertex first joins a small cluster. It reads one chunk at a time."""
    pulls = 1 / np.sqrt(degrees, dtype=np.float32)  # a link to a hub says little: hubs are in many parts anyway
    reach = _NEAREST if len(degrees) <= _CACHED_VERTICES else _NEAREST // 2

    def nearest(read: Callable[[], Lists]) -> tuple[Lists, np.ndarray]:
        stop_if_cancelled()
        first, offsets, others = read()
        lengths = np.minimum(np.diff(offsets), reach)
        starts = np.concatenate([[0], np.cumsum(lengths)])
        others = others.take((offsets[:-1] - starts[:-1]).repeat(lengths) + np.arange(starts[-1]))
        return Lists(first, starts, others), pulls.take(others)

    labels, count = np.arange(len(degrees), dtype=np.int32), int(np.minimum(sizes[::2], reach).sum())
    if count > budget:
        most = min(caps[1], math.ceil(2 * count * _NEAREST / reach / budget))
        room, work = np.tile([caps[0], most], len(labels)) - sizes, _workspace(len(labels))
        for lists, weights in map(nearest, reversed(chunks)):
            move(*lists, weights, sizes, labels, room, most, 0, *work, False)
        del room, work
    labels, merged = _renumber(labels, sizes)
    found, budget = [], min(max_edges, _enough(budget, merged))
    for lists, weights in map(nearest, chunks):
        links = _Links(labels[lists.vertices].repeat(np.diff(lists.offsets)), labels.take(lists.others), weights)
        found.append(links.where(links.one != links.other).sample(budget * len(weights) // count, random))
    links = _Links(*map(np.concatenate, zip(*found, strict=True)))
    del found, lists, weights
    return labels, _Level.of(links, merged)


def _enough(budget: int, sizes: np.ndarray) -> int:
    """With too few links for each node, a mesh would fall apart."""
    return max(budget, _LINKS_PER_NODE * len(sizes) // 2, _LEAST_COARSE_LINKS)


def _workspace(labels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.full(labels + 1, -1, np.int32), np.zeros(labels, np.float32), np.empty(labels, np.int32)


def _add_up(labels: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(labels, sizes[side::2], count) for side in (0, 1)], 1).astype(np.int64).ravel()


def _renumber(labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 0 without gaps, and their sizes."""
    labels, count = without_gaps(labels)
    return labels, _add_up(labels, sizes, count)
