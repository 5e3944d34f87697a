"""Engines, servers and public data. What is missing skips its tests with the reason, or under CI fails them."""

import os
import shutil
import uuid
from contextlib import nullcontext
from pathlib import Path

import pytest

from graphbuilder_engine.choose import open_engine
from tests.servers import connect_server, minio_server
from tests.support import ROOT, free_port, missing

_MINIO_PORT = free_port()
os.environ.update(
    SPARK_LOCAL_IP="127.0.0.1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="dummy-secret-key",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL=f"http://127.0.0.1:{_MINIO_PORT}",
    OPENBLAS_NUM_THREADS="1",  # test processes share the cores, and BLAS's idle threads spin
    PYTHONPATH=str(ROOT),  # so that Spark's workers can import functions that tests define
)
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
    os.environ.pop(name, None)


collect_ignore = ["handoff", "production"]  # minutes of real servers: each has a `run` script


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="reach Spark through a Spark Connect server")
    parser.addoption("--seeds", default="0-11", help="the rounds of the fault suite, as FIRST-LAST")


def pytest_itemcollected(item):
    if "spark_engine" in item.fixturenames:
        item.extra_keyword_matches.add("spark")  # so that `-k spark` finds every test that runs on it


@pytest.fixture(scope="session")
def spark_engine(request):
    if not shutil.which("java"):
        missing("Spark needs Java 17 or later")
    place = connect_server("local[2]") if request.config.getoption("connect") else nullcontext("spark")
    with place as choice, open_engine(choice) as engine:
        yield engine


@pytest.fixture(params=["embedded", "spark"])
def engine(request):
    """Runs a test on both engines."""
    if request.param == "spark":
        yield request.getfixturevalue("spark_engine")
    else:
        with open_engine("embedded") as embedded:
            yield embedded


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_server(tmp_path_factory.mktemp("minio"), _MINIO_PORT) as endpoint:
        yield endpoint


@pytest.fixture
def bucket(minio):
    """The s3:// URI of a new bucket."""
    import boto3

    name = f"test-{uuid.uuid4().hex[:12]}"
    boto3.client("s3", endpoint_url=minio).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("GRAPHBUILDER_DATA")
    if not folder or not Path(folder).is_dir():
        missing("set GRAPHBUILDER_DATA to the folder of public data")
    return Path(folder).resolve()
