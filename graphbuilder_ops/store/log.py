"""A graph's commit log. Creating its next numbered entry is the one commit point."""

import contextlib
import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from pydantic import Field

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.manifest import FORMAT_VERSION, Manifest, Record, ResultManifest

Stored = TypeVar("Stored", bound=Record)


class SnapshotRef(Record):
    id: int
    """The number of the entry that published it."""
    path: str
    """Its folder, from the graph's."""
    manifest_sha256: str
    as_of: datetime


class ResultRef(Record):
    id: int
    """The number of the entry that committed it."""
    path: str
    manifest_sha256: str
    name: str
    snapshot: int
    as_of: datetime
    """Its snapshot's."""

    def order(self) -> tuple[datetime, int, int]:
        return self.as_of, self.snapshot, self.id


class Entry(Record):
    format_version: int = FORMAT_VERSION
    number: int
    kind: Literal["snapshot", "unchanged", "result"]
    """`unchanged` says that the latest snapshot still holds at a later `as_of`, so that no backfill displaces it."""
    attempt: str
    committed_at: datetime
    newest: SnapshotRef
    """The snapshot published last, which holds the uid ledger."""
    latest: SnapshotRef
    """The snapshot with the greatest (as_of, id)."""
    result: ResultRef | None = None
    """The result that this entry commits."""
    results: dict[str, ResultRef] = Field(default_factory=dict)
    """For each name, the last result of the latest snapshot that has one."""


class Remains(Record):
    """What stays of a snapshot or a result that `gc` removed."""

    format_version: int = FORMAT_VERSION
    collected_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    vertices: int | None = None
    edges: int | None = None
    restores: int | None = None

    @classmethod
    def of(cls, manifest: Manifest) -> "Remains":
        return cls(vertices=manifest.statistics.vertices, edges=manifest.statistics.edges, restores=manifest.restores)


class CollectedError(GraphBuilderError):
    """The snapshot or result was removed by `gc`."""


