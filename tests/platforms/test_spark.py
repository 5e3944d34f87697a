"""Spark as managed platforms run it."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from graphbuilder_engine import choose
from graphbuilder_engine.base import Piece
from graphbuilder_engine.choose import open_engine
from graphbuilder_engine.settings import EngineSettings
from graphbuilder_engine.spark_setup import BATCH_ROWS
from tests.support import ROOT, fails


class Serverless:
    """A session that refuses every setting, with the error that Databricks' serverless compute gives."""

    def __init__(self, session):
        self._session, self.refusals = session, 0

    def __getattr__(self, name):
        return getattr(self._session, name)

    @property
    def conf(self):
        return SimpleNamespace(get=self._refuse, set=self._refuse, unset=self._refuse)

    def _refuse(self, name, *_):
        from pyspark.errors import AnalysisException

        self.refusals += 1
        raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {name} is not available. SQLSTATE: 42K0I")


def test_jobs_run_on_a_spark_that_refuses_all_settings(spark_engine):
    import pyarrow as pa

    def emit(number):
        yield Piece(0, pa.table({"number": [number]}))

    with open_engine(session := Serverless(spark_engine.session)) as engine:
        assert engine.slots > 1
        assert engine.shuffle([1, 2], emit, lambda _, pieces: sum(len(own.table) for own in pieces), 1)[1] == [2]
        refusals = session.refusals
        assert engine.map([-1], abs) == [1]
        assert session.refusals == refusals  # each is logged with a long trace
    with open_engine(session, EngineSettings(spark={BATCH_ROWS: "4"})) as engine, fails(BATCH_ROWS, "tasks.spark"):
        engine.map([-1], abs)


PYSPARK = """
import pathlib
__version__ = "0"
class SparkConf:
    def setAll(self, pairs): return self
    def contains(self, key): return key == "spark.buffer.pageSize"
class SparkContext:
    def _ensure_initialized(conf): pass
class SparkSession:
    started = None
    class builder:
        def config(map):
            assert "spark.shuffle.checksum.algorithm" in map and "spark.buffer.pageSize" not in map
            return SparkSession.builder
        def getOrCreate():
            pathlib.Path("started").touch()
            SparkSession.started = SparkSession()
    def getActiveSession(): return SparkSession.started
    def stop(self): raise AssertionError("YARN lets a driver start Spark only once")
"""


def test_in_yarns_cluster_mode_a_driver_with_nothing_to_do_still_starts_spark(tmp_path):
    """Spark's ApplicationMaster fails with "User did not initialize spark context!" otherwise."""
    from graphbuilder_engine.storage import Location
    from graphbuilder_ops.jobs.orders import Order
    from tests.support import build_edges, write

    write(
        tmp_path,
        {"pyspark/__init__.py": "from .sql import SparkConf, SparkContext, __version__", "pyspark/sql.py": PYSPARK},
    )
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\n")
    order = Order(job="export", name="csv", subject=graph.uri, settings={"out": f"{tmp_path}/csv", "options": {}})
    order.carry_out("embedded")
    order.leave(Location(str(tmp_path / "order")))
    driver = [ROOT / "plugins/graphbuilder_airflow/spark_app/graphbuilder_driver.py", tmp_path / "order"]
    unchanged = ["-m", "graphbuilder_ops", "build", "spec.yaml", "--out", "graph", "--engine", "spark"]
    variables = {"SPARK_YARN_STAGING_DIR": "hdfs:///staging", "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    for command in (driver, unchanged):
        subprocess.run([sys.executable, *command], cwd=tmp_path, env=os.environ | variables, check=True)
        (tmp_path / "started").unlink()


@pytest.mark.parametrize("imports", [True, False])
def test_a_pyspark_that_its_client_has_overwritten_is_named(monkeypatch, imports):
    import pyspark

    monkeypatch.setitem(sys.modules, "pyspark", pyspark if imports else None)
    versions = {"pyspark": "9.9.9", "pyspark-client": pyspark.__version__}
    monkeypatch.setattr("importlib.metadata.version", versions.get)
    with fails("pyspark 9.9.9", f"pyspark=={pyspark.__version__}"), choose.open_engine("spark"):
        pytest.fail("it started")


def test_a_master_s_address_is_no_engine():
    with fails("spark-submit --master spark://127.0.0.1:7077"), choose.open_engine("spark://127.0.0.1:7077"):
        pytest.fail("it started")


def test_a_worker_that_lacks_a_package_is_named(spark_engine):
    with fails("No module named 'absent'. Install GraphBuilder") as failure, spark_engine._job():
        spark_engine.session.range(1).mapInArrow(lambda _: __import__("absent"), "id long").collect()
    assert not failure.value.is_transient
