"""The commands. Each imports its job when it runs, so that `--help` and `show` start quickly."""

import json
import shlex
import time
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.version import RELEASE
from graphbuilder_ops.cli import analytics, handoff, text
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.run import Run
    from graphbuilder_ops.spec.model import Spec

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

_KINDS = "edges, wiki-links, wiki-words, web-links, doc-words, noun-context, or FILE.py:FUNCTION."
Inputs = Annotated[list[str], typer.Argument(metavar="SPEC | PATH...", help="A spec; or with --as, data files.")]
Kind = Annotated[str | None, typer.Option("--as", metavar="KIND", help=_KINDS)]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key of the spec.")]


@app.callback(invoke_without_command=True)
def graphbuilder(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Turn raw data into clean, compressed, partitioned graphs."""
    if version:
        text.say(RELEASE)
        raise typer.Exit


@app.command()
def demo(out: Annotated[str, typer.Option(help="Where the graph goes.")] = "demo-graph") -> None:
    """Build a small graph from invented data."""
    from graphbuilder_engine.storage import Location, resolve
    from graphbuilder_ops.jobs.demo import write_demo
    from graphbuilder_ops.jobs.run import Run
    from graphbuilder_ops.spec.load import load_spec

    _build(Run.freeze(load_spec(write_demo(Location(resolve(out)) / "input")), out), "embedded")
    graph = shlex.quote(out)
    text.say(
        f"\nTry next:\n  graphbuilder show {graph}\n  graphbuilder export {graph} --to neo4j --out {graph}-neo4j\n"
        f"  graphbuilder build {graph}/input/library.yaml --out {graph} --set partition.parts=16\n"
        "  graphbuilder init YOUR_FILES..."
    )


@app.command()
def build(
    inputs: Inputs,
    kind: Kind = None,
    out: Annotated[
        str | None, typer.Option(metavar="GRAPH", help="A folder or s3:// URI, instead of the spec's.")
    ] = None,
    sets: Sets = None,
    engine: EngineOption = "embedded",
    date: Annotated[str | None, typer.Option(help="The time that the snapshot is as of. Now by default.")] = None,
) -> None:
    """Build a graph and publish it as a snapshot."""
    spec = _spec(inputs, kind, sets)
    from graphbuilder_ops.jobs.run import Run

    _build(Run.freeze(spec, out, date), engine)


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
def check(inputs: Inputs, kind: Kind = None, sets: Sets = None, engine: EngineOption = "embedded") -> None:
    """Try a spec on a sample, and show what it maps. Publishes nothing."""
    spec = _spec(inputs, kind, sets)
    from graphbuilder_ops.jobs.check import check

    checked = check(spec, engine)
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


app.command()(handoff.export)
app.command()(handoff.load)
app.command()(analytics.svd)


@app.command()
def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from graphbuilder_ops.spec.load import json_schema

    text.say(json.dumps(json_schema(), indent=1))


def _spec(inputs: list[str], kind: str | None, sets: list[str] | None) -> "Spec":
    from graphbuilder_ops.spec.load import load_spec, ready_spec

    if not kind and len(inputs) > 1:
        raise GraphBuilderError("Give one spec; or for data files, add --as edges.")
    return load_spec(ready_spec(kind, inputs) if kind else inputs[0], sets or ())


def _build(run: "Run", engine: str) -> None:
    started = time.perf_counter()
    from graphbuilder_engine.choose import open_engine
    from graphbuilder_ops.cli.progress import progress
    from graphbuilder_ops.jobs.export import run_spec_exports
    from graphbuilder_ops.jobs.pipeline import Pipeline

    with open_engine(engine) as running:
        with progress(running) as on_stage:
            published = Pipeline(run, running, on_stage).publish()
        text.say(text.build_report(published, time.perf_counter() - started))
        for exported in run_spec_exports(run.spec, published.graph, running):
            text.say(text.export_report(exported))
