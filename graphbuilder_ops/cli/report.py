"""The `report` command."""

from typing import Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.analytics import Edges, Name, Weight
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument


def report(
    graph: GraphArgument,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write it here, instead of committing it beside the graph.")
    ] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="PANEL", help="A panel to leave out; repeat it.")] = None,
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    engine: EngineOption = "embedded",
) -> None:
    """Describe a snapshot and its results in one HTML file, which needs no network."""
    from graphbuilder_ops.jobs.report import report

    text.say(f"Wrote {report(graph, out, engine, without=without, edges=edges, weight=weight, name=name)}")


COMMANDS = [report]
