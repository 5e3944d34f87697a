"""The plugin's pages inside Airflow's own API server."""

import html
import os
import re
from urllib.parse import quote

import pytest
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from fastapi.testclient import TestClient

from graphbuilder_ops import build, open_graph, run, svd
from tests.plugins.support import TRIANGLE, add_spec, load, register, small
from tests.support import write


@pytest.fixture(scope="module")
def server(database):
    from airflow.api_fastapi.app import create_app

    return TestClient(create_app("core"))


@pytest.fixture
def get(server, monkeypatch):
    """Asks as a user who may read every DAG but `secret`."""
    from airflow.api_fastapi.app import get_auth_manager

    def may_read(_, *, method, user, details=None, **others):
        return method == "GET" and not (details and details.id == "secret")

    monkeypatch.setattr(SimpleAuthManager, "is_authorized_dag", may_read)
    token = get_auth_manager().generate_jwt(SimpleAuthManagerUser(username="reader", role="viewer"))
    return lambda path: server.get(f"/graphbuilder/{path}", headers={"Authorization": f"Bearer {token}"})


def words(response):
    assert response.status_code == 200
    return " ".join(re.sub(r"<[^>]*>", " ", response.text).split())


def test_without_a_login_every_route_refuses(server):
    from graphbuilder_airflow.page.routes import app

    paths = [re.sub(r"{.*?}", "x", route.path) for route in app.routes]
    statuses = {path: server.get(f"/graphbuilder{path}").status_code for path in paths}
    assert statuses == {"/": 401, "/dags/x": 401, "/dags/x/report": 401, "/dags/x/explore/x": 401}


def test_a_user_sees_the_figures_of_just_the_dags_that_they_may_read(dags, get, tmp_path):
    edge = {"from": "input", "source": {"type": "V", "key": "a"}, "target": {"type": "V", "key": "b"}}
    add_spec(dags, small("shown", tmp_path / "a b", edges={"<script>": edge}), {"e.csv": TRIANGLE})
    add_spec(dags, small("secret", tmp_path / "secret"))
    add_spec(dags, small("unbuilt", tmp_path / "unbuilt"))
    add_spec(dags, small("damaged", tmp_path / "damaged"))
    write(tmp_path, {"damaged/log/0000000001.json": "?"})
    assert load(dags)["shown"].test().state == "success"

    overview = words(get(""))
    assert re.search(rf"shown {tmp_path}/a b DAG explore Latest snapshot 1 .*? Vertices 6 Edges 6 ", overview)
    assert "unbuilt DAG No snapshot yet" in overview
    assert "damaged DAG Could not be read" in overview
    assert "secret" not in overview
    assert get("dags/secret").status_code == 403
    assert "&lt;script&gt; directed edge 3" in words(get("dags/shown"))
    assert "names no graph" in words(get("dags/other"))


def test_snapshots_on_s3_are_read_with_the_aws_connection_page_by_page(dags, get, bucket, aws_connection, monkeypatch):
    monkeypatch.setattr("graphbuilder_airflow.page.routes.PAGE_SIZE", 2)
    add_spec(dags, small("paged", f"{bucket}/g", airflow={"aws_conn_id": "store"}), {"e.csv": TRIANGLE})
    for day, parts in ((1, 2), (2, 2), (4, 3)):  # the second finds nothing changed
        build(dags / "specs/paged.yaml", overrides={"partition.parts": parts}, as_of=f"2025-03-0{day}")
    build(dags / "specs/paged.yaml", as_of="2025-03-03")
    aws_connection("store")
    load(dags)["paged"].test(mark_success_pattern=".*")
    before = dict(os.environ)

    first, older = get("dags/paged"), get("dags/paged?before=3")
    assert re.search(r"4 2025-03-03 00:00 3 3 0 8 .* 3 latest 2025-03-04 00:00 3 3 0 3 ", words(first))
    assert 'href="?before=3"' in first.text
    assert "What changed 1 2025-03-01 00:00 3 3 0 2 " in words(older)
    assert "Older" not in older.text
    assert dict(os.environ) == before


