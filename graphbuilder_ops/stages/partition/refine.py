"""Passes over the adjacency lists, each of which takes out a vertex's edges and puts them where they cost least.

An edge costs one replica at an end that has no other edge in its part. At an end that has c others it still costs
`smoothing` / c, which drains thin replicas until they go. A part that is nearly full adds a toll. So a vertex faces
a facility location problem: pay a fee for each part that it enters, and send each edge to the cheapest of those.
"""

from typing import NamedTuple

import numpy as np

from graphbuilder_engine.jit.kernel import F32, I32, I64, U8, MutF32, MutI64, MutU8, kernel
from graphbuilder_engine.jit.lanes import aligned_zeros, higher, loader, peak, store
from graphbuilder_engine.jit.words import prefetch
from graphbuilder_ops.stages.partition.ranked import Lists

LANES = 16
load = loader(LANES)
_RUN = 256  # a vertex's edges that are placed together
_STUCK = 255  # a count that gets here stays
_SETTLED = 4  # a vertex enters without a fee where its lower neighbours have put this many of its edges
_TOLLED = 0.1  # the last share of a part's room
_CROWDED = 1.1  # a part with this many times its share of the vertices that are nowhere else adds to its fee
_NOWHERE = 255
_UNPLACED, _SHUT = 9, 99  # costs above any real one
_NOISES, _STRIDE = 4096, 67
_AHEAD = 24
_ANNEALED_FROM = 12  # passes


class Heat(NamedTuple):
    """How freely a pass moves edges."""

    smoothing: float
    fee: float
    """For entering a part, in replicas."""
    toll: float
    """For an edge in a full part, in vertices per edge of the graph."""
    noise: float


class Refiner:
    """The state of a cut: a byte for each vertex and part, and none for an edge."""

    def __init__(self, degrees: np.ndarray, caps: np.ndarray, edges: int) -> None:
        self.parts, self.sparsity = len(caps), len(degrees) / edges
        self.degrees = np.minimum(degrees, _STUCK).astype(np.uint8)
        self.counts = aligned_zeros(len(degrees) * self.parts + LANES, np.uint8)
        self.homes = np.full(len(degrees), _NOWHERE, np.uint8)  # the part of a vertex that is in only one
        self.residents = np.zeros(_NOWHERE + 1, np.int64)
        self.room = np.pad(caps, (0, -self.parts % LANES))  # so the spare lanes are full parts
        sizes = np.maximum(self.room, 1)
        self.per_tolled_edge = (1 / (_TOLLED * sizes)).astype(np.float32)
        self.per_resident = (caps.sum() / sizes / len(degrees) / _CROWDED).astype(np.float32)

    def add(self, lists: Lists, assigned: np.ndarray) -> None:
        _add(*lists, assigned, self.parts, self.counts, self.room)

    def heats(self, passes: int) -> list[Heat]:
        """Many passes anneal, and end near the true cost. Noise would only fray a cut that has hardly any mirrors."""
        if passes < _ANNEALED_FROM:
            return [Heat(smoothing, 1.3, 1.1, 0) for smoothing in np.linspace(0.5, 0.25, passes)]
        mirrors = np.count_nonzero(self.counts) / len(self.degrees) - 1
        noise = min(3.5, passes / 25) * min(1, 2 * mirrors) ** 2
        cooling = np.linspace(Heat(0.6, 2.2, 0.6, noise), Heat(0.25, 1.25, 0.8, noise / 20), passes - 3)
        return [*map(Heat._make, cooling), Heat(0.25, 1.2, 0.8, 0), *[Heat(0.1, 1, 0.8, 0)] * 2]

    def improve(self, lists: Lists, assigned: np.ndarray, heat: Heat, random: np.random.Generator) -> None:
        """After one pass over all the lists, no part is over its cap."""
        width = len(self.room)
        noises = (random.random(_NOISES + width, np.float32) - 0.5) * np.float32(heat.noise)
        state = self.degrees, self.counts, self.room, self.per_tolled_edge, self.homes, self.residents
        costs, paid, fees = (aligned_zeros(size, np.float32) for size in (_RUN * width, _RUN, width))
        prices = heat.smoothing, heat.fee, heat.toll * self.sparsity
        _improve(*lists, assigned, self.parts, *state, self.per_resident, noises, costs, paid, fees, *prices)


@kernel
def _add(first: int, offsets: I64, others: I32, assigned: U8, parts: int, counts: MutU8, room: MutI64) -> None:
    for index in range(len(offsets) - 1):
        for edge in range(offsets[index], offsets[index + 1]):
            prefetch(counts, others[min(edge + _AHEAD, len(others) - 1)] * parts)
            part = assigned[edge]
            near, far = (first + index) * parts + part, others[edge] * parts + part
            counts[near] += counts[near] < _STUCK
            counts[far] += counts[far] < _STUCK
            room[part] -= 1


