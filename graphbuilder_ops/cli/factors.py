"""The `topics` and `recommend` commands."""

import textwrap
from typing import Annotated, Any

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.analytics import Memory, Name, Scratch, Weight, run_analysis
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument

OneType = Annotated[
    str | None,
    typer.Option(metavar="TYPE", help="The edge type. By default the largest from one vertex type to another."),
]
Seed = Annotated[int | None, typer.Option(help="For the random start (0).")]
_SHOWN_TOPICS = 50


def topics(
    graph: GraphArgument,
    topics: Annotated[int, typer.Option(metavar="K", help="How many topics.")],
    edges: OneType = None,
    weight: Weight = None,
    name: Name = None,
    words: Annotated[int | None, typer.Option(help="How many of each topic's words to list (30).")] = None,
    iterations: Annotated[int | None, typer.Option(help="Sweeps over all words (500).")] = None,
    alpha: Annotated[float | None, typer.Option(help="The prior count of a topic in a document (learnt).")] = None,
    beta: Annotated[float | None, typer.Option(help="The prior count of a word in a topic (0.01).")] = None,
    sync_every: Annotated[int | None, typer.Option(help="Sweeps before tasks share their counts (5).")] = None,
    seed: Seed = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Find the topics of a document-word graph by LDA, and commit each topic's words and each document's topics."""
    found = _run("topics", locals())
    text.say(f"  counts     {found['tokens']:,} words, from the {found['weight']} of {_matrix(found)}")
    for number, topic in enumerate(found["topics"][:_SHOWN_TOPICS]):
        text.say(
            f"  {number:>3} {topic['share']:6.1%} {textwrap.shorten(' '.join(topic['words']), 86, placeholder='')}"
        )
    if (more := len(found["topics"]) - _SHOWN_TOPICS) > 0:
        text.say(f"  and {more:,} more, which `graphbuilder show --json` lists")


def recommend(
    graph: GraphArgument,
    top: Annotated[int | None, typer.Option(metavar="N", help="How many items each user gets (10).")] = None,
    implicit: Annotated[
        bool | None,
        typer.Option("--implicit/--explicit", help="Weights are amounts of use, or ratings (unless all are equal)."),
    ] = None,
    edges: OneType = None,
    weight: Weight = None,
    name: Name = None,
    rank: Annotated[int | None, typer.Option(metavar="K", help="How many factors (32).")] = None,
    iterations: Annotated[int | None, typer.Option(help="Updates of all users and items (10).")] = None,
    regularization: Annotated[float | None, typer.Option(help="Holds the factors back (0.1).")] = None,
    alpha: Annotated[float | None, typer.Option(help="Confidence for each unit of an implicit weight (1).")] = None,
    seed: Seed = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Learn tastes from a user-item graph by ALS, and commit each user's best unseen items."""
    found = _run("recommend", locals())
    feedback = "implicit" if found["implicit"] else f"ratings, fitted with an RMSE of {found['rmse']:.3g}"
    text.say(f"  entries    {found['entries']:,} from {_matrix(found)}\n  feedback   {feedback}")
    for example in found["examples"]:
        text.say(textwrap.shorten(f"for {example['user']}: {'; '.join(example['items'])}", 118, initial_indent="  "))


def _run(job: str, arguments: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in arguments.items() if name not in ("graph", "engine")}
    return run_analysis(job, arguments["graph"], settings, arguments["engine"]).summary


def _matrix(found: dict[str, Any]) -> str:
    rows, cols = found["shape"]
    return found["edges"] + f" ({rows:,} {found['row_type']} by {cols:,} {found['column_type']})" * bool(
        found["row_type"]
    )


COMMANDS = [topics, recommend]
