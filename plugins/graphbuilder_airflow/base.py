"""What the operators share: their connections, where their jobs run, and how they fail and stop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import BaseHook, BaseOperator, Context
from airflow.sdk.exceptions import AirflowException
from airflow.sdk.log import mask_secret

from graphbuilder_airflow.account import Account, send_counts
from graphbuilder_airflow.connections import aws_variables, environment
from graphbuilder_airflow.failures import explained_failure
from graphbuilder_airflow.form import require_known_conf
from graphbuilder_airflow.links import SnapshotsLink
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.storage import Location

if TYPE_CHECKING:
    from graphbuilder_airflow.submit import SparkSubmit
    from graphbuilder_ops.jobs.orders import Order


class JobOperator(BaseOperator):
    """Runs jobs by spark-submit or over Spark Connect, as the type of `spark_conn_id` says, or else embedded.

    :param spark_conn_id: A connection of type `spark` or `spark_connect`.
    :param aws_conn_id: A connection of type `aws`, for S3.
    :param spark_conf: Settings for spark-submit, which puts them on its command line.
    :param use_form: Refuse a run whose conf has a key that is not among the DAG's params.
    """

    template_fields: Sequence[str] = ("spark_conn_id", "aws_conn_id", "spark_conf")
    operator_extra_links = (SnapshotsLink(),)
    ui_color = "#d8ecf3"
    always_retries = False

    def __init__(
        self,
        *,
        spark_conn_id: str | None = None,
        aws_conn_id: str | None = None,
        spark_conf: Mapping[str, str] | None = None,
        use_form: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spark_conn_id = spark_conn_id
        self.aws_conn_id = aws_conn_id
        self.spark_conf = spark_conf
        self.use_form = use_form
        self.account = Account()
        self._stop_job: Callable[[], None] | None = None

    def work(self, context: Context) -> str | list[str]:
        """Return URIs."""
        raise NotImplementedError

    @property
    def has_form(self) -> bool:
        """Whether the trigger form reaches this task's job."""
        return self.use_form and "set" in self.params

    def execute(self, context: Context) -> str | list[str]:
        self.account = Account()  # of this try alone
        try:
            with explained_failure(self.log, self.has_form, self.always_retries):
                if self.use_form:
                    require_known_conf(context)
                with environment(aws_variables(self.aws_conn_id)), self._stopped_by(_terminate):
                    return self.work(context)
        finally:
            send_counts(self.account.counts, self.dag_id, self.task_id)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        from graphbuilder_airflow.lineage import lineage_of

        with environment(aws_variables(self.aws_conn_id)):
            return lineage_of(self.account)

    def say(self, text: str) -> None:
        from graphbuilder_ops.cli.text import printable

        for line in text.splitlines():
            self.log.info("%s", printable(line))

    def on_kill(self) -> None:
        if self._stop_job:
            self._stop_job()

    def carry_out(self, order: "Order", root: Location, tuned: Mapping[str, str] | None = None) -> str:
        """`tuned` are settings for spark-submit, which `spark_conf` overrides."""
        engine = self.engine()
        if isinstance(engine, str):
            return order.carry_out(engine, self.say)
        return order.delegate(root, lambda uri: self._submit(engine, tuned or {}, uri), self.say)

    def engine(self) -> "str | SparkSubmit":
        if not self.spark_conn_id:
            return "embedded"
        connection = BaseHook.get_connection(self.spark_conn_id)  # the hooks would take a misspelt name for YARN
        if connection.conn_type == "spark_connect":
            from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook

            mask_secret(quote(connection.password or ""))
            return SparkConnectHook(self.spark_conn_id).get_connection_url()
        if connection.conn_type not in ("spark", "yarn", "k8s"):
            raise GraphBuilderError(
                f"The connection {self.spark_conn_id!r} is of type {connection.conn_type!r}. "
                "Give spark_conn_id one of type spark or spark_connect."
            )
        from graphbuilder_airflow.submit import SparkSubmit

        return SparkSubmit(connection, self.spark_conf or {}, f"graphbuilder-{self.dag_id}-{self.task_id}")

    def engine_kind(self) -> str | None:
        from graphbuilder_engine.choose import engine_kind

        engine = self.engine()
        return engine_kind(engine) if isinstance(engine, str) else engine.kind

    def _submit(self, spark: "SparkSubmit", tuned: Mapping[str, str], order_uri: str) -> None:
        with spark.environment():
            hook = spark.hook(tuned, order_uri)
            with self._stopped_by(hook.on_kill):
                try:
                    hook.submit(spark.driver)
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


def run_time(context: Context) -> datetime:
    return (context.get("logical_date") or context["dag_run"].run_after).astimezone(UTC)


def _terminate() -> None:
    """Airflow calls this from a signal handler and then lets the task go on, so only an exception stops the engine."""
    raise AirflowException("The task was stopped, and its job with it.")  # AirflowTaskTerminated would forbid a retry
