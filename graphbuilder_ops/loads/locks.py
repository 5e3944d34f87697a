"""Keeping two loads apart. The second waits, and a lock ends with its process, so none is ever left behind."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from graphbuilder_engine.errors import import_extra
from graphbuilder_engine.heartbeat import heartbeat
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.neo4j import RECORD
from graphbuilder_ops.loads.bolt import open_session
from graphbuilder_ops.spec.loading import Load

_PING_SECONDS = 20  # proxies close a connection that is silent


@contextlib.contextmanager
def alone_in_neo4j(settings: Load, graph_number: int, /) -> Iterator[None]:
    """A transaction that has created a unique value blocks any other that creates it. This one is never committed."""
    errors = import_extra("neo4j", "neo4j").exceptions
    unique = f"CREATE CONSTRAINT IF NOT EXISTS FOR (it:{RECORD}) REQUIRE it.lock IS UNIQUE"

    def ping() -> None:
        with contextlib.suppress(errors.Neo4jError, errors.DriverError):
            transaction.run("RETURN 1").consume()

    with open_session(settings) as session:
        session.run("RETURN 1").consume()  # a server that is not there fails at once, without the retries below
        try:
            session.execute_write(lambda own: own.run(unique).consume())
        except errors.ClientError as error:
            if "AlreadyExists" not in error.code:  # else another load has just created it
                raise
        transaction = session.begin_transaction(timeout=0)
        transaction.run(f"CREATE (:{RECORD} {{lock: $graph}})", graph=graph_number).consume()
        try:
            with heartbeat(_PING_SECONDS, ping):
                yield
        finally:
            with contextlib.suppress(errors.Neo4jError, errors.DriverError):
                transaction.close()


@contextlib.contextmanager
def alone_in_file(settings: Load, _graph_number: int, /) -> Iterator[None]:
    """Ladybug's own lock refuses a second process, and does not see a second thread."""
    path = Path(f"{Path(settings.into or '').resolve()}.loading")
    Location(str(path)).make_parent()
    while True:
        with path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:  # else its last holder has removed it
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return
