"""Shortest paths."""

from typing import Annotated

from graphbuilder_ops.analytics.programs.settings import SOURCES, Direction, FromSources
from graphbuilder_ops.spec.base import Names
from graphbuilder_ops.store.results import Result


class Paths(FromSources):
    """Compute each vertex's distance from the nearest source. With the weight `none` it counts edges."""

    sources: Annotated[Names, SOURCES]
    """The keys of the vertices to start from."""
    direction: Direction = "forward"
    """`backward` gives the distance to the sources, and `both` ignores the edges' direction."""

    @staticmethod
    def describe(result: Result) -> str:
        return f"reached   {result.summary['reached']:,} vertices\nfarthest  {result.summary['farthest']:.10g}"
