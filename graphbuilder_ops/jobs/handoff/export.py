"""The export job. An export appears whole or not at all, and replaces nothing but an earlier export."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.exports.delta import PREVIOUS, Delta, DeltaFormat
from graphbuilder_ops.exports.formats import choose_format, spec_exports
from graphbuilder_ops.jobs.handoff.records import EXPORTS, RECORD, ExportRecord, note_copy, numbered_folders
from graphbuilder_ops.jobs.handoff.staging import Staging, sorted_files, staging_for
from graphbuilder_ops.jobs.lifecycle import Job, open_job
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.holdings import Held, Holding, Recorder
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.results import Result


class Exported(NamedTuple):
    folder: str
    usage: str
    """How to load it."""
    notes: list[str]
    """What the format made us change."""
    is_new: bool = True
    """False if a spec's export was there already."""


def export(
    graph: GraphLike,
    to: str,
    out: str | os.PathLike[str],
    engine: Any = "embedded",
    **options: Any,
) -> Exported:
    """Write a snapshot to the folder `out` in the format `to`."""
    format, snapshot = choose_format(to, options), open_graph(graph)
    return write_format(snapshot, snapshot.require_results(format.results), to, format, Location(resolve(out)), engine)


def run_spec_exports(spec: Spec, graph: Graph, engine: Any) -> Iterator[Exported]:
    """An export whose results have never been computed has to wait for them."""
    return (
        export_once(
            graph,
            entry.to,
            entry.out and resolve(entry.out, spec.origin.folder),
            entry.model_extra or {},
            engine,
            spec.tasks,
        )
        for entry, format in zip(spec.export, spec_exports(spec), strict=True)
        if all(map(graph.find_result, format.results or []))
    )


def export_once(
    graph: Graph, to: str, out: str | None, options: dict[str, Any], engine: Any, tasks: Tasks | None = None
) -> Exported:
    """Export to OUT/SNAPSHOT/FORMAT, unless it is there already. OUT is by default the graph's `exports` folder."""
    place = exports_folder(graph, out)
    folder, in_series = place / str(graph.id) / to, options.get("since") == PREVIOUS
    record = ExportRecord.read(folder)
    for other in filter(None, [record, last_export(place, to)]):
        if not other.is_from(graph.root):
            raise GraphBuilderError(
                f"{place} holds {to} exports of another graph, {Location(other.snapshot_folder).parent.parent}. "
                "Give each graph's export its own `out`, or move those exports away."
            )
    if in_series and record:  # a delta may have been applied already, so it never changes
        if record.applied or record.is_whole(folder):
            return Exported(folder.uri, record.usage, record.notes, is_new=False)
        return write_again(graph.root, folder, record, engine)
    format = choose_format(to, options | {"since": _previous(folder)} if in_series else options)
    holding = Holding.of(graph, results := graph.require_results(format.results))
    asked = (holding, format.model_dump(mode="json"))
    if record and (record.held(graph.root), record.options) == asked and record.is_whole(folder):
        return Exported(folder.uri, record.usage, record.notes, is_new=False)
    recorder = Recorder(graph.root, (place / "SNAPSHOT" / to).uri, holding, [])
    if in_series:
        recorder.begin()
    exported = write_format(graph, results, to, format, folder, engine, tasks, in_series)
    recorder.finish()
    return exported


def exports_folder(graph: Graph, out: str | None) -> Location:
    return Location(resolve(out)) if out else graph.root / EXPORTS


def last_export(place: Location, to: str) -> ExportRecord | None:
    records = (ExportRecord.read(folder / to) for folder in reversed(numbered_folders(place).values()))
    return next(filter(None, records), None)


def _previous(folder: Location) -> str | None:
    """Of the spec's exports in this format, that of the last snapshot before this one's."""
    numbered = numbered_folders(folder.parent.parent)
    for earlier in (numbered[id] / folder.name for id in reversed(numbered) if id < int(folder.parent.name)):
        if ExportRecord.read(earlier):
            return earlier.uri
        if sorted_files(earlier)[1]:
            raise GraphBuilderError(
                f"{earlier / RECORD} is missing or damaged, so what the database holds is unknown. Restore it; or "
                f"move away all of {folder.parent.parent}/*/{folder.name}, to start with a whole export."
            )
    return None


