"""No file of a source is passed over, and none is read that is not its own."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import deltalake
import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_engine.storage import Location
from tests.support import build, edges, fails, write


def as_edges(source, out, **sections):
    return graphbuilder_ops.build({"as": "edges", "sources": {"input": str(source)}, **sections}, out=out)


def test_with_the_graph_in_the_input_folder_the_users_folders_of_the_same_names_are_read(tmp_path):
    folders = ["exports", "exports/2024/csv", "results", "results/rank", "log", "snapshots/monday", "loads"]
    write(tmp_path, {f"{folder}/e.csv": f"src,dst\na,{folder}\n" for folder in folders})
    graph = as_edges(tmp_path, tmp_path, export=["csv"])
    assert edges(graph) == sorted((("a", folder) for folder in folders), key=repr)
    graphbuilder_ops.components(tmp_path)
    assert list((tmp_path / "exports/1/csv").rglob("*.csv"))
    assert as_edges(tmp_path, tmp_path, export=["csv"]).id == graph.id


@pytest.mark.parametrize(
    ("link", "path"),
    [("in/b.csv", "in"), ("in/b.csv", "in/*.csv"), ("in/day=2", "in"), ("in/more", "in/**/*.csv")],
)
def test_a_broken_link_stops_the_build(tmp_path, link, path):
    write(tmp_path, {"in/a.csv": "src,dst\na,b\n"})
    (tmp_path / link).symlink_to(tmp_path / "unmounted")
    with fails(link, "unmounted", "not there"):
        as_edges(tmp_path / path, tmp_path / "graph")


def test_a_broken_link_that_the_path_does_not_match_is_no_matter(tmp_path):
    write(tmp_path, {"in/a.csv": "src,dst\na,b\n"})
    for name in ("notes.txt", ".#a.csv"):
        (tmp_path / "in" / name).symlink_to("nowhere")
    assert edges(as_edges(tmp_path / "in/**/*.csv", tmp_path / "graph")) == [("a", "b")]


@contextlib.contextmanager
def empty_first_pages(upstream):
    """S3 may end a page before its first key, as it does among many delete markers."""
    page = b"<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>next</NextContinuationToken>"

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            if "_delta_log" in query.get("prefix", [""])[0] and "continuation-token" not in query:
                held[query["prefix"][0]] = self.forward()  # the signature fits only this request
                status, headers, data = 200, [], page + b"</ListBucketResult>"
            elif "continuation-token" in query:
                status, headers, data = held[query["prefix"][0]]
            else:
                status, headers, data = self.forward()
            self.send_response_only(status)
            sized = {} if self.command == "HEAD" else {"Content-Length": len(data)}
            for name, value in ({name.title(): value for name, value in headers} | sized).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def forward(self):
            with contextlib.closing(http.client.HTTPConnection(urlsplit(upstream).netloc)) as server:
                server.request(self.command, self.path, headers=dict(self.headers))
                response = server.getresponse()
                return response.status, response.getheaders(), response.read()

        do_HEAD = do_GET

    held = {}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_delta_table_is_known_although_the_first_page_of_its_log_is_empty(tmp_path, minio, bucket, monkeypatch):
    for source, mode in (("old", "error"), ("new", "overwrite")):
        deltalake.write_deltalake(tmp_path / "table", pa.table({"src": [source], "dst": ["row"]}), mode=mode)
    for file in Location(str(tmp_path / "table")).files():
        Location(bucket + file.uri.removeprefix(str(tmp_path))).write(file.read())
    with empty_first_pages(minio) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert edges(as_edges(f"{bucket}/table", tmp_path / "graph")) == [("new", "row")]
        with fails("Delta table"):
            as_edges(f"{bucket}/table/*.parquet", tmp_path / "graph")


VARIABLE_SPEC = """
as: edges
out: ${GRAPHS}/g
sources: {input: "${DATA}/e-${DAY}.csv"}
export: {to: csv, out: "${GRAPHS}/out"}
"""


def test_variables_fill_paths_and_out(tmp_path, monkeypatch):
    for name, value in {"DATA": tmp_path / "in", "DAY": "mon", "GRAPHS": tmp_path / "graphs"}.items():
        monkeypatch.setenv(name, str(value))
    graph = build(tmp_path, VARIABLE_SPEC, {"in/e-mon.csv": "src,dst\na,b\n"}, out=None)
    assert (graph.root.uri, edges(graph)) == (str(tmp_path / "graphs/g"), [("a", "b")])
    assert list((tmp_path / "graphs/out").rglob("*.csv"))
    monkeypatch.setenv("DAY", "")
    with fails("line 4", "sources.input", "DAY is not set"):
        build(tmp_path, VARIABLE_SPEC)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ({"path": "${PLACE}/e.csv"}, "s3://key:hunter2@bucket"),
        ({"path": "${PLACE}"}, "s3://bucket/e.csv?token=hunter2"),
        ({"database": "${PLACE}", "query": "SELECT 1"}, "postgresql://me:hunter2@127.0.0.1/db"),
        ({"database": "postgresql://me:${PLACE}@127.0.0.1/db", "query": "SELECT 1"}, "hunter2"),
        ({"database": "md:db?token=${PLACE}", "driver": "duckdb", "query": "SELECT 1"}, "hunter2"),
    ],
)
def test_a_variable_cannot_bring_a_secret_into_the_spec(tmp_path, monkeypatch, source, value):
    monkeypatch.setenv("PLACE", value)
    with fails("`connection`") as raised:
        build(tmp_path, {"as": "edges", "sources": {"input": source}})
    assert "hunter2" not in str(raised.value)
    assert not (tmp_path / "graph").exists()


def test_only_places_take_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    spec = {"as": "edges", "sources": {"input": {"path": "e.csv", "select": {"note": "'${TOKEN}'"}}}}
    assert edges(build(tmp_path, spec, {"e.csv": "src,dst\na,b\n"}), "note") == [("a", "b", "${TOKEN}")]
