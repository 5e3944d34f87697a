"""One vertex of a big graph: the whole command, the page's answers, and the share of the snapshot that is read from S3.

usage: python benchmarks/explore.py FOLDER [--edges 107000000] [--vertices 5] [STEP...]

The steps are build, command, page and s3. The graph is that of `scale.py FOLDER links`, and is built only if it is
missing. The peer is DuckDB, which gets the same neighbours' keys from the same files. `s3` needs `minio` on the PATH.
"""

import argparse
import contextlib
import json
import os
import re
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import make_edges
import numpy as np
import psutil
from measure import GRAPHBUILDER, measure

import graphbuilder_ops
from graphbuilder_ops.explore.vertices import names

PEER = """
import duckdb, sys
vertices, edges = (f"'{sys.argv[1]}/{part}/**/*.parquet'" for part in ("vertices", "edges"))
((own,),) = duckdb.execute(f"SELECT id FROM {vertices} WHERE key = ?", [sys.argv[2]]).fetchall()
ends = f"SELECT dst FROM {edges} WHERE src = {own} UNION SELECT src FROM {edges} WHERE dst = {own}"
print(duckdb.sql(f"SELECT key FROM {vertices} WHERE id IN ({ends})").fetchall())
"""


def spread(values: list[float], unit: str) -> str:
    return f"{statistics.median(values):.2f} {unit} (at most {max(values):.2f})"


def command(graph, keys: list[str], hub: str) -> None:
    runs = {
        "vertex": [[*GRAPHBUILDER, "vertex", graph.root, key] for key in keys],
        "vertex, the greatest hub": [[*GRAPHBUILDER, "vertex", graph.root, hub]],
        "DuckDB": [[sys.executable, "-c", PEER, graph.folder, key] for key in keys],
    }
    for name, commands in runs.items():
        taken = [measure(words, settle=0) for words in commands]
        seconds, cpu = spread([own.seconds for own in taken], "s"), spread([own.cpu_seconds for own in taken], "CPU s")
        print(f"{name:<26} {seconds}, {cpu}, {max(own.peak_mb for own in taken):.0f} MB", flush=True)


def page(graph, keys: list[str], hub: str) -> None:
    with subprocess.Popen([*GRAPHBUILDER, "explore", graph.root.uri], stdout=subprocess.PIPE, text=True) as server:
        origin, token = re.search(
            r"(http\S+)\?token=(\S+)", server.stdout.readline() + server.stdout.readline()
        ).groups()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def seconds(view: str, **parameters: str) -> float:
            started = time.perf_counter()
            json.load(opener.open(f"{origin}api/{view}?{urlencode(parameters | {'token': token})}"))
            return time.perf_counter() - started

        try:
            print(f"page: overview             {seconds('overview'):.2f} s")
            print(f"page: a vertex             {spread([seconds('vertex', key=key) for key in keys], 's')}")
            print(f"page: the greatest hub     {seconds('vertex', key=hub):.2f} s")
            print(f"page: search for a key     {seconds('search', q=keys[0]):.2f} s")
            print(f"page: search for a part    {seconds('search', q=keys[0][-7:]):.2f} s")
            print(
                f"page: the server holds     {psutil.Process(server.pid).memory_info().rss / 2**20:.0f} MB", flush=True
            )
        finally:
            server.terminate()


@contextlib.contextmanager
def minio():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    settings |= {"MINIO_ROOT_USER": "test", "MINIO_ROOT_PASSWORD": "dummy-secret-key"}
    with tempfile.TemporaryDirectory() as folder:
        words = ["minio", "server", "--quiet", folder, "--address", f"127.0.0.1:{port}"]
        with subprocess.Popen(words, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                    time.sleep(0.1)
                yield port
            finally:
                server.kill()


@contextlib.contextmanager
def counting(port: int, sizes: list[int]):
    """The port of a relay, which notes every byte that the server sends, headers too."""

    def copy(source: socket.socket, target: socket.socket, noted: list[int]) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                noted.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                threading.Thread(target=copy, args=(self.request, upstream, []), daemon=True).start()
                copy(upstream, self.request, sizes)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_address[1]
        relay.shutdown()


def s3(graph, keys: list[str], _hub: str) -> None:
    import boto3

    sizes, whole = [], sum(file.bytes for file in graph.manifest.files())
    with minio() as port, counting(port, sizes) as relay:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            os.environ.pop(name, None)
        os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="dummy-secret-key")
        os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL=f"http://127.0.0.1:{relay}")
        client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", region_name="us-east-1")
        client.create_bucket(Bucket="graphs")
        for file in (*(graph.root / "log").files(), *graph.folder.files()):
            client.upload_file(file.path, "graphs", f"links{file.uri.removeprefix(graph.root.uri)}")
        shares = []
        for key in keys:
            sizes.clear()
            measure([*GRAPHBUILDER, "vertex", "s3://graphs/links", key], settle=0)
            shares.append(100 * sum(sizes) / whole)
    print(f"read from S3               {spread(shares, '%')} of {whole / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", default=["command", "page", "s3"])
    parser.add_argument("--edges", type=int, default=107_000_000)
    parser.add_argument("--vertices", type=int, default=5, help="how many to try, chosen at random")
    options = parser.parse_intermixed_args()
    source, out = options.folder / "links", options.folder / "links-graph"
    if not source.exists() and not out.exists():
        make_edges.write(source, make_edges.communities, options.edges, options.edges // 11)
    if not out.exists():
        measure([*GRAPHBUILDER, "build", source, "--as", "edges", "--out", out], settle=0)
    graph = graphbuilder_ops.open_graph(out)
    found = graph.manifest.statistics
    keys = names(graph, np.random.default_rng(0).integers(found.vertices, size=options.vertices))["key"].to_pylist()
    print(f"{found.vertices:,} vertices, {found.edges:,} edges; the greatest hub has {found.max_degree:,}", flush=True)
    for step in (step for step in options.steps if step != "build"):
        {"command": command, "page": page, "s3": s3}[step](graph, keys, found.hubs[0].key)


if __name__ == "__main__":
    main()
