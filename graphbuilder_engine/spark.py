"""The engine on Apache Spark, classic or Connect. It uses DataFrames only: no RDD and no SparkContext."""

import base64
import itertools
import os
import pickle
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import cloudpickle
import pyarrow as pa
import pyarrow.parquet as pq

from graphbuilder_engine.base import Drained, Emit, Emitted, Engine, Item, Piece, Reduce, Result, read_ipc, write_ipc
from graphbuilder_engine.errors import GraphBuilderError, TransientError, import_extra
from graphbuilder_engine.settings import DEFAULTS, EngineSettings
from graphbuilder_engine.spark_setup import (
    BATCH_ROWS,
    DEFAULT_BATCH_ROWS,
    local_cores,
    local_settings,
    spark_kind,
    task_keys,
)
from graphbuilder_engine.storage import Location, unique_name
from graphbuilder_engine.version import code_version

# Every job moves rows of this shape. `data` is a piece as Arrow IPC, or a pickled result: the JVM never parses it.
_ROW = pa.schema(
    {
        "bucket": pa.int64(),
        "item": pa.int64(),
        "turn": pa.int64(),
        "tag": pa.string(),
        "data": pa.binary(),
        "task": pa.int32(),
    }
)
_ROW_DDL = "bucket long, item long, turn long, tag string, data binary, task int"
_RETURNED = -1  # the bucket of what emitters return
_ROW_BYTES = 8 << 20
_SET_UP_BY = {"PYSPARK_GATEWAY_PORT", "PYSPARK_SUBMIT_ARGS", "SPARK_CONF_DIR", "SPARK_REMOTE"}
_SPARKS_BATCH_ROWS = "10000"
_CLUSTER_SLOTS = 32  # a guess, as a Connect client cannot count a cluster's cores

Batches = Iterator[pa.RecordBatch]


class SparkEngine(Engine):
    """Runs on the given session, on the Spark Connect server at `remote`, or as the environment sets Spark up."""

    def __init__(self, session: Any = None, remote: str | None = None, settings: EngineSettings = DEFAULTS) -> None:
        super().__init__()
        self._sessions = import_extra("pyspark.sql", "spark").SparkSession
        self._given = session or (None if remote else self._sessions.getActiveSession())
        self._remote, self._started, self._refused = remote, None, set[tuple[str, bool]]()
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
                self._started = builder.config(map=dict(self._settings.spark)).getOrCreate()
        return self._given or self._started

    @property
    def slots(self) -> int:
        return self._local_cores() or int(self._conf("spark.default.parallelism") or _CLUSTER_SLOTS)

    def close(self) -> None:
        if self._started and self._remote:
            self._started.interruptAll()  # a server would go on with the job of a client that has left
        if self._started:
            self._started.stop()

    def map(self, items: Sequence[Item], function: Callable[[Item], Result]) -> list[Result]:
        def run(batches: Batches) -> Batches:
            for index in _indexes(batches):
                yield _row(0, index, 0, "", pickle.dumps(function(items[index])))

        if not items:
            return []
        with self._job() as task:
            rows = self._numbers(len(items)).mapInArrow(task(run), _ROW_DDL).collect()
        return [pickle.loads(row.data) for row in sorted(rows, key=itemgetter("item"))]

    def shuffle(
        self, items: Sequence[Item], emit: Emit[Item, Emitted], reduce: Reduce[Result], buckets: int
    ) -> tuple[list[Emitted], list[Result]]:
        def send(batches: Batches) -> Batches:
            for index in _indexes(batches):
                pieces, turns = Drained(emit(items[index])), itertools.count()
                for piece in pieces:
                    for data in _serialized(piece.table):
                        yield _row(piece.bucket, index, next(turns), piece.tag, data, keys[piece.bucket % len(keys)])
                yield _row(_RETURNED, index, 0, "", pickle.dumps(pieces.returned), keys[-1])

        def receive(batches: Batches) -> Batches:
            for bucket, rows in itertools.groupby(_rows(batches), itemgetter(0)):
                if bucket == _RETURNED:
                    yield from (_row(bucket, item, 0, "", data) for _, item, _, data in rows)
                else:
                    pieces = (Piece(bucket, read_ipc(data), tag) for _, _, tag, data in rows)
                    yield _row(bucket, 0, 0, "", pickle.dumps(reduce(bucket, pieces)))

        if not items:
            return [], []
        with self._job() as task:
            keys = task_keys(self._task_count(buckets))
            sent = self._numbers(len(items)).mapInArrow(task(send), _ROW_DDL)
            routed = sent.repartition(len(keys), "task")
            ordered = routed.sortWithinPartitions("bucket", "item", "turn")
            rows = ordered.mapInArrow(task(receive), _ROW_DDL).collect()
        results = [pickle.loads(row.data) for row in sorted(rows, key=itemgetter("bucket", "item"))]
        return results[: len(items)], results[len(items) :]

    def save_table(self, table: Any, folder: Location) -> None:
        def save(batches: Batches) -> Batches:
            if (first := next(batches, None)) is not None:
                name = f"{unique_name()}.parquet"
                with (folder / name).create() as file, pq.ParquetWriter(file, first.schema) as writer:
                    for batch in itertools.chain([first], batches):
                        writer.write_batch(batch)
                yield _row(0, 0, 0, name, b"")

        from pyspark.sql.pandas.types import to_arrow_schema

        with self._job(batch_rows=1 << 16) as task:
            frame = self.session.table(table) if isinstance(table, str) else table
            names = [row.tag for row in frame.mapInArrow(task(save), _ROW_DDL).collect()]
        for file in folder.files():
            if file.name not in names:  # a retried task's
                file.delete()
        if not names:
            with (folder / "empty.parquet").create() as sink:
                pq.write_table(to_arrow_schema(frame.schema).empty_table(), sink)

    def _local_cores(self) -> int | None:
        return local_cores(self._conf("spark.master") or "")

    def _conf(self, name: str, value: str | None = None) -> str | None:
        """Read a setting, or set it. Serverless Spark refuses both for most settings, and is asked only once."""
        from pyspark.errors import PySparkException

        conf = self.session.conf
        try:
            if (name, value is None) not in self._refused:
                return conf.get(name, None) if value is None else conf.set(name, value)
        except PySparkException as error:
            if "CONFIG" not in str(error):
                raise
            if value and name in self._settings.spark:
                raise GraphBuilderError(f"This Spark refuses {name}. Remove it from tasks.spark.") from error
            self._refused.add((name, value is None))
        return None

    def _task_count(self, items: int) -> int:
        """A task costs Spark a tenth of a second, so on a local Spark one task for each core shares the items."""
        if per_core := self._settings.tasks_per_core:
            return min(items, per_core * self.slots)
        return min(items, self._local_cores() or items)

    def _numbers(self, count: int) -> Any:
        return self.session.range(count, numPartitions=self._task_count(count))

    @contextmanager
    def _job(self, batch_rows: int | None = None) -> Iterator[Callable[[Callable[[Batches], Batches]], Any]]:
        """Yield a wrapper for the job's functions, and raise a task's error as the task raised it."""
        from pyspark.errors import PySparkException

        marker = secrets.token_hex(16)  # so that no text in the data can pose as an error
        users_batch_rows = self._conf(BATCH_ROWS)
        self._conf(BATCH_ROWS, str(batch_rows or self._settings.spark.get(BATCH_ROWS, DEFAULT_BATCH_ROWS)))
        self.on_progress(0, 0)
        try:
            yield lambda function: _as_task(function, marker)
        except Exception as failure:
            if raised := re.search(rf"{marker}<([\w+/=]+)>", str(failure)):
                raise pickle.loads(base64.b64decode(raised[1])) from None
            if isinstance(failure, PySparkException) or type(failure).__name__ == "Py4JJavaError":
                reason = re.split(r"\n\s+at |\nJVM stacktrace", str(failure))[0]
                raise TransientError(f"The Spark job failed: {reason[:2000]}") from failure
            raise
        finally:
            self._conf(BATCH_ROWS, users_batch_rows or _SPARKS_BATCH_ROWS)


