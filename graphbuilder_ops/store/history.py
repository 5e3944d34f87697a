"""The history job: a graph's snapshots, from its log."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from graphbuilder_engine.base import in_threads
from graphbuilder_ops.store.graph import Graph, GraphLike
from graphbuilder_ops.store.holdings import load_records
from graphbuilder_ops.store.log import Entry, Log, Remains, find_log
from graphbuilder_ops.store.manifest import Manifest


class Snapshot(NamedTuple):
    id: int
    as_of: datetime
    committed_at: datetime
    vertices: int | None
    edges: int | None
    """None if its manifest is missing or damaged."""
    is_latest: bool
    is_collected: bool
    restores: int | None
    """After a rollback, the snapshot whose content it has."""
    results: list[str]
    """Those that were computed on it, and are still kept."""
    loaded_into: list[str]
    is_damaged: bool = False
    """Its manifest is, or `repair` gave it up."""
    repairs: int | None = None
    """If `repair` published it, the snapshot that held the ledger before."""


def log_of(graph: GraphLike) -> Log:
    """It opens no snapshot, so the latest may be damaged."""
    return Log(graph.root) if isinstance(graph, Graph) else find_log(graph)[0]


def history(graph: GraphLike) -> list[Snapshot]:
    """Every snapshot that the graph has had, in the order of their commits."""
    log = log_of(graph)
    entries, loads = log.entries(), load_records(log.root).values()
    published = [entry for entry in entries if entry.kind == "snapshot"]
    snapshots = {found.id: found for found in in_threads(published, partial(_snapshot, log, entries[-1]))}
    results = [entry.result for entry in entries if entry.result]
    gone = in_threads((result.id for result in results), log.collected)
    for snapshot, name in sorted(
        {(result.snapshot, result.name) for result, mark in zip(results, gone, strict=True) if not mark}
    ):
        if snapshot in snapshots:  # or else its entry was lost
            snapshots[snapshot].results.append(name)
    for record in (load for load in loads if load.holding.snapshot in snapshots):
        snapshots[record.holding.snapshot].loaded_into.append(record.target)
    return list(snapshots.values())


def predecessor(graph: Graph) -> int | None:
    """The snapshot that was the latest when this one was committed."""
    return Log(graph.root).entry(graph.id - 1).latest.id if graph.id > 1 else None


def _snapshot(log: Log, head: Entry, entry: Entry) -> Snapshot:
    remains = log.collected(entry.number)
    manifest = None if remains else log.remaining_manifest(entry.newest)
    facts = Remains.of(manifest) if isinstance(manifest, Manifest) else remains or Remains()
    return Snapshot(
        id=entry.number,
        as_of=entry.newest.as_of,
        committed_at=entry.committed_at,
        vertices=facts.vertices,
        edges=facts.edges,
        is_latest=entry.number == head.latest.id,
        is_collected=remains is not None,
        restores=facts.restores,
        results=[],
        loaded_into=[],
        is_damaged=remains.was_damaged if remains else manifest is None,
        repairs=entry.newest.repairs,
    )
