"""The two halves of a step: each block gathers for its mirrors, and each row block's owner combines and applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.cuts import even_cuts, spans
from graphbuilder_engine.scratch import Scratch, Stored, read_all
from graphbuilder_ops.analytics.programs import loops
from graphbuilder_ops.analytics.programs.compiled import Compiled
from graphbuilder_ops.analytics.programs.inputs import Input
from graphbuilder_ops.analytics.programs.kernels import wake
from graphbuilder_ops.analytics.programs.layout import EdgeBlock, Layout
from linalg_ops.matrices.exchange import Bundle, Published, mirrored_places

_NO_MARKS = np.empty(0, np.uint8)


class VertexState(NamedTuple):
    """All that a checkpoint keeps of a row block."""

    vertices: Stored
    """A row of bytes for each."""
    shown: Stored
    active: Stored


class Routes(NamedTuple):
    """The places in a row block that each block sends to, and reads."""

    inward: Bundle
    outward: Bundle | None
    """None if blocks take what they mirror straight from this process's memory."""


class OwnerState(NamedTuple):
    state: VertexState
    routes: Routes
    shown: Published
    flags: Published
    """Whether each vertex is active. Nothing reads it if all are, in every step."""
    active: int
    updates: int
    sums: dict[str, float]


class Gathered(NamedTuple):
    """It stays valid until one of the block's sources is active, so a resting block does no work."""

    partials: Stored
    marks: Stored
    """The targets that are woken."""
    is_new: bool

    @classmethod
    def store(cls, scratch: Scratch, partials: np.ndarray, marks: np.ndarray) -> "Gathered":
        stored = scratch.put_all([partials, marks])
        return cls(stored[0], stored[1], is_new=True)


