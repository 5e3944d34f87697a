"""The `tune` command."""

import shlex
import sys
from typing import Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import Date, EngineOption, Sets

_SUBJECT = "A spec; or after --, a spark-submit command with {scratch} for its output folder."


def tune(
    words: Annotated[list[str], typer.Argument(metavar="SPEC | -- COMMAND...", help=_SUBJECT)],
    trials: Annotated[int | None, typer.Option(help="The most trials. 30 unless --minutes is given.")] = None,
    minutes: Annotated[float | None, typer.Option(help="About how long all the runs may take.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="ROWS", help="Read only so many rows of each source.")] = None,
    engine: EngineOption = "embedded",
    sets: Sets = None,
    date: Date = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B,...", help="Try these values of a setting.")
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Leave a setting as it is.")] = None,
    profile: Annotated[str | None, typer.Option(metavar="FILE", help="Where the result goes instead.")] = None,
    scratch: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where trials write, or an s3:// URI.")] = None,
    repeatable: Annotated[bool, typer.Option("--repeatable", help="The command needs no {scratch}.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget the trials of an earlier search.")] = False,
    seed: Annotated[int, typer.Option(help="For the search.")] = 0,
) -> None:
    """Find the fastest engine settings for a build or a Spark job."""
    values = {key: listed.split(",") for key, _, listed in (setting.partition("=") for setting in vary or ())}
    for key in (key for key, listed in values.items() if not all(listed)):
        raise GraphBuilderError(f"--vary {key}: write it as KEY=A,B,..., like --vary tasks.size=16m,256m.")
    from graphbuilder_ops.jobs.tuning.tune import tune

    is_command = len(words) > 1
    tuned = tune(
        words if is_command else words[0],
        engine,
        trials=trials,
        minutes=minutes,
        sample=sample,
        overrides=sets or (),
        as_of=date,
        vary=values,
        keep=keep or (),
        profile=profile,
        scratch=scratch,
        repeatable=repeatable,
        fresh=fresh,
        seed=seed,
        on_run=lambda journal: print(text.printable(journal.last_run()), file=sys.stderr, flush=True),
    )
    text.say(tuned.summary())
    if tuned.settings and is_command:
        from graphbuilder_ops.tuning.submit import as_options

        text.say(f"Add these after spark-submit's other options:\n  {shlex.join(as_options(tuned.settings))}")
