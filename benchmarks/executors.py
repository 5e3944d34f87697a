"""A Spark of two real executors on this machine, with one core each."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession


@contextmanager
def two_executors(settings: dict[str, str], megabytes: int = 3000) -> Iterator[SparkSession]:
    with tempfile.TemporaryDirectory() as home:  # the executors' logs go under SPARK_HOME
        for name in ("bin", "jars", "python"):
            (Path(home) / name).symlink_to(Path(pyspark.__file__).parent / name)
        os.environ.update(SPARK_HOME=home, SPARK_SCALA_VERSION="2.13", SPARK_LOCAL_IP="127.0.0.1")
        os.environ["PYSPARK_PYTHON"] = sys.executable
        own = {
            "spark.master": f"local-cluster[2,1,{megabytes}]",
            "spark.executor.memory": f"{megabytes}m",
            "spark.driver.host": "127.0.0.1",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.cores.max": "2",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
        }
        with SparkSession.builder.config(map=own | settings).getOrCreate() as session:
            yield session
