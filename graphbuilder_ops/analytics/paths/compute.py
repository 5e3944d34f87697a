"""The lengths of shortest paths from the nearest source."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed
from graphbuilder_ops.analytics.paths import Paths
from graphbuilder_ops.analytics.programs.inputs import source_input
from graphbuilder_ops.analytics.programs.layout import can_be_whole, lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.steps import Progress, run
from graphbuilder_ops.spec.refresh import UNWEIGHTED

_LONGEST = float(np.finfo(np.float64).max)
_PATIENCE, _LEAST_PACE = 8, 0.005  # steps, and the share of the vertices that a mean step must reach


def start(vertex: Any, step: Any) -> bool:
    vertex.distance = 0.0 if vertex.source else math.inf
    return vertex.source


def scatter(vertex: Any) -> float:
    return vertex.distance


def gather(distance: float, weight: float) -> float:
    return min(distance + weight, _LONGEST)  # infinity means that there is no path


def apply(vertex: Any, total: float, step: Any) -> bool:
    shorter = total < vertex.distance
    vertex.distance = min(total, vertex.distance)
    return shorter


def _crawls(vertices: int, progress: Progress) -> bool:
    """As on roads that the cut has scattered: each step goes a few edges further, and one task would be far quicker."""
    return progress.steps >= _PATIENCE and progress.updates < _LEAST_PACE * progress.steps * vertices


def compute(job: AnalysisJob, settings: Paths) -> Computed:
    program = Program(
        state={"distance": float},
        reads=["source"],
        combine=min,
        zero=math.inf,
        newest=True,
        direction=settings.direction,
        start=start,
        scatter=scatter,
        gather=gather,
        apply=apply,
    )
    inputs = {"source": source_input(job, settings)}
    layout = lay_out(job, settings, program)
    gives_up = partial(_crawls, layout.cuts[-1]) if can_be_whole(job, settings, program) else None
    if not (finished := run(job, settings, program, layout, inputs=inputs, gives_up=gives_up)).is_at_rest:
        layout = lay_out(job, settings, program, edges_on_disk=True)
        finished = run(job, settings, program, layout, inputs=inputs)
    read, kind = finished.field("distance"), pa.int64() if settings.weight == UNWEIGHTED else pa.float64()

    def distances(start: int, stop: int) -> pa.Array:
        values = read(start, stop)
        return pa.array(values, mask=np.isinf(values)).cast(kind)

    def reach(span: tuple[int, int]) -> tuple[int, float]:
        values = read(*span)
        return int(np.isfinite(values).sum()), float(values.max(initial=0, where=np.isfinite(values)))

    reached, farthest = zip(*job.space.map(spans(finished.cuts), reach), strict=True)
    if max(farthest) == _LONGEST:
        raise GraphBuilderError("A path is too long for a 64-bit float. Scale the weights down.")
    summary = {"reached": sum(reached), "farthest": max(farthest)}
    return job.write({"distance": Column(kind, distances)}, finished.summary | summary)
