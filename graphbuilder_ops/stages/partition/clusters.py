"""Parts for a small graph: cluster it level by level, grow parts from the clusters, and come back down."""

from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_ops.stages.partition.moves import grow, move
from graphbuilder_ops.tables.coarsening import list_links, without_gaps

_LEAST_COARSE_LINKS, _LINKS_PER_NODE = 1 << 16, 6
_NODES_PER_PART = 20  # at the coarsest level
_CLUSTER_SHARES = 1 / 6, 1 / 4  # the most that a cluster has of a part's edges, and of its vertices
_PART_SLACKS, _MOST_ROOM = (1.03, 1.25), 0.2


class Links(NamedTuple):
    one: np.ndarray
    other: np.ndarray
    weights: np.ndarray

    def where(self, chosen: np.ndarray) -> "Links":
        rows = np.flatnonzero(chosen)
        return Links(*(column.take(rows) for column in self))

    def sample(self, count: int, random: np.random.Generator) -> "Links":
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
    def of(cls, links: Links, sizes: np.ndarray) -> "_Level":
        """Links between the same two nodes become one."""
        return cls(*list_links(*links, (len(sizes) // 2,) * 2, both_ends=True), sizes)

    @property
    def nodes(self) -> int:
        return len(self.offsets) - 1

    def links(self, labels: np.ndarray) -> Links:
        """Those between nodes of different labels, each once."""
        links = Links(labels.repeat(np.diff(self.offsets)), labels.take(self.others), self.weights)
        return links.where(links.one < links.other)

    def settle(self, labels: np.ndarray, room: np.ndarray, most: int, most_room: int) -> np.ndarray:
        stop_if_cancelled()
        move(*self, labels, room, most, most_room, *_workspace(len(room) // 2))
        return labels


def cluster_caps(totals: np.ndarray, parts: int) -> np.ndarray:
    return np.maximum(totals * _CLUSTER_SHARES / parts, 2).astype(np.int64)


def first_parts(links: Links, sizes: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A part for each node, such that the parts' `sizes`, two for each node, are about as `shares` says."""
    totals, budget = sizes.reshape(-1, 2).sum(axis=0), len(links.weights)
    caps, level = cluster_caps(totals, len(shares)), _Level.of(links, sizes)
    finer = []
    while level.nodes > _NODES_PER_PART * len(shares):
        alone, room = np.arange(level.nodes, dtype=np.int32), np.tile(caps, level.nodes) - level.sizes
        labels, merged = _renumber(level.settle(alone, room, caps[1], 0), level.sizes)
        if len(merged) > 0.95 * len(level.sizes):
            break
        finer.append((level, labels))
        budget //= 2  # without structure links do not merge, and each level would cost as much as the first
        level = _Level.of(level.links(labels).sample(enough_links(budget, len(merged) // 2), random), merged)
    parts, limits = np.full(level.nodes, -1, np.int32), np.outer(shares / shares.sum(), totals * _PART_SLACKS)
    loose = np.bincount(level.others, level.weights, level.nodes).astype(np.float32)
    grow(*level, shares, random.random(level.nodes) * 1e-6, loose, np.empty_like(loose), parts)
    finer.append((level, np.arange(level.nodes)))
    for level, labels in reversed(finer):
        parts = parts[labels]
        room = limits.astype(np.int64).ravel() - _add_up(parts, level.sizes, len(shares))
        level.settle(parts, room, 0, int(_MOST_ROOM * limits[0, 0]))
    return parts.astype(np.uint8)


def enough_links(budget: int, nodes: int) -> int:
    """With too few links for each node, a mesh would fall apart."""
    return max(budget, _LINKS_PER_NODE * nodes, _LEAST_COARSE_LINKS)


def _workspace(labels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.full(labels + 1, -1, np.int32), np.zeros(labels, np.float32), np.empty(labels, np.int32)


def _add_up(labels: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(labels, sizes[side::2], count) for side in (0, 1)], 1).astype(np.int64).ravel()


def _renumber(labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels from 0 without gaps, and their sizes."""
    labels, count = without_gaps(labels)
    return labels, _add_up(labels, sizes, count)
