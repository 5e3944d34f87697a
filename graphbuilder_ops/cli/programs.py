"""The commands that run vertex programs."""

from typing import Annotated, Any

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.analytics import Edges, Memory, Name, Scratch, Weight, run_analysis
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument

Sources = Annotated[
    list[str] | None, typer.Option("--source", metavar="KEY", help="A vertex to start from; repeat it.")
]
SourceType = Annotated[
    str | None, typer.Option(metavar="TYPE", help="The sources' type, if their keys are in several.")
]
Checkpoint = Annotated[float | None, typer.Option(metavar="SECONDS", help="How often the state is saved (120).")]


def rank(
    graph: GraphArgument,
    iterations: Annotated[int | None, typer.Option(metavar="N", help="Run exactly so many, from 1/n.")] = None,
    damping: Annotated[float | None, typer.Option(help="The chance to follow an edge (0.85).")] = None,
    tolerance: Annotated[float | None, typer.Option(help="Stop once the ranks change by less in all (1e-8).")] = None,
    sources: Sources = None,
    source_type: SourceType = None,
    restart: Annotated[str | None, typer.Option(metavar="PROPERTY", help="Restart in proportion to it.")] = None,
    cold: Annotated[bool, typer.Option("--cold", help="Do not start from the last result.")] = False,
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    checkpoint_seconds: Checkpoint = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Compute PageRank, and commit it. --source or --restart personalises it."""
    found = _run("rank", locals() | {"warm": not cold})
    warm = ", from the last result" if found["warm_start"] else ""
    text.say(f"  {found['steps']:,} iterations{warm}; the last changed the ranks by {found['change']:.1e}")
    for vertex in found["top"]:
        text.say(f"  {vertex['rank']:<10.4g}  {vertex['type']}  {vertex['key'][:100]}".replace("\n", " "))


def components(
    graph: GraphArgument,
    strong: Annotated[bool, typer.Option("--strong", help="Follow the edges' direction.")] = False,
    edges: Edges = None,
    weight: Annotated[str | None, typer.Option(hidden=True)] = None,
    name: Name = None,
    checkpoint_seconds: Checkpoint = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Find the connected components, and commit them."""
    found = _run("components", locals())
    largest = ", ".join(f"{size:,}" for size in found["largest"])
    text.say(f"  components  {found['components']:,}\n  largest     {largest or 'none'}")


def paths(
    graph: GraphArgument,
    sources: Annotated[list[str], typer.Option("--source", metavar="KEY", help="A vertex to start from; repeat it.")],
    source_type: SourceType = None,
    direction: Annotated[str | None, typer.Option(help="forward (the default), backward or both.")] = None,
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    checkpoint_seconds: Checkpoint = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Compute each vertex's distance from the nearest source, and commit it. --weight none counts edges."""
    found = _run("paths", locals())
    text.say(f"  reached   {found['reached']:,} vertices\n  farthest  {found['farthest']:.10g}")


def propagate(
    graph: GraphArgument,
    damping: Annotated[float | None, typer.Option(help="The share of evidence that a phrase takes on (0.85).")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="A vertex rests once it gains a smaller share (1e-4).")
    ] = None,
    words: Annotated[bool, typer.Option(help="Also spread through the words that keys have in common.")] = True,
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    checkpoint_seconds: Checkpoint = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Spread the seeds' types over a noun-context graph, and commit each phrase's type."""
    for label, count in _run("propagate", locals())["phrases"].items():
        text.say(f"  {label:<13} {count:>10,} phrases")


def _run(job: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options are named as the job's settings are."""
    settings = {key: value for key, value in options.items() if key not in ("graph", "engine", "cold")}
    return run_analysis(job, options["graph"], settings, options["engine"]).summary


COMMANDS = [rank, components, paths, propagate]