@dataclass(frozen=True)
class Log:
    root: Location

    def numbers(self) -> list[int]:
        names = (file.name for file, _ in (self.root / "log").children())
        return [int(name[:10]) for name in names if re.fullmatch(r"\d{10}\.json", name)]

    def entry(self, number: int) -> Entry:
        file = self._file(number)
        return parse(Entry, file.read(), file)

    def entries(self) -> list[Entry]:
        return in_threads(self.numbers(), self.entry)

    def lineage(self) -> int:
        """Tells this graph from any other. It holds when the graph is moved or renamed."""
        return int.from_bytes(hashlib.sha256(self.entry(1).attempt.encode()).digest()[:7])

    def collected(self, number: int) -> Remains | None:
        """Of the snapshot or result that this entry committed."""
        file = self._file(number, "collected")
        return parse(Remains, file.read(), file) if file.exists() else None

    def mark_collected(self, number: int, remains: Remains) -> None:
        """From here on it cannot be opened, so its files may go."""
        self._file(number, "collected").create_once(remains.model_dump_json(exclude_none=True).encode())

    def head(self) -> Entry | None:
        numbers = self.numbers()
        return self.entry(numbers[-1]) if numbers else None

    def manifest(self, snapshot: SnapshotRef) -> Manifest:
        return self._read_manifest(Manifest, snapshot)

    def result_manifest(self, result: ResultRef) -> ResultManifest:
        return self._read_manifest(ResultManifest, result)

    def remaining_manifest(self, committed: SnapshotRef | ResultRef) -> Manifest | ResultManifest | None:
        """Also of what is collected, as `gc` removes the manifest last. None if it is missing or damaged."""
        model: Any = Manifest if isinstance(committed, SnapshotRef) else ResultManifest
        file = self.root / committed.path / "manifest.json"
        with contextlib.suppress(FileNotFoundError):
            if hashlib.sha256(data := file.read()).hexdigest() == committed.manifest_sha256:
                return parse(model, data, file)
        return None

    def results(self, snapshot: int) -> dict[str, ResultRef]:
        """The newest result of each name; but a snapshot that is not the latest keeps those that it has of its own."""
        numbers = self.numbers()
        head = self.entry(numbers[-1])
        if head.latest.id == snapshot:
            return head.results
        committed = (self.entry(number).result for number in numbers if number > snapshot)
        own = {result.name: result for result in committed if result and result.snapshot == snapshot}
        return head.results | {name: result for name, result in own.items() if not self.collected(result.id)}

    def publish(self, head: Entry | None, path: str, manifest: Manifest) -> Entry | None:
        """Commit the snapshot in `path` as the entry after `head`. None if another build got there first."""
        digest = self._write_manifest(path, manifest)
        while True:
            number = head.number + 1 if head else 1
            new = SnapshotRef(id=number, path=path, manifest_sha256=digest, as_of=manifest.as_of)
            latest = head.latest if head and head.latest.as_of > new.as_of else new
            own = {"kind": "snapshot", "attempt": path, "newest": new, "latest": latest}
            if entry := self._append(_after(head, own)):
                return entry
            if (head := self.entry(number)).kind != "result":  # a result changes nothing that a build relies on
                return None

    def confirm(self, head: Entry, as_of: datetime, attempt: str) -> Entry | None:
        """Commit that the latest snapshot holds at `as_of` too."""
        latest = head.latest.model_copy(update={"as_of": as_of})
        return self._append(_after(head, {"kind": "unchanged", "attempt": attempt, "latest": latest}))

    def publish_result(self, path: str, manifest: ResultManifest, as_of: datetime) -> ResultRef:
        """Commit the result in `path`, whatever else has been committed meanwhile."""
        digest, name = self._write_manifest(path, manifest), manifest.name
        while True:
            head = self.entry(self.numbers()[-1])
            as_of = head.latest.as_of if head.latest.id == manifest.snapshot else as_of
            new = ResultRef(
                id=head.number + 1,
                path=path,
                manifest_sha256=digest,
                name=name,
                snapshot=manifest.snapshot,
                as_of=as_of,
            )
            results = head.results | {name: max(new, head.results.get(name, new), key=ResultRef.order)}
            if self._append(_after(head, {"kind": "result", "attempt": path, "result": new, "results": results})):
                return new

    def _write_manifest(self, path: str, manifest: Record) -> str:
        data = manifest.model_dump_json(indent=1, exclude_none=False).encode()
        (self.root / path / "manifest.json").write(data, durable=True)
        return hashlib.sha256(data).hexdigest()

    def _read_manifest(self, model: type[Stored], committed: SnapshotRef | ResultRef) -> Stored:
        if collected := self.collected(committed.id):
            what = "Snapshot" if model is Manifest else "The result in entry"
            raise CollectedError(
                f"{what} {committed.id} of {self.root} was removed by `gc` on {collected.collected_at:%Y-%m-%d}. "
                "`graphbuilder history` lists what is kept."
            )
        file = self.root / committed.path / "manifest.json"
        if not file.exists() or hashlib.sha256(data := file.read()).hexdigest() != committed.manifest_sha256:
            raise GraphBuilderError(f"{file} is missing or was altered. Restore it from a copy.")
        return parse(model, data, file)

    def _append(self, entry: Entry) -> Entry | None:
        return entry if self._file(entry.number).create_once(entry.model_dump_json(indent=1).encode()) else None

    def _file(self, number: int, folder: str = "log") -> Location:
        return self.root / folder / f"{number:010}.json"


def _after(head: Entry | None, own: dict[str, Any]) -> Entry:
    """The next entry, which carries on all that it does not change."""
    number = head.number + 1 if head else 1
    return Entry(**dict(head or {}) | {"number": number, "committed_at": datetime.now(UTC), "result": None} | own)


def parse(model: type[Stored], data: bytes, file: Location) -> Stored:
    try:
        fields = json.loads(data)
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise GraphBuilderError(
                f"{file} has format version {version}, which is newer than this GraphBuilder. Upgrade."
            )
        return model.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise GraphBuilderError(f"{file} is damaged. Restore it from a copy.") from None
