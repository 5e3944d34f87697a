"""The commands that write, try and build a spec."""

import json
import re
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import Date, EngineOption, Inputs, Kind, Sets

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.building.run import Run
    from graphbuilder_ops.jobs.handoff.export import Exported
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
    from graphbuilder_ops.jobs.building.run import Run
    from graphbuilder_ops.tuning.profile import profile_of, with_profile

    if (tuned := with_profile(spec, lambda: engine_kind(engine))) is not spec:
        text.say(f"Using the settings in {profile_of(spec)}.")
    with _advice_for(kind):
        build_and_report(Run.freeze(tuned, out, date), engine)


@contextmanager
def _advice_for(kind: str | None) -> Iterator[None]:
    """With --as there is no spec to edit, so say how to give the setting that an error names."""
    try:
        yield
    except GraphBuilderError as error:
        if not kind or not (named := re.search(r"source's `(\w+)(?:: ([^`]+))?`", str(error))):
            raise
        setting = shlex.quote(f"sources.input.{named[1]}={(named[2] or 'VALUE').strip(chr(34))}")
        raise GraphBuilderError(f"{error}\nWith --as, give a source's setting like this: --set {setting}") from None


def given_spec(inputs: list[str], kind: str | None, sets: list[str] | None) -> "Spec":
    from graphbuilder_ops.spec.load import load_spec, ready_spec

    if not kind and len(inputs) > 1:
        raise GraphBuilderError("Give one spec; or for data files, add --as edges.")
    return load_spec(ready_spec(kind, inputs) if kind else inputs[0], sets or ())


def build_and_report(run: "Run", engine: str) -> None:
    started = time.perf_counter()
    from graphbuilder_ops.cli.nightly import say_what_is_left
    from graphbuilder_ops.jobs.building.build import run_build
    from graphbuilder_ops.store.commit import Committed

    def report(done: "Committed | Exported") -> None:
        text.say(
            text.build_report(done, time.perf_counter() - started)
            if isinstance(done, Committed)
            else text.export_report(done)
        )

    say_what_is_left(run.spec, run_build(run, engine, report))


def init(
    paths: Annotated[list[str], typer.Argument(metavar="FILES...", help="Files, folders, globs or a Postgres URI.")],
    out: Annotated[str, typer.Option(metavar="SPEC", help="Where the spec goes; - prints it.")] = "graph.yaml",
    encoding: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE=ENCODING", help="For files that are not UTF-8, as in '*.csv=cp1252'. Repeatable."),
    ] = None,
) -> None:
    """Write a first spec for your files. It guesses keys, types and edges from a sample."""
    from graphbuilder_ops.jobs.building.init import init

    spec = init(paths, None if out == "-" else out, dict(map(_file_encoding, encoding or [])))
    text.say(spec if out == "-" else f"{spec}\nWrote {out}. Try next: graphbuilder check {shlex.quote(out)}")


def _file_encoding(option: str) -> tuple[str, str]:
    from graphbuilder_ops.spec.origins import known_encoding

    pattern, _, encoding = option.rpartition("=")
    if not pattern:
        raise GraphBuilderError(f"--encoding {option} names no file. Write it as 'old.csv=cp1252' or '*.csv=cp1252'.")
    try:
        return pattern, known_encoding(encoding)
    except ValueError as error:
        raise GraphBuilderError(f"--encoding: {error}") from None


def check(
    inputs: Inputs, kind: Kind = None, sets: Sets = None, engine: EngineOption = "embedded", date: Date = None
) -> None:
    """Try a spec on a sample, and show what it maps. Publishes nothing."""
    spec = given_spec(inputs, kind, sets)
    from graphbuilder_ops.jobs.building.check import check

    with _advice_for(kind):
        checked = check(spec, engine, date)
    text.say(text.check_report(checked))
    if checked.would_fail:
        raise GraphBuilderError(checked.would_fail)


def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from graphbuilder_ops.spec.load import json_schema

    text.say(json.dumps(json_schema(), indent=1))
