"""Connected components."""

from graphbuilder_ops.analytics.base import Iterative, Unweighted
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.store.results import Result


class Components(Iterative):
    """Find the connected components."""

    strong: bool = False
    """A component's vertices must reach each other along the edges' direction."""
    weight: Unweighted = "none"

    panel_title = "Components"

    @staticmethod
    def describe(result: Result) -> str:
        largest = ", ".join(f"{size:,}" for size in result.summary["largest"])
        return f"components  {result.summary['components']:,}\nlargest     {largest or 'none'}"

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        rows = [(f"{number}.", size) for number, size in enumerate(result.summary["largest"], 1)]
        way = "along" if result.manifest.settings["strong"] else "with or against"
        count = result.summary["components"]
        note = f"Groups whose vertices all reach each other, {way} the edges' direction. The graph has {count:,}."
        return Panel("Components", table(("Largest", "Vertices"), rows, bars=True) if rows else "", note)
