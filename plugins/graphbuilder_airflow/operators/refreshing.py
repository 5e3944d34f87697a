"""The operator that computes a result."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from graphbuilder_airflow.account import Place
from graphbuilder_airflow.base import JobOperator
from graphbuilder_airflow.bundles import load_deployed
from graphbuilder_ops.jobs.nightly.plan import plan
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.spec.load import SpecLike

if TYPE_CHECKING:
    from graphbuilder_ops.store.graph import Graph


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

        spec = load_deployed(self.spec, out=self.graph)
        graph, name = open_graph(self.graph or spec.graph_uri()), self.job
        for step in plan(spec):
            if step.makes and step.kind == self.job:
                await_results(graph, [] if spec.refresh[self.job].reads_all else step.reads)
                name, self.account.inputs = step.makes, read_places(graph, step.reads)
        self.say(f"Running {self.job} on {graph.uri}.")
        earlier = graph.results().get(name)
        settings = {"spec": spec.as_json(), "origin": spec.origin.model_dump()}
        order = Order(job="refresh", name=self.job, subject=graph.uri, settings=settings)
        uri = self.carry_out(order, graph.root, spec.tasks.spark)
        result = graph.require_result(name)
        was_there = earlier and earlier.uri == uri
        self.say(f"The result {name} is up to date in {uri}." if was_there else f"Wrote the result {name} to {uri}.")
        self.say(ANALYSES.load(self.job).describe(result))
        rows, size = (sum(getattr(file, what) for file in result.manifest.files) for what in ("rows", "bytes"))
        self.account.outputs = [Place(result.folder.parent.uri, graph.id, rows, size)]
        self.account.counts = {"snapshot": graph.id, "rows_out": rows, "bytes": size}
        return uri


def await_results(graph: "Graph", names: list[str]) -> None:
    for name in (name for name in names if not graph.find_result(name)):
        raise AirflowSkipException(f"{graph.root} has no result {name!r} yet. This runs again once it is computed.")


def read_places(graph: "Graph", names: list[str]) -> list[Place]:
    """The snapshot, and those of these results that it has."""
    results = [result for name, result in graph.results().items() if name in names]
    return [Place(graph.root.uri, graph.id), *(Place(result.folder.parent.uri, result.snapshot) for result in results)]
