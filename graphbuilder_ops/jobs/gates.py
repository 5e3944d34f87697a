"""Checks that keep a bad snapshot from being published."""

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.jobs.run import Run
from graphbuilder_ops.stages.draft import Draft, total_rows
from graphbuilder_ops.store.manifest import Manifest


def require_little_loss(run: Run, draft: Draft, parent: Manifest) -> None:
    """With the same spec, a much smaller graph usually means that the input is incomplete."""
    if parent.spec_digest != run.spec_digest():
        return
    for what, before, now in (
        ("vertices", parent.statistics.vertices, total_rows(draft.vertices)),
        ("edges", parent.statistics.edges, total_rows(draft.edges)),
    ):
        if before - now > run.spec.gates.max_loss * before:
            raise GraphBuilderError(
                f"The new graph has {now:,} {what} and the last had {before:,}, with the same spec, so it was not "
                "published. Check that the input is complete. If it is, allow the loss with --set gates.max_loss=100%."
            )
