"""An Airflow database of the tests' own, for `dag.test()`. Airflow reads its settings when it is first imported."""

import atexit
import json
import logging
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import ROOT, free_port

HOME = Path(tempfile.mkdtemp(prefix="graphbuilder-airflow-"))
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
os.environ.update(
    AIRFLOW_HOME=str(HOME),
    AIRFLOW__CORE__DAGS_FOLDER=str(HOME / "dags"),
    AIRFLOW__CORE__LOAD_EXAMPLES="false",
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN=f"sqlite:///{HOME}/airflow.db",
)


@pytest.fixture(scope="session")
def database():
    from airflow.utils import db

    db.initdb()
    yield
    logging.disable()  # Airflow logs at exit, to a stream that pytest has closed by then


@pytest.fixture
def dags(database):
    """The DAGs folder, with the project's DAG file and no spec."""
    shutil.copytree(ROOT / "dags", HOME / "dags", ignore=shutil.ignore_patterns("specs", "__pycache__"))
    (HOME / "dags/specs").mkdir()
    yield HOME / "dags"
    shutil.rmtree(HOME / "dags")


@pytest.fixture
def connection(monkeypatch):
    return lambda name, **fields: monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(fields))


@pytest.fixture
def aws_connection(connection, minio, monkeypatch):
    """Moves what it takes to reach S3 out of the environment and into a connection. Gives the secret key."""

    def move(name):
        login, password = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
        connection(name, conn_type="aws", login=login, password=password, extra={"endpoint_url": minio})
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        return password

    return move
