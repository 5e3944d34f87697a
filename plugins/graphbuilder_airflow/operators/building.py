"""The operators of a build: one for each stage, or one for all."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import Asset, Context
from airflow.sdk.exceptions import AirflowSkipException

from graphbuilder_airflow.account import Place
from graphbuilder_airflow.base import JobOperator, run_time
from graphbuilder_airflow.bundles import load_deployed
from graphbuilder_airflow.connections import database_variables, environment
from graphbuilder_airflow.form import with_form
from graphbuilder_engine.storage import Location
from graphbuilder_ops.spec.load import SpecLike

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.building.run import Run
    from graphbuilder_ops.store.manifest import StageReport


class _RunOperator(JobOperator):
    """Takes a frozen run as far as `stage`. Stages that are finished are reused, and missing ones are made."""

    stage: ClassVar[str]

    def __init__(self, *, skip_unchanged: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.skip_unchanged = skip_unchanged

    def frozen(self, context: Context) -> "Run":
        raise NotImplementedError

    def work(self, context: Context) -> str:
        from graphbuilder_ops.jobs.orders import Order

        run = self.frozen(context)
        if self.stage in ("extract", "serialize"):
            self.account.sources_of = run.dated_spec
        with environment(database_variables(run.spec)):
            uri = self.carry_out(
                Order(job="stage", name=self.stage, subject=run.file.uri), run.root, run.spec.tasks.spark
            )
        if self.stage == "serialize":
            self._announce(context, run, uri)
        else:
            self._report_stage(run)
        return uri

    def _report_stage(self, run: "Run") -> None:
        from graphbuilder_ops.jobs.building import stage_cache

        if not (draft := stage_cache.finished(run, self.stage)):
            self.say(f"There is nothing to {self.stage}: {run.root} has a snapshot of this input and spec.")
            return
        report = draft.reports[self.stage]
        how = f"Ran {self.stage} in {report.seconds:.1f} s" if report.notes.run == run.id else f"Reused {self.stage}"
        self.say(f"{how}: {report.rows_in:,} rows in, {report.rows_out:,} rows out.")
        for fate, reasons in (("Rejected", report.rejected), ("Dropped", report.dropped)):
            for reason, rows in reasons.items():
                self.say(f"{fate} {rows:,}: {reason}.")
        self.say(f"Its output is in {stage_cache.stage_folder(run, self.stage)}.")
        self.account.outputs = [_between_stages(run, self.stage)._replace(rows=report.rows_out)]
        self.account.counts = {"rows_in": report.rows_in, "rows_out": report.rows_out, **_set_aside([report])}

    def _announce(self, context: Context, run: "Run", uri: str) -> None:
        from graphbuilder_ops.cli.text import build_report, counts_of
        from graphbuilder_ops.store.commit import Committed
        from graphbuilder_ops.store.graph import open_graph

        graph, latest = open_graph(uri), open_graph(run.root.uri)
        manifest, counts = graph.manifest, graph.manifest.statistics
        stages, size = list(manifest.stages.values()), sum(file.bytes for file in manifest.files())
        self.account.counts = {"snapshot": graph.id, "vertices": counts.vertices, "edges": counts.edges}
        self.account.counts |= {"bytes": size, "replication_factor": manifest.partition.replication_factor}
        self.account.counts |= _set_aside(stages)
        # By date, and not by who committed: a retry must still announce what its first attempt published.
        if manifest.as_of == run.as_of:
            self.say(build_report(Committed(graph, True, True), sum(stage.seconds for stage in stages)))
            self.say(f"Its files are in {graph.folder}.")
            self.account.outputs = [Place(run.root.uri, graph.id, counts.vertices + counts.edges, size)]
        else:
            self.say(f"Nothing has changed since {uri}: {counts_of(manifest)}.")
            if self.skip_unchanged:
                raise AirflowSkipException("There is no new snapshot.")
        if graph.id != latest.id:
            self.log.warning(
                "%s",
                f"Snapshot {graph.id} did not become the latest. This run is as of {run.as_of:%Y-%m-%d %H:%M:%S} UTC, "
                f"and snapshot {latest.id} is as of {latest.manifest.as_of:%Y-%m-%d %H:%M:%S}. Refreshes and loads "
                f"stay with snapshot {latest.id}. To publish the input as the latest, trigger a new run.",
            )
        for asset in self.outlets:
            if isinstance(asset, Asset):
                context["outlet_events"][asset].extra = {"snapshot": graph.id, "uri": uri}


def _set_aside(stages: "list[StageReport]") -> dict[str, float]:
    return {fate: sum(getattr(stage, fate).total() for stage in stages) for fate in ("rejected", "dropped")}


def _between_stages(run: "Run", stage: str) -> Place:
    """One name for all runs, so that lineage shows one chain of tasks."""
    return Place((run.file.parent.parent / stage).uri)


class _FreezingOperator(_RunOperator):
    """Starts a run: fixes its spec, its files and its date, so that all its stages see the same.

    :param spec: A spec's path, or a dict of the same shape.
    :param out: Replaces the spec's.
    :param overrides: As for `--set`, and as unlimited: never fill them from what a user types.
    :param use_form: Also apply the run's params, as `trigger_form` defines them.
    """

    template_fields = (*JobOperator.template_fields, "spec", "out", "overrides")

    def __init__(self, *, spec: SpecLike, out: str | None = None, overrides: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.out = out
        self.overrides = overrides

    def frozen(self, context: Context) -> "Run":
        from graphbuilder_ops.cli.text import size_of
        from graphbuilder_ops.jobs.building.run import Run
        from graphbuilder_ops.tuning.profile import with_profile

        spec = load_deployed(self.spec, self.overrides, self.out)
        spec = with_form(spec, context["params"]) if self.use_form else spec
        run = Run.freeze(with_profile(spec, self.engine_kind, self.spark_conf or ()), self.out, run_time(context))
        run.save()
        self.say(f"Building {run.root} as of {run.as_of:%Y-%m-%d %H:%M:%S} UTC.")
        for name, files in run.inputs.items():
            listed = files[0].uri if len(files) == 1 else f"{len(files):,} files"
            self.say(f"Source {name}: {listed}, {size_of(sum(file.bytes for file in files))}.")
        return run


class _LaterStageOperator(_RunOperator):
    """:param frozen_run: The output of an earlier stage's task."""

    template_fields = (*JobOperator.template_fields, "frozen_run")

    def __init__(self, *, frozen_run: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.frozen_run = frozen_run
        earlier = getattr(frozen_run, "operator", None)
        self._earlier_stage = earlier.stage if isinstance(earlier, _RunOperator) else "extract"
        self._first: _FreezingOperator | None = (
            earlier if isinstance(earlier, _FreezingOperator) else getattr(earlier, "_first", None)
        )

    @property
    def has_form(self) -> bool:
        return bool(self._first and self._first.use_form)

    def frozen(self, context: Context) -> "Run":
        """A retry goes on with the frozen run. Whoever clears a task has mended something, and wants that built."""
        from graphbuilder_ops.jobs.building.run import Run

        file = Location(self.frozen_run)
        tried, was_cleared = file.parent / f"tried-{self.stage}", context["ti"].max_tries > (self.retries or 0)
        # If an earlier task was cleared too, this run is new, and has no mark.
        if self._first and was_cleared and (tried.exists() or not file.exists()):
            self.say("This task was cleared, so it reads the spec and the input again.")
            first = self._first.prepare_for_execution()
            first.render_template_fields(context)
            run = first.frozen(context)
            self.account.sources_of = run.dated_spec
            return run
        run = Run.load(self.frozen_run)
        tried.write(b"")
        self.account.inputs = [_between_stages(run, self._earlier_stage)]
        return run


class BuildOperator(_FreezingOperator):
    """All the stages in one task. Returns the snapshot's URI."""

    stage = "serialize"


class ExtractOperator(_FreezingOperator):
    """Returns the run's URI, as do the next four."""

    stage = "extract"


class TabulateOperator(_LaterStageOperator):
    stage = "tabulate"


class TransformOperator(_LaterStageOperator):
    stage = "transform"


class CompressOperator(_LaterStageOperator):
    stage = "compress"


class PartitionOperator(_LaterStageOperator):
    stage = "partition"


class SerializeOperator(_LaterStageOperator):
    """Checks the gates and publishes. Returns the snapshot's URI."""

    stage = "serialize"