@kernel
def _improve(
    first: int,
    offsets: I64,
    others: I32,
    assigned: MutU8,
    parts: int,
    degrees: U8,
    counts: MutU8,
    room: MutI64,
    per_tolled_edge: F32,
    homes: MutU8,
    residents: MutI64,
    per_resident: F32,
    noises: F32,
    costs: MutF32,
    paid: MutF32,
    fees: MutF32,
    smoothing: float,
    fee: float,
    toll: float,
) -> None:
    """`costs` has a row of lanes for each edge of the run, and such a table for each 16 parts. `paid` has the least
    that each edge costs in the parts entered so far."""
    width, soft = len(room), np.float32(smoothing)
    for index in range(len(offsets) - 1):
        vertex = first + index
        row = vertex * parts
        for start in range(offsets[index], offsets[index + 1], _RUN):
            size = min(_RUN, offsets[index + 1] - start)
            # Take the edges out.
            for slot in range(size):
                edge = np.uint64(start + slot)  # an unsigned index needs no check for a negative one
                prefetch(counts, others[np.uint64(min(start + slot + _AHEAD, len(others) - 1))] * parts)
                part = assigned[edge]
                near, far = np.uint64(row + part), np.uint64(others[edge] * parts + part)
                counts[near] -= counts[near] < _STUCK
                counts[far] -= counts[far] < _STUCK
                room[part] += 1
                paid[slot] = _UNPLACED
            residents[homes[vertex]] -= 1
            # Price them, and send them to the parts in which the vertex is settled.
            for lane in range(0, width, LANES):
                left, own = load(room, lane), load(counts, row + lane)
                price = toll * higher(1 - left * load(per_tolled_edge, lane), 0) + _SHUT * higher(1 - left, 0)
                excess = higher(load(residents, lane) * load(per_resident, lane) - 1, 0)
                crowding = excess * (4 + 0.3 / (excess + 0.1))  # it buys a replica from an excess of about a fifth
                extras = crowding + load(noises, index * _STRIDE % _NOISES + lane)
                store(fees, lane, fee * smoothing / higher(own, soft) + extras)
                for slot in range(size):
                    held = load(counts, others[np.uint64(start + slot)] * parts + lane)
                    store(costs, lane * _RUN + slot * LANES, price + soft / higher(held, soft))
                bars = 0 - _SHUT * higher(_SETTLED - own, 0)
                for slot in range(size if peak(bars)[0] == 0 else 0):
                    worth, at = peak(bars - load(costs, lane * _RUN + slot * LANES))
                    edge = np.uint64(start + slot)
                    assigned[edge] = lane + at if -worth < paid[slot] else assigned[edge]
                    paid[slot] = -worth if -worth < paid[slot] else paid[slot]
            # Enter the part that saves most, while one saves more than its fee.
            while True:
                best_gain, best = np.float32(0), -1
                for lane in range(0, width, LANES):
                    gains = 0 - load(fees, lane)
                    for slot in range(size):
                        gains = gains + higher(paid[slot] - load(costs, lane * _RUN + slot * LANES), 0)
                    gain, at = peak(gains)
                    if gain > best_gain:
                        best_gain, best = gain, lane + at
                if best < 0:
                    break
                fees[best] = _SHUT
                column = (best & -LANES) * _RUN + (best & LANES - 1)
                for slot in range(size):
                    edge, offer = np.uint64(start + slot), costs[np.uint64(column + slot * LANES)]
                    assigned[edge] = best if offer < paid[slot] else assigned[edge]
                    paid[slot] = offer if offer < paid[slot] else paid[slot]
            # Put them in. One whose part has filled meanwhile takes the cheapest that has room.
            for slot in range(size):
                edge = np.uint64(start + slot)
                part = assigned[edge]
                if room[part] <= 0:
                    best_gain = np.float32(-np.inf)
                    for lane in range(0, width, LANES):
                        cost = load(costs, lane * _RUN + slot * LANES) + soft / higher(load(counts, row + lane), soft)
                        gain, at = peak(0 - cost - _SHUT * higher(1 - load(room, lane), 0))
                        if gain > best_gain:
                            best_gain, part = gain, np.uint8(lane + at)
                    assigned[edge] = part
                near, far = np.uint64(row + part), np.uint64(others[edge] * parts + part)
                counts[near] += counts[near] < _STUCK
                counts[far] += counts[far] < _STUCK
                room[part] -= 1
            part = assigned[start]
            homes[vertex] = part if counts[row + part] == degrees[vertex] else _NOWHERE
            residents[homes[vertex]] += 1
