"""The one edge type that `topics` and `recommend` learn from, and where they run."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.analytics.adjacency import Side, adjacency
from graphbuilder_ops.analytics.base import Analysis, Computed
from graphbuilder_ops.spec.refresh.base import RefreshJob
from graphbuilder_ops.store.graph import Graph
from linalg_ops.coordinates import ENTRY_BYTES

Settings = TypeVar("Settings", bound=RefreshJob)
_ONE_TASK_PAIRS = 10**10  # of rows and columns, which `recommend` may all have to score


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


def run_sized(
    analysis: Analysis, settings: Settings, width: int, compute: Callable[[Analysis, Settings], Computed]
) -> Computed:
    """On Spark a small problem runs whole inside one task, where a pass does not cost a Spark job."""
    matrix = adjacency(analysis.graph, analysis.space, settings).matrix
    space, entry_bytes = analysis.space, ENTRY_BYTES * matrix.entries
    fits = entry_bytes <= space.block_bytes and 4 * entry_bytes + 32 * width * sum(matrix.shape) <= space.memory
    if fits and math.prod(matrix.shape) <= _ONE_TASK_PAIRS and not space.is_embedded:
        return space.map([analysis], lambda own: compute(own, settings))[0]
    return compute(analysis, settings)


def about(settings: RefreshJob, rows: Side, cols: Side) -> dict[str, Any]:
    """For a summary."""
    assert settings.edges
    shape = {"shape": [rows.vertices, cols.vertices], "row_type": rows.type, "column_type": cols.type}
    return {"edges": settings.edges[0], "weight": settings.weight} | shape
