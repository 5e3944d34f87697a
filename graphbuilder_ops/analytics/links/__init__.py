"""Link prediction."""

import textwrap
from typing import Annotated

from pydantic import Field

from graphbuilder_ops.analytics.base import Seed, Unweighted
from graphbuilder_ops.analytics.holdout import HoldingOut, scores_text
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.reports.drawing import shortened
from graphbuilder_ops.store.results import Result


class Links(HoldingOut):
    """List each vertex's likeliest new neighbours."""

    top: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many each vertex gets."""
    weight: Unweighted = "none"
    seed: Seed = 0

    panel_title = "Likely links"

    @staticmethod
    def describe(result: Result) -> str:
        if "scores" in (found := result.summary):
            return scores_text(found)
        examples = (f"for {row['vertex']}: {'; '.join(row['links'])}" for row in found["examples"])
        return "\n".join([f"ranked     {_method(result)}", *(textwrap.shorten(line, 116) for line in examples)])

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        rows = [
            (example["vertex"], " · ".join(shortened(label, 40) for label in example["links"]))
            for example in result.summary["examples"]
        ]
        body = table(("Vertex", "Likeliest new neighbours"), rows) if rows else ""
        return Panel("Likely links", body, f"For a few vertices, ranked {_method(result)}.")


def _method(result: Result) -> str:
    if hidden := result.summary["learnt_from"]:
        return f"by a net that learnt from {hidden:,} of the graph's own links"
    return "by short walks, as there are too few edges to learn from"
