"""Builds that are thrown away: on a sample for `check`, and as the trials of `tune`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from graphbuilder_engine.version import digest
from graphbuilder_ops.jobs.building.pipeline import Pipeline
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.spec.model import ALL_ROWS
from graphbuilder_ops.store.manifest import Record


class TrialFacts(Record):
    digest: str
    """Of the graph, to tell whether a setting changed it."""
    shuffle: dict[str, int]


def on_sample(run: Run, rows: dict[str, int]) -> Run:
    """The run on about so many rows of each source. Its edges name vertices beyond that, which must not fail it."""
    spec = run.spec.model_copy(deep=True)
    spec.gates.max_created, spec.gates.max_rejected = 1, ALL_ROWS
    for degrees in (degrees for by_end in spec.gates.degrees.values() for degrees in by_end.values()):
        degrees.min = 0
    for policies in (spec.transform, *(mapping for mappings in spec.edges.values() for mapping in mappings)):
        if policies.dangling == "fail":
            policies.dangling = "drop"
    for name, source in spec.used_sources().items():
        if source.query:
            source.query = f"SELECT * FROM ({source.query.strip().rstrip(';')}\n) AS sample LIMIT {rows[name]}"
            source.range_column = None
    return replace(run, spec=spec, sample=rows)


def build_trial(run_uri: str, engine: Any, rows: int | None, spark: Mapping[str, str]) -> str:
    """In the trial's process. Gives the URI of its facts."""
    run = Run.load(run_uri)
    run = on_sample(run, dict.fromkeys(run.spec.used_sources(), rows)) if rows else run
    with open_job(
        run.root, engine, run.spec.tasks.model_copy(update={"spark": {**run.spec.tasks.spark, **spark}})
    ) as job:
        summary = Pipeline(run, job).publish().graph.manifest.model_dump_json(include={"statistics", "partition"})
    facts = run.root / "facts.json"
    facts.write(TrialFacts(digest=digest(summary), shuffle=job.engine.shuffle_totals()).model_dump_json().encode())
    return facts.uri
