"""Running an analysis of a snapshot, and committing its result."""

import functools
import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import DamagedFileError, Location, resolve
from graphbuilder_engine.version import code_digest, digest
from graphbuilder_ops.analytics.base import Analysis
from graphbuilder_ops.jobs.lifecycle import Job, open_job
from graphbuilder_ops.registry import ANALYSES
from graphbuilder_ops.spec.base import call_settings
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.refresh import refresh_model
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.store.commit import commit_result
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.leases import WORK
from graphbuilder_ops.store.manifest import ResultManifest
from graphbuilder_ops.store.results import Result

_CHANGES_NO_RESULT = {"schedule", "name", "scratch", "memory", "checkpoint_seconds"}


class Refreshed(NamedTuple):
    result: Result
    is_new: bool
    """False if the snapshot already had a result from these settings and this code."""


def analyse(graph: GraphLike, kind: str, settings: Mapping[str, Any], engine: Any = "embedded") -> Refreshed:
    """With settings from a call or a command line, where None stands for the default."""
    analysis = getattr(validated(refresh_model((kind,)), {kind: dict(settings)}, "settings"), kind)
    return run_analysis(open_graph(graph), kind, analysis, engine)


def run_refresh(spec: Spec, kind: str, graph: Graph, engine: Any = "embedded") -> str:
    """Run an entry of the spec's `refresh` section, and give its result's URI."""
    if not isinstance(analysis := spec.refresh.get(kind), Analysis):
        raise spec.error(("refresh",), f"there is no job {kind!r}. {suggest(kind, spec.refresh)}")
    scratch = analysis.scratch and resolve(analysis.scratch, spec.origin.folder)
    return run_analysis(graph, kind, analysis.model_copy(update={"scratch": scratch}), engine, spec.tasks).result.uri


def run_analysis(graph: Graph, kind: str, analysis: Analysis, engine: Any, tasks: Tasks | None = None) -> Refreshed:
    """Compute and commit a result, unless the snapshot has it already."""
    with open_job(graph, engine, tasks) as job:
        started, name = time.perf_counter(), analysis.name or kind
        recorded, previous = (
            analysis.model_dump(mode="json", exclude=_CHANGES_NO_RESULT),
            _whole_result(job, graph, name),
        )
        if previous and previous.manifest.job != kind:
            raise GraphBuilderError(f"The result {name!r} comes from {previous.manifest.job}. Choose another name.")
        if inputs := {other: found.id for other in analysis.inputs(graph) if (found := graph.find_result(other))}:
            recorded["inputs"] = inputs
        identity = {"snapshot": graph.id, "code_version": code_digest(type(analysis).__module__), "settings": recorded}
        if previous and not analysis.always_runs and previous.manifest.model_dump(include=set(identity)) == identity:
            return Refreshed(previous, is_new=False)
        checkpoints = graph.root / WORK / f"checkpoint-{digest([graph.folder.name, name, identity, job.tasks.size])}"

        def compute(folder: Location) -> ResultManifest:
            from graphbuilder_ops.analytics.job import AnalysisJob, Computed

            with job.step(kind), job.workspace(analysis.scratch, analysis.memory) as space:
                computed = analysis.compute(AnalysisJob(graph, analysis, space, folder, previous, checkpoints))
            if not isinstance(computed, Computed):
                raise GraphBuilderError(
                    f"The analysis {kind} gave no result. End its `compute` with `return job.write(...)`."
                )
            own = {"name": name, "job": kind, "seconds": time.perf_counter() - started}
            return ResultManifest.model_validate(identity | computed._asdict() | own)

        if analysis.is_trial:  # it writes no files, and has only a summary
            result = Result(graph.root, 0, checkpoints, compute(checkpoints))
        else:
            result = commit_result(graph, name, compute)
        checkpoints.delete()
        return Refreshed(result, is_new=True)


def _whole_result(job: Job, graph: Graph, name: str) -> Result | None:
    """A damaged result counts as none, so that it is computed again."""
    try:
        result = graph.find_result(name)
    except DamagedFileError:
        return None
    return result if result and not job.damaged(result.folder, result.manifest.all_files()) else None


@functools.cache
def python_call(kind: str) -> Callable[..., Result]:
    """`graphbuilder_ops.KIND(graph, ...)`, with the analysis's settings as its parameters."""
    model, parameter = ANALYSES.load(kind), inspect.Parameter
    first = [parameter("graph", parameter.POSITIONAL_OR_KEYWORD, annotation=GraphLike)]
    others = [parameter("engine", parameter.POSITIONAL_OR_KEYWORD, default="embedded")]
    for name, field in call_settings(model).items():
        default = parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
        place, passed = (
            (first, parameter.POSITIONAL_OR_KEYWORD) if name == model.positional else (others, parameter.KEYWORD_ONLY)
        )
        place.append(parameter(name, passed, default=default, annotation=field.annotation))
    signature = inspect.Signature([*first, *others], return_annotation=Result)

    def call(*arguments: Any, **settings: Any) -> Result:
        # The model, and not Python, refuses an unknown or missing setting, so that the error names the remedy.
        known = {name: settings.pop(name) for name in signature.parameters if name in settings}
        given = signature.bind_partial(*arguments, **known).arguments
        if "graph" not in given:
            raise TypeError(f"{kind}() needs a graph")
        graph, engine = given.pop("graph"), given.pop("engine", "embedded")
        return analyse(graph, kind, given | settings, engine).result

    lines = (f"{name}: {field.description}" for name, field in call_settings(model).items())
    call.__module__, call.__name__, call.__qualname__ = "graphbuilder_ops", kind, kind
    call.__doc__, call.__signature__ = "\n".join([model.__doc__ or "", "", *lines]), signature  # type: ignore[attr-defined]
    return call
