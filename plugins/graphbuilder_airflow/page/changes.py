"""How a snapshot differs from the one before, as far as their manifests show."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from graphbuilder_ops.store.graph import Graph
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import Manifest


class Change(NamedTuple):
    causes: list[str]
    vertices: int = 0
    edges: int = 0
    before: Manifest | None = None


def change_of(graph: Graph, opened: Mapping[int, Graph]) -> Change:
    """From the snapshot that was the latest when this one was published."""
    if graph.id == 1:
        return Change(["the first snapshot"])
    log, new = Log(graph.root), graph.manifest
    earlier = log.entry(graph.id - 1).latest
    causes = [f"restores snapshot {new.restores}"] if new.restores else []
    if earlier.outlasts(new.as_of):
        causes.append(f"did not become the latest, as snapshot {earlier.id} is of a later date")
    remains = None if earlier.id in opened else log.collected(earlier.id)
    old = opened[earlier.id].manifest if earlier.id in opened else remains or log.remaining_manifest(earlier)
    now = new.statistics
    if isinstance(old, Manifest):
        causes += [] if new.restores else list(_causes(old, new))
        return Change(causes, now.vertices - old.statistics.vertices, now.edges - old.statistics.edges, old)
    causes.append(f"snapshot {earlier.id} is gone")
    if remains and remains.vertices is not None and remains.edges is not None:
        return Change(causes, now.vertices - remains.vertices, now.edges - remains.edges)
    return Change(causes)


def _causes(old: Manifest, new: Manifest) -> Iterator[str]:
    before, after = (
        {file.uri: file.version for files in manifest.inputs.values() for file in files} for manifest in (old, new)
    )
    counts = {
        "added": len(after.keys() - before.keys()),
        "changed": sum(before.get(uri, version) != version for uri, version in after.items()),
        "removed": len(before.keys() - after.keys()),
    }
    yield from (f"{count:,} input file{'s' * (count > 1)} {fate}" for fate, count in counts.items() if count)
    if old.spec_digest != new.spec_digest:
        yield "the spec changed"
    if old.partition.parts != new.partition.parts:
        yield f"{old.partition.parts} parts became {new.partition.parts}"
    if old.partition.method != new.partition.method:
        yield f"{old.partition.method} became {new.partition.method}"
    if old.code_version != new.code_version:
        yield "GraphBuilder was updated"
