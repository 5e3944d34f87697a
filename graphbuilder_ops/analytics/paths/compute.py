"""The lengths of shortest paths from the nearest source."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from graphbuilder_engine.cuts import spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Column, Computed
from graphbuilder_ops.analytics.paths import Paths
from graphbuilder_ops.analytics.programs.inputs import source_input
from graphbuilder_ops.analytics.programs.layout import lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.steps import run
from graphbuilder_ops.spec.refresh import UNWEIGHTED

_LONGEST = float(np.finfo(np.float64).max)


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
    finished = run(job, settings, program, lay_out(job, settings, program), inputs=inputs)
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
