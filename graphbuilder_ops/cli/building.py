"""The `build` command."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import Date, EngineOption, Inputs, Kind, Sets

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.run import Run
    from graphbuilder_ops.spec.model import Spec


def build(
    inputs: Inputs,
    kind: Kind = None,
    out: Annotated[
        str | None, typer.Option(metavar="GRAPH", help="A folder or s3:// URI, instead of the spec's.")
    ] = None,
    sets: Sets = None,
    engine: EngineOption = "embedded",
    date: Date = None,
) -> None:
    """Build a graph and publish it as a snapshot."""
    spec = given_spec(inputs, kind, sets)
    from graphbuilder_engine.choose import engine_kind
    from graphbuilder_ops.jobs.run import Run
    from graphbuilder_ops.tuning.profile import profile_of, with_profile

    if (tuned := with_profile(spec, lambda: engine_kind(engine))) is not spec:
        text.say(f"Using the settings in {profile_of(spec)}.")
    run_build(Run.freeze(tuned, out, date), engine)


def given_spec(inputs: list[str], kind: str | None, sets: list[str] | None) -> "Spec":
    from graphbuilder_ops.spec.load import load_spec, ready_spec

    if not kind and len(inputs) > 1:
        raise GraphBuilderError("Give one spec; or for data files, add --as edges.")
    return load_spec(ready_spec(kind, inputs) if kind else inputs[0], sets or ())


def run_build(run: "Run", engine: str) -> None:
    started = time.perf_counter()
    from graphbuilder_engine.choose import open_engine
    from graphbuilder_ops.cli.progress import progress
    from graphbuilder_ops.jobs.export import run_spec_exports
    from graphbuilder_ops.jobs.pipeline import Pipeline

    with open_engine(engine, run.spec.tasks.for_engine()) as running:
        with progress(running) as on_stage:
            published = Pipeline(run, running, on_stage).publish()
        text.say(text.build_report(published, time.perf_counter() - started))
        for exported in run_spec_exports(run.spec, published.graph, running):
            text.say(text.export_report(exported))


COMMANDS = [build]
