"""The plugin, which Airflow finds by this package's entry point."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from graphbuilder_airflow.links import PREFIX, page_url


async def pages(scope: Any, receive: Any, send: Any) -> None:
    """Every task loads the plugins, and only the API server should pay for importing the pages."""
    from graphbuilder_airflow.page.routes import app

    await app(scope, receive, send)


class GraphBuilderPlugin(AirflowPlugin):
    name = "graphbuilder"
    fastapi_apps = [{"name": "GraphBuilder", "app": pages, "url_prefix": PREFIX}]  # noqa: RUF012
    external_views = [{"name": "Graphs", "href": page_url(), "destination": "nav", "url_route": "graphs"}]  # noqa: RUF012
