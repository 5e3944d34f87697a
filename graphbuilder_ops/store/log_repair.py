"""Making a graph's log whole again: from the copies of its entries, and else from the snapshots themselves."""

import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from graphbuilder_engine.base import in_threads
from graphbuilder_engine.storage import DamagedFileError, Location, unique_name
from graphbuilder_ops.store.entries import (
    MANIFEST,
    Entry,
    Files,
    ResultRef,
    SnapshotRef,
    entry_after,
    sealed,
    snapshot_entry,
)
from graphbuilder_ops.store.log import COLLECTED, COPIES, LOG, Log
from graphbuilder_ops.store.manifest import Manifest

Found = tuple[Files, Manifest]


class MendedLog(NamedTuple):
    restored: list[Location]
    """The files that were restored from their twins."""
    rebuilt: list[int]
    """The entries that had no whole copy."""


def mend_log(log: Log) -> MendedLog:
    last = max(log.listed(LOG) | log.listed(COPIES) | log.listed(COLLECTED), default=0)
    found = in_threads(range(1, last + 1), lambda number: _restore(log, number))
    known = {entry.number: entry for entry, _ in found if entry}
    rebuilt = []
    for entry in _rebuilt(log, known, last):
        for folder in (COPIES, LOG):
            log.file(entry.number, folder).write(sealed(entry), durable=True)
        rebuilt.append(entry.number)
    return MendedLog([file for _, file in found if file], rebuilt)


def _restore(log: Log, number: int) -> tuple[Entry | None, Location | None]:
    """The entry if either of its files is whole, and the other file if that had to be restored."""
    entry, copy = (_whole(log, number, folder) for folder in (LOG, COPIES))
    if copy and not entry:
        source, target = log.file(number, COPIES), log.file(number)
    elif entry and not copy and log.file(number, COPIES).exists():
        source, target = log.file(number), log.file(number, COPIES)
    else:
        return entry, None
    target.write(source.read(), durable=True)
    return entry or copy, target


def _whole(log: Log, number: int, folder: str) -> Entry | None:
    with contextlib.suppress(DamagedFileError):
        return log.written(number, folder)
    return None


def _rebuilt(log: Log, known: dict[int, Entry], last: int) -> Iterator[Entry]:
    """An entry for each hole, and for each snapshot that was committed after the last that is known."""
    refs: dict[int, SnapshotRef | ResultRef] = {}
    for later in known.values():
        refs |= {snapshot.id: snapshot for snapshot in (later.latest, later.newest)}
        refs |= {result.id: result for result in later.results.values()}
    holes = [n for n in range(1, last + 1) if n not in known and n not in refs and not log.collected(n)]
    between, after = _unlogged(log, [known[number] for number in sorted(known)], has_lost_its_end=last not in known)
    inner = [number for number in holes if number < max(known, default=0)]
    placed: dict[int, Found | None] = dict(zip(inner, between, strict=True)) if len(inner) == len(between) else {}
    placed |= zip([*holes[len(inner) :], *range(last + 1, last + 1 + len(after))], after, strict=False)
    entries: list[Entry] = []
    for number in range(1, max([last, *placed]) + 1):
        if not (entry := known.get(number)):
            ref = SnapshotRef.of(number, *found) if (found := placed.get(number)) else refs.get(number)
            yield (entry := entry_after(entries[-1] if entries else None, **_changes(log, entries, ref)))
        entries.append(entry)


def _changes(log: Log, before: list[Entry], ref: SnapshotRef | ResultRef | None) -> dict[str, Any]:
    if isinstance(ref, ResultRef):
        return {"kind": "result", "attempt": ref.path, "result": ref}
    if ref is None and before:
        return {"kind": "amended", "attempt": unique_name()}
    # A log starts with a snapshot, even if nothing is left of it.
    ref = ref or SnapshotRef(
        id=1, path=f"snapshots/{unique_name()}", manifest_sha256="", as_of=datetime.fromtimestamp(0, UTC)
    )
    undone = log.rolled_back(before, ref.restores, ref.id) if ref.restores and ref.restores < ref.id else {}
    return snapshot_entry(before[-1] if before else None, ref) | undone


def _unlogged(log: Log, known: list[Entry], has_lost_its_end: bool) -> tuple[list[Found], list[Found | None]]:
    """The snapshots that no known entry names: those from before the last such entry, and those from after it.

    If no entry is known, None stands for each result, so that the snapshots get their old ids as far as can be told.
    """
    in_order = sorted(log.unlogged(known), key=lambda found: (found[1].next_uid, _written(log.root / found[0].path)))
    if known:
        later = {files.path for files, _ in log.after_the_end(known, any_version=has_lost_its_end)}
        before = [found for found in in_order if found[0].path not in later]
        return before, [found for found in in_order if found[0].path in later]
    results = [folder for name, _ in (log.root / "results").children() for folder in _folders(name)]
    times = [(_written(log.root / files.path), True) for files, _ in in_order]
    times += [(written, False) for folder in results if in_order and (written := _written(folder))]
    snapshots = iter(in_order)
    return [], [next(snapshots) if is_snapshot else None for _, is_snapshot in sorted(times)]


def _folders(parent: Location) -> list[Location]:
    return [] if parent.info().is_file else [child for child, info in parent.children() if not info.is_file]


def _written(folder: Location) -> int:
    return (folder / MANIFEST).info().mtime_ns or 0
