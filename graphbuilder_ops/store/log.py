"""A graph's commit log. Creating its next numbered entry is the one commit point.

Each entry is copied to a second folder once it is committed. The copies show when entries are lost, and restore them.
"""

import contextlib
import hashlib
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import DamagedFileError, Location, resolve, unique_name
from graphbuilder_ops.store.entries import (
    MANIFEST,
    MANIFEST_COPY,
    REPAIR,
    Files,
    Stored,
    entry_after,
    sealed,
    snapshot_entry,
)
from graphbuilder_ops.store.entries import Entry as Entry
from graphbuilder_ops.store.entries import Remains as Remains
from graphbuilder_ops.store.entries import ResultRef as ResultRef
from graphbuilder_ops.store.entries import SnapshotRef as SnapshotRef
from graphbuilder_ops.store.entries import parse as parse
from graphbuilder_ops.store.manifest import FORMAT_VERSION, Manifest, Record, ResultManifest

LOG, COPIES, COLLECTED = "log", "_log_copy", "collected"
_LOST = f"is missing, and the graph's uids depend on it. {REPAIR}"


class CollectedError(GraphBuilderError):
    """The snapshot or result was removed by `gc`."""


@dataclass(frozen=True)
class Log:
    root: Location

    def numbers(self) -> list[int]:
        """Of all its entries. It is an error if the last ones are lost, as a build would then give their uids again."""
        return list(range(1, self._end()[0] + 1))

    def _end(self) -> tuple[int, str]:
        """The last entry's number, and on S3 its ETag."""
        logged, copied = in_threads((LOG, COPIES), self._etags)
        last = max(logged, default=0)
        if last + 1 in copied or (not last and (copied or self._had_snapshots())):
            if (again := max(self.listed(LOG), default=0)) == last:  # or else a job has just committed
                lost = self.file(last + 1) if last else self.root / LOG
                raise DamagedFileError(lost, _LOST)
            last = again
        return last, logged.get(last, "")

    def listed(self, folder: str) -> set[int]:
        return set(self._etags(folder))

    def _etags(self, folder: str) -> dict[int, str]:
        found = ((file.name, getattr(info, "etag", "")) for file, info in (self.root / folder).children())
        return {int(name[:10]): etag for name, etag in found if re.fullmatch(r"\d{10}\.json", name)}

    def _had_snapshots(self) -> bool:
        """A first build makes the folder of copies before any manifest, so one that was killed is not mistaken."""
        folders = [folder for folder, _ in (self.root / "snapshots").children()]
        has_snapshot = any((folder / MANIFEST).exists() for folder in folders if is_unique_name(folder.name))
        return has_snapshot and not self._probe.exists()

    def head(self) -> Entry | None:
        last, etag = self._end()
        if not last:
            return None
        head = self.written(last, etag=etag)
        if head.format_version == 1 and head.results:  # its rollbacks left the results as they were
            manifest = self.remaining_manifest(head.latest)
            if isinstance(manifest, Manifest) and manifest.restores:
                entries = in_threads(range(1, last + 1), self.written)
                return head.model_copy(update=self.rolled_back(entries, manifest.restores, head.latest.id))
        return head

    def entry(self, number: int) -> Entry:
        """It names the files that its snapshots and results have now."""
        entry, head = self._together(partial(self.written, number), self._last)
        return entry.seen_from(head)

    def entries(self) -> list[Entry]:
        if (head := self.head()) is None:
            return []
        return [*(entry.seen_from(head) for entry in in_threads(range(1, head.number), self.written)), head]

    def written(self, number: int, folder: str = LOG, etag: str = "") -> Entry:
        """As it was committed, whatever has been replaced since. With its `etag`, S3 is asked for it only once."""
        file = self.file(number, folder)
        try:
            with file.open(etag) as opened:
                entry = parse(Entry, opened.read(), file)
        except FileNotFoundError:
            raise DamagedFileError(file, f"is missing. {REPAIR}") from None
        own = entry.committed
        if entry.number != number or (own and (own.id, own.path) != (number, entry.attempt)):
            raise DamagedFileError(file, f"is damaged. {REPAIR}")
        return entry

    def lineage(self) -> int:
        """Tells this graph from any other. It holds when the graph is moved or renamed."""
        return int.from_bytes(hashlib.sha256(self.written(1).attempt.encode()).digest()[:7])

    def collected(self, number: int) -> Remains | None:
        """Of the snapshot or result that this entry committed."""
        if not (info := (file := self.file(number, COLLECTED)).info()).is_file:
            return None
        with contextlib.suppress(DamagedFileError):
            return parse(Remains, file.read(), file)
        return Remains(collected_at=info.mtime)  # the file's name says enough, and a full disk has room for no more

    def unlogged(self, entries: list[Entry]) -> list[tuple[Files, Manifest]]:
        """The snapshots with a readable manifest that none of these entries names."""
        found = []
        named = {ref.path for entry in entries for ref in (entry.newest, entry.latest, *entry.replaced.values())}
        named |= {entry.attempt for entry in entries}
        folders = {folder for folder, _ in (self.root / "snapshots").children() if is_unique_name(folder.name)}
        for folder in sorted(folders - {self.root / path for path in named}):
            for file in (folder / MANIFEST, folder / MANIFEST_COPY):
                with contextlib.suppress(FileNotFoundError, DamagedFileError):
                    files = Files.of_manifest(f"snapshots/{folder.name}", data := file.read())
                    found.append((files, parse(Manifest, data, file)))
                    break
        return found

    def require_last_entries(self) -> Entry | None:
        """The head, for a job that writes. A version 1 log has no copies, so only its snapshots show a lost end."""
        if (head := self.head()) and head.format_version == 1 and self.after_the_end(self.entries()):
            raise DamagedFileError(self.file(head.number + 1), _LOST)
        return head

    def after_the_end(self, entries: list[Entry], any_version: bool = False) -> list[tuple[Files, Manifest]]:
        """The snapshots, by default of version 1, that no entry names and that continue the newest."""
        manifest = self.remaining_manifest(entries[-1].newest)
        newest = manifest if isinstance(manifest, Manifest) else entries[-1].newest
        return [
            (files, manifest)
            for files, manifest in self.unlogged(entries)
            if (any_version or manifest.format_version == 1)
            and manifest.next_uid >= newest.next_uid
            and (manifest.as_of, manifest.next_uid) > (newest.as_of, newest.next_uid)
        ]

    def mark_collected(self, number: int, remains: Remains) -> None:
        """From here on it cannot be opened, so its files may go."""
        try:
            self.file(number, COLLECTED).create_once(sealed(remains))
        except OSError:  # a full disk often has room for an empty file
            self.file(number, COLLECTED).write(b"")

    def manifest(self, snapshot: SnapshotRef) -> Manifest:
        return self._read_manifest(Manifest, snapshot)

    def result_manifest(self, result: ResultRef) -> ResultManifest:
        return self._read_manifest(ResultManifest, result)

    def remaining_manifest(self, committed: SnapshotRef | ResultRef) -> Manifest | ResultManifest | None:
        """Also of what is collected, as `gc` removes the manifest last. None if it is missing or damaged."""
        model: Any = Manifest if isinstance(committed, SnapshotRef) else ResultManifest
        return self._whole_manifest(model, committed)

    def results(self, snapshot: int) -> dict[str, ResultRef]:
        """The newest result of each name; but a snapshot that is not the latest keeps those that it has of its own."""
        head = self._last()
        if head.latest.id == snapshot:
            return head.results
        committed = (entry.result for entry in in_threads(range(snapshot + 1, head.number + 1), self.written))
        own = {result.name: head.current(result) for result in committed if result and result.snapshot == snapshot}
        return head.results | {name: result for name, result in own.items() if not self.collected(result.id)}

    def best_results(self, entries: list[Entry], withdrawn: Iterable[int]) -> dict[str, ResultRef]:
        """Of those that are kept, and not of a withdrawn snapshot, the newest of each name."""
        best, left_out = {}, set(withdrawn)
        for result in sorted((entry.result for entry in entries if entry.result), key=ResultRef.order, reverse=True):
            if result.name not in best and result.snapshot not in left_out and not self.collected(result.id):
                best[result.name] = result
        return best

    def require_exclusive_creation(self) -> None:
        """Prove that the store lets only one writer create a file. If not, two builds could publish one number."""
        if all(self._probe.create_once(unique_name().encode()) for _ in range(2)):
            raise GraphBuilderError(
                f"The store of {self.root} ignores If-None-Match, so two builds could overwrite each other's commits. "
                "Keep the graph on a store that honours it, such as Amazon S3 or a current MinIO, or on a disk."
            )

    def publish(self, head: Entry | None, path: str, manifest: Manifest) -> Entry | None:
        """Commit the snapshot in `path` as the entry after `head`. None if another build got there first."""
        files = self.write_manifest(path, manifest)
        while True:
            new = SnapshotRef.of(head.number + 1 if head else 1, files, manifest)
            undone = self.rolled_back(self.entries(), new.restores, new.id) if new.restores else {}
            if entry := self.append(head, **snapshot_entry(head, new), **undone):
                return entry
            if (head := self.written(new.id)).kind != "result":  # a result changes nothing that a build relies on
                return None

    def confirm(self, head: Entry, as_of: datetime, attempt: str) -> Entry | None:
        """Commit that the latest snapshot holds at `as_of` too."""
        latest = head.latest.model_copy(update={"as_of": as_of})
        return self.append(head, kind="unchanged", attempt=attempt, latest=latest)

    def publish_result(self, path: str, manifest: ResultManifest, as_of: datetime) -> ResultRef:
        """Commit the result in `path`, whatever else has been committed meanwhile."""
        files, name = self.write_manifest(path, manifest), manifest.name
        while True:
            head = self._last()
            as_of = head.latest.as_of if head.latest.id == manifest.snapshot else as_of
            new = ResultRef(id=head.number + 1, name=name, snapshot=manifest.snapshot, as_of=as_of, **dict(files))
            best = max(new, head.results.get(name, new), key=ResultRef.order)
            results = head.results | ({} if new.snapshot in head.withdrawn else {name: best})
            if self.append(head, kind="result", attempt=path, result=new, results=results):
                return new

    def replace(self, head: Entry, replacements: Mapping[int, tuple[str, Manifest | ResultManifest]]) -> Entry | None:
        """Commit that these snapshots and results, by id, are now in these new folders, with these manifests.

        None if anything was committed after `head`. The old folders stay until the caller or `gc` removes them.
        """
        new = {id: self.write_manifest(path, manifest) for id, (path, manifest) in replacements.items()}
        return self.amend(head, replaced=head.replaced | new)

    def amend(self, head: Entry, **changes: Any) -> Entry | None:
        return self.append(head, kind="amended", attempt=unique_name(), **changes)

    def superseded(self, head: Entry) -> list[SnapshotRef | ResultRef]:
        """The snapshots and results that were replaced up to `head`, in each folder that they had before."""
        entries = in_threads(range(1, head.number + 1), self.written)
        first = {ref.id: ref for entry in entries if (ref := entry.committed)}
        earlier = {ref.path: ref for ref in first.values()}
        for id, files in (item for entry in entries for item in entry.replaced.items()):
            if id in first:
                earlier[files.path] = first[id].model_copy(update=dict(files))
        return [ref for path, ref in earlier.items() if path != head.replaced.get(ref.id, first[ref.id]).path]

    def append(self, head: Entry | None, **own: Any) -> Entry | None:
        """Commit the entry after `head`, with these changes. None if another job got there first."""
        entry = entry_after(head, **own)
        if not self.file(entry.number).create_once(data := sealed(entry)):
            return None
        with contextlib.suppress(OSError):  # it is committed, and the next commit makes up for a missing copy
            copy = partial(self.file(entry.number, COPIES).create_once, data)
            self._together(partial(self.copy_entries, entry.number - 1), copy)
        return entry

    def copy_entries(self, last: int) -> None:
        def copy(number: int) -> None:
            with contextlib.suppress(DamagedFileError, FileNotFoundError):
                parse(Entry, data := (file := self.file(number)).read(), file)
                self.file(number, COPIES).create_once(data)

        in_threads(sorted(set(range(1, last + 1)) - self.listed(COPIES)), copy)

    def write_manifest(self, path: str, manifest: Record) -> Files:
        data = manifest.model_copy(update={"format_version": FORMAT_VERSION}).model_dump_json(indent=1).encode()
        names = [MANIFEST, *[MANIFEST_COPY] * isinstance(manifest, Manifest)]  # a result can be computed again
        self._together(*(partial((self.root / path / name).write, data, name == MANIFEST) for name in names))
        return Files.of_manifest(path, data)

    def file(self, number: int, folder: str = LOG) -> Location:
        return self.root / folder / f"{number:010}.json"

    @property
    def _probe(self) -> Location:
        return self.root / COPIES / "probe"

    def _together(self, *requests: Callable[[], Any]) -> list[Any]:
        """On S3 they wait for their answers side by side."""
        return [request() for request in requests] if self.root.is_local else in_threads(requests, operator.call)

    def _last(self) -> Entry:
        if (head := self.head()) is None:
            raise GraphBuilderError(f"{self.root} no longer holds a graph. Make one with `graphbuilder build`.")
        return head

    def rolled_back(self, entries: list[Entry], restored: int, rollback: int) -> dict[str, Any]:
        """`withdrawn` and `results`, once the snapshot `rollback` has the content of `restored`."""
        old = entries[restored - 1]
        snapshots = [entry.newest for entry in entries[: rollback - 1] if entry.kind == "snapshot"]
        later = [ref for ref in snapshots if ref.id > restored or ref.order() > old.newest.order()]
        withdrawn = sorted({*old.withdrawn, *(ref.id for ref in later if ref.restores != restored)})
        return {"withdrawn": withdrawn, "results": self.best_results(entries, withdrawn)}

    def _read_manifest(self, model: type[Stored], committed: SnapshotRef | ResultRef) -> Stored:
        read = partial(self._whole_manifest, model, committed)
        manifest, collected = self._together(read, partial(self.collected, committed.id))
        if collected:
            what = "Snapshot" if model is Manifest else "The result in entry"
            if collected.was_damaged:
                remedy = "Run `graphbuilder build` for a new one" if model is Manifest else "Compute it again"
                raise CollectedError(
                    f"{what} {committed.id} of {self.root} was damaged, and `repair` could not restore it. {remedy}. "
                    "`graphbuilder history` lists what is kept."
                )
            raise CollectedError(
                f"{what} {committed.id} of {self.root} was removed by `gc` on {collected.collected_at:%Y-%m-%d}. "
                "`graphbuilder history` lists what is kept."
            )
        if manifest is None:
            raise DamagedFileError(self.root / committed.path / MANIFEST, f"is missing or was altered. {REPAIR}")
        return manifest

    def _whole_manifest(self, model: type[Stored], files: Files) -> Stored | None:
        file = self.root / files.path / MANIFEST
        with contextlib.suppress(FileNotFoundError):
            if files.match(data := file.read()):
                return parse(model, data, file)
        return None


def find_log(uri: str | os.PathLike[str]) -> tuple[Log, Entry, int | None]:
    """The log of GRAPH or GRAPH@ID, its last entry, and the ID. It reads no snapshot, so none need be whole."""
    log, wanted = Log(Location(resolve(uri))), None
    if (head := log.head()) is None and (pinned := re.fullmatch(r"(.+)@(\d+)", log.root.uri)):
        log, wanted = Log(Location(pinned[1])), int(pinned[2])
        head = log.head()
    if head is None:
        raise GraphBuilderError(f"{log.root} holds no graph. Check the path, or make one with `graphbuilder build`.")
    return log, head, wanted


def is_unique_name(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", name))
