"""The partition job: a snapshot cut anew, without reading its sources again."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from graphbuilder_engine.base import Engine
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_engine.version import code_version
from graphbuilder_ops.jobs.rollback import copy_file, retire
from graphbuilder_ops.jobs.verify import verify
from graphbuilder_ops.spec.load import explain
from graphbuilder_ops.spec.model import Origin, Spec
from graphbuilder_ops.spec.partition import Method
from graphbuilder_ops.stages.arrays import values, with_column
from graphbuilder_ops.stages.draft import PLACE_BITS, ROW, Block, Context, Draft, Outcome, Output, Scratch, Uids
from graphbuilder_ops.stages.partition import stage
from graphbuilder_ops.stages.partition.figures import replicas_and_loads
from graphbuilder_ops.stages.serialize import serialize
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.leases import WORK, lease
from graphbuilder_ops.store.log import Log
from graphbuilder_ops.store.manifest import DataFile, Manifest, StageReport
from linalg_ops.blocks import runs

GraphLike = str | os.PathLike[str] | Graph
OnStage = Callable[[str], None]
_EDGE_BYTES = 32
_CUT_BY = "cut anew by"  # a note with the version of the code
_WARM_UP_EDGES = 64


class Recut(NamedTuple):
    graph: Graph
    is_new: bool
    """False if this job had made the latest snapshot, with these settings and this code."""


class Comparison(NamedTuple):
    method: str
    replication_factor: float
    balance: float
    seconds: float


def partition(graph: GraphLike, parts: int | None = None, engine: Any = "embedded", **settings: Any) -> Graph:
    """Cut the latest snapshot anew, and commit that as a snapshot with the same ids. Gives the latest snapshot.

    `settings` are `seed` and those of a spec's `partition` section. What is not given stays as the snapshot has it.
    """
    with open_engine(engine) as running:
        return recut(graph, {"parts": parts, **settings}, running).graph


def recut(graph: GraphLike, settings: dict[str, Any], engine: Engine, on_stage: OnStage = lambda stage: None) -> Recut:
    """If a build commits meanwhile, its snapshot is cut instead, so that older data never displaces it."""
    old = open_graph(graph)
    log, pinned = Log(old.root), isinstance(graph, Graph) or os.fspath(graph).endswith(f"@{old.id}")
    with lease(old.root, old.id):
        while True:
            head = log.entry(log.numbers()[-1])
            if pinned and head.latest.id != old.id:
                raise GraphBuilderError(
                    f"Only the latest snapshot can be cut anew, which is {head.latest.id} and not {old.id}. "
                    f"Name just {old.root}, or roll back first."
                )
            old = Graph.at(log, head.latest)
            spec, notes = _spec(old, settings), old.manifest.stages["partition"].notes
            if notes.get(_CUT_BY) == code_version() and spec.model_dump() == _spec(old, {}).model_dump():
                return Recut(old, is_new=False)
            if problems := verify(old, engine):
                raise GraphBuilderError("\n".join([f"{old.uri} is damaged, so it was not cut:", *problems]))
            folder = old.root / (path := f"snapshots/{unique_name()}")
            with _context(old, spec, engine) as context:
                write = partial(_write, context, old, Graph.at(log, head.newest), folder, on_stage)
                manifest = tables.write_snapshot(folder, write)
            manifest.as_of = head.latest.as_of  # a later time would make a backfill of the next build
            if entry := log.publish(head, path, manifest):
                return Recut(Graph(old.root, entry.number, folder, manifest), is_new=True)
            folder.delete()


def compare(
    graph: GraphLike, settings: dict[str, Any], engine: Engine, on_stage: OnStage = lambda stage: None
) -> Iterator[Comparison]:
    """Each method's figures on a snapshot's edges, but for a method that one task could not run. Commits nothing."""
    snapshot = open_graph(graph)
    spec, statistics = _spec(snapshot, settings), snapshot.manifest.statistics
    vertices, edges, parts = statistics.vertices, statistics.edges, spec.partition.parts
    with lease(snapshot.root, snapshot.id), _context(snapshot, spec, engine) as context:
        draft = _draft(context, snapshot)
        sample = [context.scratch.put(it.read().slice(0, _WARM_UP_EDGES), it.type) for it in draft.edges[:1]]
        for method in get_args(Method):
            spec.partition.method = method
            if stage.obstacle(spec.partition, vertices, edges):
                continue
            on_stage(method)
            stage.partition(context, draft.model_copy(update={"edges": sample}))  # so that no kernel compiles below
            started = time.perf_counter()
            blocks = stage.partition(context, draft.model_copy()).edges
            seconds = time.perf_counter() - started
            replicas, loads = replicas_and_loads(engine, blocks, vertices, parts)
            factor = replicas / (vertices - statistics.isolated_vertices) if edges else 1
            yield Comparison(method, factor, max(loads) * parts / edges if edges else 1, seconds)


def _spec(graph: Graph, settings: dict[str, Any]) -> Spec:
    """What the two stages need of the snapshot's spec, with the settings that are not None. It reads no source."""
    given = {name: it for name, it in settings.items() if it is not None}
    kept = {name: it for name, it in graph.manifest.spec.items() if name in ("partition", "seed", "tasks")}
    kept |= {"seed": given.pop("seed")} if "seed" in given else {}
    section = kept.get("partition", {})
    if given.get("method", section.get("method")) != section.get("method"):  # the effort was meant for that method
        section = {name: it for name, it in section.items() if name != "passes"}
    origin = Origin(file="settings")
    try:
        return Spec.model_validate(kept | {"partition": section | given, "sources": {"_": "_.csv"}}).coming_from(origin)
    except ValidationError as error:
        raise GraphBuilderError(explain(error, origin)) from None


