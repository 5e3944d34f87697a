"""Passes over the adjacency lists, each of which takes out a vertex's edges and puts them where they cost least.

A pass is a job for each wave. Every stripe counts its vertices' edges by part, and sends those counts along the edges
that the wave lists. The lists are then placed anew, within their stripe's share of each part's room.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product, repeat
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.scratch import Scratch, Stored
from graphbuilder_engine.workspace import Workspace
from graphbuilder_ops.stages.partition import placing
from graphbuilder_ops.stages.partition.placing import LANES, NOWHERE, SKETCHED_PARTS, Heat, View
from graphbuilder_ops.stages.partition.ranked import Lists
from graphbuilder_ops.stages.partition.stripes import Outbox, Served, exchange, inbox

FEW_PASSES, _ANNEALED_FROM = 4, 12
_TOLLED, _TOLLED_TOGETHER = 0.1, 0.3  # the last share of a part's room; where stripes move at once, tolls rise gently
_SAMPLE = 35  # edges of a stripe in a part, from which its moves show how the others will move
_OVERDRAFT = 1000  # edges
_CROWDED = 1.1  # a part with this many times its share of the vertices that are nowhere else adds to its fee
_NONE = np.zeros(0, np.uint8)


class Placed(NamedTuple):
    """Where the edges of a stripe's wave are."""

    assigned: Stored
    told: Outbox
    """The same, for the stripes of their other ends."""
    homes: Stored
    """The part of a vertex that is in only one."""
    loads: np.ndarray
    residents: np.ndarray


class _Moved(NamedTuple):
    """A wave whose edges the stripes have yet to count."""

    wave: int
    before: Sequence[Placed] | None
    after: Sequence[Placed]


class _Terms(NamedTuple):
    """What the driver sets for a job."""

    wave: int
    turn: int
    heat: Heat
    allowed: np.ndarray
    """The most edges, by stripe and part."""
    loads: np.ndarray
    residents: np.ndarray
    """By part, in the whole graph."""


def heats(passes: int, mirrors: float, together: bool) -> list[Heat]:
    """Many passes anneal, and end near the true cost. Noise would only fray a cut that has hardly any mirrors.

    Vertices that move `together` cannot follow each other, and need more smoothing to meet.
    """
    if passes < _ANNEALED_FROM:
        span = (0.9, 0.3) if together and passes > FEW_PASSES else (0.5, 0.25)
        return [Heat(smoothing, 1.3, 1.1, 0) for smoothing in np.linspace(*span, passes)]
    noise = min(3.5, passes / 25) * min(1, 2 * mirrors) ** 2
    first, last, early_toll, toll = (0.9, 0.35, 1.1, 1.1) if together else (0.6, 0.25, 0.6, 0.8)
    cooling = np.linspace(Heat(first, 2.2, early_toll, noise), Heat(last, 1.25, toll, noise / 20), passes - 3)
    return [*map(Heat._make, cooling), Heat(0.25, 1.2, toll, 0), *[Heat(0.1, 1, toll, 0)] * 2]


def quotas(loads: np.ndarray, caps: np.ndarray, count: int) -> np.ndarray:
    """The edges that each of the first `count` rows of `loads` may put in each part. All rows' edges fit under `caps`.

    A row keeps what it has in a part, unless that is over its cap. Free room goes first to those that lose by this.
    """
    kept = np.stack([apportion(min(cap, own.sum()), own) for cap, own in zip(caps, loads.T, strict=True)], 1)
    free, sizes = caps - kept.sum(axis=0), loads.sum(axis=1)[:count]
    lost = sizes - kept[:count].sum(axis=1)
    for row in np.flatnonzero(lost):
        kept[row] += (given := apportion(lost[row], free))
        free -= given
    return kept[:count] + np.stack([np.roll(apportion(it, np.roll(sizes, n)), -n) for n, it in enumerate(free)], 1)


def apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole shares of `total`. None is above its weight, unless the total is above all of them."""
    whole = max(int(weights.sum()), 1)
    return np.diff([int(total) * upto // whole for upto in np.cumsum(weights).tolist()], prepend=0)


@dataclass(frozen=True)
class Refiner:
    scratch: Scratch
    lists: Sequence[Lists]
    caps: np.ndarray
    seed: tuple[int, ...]
    sketches: bool
    """Whether stripes send each other sketches of their counts, which take two bits for each part."""

    def start(self, stripe: int, parts: np.ndarray) -> list[Placed]:
        """For each wave, its edges in the parts of the vertices that list them."""
        placed = []
        for wave in self.lists[stripe].waves:
            own, lengths = parts.take(wave.rows.read()), np.diff(wave.offsets.read())
            assigned, loads = own.repeat(lengths), np.bincount(own, lengths, len(self.caps)).astype(np.int64)
            homes, told = (
                self.scratch.put(np.full(len(own), NOWHERE, np.uint8)),
                wave.others.tell(self.scratch, assigned),
            )
            placed.append(Placed(self.scratch.put(assigned), told, homes, loads, np.zeros_like(loads)))
        return placed

    def improve(self, space: Workspace, by_stripe: list[list[Placed]], passes: int) -> list[list[Stored]]:
        """The parts of each stripe's waves. No part is over its cap."""
        placed: list[Sequence[Placed]] = list(zip(*by_stripe, strict=True))
        by_stripe.clear()
        moved, counts = [_Moved(wave, None, own) for wave, own in enumerate(placed)], None
        schedule = heats(passes, 0, together := len(self.lists) > 1)
        for turn, (sweep, wave) in enumerate(product(range(passes), range(len(placed)))):
            # A folder goes when nothing in it is needed, so each job has its own.
            counting, moving = (replace(self, scratch=space.new_scratch()) for _ in range(2))
            terms = self._terms(placed, wave, turn, schedule[sweep], sweep == passes - 1)
            serve, place = partial(counting._count, counts, moved, wave), partial(moving._place, placed[wave], terms)
            served, after = exchange(space, [it.waves[wave].others for it in self.lists], serve, place)
            counts, replicas = zip(*served, strict=True)
            moved, placed[wave] = [_Moved(wave, placed[wave], after)], after
            if turn == 0:
                schedule = heats(passes, sum(replicas) / sum(it.vertices for it in self.lists) - 1, together)
        return [[it.assigned for it in own] for own in zip(*placed, strict=True)]

    def _terms(self, placed: list[Sequence[Placed]], wave: int, turn: int, heat: Heat, is_last: bool) -> _Terms:
        """Until the last pass a stripe may overdraw its share of a part, or a small share would scatter its lists."""
        loads, stripes = np.array([[it.loads for it in own] for own in placed]), len(self.lists)
        is_firm = is_last or stripes == 1
        settled, movable = (loads[:wave], loads[wave:]) if is_firm else (loads[:0], np.roll(loads, -wave, axis=0))
        allowed = quotas(movable.reshape(-1, len(self.caps)), self.caps - settled.sum(axis=(0, 1)), stripes)
        residents = np.sum([it.residents for own in placed for it in own], axis=0)
        return _Terms(wave, turn, heat, allowed + (0 if is_firm else _OVERDRAFT), loads.sum(axis=(0, 1)), residents)

    def _count(
        self, stored: Sequence[Stored] | None, moved: list[_Moved], wave: int, stripe: int, asked: list[np.ndarray]
    ) -> Served:
        """Brings a stripe's counts up to date, and serves them or their sketches."""
        lists, parts = self.lists[stripe], len(self.caps)
        counts = stored[stripe].read().copy() if stored else np.zeros(lists.rows * parts + SKETCHED_PARTS, np.uint8)
        for index, before, after in moved:
            own = lists.waves[index]
            rows = [*inbox((it.waves[index].others.asked for it in self.lists), stripe)]
            rows.append(own.rows.read().repeat(np.diff(own.offsets.read())))
            were, are = (
                [*inbox((it.told for it in placed), stripe), placed[stripe].assigned.read()]
                if placed
                else repeat(_NONE)
                for placed in (before, after)
            )
            for edges in zip(rows, were, are, strict=False):
                placing.recount(*edges, parts, counts)
        by_vertex, replicas = counts[:-SKETCHED_PARTS].reshape(-1, parts), 0 if stored else np.count_nonzero(counts)
        result = self.scratch.put(counts), replicas
        if len(self.lists) == 1:
            return Served([_NONE], counts, result)
        own_counts = by_vertex.take(lists.waves[wave].rows.read(), axis=0)
        shown = placing.sketch(counts, parts) if self.sketches else by_vertex
        return Served((shown.take(rows, axis=0) for rows in asked), own_counts, result)

    def _place(
        self, placed: Sequence[Placed], terms: _Terms, stripe: int, replies: list[np.ndarray], own: np.ndarray
    ) -> Placed:
        wave, before, put = self.lists[stripe].waves[terms.wave], placed[stripe], self.scratch.put
        spare, places = np.zeros(LANES, np.uint8), wave.others.places()
        counts, lists = np.concatenate([own, spare]), (wave.degrees.read(), wave.offsets.read())
        if len(placed) == 1:  # all vertices are its own, so each sees where those before it have just gone
            view = View(wave.rows.read(), *lists, wave.others.asked.rows.read(), counts, counts)
        else:
            rows = np.arange(len(wave.rows), dtype=np.int32)
            far = (spare, np.concatenate(replies)) if self.sketches else (np.concatenate([*replies, spare]),)
            view = View(rows, *lists, places, counts, *far)
        replies.clear()
        assigned, homes = before.assigned.read().copy(), before.homes.read().copy()
        room, vertices = terms.allowed[stripe] - before.loads, sum(it.vertices for it in self.lists)
        lines = self._lines(terms, room, len(assigned), vertices)
        heat = terms.heat._replace(toll=terms.heat.toll * vertices / int(terms.loads.sum()))
        random = np.random.default_rng([*self.seed, terms.turn, stripe])
        residents = before.residents + placing.place(view, assigned, homes, room, lines, heat, random)
        told = wave.others.tell(self.scratch, assigned, places)
        return Placed(put(assigned), told, put(homes), terms.allowed[stripe] - room, residents)

    def _lines(self, terms: _Terms, room: np.ndarray, edges: int, vertices: int) -> np.ndarray:
        """A stripe prices the parts as if the others moved as it does, as far as its edges are enough to tell."""
        echo = 1 + (len(self.lists) - 1) * edges / (edges + _SAMPLE * len(self.caps))
        per_edge = 1 / self.caps / (_TOLLED if len(self.lists) == 1 else _TOLLED_TOGETHER)
        per_resident = self.caps.sum() / self.caps / vertices / _CROWDED
        tolls = 1 - (self.caps - terms.loads - echo * room) * per_edge
        return np.array([tolls, echo * per_edge, terms.residents * per_resident - 1, echo * per_resident])
