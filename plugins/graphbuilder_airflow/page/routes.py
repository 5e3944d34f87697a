"""Airflow leaves a plugin's routes open, so the app itself demands a login for every route, and serves no docs."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import UTC
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.core_api.security import GetUserDep, requires_access_dag, requires_authenticated
from fastapi import Depends, FastAPI, HTTPException, Query, Request
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from graphbuilder_airflow.connections import aws_variables
from graphbuilder_airflow.links import PREFIX, airflow_url, dag_url, page_url
from graphbuilder_airflow.page.catalog import Known, Runs, graphs_of
from graphbuilder_airflow.page.listing import PAGE_SIZE, STORE_ERRORS, read_listing
from graphbuilder_airflow.page.reports import read_report
from graphbuilder_engine.storage import reading_s3_with
from graphbuilder_ops.jobs.exploring.serving import is_data, refusal, reply

app = FastAPI(dependencies=[Depends(requires_authenticated())], openapi_url=None, redirect_slashes=False)

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {"count": "{:,}".format, "moment": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"}
_templates.globals |= {"page_url": page_url, "dag_url": dag_url}


@app.exception_handler(HTTPException)
async def refuse(request: Request, error: HTTPException) -> Response:
    """A program gets the status. A browser gets a page, or is sent to the login and then back here."""
    if "text/html" not in request.headers.get("Accept", ""):
        return await http_exception_handler(request, error)
    if error.status_code == 401 or "JWT" in error.detail:  # Airflow answers a token that it cannot verify with 403
        here = page_url(quote(request.url.path.partition(f"{PREFIX}/")[2])) + f"?{request.url.query}".rstrip("?")
        return RedirectResponse(airflow_url(f"/api/v2/auth/login?{urlencode({'next': here})}"))
    reason = "You may not read this DAG." if error.status_code == 403 else error.detail
    return _page("refusal.html", error.status_code, reason=reason)


@app.get("/")
def graphs(user: GetUserDep) -> HTMLResponse:
    readable = graphs_of(get_auth_manager().get_authorized_dag_ids(user=user, method="GET"))
    with ThreadPoolExecutor(8) as pool:
        reads = [pool.submit(copy_context().run, read_listing, known, Runs(user)) for known in readable]
    return _page("graphs.html", listings=[read.result() for read in reads])


@app.get("/dags/{dag_id}", dependencies=[Depends(requires_access_dag("GET"))])
def snapshots(user: GetUserDep, dag_id: str, before: Annotated[int | None, Query(ge=1)] = None) -> HTMLResponse:
    listings = [read_listing(known, Runs(user), PAGE_SIZE, before) for known in graphs_of([dag_id], with_removed=True)]
    return _page("snapshots.html", dag_id=dag_id, listings=listings)


@app.get("/dags/{dag_id}/report", dependencies=[Depends(requires_access_dag("GET"))])
def report(dag_id: str, graph: str | None = None, name: str = "report") -> HTMLResponse:
    """Whoever can write the store wrote this page, so a sandbox keeps it from Airflow's origin."""
    page = read_report(_known(dag_id, graph), name)
    return HTMLResponse(page, headers=_headers("img-src data:; sandbox"))


@app.get("/dags/{dag_id}/explore/{path:path}", dependencies=[Depends(requires_access_dag("GET"))])
def explore(request: Request, dag_id: str, path: str, graph: str | None = None) -> Response:
    """The page of `graphbuilder explore`, with Airflow's login in place of its token."""
    known, parameters = _known(dag_id, graph), dict(request.query_params)
    parameters.pop("graph", None)
    try:
        with reading_s3_with(aws_variables(known.aws_conn_id) if is_data(path) else {}):
            answer = reply(known.root, path, parameters)
    except STORE_ERRORS as error:
        answer = refusal(502, f"{known.root} could not be read: {error}")
    return Response(answer.body, answer.status, answer.headers)


def _known(dag_id: str, graph: str | None) -> Known:
    for known in graphs_of([dag_id], with_removed=True):
        if known.uri and graph in (None, known.root):
            return known
    raise HTTPException(404, "The DAG names no such graph.")


def _page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    text = _templates.get_template(template).render(values, nonce=nonce)
    return HTMLResponse(text, status, _headers(f"script-src 'nonce-{nonce}'"))


def _headers(allowed: str) -> dict[str, str]:
    return {"Content-Security-Policy": f"{_POLICY}; {allowed}", "Cache-Control": "no-store"}
