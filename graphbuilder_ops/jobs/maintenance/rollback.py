"""The rollback job: a new snapshot with an old one's content, and with the ledger of all that came between."""

import hashlib
from functools import partial
from typing import Any

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.lifecycle import open_job
from graphbuilder_ops.store import tables
from graphbuilder_ops.store.commit import commit_snapshot, continuing
from graphbuilder_ops.store.graph import Graph, GraphLike, is_pinned, open_graph
from graphbuilder_ops.store.history import predecessor
from graphbuilder_ops.store.log import Entry, Log
from graphbuilder_ops.store.manifest import DataFile, Manifest
from graphbuilder_ops.tables.runner import Runner
from graphbuilder_ops.tables.uids import ids_and_uids, ledger_blocks, match_by_uid, write_retired


def rollback(graph: GraphLike, to: int | None = None, engine: Any = "embedded") -> Graph:
    """Make the content of GRAPH@ID, or of the snapshot `to`, the latest again. Gives the latest snapshot."""
    old = open_graph(graph)
    if to is not None:
        old = open_graph(f"{old.root}@{to}")
    elif not is_pinned(graph):
        before = predecessor(old)
        example = f"{old.root}@{before} was the latest before {old.id}" if before else "It has only one"
        raise GraphBuilderError(f"Name the snapshot to go back to, as GRAPH@ID. {example}.")

    def attempt(head: Entry | None, folder: Location) -> Manifest | Graph:
        assert head
        latest, ledger = (Graph.at(Log(old.root), snapshot) for snapshot in (head.latest, head.newest))
        content = old.manifest.restores or old.id
        if content == (latest.manifest.restores or latest.id) and tables.are_whole(
            latest.folder, latest.manifest.files()
        ):
            return latest
        manifest = continuing(head, ledger, old.manifest).model_copy(update={"retired": [], "restores": content})
        with job.step("rollback"), job.workspace() as runner:
            runner.map(manifest.files(), partial(copy_file, old.folder, folder))
            manifest.retired = retire(runner, old, ledger, folder)
        return manifest

    with open_job(old, engine) as job:
        return commit_snapshot(old.root, attempt).graph


def retire(runner: Runner, old: Graph, ledger: Graph, folder: Location) -> list[DataFile]:
    """Write the keys of the ledger that the old snapshot lacks."""
    return runner.map(
        match_by_uid(runner, ids_and_uids(old), ledger_blocks(ledger), None), partial(write_retired, folder)
    )


def copy_file(source: Location, target: Location, file: DataFile) -> None:
    data = (source / file.path).read() if (source / file.path).exists() else b""
    if hashlib.sha256(data).hexdigest() != file.sha256:
        raise GraphBuilderError(f"{source / file.path} is missing or was altered. Choose another snapshot.")
    (target / file.path).write(data, durable=True)
