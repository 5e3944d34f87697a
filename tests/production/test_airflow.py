"""A real Airflow on Postgres, with the Spark cluster and S3, used through a browser and its API."""

import json
import shutil
import sys
import time
from contextlib import ExitStack

import httpx
import psutil
import pytest
import yaml

from graphbuilder_engine.storage import Location
from graphbuilder_ops import open_graph
from tests.production.client import Airflow
from tests.servers import connect_server, eventually, family, running
from tests.support import ROOT, counts, free_port, write

SCREENSHOTS = ROOT / ".tools/screenshots"
ENDLESS = """
import time
from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.storage import Location

def beat(rows):
    for _ in range(600):
        stop_if_cancelled()
        Location(f"s3://graphs/beats/{time.time_ns()}").write(b"")
        time.sleep(0.3)
"""


@pytest.fixture(scope="module")
def airflow(stack):
    specs = {
        f"endless_{engine}.yaml": yaml.safe_dump(
            {
                "out": f"s3://graphs/endless-{engine}",
                "airflow": {"spark_conn_id": connection, "aws_conn_id": "s3", "tasks": "one", "retries": 0},
                "as": "edges",
                "sources": {"input": "s3://graphs/input/sailings.csv"},
                "tabulate": [{"function": "endless.py:beat"}],
            }
        )
        for engine, connection in {"embedded": None, "submit": "spark", "connect": "connect"}.items()
    }
    write(stack.folder / "srv/dags/specs", {**specs, "endless.py": ENDLESS})
    stack.start_postgres()
    assert stack.start("airflow-migrate").wait() == 0
    for service in ("airflow-api", "airflow-scheduler", "airflow-dag-processor"):
        stack.start(service)
    stack.wait_for_workers()
    return Airflow(stack.ports[8080], stack.folder / "srv/airflow")


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1400, "height": 1100}, locale="en-GB")
        page.set_default_timeout(30_000)
        yield page


def test_a_build_triggered_in_the_browser_runs_on_the_cluster_and_starts_its_export(stack, airflow, page):
    airflow.wait_for_dag("ferries")
    page.goto(airflow.url)
    page.locator("input[name=username]").fill("admin")
    page.locator("input[name=password]").fill(airflow.password)
    page.locator("button[type=submit]").click()
    page.get_by_role("link", name="Dags").first.wait_for()
    page.goto(f"{airflow.url}/dags/ferries")
    page.get_by_test_id("trigger-dag-button").click()
    page.locator("input[name=element_parts]").fill("3")
    page.locator("#element_set").fill("transform.direction=undirected")
    page.locator("#element_set").blur()
    page.screenshot(path=SCREENSHOTS / "form.png", animations="disabled")
    page.get_by_test_id("trigger-dag-submit").click()
    run = airflow.first_run("ferries")
    page.goto("about:blank")

    seen = []
    eventually(lambda: seen.extend(command_lines(stack)) or airflow.ask(run)["end_date"], 600)
    assert {name: it["state"] for name, it in airflow.tasks(run).items()} == {"wait": "success", "build": "success"}
    graph = open_graph("s3://graphs/ferries")
    assert (counts(graph), graph.manifest.partition.parts) == ((8, 16), 3)
    assert not graph.manifest.edge_types["EDGE"].directed
    assert "graphbuilder-ferries-build" in [app["name"] for app in stack.cluster()["completedapps"]]

    export = airflow.finished(airflow.first_run("ferries_export_json"))
    assert (export["run_type"], export["state"]) == ("asset_triggered", "success")
    assert Location("s3://graphs/ferries/exports/1/json/export.json").exists()

    assert airflow.ask(f"{run}/taskInstances/build/xcomEntries/return_value")["value"] == "s3://graphs/ferries@1"
    logs = [file.read_text() for file in stack.folder.glob("**/*.log")]
    stored = [file.read().decode(errors="replace") for file in graph.root.files()]
    tasks = [json.dumps(airflow.tasks(run))]
    assert any("graphbuilder_driver.py" in line for line in seen)
    for key in ("S3_ACCESS_KEY", "S3_SECRET_KEY"):
        assert not any(stack.secrets[key] in text for text in (*logs, *seen, *stored, *tasks))

    page.goto(f"{airflow.url}{run.replace('dagRuns', 'runs')}/tasks/build/details")
    link = page.get_by_role("link", name="Snapshots")
    link.wait_for()
    page.screenshot(path=SCREENSHOTS / "run.png")
    page.goto(link.evaluate("link => link.href"))
    assert page.locator("tr", has_text="latest").locator("td").all_inner_texts()[2:6] == ["8", "16", "0", "3"]
    page.screenshot(path=SCREENSHOTS / "snapshots.png")
    page.goto(f"{airflow.url}/plugin/graphs")
    page.frame_locator("iframe").get_by_role("link", name="ferries").wait_for()
    page.screenshot(path=SCREENSHOTS / "graphs.png")
    page.frame_locator("iframe").get_by_role("link", name="ferries").click()
    page.frame_locator("iframe").get_by_text("Stages of snapshot 1").wait_for()


