"""The records of a graph's log, and their bytes. docs/snapshots.md describes them."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypeVar

from pydantic import Field

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import DamagedFileError, Location
from graphbuilder_ops.store.manifest import FORMAT_VERSION, Manifest, Record

Stored = TypeVar("Stored", bound=Record)
MANIFEST, MANIFEST_COPY = "manifest.json", ".manifest-copy.json"
_SEALED = re.compile(rb'\{"checksum": "([0-9a-f]{16})",(.*)', re.DOTALL)
REPAIR = "Restore it from a copy, or run `graphbuilder repair` on the graph."


def is_ahead(as_of: datetime) -> bool:
    """Whether it is later than today can be in any time zone."""
    return as_of > datetime.now(UTC) + timedelta(days=1)


def precedence(as_of: datetime) -> datetime:
    """A time that is ahead was mistyped. It gives way to every other, or all later builds would be backfills."""
    return datetime.min.replace(tzinfo=UTC) if is_ahead(as_of) else as_of


class Files(Record):
    """Where a snapshot or a result is stored."""

    path: str
    """Its folder, from the graph's."""
    manifest_sha256: str

    @staticmethod
    def of_manifest(path: str, data: bytes) -> "Files":
        return Files(path=path, manifest_sha256=hashlib.sha256(data).hexdigest())

    def match(self, manifest: bytes) -> bool:
        return hashlib.sha256(manifest).hexdigest() == self.manifest_sha256


class SnapshotRef(Files):
    id: int
    """The number of the entry that published it."""
    as_of: datetime
    next_uid: int = 0
    """As in its manifest, so that no uid is given twice if that is lost."""
    restores: int | None = None
    repairs: int | None = None

    @classmethod
    def of(cls, id: int, files: Files, manifest: Manifest) -> "SnapshotRef":
        return cls(id=id, **dict(files), **manifest.model_dump(include={"as_of", "next_uid", "restores", "repairs"}))

    @property
    def is_ledger_only(self) -> bool:
        """`repair` found no whole snapshot, and wrote this one just to keep the uids. It is never the latest."""
        return bool(self.repairs and not self.restores)

    def order(self) -> tuple[datetime, int]:
        return precedence(self.as_of), self.id

    def outlasts(self, as_of: datetime) -> bool:
        """Whether it stays the latest when a snapshot of that time is published."""
        return precedence(self.as_of) > as_of


class ResultRef(Files):
    id: int
    """The number of the entry that committed it."""
    name: str
    snapshot: int
    as_of: datetime
    """Its snapshot's."""

    def order(self) -> tuple[datetime, int, int]:
        return precedence(self.as_of), self.snapshot, self.id


Ref = TypeVar("Ref", SnapshotRef, ResultRef)


class Entry(Record):
    format_version: int = FORMAT_VERSION
    number: int
    kind: Literal["snapshot", "unchanged", "result", "amended"]
    """`unchanged` says that the latest snapshot still holds at a later `as_of`, so that no backfill displaces it.
    `amended` changes only `replaced` or `results`."""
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
    withdrawn: list[int] = Field(default_factory=list)
    """The snapshots that a rollback has undone. Their results serve no other snapshot."""
    replaced: dict[int, Files] = Field(default_factory=dict)
    """By id, the snapshots and results whose files are no longer those that their own entries name."""

    @property
    def committed(self) -> SnapshotRef | ResultRef | None:
        return self.newest if self.kind == "snapshot" else self.result

    def current(self, ref: Ref) -> Ref:
        return ref.model_copy(update=dict(self.replaced[ref.id])) if ref.id in self.replaced else ref

    def seen_from(self, head: "Entry") -> "Entry":
        """With the files that its snapshots and results have at a later entry."""
        if not head.replaced:
            return self
        refs = {
            "newest": head.current(self.newest),
            "latest": head.current(self.latest),
            "result": self.result and head.current(self.result),
            "results": {name: head.current(result) for name, result in self.results.items()},
        }
        return self.model_copy(update=refs)


def entry_after(head: Entry | None, **own: Any) -> Entry:
    """The next entry, which carries on all that it does not change."""
    fresh = {"format_version": FORMAT_VERSION, "committed_at": datetime.now(UTC), "result": None}
    entry = Entry(**dict(head or {}) | fresh | {"number": head.number + 1 if head else 1} | own)
    return entry.seen_from(entry)


def snapshot_entry(head: Entry | None, new: SnapshotRef) -> dict[str, Any]:
    """What the entry that publishes a snapshot changes."""
    latest = head.latest if head and (new.is_ledger_only or head.latest.outlasts(new.as_of)) else new
    return {"kind": "snapshot", "attempt": new.path, "newest": new, "latest": latest}


class Remains(Record):
    """What stays of a snapshot or a result that `gc` removed."""

    format_version: int = FORMAT_VERSION
    collected_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    vertices: int | None = None
    edges: int | None = None
    restores: int | None = None
    was_damaged: bool = False
    """`repair` gave it up, and its files stay until `gc` takes them."""

    @classmethod
    def of(cls, manifest: Manifest) -> "Remains":
        return cls(vertices=manifest.statistics.vertices, edges=manifest.statistics.edges, restores=manifest.restores)


def sealed(record: Record, indent: int | None = 1) -> bytes:
    """Its JSON, with a checksum of the rest as the first field: for a record whose checksum no other file holds."""
    rest = record.model_dump_json(indent=indent).encode().removeprefix(b"{")
    return b'{"checksum": "%s",%s' % (short_checksum(rest).encode(), rest)


def is_sealed(data: bytes) -> bool:
    """Whether these are the bytes that `sealed` gave."""
    return bool((found := _SEALED.fullmatch(data)) and found[1].decode() == short_checksum(found[2]))


def short_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def parse(model: type[Stored], data: bytes, file: Location) -> Stored:
    try:
        fields = json.loads(data)
        if "checksum" in fields and not is_sealed(data):
            raise ValueError
        if (version := fields["format_version"]) > FORMAT_VERSION:
            raise GraphBuilderError(
                f"{file} has format version {version}, which is newer than this GraphBuilder. Upgrade."
            )
        if model is Entry and version != 1 and "checksum" not in fields:
            raise ValueError
        return model.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise DamagedFileError(file, f"is damaged. {REPAIR}") from None
