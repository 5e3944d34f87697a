"""S3 as companies set it up, and what it costs to reach."""

import base64
import errno
import io
import os
import random
import threading
import time
from urllib.parse import parse_qs, unquote, urlsplit

import boto3
import deltalake
import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.storage import Location, ahead, s3, s3_access, s3_files, unique_name
from graphbuilder_ops.sources.listing import list_inputs
from graphbuilder_ops.spec.load import load_spec
from tests.faults.proxy import faulty_s3
from tests.platforms.stand_in import private_authority, serving
from tests.servers import minio_server
from tests.support import build_edges, edges, fails, free_port, write

A_TO_B, B_TO_C = b"src,dst\na,b\n", b"src,dst\nb,c\n"
BOTH = [("a", "b"), ("b", "c")]


def spec(source, **sections):
    return {"as": "edges", "sources": {"input": str(source)}, **sections}


def build(source, out, **sections):
    return graphbuilder_ops.build(spec(source, **sections), out=out)


def put(bucket, objects):
    client = boto3.client("s3")
    for key, data in objects.items():
        client.put_object(Bucket=bucket.removeprefix("s3://"), Key=key, Body=data)


@pytest.fixture
def through(minio, monkeypatch, request):
    """Sends S3's requests past a policy, and gives the list in which they are noted."""

    def start(allows=lambda request: True, upstream=minio):
        seen = []
        proxy = faulty_s3(upstream, allows=lambda request: seen.append(request.requestline) or allows(request))
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.__enter__())
        request.addfinalizer(lambda: proxy.__exit__(None, None, None))
        return seen

    return start


@pytest.mark.parametrize("path", ["in", "in/*", "in/**"])
def test_the_folder_markers_of_emr_are_no_input(tmp_path, bucket, path):
    files = {"in_$folder$": b"", "in/day=1_$folder$": b"", "in/day=1/a.csv": A_TO_B, "in/day=2/b.csv": B_TO_C}
    put(bucket, files | {"in/day=3_$folder$": b"", "in/day=4/": b""})
    write(tmp_path, files)
    for store in (bucket, tmp_path):
        listed = list_inputs(load_spec(spec(f"{store}/{path}")))["input"]
        assert [file.uri for file in listed] == [f"{store}/in/day=1/a.csv", f"{store}/in/day=2/b.csv"]