def test_a_refreshed_report_is_linked_and_served_in_a_sandbox(dags, get, tmp_path):
    add_spec(dags, small("drawn", tmp_path / "a&b", refresh={"report": {}}), {"e.csv": TRIANGLE})
    found = load(dags)
    assert found["drawn"].test().state == "success"
    assert get("dags/drawn/report").status_code == 404
    assert found["drawn_refresh_report"].test().state == "success"

    page = open_graph(tmp_path / "a&b").results()["report"].page
    for listing in ("", "dags/drawn"):
        served = get(html.unescape(re.search(r'/graphbuilder/(dags/\w+/report\?[^"]*)"', get(listing).text)[1]))
        assert served.content == page.read()
        assert served.headers["Content-Security-Policy"].endswith("; sandbox")
    assert "Degree distribution" in words(served)
    assert get("dags/secret/report").status_code == 403
    assert get(f"dags/other/report?graph={tmp_path}/a%26b").status_code == 404
    page.write(b"<p>Something else")
    assert get("dags/drawn/report").status_code == 502


def test_a_graph_on_s3_is_explored_under_the_login_with_its_connection(dags, get, bucket, aws_connection):
    add_spec(dags, small("walked", f"{bucket}/g", airflow={"aws_conn_id": "store"}), {"e.csv": TRIANGLE})
    build(dags / "specs/walked.yaml")
    write(dags / "specs", {"e.csv": f"{TRIANGLE}x,new\n"})
    build(dags / "specs/walked.yaml")
    aws_connection("store")
    load(dags)["walked"].test(mark_success_pattern=".*")

    page = get(html.unescape(re.search(r'/graphbuilder/(dags/\w+/explore/\?[^"]*)"', get("").text)[1]))
    assert "script-src 'self'" in page.headers["Content-Security-Policy"]
    for file in re.findall(r'src="(.*?)"', page.text):
        assert get(f"dags/walked/explore/{file}").headers["Content-Type"].startswith("text/javascript")
    found = get(f"dags/walked/explore/api/vertex?key=new&graph={bucket}/g").json()
    assert [row["key"] for group in found["edges"] for row in group["neighbours"]] == ["x"]
    assert [row["id"] for row in get("dags/walked/explore/api/history").json()] == [2, 1]
    assert [row["key"] for row in get("dags/walked/explore/api/changes").json()["examples"]["added"]] == ["new"]
    assert get("dags/secret/explore/api/overview").status_code == 403
    assert get(f"dags/other/explore/api/overview?graph={bucket}/g").status_code == 404


def test_a_browser_without_a_login_is_sent_there_and_then_back(server):
    for cookie in ("", "_token=damaged"):
        headers = {"Accept": "text/html", "Cookie": cookie}
        answer = server.get("/graphbuilder/dags/x?before=2", headers=headers, follow_redirects=False)
        assert answer.headers["Location"] == "/api/v2/auth/login?next=%2Fgraphbuilder%2Fdags%2Fx%3Fbefore%3D2"


def test_outputs_go_stale_and_a_failed_run_and_a_broken_spec_show(dags, get, tmp_path):
    jobs = {"refresh": {"svd": {}}, "export": [{"to": "json", "results": "svd"}], "load": {"into": "g.lbug"}}
    add_spec(dags, spec := small("aging", tmp_path, **jobs), {"e.csv": TRIANGLE})
    file, dag = dags / "specs/aging.yaml", load(dags)["aging"]

    def outputs():
        return re.findall(r"(?:result svd|export json|load g.lbug) (\w+ \w+ \w+ \w+)", words(get("dags/aging")))

    built = dag.test()
    assert f"/dags/aging/runs/{quote(built.run_id, safe='')}" in get("dags/aging").text
    assert outputs() == ["missing not made yet"] * 3
    run(file)
    assert outputs() == ["fresh of snapshot 1"] * 3
    assert "svd, by gramian" in words(get("dags/aging"))
    svd(tmp_path, 1)
    assert outputs() == ["fresh of snapshot 1", "stale has an older", "fresh of snapshot 1"]
    write(dags / "specs", {"e.csv": f"{TRIANGLE}x,new\ny,new\n"})
    build(file, overrides={"export": []})
    assert outputs() == ["stale of snapshot 1"] * 3
    assert re.search(r"latest \S+ \S+ 4 \+1 5 \+2 .*? 1 input file changed", words(get("dags/aging")))

    assert dag.test(run_conf={"parts": "none"}).state == "failed"
    assert "aging DAG explore The last run failed in build" in words(get("")).replace(f" {tmp_path}", "")
    add_spec(dags, spec | {"gtes": {}})
    register(dags)
    overview = words(get(""))
    assert overview.count(f"aging {tmp_path} ") == 1
    assert re.search(r"The spec is broken. \S+aging.yaml, line \d+: gtes: [^:]*? Latest snapshot 4", overview)
