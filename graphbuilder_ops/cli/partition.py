"""The `partition` command."""

import time
from typing import Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument


def partition(
    graph: GraphArgument,
    parts: Annotated[int | None, typer.Option(metavar="K", help="How many partitions, from 1 to 4,096.")] = None,
    method: Annotated[str | None, typer.Option(help="auto, best, greedy, oblivious, grid or random.")] = None,
    passes: Annotated[int | None, typer.Option(help="The effort of auto and best.")] = None,
    max_task_edges: Annotated[int | None, typer.Option(help="The most edges that one task holds.")] = None,
    seed: Annotated[int | None, typer.Option(help="Another seed gives another cut.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Print each method's figures, and commit nothing.")
    ] = False,
    engine: EngineOption = "embedded",
) -> None:
    """Cut the latest snapshot anew, and commit it. A setting that is not given stays as the snapshot has it."""
    if compare and method:
        raise GraphBuilderError("--compare tries every method. Leave out --method, or --compare.")
    from graphbuilder_engine.choose import open_engine
    from graphbuilder_ops.cli.progress import progress
    from graphbuilder_ops.jobs import repartition

    started = time.perf_counter()
    settings = {"parts": parts, "method": method, "passes": passes, "max_task_edges": max_task_edges, "seed": seed}
    with open_engine(engine) as running, progress(running) as on_stage:
        if compare:
            lines = [f"{'Method':<9}  replication factor  balance  seconds"] + [
                f"{it.method:<9}  {it.replication_factor:18.3f}  {it.balance:7.3f}  {it.seconds:7.2f}"
                for it in repartition.compare(graph, settings, running, on_stage)
            ]
        else:
            snapshot, is_new = repartition.recut(graph, settings, running, on_stage)
            cut, seconds = snapshot.manifest.partition, time.perf_counter() - started
            lines = [
                (f"Cut {snapshot.uri} in {seconds:.1f} s" if is_new else f"Nothing has changed since {snapshot.uri}")
                + f": {cut.parts} parts by {cut.method}, replication factor {cut.replication_factor:.2f}, "
                f"balance {cut.balance:.2f}."
            ]
    text.say("\n".join(lines))


COMMANDS = [partition]
