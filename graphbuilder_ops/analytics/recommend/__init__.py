"""Each user's best unseen items."""

import textwrap
from typing import Annotated

from pydantic import Field

from graphbuilder_ops.analytics.bipartite import Bipartite, Strength, matrix_text, suggested_edges
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.reports.drawing import listed
from graphbuilder_ops.spec.base import Option
from graphbuilder_ops.store.results import Result


class Recommend(Bipartite):
    """Learn tastes from a user-item graph by ALS, and list each user's best unseen items."""

    top: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many items each user gets."""
    implicit: Annotated[bool | None, Option("--implicit/--explicit")] = None
    """Whether weights are amounts of use, not ratings. By default only if all are equal."""
    rank: Annotated[int, Field(ge=1, le=1024)] = 32
    """How many factors."""
    iterations: Annotated[int, Field(ge=1)] = 10
    """Updates of all users and items."""
    regularization: Strength = 0.1
    """How much the factors are held back."""
    alpha: Strength = 1.0
    """An implicit edge counts 1 + alpha * |weight| times as much as a missing one."""

    panel_title = "Recommendations (users, items)"

    @classmethod
    def suggested(cls, subject: Subject) -> list[str] | None:
        return suggested_edges(subject, "user", "item")

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        feedback = "implicit" if found["implicit"] else f"ratings, fitted with an RMSE of {found['rmse']:.3g}"
        examples = (textwrap.shorten(f"for {row['user']}: {'; '.join(row['items'])}", 116) for row in found["examples"])
        return "\n".join(
            [f"entries    {found['entries']:,} from {matrix_text(found)}", f"feedback   {feedback}", *examples]
        )

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        found = result.summary
        rows = [(example["user"], listed(example["items"], " · ")) for example in found["examples"]]
        feedback = "signs of interest" if found["implicit"] else "ratings"
        note = f"What a few users may like and have no edge to yet. It takes {found['edges']} edges as {feedback}."
        return Panel("Recommendations", table((found["row_type"] or "User", "Best unseen items"), rows), note)
