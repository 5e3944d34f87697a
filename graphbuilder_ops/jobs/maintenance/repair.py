"""The repair job: restore what has a copy, give up what has none, and keep every uid that a whole file knows."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

from graphbuilder_engine.storage import DamagedFileError, Location, resolve
from graphbuilder_ops.jobs.lifecycle import Job, open_job
from graphbuilder_ops.jobs.maintenance.rollback import write_restored
from graphbuilder_ops.jobs.maintenance.salvage import salvaged, without_content
from graphbuilder_ops.store.commit import commit_snapshot, continuing
from graphbuilder_ops.store.entries import MANIFEST, MANIFEST_COPY
from graphbuilder_ops.store.graph import Graph, GraphLike
from graphbuilder_ops.store.holdings import load_records
from graphbuilder_ops.store.log import COLLECTED, LOG, Entry, Log, Remains, ResultRef, SnapshotRef, find_log
from graphbuilder_ops.store.log_repair import mend_log
from graphbuilder_ops.store.manifest import DataFile, Manifest, ResultManifest
from graphbuilder_ops.tables.uids import retire


@dataclass
class Repaired:
    restored: list[str] = field(default_factory=list)
    """Files that are again as they were written."""
    rebuilt_entries: list[int] = field(default_factory=list)
    """Log entries that had no whole copy. Their snapshots may have other ids than before."""
    recovered: list[int] = field(default_factory=list)
    """Snapshots and results that an earlier repair gave up, and whose files have been restored since."""
    lost_snapshots: list[int] = field(default_factory=list)
    lost_results: list[str] = field(default_factory=list)
    """The names of those that were being served. Compute them again."""
    removed: list[str] = field(default_factory=list)
    """Damaged records of loads."""
    published: int | None = None
    """The snapshot that now holds the uids, if the one that did, or the latest, was lost."""
    latest: Graph | None = None
    """None if no snapshot is whole. The next build then makes one."""


@dataclass
class _Stored:
    """A snapshot or result that `gc` has not removed."""

    ref: SnapshotRef | ResultRef
    folder: Location
    manifest: Manifest | ResultManifest | None
    damaged: list[DataFile] = field(default_factory=list)

    @property
    def files(self) -> list[DataFile]:
        if self.manifest is None:
            return []
        return self.manifest.files() if isinstance(self.manifest, Manifest) else self.manifest.all_files()

    @property
    def is_whole(self) -> bool:
        return self.manifest is not None and not self.damaged


def repair(graph: GraphLike, engine: Any = "embedded") -> Repaired:
    """Check the log and every snapshot and result, and mend the graph so that all jobs work on it again."""
    log = Log(_root(graph))
    mended = mend_log(log)
    report = Repaired([file.uri for file in mended.restored], mended.rebuilt)
    find_log(log.root.uri)
    _remove_damaged_load_records(log.root, report)
    with open_job(log.root, engine) as job, job.step("repair"):
        refs = [entry.committed for entry in log.entries() if entry.committed]
        marks = {ref.id: log.collected(ref.id) for ref in refs}
        kept = [ref for ref in refs if (mark := marks[ref.id]) is None or mark.was_damaged]
        stored = {ref.id: _examined(job, log, ref, report) for ref in kept}
        _restore_from_twins(list(stored.values()), report)
        for id in (id for id, found in stored.items() if found.is_whole and marks[id]):
            log.file(id, COLLECTED).delete()
            report.recovered.append(id)
        lost = {id: found for id, found in stored.items() if not found.is_whole and not marks[id]}
        _replace_the_ledger(job, log, stored, report)
        _stop_serving(log, set(lost), report)
        for id, found in lost.items():  # last, so that a repair that is killed can be run again
            remains = Remains.of(found.manifest) if isinstance(found.manifest, Manifest) else Remains()
            log.mark_collected(id, remains.model_copy(update={"was_damaged": True}))
    report.lost_snapshots = [id for id, found in lost.items() if isinstance(found.ref, SnapshotRef)]
    latest = find_log(log.root.uri)[1].latest
    report.latest = None if log.collected(latest.id) else Graph.at(log, latest)
    return report


def _root(graph: GraphLike) -> Location:
    """It cannot ask the log whether the name ends in a snapshot's id."""
    if isinstance(graph, Graph):
        return graph.root
    root = Location(resolve(graph))
    is_graph = any((root / name).exists() for name in (LOG, "snapshots"))
    return root if is_graph else Location(re.sub(r"@\d+$", "", root.uri))


