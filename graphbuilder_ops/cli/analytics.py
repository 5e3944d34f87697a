"""The commands that compute a result and commit it. An option that is not given takes the spec model's default."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument

if TYPE_CHECKING:
    from graphbuilder_ops.store.graph import Graph
    from graphbuilder_ops.store.results import Result

Edges = Annotated[
    list[str] | None, typer.Option(metavar="TYPE", help="An edge type to use; repeat it. All by default.")
]
Weight = Annotated[
    str | None, typer.Option(metavar="PROPERTY", help="A numeric property as the weight, or none for 1.")
]
Name = Annotated[str | None, typer.Option(help="The result's name. The command's by default.")]
Scratch = Annotated[str | None, typer.Option(metavar="FOLDER", help="For working data. Beside the graph by default.")]
Memory = Annotated[int | None, typer.Option(metavar="BYTES", help="Working data that a process may keep (1 GiB).")]
_SHOWN_VALUES = 50


def svd(
    graph: GraphArgument,
    rank: Annotated[int, typer.Option(metavar="K", help="How many singular values.")],
    edges: Edges = None,
    weight: Weight = None,
    name: Name = None,
    method: Annotated[str | None, typer.Option(help="auto, gramian, tsqr, lanczos, arpack or randomized.")] = None,
    tolerance: Annotated[float | None, typer.Option(help="The residual allowed, relative to its value (1e-8).")] = None,
    layout: Annotated[str | None, typer.Option(help="grid, or cut to use the snapshot's partitions.")] = None,
    cold: Annotated[bool, typer.Option("--cold", help="Do not start from the last result.")] = False,
    max_passes: Annotated[int | None, typer.Option(help="Fail after reading the matrix this often (2000).")] = None,
    seed: Annotated[int | None, typer.Option(help="For the random start (0).")] = None,
    scratch: Scratch = None,
    memory: Memory = None,
    engine: EngineOption = "embedded",
) -> None:
    """Compute the largest singular values and vectors of the adjacency matrix, and commit them."""
    common = {"edges": edges, "weight": weight, "name": name, "scratch": scratch, "memory": memory}
    own = {"rank": rank, "method": method, "tolerance": tolerance, "layout": layout, "max_passes": max_passes}
    found = run_analysis("svd", graph, common | own | {"warm": not cold, "seed": seed}, engine).summary
    (rows, cols), values = found["shape"], found["values"]
    sides = f" ({found['row_type']} by {found['column_type']})" if found["row_type"] else ""
    shown = " ".join(f"{value:.10g}" for value in values[:_SHOWN_VALUES]) + " ..." * (len(values) > _SHOWN_VALUES)
    warm = ", from the last result" if found["warm_start"] else ""
    text.say(
        f"  matrix     {rows:,} x {cols:,}{sides}\n"
        f"  method     {found['method']}, {found['passes']} passes{warm}\n"
        f"  residuals  at most {max(found['residuals']):.1e}\n"
        + textwrap.fill(shown, 100, initial_indent="  values     ", subsequent_indent=" " * 13)
    )


def results_description(graph: "Graph") -> str:
    """What `show` adds about a graph's results."""
    lines = [
        f"\n  {name}: {result.page or ', '.join(result.manifest.columns.names)} by {result.manifest.job}, "
        f"from {'this snapshot' if result.snapshot == graph.id else f'snapshot {result.snapshot}'}"
        for name, result in graph.results().items()
    ]
    return "\n\nResults" * bool(lines) + "".join(lines)


def run_analysis(job: str, graph: str, settings: dict[str, Any], engine: str) -> "Result":
    from graphbuilder_engine.choose import open_engine
    from graphbuilder_ops.cli.progress import progress
    from graphbuilder_ops.jobs.results import checked_settings, run_job
    from graphbuilder_ops.store.graph import open_graph

    checked, snapshot = checked_settings(job, settings), open_graph(graph)
    with open_engine(engine) as running, progress(running) as on_stage:
        on_stage(job)
        result, is_new = run_job(snapshot, job, checked, running)
    if is_new:
        text.say(f"Committed {result.manifest.name} for {snapshot.uri} in {result.manifest.seconds:.1f} s.")
    else:
        text.say(f"Nothing has changed since {result.manifest.name} was computed for {snapshot.uri}.")
    return result


COMMANDS = [svd]
