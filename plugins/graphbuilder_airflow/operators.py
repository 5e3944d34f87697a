"""Operators. They pass only URIs to each other, and import their jobs when they run."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import Asset, BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from graphbuilder_airflow.assets import graph_root
from graphbuilder_airflow.base import JobOperator
from graphbuilder_airflow.connections import aws_variables, connection_variables, database_variables, environment
from graphbuilder_airflow.form import form_overrides
from graphbuilder_airflow.links import SnapshotsLink
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.jobs.nightly.plan import plan, result_names
from graphbuilder_ops.spec.load import SpecLike, load_spec

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.building.run import Run
    from graphbuilder_ops.store.graph import Graph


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
        with environment(database_variables(run.spec)):
            uri = self.carry_out(
                Order(job="stage", name=self.stage, subject=run.file.uri), run.root, run.spec.tasks.spark
            )
        if self.stage == "serialize":
            self._announce(context, run, uri)
        return uri

    def _announce(self, context: Context, run: "Run", uri: str) -> None:
        from graphbuilder_ops.store.graph import open_graph

        graph = open_graph(uri)
        counts = graph.manifest.statistics
        self.log.info("%s has %s vertices and %s edges.", uri, f"{counts.vertices:,}", f"{counts.edges:,}")
        # By date, and not by who committed: a retry must still announce what its first attempt published.
        if self.skip_unchanged and graph.manifest.as_of != run.as_of:
            raise AirflowSkipException(f"Nothing has changed since {uri}.")
        for asset in self.outlets:
            if isinstance(asset, Asset):
                context["outlet_events"][asset].extra = {"snapshot": graph.id, "uri": uri}


class _FreezingOperator(_RunOperator):
    """Starts a run: fixes its spec, its files and its date, so that all its stages see the same.

    :param spec: A spec's path, or a dict of the same shape.
    :param out: Replaces the spec's.
    :param overrides: As for `--set`, and as unlimited: never fill them from what a user types.
    :param use_form: Also apply the run's params, as `trigger_form` defines them.
    """

    template_fields = (*JobOperator.template_fields, "spec", "out", "overrides")

    def __init__(
        self,
        *,
        spec: SpecLike,
        out: str | None = None,
        overrides: Sequence[str] = (),
        use_form: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.out = out
        self.overrides = overrides
        self.use_form = use_form

    def frozen(self, context: Context) -> "Run":
        from graphbuilder_ops.jobs.building.run import Run
        from graphbuilder_ops.tuning.profile import with_profile

        try:
            typed = form_overrides(context["params"]) if self.use_form else []
            spec = load_spec(load_spec(self.spec, self.overrides), typed)
        except GraphBuilderError as error:
            raise AirflowFailException(str(error)) from None
        run = Run.freeze(with_profile(spec, self.engine_kind, self.spark_conf or ()), self.out, run_time(context))
        run.save()
        return run


class _LaterStageOperator(_RunOperator):
    """:param frozen_run: The output of an earlier stage's task."""

    template_fields = (*JobOperator.template_fields, "frozen_run")

    def __init__(self, *, frozen_run: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.frozen_run = frozen_run

    def frozen(self, context: Context) -> "Run":
        from graphbuilder_ops.jobs.building.run import Run

        return Run.load(self.frozen_run)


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


class ExportOperator(JobOperator):
    """Writes snapshots to OUT/SNAPSHOT/FORMAT, and returns these folders.

    :param graph: GRAPH@ID; or GRAPH, for the snapshots that triggered this run, or else its latest.
    :param out: By default the graph's `exports` folder.
    :param options: The format's own.
    """

    template_fields = (*JobOperator.template_fields, "graph", "to", "out", "options")

    def __init__(
        self, *, graph: Any, to: str, out: str | None = None, options: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.graph = graph
        self.to = to
        self.out = out
        self.options = options

    def work(self, context: Context) -> list[str]:
        from graphbuilder_ops.jobs.orders import Order
        from graphbuilder_ops.store.graph import open_graph
        from graphbuilder_ops.store.log import CollectedError

        settings = {"out": self.out and resolve(self.out), "options": self.options or {}}
        graphs = []
        for uri in _announced(context, resolve(self.graph)):
            try:
                graphs.append(open_graph(uri))
            except CollectedError as error:  # the retain DAG got there first; the later snapshots must not wait for it
                self.log.warning("%s", error)
        graphs = graphs or [open_graph(self.graph)]
        _await_results(graphs[-1], result_names(self.options or {}))
        return [
            self.carry_out(
                Order(job="export", name=self.to, subject=graph.uri, settings=settings), graph.root, graph.tasks.spark
            )
            for graph in graphs
        ]


class RefreshOperator(JobOperator):
    """Runs a job of the spec's `refresh` section, and returns its result's URI.

    :param graph: By default the latest snapshot in the spec's `out`.
    """

    template_fields = (*JobOperator.template_fields, "spec", "job", "graph")

    def __init__(self, *, spec: SpecLike, job: str, graph: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self.job = job
        self.graph = graph

    def work(self, context: Context) -> str:
        from graphbuilder_ops.jobs.orders import Order
        from graphbuilder_ops.store.graph import open_graph

        spec = load_spec(self.spec)
        graph = open_graph(self.graph or spec.graph_uri())
        for step in (step for step in plan(spec) if step.makes and step.kind == self.job):
            _await_results(graph, [] if spec.refresh[self.job].reads_all else step.reads)
        settings = {"spec": spec.as_json(), "origin": spec.origin.model_dump()}
        return self.carry_out(
            Order(job="refresh", name=self.job, subject=graph.uri, settings=settings), graph.root, spec.tasks.spark
        )


class LoadOperator(JobOperator):
    """Makes a Ladybug database or a running Neo4j hold a snapshot, and returns the snapshot's URI.

    :param graph: GRAPH@ID, or GRAPH for its latest.
    :param settings: As in a spec's `load`: `into` or `connection`, `results`, ...
    """

    template_fields = (*JobOperator.template_fields, "graph", "settings")

    def __init__(self, *, graph: Any, settings: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph = graph
        self.settings = settings

    def work(self, context: Context) -> str:
        from graphbuilder_ops.jobs.orders import Order
        from graphbuilder_ops.store.graph import open_graph

        graph, connection = open_graph(self.graph), self.settings.get("connection")
        _await_results(graph, result_names(self.settings))
        with environment(connection_variables([connection] if connection else [])):
            return self.carry_out(
                Order(job="load", name="", subject=graph.uri, settings=dict(self.settings)),
                graph.root,
                graph.tasks.spark,
            )


class RetainOperator(JobOperator):
    """Runs `gc` on a graph, in the task's own process, and returns the folders that it removed.

    :param settings: As in a spec's `retain`: `keep`, `days` and `grace_hours`.
    """

    template_fields = (*JobOperator.template_fields, "graph", "settings")

    def __init__(self, *, graph: Any, settings: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph = graph
        self.settings = settings

    def work(self, context: Context) -> list[str]:
        from graphbuilder_ops.jobs.maintenance.gc import gc
        from graphbuilder_ops.spec.load import validated
        from graphbuilder_ops.spec.retention import Retain

        removed = gc(self.graph, **validated(Retain, self.settings, "retain").model_dump(exclude={"schedule"})).removed
        for item in removed:
            self.log.info("Removed: %s, from %s.", item.what, item.folder)
        return [item.folder for item in removed]


def _await_results(graph: "Graph", names: list[str]) -> None:
    for name in (name for name in names if not graph.find_result(name)):
        raise AirflowSkipException(f"{graph.root} has no result {name!r} yet. This runs again once it is computed.")


class MarkerSensor(BaseSensorOperator):
    """Waits until each source with a `wait_for` has its marker, for the run's date. It holds no slot meanwhile."""

    template_fields = ("spec", "aws_conn_id")
    operator_extra_links = (SnapshotsLink(),)

    def __init__(
        self, *, spec: SpecLike, aws_conn_id: str | None = None, mode: str = "reschedule", **kwargs: Any
    ) -> None:
        super().__init__(mode=mode, **kwargs)
        self.spec = spec
        self.aws_conn_id = aws_conn_id

    def poke(self, context: Context) -> bool:
        from graphbuilder_ops.sources.arrival import awaited, on_date

        with environment(aws_variables(self.aws_conn_id)):
            missing = awaited(on_date(load_spec(self.spec), run_time(context)))
        for source, place in missing.items():
            self.log.info("Source %s waits for %s.", source, place)
        return not missing


def run_time(context: Context) -> datetime:
    return (context.get("logical_date") or context["dag_run"].run_after).astimezone(UTC)


def _announced(context: Context, root: str) -> list[str]:
    """Anyone who may post an Asset event chooses its text, so only a snapshot's number is taken from it."""
    numbers = {
        event.extra.get("snapshot")
        for events in context["triggering_asset_events"].values()
        for event in events
        if graph_root(event.asset.uri) == root
        if isinstance(event.extra.get("snapshot"), int)
    }
    return [f"{root}@{number}" for number in sorted(numbers)]
