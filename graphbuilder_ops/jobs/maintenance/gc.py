"""The gc job: removing what no kept snapshot reaches.

It lists the folders, then reads the leases, and then the log. So a folder's job has either a lease or a commit
that is seen, or else it has ended without one.
"""

import contextlib
import errno
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from pyarrow import fs

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.errors import GraphBuilderError, suggest
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.jobs.building import stage_cache
from graphbuilder_ops.jobs.handoff.records import RECORD, spent_exports, staging_folders
from graphbuilder_ops.store.commit import is_named_as_ours
from graphbuilder_ops.store.entries import MANIFEST, MANIFEST_COPY
from graphbuilder_ops.store.graph import Graph, GraphLike
from graphbuilder_ops.store.history import log_of
from graphbuilder_ops.store.holdings import LoadRecord, load_records
from graphbuilder_ops.store.integrity import require_whole
from graphbuilder_ops.store.leases import LAPSE_SECONDS, Lease, leases
from graphbuilder_ops.store.log import Entry, Log, Remains, ResultRef, SnapshotRef, is_unique_name
from graphbuilder_ops.store.manifest import DataFile, Manifest
from graphbuilder_ops.store.tables import are_whole

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class Removed(NamedTuple):
    what: str
    folder: str
    files: int
    bytes: int


class Collection(NamedTuple):
    removed: list[Removed]
    """Or, after a dry run, what would be."""
    kept: dict[int, list[str]]
    """Each snapshot that stays, with the reasons."""
    foreign: list[str]
    """Files in the removed folders that GraphBuilder did not write. They stay."""


@dataclass
class _Garbage:
    what: str
    folder: Location
    is_ours: Callable[[str], object]
    """Of a file's path from the folder."""
    first: Callable[[], None] = lambda: None
    """Done before any file goes, or on a full disk as soon as there is room."""
    index: str = ""
    """The file that lists the others. It goes last, and stays while it tells them from foreign files."""


def gc(
    graph: GraphLike,
    keep: int | None = None,
    days: float | None = None,
    *,
    dry_run: bool = False,
    grace_hours: float = 24,
    forget: list[str] | None = None,
) -> Collection:
    """Keep the last `keep` snapshots and those of the last `days`; with neither, all of them.

    What a job left without a commit goes once nothing has been written to it for `grace_hours`. `forget` names
    databases whose snapshots need no longer be kept.
    """
    for name, value, least in (("keep", keep, 1), ("days", days, 0), ("grace_hours", grace_hours, 0)):
        if value is not None and not least <= value < 1e6:
            raise GraphBuilderError(f"{name} is {value}. Give a number from {least} up, and below a million.")
    (log := Log(_root(graph))).require_last_entries()
    attempts, began = _attempts(log.root), max(log.numbers(), default=0)
    held = leases(log.root)
    live, records = [lease for lease in held if not lease.has_lapsed], load_records(log.root)
    forgotten, entries = _forgotten(records, forget or []), log.entries()
    loads = [record for file, record in records.items() if file not in forgotten]
    kept = _kept_snapshots(entries, keep, days, began, live, loads)
    before = min([time.time() - 3600 * grace_hours, *(lease.started - LAPSE_SECONDS for lease in live)])
    idle = [] if live else stage_cache.abandoned(log.root, before)  # a job may be reading work of any age
    old = [
        *_exports(log.root, {entry.number for entry in entries} - kept.keys()),
        *_collected(log, entries, attempts, kept.keys() | _kept_results(entries, kept, began, live, loads)),
    ]
    leftovers = [
        *_replaced(log, entries, attempts),
        *_orphans(log, entries, attempts, before),
        *(_Garbage("abandoned work", folder, bool, partial(stage_cache.remove, folder)) for folder in idle),
    ]
    collection = Collection([], {id: why for id, why in sorted(kept.items()) if not log.collected(id)}, [])
    for item in leftovers:  # first, as they need no mark, and make room for those of the others
        _sweep(item, collection, dry_run)
    if any(item.folder.parent == log.root / "snapshots" for item in old):
        _require_whole_successors(log, entries[-1])
    for item in old:
        _sweep(item, collection, dry_run)
    for file in [] if dry_run else [*forgotten, *(lease.file for lease in held if lease.has_lapsed)]:
        file.delete()
    return collection


