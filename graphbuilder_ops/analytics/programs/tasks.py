"""The two halves of a step: each block gathers for its mirrors, and each stripe's owner combines and applies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuilder_ops.analytics.programs import loops
from graphbuilder_ops.analytics.programs.compiled import Compiled
from graphbuilder_ops.analytics.programs.inputs import Input
from graphbuilder_ops.analytics.programs.kernels import wake
from graphbuilder_ops.analytics.programs.layout import Block, Layout
from linalg_ops.scratch import Shelf, Stored
from linalg_ops.workspace import spans

_NO_MARKS = np.empty(0, np.uint8)


class State(NamedTuple):
    """All that a checkpoint keeps of a stripe."""

    vertices: Stored
    """A row of bytes for each."""
    shown: Stored
    active: Stored


class Stripe(NamedTuple):
    state: State
    dealt: list[tuple[Stored, Stored]] | None
    """`shown` and `active` for each block's sources. None where blocks can take them from the state themselves."""
    active: int
    updates: int
    sums: dict[str, float]


class Gathered(NamedTuple):
    """It stays valid until one of the block's sources is active, so a resting block does no work."""

    partials: Stored
    marks: Stored
    """The targets that are woken."""
    is_new: bool


@dataclass(frozen=True)
class Tasks:
    code: Compiled
    layout: Layout
    deals: bool
    """Whether an owner writes out each block's share, so that no more crosses the network than the cut has mirrors."""

    def start(self, shelf: Shelf, inputs: Mapping[str, Input], step: np.ndarray, stripe: int) -> Stripe:
        program, (first, last) = self.code.program, self.layout.cuts[stripe : stripe + 2]
        vertices, step = np.zeros(last - first, program.vertex_type), step.copy()
        for name, read in inputs.items():
            vertices[name] = read(first, last)
        shown, active = program.zeros(len(vertices)), np.zeros(len(vertices), np.uint8)
        self.code.run(loops.start_all, vertices, step, shown, active)
        return self.publish(shelf, stripe, (vertices, shown, active), step, 0)

    def gather(self, shelf: Shelf, stripes: Sequence[Stripe], before: Sequence[Gathered], index: int) -> Gathered:
        block, program = self.layout.blocks[index], self.code.program
        if program.every_step:
            assert block.by_target
            partials = np.empty((len(block.targets.ids), len(program.zeros(1)[0])), program.zeros(0).dtype)
            self.code.run(loops.pull, *block.by_target.read(), self._mirrored(stripes, index, 0), _NO_MARKS, partials)
            return Gathered(shelf.put(partials), shelf.put(_NO_MARKS), True)
        active, last = self._mirrored(stripes, index, 1), before[index] if before else None
        if last and not active.any():
            return last._replace(is_new=False)
        values, marks = self._mirrored(stripes, index, 0), np.zeros(len(block.targets.ids), np.uint8)
        partials = (self._spread if program.newest else self._pull)(block, values, active, marks, last)
        return Gathered(shelf.put(partials), shelf.put(marks), True)

    def apply(
        self, shelf: Shelf, stripes: Sequence[Stripe], gathered: Sequence[Gathered], step: np.ndarray, stripe: int
    ) -> Stripe:
        program, before, first = self.code.program, stripes[stripe], self.layout.cuts[stripe]
        shares = [block.targets.within(stripe) for block in self.layout.blocks]
        marks = [it.marks[own].read() if it.is_new else _NO_MARKS for it, own in zip(gathered, shares, strict=True)]
        if not (program.every_step or before.active or any(map(np.any, marks))):
            return before._replace(updates=0, sums=dict.fromkeys(program.sums, 0.0))
        count = len(before.state.vertices)
        totals, woken, active = program.zeros(count), np.zeros(count, np.uint8), np.zeros(count, np.uint8)
        for block, found, own, marked in zip(self.layout.blocks, gathered, shares, marks, strict=True):
            ids, partials = block.targets.ids[own].read(), found.partials[own].read()
            self.code.run(loops.combine_into, totals, woken, ids, first, partials, marked)
        vertices, step = records(before.state.vertices.read().copy(), program.vertex_type), step.copy()
        shown = np.empty_like(totals) if program.every_step else before.state.shown.read().copy()
        self.code.run(loops.apply_all, vertices, totals, woken, step, shown, active)
        updates = count if program.every_step else int(np.count_nonzero(woken))
        return self.publish(shelf, stripe, (vertices, shown, active), step, updates)

    def publish(
        self, shelf: Shelf, stripe: int, arrays: Sequence[np.ndarray], step: np.ndarray, updates: int
    ) -> Stripe:
        """`arrays` are those of a State."""
        vertices, shown, active = arrays
        rows = vertices.view(np.uint8).reshape(len(vertices), self.code.program.vertex_type.itemsize)
        state, dealt = State(*map(shelf.put, (rows, shown, active))), None
        if self.deals:
            places = [self._places(block, stripe) for block in self.layout.blocks]
            wanted, ends = np.concatenate([np.empty(0, np.int32), *places]), np.cumsum([0, *map(len, places)]).tolist()
            values = shelf.put(shown.take(wanted, axis=0))
            flags = shelf.put(_NO_MARKS if self.code.program.every_step else active.take(wanted))
            dealt = [(values[start:stop], flags[start:stop]) for start, stop in spans(tuple(ends))]
        sums = {name: float(step[name][0]) for name in self.code.program.sums}
        return Stripe(state, dealt, int(np.count_nonzero(active)), updates, sums)

    def _places(self, block: Block, stripe: int) -> np.ndarray:
        return block.sources.ids[block.sources.within(stripe)].read() - self.layout.cuts[stripe]

    def _mirrored(self, stripes: Sequence[Stripe], index: int, which: int) -> np.ndarray:
        """What the block's sources show (0), or whether they are active (1)."""
        block, like = self.layout.blocks[index], stripes[0].state[1 + which]
        out = np.empty((len(block.sources.ids), *like.shape[1:]), like.dtype)
        for number, stripe in enumerate(stripes):
            own = out[block.sources.within(number)]
            if stripe.dealt is None:
                stripe.state[1 + which].read().take(self._places(block, number), axis=0, out=own, mode="clip")
            else:
                own[:] = stripe.dealt[index][which].read()
        return out

    def _pull(
        self, block: Block, values: np.ndarray, active: np.ndarray, marks: np.ndarray, last: Gathered | None
    ) -> np.ndarray:
        assert block.by_source and block.by_target
        wake(block.by_source.offsets.read(), block.by_source.others.read(), active, marks)
        partials = last.partials.read().copy() if last else self.code.program.zeros(len(marks))
        self.code.run(loops.pull, *block.by_target.read(), values, marks if last else np.ones_like(marks), partials)
        return partials

    def _spread(
        self, block: Block, values: np.ndarray, active: np.ndarray, marks: np.ndarray, last: Gathered | None
    ) -> np.ndarray:
        assert block.by_source
        due = np.flatnonzero(active).astype(np.int32)
        if last:  # a value that this block found itself has been through it already
            due = due[(last.marks.read()[due] != loops.SENT) | (last.partials.read()[due] != values[due]).any(axis=1)]
        self.code.run(loops.spread, *block.by_source.read(), due, values, marks)
        return values


def records(rows: np.ndarray, vertex_type: np.dtype) -> np.ndarray:
    return rows.reshape(-1).view(vertex_type)
