"""Running an analysis of a snapshot, and committing its result."""

import os
import pkgutil
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import ValidationError

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import unique_name
from graphbuilder_engine.version import code_version
from graphbuilder_ops.spec.load import explain
from graphbuilder_ops.spec.model import Origin
from graphbuilder_ops.spec.refresh import Refresh
from graphbuilder_ops.spec.refresh.base import RefreshJob
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.leases import WORK, lease
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import ResultManifest
from graphbuilder_ops.store.results import Result

if TYPE_CHECKING:
    from graphbuilder_ops.analytics.base import Computed

_CHANGES_NO_RESULT = {"schedule", "name", "scratch", "memory", "checkpoint_seconds"}


class Refreshed(NamedTuple):
    result: Result
    is_new: bool
    """False if the snapshot already had a result from these settings and this code."""


def checked_settings(job: str, settings: Mapping[str, Any], model: type[RefreshJob] | None = None) -> RefreshJob:
    """Settings from a call or a command line, where None stands for the default. `model` is for a job of no spec."""
    given = {key: os.fspath(it) if isinstance(it, os.PathLike) else it for key, it in settings.items()}
    try:
        return model.model_validate(given) if model else Refresh.model_validate({job: given}).jobs()[job]
    except ValidationError as error:
        raise GraphBuilderError(explain(error, Origin(file="settings"))) from None


def run_job(
    graph: Graph, job: str, settings: RefreshJob, engine: Any, own: "Callable[..., Computed] | None" = None
) -> Refreshed:
    """Compute and commit a result, unless the snapshot has it already.

    The `compute` of the job's module in `analytics` gets an Analysis and the settings, and gives what it Computed.
    `own` takes its place for users' code, which always runs, since it may have changed.
    """
    with lease(graph.root, graph.id):
        return _run_job(graph, job, settings, engine, own)


def _run_job(
    graph: Graph, job: str, settings: RefreshJob, engine: Any, own: "Callable[..., Computed] | None"
) -> Refreshed:
    from graphbuilder_ops.analytics.base import Analysis
    from linalg_ops import Workspace

    started, name = time.perf_counter(), settings.name or job
    recorded, previous = settings.model_dump(mode="json", exclude=_CHANGES_NO_RESULT), graph.find_result(name)
    if previous and previous.manifest.job != job:
        raise GraphBuilderError(f"The result {name!r} comes from {previous.manifest.job}. Choose another name.")
    if used := {it: found.id for it in settings.reads() if (found := graph.find_result(it))}:
        recorded["inputs"] = used
    identity = {"snapshot": graph.id, "code_version": code_version(), "settings": recorded}
    if previous and not own and previous.manifest.model_dump(include=set(identity)) == identity:
        return Refreshed(previous, is_new=False)
    path = f"results/{name}/{unique_name()}"
    folder = graph.root / path
    try:
        with open_engine(engine) as running:
            # One machine has no use for S3 as its scratch; anything else needs a place that all workers see.
            private = isinstance(running, EmbeddedEngine) and not graph.root.is_local
            scratch = settings.scratch or (None if private else (graph.root / WORK).uri)
            with Workspace(running, scratch, memory=settings.memory) as space:
                compute = own or pkgutil.resolve_name(f"graphbuilder_ops.analytics.{job}:compute")
                computed = compute(Analysis(graph, space, folder, previous), settings)
        for leftover in set(folder.files()) - {folder / file.path for file in computed.files}:  # of retried tasks
            leftover.delete()
    except BaseException:
        folder.delete()
        raise
    fields = identity | computed._asdict() | {"name": name, "job": job, "seconds": time.perf_counter() - started}
    log = Log(graph.root)
    committed = log.publish_result(path, ResultManifest.model_validate(fields), graph.manifest.as_of)
    return Refreshed(Result.at(log, committed), is_new=True)
