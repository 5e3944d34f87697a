"""The command that does all that a spec asks for."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import AsJson, Date, EngineOption, Sets

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.running.night import StepReport
    from graphbuilder_ops.spec.model import Spec
    from graphbuilder_ops.store.commit import Committed
    from graphbuilder_ops.store.graph import Graph


def run(
    spec: Annotated[str, typer.Argument(metavar="SPEC")],
    out: Annotated[
        str | None, typer.Option(metavar="GRAPH", help="A folder or s3:// URI, instead of the spec's.")
    ] = None,
    sets: Sets = None,
    engine: EngineOption = "embedded",
    date: Date = None,
    as_json: AsJson = False,
) -> None:
    """Build, refresh, export, load and collect, as the spec says. Does only what is missing."""
    from graphbuilder_ops.jobs.running.night import NightError, run

    def say(step: "StepReport", built: "Committed | None") -> None:
        if not as_json:
            text.say(text.build_report(built, step.seconds) if built else _step_report(step))

    try:
        night = run(spec, engine, out=out, overrides=sets or (), as_of=date, on_step=say)
    except NightError as error:
        if as_json:
            text.say(json.dumps(error.night.describe(), indent=1))
        raise
    if as_json:
        text.say(json.dumps(night.describe(), indent=1))


def _step_report(step: "StepReport") -> str:
    took = f" in {step.seconds:.1f} s" if step.status == "done" else ""
    notes = [] if step.status == "failed" else step.notes  # the command ends with the errors
    return "\n  ".join([f"{step.name}: {step.status}{took}{f', {step.uri}' if step.uri else ''}", *notes])


def say_what_is_left(spec: "Spec", graph: "Graph") -> None:
    """After `build`, which writes only the exports whose results exist."""
    if not (spec.refresh or spec.export or spec.load or spec.retain):
        return
    from graphbuilder_ops.jobs.nightly.plan import plan

    steps = plan(spec)
    made = {step.makes for step in steps}
    left = [
        step.name.replace("_", " ", 1)
        for step in steps
        if step.job != "export" or any(name in made or not graph.find_result(name) for name in step.reads)
    ]
    if left:
        text.say(f"Left to `graphbuilder run`: {', '.join(left)}.")
