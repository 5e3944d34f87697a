"""The report job: one HTML file, committed beside the graph or written where it is asked for."""

import os
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.analytics.report import Report
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.jobs.results.analyse import run_analysis
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.store.graph import GraphLike, open_graph
from graphbuilder_ops.store.results import PAGE


def report(
    graph: GraphLike, out: str | os.PathLike[str] | None = None, engine: Any = "embedded", **settings: Any
) -> str:
    """Make the report, and give its path or URI. With `out`, it goes to that file and nothing is committed."""
    snapshot, checked = open_graph(graph), validated(Report, settings, "report")
    if out is None:
        return str(run_analysis(snapshot, "report", checked, engine).result.page)
    file = Location(resolve(out))
    if not file.name.lower().endswith((".html", ".htm")):
        raise GraphBuilderError(f"{file} is no name for a page. Give a file, such as {file / PAGE}.")
    with open_job(snapshot, engine) as job, job.step("report"):
        file.write(checked.render(snapshot, job.engine))
    return file.uri
