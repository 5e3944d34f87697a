"""The diff job: what was added, removed and changed between two snapshots of a graph."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.changes import Counts, counted, write_changes
from graphbuilder_ops.exports.delta import Delta
from graphbuilder_ops.jobs.handoff.export import open_export, write_whole
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.history import predecessor
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.tables import type_name


class Diff(NamedTuple):
    old: Graph
    new: Graph
    vertices: Counts
    edges: Counts
    schema: list[str]
    """How the types and their columns differ."""
    folder: str | None

    def describe(self) -> dict[str, Any]:
        counts = {
            name: counted._asdict() | {"types": {type: own._asdict() for type, own in counted.types.items()}}
            for name, counted in (("vertices", self.vertices), ("edges", self.edges))
        }
        return self._asdict() | {"old": self.old.uri, "new": self.new.uri} | counts


def diff(
    old: GraphLike,
    new: GraphLike | None = None,
    out: str | os.PathLike[str] | None = None,
    engine: Any = "embedded",
    results: list[str] | None = None,
) -> Diff:
    """Compare two snapshots; or one with the snapshot that was the latest before it. `out` gets the rows as Parquet."""
    before, after = _snapshots(open_graph(old), None if new is None else open_graph(new))
    earlier, later, found = before.require_results(results), after.require_results(results), []

    def compare(export: Export) -> Delta:
        delta = Delta(export.of(before, earlier), export, needs_edge_ids=False)
        found.append((counted(delta.vertices), counted(delta.edges), list(_schema_changes(delta))))
        return delta

    with open_job(after, engine) as job, lease(before.root, before.id), job.step("diff"):
        if out is None:
            with open_export(job, after, later) as export:
                compare(export)
            return Diff(before, after, *found[0], None)
        place = Location(resolve(out))
        write_whole(job, after, later, lambda export: write_changes(compare(export)), place, to="diff", since=before.id)
        return Diff(before, after, *found[0], place.uri)


def _snapshots(first: Graph, second: Graph | None) -> tuple[Graph, Graph]:
    if second is None:
        if (before := predecessor(first)) is None:
            raise GraphBuilderError(f"{first.uri} is the graph's first snapshot, so there is none to compare it with.")
        return open_graph(f"{first.root}@{before}"), first
    if Log(first.root).lineage() != Log(second.root).lineage():
        raise GraphBuilderError(
            f"{first.root} and {second.root} are two graphs, whose uids have nothing in common. "
            "Compare snapshots of one graph, as GRAPH@1 GRAPH@2."
        )
    return first, second


def _schema_changes(delta: Delta) -> Iterator[str]:
    old, new = map(_schema, (delta.old, delta.new))
    for type in sorted(old.keys() | new.keys()):
        if type not in old or type not in new:
            yield f"The {type[0]} type {type[1]} is {'new' if type in new else 'gone'}."
            continue
        for name in dict.fromkeys([*old[type], *new[type]]):
            was, now = old[type].get(name), new[type].get(name)
            if was != now:
                change = f"was {was} and is {now}" if was and now else "is new" if now else "is gone"
                yield f"{type[1]}{name} {change}."


def _schema(side: Export) -> dict[tuple[str, str], dict[str, str]]:
    vertices = {("vertex", type): side.vertex_properties(type) for type in side.manifest.vertex_types}
    edges = {("edge", type): side.edge_values(type) for type in side.manifest.edge_types}
    found = {
        type: {f".{field.name}": type_name(field.type) for field in own} for type, own in (vertices | edges).items()
    }
    for type, vertex_kind in side.manifest.vertex_types.items():
        found["vertex", type] |= {f"'s label {label}": "label" for label in vertex_kind.labels}
    for type, kind in side.manifest.edge_types.items():
        found["edge", type][""] = "directed" if kind.directed else "undirected"
        if not kind.weighted:
            del found["edge", type][".weight"]
    return found
