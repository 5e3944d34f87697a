"""Running a program, step by step, until it rests."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.scratch import Scratch, Stored, read_all
from graphbuilder_ops.analytics.base import Iterative
from graphbuilder_ops.analytics.job import AnalysisJob, Column
from graphbuilder_ops.analytics.programs.compiled import Compiled
from graphbuilder_ops.analytics.programs.inputs import Input, read_rows, standard_input
from graphbuilder_ops.analytics.programs.layout import Layout
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.tasks import Gathered, OwnerState, StepTasks, records
from linalg_ops import Workspace
from linalg_ops.checkpoints import Checkpoint, Checkpoints


class Progress(NamedTuple):
    steps: int
    updates: int
    """How often a vertex has applied."""
    sums: dict[str, float]
    """Of the last step."""


class Finished(NamedTuple):
    cuts: Cuts
    vertices: list[Stored]
    vertex_type: np.dtype
    progress: Progress
    summary: dict[str, Any]
    is_at_rest: bool

    def records(self, start: int, stop: int) -> np.ndarray:
        return records(read_rows(self.vertices, self.cuts, start, stop), self.vertex_type)

    def field(self, name: str) -> Input:
        return lambda start, stop: np.ascontiguousarray(self.records(start, stop)[name])

    def column(self, name: str) -> Column:
        read = self.field(name)
        return Column(pa.from_numpy_dtype(self.vertex_type[name]), lambda start, stop: pa.array(read(start, stop)))


def run(
    job: AnalysisJob,
    settings: Iterative,
    program: Program,
    layout: Layout,
    *,
    inputs: Mapping[str, Input] | None = None,
    parameters: Mapping[str, float] | None = None,
    until: Callable[[dict[str, float]], bool] | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    variant: object = None,
    gives_up: Callable[[Progress], bool] | None = None,
) -> Finished:
    """`inputs` fill fields of the vertices. If they follow from more than the snapshot and the settings, `variant` must
    say from what, so that no other run's checkpoint is taken. `steps` stops the run, as `gives_up` may, and
    `max_steps` fails it."""
    space, code, given = job.space, Compiled(program), dict(inputs or {})
    given |= {name: standard_input(name, job, settings, layout) for name in program.reads if name not in given}
    step = np.zeros(1, program.step_type)
    for name, value in {"vertices": layout.cuts[-1], **program.parameters, **(parameters or {})}.items():
        step[name] = value
    checkpoints = job.checkpoints(code.digest, program.direction, layout.cuts, step.tolist(), variant)
    whole = _Loop(space, StepTasks(code, layout), given, step, checkpoints, until, steps, max_steps, gives_up)
    return space.run(partial(whole.finish, space.new_scratch()), in_one_task=layout.is_whole)


@dataclass(frozen=True)
class _Loop:
    space: Workspace
    tasks: StepTasks
    inputs: Mapping[str, Input]
    blank_step: np.ndarray
    checkpoints: Checkpoints
    until: Callable[[dict[str, float]], bool] | None
    steps: int | None
    max_steps: int | None
    gives_up: Callable[[Progress], bool] | None

    def finish(self, outbox: Scratch) -> Finished:
        """The vertices end up in `outbox` if the caller is another process."""
        space, tasks, layout = self.space, self.tasks, self.tasks.layout
        started = time.perf_counter()
        owners, progress = self._resumed() or self._started()
        resumed_at = progress.steps
        gathered: list[Gathered] = []
        while not self._is_done(owners, progress):
            stop_if_cancelled()
            if progress.steps == self.max_steps:
                raise GraphBuilderError(
                    f"{sum(owner.active for owner in owners):,} vertices are still active after {progress.steps:,} "
                    "steps. Raise max_steps, or set `steps` to take the state as it is then."
                )
            gathered = gathered * (not tasks.code.program.every_step)  # frees what will not be used again
            gather = partial(tasks.gather, space.new_scratch(), owners, gathered)
            apply = partial(tasks.apply, space.new_scratch(), owners, self._step(progress))
            gathered, owners = space.map_then(range(len(layout.blocks)), gather, len(owners), apply)
            del gather, apply
            progress = Progress(
                progress.steps + 1, progress.updates + sum(owner.updates for owner in owners), _sums(owners)
            )
            self.checkpoints.save(
                space, Checkpoint(progress.steps, [owner.state for owner in owners], progress._asdict())
            )
        summary = {
            "steps": progress.steps,
            "updates": progress.updates,
            "blocks": len(layout.blocks),
            "resumed_at": resumed_at or None,
            "step_seconds": time.perf_counter() - started,
        }
        vertices = [owner.state.vertices for owner in owners]
        if layout.is_whole and outbox.is_remote:
            vertices = [outbox.put(block.read()) for block in vertices]
        is_at_rest = not any(owner.active for owner in owners)
        return Finished(layout.cuts, vertices, tasks.code.program.vertex_type, progress, summary, is_at_rest)

    def _is_done(self, owners: list[OwnerState], progress: Progress) -> bool:
        if progress.steps == self.steps or (self.gives_up and self.gives_up(progress)):
            return True
        if not progress.steps and self.tasks.code.program.every_step:
            return False
        until = self.until or self.tasks.code.program.until
        return not any(owner.active for owner in owners) or bool(progress.steps and until and until(progress.sums))

    def _step(self, progress: Progress) -> np.ndarray:
        step = self.blank_step.copy()
        step["number"] = progress.steps + 1
        for name, total in progress.sums.items():
            step[f"last_{name}"] = total
        return step

    def _started(self) -> tuple[list[OwnerState], Progress]:
        start = partial(self.tasks.start, self.space.new_scratch(), self.inputs, self.blank_step)
        owners = self.space.map(range(len(self.tasks.layout.cuts) - 1), start)
        return owners, Progress(0, 0, _sums(owners))

    def _resumed(self) -> tuple[list[OwnerState], Progress] | None:
        if not (saved := self.checkpoints.restore(self.space)):
            return None
        scratch = self.space.new_scratch()

        def restore(owner: int) -> OwnerState:
            arrays = read_all(saved.arrays[owner])
            return self.tasks.publish(scratch, self.tasks.routes(scratch, owner), arrays, self.blank_step, 0)

        return self.space.map(range(len(saved.arrays)), restore), Progress(**saved.progress)


def _sums(owners: list[OwnerState]) -> dict[str, float]:
    return {name: sum(owner.sums[name] for owner in owners) for name in owners[0].sums}
