"""The commands that compute or read results."""

import functools
import json
import textwrap
from typing import Annotated, Any

import typer

from graphbuilder_engine.errors import GraphBuilderError, shortened
from graphbuilder_ops.analytics.report import Report
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import AsJson, EngineOption, GraphArgument
from graphbuilder_ops.cli.options import Command, with_options
from graphbuilder_ops.registry import ANALYSES


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _analyse(graph: str, kind: str, engine: str, settings: dict[str, Any]) -> None:
    from graphbuilder_ops.jobs.results.analyse import analyse

    result, is_new = analyse(graph, kind, _given(settings), engine)
    name, snapshot = result.manifest.name, f"{result.root}@{result.snapshot}"
    if not result.id:
        text.say(f"Tried {name} on {snapshot} in {result.manifest.seconds:.1f} s. No result was replaced.")
    elif is_new:
        text.say(f"Committed {name} for {snapshot} in {result.manifest.seconds:.1f} s.")
    else:
        text.say(f"Nothing has changed since {name} was computed for {snapshot}.")
    text.say(textwrap.indent(ANALYSES.load(kind).describe(result), "  "))


def _recommend(
    graph: GraphArgument,
    user: Annotated[
        str | None, typer.Option("--for", metavar="KEY", help="Only print this user's list, from the kept model.")
    ] = None,
    history: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="The same for someone who liked this item; repeat it.")
    ] = None,
    as_json: AsJson = False,
    engine: EngineOption = "embedded",
    **settings: Any,
) -> None:
    if user is None and not history:
        if as_json:
            raise GraphBuilderError("--json goes with --for or --history. `graphbuilder show --json` has the summary.")
        _analyse(graph, "recommend", engine, settings)
        return
    from graphbuilder_ops.jobs.results.recommend_for import recommend_for

    top, name = settings.pop("top"), settings.pop("name") or "recommend"
    for other in [*_given(settings), *["engine"] * (engine != "embedded")]:
        raise GraphBuilderError(f"`{other}` is for training, and one list comes from the kept model. Leave it out.")
    rows = recommend_for(graph, user, top, history=history or None, result=name).to_pylist()
    _say_ranked(rows, "score", as_json, "The user has had every item.")


def _say_ranked(rows: list[dict[str, Any]], score: str, as_json: bool, if_none: str) -> None:
    types, keys = (min(max((len(row[name]) for row in rows), default=0), 40) for name in ("type", "key"))
    lines = (
        f"{row[score]:7.4f}  {row['type']:<{types}}  "
        + (row["key"] if row["caption"] == row["key"] else f"{row['key']:<{keys}}  {shortened(row['caption'], 100)}")
        for row in rows
    )
    shown = "\n".join(line.replace("\n", "\\n") for line in lines)
    text.say(json.dumps(rows, indent=1) if as_json else shown or if_none)


def analysis_command(kind: str) -> Command:
    model = ANALYSES.load(kind)

    def plain(graph: GraphArgument, engine: EngineOption = "embedded", **settings: Any) -> None:
        _analyse(graph, kind, engine, settings)

    @functools.wraps(_recommend)  # a copy, since `with_options` changes the function that it gets
    def recommend(**arguments: Any) -> None:
        _recommend(**arguments)

    command = with_options(model)(recommend if kind == "recommend" else plain)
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
    """Describe a snapshot and its results in one HTML file. It needs no network."""
    from graphbuilder_ops.jobs.results.report import report

    text.say(f"Wrote {report(graph, out, engine, **_given(settings))}")


def similar(
    graph: GraphArgument,
    key: Annotated[str | None, typer.Argument(help="The vertex's key, or its name.")] = None,
    vector: Annotated[str | None, typer.Option(metavar="NUMBERS", help="In place of a key: 0.1,0.5,...")] = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many to list.")] = 10,
    type: Annotated[str | None, typer.Option(help="The vertex's type, if several have its key.")] = None,
    among: Annotated[list[str] | None, typer.Option(metavar="TYPE", help="A type to search; repeat it.")] = None,
    result: Annotated[
        str | None, typer.Option(metavar="NAME", help="The result that has the vectors; embed by default.")
    ] = None,
    column: Annotated[str | None, typer.Option(help="For a result with several vectors, such as svd.")] = None,
    property: Annotated[str | None, typer.Option(metavar="NAME", help="A vertex property that has them.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the vertices nearest to a vertex or a vector, by cosine."""
    from graphbuilder_ops.jobs.results.similar import similar

    query = None if vector is None else vector.strip("[] \n").replace(",", " ").split()
    found = similar(
        graph, key, top, vector=query, type=type, among=among, result=result, column=column, property=property
    )
    _say_ranked(found.to_pylist(), "cosine", as_json, "No other vertex has a vector.")