def _root(graph: GraphLike) -> Location:
    """A first build that was killed leaves a folder that holds no graph yet."""
    if not isinstance(graph, Graph) and leases(root := Location(resolve(graph))):
        return root
    return log_of(graph).root


def _require_whole_successors(log: Log, head: Entry) -> None:
    """While the latest snapshot or the ledger is damaged, the old ones are what `repair` has to work with."""
    for snapshot in {ref.id: ref for ref in (head.latest, head.newest) if not log.collected(ref.id)}.values():
        folder, manifest = log.root / snapshot.path, log.manifest(snapshot)
        looks_whole = are_whole(folder, manifest.files())  # so that the edges need not be read
        in_threads(manifest.ledger_files() if looks_whole else manifest.files(), partial(require_whole, folder))


def _attempts(root: Location) -> set[Location]:
    folders = [*_subfolders(root / "snapshots", 1), *_subfolders(root / "results", 2)]
    return {folder for folder in folders if is_unique_name(folder.name)}


def _subfolders(folder: Location, depth: int) -> list[Location]:
    found = [child for child, info in folder.children() if info.type == fs.FileType.Directory]
    return found if depth == 1 else [folder for child in found for folder in _subfolders(child, depth - 1)]


def _forgotten(records: dict[Location, LoadRecord], names: list[str]) -> set[Location]:
    targets = {record.target for record in records.values()}
    wanted = {name if "://" in name else resolve(name) for name in names}
    for name in wanted - targets:
        raise GraphBuilderError(
            f"No load of this graph into {name.rpartition('@')[2]} is known. {suggest(name, targets)}"
        )
    return {file for file, record in records.items() if record.target in wanted}


def _in_use(entries: list[Entry], began: int, live: list[Lease]) -> list[Entry]:
    """The entries that a running job may have read. One may have started since the leases were listed."""
    first = min([began, *(lease.entry for lease in live)])
    return [entry for entry in entries if entry.number >= first]


def _kept_snapshots(
    entries: list[Entry], keep: int | None, days: float | None, began: int, live: list[Lease], loads: list[LoadRecord]
) -> dict[int, list[str]]:
    if not entries:
        return {}
    published = [entry for entry in entries if entry.kind == "snapshot"]
    since = datetime.now(UTC) - timedelta(days=min(days or 0, 36500))
    current = {entries[-1].latest.id, entries[-1].newest.id}
    used = {
        snapshot.id for entry in _in_use(entries, began, live) for snapshot in (entry.latest, entry.newest)
    } - current
    reasons = {
        "the latest": [entries[-1].latest.id],
        "holds the uid ledger": [entries[-1].newest.id],
        "no limit was given": [entry.number for entry in published if keep is None and days is None],
        f"among the last {keep}": [entry.number for entry in published[-keep:]] if keep else [],
        f"from the last {days or 0:g} day(s)": [
            entry.number for entry in published if days and entry.committed_at >= since
        ],
        "a running job may use it": [*used, *{lease.snapshot for lease in live} - used - {0}],
    }
    kept = defaultdict(list)
    for reason, ids in [*reasons.items(), *((f"loaded into {load.target}", [load.holding.snapshot]) for load in loads)]:
        for id in ids:
            kept[id].append(reason)
    return kept


def _kept_results(
    entries: list[Entry], snapshots: dict[int, list[str]], began: int, live: list[Lease], loads: list[LoadRecord]
) -> set[int]:
    """The newest of each name, each kept snapshot's own, and those that a database holds or a job may read."""
    in_use = _in_use(entries, began, live)
    own: dict[tuple[int, str], set[int]] = defaultdict(set)
    for result in (entry.result for entry in entries if entry.result and entry.result.snapshot in snapshots):
        if result.id <= in_use[0].number:
            own[result.snapshot, result.name].clear()
        own[result.snapshot, result.name].add(result.id)
    current = {result.id for entry in in_use for result in entry.results.values()}
    return current.union(*own.values(), *(load.holding.results.values() for load in loads))


