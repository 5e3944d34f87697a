"""The commands that describe, check, compare, restore, repair and remove snapshots."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.cli import text
from graphbuilder_ops.cli.arguments import AsJson, EngineOption, GraphArgument

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.handoff.diff import Diff
    from graphbuilder_ops.jobs.maintenance.gc import Collection
    from graphbuilder_ops.jobs.maintenance.repair import Repaired
    from graphbuilder_ops.store.history import Snapshot

_MOST_LISTED = 20


def diff(
    old: Annotated[str, typer.Argument(metavar="GRAPH@A", help="Alone, it is compared with the one before it.")],
    new: Annotated[str | None, typer.Argument(metavar="[GRAPH@B]")] = None,
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="Write the rows there, as Parquet.")] = None,
    results: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A result to compare; repeat it.")] = None,
    as_json: AsJson = False,
    engine: EngineOption = "embedded",
) -> None:
    """Show the vertices and edges that differ between two snapshots."""
    from graphbuilder_ops.jobs.handoff.diff import diff

    found = diff(old, new, out, engine, results)
    text.say(json.dumps(found.describe(), indent=1) if as_json else _diff_report(found))


def history(graph: GraphArgument, as_json: AsJson = False) -> None:
    """List a graph's snapshots."""
    from graphbuilder_ops.store.history import history

    snapshots = history(graph)
    if as_json:
        text.say(
            json.dumps([snapshot._asdict() for snapshot in snapshots], indent=1, default=lambda time: time.isoformat())
        )
        return
    header = ("Snapshot", "as of (UTC)", "committed", "vertices", "edges", "")
    text.say(text.table(header, [_history_row(snapshot) for snapshot in snapshots]))


def rollback(
    graph: Annotated[str, typer.Argument(metavar="GRAPH@ID", help="The snapshot to go back to.")],
    to: Annotated[int | None, typer.Option(metavar="ID", help="Instead of @ID.")] = None,
    engine: EngineOption = "embedded",
) -> None:
    """Publish a new snapshot with an old one's content."""
    from graphbuilder_ops.jobs.maintenance.rollback import rollback
    from graphbuilder_ops.store.log import find_log

    head = find_log(graph)[1]
    before = head.latest
    latest = rollback(graph, to, engine)
    if latest.id == before.id:
        text.say(f"Nothing to do: the latest snapshot, {latest.uri}, has that content.")
        return
    restored = latest.manifest.restores or 0
    lines = [f"Published {latest.uri} with the content of snapshot {restored}: {text.counts_of(latest.manifest)}."]
    if others := sorted(head.results.keys() - latest.results().keys()):
        lines.append(f"Only the undone snapshots had these results, so compute them again: {', '.join(others)}.")
    text.say("\n".join([*lines, "The next build reads the input as it is then, so mend that first."]))


def repair(graph: GraphArgument, engine: EngineOption = "embedded") -> None:
    """Mend a graph whose files are missing or damaged. It keeps its uids."""
    from graphbuilder_ops.jobs.maintenance.repair import repair

    text.say(_repair_report(repair(graph, engine)))


def _repair_report(found: "Repaired") -> str:
    lines = [f"Restored {file}" for file in found.restored[:_MOST_LISTED]]
    if others := len(found.restored[_MOST_LISTED:]):
        lines.append(f"Restored {others:,} more.")
    if count := len(found.rebuilt_entries):
        lines.append(
            f"Wrote the log's lost entries anew ({count:,}). Snapshots may have other ids than before, and results "
            "may need computing again: see `graphbuilder history`."
        )
    lines += [f"Removed the damaged record {file}. The next load writes a new one." for file in found.removed]
    lines += [f"What entry {id} committed is whole again." for id in found.recovered]
    lines += [f"Gave up snapshot {id}, which has files that nothing can restore." for id in found.lost_snapshots]
    lines += [f"Gave up the result {name}. Compute it again." for name in found.lost_results]
    if (latest := found.latest) is None:
        lines.append("No snapshot is whole. The uids that could be read are kept: run `graphbuilder build`.")
    elif found.published:
        lines.append(
            f"Published {latest.uri} with the content of snapshot {latest.manifest.restores}, and with every uid that "
            f"could be read: {text.counts_of(latest.manifest)}. Run `graphbuilder build` to bring it up to date."
        )
    else:
        lines.append(f"{latest.uri} is whole." if lines else f"{latest.root} is whole. There is nothing to repair.")
    return "\n".join(lines)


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
    """Remove old snapshots, old results and what killed jobs left."""
    from graphbuilder_ops.jobs.maintenance.gc import gc

    text.say(_gc_report(gc(graph, keep, days, dry_run=dry_run, grace_hours=grace_hours, forget=forget), dry_run))


