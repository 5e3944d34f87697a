"""Where the plugin's pages are, and Airflow's own."""

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/graphbuilder"


def airflow_url(path: str) -> str:
    return (conf.get("api", "base_url", fallback=None) or "").rstrip("/") + path


def page_url(path: str = "") -> str:
    return airflow_url(f"{PREFIX}/{path}")


def dag_url(dag_id: str, run_id: str | None = None, task_id: str | None = None) -> str:
    """Airflow's own view of a DAG, of a run, or of a task's log."""
    parts = {"dags": dag_id, "runs": run_id, "tasks": task_id}
    return airflow_url("".join(f"/{kind}/{quote(id, safe='')}" for kind, id in parts.items() if id))


class SnapshotsLink(BaseOperatorLink):
    name = "Snapshots"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return page_url(f"dags/{quote(ti_key.dag_id)}")
