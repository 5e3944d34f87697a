"""The k-core decomposition."""

from graphbuilder_ops.analytics.base import Iterative, Unweighted
from graphbuilder_ops.reports import Axis, Panel, Subject, chart
from graphbuilder_ops.store.results import Result


class Cores(Iterative):
    """Give each vertex its core number. That is the largest k for which it lies in the k-core."""

    weight: Unweighted = "none"

    panel_title = "Cores"

    @staticmethod
    def describe(result: Result) -> str:
        core, size = (result.summary["sizes"] or [(0, 0)])[-1]
        return f"innermost  the {core:,}-core, of {size:,} vertices"

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        if not (sizes := result.summary["sizes"]):
            return Panel("Cores", "", "The graph has no vertices.")
        cores, counts = zip(*sizes, strict=True)
        note = (
            "A vertex has the core number k if it is in a group whose vertices each have k neighbours in it. "
            f"The innermost is the {cores[-1]:,}-core, of {counts[-1]:,} vertices."
        )
        return Panel("Cores", chart(Axis("Core number", cores), Axis("Vertices", counts), bars=True), note)
