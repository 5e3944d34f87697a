"""The operators that hand a snapshot on: as files, or into a database."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from graphbuilder_airflow.account import Place
from graphbuilder_airflow.assets import graph_root
from graphbuilder_airflow.base import JobOperator
from graphbuilder_airflow.connections import connection_variables, environment
from graphbuilder_airflow.operators.refreshing import await_results, read_places
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.jobs.nightly.plan import result_names

if TYPE_CHECKING:
    from graphbuilder_ops.store.graph import Graph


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
        from graphbuilder_ops.store.graph import open_graph
        from graphbuilder_ops.store.log import CollectedError

        graphs = []
        for uri in _announced(context, resolve(self.graph)):
            try:
                graphs.append(open_graph(uri))
            except CollectedError as error:  # the retain DAG got there first; the later snapshots must not wait for it
                self.log.warning("%s", error)
        graphs = graphs or [open_graph(self.graph)]
        await_results(graphs[-1], result_names(self.options or {}))
        return [self._export(graph) for graph in graphs]

    def _export(self, graph: "Graph") -> str:
        from graphbuilder_ops.cli.text import export_report
        from graphbuilder_ops.jobs.handoff.export import Exported
        from graphbuilder_ops.jobs.handoff.records import ExportRecord
        from graphbuilder_ops.jobs.orders import Order

        self.say(f"Exporting {graph.uri} as {self.to}.")
        settings = {"out": self.out and resolve(self.out), "options": self.options or {}}
        self.account.inputs += read_places(graph, result_names(self.options or {}))
        order = Order(job="export", name=self.to, subject=graph.uri, settings=settings)
        folder = self.carry_out(order, graph.root, graph.tasks.spark)
        if record := ExportRecord.read(Location(folder)):
            self.say(export_report(Exported(folder, record.usage, record.notes)))
            self.account.outputs.append(Place(folder, graph.id, bytes=record.size))
            self.account.counts = {"snapshot": graph.id, "files": len(record.files), "bytes": record.size or 0}
        return folder


class LoadOperator(JobOperator):
    """Makes a Ladybug database or a running Neo4j hold a snapshot, and returns the snapshot's URI.

    :param graph: GRAPH@ID, or GRAPH for its latest.
    :param settings: As in a spec's `load`: `into` or `connection`, `results`, ...
    """

    template_fields = (*JobOperator.template_fields, "graph", "settings")
    always_retries = True  # its input is a published snapshot, and a database may be locked or restarting

    def __init__(self, *, graph: Any, settings: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph = graph
        self.settings = settings

    def work(self, context: Context) -> str:
        from graphbuilder_ops.cli.text import counts_of
        from graphbuilder_ops.jobs.handoff.load import target_of
        from graphbuilder_ops.jobs.orders import Order
        from graphbuilder_ops.spec.load import validated
        from graphbuilder_ops.spec.loading import Load
        from graphbuilder_ops.store.graph import open_graph

        graph, load = open_graph(self.graph), validated(Load, self.settings, "load")
        await_results(graph, load.results or [])
        self.account.inputs = read_places(graph, load.results or [])
        with environment(connection_variables([load.connection] if load.connection else [])):
            self.say(f"Loading {graph.uri} into {(target := target_of(load))}.")
            order = Order(job="load", name="", subject=graph.uri, settings=dict(self.settings))
            uri = self.carry_out(order, graph.root, graph.tasks.spark)
        self.say(f"{target} holds {uri}: {counts_of(graph.manifest)}.")
        counts = graph.manifest.statistics
        self.account.outputs = [Place(target, graph.id)]
        self.account.counts = {"snapshot": graph.id, "vertices": counts.vertices, "edges": counts.edges}
        return uri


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
