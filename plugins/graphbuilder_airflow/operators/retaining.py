"""The operator that removes old snapshots."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Context

from graphbuilder_airflow.base import JobOperator


class RetainOperator(JobOperator):
    """Runs `gc` on a graph, in the task's own process, and returns the folders that it removed.

    :param settings: As in a spec's `retain`: `keep`, `days` and `grace_hours`.
    """

    template_fields = (*JobOperator.template_fields, "graph", "settings")

    def __init__(self, *, graph: Any, settings: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.graph = graph
        self.settings = settings

    def work(self, context: Context) -> list[str]:
        from graphbuilder_ops.jobs.maintenance.gc import gc
        from graphbuilder_ops.spec.load import validated
        from graphbuilder_ops.spec.retention import Retain

        removed = gc(self.graph, **validated(Retain, self.settings, "retain").model_dump(exclude={"schedule"})).removed
        for item in removed:
            self.log.info("Removed: %s, from %s.", item.what, item.folder)
        if not removed:
            self.say(f"There is nothing to remove from {self.graph}.")
        self.account.counts = {"removed": len(removed)}
        return [item.folder for item in removed]
