"""The commands that compare, list, restore and remove snapshots."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import EngineOption, GraphArgument

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.diff import Diff
    from graphbuilder_ops.jobs.gc import Collection
    from graphbuilder_ops.jobs.history import Snapshot

AsJson = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]


def diff(
    old: Annotated[str, typer.Argument(metavar="GRAPH@A", help="Alone, it is compared with the one before it.")],
    new: Annotated[str | None, typer.Argument(metavar="[GRAPH@B]")] = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="Write the rows there, as Parquet.")] = None,
    results: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A result to compare; repeat it.")] = None,
    as_json: AsJson = False,
    engine: EngineOption = "embedded",
) -> None:
    """Show the vertices and edges that were added, removed and changed."""
    from graphbuilder_engine.choose import open_engine
    from graphbuilder_ops.cli.progress import progress
    from graphbuilder_ops.jobs.diff import diff

    with open_engine(engine) as running, progress(running) as on_stage:
        on_stage("diff")
        found = diff(old, new, out, running, results)
    text.say(json.dumps(found.describe(), indent=1) if as_json else _diff_report(found))


def history(graph: GraphArgument, as_json: AsJson = False) -> None:
    """List a graph's snapshots."""
    from graphbuilder_ops.jobs.history import history

    snapshots = history(graph)
    if as_json:
        text.say(json.dumps([it._asdict() for it in snapshots], indent=1, default=lambda time: time.isoformat()))
        return
    header = ("Snapshot", "as of (UTC)", "committed", "vertices", "edges", "")
    text.say(text.table(header, [_history_row(snapshot) for snapshot in snapshots]))


def rollback(
    graph: Annotated[str, typer.Argument(metavar="GRAPH@ID", help="The snapshot to go back to.")],
    to: Annotated[int | None, typer.Option(metavar="ID", help="Instead of @ID.")] = None,
    engine: EngineOption = "embedded",
) -> None:
    """Publish a new snapshot with an old one's content."""
    from graphbuilder_ops.jobs.rollback import rollback
    from graphbuilder_ops.store.graph import open_graph

    before = open_graph(open_graph(graph).root.uri)
    latest = rollback(graph, to, engine)
    if latest.id == before.id:
        text.say(f"Nothing to do: the latest snapshot, {latest.uri}, has that content.")
        return
    restored = latest.manifest.restores or 0
    lines = [f"Published {latest.uri} with the content of snapshot {restored}: {text.counts_of(latest.manifest)}."]
    if others := [name for name, result in latest.results().items() if result.snapshot > restored]:
        lines.append(f"These results come from later snapshots, so compute them again: {', '.join(others)}.")
    text.say("\n".join([*lines, "The next build reads the input as it is then, so mend that first."]))


def gc(
    graph: GraphArgument,
    keep: Annotated[int | None, typer.Option(metavar="N", help="Keep the last N snapshots.")] = None,
    days: Annotated[float | None, typer.Option(metavar="D", help="Keep the snapshots of the last D days.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    grace_hours: Annotated[float, typer.Option(metavar="H", help="How long a killed job's files stay.")] = 24,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="TARGET", help="A database that needs its snapshot no more.")
    ] = None,
) -> None:
    """Remove old snapshots, superseded results, and what killed jobs left."""
    from graphbuilder_ops.jobs.gc import gc

    text.say(_gc_report(gc(graph, keep, days, dry_run=dry_run, grace_hours=grace_hours, forget=forget), dry_run))


def _diff_report(found: "Diff") -> str:
    lines, tables = [f"From {found.old.uri} to {found.new.uri}"], []
    for name, title, counts in (("vertices", "Vertex type", found.vertices), ("edges", "Edge type", found.edges)):
        lines.append(f"  {name:<9} {counts.added:,} added, {counts.removed:,} removed, {counts.changed:,} changed")
        rows = [
            (type, *(f"{n:,}" for n in it[:3]), ", ".join(f"{column} ({n:,})" for column, n in it.columns.items()))
            for type, it in counts.types.items()
        ]
        tables.append(text.table((title, "added", "removed", "changed", "in"), rows))
    written = found.folder and f"The rows are in {found.folder}, under added, removed, changed and outdated."
    return "\n\n".join(filter(None, ["\n".join(lines), *tables, "\n".join(found.schema), written]))


def _history_row(snapshot: "Snapshot") -> list[str]:
    remarks = [
        "latest" * snapshot.is_latest,
        "removed by gc" if snapshot.is_collected else "missing or damaged" * (snapshot.edges is None),
        snapshot.restores and f"rollback to {snapshot.restores}",
        snapshot.results and f"results: {', '.join(snapshot.results)}",
        snapshot.loaded_into and f"loaded into {', '.join(snapshot.loaded_into)}",
    ]
    times = [f"{it:%Y-%m-%d %H:%M:%S}" for it in (snapshot.as_of, snapshot.committed_at)]
    counts = ["" if it is None else f"{it:,}" for it in (snapshot.vertices, snapshot.edges)]
    return [str(snapshot.id), *times, *counts, "; ".join(str(it) for it in remarks if it)]


def _gc_report(collection: "Collection", dry_run: bool) -> str:
    removed = collection.removed
    size = text.size_of(sum(it.bytes for it in removed))
    total = f"{'Would remove' if dry_run else 'Removed'} {sum(it.files for it in removed):,} files, {size}."
    parts = [
        text.table(("Keeps snapshot", "because"), [(str(id), "; ".join(it)) for id, it in collection.kept.items()]),
        text.table(
            ("Would remove" if dry_run else "Removed", "files", "size", "from"),
            [(it.what, f"{it.files:,}", text.size_of(it.bytes), it.folder) for it in removed],
        ),
        "\n".join(f"{file} stays, as GraphBuilder did not write it." for file in collection.foreign),
        total if removed else "There is nothing to remove.",
    ]
    return "\n\n".join(filter(None, parts))


COMMANDS = [diff, history, rollback, gc]
