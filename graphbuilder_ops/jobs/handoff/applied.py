"""The applied job: the user says that a database has a series of deltas, so that `gc` may remove them."""

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.jobs.handoff.records import own_exports
from graphbuilder_ops.jobs.handoff.staging import replace_record
from graphbuilder_ops.store.graph import GraphLike, open_graph


def applied(graph: GraphLike, through: int, to: str | None = None) -> list[str]:
    """Record that the exports up to that of the snapshot `through` were applied. Gives the folders that were not known
    to be. `to` names the format, where the graph has a series in more than one."""
    root = open_graph(graph).root
    exports = [(folder, record) for folder, record in own_exports(root) if record.is_pending or record.applied]
    named = [folder.name for folder, record in exports if record.snapshot == through and to in (None, folder.name)]
    if not named:
        waiting = ", ".join(f"{record.snapshot} ({folder.name})" for folder, record in exports if record.is_pending)
        remedy = f"Those of these snapshots wait: {waiting}." if waiting else "None is waiting to be applied."
        raise GraphBuilderError(f"{root} holds no {to or 'Neptune'} delta of snapshot {through}. {remedy}")
    if len(named) > 1:
        raise GraphBuilderError(f"Snapshot {through} has deltas for {' and '.join(named)}. Choose one with --to.")
    marked = []
    for folder, record in exports:
        if folder.name == named[0] and record.snapshot <= through and not record.applied:
            replace_record(folder, record.model_copy(update={"applied": True}))
            marked.append(folder.uri)
    return marked
