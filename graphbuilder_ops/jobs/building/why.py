"""The why job: the input rows behind a vertex or an edge, or why they were left out.

A snapshot keeps no lineage. It has its spec and the versions of its files, so they are read again.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.explore.finding import find
from graphbuilder_ops.explore.incidence import Incidence
from graphbuilder_ops.explore.neighbours import within
from graphbuilder_ops.explore.vertices import placement
from graphbuilder_ops.jobs.building.run import micros
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.sources.arrival import on_date
from graphbuilder_ops.sources.versions import DELTA, GRAPH, ICEBERG, file_version
from graphbuilder_ops.spec.mappings import ALL_COLUMNS
from graphbuilder_ops.spec.model import Origin, Spec
from graphbuilder_ops.spec.reshaping import with_looked_up
from graphbuilder_ops.stages.extract.tracing import Question, TracedRow, trace
from graphbuilder_ops.store.erasures import erasures
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.lookup import VertexFile, vertex_files
from graphbuilder_ops.store.manifest import InputFile
from graphbuilder_ops.store.members import has_key, members_column
from graphbuilder_ops.store.tables import read_parquet
from graphbuilder_ops.tables.erased import ErasedKeys
from graphbuilder_ops.tables.runner import Context


@dataclass
class FoundVertex:
    id: int
    type: str
    key: str
    members: list[str]
    """The keys that it stands for: several if `transform.resolve` made it."""


class FoundEdge(NamedTuple):
    type: str
    source_key: str
    target_key: str


@dataclass
class Explanation:
    vertices: list[FoundVertex]
    """Those of the snapshot that have either key."""
    edges: list[FoundEdge]
    """Those between the two, each type and direction once."""
    rows: list[TracedRow] = field(default_factory=list)
    more: int = 0
    """How many further rows name the keys."""
    notes: list[str] = field(default_factory=list)
    """What could not be read as the build read it."""


def why(
    graph: GraphLike,
    key: str | int,
    target_key: str | int | None = None,
    *,
    type: str | None = None,
    limit: int = 100,
    engine: Any = "embedded",
) -> Explanation:
    """Name the files and lines behind a vertex, or behind the edges between two, or say why they were left out.

    `type` is that of the first key. At most `limit` rows of each sort are listed: those of the vertex, those of its
    edges, and those that were left out.
    """
    graph, keys = open_graph(graph), [str(own) for own in (key, target_key) if own is not None]
    if limit < 1:
        raise GraphBuilderError(f"limit is {limit}. Give at least 1.")
    spec = Spec.model_validate(graph.manifest.spec)
    spec = spec.coming_from(Origin(folder=graph.manifest.stages["extract"].notes.spec_folder or ".", file=graph.uri))
    with open_job(graph, engine) as job, job.workspace() as space:
        context = Context(job.engine, space.scratch, on_date(spec, graph.manifest.as_of), micros(graph.manifest.as_of))
        found = _find(context, graph, keys)
        sides = [[own for own in found if text in own.members] for text in keys]
        sides[0] = [own for own in sides[0] if own.type in graph.vertex_types(type)]
        names = [sorted({text, *_members(side)}) for text, side in zip(keys, sides, strict=True)]
        answer = Explanation([own for own in found if any(own in side for side in sides)], [])
        questions = [Question(names[0], type, *names[1:])]
        if target_key is not None:
            answer.edges = _edges_between(graph, *sides)
            questions += _shared_neighbours(context, graph, *sides)
        files = _readable(context.spec, graph.manifest.inputs, answer.notes)
        answer.rows, answer.more = trace(context, files, questions, limit)
        _note_later_fates(context, graph, answer.rows)
    for text in (text for text, side in zip(keys, sides, strict=True) if not side and not answer.rows):
        with suppress(GraphBuilderError):
            [meant] = find(graph, text).to_pylist()
            answer.notes.append(f"{text!r} may mean the {meant['type']} with the key {meant['key']!r}.")
    if pruned := context.report.notes.pruned_files:
        answer.notes.append(f"{pruned:,} file(s) were not opened, because their paths break a source's `where`.")
    return answer


def _members(vertices: list[FoundVertex]) -> list[str]:
    return [member for vertex in vertices for member in vertex.members]


def _find(context: Context, graph: Graph, keys: list[str]) -> list[FoundVertex]:
    def in_file(file: VertexFile) -> list[FoundVertex]:
        members = members_column(file.properties)
        table = read_parquet(file.location, ["id", "key", *filter(None, [members])])
        rows = table.filter(has_key(table, members, keys)).to_pylist()
        return [FoundVertex(row["id"], file.type, row["key"], row.get(members) or [row["key"]]) for row in rows]

    return [vertex for own in context.map(vertex_files(graph) if keys else [], in_file) for vertex in own]


def _edges_among(graph: Graph, vertices: list[FoundVertex]) -> set[tuple[str, int, int]]:
    ids, found = np.unique([vertex.id for vertex in vertices]), set[tuple[str, int, int]]()
    for type, rows in Incidence(graph, ids, "src", placement(graph, ids)).edges() if vertices else ():
        pairs = np.column_stack([rows["src"].to_numpy(), rows["dst"].to_numpy()])
        found.update((type, src, dst) for src, dst in np.unique(pairs[np.isin(pairs[:, 1], ids)], axis=0).tolist())
    return found


def _edges_between(graph: Graph, ones: list[FoundVertex], others: list[FoundVertex]) -> list[FoundEdge]:
    pairs = {(a.id, b.id): (a.key, b.key) for one in ones for other in others for a, b in ((one, other), (other, one))}
    edges = _edges_among(graph, [*ones, *others])
    return sorted(FoundEdge(type, *pairs[src, dst]) for type, src, dst in edges if (src, dst) in pairs)


def _shared_neighbours(
    context: Context, graph: Graph, ones: list[FoundVertex], others: list[FoundVertex]
) -> list[Question]:
    """No row gives a projected edge. Those that lead both ends to one neighbour do."""
    shared = set[str]()
    for projection in context.spec.transform.project.values():
        types = [type for type in projection.edges if type in graph.manifest.edge_types]
        way = "out" if projection.via == "target" else "in"
        reached = [
            {key for own in side for key in within(graph, own.id, 1, types, way)["key"].to_pylist()}
            for side in (ones, others)
        ]
        shared |= reached[0] & reached[1] if types else set()
    neighbours = _members(_find(context, graph, sorted(shared)))
    return [Question(_members([*ones, *others]), None, neighbours)] if shared else []


def _readable(spec: Spec, inputs: dict[str, list[InputFile]], notes: list[str]) -> dict[str, list[InputFile]]:
    """The files as they are today. Sources that cannot be read are taken out of the spec."""
    files, lost = defaultdict(list), set()
    for name, source in spec.used_sources().items():
        gone, changed = [], []
        for file in inputs.get(name, []):
            if file.version.startswith((DELTA, ICEBERG, GRAPH)):
                files[name].append(file)
            elif not Location(file.uri).exists():
                gone.append(file.uri)
            else:
                size, version = file_version(Location(file.uri))
                changed += [file.uri] * ((size, version) != (file.bytes, file.version))
                files[name].append(file.model_copy(update={"bytes": size, "version": version}))
        for uris, what in ((gone, "is gone"), (changed, "has changed since the build, and was read as it is now")):
            if uris:
                notes.append(f"{uris[0]} {what}." + f" So it is with {len(uris) - 1:,} more." * (len(uris) > 1))
        if not files[name] and (name in inputs or not source.has_origin):
            lost.add(name)
            notes += [f"The source {name} was a frame, which cannot be read again."] * (name not in inputs)
        elif name not in inputs:
            notes.append(f"The source {name} has no versions, and was read as it is now.")
    unread = {name for name in spec.sources if with_looked_up(spec.sources, {name}) & lost}
    notes += [f"The source {name} was not read, as one that it looks up is gone." for name in sorted(unread - lost)]
    _remove_sources(spec, unread)
    return files


def _remove_sources(spec: Spec, names: set[str]) -> None:
    entries: dict[str, Any]
    for entries in (spec.vertices, spec.edges):
        for mappings in entries.values():
            if any(names.intersection(mapping.from_) for mapping in mappings):
                for mapping in mappings:  # what is left may lack some of the properties
                    mapping.from_ = [name for name in mapping.from_ if name not in names]
                    mapping.properties = {name: own for name, own in mapping.properties.items() if name == ALL_COLUMNS}
                    mapping.merge = None
    for resolution in spec.transform.resolve.values():
        if resolution.pairs and resolution.pairs.from_ in names:
            resolution.pairs = None
    if spec.window and spec.window.sources:
        spec.window.sources = [name for name in spec.window.sources if name not in names]
    of_edges = any(mapping.from_ for mappings in spec.edges.values() for mapping in mappings)
    if names and spec.window and not (of_edges if spec.window.sources is None else spec.window.sources):
        spec.window = None


def _note_later_fates(context: Context, graph: Graph, rows: list[TracedRow]) -> None:
    """Of the rows that were extracted, mark those whose vertex or edge the snapshot lacks."""
    extracted = [row for row in rows if not row.left_out and row.kind != "redirect"]
    found = _find(context, graph, sorted({key for row in extracted for _, key in row.ends}))
    edges, by_key = _edges_among(graph, found), defaultdict(list)
    for vertex in found:
        for member in vertex.members:
            by_key[member].append(vertex)
    erased = ErasedKeys.of(erasures(graph.root))
    for row in extracted:
        ends = [[own.id for own in by_key[key] if type in (None, own.type)] for type, key in row.ends]
        if missing := [end for end, ids in zip(row.ends, ends, strict=True) if not ids]:
            gone = [key for type, key in missing if erased.among(pa.array([key]), type)[0]]
            row.left_out = f"{gone[0]!r} was erased" if gone else _without_vertex(graph, row, *missing[0])
        elif row.kind == "pair" and not set(ends[0]) & set(ends[1]):
            row.left_out = "pair below min_probability"
        elif row.kind == "edge":
            kind = graph.manifest.edge_types.get(row.type or "")
            ways = [ends] if kind and kind.directed else [ends, ends[::-1]]
            if not any((row.type, src, dst) in edges for ones, others in ways for src in ones for dst in others):
                is_loop = set(ends[0]) & set(ends[1]) and "self loop" in _reasons(graph)
                row.left_out = "self loop" if is_loop else _one_of(graph, _OF_EDGES)


_OF_EDGES = ("dangling endpoint", "edge outside the subgraph", "edge outside the frequency limits")


def _reasons(graph: Graph) -> set[str]:
    return {reason for stage in graph.manifest.stages.values() for reason in +(stage.dropped + stage.rejected)}


def _one_of(graph: Graph, reasons: tuple[str, ...]) -> str:
    """The snapshot's accounts tell which of the later steps left anything out."""
    possible = [reason for reason in (*reasons, "redirect that was followed") if reason in _reasons(graph)]
    return ", or ".join(possible) or "not in the snapshot: the input may have changed"


def _without_vertex(graph: Graph, row: TracedRow, type: str | None, key: str) -> str:
    if row.kind == "vertex":
        return _one_of(graph, ("vertex outside the subgraph",))
    reason = "pair without a vertex" if row.kind == "pair" else _one_of(graph, _OF_EDGES)
    return f"{reason} (the graph has no {type or 'vertex'} {key!r})"
