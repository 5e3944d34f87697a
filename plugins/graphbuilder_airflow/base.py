"""What the operators share: their connections, where their jobs run, and how they fail and stop."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import BaseHook, BaseOperator, Context
from airflow.sdk.exceptions import AirflowException, AirflowFailException
from airflow.sdk.log import mask_secret

from graphbuilder_airflow.connections import aws_variables, environment
from graphbuilder_airflow.links import SnapshotsLink
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location

if TYPE_CHECKING:
    from graphbuilder_ops.jobs.orders import Order

_DRIVER = Path(__file__).parent / "spark_app" / "graphbuilder_driver.py"


class JobOperator(BaseOperator):
    """Runs jobs by spark-submit or over Spark Connect, as the type of `spark_conn_id` says, or else embedded.

    :param spark_conn_id: A connection of type `spark` or `spark_connect`.
    :param aws_conn_id: A connection of type `aws`, for S3.
    :param spark_conf: Settings for spark-submit, which puts them on its command line.
    """

    template_fields: Sequence[str] = ("spark_conn_id", "aws_conn_id", "spark_conf")
    operator_extra_links = (SnapshotsLink(),)
    ui_color = "#d8ecf3"

    def __init__(
        self,
        *,
        spark_conn_id: str | None = None,
        aws_conn_id: str | None = None,
        spark_conf: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spark_conn_id = spark_conn_id
        self.aws_conn_id = aws_conn_id
        self.spark_conf = spark_conf
        self._stop_job: Callable[[], None] | None = None

    def work(self, context: Context) -> str | list[str]:
        """Return URIs."""
        raise NotImplementedError

    def execute(self, context: Context) -> str | list[str]:
        from graphbuilder_ops.jobs.gates import GateError

        try:
            with environment(aws_variables(self.aws_conn_id)), self._stopped_by(_terminate):
                return self.work(context)
        except (GraphBuilderError, OSError) as error:
            self.log.error("%s", error)
            raise (AirflowFailException if isinstance(error, GateError) else AirflowException)(str(error)) from None

    def on_kill(self) -> None:
        if self._stop_job:
            self._stop_job()

    def carry_out(self, order: "Order", root: Location) -> str:
        if not self.spark_conn_id:
            return order.carry_out("embedded")
        connection = BaseHook.get_connection(self.spark_conn_id)  # the hooks would take a misspelt name for YARN
        if connection.conn_type == "spark_connect":
            from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook

            mask_secret(quote(connection.password or ""))
            return order.carry_out(SparkConnectHook(self.spark_conn_id).get_connection_url())
        if connection.conn_type not in ("spark", "yarn", "k8s"):
            raise GraphBuilderError(
                f"The connection {self.spark_conn_id!r} is of type {connection.conn_type!r}. "
                "Give spark_conn_id one of type spark or spark_connect."
            )
        return order.delegate(root, lambda uri: self._submit(connection, uri))

    def _submit(self, connection: Any, order_uri: str) -> None:
        from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

        from graphbuilder_engine.spark import local_settings

        # The hook's own `env_vars` would end up on the command line, so the driver inherits this environment.
        variables = {"PATH": os.pathsep.join([os.environ["PATH"], str(Path(sys.executable).parent)])}
        if connection.extra_dejson.get("deploy-mode") != "cluster":
            variables["PYSPARK_DRIVER_PYTHON"] = sys.executable
        with environment(variables):
            settings = {"spark.log.level": "WARN"}
            if (connection.host or "").partition("[")[0] == "local":
                settings = local_settings() | {"spark.master": connection.host}
            hook = SparkSubmitHook(
                conn_id=self.spark_conn_id or "",
                conf={**settings, **(self.spark_conf or {})},
                name=f"graphbuilder-{self.dag_id}-{self.task_id}",
                application_args=[order_uri],
            )
            with self._stopped_by(hook.on_kill):
                try:
                    hook.submit(str(_DRIVER))
                except BaseException:  # a time-out, too, must not leave the job running
                    hook.on_kill()
                    raise

    @contextmanager
    def _stopped_by(self, stop: Callable[[], None]) -> Iterator[None]:
        outer, self._stop_job = self._stop_job, stop
        try:
            yield
        finally:
            self._stop_job = outer


def _terminate() -> None:
    """Airflow calls this from a signal handler and then lets the task go on, so only an exception stops the engine."""
    raise AirflowException("The task was stopped, and its job with it.")  # AirflowTaskTerminated would forbid a retry
