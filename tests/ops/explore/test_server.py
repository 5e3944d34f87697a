"""The server of `graphbuilder explore`."""

import contextlib
import http.client
import json
import re
import signal
import subprocess
import sys

import pytest

import graphbuilder_ops
from graphbuilder_ops.jobs.exploring import changes
from graphbuilder_ops.jobs.exploring.server import PageServer
from graphbuilder_ops.jobs.exploring.views import VIEWS
from tests.browser import serving
from tests.servers import running
from tests.support import build_edges, fails


def get(port, path, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    build_edges(folder, "e.csv", "a,b,big\nprivate,old,1\n")
    graphbuilder_ops.components(graph := build_edges(folder, "e.csv", "a,b\nprivate,new\nprivate,newer\n"))
    with serving(graph) as running_server:
        yield running_server


def ask(server, view):
    status, body = get(server.server_port, f"/api/{view}", **{"X-Token": server.token})
    return status, json.loads(body)


def test_no_view_answers_without_the_token_or_to_another_host_name(server):
    assert server.server_address[0] == "127.0.0.1"
    for path in (f"/api/{view}?key=private{token}" for view in VIEWS for token in ("", "&token=", "&token=%C3%A9")):
        status, body = get(server.server_port, path)
        assert status == 403 and "private" not in body
    path = f"/api/vertex?key=private&token={server.token}"
    assert [get(server.server_port, path, Host=host)[0] for host in ("localhost:1", "other.example")] == [200, 403]
    assert get(server.server_port, "/../views.py")[0] == 404


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("vertex", "key: Missing"),
        ("vertex?key=nobody", "has no vertex"),
        ("vertex?key=new&snapshot=1", "has no vertex"),
        ("overview?snapshot=9", "has no snapshot 9"),
        ("overview?snapshot=x", "not the number"),
        ("overview?graph=elsewhere", "graph"),
        ("edges?key=new&type=Vertex&edge=EDGE&direction=in&page=-1", "page"),
        ("colours?result=components&column=component&ids=99", "ids"),
        ("similar?key=new&type=Vertex&result=components&column=x", "no vectors"),
    ],
)
def test_a_bad_request_is_explained(server, view, message):
    status, body = ask(server, view)
    assert status == 400 and message in body["error"]


def test_changes_are_those_of_diff_and_only_counts_for_big_snapshots(server, monkeypatch):
    found = ask(server, "changes")[1]
    assert [(row["added"], row["removed"]) for row in found["types"]] == [(2, 1), (2, 1)]
    assert found["schema"] == ["EDGE.big is gone."]
    monkeypatch.setattr(changes, "MOST_ROWS", 2)
    found = ask(server, "changes")[1]
    assert not found["is_compared"] and [(row["before"], row["after"]) for row in found["types"]] == [(2, 3), (1, 2)]
    assert ask(server, "changes?snapshot=1")[1] == {"since": None}


def test_what_is_erased_leaves_a_page_that_is_open(tmp_path):
    with serving(graph := build_edges(tmp_path, "e.csv", "src,dst\nann,bob\ncy,bob\n")) as server:
        assert ask(server, "vertex?key=ann")[0] == 200
        graphbuilder_ops.erase(graph.root.uri, ["ann"])
        assert ask(server, "vertex?key=ann&snapshot=1")[0] == 400
        assert [row["key"] for row in ask(server, "vertex?key=bob")[1]["edges"][0]["neighbours"]] == ["cy"]


def test_the_command_prints_its_address_and_stops_cleanly(server):
    command = [sys.executable, "-m", "graphbuilder_ops", "explore", f"{server.graph}@1"]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        port, token = re.search(
            r"127.0.0.1:(\d+)/\?token=(\S+)", process.stdout.readline() + process.stdout.readline()
        ).groups()
        assert json.loads(get(port, f"/api/overview?token={token}")[1])["snapshot"] == 1
        with fails("is in use"):
            PageServer(server.graph, int(port))
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stdout.read() and process.wait() == 0
