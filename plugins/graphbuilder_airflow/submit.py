"""Starting our Spark driver as a connection says."""

import os
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

from graphbuilder_airflow.connections import environment
from graphbuilder_engine.spark_setup import local_cores, local_settings, spark_kind
from graphbuilder_engine.storage.s3_access import ENCRYPTION, TIMEOUT


@dataclass(frozen=True)
class SparkSubmit:
    connection: Any
    conf: Mapping[str, str]
    name: str
    driver = str(Path(__file__).parent / "spark_app" / "graphbuilder_driver.py")

    @property
    def is_local(self) -> bool:
        return bool(local_cores(self.connection.host or ""))

    @property
    def kind(self) -> str:
        return spark_kind(self.is_local)

    @property
    def _driver_runs_here(self) -> bool:
        mode = self.connection.extra_dejson.get("deploy-mode") or self.conf.get("spark.submit.deployMode")
        return mode != "cluster"

    def environment(self) -> AbstractContextManager[None]:
        """The hook's own `env_vars` would end up on the command line, so the driver inherits these."""
        return environment({"PATH": os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])})

    def hook(self, tuned: Mapping[str, str], order_uri: str) -> SparkSubmitHook:
        own = (
            local_settings() | {"spark.master": self.connection.host} if self.is_local else {"spark.log.level": "WARN"}
        )
        if self._driver_runs_here:  # spark.pyspark.python, meant for the workers, would beat PYSPARK_DRIVER_PYTHON
            own["spark.pyspark.driver.python"] = sys.executable
        for name in (name for name in (ENCRYPTION, TIMEOUT) if os.environ.get(name)):  # neither is a secret
            places = ("spark.executorEnv", "spark.yarn.appMasterEnv", "spark.kubernetes.driverEnv")
            own |= {f"{place}.{name}": os.environ[name] for place in places}
        conf = {**own, **tuned, **self.conf}
        return SparkSubmitHook(conn_id=self.connection.conn_id, conf=conf, name=self.name, application_args=[order_uri])

    def command(self, tuned: Mapping[str, str], order_uri: str) -> list[str]:
        """For tuning, which has to start, watch and stop the process itself."""
        return self.hook(tuned, order_uri)._build_spark_submit_command(self.driver)
