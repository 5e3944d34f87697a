"""The load job: a snapshot into a database, as a delta where the database holds an earlier one."""

import os
from typing import Any, NamedTuple

from pydantic import ValidationError

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve
from graphbuilder_ops.jobs.export import prepare, scratch_folder
from graphbuilder_ops.loads import bolt, ladybug, neo4j
from graphbuilder_ops.spec.load import explain
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.spec.model import Origin
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.holdings import Holding, Recorder
from graphbuilder_ops.store.leases import lease
from graphbuilder_ops.store.log import Log


class Loaded(NamedTuple):
    graph: Graph
    notes: list[str]
    retries: int = 0
    """Transactions that Neo4j asked to have tried again, as after a deadlock."""
    since: tuple[int, ...] = ()
    """The snapshot whose delta was applied; more than one after a half-applied load, and none after a whole one."""


def load(
    graph: str | os.PathLike[str] | Graph,
    into: str | os.PathLike[str] | None = None,
    engine: Any = "embedded",
    **settings: Any,
) -> Loaded:
    """Make a Ladybug database or a running Neo4j hold the snapshot. `settings` are those of a spec's `load`."""
    try:
        checked = Load.model_validate({"into": into and os.fspath(into), **settings})
    except ValidationError as error:
        raise GraphBuilderError(explain(error, Origin(file="load"))) from None
    snapshot, place = open_graph(graph), (checked.into or "").removeprefix("ladybug://")
    if checked.connection or place.startswith(("bolt:", "bolt+", "neo4j:", "neo4j+")):
        database, target = neo4j.load, bolt.address(checked)
    elif "://" in place:
        raise GraphBuilderError(
            f"Cannot load into {place}. Give a Ladybug database's path, or a bolt:// or neo4j:// URI."
        )
    else:  # the database is a file on this machine, so its input is too
        database, target, engine = ladybug.load, resolve(place), EmbeddedEngine()
        checked = checked.model_copy(update={"into": target})
        os.makedirs(Location(target).parent.path, exist_ok=True)  # noqa: PTH103
    with (
        lease(snapshot.root, snapshot.id),
        open_engine(engine) as running,
        scratch_folder(snapshot, running) as folder,
    ):
        job = prepare(snapshot, checked.results, folder, folder, running)
        recorder = Recorder(snapshot.root, target, Holding.of(snapshot, job.results), job.notes)
        applied = database(job, checked, Log(snapshot.root).lineage(), recorder.begin)
        recorder.finish()
    since = tuple(delta.old.graph.id for delta in applied.deltas)
    return Loaded(snapshot, list(dict.fromkeys(job.notes)), applied.retries, since)
