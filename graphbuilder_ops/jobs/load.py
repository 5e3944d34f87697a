"""The load job: a snapshot into a database."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import ValidationError

from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location, resolve, unique_name
from graphbuilder_ops.jobs.export import prepare
from graphbuilder_ops.jobs.run import WORK
from graphbuilder_ops.loads import ladybug, neo4j
from graphbuilder_ops.spec.load import explain
from graphbuilder_ops.spec.loading import Load
from graphbuilder_ops.spec.model import Origin
from graphbuilder_ops.store.graph import Graph, open_graph
from graphbuilder_ops.store.log import Log


class Loaded(NamedTuple):
    graph: Graph
    notes: list[str]
    retries: int = 0
    """Transactions that Neo4j asked to have tried again, as after a deadlock."""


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
    snapshot, target = open_graph(graph), (checked.into or "").removeprefix("ladybug://")
    if checked.connection or target.startswith(("bolt:", "bolt+", "neo4j:", "neo4j+")):
        with open_engine(engine) as running, _scratch(snapshot, isinstance(running, EmbeddedEngine)) as folder:
            job = prepare(snapshot, checked.results, folder, folder, running)
            return Loaded(snapshot, job.notes, neo4j.load(job, checked, _number(snapshot)))
    if "://" in target:
        raise GraphBuilderError(
            f"Cannot load into {target}. Give a Ladybug database's path, or a bolt:// or neo4j:// URI."
        )
    with _scratch(snapshot, private=True) as folder:  # the database is a file on this machine, so its input is too
        job = prepare(snapshot, checked.results, folder, folder, EmbeddedEngine())
        os.makedirs(Location(resolve(target)).parent.path, exist_ok=True)  # noqa: PTH103
        ladybug.load(job, resolve(target), _number(snapshot))
    return Loaded(snapshot, job.notes)


def _number(graph: Graph) -> int:
    """Tells this graph's rows in a database from another's. It holds when the graph is moved or renamed."""
    return int.from_bytes(hashlib.sha256(Log(graph.root).entry(1).attempt.encode()).digest()[:7])


@contextmanager
def _scratch(graph: Graph, private: bool) -> Iterator[Location]:
    folder = (
        Location(tempfile.mkdtemp(prefix="graphbuilder-")) if private else graph.root / WORK / f"run-{unique_name()}"
    )
    try:
        yield folder
    finally:
        folder.delete()