def _collected(log: Log, entries: list[Entry], attempts: set[Location], kept: set[int]) -> Iterator[_Garbage]:
    for committed in (entry.committed for entry in entries if entry.committed and entry.number not in kept):
        if (folder := log.root / committed.path) not in attempts:
            continue
        remains, is_ours = _contents(log, committed)
        mark = partial(log.mark_collected, committed.id, remains)
        yield _Garbage(_described(committed), folder, is_ours, mark, MANIFEST)


def _replaced(log: Log, entries: list[Entry], attempts: set[Location]) -> Iterator[_Garbage]:
    for old in log.superseded(entries[-1]) if any(entry.replaced for entry in entries) else []:
        if (folder := log.root / old.path) in attempts:
            is_ours = _contents(log, old)[1]
            yield _Garbage(f"replaced files of {_described(old)}", folder, is_ours, index=MANIFEST)


def _contents(log: Log, committed: SnapshotRef | ResultRef) -> tuple[Remains, Callable[[str], bool]]:
    if isinstance(manifest := log.remaining_manifest(committed), Manifest):
        return Remains.of(manifest), _listed(manifest.files())
    return Remains(), _listed(manifest.all_files()) if manifest else is_named_as_ours


def _listed(files: list[DataFile]) -> Callable[[str], bool]:
    paths = {MANIFEST, MANIFEST_COPY, *(file.path for file in files)}
    return lambda path: path in paths


def _described(committed: SnapshotRef | ResultRef) -> str:
    if isinstance(committed, SnapshotRef):
        return f"snapshot {committed.id}"
    return f"result {committed.name} of snapshot {committed.snapshot}"


def _exports(root: Location, gone: set[int]) -> Iterator[_Garbage]:
    for folder, record in spent_exports(root, gone):
        is_ours = {RECORD, *record.files}.__contains__
        yield _Garbage(f"{folder.name} export of snapshot {record.snapshot}", folder, is_ours, index=RECORD)


def _orphans(log: Log, entries: list[Entry], attempts: set[Location], before: float) -> Iterator[_Garbage]:
    replacements = {files.path for entry in entries for files in entry.replaced.values()}
    uncommitted = sorted(attempts - {log.root / path for path in {*replacements, *(e.attempt for e in entries)}})
    drafts = staging_folders(log.root)
    for orphan in [
        *(_Garbage("uncommitted attempt", folder, is_named_as_ours) for folder in uncommitted),
        *(_Garbage("unfinished export", folder, bool) for folder in drafts),
    ]:
        times = [info.mtime.timestamp() for info in _files(orphan.folder).values()]
        if times and max(times) < before:
            yield orphan


def _files(folder: Location) -> dict[str, fs.FileInfo]:
    with contextlib.suppress(FileNotFoundError):  # its job or another gc is removing it
        found = folder.children(recursive=True)
        return {file.uri.removeprefix(f"{folder}/"): info for file, info in found if info.is_file}
    return {}


def _sweep(garbage: _Garbage, collection: Collection, dry_run: bool) -> None:
    folder, found = garbage.folder, _files(garbage.folder)
    foreign = [path for path in found if not garbage.is_ours(path)]
    ours = [path for path in found if garbage.is_ours(path) and not (foreign and path == garbage.index)]
    collection.foreign.extend((folder / path).uri for path in foreign)
    if ours:
        collection.removed.append(Removed(garbage.what, folder.uri, len(ours), sum(found[path].size for path in ours)))
    if dry_run:
        return
    files = [folder / path for path in ours if path != garbage.index]
    try:
        garbage.first()
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        in_threads(files, Location.delete)
        garbage.first()
    in_threads(files, Location.delete)
    if garbage.index in ours:
        (folder / garbage.index).delete()
    for emptied in (folder, folder.parent) if garbage.index == RECORD else (folder,):
        with contextlib.suppress(FileNotFoundError):
            if not emptied.files():  # what is left are empty folders, or on S3 their markers
                emptied.delete()
