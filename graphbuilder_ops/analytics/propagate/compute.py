"""CoEM: the types of a few seed phrases spread to their contexts, and from those to other phrases."""

import math
from functools import partial
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed
from graphbuilder_ops.analytics.programs.inputs import column_input
from graphbuilder_ops.analytics.programs.layout import lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.steps import Finished, run
from graphbuilder_ops.analytics.propagate import Propagate
from graphbuilder_ops.analytics.propagate.words import word_vertices
from graphbuilder_ops.spec.documents import SeedType
from graphbuilder_ops.tables.arrays import numeric_names

TYPES = get_args(SeedType)
Evidence = tuple[float, float, float, float]


def start(vertex: Any, step: Any) -> bool:
    """What a phrase's first guess has above an even spread is known, and stays. The rest is open to its neighbours."""
    even = min(vertex.person, vertex.place, vertex.organisation, vertex.thing)
    vertex.is_phrase = not math.isnan(vertex.person + vertex.place + vertex.organisation + vertex.thing)
    if vertex.is_phrase:
        vertex.person, vertex.place = vertex.person - even, vertex.place - even
        vertex.organisation, vertex.thing = vertex.organisation - even, vertex.thing - even
    else:
        vertex.person = vertex.place = vertex.organisation = vertex.thing = 0.0
    known = vertex.person + vertex.place + vertex.organisation + vertex.thing
    if vertex.in_weight:
        vertex.openness = max(1 - known, 0.0) * (step.damping if vertex.is_phrase else 1.0) / vertex.in_weight
    return known > 0


def scatter(vertex: Any) -> Evidence:
    return (
        vertex.person + vertex.heard_person,
        vertex.place + vertex.heard_place,
        vertex.organisation + vertex.heard_organisation,
        vertex.thing + vertex.heard_thing,
    )


def gather(evidence: Evidence, count: float) -> Evidence:
    return evidence[0] * count, evidence[1] * count, evidence[2] * count, evidence[3] * count


def apply(vertex: Any, total: Evidence, step: Any) -> bool:
    """Evidence starts at nothing and only grows, so its sum shows any change."""
    before = vertex.heard_person + vertex.heard_place + vertex.heard_organisation + vertex.heard_thing
    if vertex.openness * (total[0] + total[1] + total[2] + total[3]) <= before * (1 + step.tolerance):
        return False
    vertex.heard_person, vertex.heard_place = vertex.openness * total[0], vertex.openness * total[1]
    vertex.heard_organisation, vertex.heard_thing = vertex.openness * total[2], vertex.openness * total[3]
    return True


COEM = Program(
    state={"is_phrase": bool, "openness": float} | {f"heard_{name}": float for name in TYPES},
    reads=[*TYPES, "in_weight"],
    parameters={"damping": 0.85, "tolerance": 1e-4},
    zero=(0.0,) * len(TYPES),
    direction="both",
    start=start,
    scatter=scatter,
    gather=gather,
    apply=apply,
)


def compute(job: AnalysisJob, settings: Propagate) -> Computed:
    graph, space = job.graph, job.space
    kinds = graph.manifest.vertex_types
    phrase_types = {name for name, kind in kinds.items() if set(TYPES) <= set(numeric_names(kind.properties))}
    if not phrase_types:
        raise GraphBuilderError(
            f"No vertex type has the numeric properties {', '.join(TYPES)}. Build the graph with --as noun-context."
        )
    layout = lay_out(job, settings, COEM, word_vertices(job, phrase_types) if settings.words else None)
    inputs = {name: column_input(graph, name, most=1) for name in TYPES}
    parameters = settings.model_dump(include=set(COEM.parameters))
    finished = run(job, settings, COEM, layout, inputs=inputs, parameters=parameters)
    is_phrase, row_blocks = finished.field("is_phrase"), spans(layout.cuts)
    mass = space.fold(row_blocks, lambda span: _evidence(finished, *span)[is_phrase(*span)].sum(axis=0))
    if not mass.any() and any(kinds[name].count for name in phrase_types):
        raise GraphBuilderError("No phrase is a seed. Give the source `seeds` that occur in the text, and build again.")

    def scores(start: int, stop: int) -> np.ndarray:
        """Each type counts equally in all, or the one with the most seeds would win wherever evidence is thin."""
        evidence = _evidence(finished, start, stop) / np.where(mass, mass, 1)
        with np.errstate(invalid="ignore"):
            return evidence / evidence.sum(axis=1, keepdims=True)

    def best(start: int, stop: int) -> np.ndarray:
        found = scores(start, stop)
        return np.where(np.isnan(found[:, 0]), len(TYPES), found.argmax(axis=1))

    def score(lane: int, start: int, stop: int) -> pa.Array:
        return pa.array(scores(start, stop)[:, lane], from_pandas=True)

    counts = space.fold(row_blocks, lambda span: np.bincount(best(*span)[is_phrase(*span)], minlength=len(TYPES) + 1))
    columns = {"label": Column(pa.string(), lambda start, stop: pa.array([*TYPES, None]).take(best(start, stop)))}
    columns |= {name: Column(pa.float64(), partial(score, lane)) for lane, name in enumerate(TYPES)}
    phrases = dict(zip([*TYPES, "unreached"], counts.tolist(), strict=True))
    return job.write(columns, finished.summary | {"phrases": phrases})


def _evidence(finished: Finished, start: int, stop: int) -> np.ndarray:
    vertices = finished.records(start, stop)
    return np.column_stack([vertices[name] + vertices[f"heard_{name}"] for name in TYPES])
