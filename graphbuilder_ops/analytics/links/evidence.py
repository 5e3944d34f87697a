"""Each vertex's candidates for a new link, with the evidence for each."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.scratch import Stored
from graphbuilder_ops.analytics.links import kernels
from graphbuilder_ops.analytics.links.kernels import EVIDENCE, REACH
from graphbuilder_ops.analytics.neighbours.lists import NeighbourLists, row_sums, rows_of
from graphbuilder_ops.tables.coarsening import LinkLists

_SIMILAR = 40  # for each vertex
_HUBS = 16  # of each type, which are candidates for all
_CHUNK = 1 << 14  # candidates at a time, whose features stay in the cache


def _mix(*kinds: int) -> np.ndarray:
    return np.isin(np.arange(EVIDENCE), kinds).astype(np.float32)


WALKS, ADAMIC_ADAR = _mix(kernels.RESOURCES, kernels.OF_SIMILAR, kernels.LIKE_NEIGHBOURS), _mix(kernels.ADAMIC_ADAR)


class TypeRules(NamedTuple):
    counts: np.ndarray
    """Of the vertices of each type, in the order of their ids."""
    allowed: np.ndarray
    """For each two types, whether a chosen edge type joins them."""

    def types(self) -> np.ndarray:
        """Each vertex's."""
        return np.arange(len(self.counts), dtype=np.int32).repeat(self.counts)


class Candidates(NamedTuple):
    vertices: np.ndarray
    found: np.ndarray
    """A row for each vertex, filled up with -1."""
    evidence: np.ndarray
    """EVIDENCE numbers for each of those."""
    degrees: np.ndarray
    """Of all the graph's vertices."""


@dataclass(frozen=True)
class Walker:
    lists: NeighbourLists
    similar: NeighbourLists
    degrees: Stored
    hubs: np.ndarray
    rules: TypeRules

    @classmethod
    def of(cls, lists: NeighbourLists, rules: TypeRules) -> "Walker":
        space, lengths, hubs = lists.space, lists.lengths(), []
        for stop, count in zip(rules.counts.cumsum(), rules.counts, strict=True):
            hubs.append(stop - count + np.argsort(-lengths[stop - count : stop], kind="stable")[:_HUBS])
        degrees, chosen = space.new_scratch().put(lengths.astype(np.float32)), np.concatenate(hubs, dtype=np.int32)
        similar = lists.rewritten(partial(_most_similar, lists, degrees))
        similar = dataclasses.replace(similar, is_whole=lists.is_whole and 8 * similar.entries <= space.memory)
        return cls(lists, similar, degrees, chosen[lengths[chosen] > 0], rules)

    def candidates(self, block: int, rows: np.ndarray, count: int, mix: np.ndarray = WALKS) -> Iterator[Candidates]:
        """In a task: up to `count` for each of these rows of a block."""
        lists, degrees, work = self.lists, self.degrees.read(), _work(self.lists.vertices, count)
        near, like = rows_of(lists.block(block), rows), rows_of(self.similar.block(block), rows)
        rules = degrees, self.hubs, self.rules.types(), self.rules.allowed.ravel(), len(self.rules.counts)
        costs = np.add(*(row_sums(own, degrees.take(own.others) + 2 * _SIMILAR) for own in (near, like)))
        for start, stop in lists.batches(costs):
            batch = (rows[start:stop] + lists.cuts[block]).astype(np.int32)
            reached = [batch, *(own.others[own.offsets[start] : own.offsets[stop]] for own in (near, like))]
            graph = *lists.covering(*reached)[:2], *self.similar.covering(*reached)
            for vertices in np.array_split(batch, 1 + len(batch) * count // _CHUNK):
                found = np.full((len(vertices), count), -1, np.int32)
                evidence = np.zeros((*found.shape, EVIDENCE), np.float32)
                kernels.candidates(vertices, *graph, *rules, mix, *work, found.reshape(-1), evidence.reshape(-1))
                yield Candidates(vertices, found, evidence, degrees)


def _work(vertices: int, best: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Pages that are never touched cost nothing."""
    slots, met = np.zeros((2, vertices + 1), np.int32)
    sums, scores = np.zeros((vertices + 1) * EVIDENCE, np.float32), np.empty(vertices + 1, np.float32)
    return slots, met, sums, scores, np.empty(best, np.int32)


def _most_similar(lists: NeighbourLists, stored: Stored, first: int, own: LinkLists) -> LinkLists:
    degrees, work, rows = stored.read(), _work(lists.vertices, _SIMILAR), len(own.offsets) - 1
    room = int(np.minimum(row_sums(own, np.minimum(degrees.take(own.others), REACH)), _SIMILAR).sum())
    offsets, similar, weights = np.zeros(rows + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.float32)
    for start, stop in lists.batches(row_sums(own, degrees.take(own.others))):
        vertices, done = np.arange(first + start, first + stop, dtype=np.int32), offsets[start]
        graph = lists.covering(vertices, own.others[own.offsets[start] : own.offsets[stop]])[:2]
        ends = offsets[start + 1 : stop + 1]
        kernels.most_similar(vertices, *graph, degrees, *work, ends, similar[done:], weights[done:])
        ends += done
    return LinkLists(offsets, similar[: offsets[-1]], weights[: offsets[-1]])
