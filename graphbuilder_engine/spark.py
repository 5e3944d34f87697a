"""The engine on Apache Spark, classic or Connect. Its jobs are DataFrames."""

import base64
import itertools
import math
import os
import pickle
import re
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

import cloudpickle
import pyarrow.parquet as pq

from graphbuilder_engine import spark_tasks
from graphbuilder_engine.base import Emit, Emitted, Engine, Item, Reduce, Result, stop_if_cancelled, until_failure
from graphbuilder_engine.cuts import even_cuts, spans
from graphbuilder_engine.errors import GraphBuilderError, TransientError, import_extra
from graphbuilder_engine.settings import DEFAULTS, EngineSettings
from graphbuilder_engine.spark_setup import (
    BATCH_ROWS,
    JOB_SETTINGS,
    cluster_cores,
    local_cores,
    local_settings,
    spark_kind,
    submitted_settings,
    task_keys,
)
from graphbuilder_engine.spark_tasks import Batches, Items, Row
from graphbuilder_engine.storage import Location, unique_name

_SET_UP_BY = {"PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS", "SPARK_CONF_DIR", "SPARK_REMOTE"}
_TASK_ITEMS = 4  # on a cluster, so that a slow or lost executor holds up little
_JOBS_AT_ONCE = 16
_LISTED_BYTES = 1 << 20  # of a job's items: above this, each task is sent only its own
_MEMORY_REMEDY = (
    "\nPython workers may have run out of memory. Set spark.executor.memoryOverhead to 2g for each of an executor's "
    "cores, or lower tasks.size."
)
_INSTALL_REMEDY = (
    "Install GraphBuilder with its `spark` extra on every worker, and name that Python in spark.pyspark.python."
)

Step = Callable[[Any, Callable[[Batches], Iterator[Row]]], Any]
"""Runs a function on each partition of a DataFrame."""

# By session and setting: the user's value, and then one for each job that is running. Threads may share a session.
_overrides: dict[tuple[int, str], list[str | None]] = {}
_overrides_lock = threading.Lock()


