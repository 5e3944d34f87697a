"""A first part for each vertex. All stripes cluster their nodes together, level by level, until the graph is small.

A level takes some nodes as seeds, and spreads their labels along the links for a few rounds. A label's stripe then
numbers its cluster, or several if it has grown too big.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphbuilder_engine.base import Result
from graphbuilder_engine.buckets import spread
from graphbuilder_engine.cuts import spans
from graphbuilder_engine.jit.kernel import F32, I32, I64, MutF32, MutI32, MutI64, kernel
from graphbuilder_engine.scratch import Scratch, Stored, joined
from graphbuilder_engine.workspace import Workspace
from graphbuilder_ops.stages.partition.clusters import Links, cluster_caps, enough_links, first_parts
from graphbuilder_ops.stages.partition.ranked import Nodes
from graphbuilder_ops.stages.partition.stripes import Dealt, Outbox, Served, Wires, exchange, inbox, look_up, places
from graphbuilder_ops.tables.arrays import run_starts, sort_order

_SLOTS = 1 << 12  # in which a node adds up its votes; labels that meet in one share it, which is rare and harmless
_LEAST_SHRINKING = 0.9
_Joined = tuple[Wires, Outbox]  # each node's label, and its sizes


@dataclass(frozen=True)
class Clustering:
    scratch: Scratch
    bits: int
    shares: np.ndarray
    totals: np.ndarray
    """Of the nodes' sizes."""
    most_nodes: int
    most_links: int
    """Of the graph that one task finishes."""
    budget: int
    """The links that a coarser level keeps."""
    rounds: int
    spacing: int
    """One node in this many is a seed."""
    seed: tuple[int, ...]

    def parts(self, space: Workspace, level: Sequence[Nodes], use: Callable[[int, np.ndarray], Result]) -> list[Result]:
        """Calls `use` with each stripe's number and the parts of its vertices, in a task."""
        count, finer = sum(len(it.sizes) for it in level), list[Sequence[Wires]]()
        while count > self.most_nodes:
            level, members = self._coarsen(space, level, len(finer))
            finer.append(members)
            before, count = count, sum(len(it.sizes) for it in level)
            if len(finer) > 1 and count > _LEAST_SHRINKING * before:
                break  # clusters at their caps merge no further, and are few: some for each part and each stripe
        [parts] = space.map([level], partial(self._finish, len(finer)))
        if not finer:
            return space.map(list(enumerate(parts)), lambda item: use(item[0], item[1].read()))
        for wires in finer[:0:-1]:
            parts = exchange(space, wires, partial(look_up, parts), partial(_in_order, wires, self._keep)).reduced
        return exchange(space, finer[0], partial(look_up, parts), partial(_in_order, finer[0], use)).reduced

    def _coarsen(self, space: Workspace, level: Sequence[Nodes], depth: int) -> tuple[list[Nodes], Sequence[Wires]]:
        """The next level, and wires from each node to its cluster."""
        links = [it.links for it in level]
        labels: list[Any] = []  # stored after each round, and after the last on their way to their stripes
        for turn in range(self.rounds):
            serve = partial(self._serve_labels, level, labels, depth)
            labels = exchange(space, links, serve, partial(self._vote, level, depth, turn == self.rounds - 1)).reduced
        members, told = zip(*labels, strict=True)
        sizes, clusters = exchange(space, members, partial(self._number, told), partial(_in_order, members, self._keep))
        merged = sum(map(len, sizes))
        share = enough_links(self.budget >> depth, merged) / max(sum(len(it.weights) for it in level), 1)
        between = partial(self._between, level, clusters, share, depth)
        found, wires = zip(*exchange(space, links, partial(look_up, clusters), between).reduced, strict=True)
        return space.map(range(len(level)), partial(self._list, found, sizes)), wires

    def _finish(self, depth: int, level: Sequence[Nodes]) -> list[Stored]:
        """The one task, which reads a stripe at a time and keeps a sample of its links."""
        random, total = np.random.default_rng([*self.seed, depth]), max(sum(len(it.weights) for it in level), 1)
        firsts, found = np.cumsum([0, *(len(it.sizes) for it in level)]), []
        sizes = joined([it.sizes.read() for it in level])
        present = sizes[:, 1] > 0
        numbers = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)
        for stripe, nodes in enumerate(level):
            stripes, rows = nodes.links.ends()
            near = numbers[firsts[stripe] : firsts[stripe + 1]].repeat(np.diff(nodes.offsets.read()))
            far = numbers.take(firsts.take(stripes) + rows)
            links = Links(near, far, nodes.weights.read()).where(near < far if depth else near != far)
            found.append(links.sample(self.most_links * len(near) // total, random))
        links = Links(*map(np.concatenate, zip(*found, strict=True)))
        parts = self.scratch.put(first_parts(links, sizes[present].ravel(), self.shares, random).take(numbers))
        return [parts[start:stop] for start, stop in spans(tuple(firsts.tolist()))]

    def _ids(self, stripe: int, count: int) -> np.ndarray:
        return np.arange(count, dtype=np.int32) << self.bits | stripe

    def _serve_labels(
        self, level: Sequence[Nodes], labels: Sequence[Stored], depth: int, stripe: int, asked: list[np.ndarray]
    ) -> Served:
        """A node that no label has reached shows the complement of its id. One without links is a seed too."""
        if labels:
            own = labels[stripe].read()
        else:
            ids, salt = self._ids(stripe, len(level[stripe].sizes)), np.random.default_rng([*self.seed, depth])
            is_seed = spread(ids + salt.integers(1 << 40), self.spacing) == 0
            own = np.where(is_seed | (np.diff(level[stripe].offsets.read()) == 0), ids, ~ids)
        return Served(map(own.take, asked), own)

    def _vote(
        self, level: Sequence[Nodes], depth: int, is_last: bool, stripe: int, replies: list[np.ndarray], own: np.ndarray
    ) -> Stored | _Joined:
        nodes, labels = level[stripe], own.copy()
        offsets, ids = nodes.offsets.read(), self._ids(stripe, len(own))
        seen = joined(replies).take(nodes.links.places()), nodes.weights.read()
        _vote(offsets, *seen, ids, is_last, depth > 0, np.zeros(_SLOTS, np.float32), labels)
        if not is_last:
            return self.scratch.put(labels)
        sizes = nodes.sizes.read()
        loose = np.flatnonzero(np.diff(offsets) == 0 if depth else sizes[:, 1] == 0)
        labels[loose] = ids[loose[:1]]  # nothing links to these, so they fill clusters of their own
        wires = Wires.to(self.scratch, labels, self.bits)
        return wires, wires.tell(self.scratch, sizes)

    def _number(self, told: Sequence[Outbox], stripe: int, asked: list[np.ndarray]) -> Served:
        caps, count, replies = cluster_caps(self.totals, len(self.shares)), 0, []
        filling = np.full(max(int(rows.max(initial=0)) for rows in asked) + 1, -1, np.int32)
        merged = np.zeros(2 * sum(map(len, asked)), np.int64)
        for rows, sizes in zip(asked, inbox(told, stripe), strict=True):
            replies.append(numbers := np.empty(len(rows), np.int32))
            count = _fill(rows, sizes.ravel(), caps[0], caps[1], count, filling, merged, numbers)
        result = self.scratch.put(merged[: 2 * count].reshape(-1, 2).copy())
        return Served((numbers << self.bits | stripe for numbers in replies), result=result)

    def _keep(self, _stripe: int, found: np.ndarray) -> Stored:
        return self.scratch.put(found)

    def _between(
        self,
        level: Sequence[Nodes],
        clusters: Sequence[Stored],
        share: float,
        depth: int,
        stripe: int,
        replies: list[np.ndarray],
        _own: np.ndarray,
    ) -> tuple[Outbox, Wires]:
        """A sample of the links between clusters, for the stripes of both ends; and wires to the nodes' clusters."""
        nodes, own = level[stripe], clusters[stripe].read()
        near, far = own.repeat(np.diff(nodes.offsets.read())), joined(replies).take(nodes.links.places())
        links = Links(near, far, nodes.weights.read()).where(near < far if depth else near != far)
        random = np.random.default_rng([*self.seed, depth, stripe])
        one, other, weights = links.sample(int(share * len(near)) + 1, random)
        dealt, grouped = Dealt.of(np.append(one, other), self.bits), np.empty((2 * len(one), 3), np.int32)
        grouped[:, 0], at = dealt.rows, places(dealt.stripes, dealt.bounds)
        grouped[at, 1], grouped[at, 2] = np.append(other, one), np.tile(weights.view(np.int32), 2)
        return Outbox(self.scratch.put(grouped), dealt.bounds), Wires.to(self.scratch, own, self.bits)

    def _list(self, found: Sequence[Outbox], sizes: Sequence[Stored], stripe: int) -> Nodes:
        """Links between the same two clusters become one."""
        rows, other, weights = joined(inbox(found, stripe)).T
        keys = rows.astype(np.int64) << 31 | other
        order = sort_order(keys.view(np.uint64))
        starts = run_starts(keys := keys.take(order))
        weights = weights.view(np.float32).take(order)
        keys, weights = keys.take(starts), np.add.reduceat(weights, starts) if len(starts) else weights
        offsets = np.append(0, np.cumsum(np.bincount(keys >> 31, minlength=len(sizes[stripe]))))
        links = Wires.to(self.scratch, (keys & 0x7FFFFFFF).astype(np.int32), self.bits)
        return Nodes(self.scratch.put(offsets), links, self.scratch.put(weights), sizes[stripe])


def _in_order(
    wires: Sequence[Wires],
    use: Callable[[int, np.ndarray], Result],
    stripe: int,
    replies: list[np.ndarray],
    _own: np.ndarray,
) -> Result:
    return use(stripe, joined(replies).take(wires[stripe].places()))


@kernel
def _vote(
    offsets: I64,
    seen: I32,
    weights: F32,
    ids: I32,
    is_last: bool,
    both_ends: bool,
    scores: MutF32,
    labels: MutI32,
) -> None:
    """Each node but a seed takes the label that it has most weight to.

    In the last round one that sees none names its heaviest link. Where that end may name it too, the lower id counts.
    """
    for node in range(len(labels)):
        if labels[node] == ids[node]:
            continue
        best, most = labels[node], np.float32(0)
        for link in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
            label = seen[link]
            slot = np.uint64(label * 40503 >> 8 & _SLOTS - 1)
            scores[slot] = score = scores[slot] + weights[link] * np.float32(1 if label >= 0 else 1e-9)
            best, most = label if score > most else best, max(score, most)
        for link in range(np.uint64(offsets[node]), np.uint64(offsets[node + 1])):
            scores[np.uint64(seen[link] * 40503 >> 8 & _SLOTS - 1)] = 0
        if best >= 0:
            labels[node] = best
        elif is_last:
            labels[node] = min(~best, ids[node]) if both_ends else ~best


@kernel
def _fill(
    rows: I32,
    sizes: I64,
    most_edges: int,
    most_vertices: int,
    count: int,
    filling: MutI32,
    merged: MutI64,
    numbers: MutI32,
) -> int:
    """Each node joins the cluster that its label is filling, or starts the next. Gives the number of clusters."""
    for node in range(len(rows)):
        cluster, edges, vertices = filling[rows[node]], sizes[2 * node], sizes[2 * node + 1]
        if (
            cluster < 0
            or merged[2 * cluster] + edges > most_edges
            or merged[2 * cluster + 1] + vertices > most_vertices
        ):
            cluster = filling[rows[node]] = count
            count += 1
        merged[2 * cluster] += edges
        merged[2 * cluster + 1] += vertices
        numbers[node] = cluster
    return count
