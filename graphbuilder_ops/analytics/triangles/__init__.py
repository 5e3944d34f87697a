"""Triangles and clustering coefficients."""

from graphbuilder_ops.analytics.base import Analysis, Unweighted
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.store.results import Result


class Triangles(Analysis):
    """Give each vertex its triangles and its clustering coefficient."""

    weight: Unweighted = "none"

    panel_title = "Triangles"

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        return (
            f"triangles           {found['triangles']:,}\n"
            f"average clustering  {found['average_clustering']:.4f}\n"
            f"transitivity        {found['transitivity']:.4f}"
        )

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        found = result.summary
        rows = [(row["label"], row["type"], row["triangles"]) for row in found["top"]]
        note = (
            f"Three vertices that are all neighbours: {found['triangles']:,} in all. The chance that two of a vertex's "
            f"neighbours are neighbours too, its clustering, averages {found['average_clustering']:.3f}, "
            f"and over all such pairs (the transitivity) it is {found['transitivity']:.3f}."
        )
        return Panel("Triangles", table(("Vertex", "Type", "Triangles"), rows, bars=True) if rows else "", note)
