"""The `demo` command."""

import shlex
from typing import Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.building import build_and_report


def demo(out: Annotated[str, typer.Option(help="Where the graph goes.")] = "demo-graph") -> None:
    """Build, analyse and report on a small invented graph."""
    from graphbuilder_engine.storage import Location, resolve
    from graphbuilder_ops.jobs.building.demo import analyse_demo, write_demo
    from graphbuilder_ops.jobs.building.run import Run
    from graphbuilder_ops.jobs.results.report import report
    from graphbuilder_ops.spec.load import load_spec
    from graphbuilder_ops.store.graph import open_graph

    build_and_report(Run.freeze(load_spec(write_demo(Location(resolve(out)) / "input")), out), "embedded")
    snapshot, graph = open_graph(out), shlex.quote(out)
    text.say(f"  results    {', '.join(analyse_demo(snapshot))}")
    text.say(
        f"\nOpen the report in a browser:\n  {report(snapshot)}\n"
        f"\nTry next:\n  graphbuilder show {graph}\n  graphbuilder vertex {graph} Mystery\n"
        f"  graphbuilder recommend {graph}\n"
        f"  graphbuilder export {graph} --to neo4j --out {graph}-neo4j\n"
        f"  graphbuilder build {graph}/input/library.yaml --out {graph} --set partition.parts=16\n"
        "  graphbuilder init YOUR_FILES...\n"
        f"\nOr search the graph and walk through it in a browser:\n  graphbuilder explore {graph}"
    )
