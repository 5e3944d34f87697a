"""What runs in Spark's Python workers, and the rows in which pieces and results travel."""

import base64
import gc
import itertools
import os
import pickle
import socket
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Drained, Emit, Piece, Reduce, read_ipc, write_ipc
from graphbuilder_engine.cuts import Cuts
from graphbuilder_engine.storage import writing_behind
from graphbuilder_engine.version import code_version

Batches = Iterator[pa.RecordBatch]
Items = Callable[[Batches], Iterator[tuple[int, Any]]]
"""From a task's input to its items, each with its number."""

ROW = pa.schema({"bucket": pa.int64(), "item": pa.int64(), "turn": pa.int64(), "data": pa.binary(), "task": pa.int32()})
RETURNED = -1  # the bucket of what emitters return
# The JVM copies each row about eight times. Small rows and batches stay in the processor's cache while it does.
_ROW_BYTES = 256 << 10
_BATCH_BYTES = 512 << 10
_FIRST_DESCRIPTORS = 32
_frozen_modules = 0


class Row(NamedTuple):
    """`data` is part of a piece, or a pickled result. The JVM never parses it."""

    bucket: int
    item: int
    turn: int
    data: Any
    task: int = 0


def as_task(function: Callable[[Batches], Iterator[Row]], marker: str) -> Callable[[Batches], Batches]:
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
        from graphbuilder_engine.spark_tasks import run_task

        yield from run_task(payload, marker, batches)

    return task


def run_task(payload: bytes, marker: str, batches: Batches) -> Batches:
    _freeze_modules()
    _answer_promptly()
    try:
        with writing_behind():
            yield from _batched(pickle.loads(payload)(iter(batches)))
    except Exception as error:
        raise RuntimeError(f"{marker}<{base64.b64encode(cloudpickle.dumps(error)).decode()}>") from error


def _freeze_modules() -> None:
    """Spark collects a worker's garbage after each task, which takes 60 ms with Numba and SciPy to look through."""
    global _frozen_modules
    if len(sys.modules) != _frozen_modules:
        _frozen_modules = len(sys.modules)
        gc.freeze()


def _answer_promptly() -> None:
    """Spark's socket to a worker waits to fill its packets, and the other end waits 40 ms to acknowledge one."""
    for descriptor in range(_FIRST_DESCRIPTORS) if sys.platform == "linux" else ():  # PySpark does not say which it is
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                # Given this type, Python leaves the mode alone. Else a default timeout would make Spark's reads fail.
                with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=os.dup(descriptor)) as link:
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # it holds only for a while


def listed_items(shares: Sequence[bytes], batches: Batches) -> Iterator[tuple[int, Any]]:
    """The input has the task's number."""
    return (item for batch in batches for task in batch.column(0).to_pylist() for item in pickle.loads(shares[task]))


def sent_items(batches: Batches) -> Iterator[tuple[int, Any]]:
    """The input has the task's share itself."""
    return (item for batch in batches for share in batch.column("data") for item in pickle.loads(share.as_buffer()))


def map_items(items: Items, function: Callable[[Any], Any], batches: Batches) -> Iterator[Row]:
    return (Row(0, index, 0, pickle.dumps(function(item))) for index, item in items(batches))


def send(items: Items, emit: Emit[Any, Any], keys: Sequence[int], batches: Batches) -> Iterator[Row]:
    for index, item in items(batches):
        pieces, turns = Drained(emit(item)), itertools.count()
        for piece in pieces:
            data, key = _serialized(piece), keys[piece.bucket % len(keys)]
            for start in range(0, len(data), _ROW_BYTES):
                yield Row(piece.bucket, index, next(turns), data[start : start + _ROW_BYTES], key)
        yield Row(RETURNED, index, 0, pickle.dumps(pieces.returned), keys[index % len(keys)])


def receive(reduce: Reduce[Any], batches: Batches) -> Iterator[Row]:
    for bucket, rows in itertools.groupby(_rows(batches), attrgetter("bucket")):
        if bucket == RETURNED:
            yield from rows
        else:
            yield Row(bucket, 0, 0, pickle.dumps(reduce(bucket, _pieces(rows))))


def tell_all(items: Items, function: Callable[[Any], Any], keys: Sequence[int], batches: Batches) -> Iterator[Row]:
    """Send this task's results to each task of the next stage."""
    indexes, results = zip(*((index, function(item)) for index, item in items(batches)), strict=True)
    data = pickle.dumps(results)
    return (Row(task, indexes[0], 0, data, key) for task, key in enumerate(keys))


def hear_all(function: Callable[[list[Any], int], Any], cuts: Cuts, batches: Batches) -> Iterator[Row]:
    """The first task also passes on to the driver what it has heard."""
    rows = sorted(_rows(batches), key=attrgetter("item"))
    task, results = rows[0].bucket, [result for row in rows for result in pickle.loads(row.data)]
    if not task:
        yield from (row._replace(bucket=RETURNED) for row in rows)
    for index in range(cuts[task], cuts[task + 1]):
        yield Row(0, index, 0, pickle.dumps(function(results, index)))


def _serialized(piece: Piece) -> memoryview:
    """Its length and its tag's length, the table as Arrow IPC, and the tag."""
    counter, tag = pa.MockOutputStream(), piece.tag.encode()
    write_ipc(counter, piece.table)
    data = pa.allocate_buffer(16 + counter.size() + len(tag))
    with pa.FixedSizeBufferWriter(data) as sink:
        sink.write(np.array([len(data), len(tag)], np.int64))
        write_ipc(sink, piece.table)
        sink.write(tag)
    return memoryview(data).cast("B")


def _pieces(rows: Iterator[Row]) -> Iterator[Piece]:
    for first in rows:
        size, tag_size = np.frombuffer(first.data, np.int64, 2).tolist()
        whole = pa.allocate_buffer(size)
        with pa.FixedSizeBufferWriter(whole) as sink:
            sink.write(first.data)
            while sink.tell() < size:
                sink.write(next(rows).data)
        yield Piece(first.bucket, read_ipc(whole[16 : size - tag_size]), whole[size - tag_size :].to_pybytes().decode())


def _batched(rows: Iterable[Row]) -> Batches:
    """A batch costs the JVM as much as 100 kB of data do, so small rows share one."""
    held, size = list[Row](), 0
    for row in itertools.chain(rows, [None]):
        if row:
            held.append(row)
            size += len(row.data)
        if held and (size >= _BATCH_BYTES or not row):
            buckets, items, turns, data, tasks = zip(*held, strict=True)
            offsets = np.cumsum([0, *map(len, data)], dtype=np.int32)
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(data))]
            binary = pa.Array.from_buffers(pa.binary(), len(held), buffers)
            yield pa.record_batch([buckets, items, turns, binary, tasks], schema=ROW)
            held, size = [], 0


def _rows(batches: Batches) -> Iterator[Row]:
    for batch in batches:
        numbers = (batch.column(name).to_pylist() for name in ("bucket", "item", "turn"))
        yield from map(Row, *numbers, (data.as_buffer() for data in batch.column("data")))
