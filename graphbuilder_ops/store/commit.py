"""Committing: write into a folder of one's own, and then create the log's next entry."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import DamagedFileError, Location, delete_files, unique_name
from graphbuilder_ops.store.entries import MANIFEST, MANIFEST_COPY, is_ahead, precedence
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import Entry, Log
from graphbuilder_ops.store.manifest import DataFile, Manifest, ResultManifest
from graphbuilder_ops.store.results import PAGE, Result

_DATA_FILE = re.compile(r"(vertices|edges|placement|rejected|retired)/(.+/)?[0-9a-f]{16}\.parquet|model/[^/]+")
NOT_SHARED = "On a cluster, `out` must be on S3 or on a disk that the driver and all workers share."


class Committed(NamedTuple):
    graph: Graph
    is_new: bool
    """False if the graph had this snapshot already."""
    is_latest: bool


def commit_snapshot(
    root: Location, attempt: Callable[[Entry | None, Location], Manifest | Graph], holds_at: datetime | None = None
) -> Committed:
    """`attempt` gets the log's last entry and a new folder. It writes a snapshot there and gives its manifest, or it
    gives the existing snapshot that has that content. The loser of a race attempts again, on the winner's entry.

    If the latest snapshot stays, and is older than `holds_at`, the log records that it still holds then.
    """
    head = _ready(log := Log(root))
    while True:
        path = f"snapshots/{unique_name()}"
        try:
            with _discarded_on_failure(folder := root / path):
                if isinstance(made := attempt(head, folder), Manifest):
                    keep_only(folder, made.files())
        except DamagedFileError:
            before, head = head, log.head()
            if before and head and head.replaced != before.replaced:  # as by `erase`, which removes the old files
                continue
            raise
        # From here on nothing is deleted unless it is known not to be committed.
        if isinstance(made, Manifest) and (entry := log.publish(head, path, made)):
            return Committed(Graph(root, entry.number, folder, made), True, entry.latest == entry.newest)
        folder.delete()
        if head and isinstance(made, Graph):
            is_latest = made.id == head.latest.id
            is_news = holds_at and holds_at > precedence(head.latest.as_of)
            if not (is_latest and holds_at and is_news) or log.confirm(head, holds_at, unique_name()):
                return Committed(made, False, is_latest)
        head = log.head()


def commit_result(graph: Graph, name: str, write: Callable[[Location], ResultManifest]) -> Result:
    """`write` gets a new folder, and gives the manifest of what it wrote there."""
    log, path = Log(graph.root), f"results/{name}/{unique_name()}"
    _ready(log)
    with _discarded_on_failure(folder := graph.root / path):
        keep_only(folder, (manifest := write(folder)).all_files())
        if graph.root / log.entry(graph.id).newest.path != graph.folder:
            raise GraphBuilderError(f"{graph.uri} was written again meanwhile, as by `erase`. Run this once more.")
    return Result.at(log, log.publish_result(path, manifest, graph.manifest.as_of))


def _ready(log: Log) -> Entry | None:
    """The log's last entry. Fails before any work is done if the log is lost, or the store cannot keep one."""
    head = log.require_last_entries()
    if head and head.format_version == 1:  # beside the probe, only copies show that a log is lost
        log.copy_entries(head.number)
    log.require_exclusive_creation()
    return head


@contextmanager
def _discarded_on_failure(folder: Location) -> Iterator[None]:
    try:
        yield
    except BaseException:
        folder.delete()
        raise


def is_named_as_ours(path: str) -> bool:
    """Of a file's path in a snapshot's or a result's folder, where no manifest can tell."""
    return path in (MANIFEST, MANIFEST_COPY, PAGE) or bool(_DATA_FILE.fullmatch(path))


def keep_only(folder: Location, files: list[DataFile]) -> None:
    listed, present = {folder / file.path for file in files}, set(folder.files())
    if missing := listed - present:
        raise GraphBuilderError(f"{min(missing)} was written, but is not there. {NOT_SHARED}")
    delete_files(present - listed)  # of retried tasks


def continuing(head: Entry, next_uid: int, manifest: Manifest) -> Manifest:
    """The manifest of a snapshot that was made from a stored one, and takes the place of the latest.

    It keeps the latest's time, since a later one would make a backfill of the next build.
    """
    as_of = manifest.as_of if is_ahead(head.latest.as_of) else head.latest.as_of
    return manifest.model_copy(update={"as_of": as_of, "next_uid": next_uid, "repairs": None})
