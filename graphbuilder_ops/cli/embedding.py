"""The commands that make vectors for vertices, and use them."""

from typing import Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.analytics import Edges, Memory, Name, Scratch, Weight, run_analysis
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument

Seed = Annotated[int | None, typer.Option(help="For the random start (0).")]


def embed(
    graph: GraphArgument,
    dim: Annotated[int | None, typer.Option(metavar="D", help="How many numbers in a vector (128).")] = None,
    method: Annotated[str | None, typer.Option(help="propagated (the default) or spectral.")] = None,
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    directed: Annotated[bool, typer.Option("--directed", help="Half for outgoing edges, half for incoming.")] = False,
    length: Annotated[float | None, typer.Option(help="Of each vector (the square root of 2).")] = None,
    regularization: Annotated[float | None, typer.Option(help="The share of a typical degree added to each.")] = None,
    rounds: Annotated[int | None, typer.Option(help="For propagated: the rounds of a cold run (10).")] = None,
    tolerance: Annotated[float | None, typer.Option(help="For spectral: the residual allowed (1e-3).")] = None,
    cold: Annotated[bool, typer.Option("--cold", help="Do not start from the last result.")] = False,
    no_align: Annotated[bool, typer.Option("--no-align", help="Do not rotate onto the last result.")] = False,
    seed: Seed = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Give each vertex a vector that stays comparable with its last one, and commit them."""
    common = {"edges": edges, "weight": weight, "name": name, "scratch": scratch, "memory": memory, "seed": seed}
    shape = {"dim": dim, "method": method, "directed": directed, "length": length, "regularization": regularization}
    effort = {"rounds": rounds, "tolerance": tolerance, "warm": not cold, "align": not no_align}
    result = run_analysis("embed", graph, common | shape | effort, engine)
    found, vertices = result.summary, sum(file.rows for file in result.manifest.files)
    zeros = f"; {found['without_edges']:,} are zeros, for want of an edge" * bool(found["without_edges"])
    warm = ", from the last result" * bool(found["warm_start"])
    text.say(
        f"  vectors    {vertices:,} of {found['dim']} numbers{zeros}\n"
        f"  method     {found['method']}, {found['passes']} passes{warm}"
    )
    if drift := found["drift"]:
        text.say(
            f"  drift      median cosine {drift['median_cosine']:.4f} to the last vectors; "
            f"{drift['moved']:,} of {drift['compared']:,} are below 0.9"
        )
    else:
        text.say("  drift      not measured: these vectors are not aligned with any earlier ones")


COMMANDS = [embed]
