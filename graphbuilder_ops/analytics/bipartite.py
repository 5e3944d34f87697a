"""The one edge type that `topics` and `recommend` learn from."""

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.spec.refresh.base import RefreshJob
from graphbuilder_ops.store.graph import Graph


def choose_edges(graph: Graph, settings: RefreshJob, sources: str, targets: str) -> str:
    """The type that `edges` names. Else the largest that leads from one vertex type to another, or to `Word`."""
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
