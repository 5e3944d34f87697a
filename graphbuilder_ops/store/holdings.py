"""What a database holds. The database records that itself, and a record beside the graph tells `gc` to spare it."""

import contextlib
import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.store.entries import sealed
from graphbuilder_ops.store.erasures import Unseen, earlier_states
from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import Log, parse
from graphbuilder_ops.store.manifest import FORMAT_VERSION, Record
from graphbuilder_ops.store.results import Result
from graphbuilder_ops.store.tables import are_whole

_FOLDER = "loads"


class Held(NamedTuple):
    """What a database holds, as the graph has it now."""

    graph: Graph
    results: dict[str, Result]
    unseen: Unseen

    @classmethod
    def at_any_time(cls, graph: Graph, results: dict[str, Result]) -> "Held":
        """For a database that keeps no record of its own, and so may have got them before any erasure."""
        states = earlier_states(graph.root, _folders(graph, results))
        return cls(graph, results, states[-1][1] if states else Unseen.of([]))


class Holding(Record):
    snapshot: int
    results: dict[str, int]
    digest: str
    """Of their folders' names: a copy of the graph may have given the same numbers to other content."""

    @classmethod
    def of(cls, graph: Graph, results: dict[str, Result]) -> "Holding":
        return cls.named(graph.id, {name: result.id for name, result in results.items()}, _folders(graph, results))

    @classmethod
    def named(cls, snapshot: int, results: dict[str, int], folders: list[str]) -> "Holding":
        return cls(snapshot=snapshot, results=results, digest=_digest(" ".join(folders)))

    def open(self, root: Location) -> Held | None:
        """None unless the graph still has all of it."""
        log = Log(root)
        try:
            graph = Graph.at(log, log.entry(self.snapshot).newest)
            results = {
                name: Result.at(log, found) for name, id in self.results.items() if (found := log.entry(id).result)
            }
        except (GraphBuilderError, FileNotFoundError):
            return None
        needed = {graph.folder: graph.manifest.files()} | {
            result.folder: result.manifest.files for result in results.values()
        }
        if not all(are_whole(folder, files) for folder, files in needed.items()):
            return None
        folders = _folders(graph, results)
        for names, unseen in [(folders, Unseen.of([])), *earlier_states(root, folders)]:
            if Holding.named(graph.id, {name: result.id for name, result in results.items()}, names) == self:
                return Held(graph, results, unseen)
        return None


def _folders(graph: Graph, results: dict[str, Result]) -> list[str]:
    return [graph.folder.name, *(result.folder.name for result in results.values())]


class LoadRecord(Record):
    format_version: int = FORMAT_VERSION
    target: str
    holding: Holding
    loaded_at: datetime


@dataclass
class Recorder:
    """Keeps one target's records. From `begin` to `finish` it may hold the new snapshot or an earlier one."""

    root: Location
    target: str
    holding: Holding
    notes: list[str]
    _is_recorded: bool = False

    @property
    def _file(self) -> Location:
        return self.root / _FOLDER / f"{_digest(self.target)}-{self.holding.digest}.json"

    def begin(self) -> None:
        record = LoadRecord(target=self.target, holding=self.holding, loaded_at=datetime.now(UTC))
        try:
            self._file.create_once(sealed(record))
            self._is_recorded = True
        except OSError as error:
            self.notes.append(f"`gc` will not know to keep this snapshot for the next delta: {error}")

    def finish(self) -> None:
        for file, record in load_records(self.root).items() if self._is_recorded else ():
            if record.target == self.target and file != self._file:
                file.delete()


def load_records(root: Location) -> dict[Location, LoadRecord]:
    records = {}
    for file in (
        file for file in (root / _FOLDER).files() if re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{16}\.json", file.name)
    ):
        with contextlib.suppress(FileNotFoundError):  # a load has just replaced it
            records[file] = parse(LoadRecord, file.read(), file)
    return records


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
