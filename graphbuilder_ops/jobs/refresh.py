"""Running one of a spec's `refresh` jobs."""

from typing import Any

from graphbuilder_engine.errors import suggest
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.jobs.report import commit_report
from graphbuilder_ops.jobs.results import run_job
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.refresh.report import Report
from graphbuilder_ops.store.graph import Graph


def run_refresh(spec: Spec, job: str, graph: Graph, engine: Any = "embedded") -> str:
    """Commit the job's result, and give its URI."""
    jobs = spec.refresh.jobs()
    if job not in jobs:
        raise spec.error(("refresh",), f"there is no job {job!r}. {suggest(job, jobs)}")
    scratch = jobs[job].scratch
    settings = jobs[job].model_copy(update={"scratch": scratch and resolve(scratch, spec.origin.folder)})
    if isinstance(settings, Report):
        return commit_report(graph, settings, engine).uri
    return run_job(graph, job, settings, engine).result.uri
