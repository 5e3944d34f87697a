"""The run job: a spec's build, and then its plan, in this process."""

import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from graphbuilder_engine.choose import engine_kind
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.jobs.building.pipeline import Pipeline
from graphbuilder_ops.jobs.building.run import Moment, Run
from graphbuilder_ops.jobs.handoff.export import export_once
from graphbuilder_ops.jobs.handoff.load import load, target_of
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.jobs.maintenance.gc import gc
from graphbuilder_ops.jobs.nightly.plan import Step, plan
from graphbuilder_ops.jobs.nightly.schedules import next_time
from graphbuilder_ops.jobs.running import due
from graphbuilder_ops.spec.load import Overrides, SpecLike, load_spec
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.store.commit import Committed
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.holdings import Holding
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.tuning.profile import with_profile

Status = Literal["done", "unchanged", "not due", "failed", "skipped"]


@dataclass
class StepReport:
    name: str
    status: Status
    uri: str | None = None
    """Of the snapshot, the result, the export's folder or the database."""
    notes: list[str] = field(default_factory=list)
    """What it did, or why it did not."""
    seconds: float = 0


class Night(NamedTuple):
    graph: Graph | None
    """The snapshot that was built. None if the build failed."""
    steps: list[StepReport]

    @property
    def failures(self) -> list[StepReport]:
        return [step for step in self.steps if step.status == "failed"]

    def describe(self) -> dict[str, Any]:
        snapshot = {"snapshot": self.graph and self.graph.id, "uri": self.graph and self.graph.uri}
        return {"ok": not self.failures, **snapshot, "steps": [asdict(step) for step in self.steps]}


class NightError(GraphBuilderError):
    """Steps of a run failed. `night` says what became of each."""

    night: Night


def run(
    spec: SpecLike,
    engine: Any = "embedded",
    *,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
    as_of: Moment = None,
    on_step: Callable[[StepReport, Committed | None], None] = lambda step, built: None,
) -> Night:
    """Build, refresh, export, load and collect, as the spec says, doing only what is missing.

    The arguments are those of `build`. A failed step stops only those that depend on it, and the run then fails.
    """
    checked = with_profile(load_spec(spec, overrides), lambda: engine_kind(engine))
    steps, reports, graph = plan(checked), list[StepReport](), None
    started = time.perf_counter()

    def tell(report: StepReport, built: Committed | None = None) -> None:
        nonlocal started
        report.seconds, started = round(time.perf_counter() - started, 3), time.perf_counter()
        reports.append(report)
        on_step(report, built)

    try:
        frozen = Run.freeze(checked, out, as_of)
        with open_job(frozen.root, engine, checked.tasks) as job:
            graph = (built := Pipeline(frozen, job).publish()).graph
            tell(StepReport("build", "done" if built.is_new else "unchanged", graph.uri), built)
            follower = _Follower(checked, graph, frozen.as_of, job.engine)
            for step in (step for step in steps if step.job != "retain"):
                tell(follower.attempt(step))
        for step in (step for step in steps if step.job == "retain"):  # the job's lease would spare what it replaced
            tell(follower.attempt(step))
    except (GraphBuilderError, OSError) as error:
        if graph:
            raise
        tell(StepReport("build", "failed", notes=[str(error)]))
        for step in steps:
            tell(StepReport(step.name, "skipped", notes=["The build failed."]))
    if (night := Night(graph, reports)).failures:
        failure = NightError("\n".join(f"{step.name} failed: {step.notes[0]}" for step in night.failures))
        failure.night = night
        raise failure
    return night


@dataclass
class _Follower:
    """Runs the steps after the build. As in Airflow, only exports take a backfill; the others take the latest."""

    spec: Spec
    built: Graph
    as_of: datetime
    engine: Any
    stopped: list[Step] = field(default_factory=list)

    def attempt(self, step: Step) -> StepReport:
        if causes := [other.name for other in self.stopped if step.job == "retain" or other.makes in step.reads]:
            self.stopped.append(step)
            return StepReport(step.name, "skipped", notes=[f"It needs {' and '.join(causes)}."])
        try:
            return self._if_due(step, self.built if step.job == "export" else open_graph(self.built.root.uri))
        except (GraphBuilderError, OSError) as error:
            self.stopped.append(step)
            return StepReport(step.name, "failed", notes=[str(error)])

    def _if_due(self, step: Step, graph: Graph) -> StepReport:
        if step.schedule and (last := due.last_done(step, graph)):
            coming = next_time(step.schedule, last)
            if coming is None or coming > self.as_of:
                note = f"It is next due at {coming:%Y-%m-%d %H:%M} UTC." if coming else "It is never due again."
                return StepReport(step.name, "not due", notes=[note])
        work = {"refresh": self._refresh, "export": self._export, "load": self._load, "retain": self._retain}
        is_new, uri, notes = work[step.job](step, graph)
        if step.schedule:
            due.record_done(step, graph, self.as_of)
        return StepReport(step.name, "done" if is_new else "unchanged", uri, notes)

    def _refresh(self, step: Step, graph: Graph) -> tuple[bool, str, list[str]]:
        from graphbuilder_ops.jobs.results.analyse import run_refresh

        before = due.result_of(step, graph)
        if before and self._is_current(step, graph, before):
            return False, before.uri, []
        uri = run_refresh(self.spec, step.kind, graph, self.engine)
        return not before or before.uri != uri, uri, []

    def _is_current(self, step: Step, graph: Graph, result: Result) -> bool:
        """An analysis that always runs when it is asked to, such as the report, runs once for a night's data."""
        analysis, results = self.spec.refresh[step.kind], Log(graph.root).results(graph.id)
        if not getattr(analysis, "always_runs", False):
            return False
        settings = analysis.model_dump(mode="json")
        read = [found.id for name, found in results.items() if analysis.reads_all or name in analysis.reads()]
        is_same = all(settings.get(name, value) == value for name, value in result.manifest.settings.items())
        is_newest = result.snapshot == graph.id and result.id >= max(read, default=0)
        return is_newest and is_same and bool(result.manifest.code_version)  # which `erase` blanks

    def _export(self, step: Step, graph: Graph) -> tuple[bool, str, list[str]]:
        out, options = step.settings["out"], step.settings["options"]
        exported = export_once(graph, step.kind, out, options, self.engine, self.spec.tasks)
        return exported.is_new, exported.folder, exported.notes if exported.is_new else []

    def _load(self, step: Step, graph: Graph) -> tuple[bool, str, list[str]]:
        """Only the database knows for sure what it holds, so it is always asked. An empty delta costs little."""
        is_held = due.holdings_of(step, graph) == [Holding.of(graph, graph.require_results(step.reads))]
        settings: dict[str, Any] = step.settings | {"whole": step.settings["whole"] and not is_held}
        loaded = load(graph, engine=self.engine, **settings)
        is_new = not is_held or loaded.since != (graph.id,)
        return is_new, target_of(Load(**step.settings)), loaded.notes if is_new else []

    def _retain(self, step: Step, graph: Graph) -> tuple[bool, str, list[str]]:
        removed = gc(graph, **step.settings).removed
        return bool(removed), graph.root.uri, [f"Removed: {item.what}." for item in removed]
