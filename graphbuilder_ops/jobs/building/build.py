"""The build job: from a spec to a published snapshot and its exports."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from graphbuilder_engine.choose import engine_kind
from graphbuilder_ops.jobs.building.pipeline import Pipeline
from graphbuilder_ops.jobs.building.run import Moment, Run
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.sources.networkx_graphs import with_networkx_sources
from graphbuilder_ops.spec.load import Overrides, SpecLike, load_spec
from graphbuilder_ops.store.commit import Committed
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.tuning.profile import with_profile

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.handoff.export import Exported


def build(
    spec: SpecLike | Any,
    engine: Any = "embedded",
    *,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
    as_of: Moment = None,
) -> Graph:
    """Build and publish a snapshot, write the spec's exports, and return the snapshot.

    `spec` is a YAML file, a dict of the same shape, a networkx graph, or a frame of edges. `engine` is "embedded",
    "spark", "sc://host:port" or a SparkSession. `out` replaces the spec's, and `overrides` are as for `--set`.
    """
    if hasattr(type(spec), "__arrow_c_stream__") or hasattr(type(spec), "mapInArrow"):
        spec = {"as": "edges", "sources": {"input": {"frame": spec}}}
    run = Run.freeze(
        with_profile(load_spec(with_networkx_sources(spec), overrides), lambda: engine_kind(engine)), out, as_of
    )
    return run_build(run, engine)


def run_build(run: Run, engine: Any, on_done: Callable[["Committed | Exported"], None] = lambda outcome: None) -> Graph:
    """`on_done` hears of the snapshot, and then of each export."""
    with open_job(run.root, engine, run.spec.tasks) as job:
        on_done(committed := Pipeline(run, job).publish())
        if run.spec.export:
            from graphbuilder_ops.jobs.handoff.export import run_spec_exports

            for exported in run_spec_exports(run.spec, committed.graph, job.engine):
                on_done(exported)
    return committed.graph


def run_stage(run_uri: str, stage: str, engine: Any = "embedded") -> str:
    """One stage of a saved run, as a task of its own. Gives the run's URI, or after `serialize` the snapshot's."""
    run = Run.load(run_uri)
    with open_job(run.root, engine, run.spec.tasks) as job:
        if stage == "serialize":
            return Pipeline(run, job).publish().graph.uri
        Pipeline(run, job).advance(stage)
    return run_uri