def _as_task(function: Callable[[Batches], Batches], marker: str) -> Callable[[Batches], Batches]:
    """Wrap a function so that it checks the worker's version before anything of ours is unpickled."""
    payload, version = cloudpickle.dumps(function), code_version()

    def task(batches: Batches) -> Batches:
        try:
            from graphbuilder_engine.version import code_version

            found = code_version()
        except ImportError:
            found = "none"
        if found != version:
            raise RuntimeError(f"The driver has GraphBuilder {version}, a worker has {found}. Install the same on all.")
        from graphbuilder_engine.storage import writing_behind

        try:
            with writing_behind():
                yield from pickle.loads(payload)(iter(batches))
        except Exception as error:
            raise RuntimeError(f"{marker}<{base64.b64encode(cloudpickle.dumps(error)).decode()}>") from error

    return task


def _indexes(batches: Batches) -> Iterator[int]:
    return (index for batch in batches for index in batch.column(0).to_pylist())


def _serialized(table: pa.Table) -> Iterator[pa.Buffer]:
    step = max(1, len(table) * _ROW_BYTES // max(table.nbytes, 1))
    for start in range(0, max(len(table), 1), step):
        sink = pa.BufferOutputStream()
        write_ipc(sink, table.slice(start, step))
        yield sink.getvalue()


def _row(bucket: int, item: int, turn: int, tag: str, data: bytes | pa.Buffer, task: int = 0) -> pa.RecordBatch:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    binary = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])
    return pa.record_batch([[bucket], [item], [turn], [tag], binary, [task]], schema=_ROW)


def _rows(batches: Batches) -> Iterator[tuple[int, int, str, pa.Buffer]]:
    for batch in batches:
        for bucket, item, _, tag, data, _ in zip(*batch.columns, strict=True):
            buffer = data.as_buffer()
            aligned = buffer if buffer.address % 8 == 0 else pa.py_buffer(buffer.to_pybytes())
            yield bucket.as_py(), item.as_py(), tag.as_py(), aligned
