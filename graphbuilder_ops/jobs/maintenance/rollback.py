"""The rollback job: a new snapshot with an old one's content, and with the ledger of all that came between."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import DamagedFileError, Location
from graphbuilder_ops.jobs.lifecycle import Job, open_job
from graphbuilder_ops.store.commit import commit_snapshot, continuing
from graphbuilder_ops.store.graph import Graph, GraphLike, open_graph
from graphbuilder_ops.store.history import log_of
from graphbuilder_ops.store.log import CollectedError, Entry, Log, find_log
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import copy_file
from graphbuilder_ops.tables.uids import retire


def rollback(graph: GraphLike, to: int | None = None, engine: Any = "embedded") -> Graph:
    """Make the content of GRAPH@ID, or of the snapshot `to`, the latest again. Gives the latest snapshot."""
    log = log_of(graph)
    old = open_graph(_pinned(graph) if to is None else f"{log.root}@{to}")
    if log.entry(old.id).newest.is_ledger_only:
        raise GraphBuilderError(f"{old.uri} holds only the uids that `repair` saved. Run `graphbuilder build`.")

    def attempt(head: Entry | None, folder: Location) -> Manifest | Graph:
        assert head
        with contextlib.suppress(DamagedFileError, CollectedError):
            latest = Graph.at(log, head.latest)
            if _content(latest) == _content(old) and not job.damaged(latest.folder, latest.manifest.files()):
                return latest
        ledger = Graph.at(log, head.newest)
        with job.step("rollback"):
            return continuing(head, ledger.manifest.next_uid, write_restored(job, old, [ledger], folder))

    with open_job(old, engine) as job:
        return commit_snapshot(old.root, attempt).graph


def write_restored(job: Job, old: Graph, ledgers: Sequence[Graph], folder: Location) -> Manifest:
    """Copy a snapshot into a new folder, with every uid that the ledgers know."""
    manifest = old.manifest.model_copy(update={"retired": [], "restores": _content(old)})
    with job.workspace() as runner:
        runner.map(manifest.files(), partial(copy_file, old.folder, folder))
        manifest.retired = retire(runner, old, ledgers, folder)
    return manifest


def _content(graph: Graph) -> int:
    return graph.manifest.restores or graph.id


def _pinned(graph: GraphLike) -> GraphLike:
    if not isinstance(graph, Graph):
        log, head, wanted = find_log(graph)
        if wanted is None:
            raise GraphBuilderError(f"Name the snapshot to go back to, as GRAPH@ID. {_example(log, head.latest.id)}.")
    return graph


def _example(log: Log, latest: int) -> str:
    if latest == 1:
        return "It has only one"
    return f"{log.root}@{log.entry(latest - 1).latest.id} was the latest before {latest}"
