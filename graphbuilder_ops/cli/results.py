"""The commands that compute or read results."""

import json
import textwrap
from typing import Annotated, Any

import typer

from graphbuilder_ops.analytics.report import Report
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import AsJson, EngineOption, GraphArgument
from graphbuilder_ops.cli.options import Command, with_options
from graphbuilder_ops.registry import ANALYSES


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def analysis_command(kind: str) -> Command:
    model = ANALYSES.load(kind)

    @with_options(model)
    def command(graph: GraphArgument, engine: EngineOption = "embedded", **settings: Any) -> None:
        from graphbuilder_ops.jobs.results.analyse import analyse

        result, is_new = analyse(graph, kind, _given(settings), engine)
        name, snapshot = result.manifest.name, f"{result.root}@{result.snapshot}"
        if not result.id:
            text.say(f"Tried {name} on {snapshot} in {result.manifest.seconds:.1f} s. No result was replaced.")
        elif is_new:
            text.say(f"Committed {name} for {snapshot} in {result.manifest.seconds:.1f} s.")
        else:
            text.say(f"Nothing has changed since {name} was computed for {snapshot}.")
        text.say(textwrap.indent(model.describe(result), "  "))

    command.__doc__ = model.__doc__
    return command


@with_options(Report)
def report(
    graph: GraphArgument,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write it here, instead of committing it beside the graph.")
    ] = None,
    engine: EngineOption = "embedded",
    **settings: Any,
) -> None:
    """Describe a snapshot and its results in one HTML file, which needs no network."""
    from graphbuilder_ops.jobs.results.report import report

    text.say(f"Wrote {report(graph, out, engine, **_given(settings))}")


def similar(
    graph: GraphArgument,
    key: Annotated[str, typer.Argument(help="The vertex's key, or its name.")],
    top: Annotated[int, typer.Option(metavar="N", help="How many to list.")] = 10,
    type: Annotated[str | None, typer.Option(help="The vertex's type, if several have its key.")] = None,
    among: Annotated[list[str] | None, typer.Option(metavar="TYPE", help="A type to search; repeat it.")] = None,
    result: Annotated[str, typer.Option(metavar="NAME", help="The result that has the vectors.")] = "embed",
    column: Annotated[str | None, typer.Option(help="For a result with several vectors, such as svd.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the vertices whose vectors are nearest to one vertex's, by cosine."""
    from graphbuilder_ops.explore.finding import find
    from graphbuilder_ops.jobs.results.similar import similar
    from graphbuilder_ops.store.graph import open_graph
    from graphbuilder_ops.store.lookup import labels

    snapshot = open_graph(graph)
    (own,) = find(snapshot, key, type).to_pylist()
    rows = similar(snapshot, own["key"], top, type=own["type"], among=among, result=result, column=column).to_pylist()
    names = labels(snapshot, ((row["type"], row["key"]) for row in rows))
    rows = [row | ({"caption": name} if (name := names.get((row["type"], row["key"]))) else {}) for row in rows]
    width = max((len(row["type"]) for row in rows), default=0)
    named = ((row, f"{row['key']}  {row['caption']}" if "caption" in row else row["key"]) for row in rows)
    lines = (f"{row['cosine']:7.4f}  {row['type']:<{width}}  {name}".replace("\n", "\\n") for row, name in named)
    text.say(json.dumps(rows, indent=1) if as_json else "\n".join(lines) or "No other vertex has a vector.")
