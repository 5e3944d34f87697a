"""PageRank."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from graphbuilder_ops.analytics.base import Warm
from graphbuilder_ops.analytics.programs.settings import Damping, Direction, FromSources
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.spec.base import Mistake, Option, Text
from graphbuilder_ops.store.lookup import vertex_files
from graphbuilder_ops.store.results import Result


class Rank(FromSources):
    """Compute PageRank. With `sources` or `restart` it is personalised."""

    damping: Damping = 0.85
    """The chance to follow an edge."""
    tolerance: Annotated[float, Field(ge=1e-15, lt=1)] = 1e-8
    """Stop once an iteration changes the ranks by less than this in all."""
    iterations: Annotated[int, Field(ge=0)] | None = None
    """Run exactly so many, from 1/n."""
    restart: Annotated[Text | None, Option(metavar="PROPERTY")] = None
    """A numeric vertex property, in proportion to which the walk restarts."""
    direction: Direction = "forward"
    """`backward` walks against the edges' direction, and `both` ignores it."""
    warm: Warm = True

    panel_title = "Top-ranked vertices"

    @model_validator(mode="after")
    def _one_restart(self) -> Self:
        if self.restart and self.sources:
            raise Mistake(("restart",), "`sources` already says where the walk restarts. Give only one of them.")
        return self

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        warm = ", from the last result" if found["warm_start"] else ""
        top = (f"{row['rank']:<10.4g}  {row['type']}  {row['key'][:100]}".replace("\n", " ") for row in found["top"])
        return "\n".join(
            [f"{found['steps']:,} iterations{warm}; the last changed the ranks by {found['change']:.1e}", *top]
        )

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        top, labels = result.summary["top"], {}
        if any(file.label != "key" for file in vertex_files(subject.graph)):
            found = subject.vertices([top_row["key"] for top_row in top], "key").to_pylist()
            labels = {(row["type"], row["key"]): row["label"] for row in found}
        rows = [
            (labels.get((top_row["type"], top_row["key"]), top_row["key"]), top_row["type"], top_row["rank"])
            for top_row in top
        ]
        note = "By PageRank, which adds up to 1." if rows else "The graph has no vertices."
        return Panel("Top-ranked vertices", table(("Vertex", "Type", "Rank"), rows, bars=True) if rows else "", note)
