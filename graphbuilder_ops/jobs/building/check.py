"""The check job: a trial build of a sample, in a temporary folder."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.compute as pc

from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.building.pipeline import Pipeline
from graphbuilder_ops.jobs.building.run import Moment, Run
from graphbuilder_ops.jobs.building.sample import on_sample
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.jobs.nightly.names import require_known_names
from graphbuilder_ops.sources.opening import vertex_sources
from graphbuilder_ops.spec.model import Spec, is_too_many
from graphbuilder_ops.spec.partition import Partition
from graphbuilder_ops.stages.transform.reroute import DANGLING
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.manifest import Manifest, StageReport

EDGE_ROWS = 10_000
VERTEX_ROWS = 500_000  # more, since an endpoint or a lookup can match only what was read
_EXAMPLES = 3


@dataclass
class Checked:
    manifest: Manifest
    vertices: dict[str, list[dict[str, Any]]]
    """A few of each type."""
    edges: dict[str, list[dict[str, Any]]]
    rejected: dict[str, list[dict[str, Any]]]
    """A few for each reason."""
    would_fail: str | None
    """Why a build would."""
    vertices_sampled: bool

    @property
    def unmatched(self) -> int:
        return sum(report.rejected[DANGLING] for report in self.manifest.stages.values())


def check(spec: Spec, engine: Any = "embedded", as_of: Moment = None) -> Checked:
    """Endpoints that match nothing are set aside instead of created, so that they can be shown."""
    matched = vertex_sources(spec) | {lookup.from_ for source in spec.sources.values() for lookup in source.lookup}
    sample = {name: VERTEX_ROWS if name in matched else EDGE_ROWS for name in spec.used_sources()}
    with tempfile.TemporaryDirectory(prefix="graphbuilder-") as folder:
        run = replace(on_sample(Run.freeze(spec, None if spec.out else folder, as_of), sample), root=Location(folder))
        run.spec.partition, run.spec.transform.dangling = Partition(parts=1, method="random"), "drop"
        run.spec.transform.subgraph.min_degree, run.spec.transform.subgraph.max_degree = 0, None
        for mapping in (mapping for mappings in run.spec.edges.values() for mapping in mappings):
            mapping.dangling = None
        with open_job(run.root, engine, spec.tasks) as job:
            return _examined(Pipeline(run, job).publish().graph, spec)


def _examined(graph: Graph, spec: Spec) -> Checked:
    require_known_names(spec, graph.manifest)
    manifest, vertices = graph.manifest, graph.vertices()
    edges = {}
    for type in manifest.edge_types:
        edges[type] = graph.edges(type).drop_columns(["type", "partition"]).slice(0, _EXAMPLES).to_pylist()
        for edge in edges[type]:
            edge |= {
                end: f"{vertices['type'][edge[end]]} {vertices['key'][edge[end]].as_py()!r}" for end in ("src", "dst")
            }
    rejects, rejected = graph.rejected(), defaultdict(list)
    for reason in rejects["reason"].unique().to_pylist():
        rejected[reason] = rejects.filter(pc.field("reason") == reason).slice(0, _EXAMPLES).to_pylist()
    extract = manifest.stages["extract"]
    return Checked(
        manifest=manifest,
        vertices={
            type: graph.vertices(type).drop_columns(["id", "uid", "type"]).slice(0, _EXAMPLES).to_pylist()
            for type in manifest.vertex_types
        },
        edges=edges,
        rejected=rejected,
        vertices_sampled=bool(vertex_sources(spec) & set(extract.notes.sampled_sources)),
        would_fail=_failure(extract, spec),
    )


def _failure(extract: StageReport, spec: Spec) -> str | None:
    notes = extract.notes
    if is_too_many(notes.unreadable_rows, extract.rows_in, spec.gates.max_rejected):
        return "A build would fail on the unreadable rows. Mend them, or set gates.max_rejected."
    for name in notes.refused_inputs:
        if not notes.accepted_rows.get(name) and name not in notes.sampled_sources:
            return f"A build would fail, as every row of the source {name} is rejected. Check its keys."
    return None
