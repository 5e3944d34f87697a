"""The report job: one HTML file, committed beside the graph or written where it is asked for."""

import hashlib
import os
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.jobs.analyses import AnyGraph
from graphbuilder_ops.jobs.results import checked_settings, run_job
from graphbuilder_ops.spec.refresh.report import Report
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import PAGE, Result

if TYPE_CHECKING:
    from graphbuilder_ops.analytics.base import Analysis, Computed


def report(
    graph: AnyGraph, out: str | os.PathLike[str] | None = None, engine: Any = "embedded", **settings: Any
) -> str:
    """Make the report, and give its path or URI. With `out`, it goes to that file and nothing is committed."""
    snapshot, checked = open_graph(graph), cast(Report, checked_settings("report", settings))
    if out is None:
        return str(commit_report(snapshot, checked, engine).page)
    file = Location(resolve(out))
    if not file.name.lower().endswith((".html", ".htm")):
        raise GraphBuilderError(f"{file} is no name for a page. Give a file, such as {file / PAGE}.")
    with lease(snapshot.root, snapshot.id):
        file.write(_render(snapshot, checked, engine))
    return file.uri


def commit_report(graph: Graph, settings: Report, engine: Any) -> Result:
    """It is a result without columns, so it is checked and collected like any other."""
    return run_job(graph, "report", settings, engine, own=_store).result


def _store(analysis: "Analysis", settings: Report) -> "Computed":
    from graphbuilder_ops.analytics.base import Computed

    page = _render(analysis.graph, settings, analysis.space.engine)
    (analysis.folder / PAGE).write(page, durable=True)
    file = DataFile(path=PAGE, rows=0, bytes=len(page), sha256=hashlib.sha256(page).hexdigest())
    return Computed(pa.schema([]), [file], {})


def _render(graph: Graph, settings: Report, engine: Any) -> bytes:
    from graphbuilder_ops.reports import Subject
    from graphbuilder_ops.reports.page import render

    with open_engine(engine) as running:
        return render(Subject(graph, running, settings)).encode()
