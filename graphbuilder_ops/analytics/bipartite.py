"""What `topics` and `recommend` share: they learn from one edge type, as a matrix from its sources to its targets."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.base import Iterative, Seed
from graphbuilder_ops.spec.base import Names, Option
from graphbuilder_ops.spec.refresh import RefreshJob
from graphbuilder_ops.store.graph import Graph

if TYPE_CHECKING:
    from graphbuilder_ops.analytics.adjacency import Adjacency
    from graphbuilder_ops.analytics.job import AnalysisJob, Computed
    from graphbuilder_ops.reports import Subject

Strength = Annotated[float, Field(ge=1e-6, le=1e6)]
_ONE_TASK_PAIRS = 10**10  # of rows and columns, which `recommend` may all have to score


class Bipartite(Iterative):
    edges: Annotated[Names | None, Option(metavar="TYPE")] = None
    """The edge type. By default the largest that leads from one vertex type to another."""
    seed: Seed = 0

    def learn(self, job: "AnalysisJob", width: int, compute: Callable[..., "Computed"]) -> "Computed":
        """Call compute(job, settings), whose factors have `width` numbers: in one task, if the problem is small."""
        matrix = job.adjacency(self).matrix
        fits = job.space.fits_one_task(2 * matrix.nbytes, 4 * matrix.nbytes + 32 * width * sum(matrix.shape))
        return job.space.run(partial(compute, job, self), fits and math.prod(matrix.shape) <= _ONE_TASK_PAIRS)

    def about(self, found: "Adjacency") -> dict[str, Any]:
        """For a summary."""
        assert self.edges
        sides = {"shape": list(found.matrix.shape), "row_type": found.rows.type, "column_type": found.cols.type}
        return {"edges": self.edges[0], "weight": self.weight} | sides


def suggested_edges(subject: "Subject", sources: str, targets: str, as_counts: bool = False) -> list[str] | None:
    """The options that choose the edges and their weight, if any type fits."""
    try:
        edges = choose_edges(subject.graph, RefreshJob(), sources, targets)
    except GraphBuilderError:
        return None
    has_counts = as_counts and "count" in subject.graph.manifest.edge_types[edges].properties.names
    return ["--edges", edges, *([] if has_counts else subject.weight_options([edges], as_counts))]


def matrix_text(summary: dict[str, Any]) -> str:
    rows, cols = summary["shape"]
    sides = f" ({rows:,} {summary['row_type']} by {cols:,} {summary['column_type']})" if summary["row_type"] else ""
    return summary["edges"] + sides


def choose_edges(graph: Graph, settings: RefreshJob, sources: str, targets: str) -> str:
    """The type that `edges` names. Else the largest that leads from one vertex type to another, best to `targets`."""
    kinds = {name: kind for name, kind in graph.edge_types(settings.edges).items() if kind.count}
    if not kinds:
        raise GraphBuilderError(f"{graph.uri} has no edges{' of that type' * bool(settings.edges)} to learn from.")
    if settings.edges and len(kinds) > 1:
        raise GraphBuilderError(f"`edges` names {len(kinds)} types. Name the one from {sources}s to {targets}s.")
    if settings.edges:
        return next(iter(kinds))
    fitting = {
        name: (kind.endpoints[0][1].casefold() == targets, kind.count)
        for name, kind in kinds.items()
        if len(kind.endpoints) == 1 and len(set(kind.endpoints[0])) == 2
    }
    if not fitting:
        raise GraphBuilderError(
            f"No edge type leads from one vertex type to another, as from {sources}s to {targets}s. "
            f"If the sources of one are {sources}s all the same, name it with --edges: {', '.join(kinds)}."
        )
    return max(fitting, key=fitting.__getitem__)
