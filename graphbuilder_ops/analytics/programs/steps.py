"""Running a program, step by step, until it rests."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.version import code_version
from graphbuilder_ops.analytics.base import Analysis, Column
from graphbuilder_ops.analytics.programs.compiled import Compiled
from graphbuilder_ops.analytics.programs.inputs import Input, read_stripes, standard_input
from graphbuilder_ops.analytics.programs.layout import Layout
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.tasks import Gathered, Stripe, Tasks, records
from graphbuilder_ops.spec.refresh.programs import ProgramJob
from graphbuilder_ops.store.leases import WORK
from linalg_ops import Workspace
from linalg_ops.checkpoints import Checkpoints
from linalg_ops.scratch import Shelf, Stored
from linalg_ops.workspace import Cuts

_CHANGES_NO_STEP = {"schedule", "scratch", "memory", "checkpoint_seconds", "max_steps"}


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

    def records(self, start: int, stop: int) -> np.ndarray:
        return records(read_stripes(self.vertices, self.cuts, start, stop), self.vertex_type)

    def field(self, name: str) -> Input:
        return lambda start, stop: np.ascontiguousarray(self.records(start, stop)[name])

    def column(self, name: str) -> Column:
        read = self.field(name)
        return Column(pa.from_numpy_dtype(self.vertex_type[name]), lambda start, stop: pa.array(read(start, stop)))


def run(
    analysis: Analysis,
    settings: ProgramJob,
    program: Program,
    layout: Layout,
    *,
    inputs: Mapping[str, Input] | None = None,
    parameters: Mapping[str, float] | None = None,
    until: Callable[[dict[str, float]], bool] | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    variant: object = None,
) -> Finished:
    """`inputs` fill fields of the vertices. If they follow from more than the snapshot and the settings, `variant` must
    say from what, so that no other run's checkpoint is taken. `steps` stops the run, and `max_steps` fails it."""
    space, graph, code, given = analysis.space, analysis.graph, Compiled(program), dict(inputs or {})
    given |= {name: standard_input(name, analysis, settings, layout) for name in program.reads if name not in given}
    step = np.zeros(1, program.step_type)
    for name, value in {"vertices": layout.cuts[-1], **program.parameters, **(parameters or {})}.items():
        step[name] = value
    identity = graph.folder.name, code_version(), code.digest, program.direction, layout.cuts, step.tolist(), variant
    key = hashlib.sha256(repr((identity, settings.model_dump(exclude=_CHANGES_NO_STEP))).encode()).hexdigest()[:24]
    tasks = Tasks(code, layout, deals=not (space.is_embedded or layout.is_whole))
    checkpoints = Checkpoints(graph.root / WORK / f"checkpoint-{key}")
    whole = _Run(space, tasks, given, step, checkpoints, settings.checkpoint_seconds, until, steps, max_steps)
    if layout.is_whole and not space.is_embedded:  # one job, in place of two for each step
        return space.map([whole], partial(_in_one_task, space.shelf()))[0]
    return whole.finish()


def _in_one_task(shelf: Shelf, whole: "_Run") -> Finished:
    finished = whole.finish()
    return finished._replace(vertices=[shelf.put(stripe.read()) for stripe in finished.vertices])


@dataclass(frozen=True)
class _Run:
    space: Workspace
    tasks: Tasks
    inputs: Mapping[str, Input]
    blank_step: np.ndarray
    checkpoints: Checkpoints
    checkpoint_seconds: float
    until: Callable[[dict[str, float]], bool] | None
    steps: int | None
    max_steps: int | None

    def finish(self) -> Finished:
        space, tasks, layout = self.space, self.tasks, self.tasks.layout
        started = saved = time.perf_counter()
        stripes, progress = self._resumed() or self._started()
        resumed_at = progress.steps
        gathered: list[Gathered] = []
        while not self._is_done(stripes, progress):
            stop_if_cancelled()
            if time.perf_counter() - saved >= self.checkpoint_seconds and progress.steps > resumed_at:
                self.checkpoints.save(space, [it.state for it in stripes], progress.steps, progress._asdict())
                saved = time.perf_counter()
            if progress.steps == self.max_steps:
                raise GraphBuilderError(
                    f"{sum(it.active for it in stripes):,} vertices are still active after {progress.steps:,} steps. "
                    "Raise max_steps, or set `steps` to take the state as it is then."
                )
            gathered = gathered * (not tasks.code.program.every_step)  # frees what will not be used again
            gathered = space.map(range(len(layout.blocks)), partial(tasks.gather, space.shelf(), stripes, gathered))
            apply = partial(tasks.apply, space.shelf(), stripes, gathered, self._step(progress))
            stripes = space.map(range(len(stripes)), apply)
            del apply
            progress = Progress(
                progress.steps + 1, progress.updates + sum(it.updates for it in stripes), _sums(stripes)
            )
        self.checkpoints.folder.delete()
        summary = {
            "steps": progress.steps,
            "updates": progress.updates,
            "blocks": len(layout.blocks),
            "resumed_at": resumed_at or None,
            "step_seconds": time.perf_counter() - started,
        }
        vertices = [it.state.vertices for it in stripes]
        return Finished(layout.cuts, vertices, tasks.code.program.vertex_type, progress, summary)

    def _is_done(self, stripes: list[Stripe], progress: Progress) -> bool:
        if progress.steps == self.steps:
            return True
        if not progress.steps and self.tasks.code.program.every_step:
            return False
        until = self.until or self.tasks.code.program.until
        return not any(it.active for it in stripes) or bool(progress.steps and until and until(progress.sums))

    def _step(self, progress: Progress) -> np.ndarray:
        step = self.blank_step.copy()
        step["number"] = progress.steps + 1
        for name, total in progress.sums.items():
            step[f"last_{name}"] = total
        return step

    def _started(self) -> tuple[list[Stripe], Progress]:
        start = partial(self.tasks.start, self.space.shelf(), self.inputs, self.blank_step)
        stripes = self.space.map(range(len(self.tasks.layout.cuts) - 1), start)
        return stripes, Progress(0, 0, _sums(stripes))

    def _resumed(self) -> tuple[list[Stripe], Progress] | None:
        if not (record := self.checkpoints.latest()):
            return None
        files, shelf = record.pop("files"), self.space.shelf()

        def restore(stripe: int) -> Stripe:
            return self.tasks.publish(shelf, stripe, self.checkpoints.read(files[stripe]), self.blank_step, 0)

        with contextlib.suppress(FileNotFoundError, ValueError):  # it is damaged, or a twin has deleted it
            return self.space.map(range(len(files)), restore), Progress(**record)
        self.checkpoints.folder.delete()
        return None


def _sums(stripes: list[Stripe]) -> dict[str, float]:
    return {name: sum(it.sums[name] for it in stripes) for name in stripes[0].sums}
