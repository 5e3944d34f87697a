"""The export job. An export appears whole or not at all, and replaces nothing but an earlier export."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.exports.delta import PREVIOUS, Delta, DeltaFormat
from graphbuilder_ops.exports.formats import choose_format, spec_exports
from graphbuilder_ops.jobs.lifecycle import Job, open_job
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.holdings import Holding, Recorder
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.results import Result

RECORD = "export.json"  # written last
_UNFINISHED = "_unfinished"


class Exported(NamedTuple):
    folder: str
    usage: str
    """How to load it."""
    notes: list[str]
    """What the format made us change."""


def export(
    graph: GraphLike,
    to: str,
    out: str | os.PathLike[str],
    engine: Any = "embedded",
    **options: Any,
) -> Exported:
    """Write a snapshot to the folder `out` in the format `to`."""
    format, snapshot = choose_format(to, options), open_graph(graph)
    return _export(snapshot, format, Location(resolve(out)), engine)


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
    folder = (Location(resolve(out)) if out else graph.root / "exports") / str(graph.id) / to
    if is_series := options.get("since") == PREVIOUS:
        options = options | {"since": _previous(folder)}
    format, record = choose_format(to, options), _record(folder)
    # A delta may have been applied already, so it is never written again.
    if (is_series and record.get("snapshot_folder") == graph.folder.uri) or _origin(
        graph, format
    ).items() <= record.items():
        return Exported(folder.uri, record["usage"], record["notes"])
    if not is_series:
        return _export(graph, format, folder, engine, tasks)
    holding = Holding.of(graph, graph.require_results(format.results))
    (recorder := Recorder(graph.root, (folder.parent.parent / "SNAPSHOT" / to).uri, holding, [])).begin()
    exported = _export(graph, format, folder, engine, tasks)
    recorder.finish()
    return exported


def _previous(folder: Location) -> str | None:
    """Of the spec's exports in this format, that of the last snapshot before this one's."""
    numbers = [int(child.name) for child, _ in folder.parent.parent.children() if child.name.isdecimal()]
    earlier = (
        folder.parent.parent / str(number) / folder.name
        for number in sorted(numbers)[::-1]
        if number < int(folder.parent.name)
    )
    return next((place.uri for place in earlier if _record(place)), None)


def exported_files(folder: Location, snapshot: str) -> set[str]:
    """What an export of the snapshot in that folder wrote, from the export's folder."""
    record = _record(folder)
    return {RECORD, *record["files"]} if record and record["snapshot_folder"].endswith(f"/{snapshot}") else set()


def _origin(graph: Graph, format: Format) -> dict[str, Any]:
    results = {name: result.id for name, result in graph.require_results(format.results).items()}
    return {"snapshot_folder": graph.folder.uri, "options": format.model_dump(mode="json"), "results": results}


def _record(folder: Location) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return record if isinstance(record, dict) and "snapshot_folder" in record else {}


def _require_replaceable(out: Location) -> None:
    if out.info().is_file:
        raise GraphBuilderError(f"{out} is a file, but an export is a folder. Choose another place.")
    if (out / _UNFINISHED).exists():
        return
    ours = {out / name for name in (RECORD, *record["files"])} if (record := _record(out)) else set()
    if others := [file for file in out.files() if file not in ours]:
        raise GraphBuilderError(f"{out} holds other files, such as {others[0].name}. Choose a new or empty folder.")


def _export(graph: Graph, format: Format, out: Location, engine: Any, tasks: Tasks | None = None) -> Exported:
    origin = _origin(graph, format)
    with open_job(graph, engine, tasks) as job, job.step("export"):
        if not isinstance(format, DeltaFormat) or format.since is None:
            return write_whole(job, graph, format.results, origin, format.write, out)
        base, results = _base(graph, format)
        with lease(graph.root, base.id):
            return write_whole(
                job,
                graph,
                format.results,
                origin,
                lambda new: format.write_delta(Delta(new.of(base, results), new)),
                out,
            )


def _base(graph: Graph, format: DeltaFormat) -> tuple[Graph, dict[str, Result]]:
    """The snapshot and the results that `since` names."""
    if isinstance(format.since, int):
        if format.results:
            raise GraphBuilderError(
                "With `results`, give as `since` the last export's folder, which names those it had."
            )
        return open_graph(f"{graph.root}@{format.since}"), {}
    if not (record := _record(Location(resolve(format.since or "")))):
        raise GraphBuilderError(f"since: {format.since} holds no export. Give an export's folder, or a snapshot's id.")
    # An export from before there were deltas has no holding.
    base = "holding" in record and Holding.model_validate(record["holding"]).open(graph.root)
    if not base:
        raise GraphBuilderError(
            f"{graph.root} lacks snapshot {record['snapshot']} as {format.since} had it, or one of its results. "
            "Export without `since`, for an empty database."
        )
    return base


def write_whole(
    job: Job,
    graph: Graph,
    results: list[str] | None,
    origin: dict[str, Any],
    write: Callable[[Export], str],
    out: Location,
) -> Exported:
    """`write` is as a format's, and `origin` goes into the record."""
    _require_replaceable(out)
    # S3 cannot rename a folder, so there the record, written last, is what makes an export whole.
    draft = out.parent / f".{out.name}-{unique_name()}" if out.is_local else out
    carried = graph.require_results(results)
    if not out.is_local:
        (out / _UNFINISHED).write(b"")
        for file in [out / RECORD, *(file for file in out.files() if file.name != _UNFINISHED)]:
            file.delete()
    try:
        with job.workspace(draft.uri) as runner:
            usage = write(export := Export(graph, draft, out, runner, carried))
        files = [file.uri.removeprefix(f"{draft}/") for file in draft.files() if file.name != _UNFINISHED]
        record = {
            "graph": graph.manifest.name,
            "snapshot": graph.id,
            "snapshot_folder": graph.folder.uri,
            "holding": Holding.of(graph, carried).model_dump(),
            **origin,
            "usage": usage,
            "notes": export.notes,
            "files": files,
        }
        (draft / RECORD).write(json.dumps(record, indent=1).encode())
        if out.is_local:
            _require_replaceable(out)
            _swap_in(Path(draft.path), Path(out.path).resolve())
        (out / _UNFINISHED).delete()
    except BaseException:
        draft.delete()
        raise
    return Exported(out.uri, usage, export.notes)


def _swap_in(draft: Path, out: Path) -> None:
    old = draft.with_name(f"{draft.name}-old")
    if out.exists():
        out.rename(old)
    draft.rename(out)
    Location(str(old)).delete()