@pytest.mark.parametrize("path", ["in", "in/", "in/**/*.csv", "in/*/*.csv"])
def test_keys_with_two_slashes_are_read(tmp_path, monkeypatch, path):
    with serving({"in//": b"", "in//day=1/a.csv": A_TO_B, "in/day=2///b.csv": B_TO_C}) as (endpoint, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        assert edges(build(f"s3://bucket/{path}", tmp_path), "day") == [("a", "b", "1"), ("b", "c", "2")]


def test_a_slow_reply_is_waited_for(bucket, through, monkeypatch):
    put(bucket, {"a.csv": A_TO_B})
    seen, file = through(lambda request: time.sleep(4.5) or True), Location(f"{bucket}/a.csv")
    of_arrow = threading.Thread(target=lambda: sizes.append(file.filesystem.get_file_info(file.path).size))
    sizes = []
    of_arrow.start()
    assert file.read() == A_TO_B
    of_arrow.join()
    assert (sizes, len(seen)) == ([len(A_TO_B)], 2)
    monkeypatch.setenv("GRAPHBUILDER_S3_TIMEOUT", "soon")
    with fails("GRAPHBUILDER_S3_TIMEOUT", "'soon'"):
        file.read()


def test_a_policy_that_is_limited_to_prefixes_is_enough(bucket, through):
    """As Amazon does, it answers 403 for a missing file, since the user may not list the whole bucket."""
    put(bucket, {"in/a.csv": A_TO_B, "in/more/b.csv": B_TO_C, "secret/c.csv": A_TO_B})
    direct, name = boto3.client("s3"), bucket.removeprefix("s3://")

    def allows(request):
        url = urlsplit(request.path)
        if "list-type" in (query := parse_qs(url.query)):
            return query.get("prefix", [""])[0].startswith(("in/", "graph/"))
        key = unquote(url.path).removeprefix(f"/{name}/")
        if request.command in ("GET", "HEAD"):
            found = direct.list_objects_v2(Bucket=name, Prefix=key).get("Contents", [])
            return key.startswith(("in/", "graph/")) and key in [own["Key"] for own in found]
        return key.startswith("graph/") or "delete" in url.query

    through(allows)
    graph = build(f"{bucket}/in/", f"{bucket}/graph")
    assert edges(graph) == BOTH
    with pytest.raises(FileNotFoundError):
        (graph.root / "absent").read()
    with pytest.raises((PermissionError, graphbuilder_ops.GraphBuilderError), match=r"secret.*AccessDenied"):
        build(f"{bucket}/secret/", f"{bucket}/graph")


@pytest.fixture
def delta_table(tmp_path):
    deltalake.write_deltalake(tmp_path / "table", pa.table({"src": ["a", "b"], "dst": ["b", "c"]}))
    return {file.uri.removeprefix(f"{tmp_path}/"): file.read() for file in Location(f"{tmp_path}/table").files()}


def test_every_reader_trusts_aws_ca_bundle(tmp_path, monkeypatch, delta_table):
    bundle, tls = private_authority(tmp_path)
    monkeypatch.setattr(s3_access, "ATTEMPTS", 1)
    with serving(delta_table | {"a.csv": A_TO_B}, tls) as (endpoint, _):
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        file = Location("s3://bucket/a.csv")
        with pytest.raises(OSError, match="AWS_CA_BUNDLE"):
            file.read()
        monkeypatch.setenv("AWS_CA_BUNDLE", str(bundle))
        assert file.read() == file.filesystem.open_input_file(file.path).read() == A_TO_B
        assert edges(build("s3://bucket/table", tmp_path / "graph")) == BOTH


def test_delta_reads_over_http_and_sends_no_empty_token(tmp_path, monkeypatch, delta_table):
    with serving(delta_table) as (endpoint, seen):
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        monkeypatch.setenv("AWS_SESSION_TOKEN", "")  # as an Airflow connection without one leaves it
        assert edges(build("s3://bucket/table", tmp_path / "graph")) == BOTH
    assert {headers["X-Amz-Security-Token"] for headers in seen} == {None}


def test_a_bucket_that_demands_a_kms_key_gets_it_with_every_kind_of_write(tmp_path, through, monkeypatch):
    def allows(request):
        starts_object = request.path.endswith("?uploads") or (request.command == "PUT" and "?" not in request.path)
        return not starts_object or request.headers["X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"] == "graphs"

    write(tmp_path, {"in/a.csv": A_TO_B, "in/b.csv": B_TO_C})
    monkeypatch.setattr(s3_files, "_PART_BYTES", 5 << 20)
    monkeypatch.setattr(s3, "_COPIED_BYTES", 5 << 20)
    key = f"graphs:{base64.b64encode(bytes(32)).decode()}"
    with minio_server(tmp_path / "s3", free_port(), MINIO_KMS_SECRET_KEY=key) as endpoint:
        (direct := boto3.client("s3", endpoint_url=endpoint)).create_bucket(Bucket="locked")
        seen = through(allows, endpoint)
        with pytest.raises(PermissionError, match="set GRAPHBUILDER_S3_ENCRYPTION"):
            build(tmp_path / "in", "s3://locked/graph")
        monkeypatch.setenv("GRAPHBUILDER_S3_ENCRYPTION", "graphs")
        assert edges(build(tmp_path / "in", "s3://locked/graph", export=["csv"])) == BOTH

        (big := Location("s3://locked/big")).write(data := random.Random(0).randbytes(11 << 20))
        seen.clear()
        big.move_to(moved := Location("s3://locked/moved"))
        assert sum("partNumber" in line for line in seen) == 3  # as a file over S3's 5 GB must be copied
        assert not any(line.startswith("GET") for line in seen)
        assert (moved.read() == data, big.exists()) == (True, False)
        keys = [own["Key"] for own in direct.list_objects_v2(Bucket="locked")["Contents"]]
        assert {direct.head_object(Bucket="locked", Key=key)["ServerSideEncryption"] for key in keys} == {"aws:kms"}


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP])
def test_a_folder_without_hard_links_is_named_with_a_remedy(tmp_path, monkeypatch, code):
    def refused(*_):
        raise OSError(code, os.strerror(code))

    write(tmp_path, {"a.csv": A_TO_B})
    monkeypatch.setattr(os, "link", refused)
    with fails(str(tmp_path / "graph"), "without hard links", "s3://"):
        build(tmp_path / "a.csv", tmp_path / "graph")


