"""The build job: from a spec to a published snapshot and its exports."""

import os
from typing import Any

from graphbuilder_engine.choose import engine_kind, open_engine
from graphbuilder_ops.jobs.export import run_spec_exports
from graphbuilder_ops.jobs.networkx_source import with_networkx_sources
from graphbuilder_ops.jobs.pipeline import Pipeline
from graphbuilder_ops.jobs.run import Moment, Run
from graphbuilder_ops.spec.load import Overrides, SpecLike, load_spec
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.tuning.profile import with_profile


def build(
    spec: SpecLike | Any,
    engine: Any = "embedded",
    *,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
    as_of: Moment = None,
) -> Graph:
    """Build and publish a snapshot, write the spec's exports, and return the snapshot.

    `spec` is a YAML file, a dict of the same shape, or a networkx graph. `engine` is "embedded", "spark",
    "sc://host:port" or a SparkSession. `out` replaces the spec's, and `overrides` are as for `--set`.
    """
    checked = load_spec(with_networkx_sources(spec), overrides)
    run = Run.freeze(with_profile(checked, lambda: engine_kind(engine)), out, as_of)
    with open_engine(engine, run.spec.tasks.for_engine()) as running:
        graph = Pipeline(run, running).publish().graph
        run_spec_exports(run.spec, graph, running)
    return graph


def run_stage(run_uri: str, stage: str, engine: Any = "embedded") -> str:
    """One stage of a saved run, as a task of its own. Gives the run's URI, or after `serialize` the snapshot's."""
    run = Run.load(run_uri)
    with open_engine(engine, run.spec.tasks.for_engine()) as running:
        if stage == "serialize":
            return Pipeline(run, running).publish().graph.uri
        Pipeline(run, running).advance(stage)
    return run_uri