def _remove_damaged_load_records(root: Location, report: Repaired) -> None:
    while True:
        try:
            load_records(root)
        except DamagedFileError as error:
            error.file.delete()
            report.removed.append(error.file.uri)
        else:
            return


def _examined(job: Job, log: Log, ref: SnapshotRef | ResultRef, report: Repaired) -> _Stored:
    folder = log.root / ref.path
    twins = {file: _read(file) for file in (folder / MANIFEST, folder / MANIFEST_COPY)}
    if whole := next((data for data in twins.values() if data and ref.match(data)), None):
        for file, data in twins.items():
            if data != whole and (data is not None or file.name == MANIFEST):
                file.write(whole, durable=True)
                report.restored.append(file.uri)
    found = _Stored(ref, folder, log.remaining_manifest(ref))
    found.damaged = job.damaged(folder, found.files)
    return found


def _read(file: Location) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        return file.read()
    return None


def _restore_from_twins(stored: list[_Stored], report: Repaired) -> None:
    """A file that has not changed from one snapshot to the next, or that a rollback copied, is there twice."""
    whole = {
        file.sha256: found.folder / file.path for found in stored for file in found.files if file not in found.damaged
    }
    for found in stored:
        for file in [file for file in found.damaged if file.sha256 in whole]:
            (target := found.folder / file.path).write(whole[file.sha256].read(), durable=True)
            found.damaged.remove(file)
            report.restored.append(target.uri)


def _replace_the_ledger(job: Job, log: Log, stored: dict[int, _Stored], report: Repaired) -> None:
    """If the latest snapshot or the ledger is lost, publish the best whole snapshot again, with all known uids."""

    def is_whole(snapshot: SnapshotRef) -> bool:
        """One that was committed since the files were checked counts as whole."""
        return stored[snapshot.id].is_whole if snapshot.id in stored else not log.collected(snapshot.id)

    def is_sound(head: Entry) -> bool:
        return is_whole(head.newest) and (is_whole(head.latest) or head.newest.is_ledger_only)

    def attempt(head: Entry | None, folder: Location) -> Manifest | Graph:
        assert head
        if is_sound(head):
            return Graph.at(log, head.newest)
        snapshots = [entry.newest for entry in reversed(log.entries()) if entry.kind == "snapshot"]
        ledgers = []
        for snapshot in snapshots:
            if is_whole(snapshot):  # it knows all that those before it know
                ledgers.append(Graph.at(log, snapshot))
                break
            found = stored.get(snapshot.id)
            ledgers += [salvaged(job, log, snapshot, found.damaged)] if found else []
        next_uid = max([head.newest.next_uid, *(ledger.manifest.next_uid for ledger in ledgers)])
        usable = [ref for ref in snapshots if is_whole(ref) and not ref.is_ledger_only and ref.id not in head.withdrawn]
        if usable:
            manifest = write_restored(job, Graph.at(log, max(usable, key=SnapshotRef.order)), ledgers, folder)
        else:
            nothing = Graph(log.root, 0, folder, manifest := without_content(head.newest))
            with job.workspace() as runner:
                manifest.retired = retire(runner, nothing, ledgers or [nothing], folder)
        return continuing(head, next_uid, manifest).model_copy(update={"repairs": head.newest.id})

    if not is_sound(find_log(log.root.uri)[1]):
        committed = commit_snapshot(log.root, attempt)
        report.published = committed.graph.id if committed.is_new else None


def _stop_serving(log: Log, lost: set[int], report: Repaired) -> None:
    while True:
        head = find_log(log.root.uri)[1]
        kept = {name: result for name, result in head.results.items() if result.id not in lost}
        report.lost_results = sorted(head.results.keys() - kept.keys())
        if not report.lost_results or log.amend(head, results=kept):
            return
