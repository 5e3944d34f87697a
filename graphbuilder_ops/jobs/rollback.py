"""The rollback job: a new snapshot with an old one's content, and with the ledger of all that came between."""

import hashlib
import os
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.base import Engine, Piece
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_ops.jobs.history import predecessor
from graphbuilder_ops.spec.tasks import Tasks
from graphbuilder_ops.stages.arrays import conform, gather, scatter, values, with_column
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import DataFile, Manifest

_LEDGER_ROW_BYTES = 64
_RESTORED = ""  # the tag of the restored vertices; the ledger's rows are tagged with their type


def rollback(graph: str | os.PathLike[str] | Graph, to: int | None = None, engine: Any = "embedded") -> Graph:
    """Make the content of GRAPH@ID, or of the snapshot `to`, the latest again. Gives the latest snapshot."""
    old = open_graph(graph)
    if to is not None:
        old = open_graph(f"{old.root}@{to}")
    elif not isinstance(graph, Graph) and not os.fspath(graph).endswith(f"@{old.id}"):
        before = predecessor(old)
        example = f"{old.root}@{before} was the latest before {old.id}" if before else "It has only one"
        raise GraphBuilderError(f"Name the snapshot to go back to, as GRAPH@ID. {example}.")
    log = Log(old.root)
    with lease(old.root, old.id), open_engine(engine) as running:
        while True:
            head = log.entry(log.numbers()[-1])
            latest = Graph.at(log, head.latest)
            has_content = (latest.manifest.restores or latest.id) == (old.manifest.restores or old.id)
            if has_content and tables.are_whole(latest.folder, latest.manifest.files()):
                return latest
            path = f"snapshots/{unique_name()}"
            folder = old.root / path
            manifest = tables.write_snapshot(
                folder, partial(_restore, old, Graph.at(log, head.newest), folder, running)
            )
            # A later time would make backfills of the next builds, and of a rerun of the bad one.
            manifest.as_of = head.latest.as_of
            if entry := log.publish(head, path, manifest):
                return Graph(old.root, entry.number, folder, manifest)
            folder.delete()


def _restore(old: Graph, ledger: Graph, folder: Location, engine: Engine) -> Manifest:
    own = {"retired": [], "next_uid": ledger.manifest.next_uid, "restores": old.manifest.restores or old.id}
    manifest = old.manifest.model_copy(update=own)
    engine.map(manifest.files(), partial(copy_file, old.folder, folder))
    manifest.retired = retire(old, ledger, folder, engine)
    return manifest


def copy_file(source: Location, target: Location, file: DataFile) -> None:
    data = (source / file.path).read() if (source / file.path).exists() else b""
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise GraphBuilderError(f"{source / file.path} is missing or was altered. Choose another snapshot.")
    (target / file.path).write(data, durable=True)


def retire(old: Graph, ledger: Graph, folder: Location, engine: Engine) -> list[DataFile]:
    """The keys of the ledger that the old snapshot lacks."""
    kinds = ledger.manifest.vertex_types.items()
    files: list[tuple[Location, str | None]] = [
        *((old.folder / file.path, _RESTORED) for file in old.manifest.vertex_files()),
        *((ledger.folder / file.path, type) for type, kind in kinds for file in kind.files),
        *((ledger.folder / file.path, None) for file in ledger.manifest.retired),
    ]
    task_bytes = Tasks.model_validate(ledger.manifest.spec.get("tasks", {})).size
    buckets = 1 + ledger.manifest.next_uid * _LEDGER_ROW_BYTES // task_bytes
    written = engine.shuffle(files, partial(_by_uid, buckets), partial(_write_retired, folder), buckets)[1]
    return [file for own in written for file in own]


def _by_uid(buckets: int, item: tuple[Location, str | None]) -> Generator[Piece, None, None]:
    file, tag = item
    rows = tables.read_parquet(file, None if tag is None else ["uid"] if tag == _RESTORED else ["key", "uid"])
    if tag is None:  # a file of retired keys holds one type
        tag, rows = rows["type"][0].as_py(), rows.drop_columns("type")
    yield from scatter(rows, values(rows["uid"]) % buckets, tag)


def _write_retired(folder: Location, _bucket: int, pieces: Iterator[Piece]) -> list[DataFile]:
    ledger, files = gather(pieces), []
    restored = ledger.pop(_RESTORED, tables.VERTEX.empty_table())["uid"]
    for type, rows in ledger.items():
        if len(rows := rows.filter(pc.invert(pc.is_in(rows["uid"], restored)))):
            typed = with_column(rows, "type", pa.repeat(type, len(rows)))
            files.append(tables.write_data_file(folder, "retired", conform(typed, tables.RETIRED)))
    return files
