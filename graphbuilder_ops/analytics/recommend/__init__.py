"""Each user's best unseen items."""

import textwrap
from typing import Annotated

from pydantic import Field

from graphbuilder_ops.analytics.base import Warm
from graphbuilder_ops.analytics.bipartite import Bipartite, Strength, matrix_text, suggested_edges
from graphbuilder_ops.analytics.holdout import HoldingOut, scores_text
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.reports.drawing import listed
from graphbuilder_ops.spec.base import Option
from graphbuilder_ops.store.results import Result


class Recommend(Bipartite, HoldingOut):
    """List each user's best unseen items. It learns from a user-item graph by ALS."""

    top: Annotated[int, Field(ge=1, le=1000)] = 10
    """How many items each user gets."""
    implicit: Annotated[bool, Option("--implicit/--explicit")] = True
    """List what a user is likeliest to choose. `explicit` takes the weights as ratings, and predicts those."""
    rank: Annotated[int, Field(ge=1, le=1024)] | None = None
    """How many factors. By default 64, and for ratings 32."""
    iterations: Annotated[int, Field(ge=1)] = 10
    """Updates of all users and items."""
    regularization: Strength = 0.1
    """How much the factors are held back."""
    alpha: Strength | None = None
    """An implicit edge counts 1 + alpha * |weight| times as much as a missing one. By default any scale will do."""
    warm: Warm = True

    panel_title = "Recommendations (users, items)"

    @classmethod
    def suggested(cls, subject: Subject) -> list[str] | None:
        return suggested_edges(subject, "user", "item")

    @staticmethod
    def describe(result: Result) -> str:
        if "scores" in (found := result.summary):
            return scores_text(found)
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