@contextmanager
def _context(graph: Graph, spec: Spec, engine: Engine) -> Iterator[Context]:
    folder = graph.root / WORK / f"partition-{unique_name()}"
    try:
        yield Context(engine, Scratch(folder, spec.tasks.size), spec=spec)
    finally:
        folder.delete()


def _write(context: Context, old: Graph, ledger: Graph, folder: Location, on_stage: OnStage) -> Manifest:
    """`ledger` is the snapshot published last. After a backfill it knows keys that `old` does not."""
    on_stage("partition")
    started, before = time.perf_counter(), old.manifest
    draft = stage.partition(context, _draft(context, old))
    cut = time.perf_counter()
    on_stage("serialize")
    rows = {"rows_in": draft.rows, "rows_out": draft.rows}
    notes = context.report.notes | {_CUT_BY: code_version()}
    draft.reports["partition"] = StageReport(**rows, notes=notes, seconds=cut - started)
    known = [it.model_copy(update={"columns": {"uid": it.columns["uid"]}}) for it in draft.vertices]
    uids = Uids(ledger=ledger.id, known=known, first_new=[0] * len(known), next_uid=0, retired=[])
    written = serialize(context, draft, uids, folder)
    same_ledger = ledger.id == old.id
    context.engine.map([*before.rejected, *before.retired * same_ledger], partial(copy_file, old.folder, folder))
    retired = before.retired if same_ledger else retire(old, ledger, folder, context.engine)
    draft.reports["serialize"] = StageReport(**rows, seconds=time.perf_counter() - cut)
    used = {name: it for name, it in context.spec.as_json().items() if name in ("partition", "seed")}
    own = {
        "spec": before.spec | used,
        "build_digest": "",  # no build is known to give this cut
        "next_uid": ledger.manifest.next_uid,
        "rejected": before.rejected,
        "retired": retired,
        "stages": before.stages | draft.reports,
        "restores": None,
    }
    return before.model_copy(update=written._asdict() | own)


def _draft(context: Context, graph: Graph) -> Draft:
    """The snapshot as it was before its cut."""
    manifest, scratch = graph.manifest, context.scratch
    vertices = [
        Block(columns=dict.fromkeys(names, (graph.folder / it.path).uri), type=type, rows=it.rows, bytes=it.bytes)
        for type, kind in manifest.vertex_types.items()
        for names in [tables.vertex_schema(kind).names]
        for it in kind.files
    ]
    files = [(type, it) for type, kind in manifest.edge_types.items() for it in kind.files]
    numbered = [(number, type, it) for number, (type, it) in enumerate(files)]
    shares = runs(numbered, lambda file: _EDGE_BYTES * file[2].rows, math.ceil(scratch.task_bytes / 2))
    bare: dict[str, list[DataFile]] = {"files": [], "placement": []}
    return Draft(
        vertex_types={name: kind.model_copy(update=bare) for name, kind in manifest.vertex_types.items()},
        edge_types=manifest.edge_types,
        edge_entries={},
        vertices=vertices,
        edges=context.collect(context.engine.map(shares, partial(_read_edges, scratch, graph.folder))),
        shards=0,
        salt=manifest.salt,
        inputs=[],
        undeclared={},
    )


def _read_edges(scratch: Scratch, folder: Location, files: list[tuple[int, str, DataFile]]) -> Outcome:
    """ROW keeps parallel edges in the order that the snapshot has them in."""
    output = Output(scratch)
    for number, type, file in files:
        edges = with_column(tables.read_parquet(folder / file.path), ROW, np.arange(file.rows) + (number << PLACE_BITS))
        for end in ("src", "dst"):
            edges = with_column(edges, end, values(edges[end].cast(pa.int32())))
        output.add(type, edges)
    return output.finish()
