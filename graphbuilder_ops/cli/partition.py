"""The `partition` command."""

import time
from typing import Annotated, Any

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument
from graphbuilder_ops.cli.options import with_options
from graphbuilder_ops.spec.partition import Partition


@with_options(Partition, show_defaults=False)
def partition(
    graph: GraphArgument,
    seed: Annotated[int | None, typer.Option(help="Another seed gives another cut.")] = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Print each method's figures, and commit nothing.")
    ] = False,
    engine: EngineOption = "embedded",
    **settings: Any,
) -> None:
    """Cut the latest snapshot anew, and commit it. A setting that is not given stays as the snapshot has it."""
    if compare and settings["method"]:
        raise GraphBuilderError("--compare tries every method. Leave out --method, or --compare.")
    from graphbuilder_ops.jobs.maintenance import repartition

    started, settings["seed"] = time.perf_counter(), seed
    if compare:
        lines = [
            f"{row.method:<9}  {row.replication_factor:18.3f}  {row.balance:7.3f}  {row.seconds:7.2f}"
            for row in repartition.compare(graph, settings, engine)
        ]
        text.say("\n".join([f"{'Method':<9}  replication factor  balance  seconds", *lines]))
        return
    snapshot, is_new, _ = repartition.recut(graph, settings, engine)
    seconds = time.perf_counter() - started
    outcome = f"Cut {snapshot.uri} in {seconds:.1f} s" if is_new else f"Nothing has changed since {snapshot.uri}"
    text.say(f"{outcome}: {text.cut_figures(snapshot.manifest)}.")
