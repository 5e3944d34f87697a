"""PageRank."""

import dataclasses
import math
from typing import Any

import numpy as np

from graphbuilder_engine.cuts import Cuts, spans
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.job import AnalysisJob, Computed
from graphbuilder_ops.analytics.programs.inputs import Input, column_input, source_input
from graphbuilder_ops.analytics.programs.layout import lay_out
from graphbuilder_ops.analytics.programs.program import Program
from graphbuilder_ops.analytics.programs.steps import run
from graphbuilder_ops.analytics.rank import Rank

_SAME_WALK = ("edges", "weight", "sources", "source_type", "restart", "direction")
_TOP = 10


def start(vertex: Any, step: Any) -> bool:
    step.sunk += 0.0 if vertex.out_weight else vertex.rank
    return True


def scatter(vertex: Any) -> float:
    return vertex.rank / vertex.out_weight if vertex.out_weight else 0.0


def gather(share: float, weight: float) -> float:
    return share * weight


def apply(vertex: Any, total: float, step: Any) -> bool:
    rank = step.damping * total + (1 - step.damping + step.damping * step.last_sunk) * vertex.restart
    step.change += abs(rank - vertex.rank)
    step.sunk += 0.0 if vertex.out_weight else rank
    vertex.rank = rank
    return True


PAGERANK = Program(
    state={"rank": float, "restart": float},
    reads=["out_weight"],
    parameters={"damping": 0.85},
    sums=["sunk", "change"],
    every_step=True,
    start=start,
    scatter=scatter,
    gather=gather,
    apply=apply,
)


def compute(job: AnalysisJob, settings: Rank) -> Computed:
    count, exact = job.graph.manifest.statistics.vertices, settings.iterations is not None
    restart = _restart(job, settings)
    program = dataclasses.replace(PAGERANK, direction=settings.direction)
    layout = lay_out(job, settings, program)

    def even(start: int, stop: int) -> np.ndarray:
        return np.full(stop - start, 1 / max(count, 1))

    if restart and not (restart := _scaled_to_one(job, restart, layout.cuts)):
        raise GraphBuilderError(f"{settings.restart!r} is above 0 for no vertex, so the walk cannot restart.")
    previous, warm = job.previous_with(*_SAME_WALK), None
    # Old ranks would leave a trace on vertices that a personalised walk no longer reaches.
    if previous and settings.warm and count and not (exact or restart):
        rows = job.carried("rank", 0, layout.cuts)
        warm = _scaled_to_one(job, lambda start, stop: rows.rows(start, stop)[:, 0], layout.cuts)
    warm_start = previous.id if previous and warm else None
    tolerance = settings.tolerance
    # Each iteration shrinks the change by the damping, so after these only rounding is left.
    enough = 1 + math.ceil(math.log(tolerance / 2, max(settings.damping, 1e-9)))
    finished = run(
        job,
        settings,
        program,
        layout,
        inputs={"restart": restart or even, "rank": even if exact else warm or restart or even},
        parameters={"damping": settings.damping},
        until=None if exact else lambda sums: sums["change"] < tolerance,
        steps=settings.iterations if exact else enough,
        variant=warm_start,
    )
    top = _top(job, finished.field("rank"), layout.cuts)
    summary = {"change": finished.progress.sums["change"], "warm_start": warm_start, "top": top}
    return job.write({"rank": finished.column("rank")}, finished.summary | summary)


def _restart(job: AnalysisJob, settings: Rank) -> Input | None:
    if not (name := settings.restart):
        return source_input(job, settings) if settings.sources else None
    read = column_input(job.graph, name, most=1e290)
    return lambda start, stop: np.nan_to_num(read(start, stop))


def _scaled_to_one(job: AnalysisJob, read: Input, cuts: Cuts) -> Input | None:
    """None if all are 0."""
    total = job.space.fold(spans(cuts), lambda span: float(read(*span).sum()))
    return (lambda start, stop: read(start, stop) / total) if total else None


def _top(job: AnalysisJob, read: Input, cuts: Cuts) -> list[dict[str, Any]]:
    def best(span: tuple[int, int]) -> list[tuple[float, int]]:
        ranks = read(*span)
        places = np.argpartition(-ranks, _TOP)[:_TOP] if len(ranks) > _TOP else np.arange(len(ranks))
        return list(zip((-ranks[places]).tolist(), (places + span[0]).tolist(), strict=True))

    top = sorted(job.space.fold(spans(cuts), best))[:_TOP]
    names = job.named(np.array([id for _, id in top], np.int64)).select(["type", "key", "label"]).to_pylist()
    return [name | {"rank": -rank} for name, (rank, _) in zip(names, top, strict=True)]
