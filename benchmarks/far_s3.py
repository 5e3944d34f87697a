"""Jobs from S3 to S3, on a MinIO on loopback: directly, and with a delay added to each request.

usage: far_s3.py FOLDER [--edges N] [--delay MS] [--runs N] [--jobs build,rank,...] [--trace FILE]

It needs `minio` on the PATH or in .tools/. Requests and bytes are counted in the delayed runs.
"""

import argparse
import contextlib
import os
import re
import shutil
import socket
import socketserver
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import boto3
import make_edges
from botocore.config import Config
from measure import GRAPHBUILDER, HERE, measure

REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
HIVE_FOLDERS = 200


class Relay(socketserver.ThreadingTCPServer):
    """Passes bytes on, and holds back the start of each request."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, port: int, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.upstream, self.delay = ("127.0.0.1", port), delay
        self.requests: list[tuple[float, str, str]] = []
        self.bytes: Counter[str] = Counter()
        self.lock = threading.Lock()


class Connection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        with socket.create_connection(self.server.upstream) as upstream:
            threading.Thread(target=self.copy, args=(upstream, self.request, "down"), daemon=True).start()
            self.copy(self.request, upstream, "up")

    def copy(self, source: socket.socket, sink: socket.socket, direction: str) -> None:
        buffer = memoryview(bytearray(1 << 20))
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while size := source.recv_into(buffer):
                if direction == "up" and (found := REQUEST.match(buffer[:size])):
                    kind = "LIST" if b"list-type" in found[2] else "DELETE" if b"?delete" in found[2] else None
                    self.server.requests.append((time.monotonic(), kind or found[1].decode(), found[2].decode()))
                    time.sleep(self.server.delay)
                with self.server.lock:
                    self.server.bytes[direction] += size
                sink.sendall(buffer[:size])
            sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="dummy-secret-key", AWS_REGION="us-east-1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
    settings = {"MINIO_ROOT_USER": "test", "MINIO_ROOT_PASSWORD": "dummy-secret-key"}
    settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    program = shutil.which("minio") or HERE.parent / ".tools/minio/bin/minio"
    command = [program, "server", "--quiet", folder, "--address", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
        try:
            yield port
        finally:
            server.kill()
            shutil.rmtree(folder, ignore_errors=True)


def upload(folder: Path, edges: int) -> None:
    if not (data := folder / f"edges-{edges}").exists():
        make_edges.write(data, make_edges.communities, edges, edges // 10)
    s3 = boto3.client("s3", config=Config(retries={"max_attempts": 10}))  # the server may still be starting
    s3.create_bucket(Bucket="bench")
    for file in data.iterdir():
        s3.upload_file(file, "bench", f"edges/{file.name}")
    for day in range(HIVE_FOLDERS):
        s3.put_object(Bucket="bench", Key=f"hive/day={day}/part-0.csv", Body=f"src,dst\n{day},{day + 1}\n")


def arguments(job: str, graph: str) -> list[str]:
    own = {
        "build": ["build", "s3://bench/edges", "--as", "edges", "--out", graph],
        "hive": ["build", "s3://bench/hive", "--as", "edges", "--out", f"{graph}-hive"],
        "export": ["export", graph, "--to", "neo4j", "--out", f"{graph}-export"],
    }
    return own.get(job, [job, graph])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--delay", type=float, default=30, help="in milliseconds")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--jobs", default="build,rank", help="`build` first. Also hive, export, or any command")
    parser.add_argument("--trace", type=Path, help="a file for the last delayed run's requests")
    options = parser.parse_args()
    jobs, seconds, counts = options.jobs.split(","), {}, {}
    with minio(options.folder / "minio") as port, Relay(port, options.delay / 1000) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        upload(options.folder, options.edges)
        for job in jobs:  # so that no timed run compiles kernels
            measure([*GRAPHBUILDER, *arguments(job, "s3://bench/warm")], settle=0)
        ports = {"near": port, "far": relay.server_address[1]}
        for run, place, job in ((run, place, job) for run in range(options.runs) for place in ports for job in jobs):
            os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{ports[place]}"
            relay.requests, relay.bytes = [], Counter()
            taken = measure([*GRAPHBUILDER, *arguments(job, f"s3://bench/{place}-{run}")], settle=1)
            seconds.setdefault((job, place), []).append(taken.seconds)
            counts[job] = relay.requests, relay.bytes
    if options.trace:
        lines = (
            f"{job} {at - own[0][0]:.2f} {how} {what}\n" for job, (own, _) in counts.items() for at, how, what in own
        )
        options.trace.write_text("".join(lines))
    print(f"{'job':<12}{'near, s':>8}{'far, s':>8}{'ratio':>7}{'MB up':>8}{'MB down':>9}{'requests':>10}")
    for job, (requests, sizes) in counts.items():
        near, far = (statistics.median(seconds[job, place]) for place in ("near", "far"))
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(kind for _, kind, _ in requests).most_common())
        print(f"{job:<12}{near:8.2f}{far:8.2f}{far / near:7.2f}", end="")
        print(f"{sizes['up'] / 1e6:8.0f}{sizes['down'] / 1e6:9.0f}{len(requests):10}  {kinds}")


if __name__ == "__main__":
    main()
