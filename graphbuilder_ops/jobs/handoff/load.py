"""The load job: a snapshot into a database, as a delta where the database holds an earlier one."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.heartbeat import heartbeat
from graphbuilder_engine.storage import resolve
from graphbuilder_ops.jobs.handoff.export import open_export
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.loads import bolt, ladybug, locks, neo4j
from graphbuilder_ops.spec.load import validated
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.holdings import Holding, Recorder
from graphbuilder_ops.store.log import Log

_QUIET_SECONDS = 10
_log = logging.getLogger(__name__)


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
    checked, snapshot = validated(Load, {"into": into, **settings}, "load"), open_graph(graph)
    database, alone, target, scratch = neo4j.load, locks.alone_in_neo4j, target_of(checked), None
    if "://" not in target:  # the database is a file on this machine, so its input is too
        database, alone, engine, scratch = ladybug.load, locks.alone_in_file, "embedded", tempfile.gettempdir()
        checked = checked.model_copy(update={"into": target})
    holding = Holding.of(snapshot, results := snapshot.require_results(checked.results))
    with (
        open_job(snapshot, engine) as job,
        job.step("load"),
        _in_turn(alone(checked, lineage := Log(snapshot.root).lineage()), target),
        open_export(job, snapshot, results, None, scratch) as export,
    ):
        recorder = Recorder(snapshot.root, target, holding, export.notes)
        applied = database(export, checked, lineage, recorder.begin)
        recorder.finish()
    since = tuple(delta.old.graph.id for delta in applied.deltas)
    return Loaded(snapshot, list(dict.fromkeys(export.notes)), applied.retries, since)


@contextmanager
def _in_turn(lock: AbstractContextManager[None], target: str) -> Iterator[None]:
    with ExitStack() as held:
        with heartbeat(_QUIET_SECONDS, lambda: _log.warning("Waiting for %s: another load may be running.", target)):
            held.enter_context(lock)
        yield


def target_of(settings: Load) -> str:
    """A Ladybug database's path, or Neo4j's address without credentials."""
    place = (settings.into or "").removeprefix("ladybug://")
    if settings.connection or place.startswith(("bolt:", "bolt+", "neo4j:", "neo4j+")):
        return bolt.address(settings)
    if "://" in place or re.fullmatch(r"[\w.-]+:\d+", place):
        raise GraphBuilderError(
            f"Cannot load into {place}. Give a Ladybug database's path, or a bolt:// or neo4j:// URI."
        )
    return resolve(place)
