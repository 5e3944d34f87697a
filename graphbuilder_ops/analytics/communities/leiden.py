"""One pass of the Leiden method: move nodes, refine the communities into connected clusters, and go on with those.

Tasks hold the links, and the caller a few numbers for each node. Nodes take turns that follow from their numbers, and
all that have one turn see the same state, so the blocks change nothing.
"""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.scratch import Stored
from graphbuilder_ops.analytics.communities import kernels
from graphbuilder_ops.analytics.neighbours.lists import Links, NeighbourLists, row_sums
from graphbuilder_ops.tables.coarsening import LinkLists, without_gaps

_TURNS, _REFINING_TURNS = 4, 2  # powers of two
_MOST_SWEEPS = 12
_SLOWING = 0.05  # of what a level has gained so far: a sweep that gains less is its last
_NEGLIGIBLE = 1e-5  # of modularity
_TINY = 1 << 14  # entries, which any task holds
_NO_GROUPS = np.empty(0, np.int32)


class Partition(NamedTuple):
    labels: np.ndarray
    """From 0 without gaps."""
    modularity: float


@dataclass(frozen=True)
class Level:
    """A graph of clusters. Links within a cluster are left out, but count in its volume."""

    lists: NeighbourLists
    volumes: Stored
    pulls: Stored

    @classmethod
    def of(cls, lists: NeighbourLists, volumes: np.ndarray, pulls: np.ndarray) -> "Level":
        return cls(lists, *map(lists.space.new_scratch().put, (volumes, pulls)))

    def improve(self, labels: np.ndarray, inertia: float, random: np.random.Generator) -> Partition:
        """Connected communities, starting from these. A move must gain `inertia` times the node's volume."""
        self._move(labels := labels.copy(), inertia, random, _MOST_SWEEPS)
        clusters, count = without_gaps(self._refined(labels, random))
        if count == len(labels):
            volumes, cut = self.volumes.read(), link_weights(self.lists).sum()
            return Partition(clusters, float(1 - (cut + self.pulls.read() @ volumes) / volumes.sum()))
        start = np.empty(count, np.int32)
        start[clusters] = without_gaps(labels)[0]
        coarse = self._coarsened(clusters, count)

        def go_on() -> tuple[Partition, Any]:
            """A worker draws from a copy of the generator, so its state must come back for the next trial."""
            return coarse.improve(start, inertia, random), random.bit_generator.state

        found, random.bit_generator.state = self.lists.space.run(go_on, coarse.lists.is_whole)
        return found._replace(labels=found.labels.take(clusters))

    def prospect(self, labels: np.ndarray, random: np.random.Generator) -> float:
        """The modularity that one sweep of moves would gain. It is a cheap sign of what another pass is worth."""
        return 2 * self._move(labels.copy(), 0.0, random, 1) / self.volumes.read().sum()

    def _move(self, labels: np.ndarray, inertia: float, random: np.random.Generator, sweeps: int) -> float:
        """Changes the labels in place, and gives the gain."""
        volumes, pulls, count = self.volumes.read(), self.pulls.read(), len(labels)
        totals: np.ndarray = np.bincount(labels, volumes, count)
        sizes = np.bincount(labels, minlength=count).astype(np.int32)
        stirred, gained = np.ones(count, np.uint8), 0.0
        for _ in range(sweeps):
            salt, gain = int(random.integers(1 << 62)), 0.0
            for turn in range(_TURNS):
                moves = self._proposed(labels, totals, stirred, _NO_GROUPS, (salt, turn, _TURNS))
                gain += kernels.accept_moves(*moves, volumes, pulls, inertia, labels, totals, sizes, stirred)
            gained += gain
            if gain <= max(_SLOWING * gained, _NEGLIGIBLE * volumes.sum()):
                break
            stirred >>= 1
        return gained

    def _refined(self, within: np.ndarray, random: np.random.Generator) -> np.ndarray:
        volumes, salt = self.volumes.read(), int(random.integers(1 << 62))
        labels, totals = np.arange(len(within), dtype=np.int32), volumes.copy()
        alone = (np.bincount(within) > 1).take(within).view(np.uint8)
        for turn in range(_REFINING_TURNS * bool(alone.any())):
            joins = self._proposed(labels, totals, alone, within, (salt, turn, _REFINING_TURNS))
            kernels.accept_joins(*joins, volumes, self.pulls.read(), labels, totals, alone)
        return labels

    def _proposed(
        self, labels: np.ndarray, totals: np.ndarray, due: np.ndarray, within: np.ndarray, turn: tuple[int, int, int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One job. The nodes that want to move, their targets, and the weight of the links that they would gain."""
        stop_if_cancelled()
        state = [self.lists.space.new_scratch().put(array) for array in (labels, totals, due, within)]
        found = self.lists.map(partial(_propose, [*state, self.volumes, self.pulls], turn))
        nodes, targets, gains = map(np.concatenate, zip(*found, strict=True))
        return nodes, targets, gains

    def _coarsened(self, clusters: np.ndarray, count: int) -> "Level":
        lists, space = self.lists, self.lists.space
        shared = space.new_scratch().put(clusters)

        def between(index: int) -> Links:
            own = lists.block(index)
            links = np.empty_like(own.others), np.empty_like(own.others), np.empty(len(own.others), np.float32)
            kept = kernels.links_between(lists.cuts[index], *own, shared.read(), *links)
            return links[0][:kept], links[1][:kept], links[2][:kept]

        sizes = np.bincount(clusters, lists.lengths(), count).astype(np.int64)
        coarse = NeighbourLists.of(space, sizes, range(len(lists.blocks)), between, lists.is_whole)
        fits = coarse.entries <= _TINY or space.fits_one_task(8 * coarse.entries, 32 * coarse.entries + 64 * count)
        sums = (np.bincount(clusters, stored.read(), count) for stored in (self.volumes, self.pulls))
        return Level.of(dataclasses.replace(coarse, is_whole=fits or lists.is_whole), *sums)


def link_weights(lists: NeighbourLists) -> np.ndarray:
    """For each node, the sum over its links."""

    def add_up(_first: int, own: LinkLists) -> np.ndarray:
        return row_sums(own, own.weights) if len(own.weights) else np.diff(own.offsets).astype(np.float64)

    return np.concatenate(lists.map(add_up))


def _propose(state: list[Stored], turn: tuple[int, int, int], first: int, own: LinkLists) -> tuple[np.ndarray, ...]:
    labels, totals, due, within, volumes, pulls = (array.read() for array in state)
    rows = np.empty(len(own.offsets) - 1, np.int32)
    rows = rows[: kernels.whose_turn(first, own.offsets, own.others, due, *turn, rows)]
    rows = rows[due[first + rows] > 0] if len(within) else rows
    slots = max(512, 1 << (4 * int(np.diff(own.offsets).max(initial=0))).bit_length())
    table = np.full(slots, -1, np.int32), np.zeros(slots), np.empty(slots, np.int32)
    targets, gains = np.empty(len(rows), np.int32), np.empty(len(rows))
    kernels.propose(first, *own, rows, labels, totals, volumes, pulls, within, turn[0], *table, targets, gains)
    nodes = rows + np.int32(first)
    moving = np.flatnonzero(targets != labels.take(nodes))
    return nodes.take(moving), targets.take(moving), gains.take(moving)
