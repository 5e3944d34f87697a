"""Communities, by the Leiden method."""

from typing import Annotated

from pydantic import Field

from graphbuilder_ops.analytics.base import Iterative, Seed, Warm
from graphbuilder_ops.reports import Panel, Subject, table
from graphbuilder_ops.store.results import Result


class Communities(Iterative):
    """Find communities by the Leiden method. Each is connected, and keeps its id from one refresh to the next."""

    resolution: Annotated[float, Field(gt=0, le=1e9)] = 1.0
    """A higher one gives more and smaller communities."""
    levels: Annotated[int, Field(ge=1, le=8)] = 1
    """Each further level divides the communities of the one above."""
    iterations: Annotated[int, Field(ge=1)] | None = None
    """The most passes of the whole method. By default 12, of which a large graph gets only those that pay."""
    warm: Warm = True
    seed: Seed = 0

    panel_title = "Communities"

    @staticmethod
    def describe(result: Result) -> str:
        found = result.summary
        lines = [
            f"communities  {', then '.join(f'{count:,}' for count in found['counts'])}",
            f"modularity   {found['modularity']:.4f}" + ", from the last result" * bool(found["warm_start"]),
            f"largest      {', '.join(format(row['vertices'], ',') for row in found['largest']) or 'none'}",
        ]
        if found["kept"] is not None:
            lines.append(f"kept         {found['kept']:.1%} of the vertices have the community that they had")
        return "\n".join(lines)

    @staticmethod
    def panel(subject: Subject, result: Result) -> Panel:
        found = result.summary
        rows = [(str(row["community"]), row["hub"], row["vertices"]) for row in found["largest"]]
        note = (
            f"Groups with many edges inside and few between them: {found['communities']:,} in all. Their modularity "
            f"is {found['modularity']:.3f}, where 0 is no better than chance and 1 is a clean split."
        )
        return Panel("Communities", table(("Community", "Its hub", "Vertices"), rows, bars=True) if rows else "", note)