@dataclass(frozen=True)
class StepTasks:
    code: Compiled
    layout: Layout

    def start(self, scratch: Scratch, inputs: Mapping[str, Input], step: np.ndarray, owner: int) -> OwnerState:
        program, (first, last) = self.code.program, self.layout.cuts[owner : owner + 2]
        vertices, step = np.zeros(last - first, program.vertex_type), step.copy()
        for name, read in inputs.items():
            vertices[name] = read(first, last)
        shown, active = program.zeros(len(vertices)), np.zeros(len(vertices), np.uint8)
        self.code.run(loops.start_all, vertices, step, shown, active)
        return self.publish(scratch, self.routes(scratch, owner), (vertices, shown, active), step, 0)

    def routes(self, scratch: Scratch, owner: int) -> Routes:
        inward, bounds = mirrored_places(owner, [block.targets for block in self.layout.blocks])
        if not scratch.is_remote:
            return Routes(Bundle(scratch.put(inward), bounds), None)
        outward, other_bounds = mirrored_places(owner, [block.sources for block in self.layout.blocks])
        return Routes(*map(Bundle, scratch.put_all([inward, outward]), (bounds, other_bounds)))

    def gather(
        self, scratch: Scratch, owners: Sequence[OwnerState], before: Sequence[Gathered], index: int
    ) -> Gathered:
        block, program = self.layout.blocks[index], self.code.program
        shown = partial(block.sources.fetch, [owner.shown for owner in owners], index)
        if program.every_step:
            assert block.by_target
            partials = np.empty((block.targets.rows, len(program.zeros(1)[0])), program.zeros(0).dtype)
            self._pull_all(*block.by_target.read(), shown(), partials)
            return Gathered.store(scratch, partials, _NO_MARKS)
        active, last = block.sources.fetch([owner.flags for owner in owners], index), before[index] if before else None
        if last and not active.any():
            return last._replace(is_new=False)
        values, marks = shown(), np.zeros(block.targets.rows, np.uint8)
        partials = (self._spread if program.newest else self._pull)(block, values, active, marks, last)
        return Gathered.store(scratch, partials, marks)

    def apply(
        self, scratch: Scratch, owners: Sequence[OwnerState], step: np.ndarray, gathered: Sequence[Gathered], owner: int
    ) -> OwnerState:
        program, before = self.code.program, owners[owner]
        own = [block.targets.within(owner) for block in self.layout.blocks]
        marks = [_NO_MARKS] * len(own)
        if not program.every_step:
            marks = read_all(
                [it.marks[rows if it.is_new else slice(0)] for it, rows in zip(gathered, own, strict=True)]
            )
            if not (before.active or any(map(np.any, marks))):
                return before._replace(updates=0, sums=dict.fromkeys(program.sums, 0.0))
        # A vertex that keeps the best value has no use for those that it has seen.
        heard = [not program.newest or marked.any() for marked in marks]
        sent = [found.partials[rows] for found, rows in compress(zip(gathered, own, strict=True), heard)]
        rows, places, *partials = read_all([before.state.vertices, before.routes.inward.rows, *sent])
        totals, woken, active = program.zeros(len(rows)), np.zeros(len(rows), np.uint8), np.zeros(len(rows), np.uint8)
        senders = compress(zip(spans(tuple(before.routes.inward.bounds)), marks, strict=True), heard)
        for ((start, stop), marked), values in zip(senders, partials, strict=True):
            self.code.run(loops.combine_into, totals, woken, places[start:stop], values, marked)
        vertices, step = records(rows.copy(), program.vertex_type), step.copy()
        shown = np.empty_like(totals) if program.every_step else before.state.shown.read().copy()
        self.code.run(loops.apply_all, vertices, totals, woken, step, shown, active)
        updates = len(rows) if program.every_step else int(np.count_nonzero(woken))
        return self.publish(scratch, before.routes, (vertices, shown, active), step, updates)

    def publish(
        self, scratch: Scratch, routes: Routes, arrays: Sequence[np.ndarray], step: np.ndarray, updates: int
    ) -> OwnerState:
        """`arrays` are those of a VertexState."""
        program, (vertices, shown, active) = self.code.program, arrays
        kept = [vertices.view(np.uint8).reshape(len(vertices), program.vertex_type.itemsize), shown, active]
        if routes.outward:
            places = routes.outward.rows.read()
            kept += [shown.take(places, axis=0), _NO_MARKS if program.every_step else active.take(places)]
        stored = scratch.put_all(kept)
        offered = [Bundle(rows, routes.outward.bounds) if routes.outward else rows for rows in stored[-2:]]
        sums = {name: float(step[name][0]) for name in program.sums}
        counts = int(np.count_nonzero(active)), updates
        return OwnerState(VertexState(*stored[:3]), routes, offered[0], offered[1], *counts, sums)

    def _pull_all(self, *arrays: np.ndarray) -> None:
        offsets, sources, weights, values, partials = arrays

        def pull(rows: tuple[int, int]) -> None:
            own = offsets[rows[0] : rows[1] + 1]
            self.code.run(loops.pull, own, sources, weights, values, _NO_MARKS, partials[slice(*rows)])

        shares = spans(even_cuts(len(partials), self.layout.threads))
        in_threads(shares, pull) if shares[1:] else pull(shares[0])

    def _pull(
        self, block: EdgeBlock, values: np.ndarray, active: np.ndarray, marks: np.ndarray, last: Gathered | None
    ) -> np.ndarray:
        assert block.by_source and block.by_target
        wake(block.by_source.offsets.read(), block.by_source.others.read(), active, marks)
        partials = last.partials.read().copy() if last else self.code.program.zeros(len(marks))
        self.code.run(loops.pull, *block.by_target.read(), values, marks if last else np.ones_like(marks), partials)
        return partials

    def _spread(
        self, block: EdgeBlock, values: np.ndarray, active: np.ndarray, marks: np.ndarray, last: Gathered | None
    ) -> np.ndarray:
        assert block.by_source
        due = np.flatnonzero(active).astype(np.int32)
        if last:  # a value that this block found itself has been through it already
            due = due[(last.marks.read()[due] != loops.SENT) | (last.partials.read()[due] != values[due]).any(axis=1)]
        self.code.run(loops.spread, *block.by_source.read(), due, values, marks)
        return values


def records(rows: np.ndarray, vertex_type: np.dtype) -> np.ndarray:
    return rows.reshape(-1).view(vertex_type)
