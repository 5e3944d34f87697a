"""Running one of a spec's `refresh` jobs."""

import pkgutil
from typing import Any

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.errors import suggest
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.store.graph import Graph

# Each is called with (graph, its settings, engine), commits its result and gives the result's URI.
JOBS: dict[str, str] = {}


def run_refresh(spec: Spec, job: str, graph: Graph, engine: Any = "embedded") -> str:
    jobs = spec.refresh.jobs()
    if job not in jobs:
        raise spec.error(("refresh",), f"there is no job {job!r}. {suggest(job, jobs)}")
    with open_engine(engine) as running:
        return pkgutil.resolve_name(JOBS[job])(graph, jobs[job], running)
