"""The commands that make vectors for vertices, and use them."""

import json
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


def similar(
    graph: GraphArgument,
    key: Annotated[str, typer.Argument(help="The vertex's key.")],
    top: Annotated[int, typer.Option(metavar="N", help="How many to list.")] = 10,
    type: Annotated[str | None, typer.Option(help="The vertex's type, if several have its key.")] = None,
    among: Annotated[list[str] | None, typer.Option(metavar="TYPE", help="A type to search; repeat it.")] = None,
    result: Annotated[str, typer.Option(metavar="NAME", help="The result that has the vectors.")] = "embed",
    column: Annotated[str | None, typer.Option(help="For a result with several vectors, such as svd.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the vertices whose vectors are nearest to one vertex's, by cosine."""
    from graphbuilder_ops.jobs.similar import similar

    rows = similar(graph, key, top, type=type, among=among, result=result, column=column).to_pylist()
    width = max((len(row["type"]) for row in rows), default=0)
    lines = (f"{row['cosine']:7.4f}  {row['type']:<{width}}  {row['key']}".replace("\n", "\\n") for row in rows)
    text.say(json.dumps(rows, indent=1) if as_json else "\n".join(lines) or "No other vertex has a vector.")


def train(
    graph: GraphArgument,
    label: Annotated[str, typer.Option(metavar="PROPERTY", help="The property to learn.")],
    features: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A property or result; repeat it.")] = None,
    neighbours: Annotated[bool, typer.Option("--neighbours", help="Learn from each vertex's edges too.")] = False,
    task: Annotated[str | None, typer.Option(help="classes or numbers. By default the label's type decides.")] = None,
    hidden: Annotated[list[int] | None, typer.Option(metavar="SIZE", help="A hidden layer (128); repeat it.")] = None,
    parallel: Annotated[str | None, typer.Option(help="auto, data, gradients or model.")] = None,
    blocks: Annotated[int | None, typer.Option(help="How many tasks share the rows, or the largest layer.")] = None,
    split: Annotated[
        tuple[float, float, float] | None, typer.Option(help="For training, validation and test (0.8 0.1 0.1).")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="At most (100).")] = None,
    patience: Annotated[int | None, typer.Option(help="End after this many epochs without progress (4).")] = None,
    batch: Annotated[int | None, typer.Option(help="The rows of a step.")] = None,
    rate: Annotated[float | None, typer.Option(help="The first learning rate (0.01).")] = None,
    decay: Annotated[float | None, typer.Option(help="The weight decay (0.1).")] = None,
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    seed: Seed = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Learn a property from embeddings and numeric properties, and commit a prediction for every vertex."""
    common = {"edges": edges, "weight": weight, "name": name, "scratch": scratch, "memory": memory, "seed": seed}
    data = {"label": label, "features": features, "neighbours": neighbours, "task": task, "split": split}
    net = {"hidden": hidden, "parallel": parallel, "blocks": blocks, "batch": batch}
    pace = {"epochs": epochs, "patience": patience, "rate": rate, "decay": decay}
    found = run_analysis("train", graph, common | data | net | pace, engine).summary
    resumed = f", {found['resumed_at']} of them from a checkpoint" * bool(found["resumed_at"])
    lines = [
        f"  features   {', '.join(found['features'])}",
        *(f"             {count:,} vertices lack {it}, and get its mean" for it, count in found["missing"].items()),
        f"  net        {' > '.join(f'{size:,}' for size in found['sizes'])}, parallel by {found['parallel']}, "
        f"{found['epochs']} epochs{resumed}",
    ]
    for side, count in found["vertices"].items():
        scores = [f"{it} {value:.4f}" for it, value in found["scores"].get(side, {}).items() if value is not None]
        lines.append(f"  {side:<10} {', '.join([f'{count:,} vertices', *scores])}")
    text.say("\n".join(lines))


COMMANDS = [embed, similar, train]
