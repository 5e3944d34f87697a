"""What Airflow hands to spark-submit."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import missing


@pytest.fixture
def submitter(monkeypatch):

    def make(host, conf, **extra):
        from airflow.sdk import Connection
        from graphbuilder_airflow.submit import SparkSubmit

        connection = Connection(conn_id="spark", conn_type="spark", host=host, extra=json.dumps(extra))
        monkeypatch.setattr("graphbuilder_airflow.submit.SparkSubmitHook.get_connection", lambda *_: connection)
        return SparkSubmit(connection, conf, "job")

    return make


def test_the_workers_python_does_not_replace_the_drivers(submitter, tmp_path):
    if not shutil.which("java"):
        missing("Spark needs Java 17 or later")
    spark = submitter("local[1]", {"spark.pyspark.python": "/only/on/workers/python3"})
    (script := tmp_path / "driver.py").write_text("import sys; print(sys.executable)")
    with spark.environment():
        command = [str(script) if word == spark.driver else word for word in spark.command({}, "order")]
        assert sys.executable in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_driver_in_the_cluster_gets_the_kms_key_and_not_our_python(submitter, monkeypatch):
    monkeypatch.setenv("GRAPHBUILDER_S3_ENCRYPTION", "alias/graphs")
    words = submitter("yarn", {}, **{"deploy-mode": "cluster"}).command({}, "order")
    assert not any(sys.executable in word for word in words)
    for place in ("spark.executorEnv", "spark.yarn.appMasterEnv"):
        assert f"{place}.GRAPHBUILDER_S3_ENCRYPTION=alias/graphs" in words
