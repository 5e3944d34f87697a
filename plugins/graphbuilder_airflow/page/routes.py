"""Airflow leaves a plugin's routes open, so the app itself demands a login for every route, and serves no docs."""

from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Annotated, Any

import jinja2
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag, requires_authenticated
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, Response

from graphbuilder_airflow.connections import aws_variables
from graphbuilder_airflow.links import page_url
from graphbuilder_airflow.page.catalog import PAGE_SIZE, STORE_ERRORS, Listing, fill, graphs_of
from graphbuilder_airflow.page.reports import read_report
from graphbuilder_engine.storage import reading_s3_with
from graphbuilder_ops.jobs.exploring.serving import is_data, refusal, reply

app = FastAPI(dependencies=[Depends(requires_authenticated())], openapi_url=None, redirect_slashes=False)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {"count": "{:,}".format, "moment": "{:%Y-%m-%d %H:%M}".format}
_templates.globals |= {"page_url": page_url}


@app.get("/")
def graphs(user: GetUserDep) -> HTMLResponse:
    listings = graphs_of(get_auth_manager().get_authorized_dag_ids(user=user, method="GET"))
    with ThreadPoolExecutor(8) as pool:
        reads = [pool.submit(copy_context().run, fill, listing) for listing in listings]
    return _page("graphs.html", listings=[read.result() for read in reads])


@app.get("/dags/{dag_id}", dependencies=[Depends(requires_access_dag("GET"))])
def snapshots(dag_id: str, before: Annotated[int | None, Query(ge=1)] = None) -> HTMLResponse:
    return _page(
        "snapshots.html", dag_id=dag_id, listings=[fill(graph, PAGE_SIZE, before) for graph in graphs_of([dag_id])]
    )


@app.get("/dags/{dag_id}/report", dependencies=[Depends(requires_access_dag("GET"))])
def report(dag_id: str, graph: str | None = None, name: str = "report") -> HTMLResponse:
    """Whoever can write the store wrote this page, so a sandbox keeps it from Airflow's origin."""
    listing = _listing(dag_id, graph)
    policy = f"{_HEADERS['Content-Security-Policy']}; img-src data:; sandbox"
    return HTMLResponse(read_report(fill(listing), name), headers=_HEADERS | {"Content-Security-Policy": policy})


@app.get("/dags/{dag_id}/explore/{path:path}", dependencies=[Depends(requires_access_dag("GET"))])
def explore(request: Request, dag_id: str, path: str, graph: str | None = None) -> Response:
    """The page of `graphbuilder explore`, with Airflow's login in place of its token."""
    listing, parameters = _listing(dag_id, graph), dict(request.query_params)
    parameters.pop("graph", None)
    try:
        with reading_s3_with(aws_variables(listing.aws_conn_id) if is_data(path) else {}):
            answer = reply(listing.root, path, parameters)
    except STORE_ERRORS as error:
        answer = refusal(502, f"{listing.root} could not be read: {error}")
    return Response(answer.body, answer.status, answer.headers)


def _listing(dag_id: str, graph: str | None) -> Listing:
    if not (listing := next((listed for listed in graphs_of([dag_id]) if graph in (None, listed.root)), None)):
        raise HTTPException(404, "The DAG names no such graph.")
    return listing


def _page(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(_templates.get_template(template).render(values), headers=_HEADERS)