def test_hive_folders_cost_one_listing_and_one_request_for_each_file(tmp_path, bucket, through):
    put(bucket, {f"in/day={day}/part.csv": f"src,dst\n{day},{day + 1}\n" for day in range(40)})
    seen = through()
    assert len(list_inputs(load_spec(spec(f"{bucket}/in")))["input"]) == 40
    assert len(seen) <= 8
    seen.clear()
    assert len(edges(build(f"{bucket}/in", tmp_path))) == 40
    assert len(seen) <= 8 + 40


@pytest.mark.parametrize("size", [0, 1, 999, 1000, 1001, 300_000])
def test_an_open_file_gives_the_same_bytes_from_anywhere(bucket, monkeypatch, size):
    monkeypatch.setattr(s3_files, "_LEAST_AHEAD_BYTES", 100)
    rng, file = random.Random(size), Location(f"{bucket}/a b+%é")
    file.write(data := rng.randbytes(size))
    with file.open(tail_bytes=1000) as opened:
        assert opened.size() == size
        for _ in range(10):
            opened.seek(start := rng.randint(0, size))
            lengths = [rng.choice([0, 7, 150, size // 3]) for _ in range(3)]
            assert b"".join(map(opened.read, lengths)) == data[start : start + sum(lengths)]


def test_input_that_changes_after_it_was_listed_stops_the_build(tmp_path, bucket, through):
    put(bucket, {"a.csv": A_TO_B})
    direct = boto3.client("s3")

    def overwrites(request):
        if request.path.endswith("/a.csv"):
            direct.put_object(Bucket=bucket.removeprefix("s3://"), Key="a.csv", Body=B_TO_C)
        return True

    through(overwrites)
    with pytest.raises((OSError, graphbuilder_ops.GraphBuilderError), match=r"a\.csv changed during"):
        build(f"{bucket}/a.csv", tmp_path)


def test_tasks_go_on_during_their_uploads_but_no_job_ends_before_them(bucket, through):
    def task(name):
        (file := Location(f"{bucket}/{name}/{unique_name()}")).write(b"rows")
        has_written.set()
        return file

    has_written = threading.Event()
    through(lambda request: request.command != "PUT" or (has_written.wait(20) and "/closed/" not in request.path))
    with open_engine("embedded") as engine:
        assert [file.read() for file in engine.map(["open"] * 3, task)] == [b"rows"] * 3
        with pytest.raises(PermissionError, match="closed"):
            engine.map(["open", "closed"], task)


@pytest.mark.parametrize(("wanted", "in_advance"), [(range(20), range(2, 20)), (range(0, 20, 3), [])])
def test_files_are_fetched_in_advance_only_while_they_are_read_in_order(wanted, in_advance):
    fetched = []

    def get(path):
        fetched.append((int(path), threading.current_thread() is not reader))
        return path.encode()

    reader = threading.current_thread()
    with ahead.reading_ahead():
        for number in wanted:
            following = ((str(later), 1) for later in range(number + 1, 20))
            assert ahead.read(str(number), "series", following, get) == str(number).encode()
    assert sorted(fetched) == [(number, number in in_advance) for number in wanted]


def test_one_vertex_fetches_its_row_groups_and_not_each_files_tail(tmp_path, bucket, through):
    rows = "".join(f"v{number},v{number * 7 % 500}\n" for number in range(500))
    graph, ranges = build_edges(tmp_path, "e.csv", f"src,dst\n{rows}", out=f"{bucket}/g"), []
    through(lambda request: ranges.append(request.headers.get("Range", "")) or True)
    assert len(graph.neighbours("v1")) == 2
    tails = [int(text.removeprefix("bytes=-")) for text in ranges if text.startswith("bytes=-")]
    assert 0 < max(tails) <= 1 << 14


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_an_upload_that_fails_half_way_leaves_the_object_as_it_was(bucket, compression):
    file = Location(f"{bucket}/a.csv")
    file.write(A_TO_B)

    def fail():
        with file.upload(compression) as stream, io.TextIOWrapper(stream) as text:  # which closes it first
            text.write("half")
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail()
    assert file.read() == A_TO_B
