"""The load job: a snapshot into a database, as a delta where the database holds an earlier one."""

import os
import tempfile
from typing import Any, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.loads import bolt, ladybug, neo4j
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.holdings import Holding, Recorder
from graphbuilder_ops.store.log import Log


class Loaded(NamedTuple):
    graph: Graph
    notes: list[str]
    retries: int = 0
    """Transactions that Neo4j asked to have tried again, as after a deadlock."""
    since: tuple[int, ...] = ()
    """The snapshot whose delta was applied; more than one after a half-applied load, and none after a whole one."""


def load(
    graph: GraphLike,
    into: str | os.PathLike[str] | None = None,
    engine: Any = "embedded",
    **settings: Any,
) -> Loaded:
    """Make a Ladybug database or a running Neo4j hold the snapshot. `settings` are those of a spec's `load`."""
    checked, scratch = validated(Load, {"into": into, **settings}, "load"), None
    snapshot, place = open_graph(graph), (checked.into or "").removeprefix("ladybug://")
    if checked.connection or place.startswith(("bolt:", "bolt+", "neo4j:", "neo4j+")):
        database, target = neo4j.load, bolt.address(checked)
    elif "://" in place:
        raise GraphBuilderError(
            f"Cannot load into {place}. Give a Ladybug database's path, or a bolt:// or neo4j:// URI."
        )
    else:  # the database is a file on this machine, so its input is too
        database, target, engine, scratch = ladybug.load, resolve(place), "embedded", tempfile.gettempdir()
        checked = checked.model_copy(update={"into": target})
        os.makedirs(Location(target).parent.path, exist_ok=True)  # noqa: PTH103
    with open_job(snapshot, engine) as job, job.step("load"), job.workspace(scratch) as runner:
        export = Export(snapshot, runner.folder, runner.folder, runner, snapshot.require_results(checked.results))
        recorder = Recorder(snapshot.root, target, Holding.of(snapshot, export.results), export.notes)
        applied = database(export, checked, Log(snapshot.root).lineage(), recorder.begin)
        recorder.finish()
    since = tuple(delta.old.graph.id for delta in applied.deltas)
    return Loaded(snapshot, list(dict.fromkeys(export.notes)), applied.retries, since)
