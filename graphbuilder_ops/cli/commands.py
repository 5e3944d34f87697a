"""The commands. Each imports its job when it runs, so that `--help` and `show` start quickly."""

import json
import shlex
from typing import Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.cli import (
    analytics,
    building,
    demo,
    embedding,
    factors,
    handoff,
    history,
    partition,
    programs,
    report,
    text,
    tuning,
)
from graphbuilder_ops.cli.arguments import Date, EngineOption, GraphArgument, Inputs, Kind, Sets

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def graphbuilder(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Turn raw data into clean, compressed, partitioned graphs."""
    if version:
        text.say(RELEASE)
        raise typer.Exit


for module in (demo, building, partition, handoff, history, analytics, embedding, programs, factors, report, tuning):
    for command in module.COMMANDS:
        app.command()(command)


@app.command()
def init(
    paths: Annotated[list[str], typer.Argument(metavar="FILES...", help="Files, folders or globs.")],
    out: Annotated[str, typer.Option(metavar="SPEC", help="Where the spec goes; - prints it.")] = "graph.yaml",
) -> None:
    """Sample the files, and write a spec with guesses at keys, types and edges."""
    from graphbuilder_ops.jobs.init.job import init

    spec = init(paths, None if out == "-" else out)
    text.say(spec if out == "-" else f"{spec}\nWrote {out}. Try next: graphbuilder check {shlex.quote(out)}")


@app.command()
def check(
    inputs: Inputs, kind: Kind = None, sets: Sets = None, engine: EngineOption = "embedded", date: Date = None
) -> None:
    """Try a spec on a sample, and show what it maps. Publishes nothing."""
    spec = building.given_spec(inputs, kind, sets)
    from graphbuilder_ops.jobs.check import check

    checked = check(spec, engine, date)
    text.say(text.check_report(checked))
    if checked.would_fail:
        raise GraphBuilderError("A build would fail on the unreadable rows. Mend them, or set gates.max_rejected.")


@app.command()
def show(
    graph: GraphArgument, as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False
) -> None:
    """Describe a snapshot."""
    from graphbuilder_ops.store.graph import open_graph

    snapshot = open_graph(graph)
    if as_json:
        text.say(json.dumps(snapshot.describe(), indent=1))
    else:
        text.say(text.description(snapshot) + analytics.results_description(snapshot))


@app.command()
def verify(graph: GraphArgument, engine: EngineOption = "embedded") -> None:
    """Check every file of a snapshot, and of its results, against its manifest."""
    from graphbuilder_ops.jobs.verify import verify
    from graphbuilder_ops.store.graph import open_graph

    snapshot = open_graph(graph)
    if problems := verify(snapshot, engine):
        raise GraphBuilderError("\n".join([f"{snapshot.uri} is damaged. Restore these files from a copy:", *problems]))
    files = len(snapshot.manifest.files()) + sum(len(result.manifest.files) for result in snapshot.results().values())
    text.say(f"{snapshot.uri} is whole: {files:,} files match their checksums.")


@app.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from graphbuilder_ops.spec.load import json_schema

    text.say(json.dumps(json_schema(), indent=1))
