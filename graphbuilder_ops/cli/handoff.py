"""The commands that hand a snapshot to another tool."""

from typing import Annotated, Any

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument
from graphbuilder_ops.registry import EXPORT_FORMATS

Results = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A result to carry as properties; repeat it.")]
Options = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other option.")]


def export(
    graph: GraphArgument,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help=f"{', '.join(EXPORT_FORMATS.own)}, or one that a package adds.")
    ],
    out: Annotated[str, typer.Option(metavar="FOLDER", help="A new or empty folder, or an s3:// prefix.")],
    results: Results = None,
    features: Annotated[list[str] | None, typer.Option(metavar="PROPERTY", help="For dgl and pyg; repeat it.")] = None,
    label: Annotated[str | None, typer.Option(metavar="PROPERTY", help="For dgl and pyg.")] = None,
    gzip: Annotated[bool, typer.Option("--gzip", help="For json.")] = False,
    since: Annotated[
        str | None, typer.Option(metavar="ID | FOLDER", help="For neptune: the delta since a snapshot or an export.")
    ] = None,
    sets: Options = None,
    engine: EngineOption = "embedded",
) -> None:
    """Write a snapshot in another tool's format."""
    from graphbuilder_ops.jobs.handoff.export import export

    options = _options(sets, results=results, features=features, label=label, gzip=gzip, since=since)
    exported = export(graph, to, out, engine, **options)
    text.say(text.export_report(exported))


def load(
    graph: GraphArgument,
    into: Annotated[
        str | None, typer.Option(metavar="URI", help="A Ladybug database's path, or bolt://HOST:PORT.")
    ] = None,
    results: Results = None,
    whole: Annotated[bool, typer.Option("--whole", help="Write every row, and not just the delta.")] = False,
    sets: Options = None,
    engine: EngineOption = "embedded",
) -> None:
    """Load a snapshot into Ladybug or a running Neo4j. The login is NEO4J_USERNAME with NEO4J_PASSWORD."""
    from graphbuilder_ops.jobs.handoff.load import load

    loaded = load(graph, into, engine, **_options(sets, results=results, whole=whole))
    statistics = loaded.graph.manifest.statistics
    counts = f"{statistics.vertices:,} vertices and {statistics.edges:,} edges"
    how = f", as the delta since snapshot {' and '.join(map(str, loaded.since))}" * bool(loaded.since)
    how = ", by updating the database's copy of that snapshot" if loaded.since == (loaded.graph.id,) else how
    text.say("\n".join([f"Loaded {loaded.graph.uri}{how}. The database counts its {counts}.", *loaded.notes]))


def applied(
    graph: GraphArgument,
    through: Annotated[int, typer.Argument(metavar="ID", help="The snapshot of the last delta that Neptune has.")],
    to: Annotated[str | None, typer.Option(metavar="FORMAT", help="If the graph has deltas in two formats.")] = None,
) -> None:
    """Record that Neptune has the deltas up to a snapshot. Then `gc` may remove them."""
    from graphbuilder_ops.jobs.handoff.applied import applied

    marked = applied(graph, through, to)
    text.say(f"{len(marked):,} more export(s) count as applied. `gc` removes them with their snapshots.")


def _options(sets: list[str] | None, **flags: Any) -> dict[str, Any]:
    from graphbuilder_engine.errors import GraphBuilderError
    from graphbuilder_ops.spec.load import parsed_overrides

    options = {name: value for name, value in flags.items() if value} | dict(parsed_overrides(sets or []))
    for name in options.keys() & {"graph", "to", "out", "into", "engine"}:
        raise GraphBuilderError(f"--set {name}: that is an argument of its own. See --help.")
    return options
