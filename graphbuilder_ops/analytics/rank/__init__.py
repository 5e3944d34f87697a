"""PageRank."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from graphbuilder_engine.errors import shortened
from graphbuilder_ops.analytics.base import Warm
from graphbuilder_ops.analytics.programs.settings import Damping, Direction, FromSources
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.spec.base import Mistake, Option, Text
from graphbuilder_ops.store.lookup import labels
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
        pairs = ((row["key"], row.get("label", row["key"])) for row in found["top"])
        names = (shortened(key) + f"  {shortened(label, 100)}" * (label != key) for key, label in pairs)
        top = (
            f"{row['rank']:<10.4g}  {row['type']}  {name}".replace("\n", " ")
            for row, name in zip(found["top"], names, strict=True)
        )
        return "\n".join(
            [f"{found['steps']:,} iterations{warm}; the last changed the ranks by {found['change']:.1e}", *top]
        )

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        top, settings, title = result.summary["top"], result.manifest.settings, "Top-ranked vertices"
        if not top:
            return Panel(title, "", "The graph has no vertices.")
        names = labels(subject.graph, ((row["type"], row["key"]) for row in top), subject.engine.map)
        rows = [(names.get((row["type"], row["key"]), row["key"]), row["type"], row["rank"]) for row in top]
        along = f"the {', '.join(settings['edges'])} edges" if settings.get("edges") else "the edges"
        way = {"backward": ", backwards,", "both": ", either way,"}.get(settings.get("direction", ""), "")
        note = f"PageRank: the share of its time that a random walk along {along}{way} spends at each vertex."
        if sources := settings.get("sources"):
            more = f" and {len(sources) - 5:,} more" * (len(sources) > 5)
            start = f"{', '.join(subject.names_of(sources[:5], settings.get('source_type')))}{more}"
            title, note = f"{title}, personalised", f"Personalised {note} The walk keeps restarting from {start}."
        elif restart := settings.get("restart"):
            title, note = f"{title}, personalised", f"Personalised {note} It restarts in proportion to {restart}."
        return Panel(title, table(("Vertex", "Type", "Rank"), rows, bars=True), note)
