"""The rollback job: a new snapshot with an old one's content, and with the ledger of all that came between."""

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
from graphbuilder_ops.store.manifest import Manifest
from graphbuilder_ops.store.tables import copy_file
from graphbuilder_ops.tables.uids import retire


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