def command_lines(stack):
    for process in (member for service in stack.processes.values() for member in family(service)):
        try:
            yield " ".join(process.cmdline())
        except psutil.Error:
            continue


def test_without_a_login_every_route_refuses(airflow):
    airflow.wait_for_dag("ferries")
    for path in ("/", "/dags/ferries"):
        url = f"{airflow.url}/graphbuilder{path}"
        assert airflow.get(url).status_code == 200
        assert httpx.get(url, trust_env=False).status_code == 401
        assert httpx.get(url, trust_env=False, headers={"Authorization": "Bearer wrong"}).status_code in (401, 403)
    for path in ("/docs", "/redoc", "/openapi.json", "/layout.html"):
        assert httpx.get(f"{airflow.url}/graphbuilder{path}", trust_env=False).status_code == 404


@pytest.mark.parametrize(("engine", "action"), [("embedded", "fail"), ("submit", "clear"), ("connect", "fail")])
def test_a_stopped_task_stops_its_job(stack, airflow, engine, action):
    dag, beats = f"endless_{engine}", Location("s3://graphs/beats")

    def has_stopped():
        count = len(beats.files())
        time.sleep(3)
        return len(beats.files()) == count

    with ExitStack() as servers:
        if engine == "connect":
            url = servers.enter_context(connect_server("local[1]", stack.environment("spark-worker-1")))
            airflow.ask("/connections", "POST", connection_id="connect", conn_type="spark_connect", host=url)
        beats.delete()
        run = airflow.trigger(dag)
        eventually(lambda: len(beats.files()) > 3)
        if action == "clear":
            airflow.ask(f"/dags/{dag}", "PATCH", is_paused=True)  # or the cleared task would start anew
            airflow.ask(f"{run}/clear", "POST", dry_run=False)
        else:
            airflow.ask(f"{run}/taskInstances/build", "PATCH", new_state="failed")
        eventually(has_stopped, 40)
        eventually(lambda: not stack.cluster()["activeapps"], 20)
    assert not Location(f"s3://graphs/endless-{engine}/log").exists()


def test_the_local_airflow_runs_the_example_and_listens_on_loopback_only(tmp_path):
    shutil.copytree(ROOT / "dags", tmp_path / "dags")
    port, home = free_port(), tmp_path / "home"
    command = [sys.executable, ROOT / "docker/local_airflow.py", "--home", home, "--dags", tmp_path / "dags"]
    with running([*command, "--port", port], port) as launcher:
        airflow = Airflow(port, home)
        airflow.wait_for_dag("ferries_export_json")
        assert airflow.ask("/dags/ferries")["next_dagrun_run_after"]
        assert airflow.finished(airflow.trigger("ferries"))["state"] == "success"
        assert airflow.finished(airflow.first_run("ferries_export_json"))["state"] == "success"
        assert counts(open_graph(tmp_path / "graphs/ferries")) == (8, 16)
        started = family(launcher)
        sockets = [it for process in started if process.is_running() for it in process.net_connections()]
        assert {tuple(it.laddr) for it in sockets if it.status == "LISTEN"} == {("127.0.0.1", port)}
        launcher.terminate()
        assert launcher.wait(60) == 0
        eventually(lambda: not any(it.is_running() and it.status() != "zombie" for it in started), 30)
