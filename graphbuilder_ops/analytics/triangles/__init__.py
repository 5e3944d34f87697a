"""Triangles and clustering coefficients."""

from graphbuilder_ops.analytics.base import Analysis, Unweighted
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.store.results import Result


class Triangles(Analysis):
    """Count each vertex's triangles, and give its clustering coefficient."""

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
            f"{found['triangles']:,} in all. The average clustering is {found['average_clustering']:.3f}, "
            f"and the transitivity {found['transitivity']:.3f}."
        )
        return Panel("Triangles", table(("Vertex", "Type", "Triangles"), rows, bars=True) if rows else "", note)