class SparkEngine(Engine):
    """Runs on the given session, on the Spark Connect server at `remote`, or as the environment sets Spark up."""

    def __init__(self, session: Any = None, remote: str | None = None, settings: EngineSettings = DEFAULTS) -> None:
        super().__init__()
        self._sessions = import_extra("pyspark.sql", "spark").SparkSession
        self._given = session or (None if remote else self._sessions.getActiveSession())
        self._remote, self._started, self._refused = remote, None, set[tuple[str, str]]()
        self._settings, self._is_own = settings, not (self._given or remote or _SET_UP_BY & os.environ.keys())
        self.kind = "Spark Connect" if remote else spark_kind(self._is_own)

    @property
    def session(self) -> Any:
        """Spark starts with the first job, so a mistake in the spec or a reused stage never waits for it."""
        if self._given is None and self._started is None:
            builder = self._sessions.builder
            if self._remote:
                self._started = builder.remote(self._remote).create()
            elif self._is_own:
                settings = {**local_settings(self._settings.threads), **self._settings.spark}
                self._started = builder.appName("graphbuilder").config(map=settings).getOrCreate()
            else:
                self._started = builder.config(map=submitted_settings(self._settings.spark)).getOrCreate()
        return self._given or self._started

    @property
    def slots(self) -> int:
        return self._local_cores() or cluster_cores(self.session, partial(self._conf, "get"))

    def close(self) -> None:
        if self._started and self._remote:
            self._started.interruptAll()  # a server would go on with the job of a client that has left
        if self._started:
            self._started.stop()

    def map(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        if not items:
            return []
        with self._job() as step:
            frame, own = self._dealt(items)
            rows = step(frame, partial(spark_tasks.map_items, own, function)).collect()
        return [pickle.loads(row.data) for row in sorted(rows, key=itemgetter("item"))]

    def shuffle(
        self, items: Sequence[Item], emit: Emit[Item, Emitted], reduce: Reduce[Result], buckets: int
    ) -> tuple[list[Emitted], list[Result]]:
        if not items:
            return [], []
        with self._job() as step:
            (frame, own), keys = self._dealt(items), task_keys(self._task_count(buckets))
            routed = step(frame, partial(spark_tasks.send, own, emit, keys)).repartition(len(keys), "task")
            ordered = routed.sortWithinPartitions("bucket", "item", "turn")
            rows = step(ordered, partial(spark_tasks.receive, reduce)).collect()
        results = [pickle.loads(row.data) for row in sorted(rows, key=itemgetter("bucket", "item"))]
        return results[: len(items)], results[len(items) :]

    def map_then(
        self,
        items: Sequence[Item],
        first: Callable[[Item], Emitted],
        count: int,
        second: Callable[[list[Emitted], int], Result],
    ) -> tuple[list[Emitted], list[Result]]:
        if not (items and count):
            return super().map_then(items, first, count, second)
        with self._job() as step:
            frame, own = self._dealt(items)
            cuts = even_cuts(count, self._task_count(count))
            keys = task_keys(len(cuts) - 1)
            told = step(frame, partial(spark_tasks.tell_all, own, first, keys)).repartition(len(keys), "task")
            rows = step(told, partial(spark_tasks.hear_all, second, cuts)).collect()
        results = [pickle.loads(row.data) for row in sorted(rows, key=itemgetter("bucket", "item"))]
        return [result for share in results[:-count] for result in share], results[-count:]

    def side_by_side(self, items: Sequence[Item], drive: Callable[[Item], Result]) -> list[Result]:
        return until_failure(items, drive, _JOBS_AT_ONCE)

    def save_table(self, table: Any, folder: Location) -> None:
        def save(batches: Batches) -> Iterator[Row]:
            if (first := next(batches, None)) is not None:
                name = f"{unique_name()}.parquet"
                with (folder / name).create() as file, pq.ParquetWriter(file, first.schema) as writer:
                    for batch in itertools.chain([first], batches):
                        writer.write_batch(batch)
                yield Row(0, 0, 0, name.encode())

        from pyspark.sql.pandas.types import to_arrow_schema

        with self._job({BATCH_ROWS: str(1 << 16)}) as step:
            frame = self.session.table(table) if isinstance(table, str) else table
            names = [row.data.decode() for row in step(frame, save).collect()]
        for file in folder.files():
            if file.name not in names:  # a retried task's
                file.delete()
        if not names:
            with (folder / "empty.parquet").create() as sink:
                pq.write_table(to_arrow_schema(frame.schema).empty_table(), sink)

    def _local_cores(self) -> int | None:
        return local_cores(self._conf("get", "spark.master") or "")

    def _conf(self, verb: str, name: str, value: str | None = None) -> str | None:
        """Get, set or unset a setting. Serverless Spark refuses that for most settings, and is asked only once."""
        from pyspark.errors import PySparkException

        try:
            if (verb, name) not in self._refused:
                return getattr(self.session.conf, verb)(name, *[value] * (verb != "unset"))
        except PySparkException as error:
            if "CONFIG" not in str(error):
                raise
            if verb == "set" and name in self._settings.spark:
                raise GraphBuilderError(f"This Spark refuses {name}. Remove it from tasks.spark.") from error
            self._refused.add((verb, name))
        return None

    @contextmanager
    def _overridden(self, name: str, value: str) -> Iterator[None]:
        """The user's value comes back when the last job that needs another has ended."""
        key = id(self.session), name
        with _overrides_lock:
            values = _overrides.get(key) or [self._conf("get", name)]
            if values[-1] != value:
                self._conf("set", name, value)
            _overrides[key] = [*values, value]
        try:
            yield
        finally:
            with _overrides_lock:
                current = (values := _overrides.pop(key))[-1]
                del values[values.index(value, 1)]
                if values[1:]:
                    _overrides[key] = values
                if values[-1] != current:
                    self._conf("unset" if values[-1] is None else "set", name, values[-1])

    def _task_count(self, items: int) -> int:
        """A task costs Spark as much as a small block does, so items share tasks, in whole waves over the cores."""
        slots = self.slots
        waves = 1 if self._local_cores() else math.ceil(items / (_TASK_ITEMS * slots))
        return min(items, slots * (self._settings.tasks_per_core or waves))

    def _dealt(self, items: Sequence[Item]) -> tuple[Any, Items]:
        """A DataFrame with a partition for each task, and how a task gets its items from that."""
        cuts = even_cuts(len(items), self._task_count(len(items)))
        shares = [cloudpickle.dumps(list(enumerate(items[start:stop], start))) for start, stop in spans(cuts)]
        if len(shares) == 1 or sum(map(len, shares)) <= _LISTED_BYTES:
            numbers = self.session.range(len(shares), numPartitions=len(shares))
            return numbers, partial(spark_tasks.listed_items, shares)
        rows = list(zip(task_keys(len(shares)), shares, strict=True))
        frame = self.session.createDataFrame(rows, "task int, data binary")
        return frame.repartition(len(shares), "task"), spark_tasks.sent_items

    @contextmanager
    def _job(self, settings: dict[str, str] | None = None) -> Iterator[Step]:
        """Set the session up for one job."""
        from pyspark.sql.pandas.types import from_arrow_schema

        stop_if_cancelled()
        marker = secrets.token_hex(16)  # so that no text in the data can pose as an error
        schema = from_arrow_schema(spark_tasks.ROW)
        settings = settings or {key: self._settings.spark.get(key, value) for key, value in JOB_SETTINGS.items()}
        with ExitStack() as overrides:
            for name, value in settings.items():
                overrides.enter_context(self._overridden(name, value))
            self.on_progress(0, 0)
            with _explained(marker):
                yield lambda frame, function: frame.mapInArrow(spark_tasks.as_task(function, marker), schema)


@contextmanager
def _explained(marker: str) -> Iterator[None]:
    """Raise a task's error as the task raised it, and Spark's own without its stack trace."""
    from pyspark.errors import AnalysisException, PySparkException

    try:
        yield
    except Exception as failure:
        if raised := re.search(rf"{marker}<([\w+/=]+)>", str(failure)):
            raise pickle.loads(base64.b64decode(raised[1])) from None
        if isinstance(failure, PySparkException) or type(failure).__name__ == "Py4JJavaError":
            reason = re.split(r"\n\s+at |\nJVM stacktrace", str(failure))[0]
            if missing := re.search(r"ModuleNotFoundError: (No module named \S+)", reason):
                raise GraphBuilderError(f"A Spark worker says: {missing[1]}. {_INSTALL_REMEDY}") from failure
            remedy = _MEMORY_REMEDY * bool(re.search("memory limits|OOMKilled|worker exited unexpectedly", reason))
            # Spark refuses a query, such as one on a table that does not exist, the same way each time.
            error = GraphBuilderError if isinstance(failure, AnalysisException) else TransientError
            raise error(f"The Spark job failed: {reason[:2000]}{remedy}") from failure
        raise