def _diff_report(found: "Diff") -> str:
    lines, tables = [f"From {found.old.uri} to {found.new.uri}"], []
    for name, title, counts in (("vertices", "Vertex type", found.vertices), ("edges", "Edge type", found.edges)):
        lines.append(f"  {name:<9} {counts.added:,} added, {counts.removed:,} removed, {counts.changed:,} changed")
        rows = [
            (
                type,
                *(f"{n:,}" for n in kind_counts[:3]),
                ", ".join(f"{column} ({n:,})" for column, n in kind_counts.columns.items()),
            )
            for type, kind_counts in counts.types.items()
        ]
        tables.append(text.table((title, "added", "removed", "changed", "in"), rows))
    written = found.folder and f"The rows are in {found.folder}, under added, removed, changed and outdated."
    return "\n\n".join(filter(None, ["\n".join(lines), *tables, "\n".join(found.schema), written]))


def _history_row(snapshot: "Snapshot") -> list[str]:
    remarks = [
        "latest" * snapshot.is_latest,
        "missing or damaged" if snapshot.is_damaged else "removed by gc" * snapshot.is_collected,
        snapshot.restores and f"rollback to {snapshot.restores}",
        snapshot.repairs and ("by repair" if snapshot.restores else "only the uids that repair saved"),
        snapshot.results and f"results: {', '.join(snapshot.results)}",
        snapshot.loaded_into and f"loaded into {', '.join(snapshot.loaded_into)}",
    ]
    times = [f"{moment:%Y-%m-%d %H:%M:%S}" for moment in (snapshot.as_of, snapshot.committed_at)]
    counts = ["" if count is None else f"{count:,}" for count in (snapshot.vertices, snapshot.edges)]
    return [str(snapshot.id), *times, *counts, "; ".join(str(remark) for remark in remarks if remark)]


def _gc_report(collection: "Collection", dry_run: bool) -> str:
    removed = collection.removed
    size = text.size_of(sum(item.bytes for item in removed))
    total = f"{'Would remove' if dry_run else 'Removed'} {sum(item.files for item in removed):,} files, {size}."
    parts = [
        text.table(
            ("Keeps snapshot", "because"), [(str(id), "; ".join(reasons)) for id, reasons in collection.kept.items()]
        ),
        text.table(
            ("Would remove" if dry_run else "Removed", "files", "size", "from"),
            [(item.what, f"{item.files:,}", text.size_of(item.bytes), item.folder) for item in removed],
        ),
        "\n".join(f"{file} stays, as GraphBuilder did not write it." for file in collection.foreign),
        total if removed else "There is nothing to remove.",
    ]
    return "\n\n".join(filter(None, parts))


def show(graph: GraphArgument, as_json: AsJson = False) -> None:
    """Describe a snapshot."""
    from graphbuilder_ops.store.graph import open_graph

    snapshot = open_graph(graph)
    damaged = sorted(snapshot.damaged_results())
    if as_json:
        text.say(json.dumps(snapshot.describe() | {"damaged_results": damaged}, indent=1))
    else:
        notes = (f"\n\nThe result {name} is missing or damaged. Compute it again." for name in damaged)
        text.say(text.description(snapshot) + text.results_description(snapshot) + "".join(notes))


def verify(graph: GraphArgument, engine: EngineOption = "embedded") -> None:
    """Check the files of a snapshot and its results for damage."""
    from graphbuilder_ops.jobs.maintenance.verify import REMEDY, verify
    from graphbuilder_ops.store.graph import open_graph

    snapshot = open_graph(graph)
    if problems := verify(snapshot, engine):
        raise GraphBuilderError("\n".join([f"{snapshot.uri} is damaged:", *problems, REMEDY]))
    files = len(snapshot.manifest.files()) + sum(len(result.manifest.files) for result in snapshot.results().values())
    text.say(f"{snapshot.uri} is whole: {files:,} files match their checksums.")
