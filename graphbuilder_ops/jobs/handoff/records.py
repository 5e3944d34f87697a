"""export.json: what an export holds, and where it came from."""

import contextlib
import re
from collections.abc import Container, Iterator
from typing import Any

from pydantic import Field

from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import digest
from graphbuilder_ops.store.holdings import Holding
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import Record

RECORD = "export.json"  # written last
EXPORTS = "exports"
_COPIES = "exported"


class ExportRecord(Record):
    graph: str
    """The graph's name."""
    to: str | None = None
    """The format, or `diff`."""
    snapshot: int
    snapshot_folder: str
    lineage: int | None = None
    holding: Holding | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    results: dict[str, int] = Field(default_factory=dict)
    since: int | None = None
    """The snapshot that a diff starts from."""
    in_series: bool | None = None
    """Whether `since: previous` wrote it, so that a database needs it before the next. Older records do not say."""
    applied: bool = False
    """Whether the user has said that the database has it."""
    usage: str
    notes: list[str]
    files: list[str]
    size: int | None = None
    """The bytes of all the files."""

    @classmethod
    def read(cls, folder: Location) -> "ExportRecord | None":
        try:
            return cls.model_validate_json((folder / RECORD).read())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None

    def encoded(self) -> bytes:
        return self.model_dump_json(indent=1).encode()

    @property
    def is_pending(self) -> bool:
        """Whether a database may still need it, whatever has been exported since."""
        follows = "since" in self.options if self.in_series is None else self.in_series or self.options.get("since")
        return bool(follows) and not self.applied

    def held(self, root: Location) -> Holding:
        """An export from before there were deltas has no holding. It names its snapshot's folder and its results."""
        if self.holding:
            return self.holding
        log, folders = Log(root), [Location(self.snapshot_folder).name]
        for id in (id for id in self.results.values() if id in log.numbers()):
            folders.append(log.entry(id).attempt.rpartition("/")[2])
        return Holding.named(self.snapshot, self.results, folders)

    def is_whole(self, folder: Location) -> bool:
        sizes = {file.uri: info.size for file, info in folder.children(recursive=True) if info.is_file}
        found = [sizes[uri] for name in self.files if (uri := (folder / name).uri) in sizes]
        return len(found) == len(self.files) and self.size in (None, sum(found))

    def is_from(self, root: Location) -> bool:
        """Whether this graph wrote it, here or before it was moved. A copy that lives on is another graph."""
        log, folder = Log(root), Location(self.snapshot_folder)
        if self.snapshot not in log.numbers():
            return False
        entry = log.entry(self.snapshot)
        is_in_place = folder.parent.parent == root and self.lineage == log.lineage()
        is_named = folder.name in (path.rpartition("/")[2] for path in (entry.attempt, entry.newest.path))
        return is_in_place or is_named or bool(self.holding and self.holding.open(root))


def numbered_folders(out: Location) -> dict[int, Location]:
    """The folders OUT/SNAPSHOT of a spec's exports, from the first."""
    return dict(sorted((int(child.name), child) for child, _ in out.children() if child.name.isdecimal()))


def own_exports(root: Location) -> Iterator[tuple[Location, ExportRecord]]:
    """Those in the graph's `exports` folder, from the first."""
    for snapshot, numbered in numbered_folders(root / EXPORTS).items():
        for folder, info in numbered.children():
            if not info.is_file and (record := ExportRecord.read(folder)) and record.snapshot == snapshot:
                yield folder, record


def staging_folders(root: Location) -> list[Location]:
    """Where the graph's own exports are being written, or were when they were killed: beside them, or inside."""
    beside = [child for numbered in numbered_folders(root / EXPORTS).values() for child in _subfolders(numbered)]
    inside = [child for folder in beside if not is_staging(folder) for child in _subfolders(folder)]
    return list(filter(is_staging, beside + inside))


def is_staging(folder: Location) -> bool:
    return bool(re.fullmatch(r"\..+-[0-9a-f]{16}", folder.name))


def _subfolders(folder: Location) -> list[Location]:
    return [child for child, info in folder.children() if not info.is_file]


def note_copy(root: Location, folder: Location) -> None:
    """Remember an export outside the graph's folder, so that `erase` can name it."""
    with contextlib.suppress(OSError):  # a job may read a graph that it cannot write
        (root / _COPIES / digest(folder.uri)).write(folder.uri.encode())


def noted_copies(root: Location) -> list[str]:
    return sorted(file.read().decode(errors="replace") for file in (root / _COPIES).files())


def spent_exports(root: Location, gone: Container[int]) -> Iterator[tuple[Location, ExportRecord]]:
    """The graph's own exports of these snapshots, but for those that a database may still need."""
    for folder, record in own_exports(root):
        if record.snapshot in gone and not record.is_pending and record.is_from(root):
            yield folder, record
