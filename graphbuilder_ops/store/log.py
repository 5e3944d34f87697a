"""A graph's commit log. Creating its next numbered entry is the one commit point."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, TypeVar

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.manifest import FORMAT_VERSION, Manifest, Record

Stored = TypeVar("Stored", bound=Record)


class SnapshotRef(Record):
    id: int
    """The number of the entry that published it."""
    path: str
    """Its folder, from the graph's."""
    manifest_sha256: str
    as_of: datetime


class Entry(Record):
    format_version: int = FORMAT_VERSION
    number: int
    kind: Literal["snapshot", "unchanged"]
    """`unchanged` says that the latest snapshot still holds at a later `as_of`, so that no backfill displaces it."""
    attempt: str
    committed_at: datetime
    newest: SnapshotRef
    """The snapshot published last, which holds the uid ledger."""
    latest: SnapshotRef
    """The snapshot with the greatest (as_of, id)."""


@dataclass(frozen=True)
class Log:
    root: Location

    def numbers(self) -> list[int]:
        names = (file.name for file, _ in (self.root / "log").children())
        return [int(name[:10]) for name in names if re.fullmatch(r"\d{10}\.json", name)]

    def entry(self, number: int) -> Entry:
        file = self._file(number)
        return _parse(Entry, file.read(), file)

    def head(self) -> Entry | None:
        numbers = self.numbers()
        return self.entry(numbers[-1]) if numbers else None

    def manifest(self, snapshot: SnapshotRef) -> Manifest:
        file = self.root / snapshot.path / "manifest.json"
        if not file.exists() or hashlib.sha256(data := file.read()).hexdigest() != snapshot.manifest_sha256:
            raise GraphBuilderError(f"{file} is missing or was altered. Restore it from a copy.")
        return _parse(Manifest, data, file)

    def publish(self, head: Entry | None, path: str, manifest: Manifest) -> Entry | None:
        """Commit the snapshot in `path` as the entry after `head`. None if another run took that number."""
        data = manifest.model_dump_json(indent=1, exclude_none=False).encode()
        (self.root / path / "manifest.json").write(data, durable=True)
        number = head.number + 1 if head else 1
        new = SnapshotRef(id=number, path=path, manifest_sha256=hashlib.sha256(data).hexdigest(), as_of=manifest.as_of)
        latest = head.latest if head and head.latest.as_of > new.as_of else new
        now = datetime.now(UTC)
        return self._append(
            Entry(number=number, kind="snapshot", attempt=path, committed_at=now, newest=new, latest=latest)
        )

    def confirm(self, head: Entry, as_of: datetime, attempt: str) -> Entry | None:
        """Commit that the latest snapshot holds at `as_of` too."""
        latest = head.latest.model_copy(update={"as_of": as_of})
        changes = {"number": head.number + 1, "kind": "unchanged", "attempt": attempt, "latest": latest}
        return self._append(head.model_copy(update={**changes, "committed_at": datetime.now(UTC)}))

    def _append(self, entry: Entry) -> Entry | None:
        return entry if self._file(entry.number).create_once(entry.model_dump_json(indent=1).encode()) else None

    def _file(self, number: int) -> Location:
        return self.root / "log" / f"{number:010}.json"


def _parse(model: type[Stored], data: bytes, file: Location) -> Stored:
    try:
        fields = json.loads(data)
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise GraphBuilderError(
                f"{file} has format version {version}, which is newer than this GraphBuilder. Upgrade."
            )
        return model.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise GraphBuilderError(f"{file} is damaged. Restore it from a copy.") from None
