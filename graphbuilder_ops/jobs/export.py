"""The export job. An export appears whole or not at all, and replaces nothing but an earlier export."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from graphbuilder_engine.base import Engine
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_ops.exports.base import Export, Format
from graphbuilder_ops.exports.formats import choose_format, spec_exports
from graphbuilder_ops.spec.model import Spec
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.stages.draft import Runner, Scratch
from graphbuilder_ops.store.graph import Graph, open_graph

RECORD = "export.json"  # written last
_UNFINISHED = "_unfinished"


class Exported(NamedTuple):
    folder: str
    usage: str
    """How to load it."""
    notes: list[str]
    """What the format made us change."""


def export(
    graph: str | os.PathLike[str] | Graph,
    to: str,
    out: str | os.PathLike[str],
    engine: Any = "embedded",
    **options: Any,
) -> Exported:
    """Write a snapshot to the folder `out` in the format `to`."""
    format, snapshot = choose_format(to, options), open_graph(graph)
    with open_engine(engine) as running:
        return _export(snapshot, format, Location(resolve(out)), running)


def run_spec_exports(spec: Spec, graph: Graph, engine: Engine) -> list[Exported]:
    """An export whose results have never been computed has to wait for them."""
    return [
        export_once(graph, it.to, it.out and resolve(it.out, spec.origin.folder), it.model_extra or {}, engine)
        for it, format in zip(spec.export, spec_exports(spec), strict=True)
        if all(map(graph.find_result, format.results or []))
    ]


def export_once(graph: Graph, to: str, out: str | None, options: dict[str, Any], engine: Engine) -> Exported:
    """Export to OUT/SNAPSHOT/FORMAT, unless it is there already. OUT is by default the graph's `exports` folder."""
    format = choose_format(to, options)
    folder = (Location(resolve(out)) if out else graph.root / "exports") / str(graph.id) / to
    record = _record(folder)
    if _origin(graph, format).items() <= record.items():
        return Exported(folder.uri, record["usage"], record["notes"])
    return _export(graph, format, folder, engine)


def prepare(graph: Graph, results: list[str] | None, folder: Location, destination: Location, engine: Engine) -> Export:
    task_bytes = Tasks.model_validate(graph.manifest.spec.get("tasks", {})).size
    runner = Runner(engine, Scratch(folder / "_scratch", task_bytes))
    return Export(graph, folder, destination, runner, {name: graph.require_result(name) for name in results or []})


def _origin(graph: Graph, format: Format) -> dict[str, Any]:
    results = {name: graph.require_result(name).id for name in format.results or []}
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


def _export(graph: Graph, format: Format, out: Location, engine: Engine) -> Exported:
    _require_replaceable(out)
    # S3 cannot rename a folder, so there the record, written last, is what makes an export whole.
    draft = out.parent / f".{out.name}-{unique_name()}" if out.is_local else out
    origin, job = _origin(graph, format), prepare(graph, format.results, draft, out, engine)
    if not out.is_local:
        (out / _UNFINISHED).write(b"")
        for file in [out / RECORD, *(file for file in out.files() if file.name != _UNFINISHED)]:
            file.delete()
    try:
        usage = format.write(job)
        job.runner.scratch.folder.delete()
        files = [file.uri.removeprefix(f"{draft}/") for file in draft.files() if file.name != _UNFINISHED]
        record = {
            "graph": graph.manifest.name,
            "snapshot": graph.id,
            **origin,
            "usage": usage,
            "notes": job.notes,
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
    return Exported(out.uri, usage, job.notes)


def _swap_in(draft: Path, out: Path) -> None:
    old = draft.with_name(f"{draft.name}-old")
    if out.exists():
        out.rename(old)
    draft.rename(out)
    Location(str(old)).delete()
