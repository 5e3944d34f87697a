"""The report as an analysis: a result without columns, which is checked and collected like any other."""

import hashlib
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa

from graphbuilder_engine.base import Engine
from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.reports.subject import Subject
from graphbuilder_ops.spec.base import Names, Option
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import DataFile
from graphbuilder_ops.store.results import PAGE

if TYPE_CHECKING:
    from graphbuilder_ops.analytics.job import AnalysisJob, Computed


class Report(Analysis):
    """Describe a snapshot and its results in one HTML file. `edges` and `weight` choose the hubs' neighbours."""

    without: Annotated[Names | None, Option(metavar="PANEL")] = None
    """Panels to leave out."""

    reads_all = always_runs = True

    def render(self, graph: Graph, engine: Engine) -> bytes:
        from graphbuilder_ops.reports.page import render

        return render(Subject(graph, engine, self), self.without or []).encode()

    def compute(self, job: "AnalysisJob") -> "Computed":
        from graphbuilder_ops.analytics.job import Computed

        (job.folder / PAGE).write(page := self.render(job.graph, job.space.engine), durable=True)
        file = DataFile(path=PAGE, rows=0, bytes=len(page), sha256=hashlib.sha256(page).hexdigest())
        return Computed(pa.schema([]), [file], {})