def write_again(root: Location, folder: Location, record: ExportRecord, engine: Any) -> Exported:
    """With the same snapshot, results and options."""
    if not (held := record.held(root).open(root)):
        raise GraphBuilderError(
            f"{folder} has lost files, and {root} no longer has what they were made from. Restore them; or, if the "
            f"database has this export, run `graphbuilder applied {root} {record.snapshot}`."
        )
    to = record.to or folder.name
    format = choose_format(to, record.options)
    return write_format(held.graph, held.results, to, format, folder, engine, in_series=record.in_series)


def write_format(
    graph: Graph,
    results: dict[str, Result],
    to: str,
    format: Format,
    out: Location,
    engine: Any,
    tasks: Tasks | None = None,
    in_series: bool | None = False,
) -> Exported:
    facts = {"to": to, "options": format.model_dump(mode="json"), "in_series": in_series}
    with open_job(graph, engine, tasks) as job, job.step("export"):
        if not isinstance(format, DeltaFormat) or format.since is None:
            return write_whole(job, graph, results, format.write, out, **facts)
        base = _base(graph, format)
        with lease(graph.root, base.graph.id):
            return write_whole(
                job, graph, results, lambda new: format.write_delta(Delta.since(base, new)), out, **facts
            )


def _base(graph: Graph, format: DeltaFormat) -> Held:
    """The snapshot and the results that `since` names."""
    if isinstance(format.since, int):
        if format.results:
            raise GraphBuilderError(
                "With `results`, give as `since` the last export's folder, which names those it had."
            )
        return Held.at_any_time(open_graph(f"{graph.root}@{format.since}"), {})
    if not (record := ExportRecord.read(Location(resolve(format.since or "")))):
        raise GraphBuilderError(f"since: {format.since} holds no export. Give an export's folder, or a snapshot's id.")
    if not (base := record.held(graph.root).open(graph.root)):
        raise GraphBuilderError(
            f"{graph.root} lacks snapshot {record.snapshot} as {format.since} had it, or one of its results. "
            "Export without `since`, for an empty database."
        )
    return Held.at_any_time(base.graph, base.results)


@contextmanager
def open_export(
    job: Job, graph: Graph, results: dict[str, Result], staging: Staging | None = None, scratch: str | None = None
) -> Iterator[Export]:
    """What a format, a load or a diff works on. Without `staging`, its files last only as long as it is open."""
    with job.workspace(staging.work.uri if staging else scratch) as runner:
        passing = Staging(runner.folder / "files", runner.folder)
        stale = [
            f"The result {name} is from snapshot {result.snapshot}, and has no value for vertices that were not in it."
            for name, result in results.items()
            if result.snapshot != graph.id
        ]
        yield Export(graph, (staging or passing).files, (staging or passing).out, runner, results, stale)


def write_whole(
    job: Job, graph: Graph, results: dict[str, Result], write: Callable[[Export], str], out: Location, **facts: Any
) -> Exported:
    """`write` is as a format's, and `facts` go into the record."""
    with staging_for(out) as staging:
        with open_export(job, graph, results, staging) as export:
            usage = write(export)
        sizes, holding = staging.written(), Holding.of(graph, results)
        record = ExportRecord(
            graph=graph.manifest.name,
            snapshot=graph.id,
            snapshot_folder=graph.folder.uri,
            lineage=Log(graph.root).lineage(),
            holding=holding,
            results=holding.results,
            usage=usage,
            notes=export.notes,
            files=list(sizes),
            size=sum(sizes.values()),
            **facts,
        )
        if out.parent.parent != graph.root / EXPORTS:
            note_copy(graph.root, out)
        staging.publish(record)
    return Exported(out.uri, usage, export.notes)
