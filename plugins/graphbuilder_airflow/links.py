"""Where the plugin's pages are."""

from typing import Any
from urllib.parse import quote

from airflow.sdk import BaseOperatorLink, conf

PREFIX = "/graphbuilder"


def page_url(path: str = "") -> str:
    return f"{(conf.get('api', 'base_url', fallback=None) or '').rstrip('/')}{PREFIX}/{path}"


class SnapshotsLink(BaseOperatorLink):
    name = "Snapshots"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return page_url(f"dags/{quote(ti_key.dag_id)}")
