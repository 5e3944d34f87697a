"""Leases: how a running job tells `gc` what it may be using. A lease is an empty file whose name says it all."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from graphbuilder_engine.heartbeat import heartbeat
from graphbuilder_engine.storage import Location, delete_files, unique_name
from graphbuilder_ops.store.log import Log

LAPSE_SECONDS = 600
_RENEW_SECONDS = 60
WORK = "_work"


class Lease(NamedTuple):
    file: Location
    entry: int
    """The log's last entry when the job began. It may use whatever has been current since."""
    snapshot: int
    """Another that it reads, or 0."""
    started: float
    has_lapsed: bool


@contextlib.contextmanager
def lease(root: Location, snapshot: int = 0) -> Iterator[None]:
    """Keep `gc` from the graph's current snapshots and results, from `snapshot`, and from what is written meanwhile."""
    entry = max(Log(root).numbers(), default=0)
    file = root / WORK / f"lease-{entry}-{snapshot}-{int(time.time())}-{unique_name()}"

    def renew() -> None:
        with contextlib.suppress(OSError):  # a job may read a graph that it cannot write
            file.write(b"")

    renew()
    try:
        with heartbeat(_RENEW_SECONDS, renew):
            yield
    finally:
        with contextlib.suppress(OSError):
            delete_files([file])


def leases(root: Location) -> list[Lease]:
    lapse = time.time() - LAPSE_SECONDS
    return [
        Lease(file, int(named[1]), int(named[2]), int(named[3]), info.mtime.timestamp() < lapse)
        for file, info in (root / WORK).children()
        if (named := re.fullmatch(r"lease-(\d+)-(\d+)-(\d+)-[0-9a-f]{16}", file.name)) and info.mtime
    ]
