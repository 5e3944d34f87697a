"""The partition job: a snapshot cut anew, without reading its sources again."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, get_args

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_engine.version import code_digest
from graphbuilder_ops.jobs.lifecycle import Job, open_job
from graphbuilder_ops.jobs.maintenance.verify import REMEDY, verify
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.model import CutSpec, Origin
from graphbuilder_ops.spec.partition import Method
from graphbuilder_ops.stages.draft import Uids
from graphbuilder_ops.stages.partition import stage
from graphbuilder_ops.stages.partition.figures import replicas_and_loads
from graphbuilder_ops.stages.serialize.reading import read_draft
from graphbuilder_ops.stages.serialize.stage import serialize
from graphbuilder_ops.store.commit import Committed, commit_snapshot, continuing
from graphbuilder_ops.store.graph import Graph, GraphLike, is_pinned, open_graph
from graphbuilder_ops.store.log import Entry, Log
from graphbuilder_ops.store.manifest import Manifest, StageReport
from graphbuilder_ops.store.tables import copy_file
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.uids import has_plain_keys, retire

_WARM_UP_EDGES = 64


class Comparison(NamedTuple):
    method: str
    replication_factor: float
    balance: float
    seconds: float


def partition(graph: GraphLike, parts: int | None = None, engine: Any = "embedded", **settings: Any) -> Graph:
    """Cut the latest snapshot anew, and commit that as a snapshot with the same ids. Gives the latest snapshot.

    `settings` are `seed` and those of a spec's `partition` section. What is not given stays as the snapshot has it.
    """
    return recut(graph, {"parts": parts, **settings}, engine).graph


def recut(graph: GraphLike, settings: dict[str, Any], engine: Any) -> Committed:
    """If a build commits meanwhile, its snapshot is cut instead, so that older data never displaces it."""
    named = open_graph(graph)

    def attempt(head: Entry | None, folder: Location) -> Manifest | Graph:
        assert head
        if is_pinned(graph) and head.latest.id != named.id:
            raise GraphBuilderError(
                f"Only the latest snapshot can be cut anew, which is {head.latest.id} and not {named.id}. "
                f"Name just {named.root}, or roll back first."
            )
        old, ledger = (Graph.at(Log(named.root), snapshot) for snapshot in (head.latest, head.newest))
        spec, cut_by = _spec(old, settings), old.manifest.stages["partition"].notes.cut_anew_by
        if cut_by == code_digest(__name__) and spec.model_dump() == _spec(old, {}).model_dump():
            return old
        if problems := verify(old, job.engine):
            raise GraphBuilderError("\n".join([f"{old.uri} is damaged, so it was not cut:", *problems, REMEDY]))
        with job.workspace() as runner:
            return continuing(head, ledger.manifest.next_uid, _write(job, runner, spec, old, ledger, folder))

    with open_job(named, engine) as job:
        return commit_snapshot(named.root, attempt)


def compare(graph: GraphLike, settings: dict[str, Any], engine: Any) -> Iterator[Comparison]:
    """Each method's figures on a snapshot's edges, but for a method that one task could not run. Commits nothing."""
    snapshot = open_graph(graph)
    spec, statistics = _spec(snapshot, settings), snapshot.manifest.statistics
    vertices, edges, parts = statistics.vertices, statistics.edges, spec.partition.parts
    with open_job(snapshot, engine) as job, job.workspace() as runner:
        draft = read_draft(runner, snapshot)
        sample = [Block.store(runner.scratch, block.read()[:_WARM_UP_EDGES], block.type) for block in draft.edges[:1]]
        for method in get_args(Method):
            spec.partition.method = method
            if stage.obstacle(spec.partition, edges):
                continue
            with job.step(method):
                stage.partition(runner, spec, draft.model_copy(update={"edges": sample}))  # to compile its kernels
                started = time.perf_counter()
                blocks = stage.partition(runner, spec, draft.model_copy()).edges
                seconds = time.perf_counter() - started
                replicas, loads = replicas_and_loads(runner, blocks, vertices, parts)
            factor = replicas / (vertices - statistics.isolated_vertices) if edges else 1
            yield Comparison(method, factor, max(loads) * parts / edges if edges else 1, seconds)


def _spec(graph: Graph, settings: dict[str, Any]) -> CutSpec:
    """The snapshot's settings, changed by those that are not None."""
    given = {name: value for name, value in settings.items() if value is not None}
    seed, section = given.pop("seed", graph.manifest.spec.get("seed")), graph.manifest.spec.get("partition", {})
    if given.get("method", section.get("method")) != section.get("method"):  # the effort was meant for that method
        section = {name: value for name, value in section.items() if name != "passes"}
    return validated(CutSpec, {"seed": seed, "partition": section | given}, "settings").coming_from(
        Origin(file="settings")
    )


def _write(job: Job, runner: Runner, spec: CutSpec, old: Graph, ledger: Graph, folder: Location) -> Manifest:
    """`ledger` is the snapshot published last. After a backfill it knows keys that `old` does not."""
    started, before, notes = time.perf_counter(), old.manifest, runner.report.notes
    with job.step("partition"):
        draft = stage.partition(runner, spec, read_draft(runner, old))
    cut, notes.cut_anew_by = time.perf_counter(), code_digest(__name__)
    report = partial(StageReport, rows_in=draft.rows, rows_out=draft.rows)
    draft.reports["partition"] = report(notes=notes, seconds=cut - started)
    known: list[Block | None] = [block.only(["uid"]) for block in draft.vertices]
    uids = Uids(ledger=ledger.id, known=known, first_new=[0] * len(known), next_uid=0, retired=[])
    with job.step("serialize"):
        written = serialize(runner, spec, draft, uids, folder)
        same_ledger = ledger.id == old.id and not has_plain_keys(old)
        runner.map([*before.rejected, *before.retired * same_ledger], partial(copy_file, old.folder, folder))
        retired = before.retired if same_ledger else retire(runner, old, ledger, folder)
    own = {
        "spec": before.spec | spec.as_json(),
        "build_digest": "",  # no build is known to give this cut
        "rejected": before.rejected,
        "retired": retired,
        "stages": before.stages | draft.reports | {"serialize": report(seconds=time.perf_counter() - cut)},
        "restores": None,
    }
    return before.model_copy(update=written._asdict() | own)
