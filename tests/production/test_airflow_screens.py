"""What an operator sees of a real Airflow, on SQLite: the form, the logs and the Graphs pages, in a browser."""

import contextlib
import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from graphbuilder_ops import build, open_graph
from tests.browser import DESKTOP, PHONE, chromium, is_as_narrow_as_the_window, photograph
from tests.plugins.support import TRIANGLE, add_spec, small
from tests.production.client import Airflow
from tests.servers import eventually, running
from tests.support import ROOT, counts, free_port, write

pytestmark = pytest.mark.timeout(1800)
expect.set_options(timeout=120_000)


@contextlib.contextmanager
def collecting_metrics(file):
    """As an OpenTelemetry collector, which keeps each request's bytes."""

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            with file.open("ab") as kept:
                kept.write(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextlib.contextmanager
def local_airflow(folder):
    shutil.copytree(ROOT / "dags", dags := folder / "dags", ignore=shutil.ignore_patterns("specs", "__pycache__"))
    jobs = {"refresh": {"svd": {}}, "export": [{"to": "json", "schedule": "0 0 1 1 *"}], "load": {"into": "no/db"}}
    add_spec(dags, small("shop", folder / "shop", **jobs), {"e.csv": TRIANGLE, "no": "A file, so the load fails."})
    stages = {
        "sources": {"input": "roads.csv"},
        "airflow": {"tasks": "stages", "retries": 2},
        "gates": {"min_edges": 4},
    }
    add_spec(dags, small("roads", folder / "roads", **stages), {"roads.csv": TRIANGLE})
    for name in ("secret", "typed", "old_name"):
        add_spec(dags, small(name, folder / name, airflow={"retries": 2}))
    add_spec(dags, small("misspelt", folder / "misspelt", partition={"prts": 2}))
    port, lineage = free_port(), {"type": "file", "log_file_path": str(folder / "lineage.jsonl"), "append": True}
    with collecting_metrics(folder / "metrics") as metrics_port:
        settings = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "PYTHONPATH": str(ROOT),
            "AIRFLOW__CORE__AUTH_MANAGER": "tests.production.readers.SomeDagsOnly",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,reader:viewer",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": "300",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(lineage),
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",
            "AIRFLOW__CORE__TASK_SUCCESS_OVERTIME": "120",
            "AIRFLOW__METRICS__OTEL_ON": "true",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{metrics_port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        }
        command = [sys.executable, ROOT / "docker/local_airflow.py", "--home", folder / "home", "--dags", dags]
        with running([*command, "--port", port], env=settings):
            yield port


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("screens")


@pytest.fixture(scope="module")
def airflow(folder):
    with local_airflow(folder) as port:
        yield Airflow(port, folder / "home")


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(airflow, folder, browser):
    """Opens a page as a stranger, who is sent to the login and then back."""
    passwords = json.loads((folder / "home/simple_auth_manager_passwords.json.generated").read_text())
    with browser.new_context(viewport=DESKTOP, locale="en-GB", color_scheme="light") as context:
        context.set_default_timeout(120_000)

        def opened(path, user):
            (page := context.new_page()).goto(f"{airflow.url}{path}")
            page.locator("input[name=username]").fill(user)
            page.locator("input[name=password]").fill(passwords[user])
            page.locator("button[type=submit]").click()
            page.wait_for_url(f"{airflow.url}{path}")
            return page

        yield opened


def log_of(airflow, run, task):
    attempt = airflow.tasks(run)[task]["try_number"]
    return [line["event"] for line in airflow.ask(f"{run}/taskInstances/{task}/logs/{attempt}")["content"]]


def clear(airflow, run, task):
    dag, _, run_id = run.partition("/dagRuns/")
    only = {"dag_run_id": run_id, "task_ids": [task], "include_downstream": True, "only_failed": False}
    airflow.ask(f"{dag}/clearTaskInstances", "POST", dry_run=False, **only)
    return airflow.finished(run)["state"]


def parse_again(airflow, dag_id):
    assert airflow.put(f"/parseDagFile/{airflow.ask(f'/dags/{dag_id}')['file_token']}").is_success


def test_the_form_passes_on_what_was_typed_and_a_mistake_is_named_without_a_retry(airflow, folder, visit):
    airflow.wait_for_dag("typed")
    page = visit("/dags/typed", "admin")

    def submit(**fields):
        def runs():
            return {run["dag_run_id"] for run in airflow.ask("/dags/typed/dagRuns")["dag_runs"]}

        earlier = runs()
        page.goto(f"{airflow.url}/dags/typed")
        page.get_by_test_id("trigger-dag-button").click()
        for name, text in fields.items():
            page.locator(f"#element_{name}").fill(text)
            page.locator(f"#element_{name}").blur()
        photograph(page, "form")
        page.get_by_test_id("trigger-dag-submit").click()
        (run_id,) = eventually(lambda: runs() - earlier)
        page.goto("about:blank")
        return run_id, airflow.finished(f"/dags/typed/dagRuns/{run_id}")["state"]

    run_id, state = submit(parts="0", max_rejected="abc")
    assert (state, airflow.tasks(f"/dags/typed/dagRuns/{run_id}")["build"]["try_number"]) == ("failed", 1)
    page.goto(f"{airflow.url}/dags/typed/runs/{quote(run_id)}/tasks/build")
    for mistake in (
        "\"Partitions\": partition.parts: '0' will not do",
        "\"Most unreadable rows\": gates.max_rejected: 'abc'",
    ):
        expect(page.get_by_text(mistake).first).to_be_visible()
    photograph(page, "log-of-a-mistake")

    assert submit(parts="3", max_rejected="", max_loss="10%")[1] == "success"
    manifest = open_graph(folder / "typed").manifest
    assert (manifest.partition.parts, manifest.spec["gates"]["max_loss"]) == (3, 0.1)


def test_clearing_the_failed_task_builds_the_mended_input_and_an_old_run_stays_behind(airflow, folder):
    run = airflow.trigger("roads")
    assert airflow.finished(run)["state"] == "failed"
    assert airflow.tasks(run)["serialize"]["try_number"] == 1
    assert any(line.startswith(f"Its output is in {folder}/roads/") for line in log_of(airflow, run, "compress"))

    write(folder / "dags/specs", {"roads.csv": f"{TRIANGLE}x,mended\n"})
    assert clear(airflow, run, "serialize") == "success"
    assert counts(open_graph(folder / "roads")) == (4, 4)

    build(folder / "dags/specs/roads.yaml", overrides={"partition.parts": 2})
    write(folder / "dags/specs", {"roads.csv": f"{TRIANGLE}x,mended\ny,late\n"})
    assert clear(airflow, run, "serialize") == "success"
    assert any("did not become the latest" in line for line in log_of(airflow, run, "serialize"))
    assert counts(open_graph(folder / "roads")) == (4, 4)


def test_a_renamed_spec_builds_on(airflow, folder):
    airflow.wait_for_dag("old_name")
    (folder / "dags/specs/old_name.yaml").unlink()
    add_spec(folder / "dags", small("new_name", folder / "old_name"))
    parse_again(airflow, "old_name")
    assert airflow.finished(airflow.trigger("new_name"))["state"] == "success"


@pytest.fixture(scope="module")
def shop(airflow, folder):
    """Its result is fresh, its export is stale and its load has failed. Gives the run of its latest snapshot."""
    build(folder / "dags/specs/shop.yaml", overrides={"partition.method": "grid"})
    write(folder / "dags/specs", {"e.csv": f"{TRIANGLE}x,new\n"})
    run = airflow.trigger("shop")
    assert airflow.finished(run)["state"] == "success"
    assert airflow.finished(airflow.first_run("shop_refresh_svd"))["state"] == "success"
    assert airflow.finished(airflow.first_run("shop_load"))["state"] == "failed"
    return run


def test_the_provider_and_the_metrics_get_what_a_task_did(shop, folder):
    def completed():
        events = map(json.loads, (folder / "lineage.jsonl").read_text().splitlines())
        return [it for it in events if (it["job"]["name"], it["eventType"]) == ("shop.build", "COMPLETE")]

    (event,) = eventually(completed)
    assert [(it["namespace"], it["name"]) for it in event["inputs"]] == [("file", f"{folder}/dags/specs/e.csv")]
    (output,) = event["outputs"]
    assert (output["name"], output["outputFacets"]["outputStatistics"]["rowCount"]) == (f"{folder}/shop", 8)
    eventually(lambda: b"airflow.graphbuilder.edges" in (folder / "metrics").read_bytes())


def test_a_reader_sees_the_state_of_their_graphs_and_follows_links_to_the_runs_and_back(airflow, shop, visit):
    page = visit("/graphbuilder/dags/shop", "reader")
    for output, state in (("result svd", "fresh"), ("export json", "stale"), ("load db", "missing")):
        expect(page.locator("tr", has_text=output)).to_contain_text(state)
    expect(page.locator("tr", has_text="latest")).to_contain_text("1 input file changed; grid became")
    photograph(page, "snapshots", whole=True)
    assert page.goto(f"{airflow.url}/graphbuilder/dags/secret").status == 403
    expect(page.get_by_text("You may not read this DAG.")).to_be_visible()

    page.goto(f"{airflow.url}/plugin/graphs")
    frame = page.frame_locator("iframe")
    expect(frame.locator("section", has_text="misspelt")).to_contain_text("Did you mean 'parts'?")
    expect(frame.get_by_text("load db: missing, last run failed")).to_be_visible()
    assert "secret" not in frame.locator("body").inner_text()
    photograph(page, "graphs")
    frame.get_by_role("link", name="shop", exact=True).click()
    frame.locator("tr", has_text="latest").get_by_role("link", name="run").click()
    page.wait_for_url(f"{airflow.url}/dags/shop/runs/{quote(shop.rpartition('/')[2], safe='')}")
    expect(page.locator("iframe")).to_have_count(0)
    page.goto(f"{page.url}/tasks/build")
    expect(page.get_by_text("Its files are in").first).to_be_visible()
    photograph(page, "log-of-a-build")
    page.goto(f"{page.url}/details")
    page.goto(page.get_by_role("link", name="Snapshots").evaluate("link => link.href"))
    page.get_by_role("link", name="explore").click()
    expect(page.get_by_role("heading", name="shop")).to_be_visible()


def test_the_pages_follow_airflows_dark_mode_and_fit_a_narrow_window(airflow, shop, visit):
    def is_dark(body):
        return body.evaluate("body => Math.max(...getComputedStyle(body).backgroundColor.match(/\\d+/g)) < 60")

    page = visit("/plugin/graphs", "reader")
    frame = page.frame_locator("iframe")
    frame.get_by_role("link", name="shop", exact=True).wait_for()
    assert not is_dark(frame.locator("body"))
    page.get_by_role("button", name="User").click()
    page.get_by_text("Appearance").click()
    page.get_by_text("Dark Mode").click()
    eventually(lambda: is_dark(frame.locator("body")), 30)
    frame.get_by_role("link", name="shop", exact=True).click()
    frame.get_by_text("What changed").wait_for()
    photograph(page, "snapshots-dark")
    frame.get_by_role("link", name="explore").click()
    frame.get_by_role("heading", name="shop").wait_for()
    frame.get_by_role("link", name="History").wait_for()
    photograph(page, "explore-dark")
    assert is_dark(frame.locator("body"))

    for path, name in (("", "graphs"), ("dags/shop", "snapshots")):
        page.goto(f"{airflow.url}/graphbuilder/{path}")
        assert is_dark(page.locator("body"))
        for width in (1100, 901, 600, PHONE["width"]):
            page.set_viewport_size({**PHONE, "width": width})
            assert is_as_narrow_as_the_window(page), width
        photograph(page, f"{name}-narrow", whole=True)
