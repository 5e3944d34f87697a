import os
import socket
import threading
import time
from types import SimpleNamespace

import pyarrow as pa
import pytest

from graphbuilder_engine import spark_tasks
from graphbuilder_engine.base import Piece, stop_if_cancelled
from graphbuilder_engine.embedded import EmbeddedEngine
from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_engine.settings import EngineSettings
from graphbuilder_engine.spark import SparkEngine
from graphbuilder_engine.spark_setup import BATCH_ROWS, JOB_SETTINGS, task_keys
from graphbuilder_engine.storage import Location, resolve
from tests.support import fails


def shuffled(engine):
    def emit(item):
        for turn in range(3):
            yield Piece(turn % 2 * 5, pa.table({"value": [item * 10 + turn]}), f"tag {turn}")
        return -item

    def reduce(bucket, pieces):
        return bucket, [(piece.tag, piece.table["value"][0].as_py()) for piece in pieces]

    return engine.shuffle(range(4), emit, reduce, 6)


EXPECTED = (
    [0, -1, -2, -3],
    [
        (0, [(f"tag {turn}", item * 10 + turn) for item in range(4) for turn in (0, 2)]),
        (5, [("tag 1", item * 10 + 1) for item in range(4)]),
    ],
)


def test_map_keeps_the_order_of_items(engine):
    assert engine.map(list(range(9)), lambda item: item * item) == [item * item for item in range(9)]
    assert engine.map([], abs) == []


def test_a_bucket_gets_its_pieces_in_a_fixed_order(engine):
    assert shuffled(engine) == EXPECTED


def test_a_shuffle_that_spills_gives_the_same():
    assert shuffled(EmbeddedEngine(shuffle_memory=20)) == EXPECTED


def test_a_big_piece_arrives_whole(engine):
    def emit(_):
        yield Piece(0, pa.table({"value": pa.arange(0, 3_000_000)}))

    def reduce(_, pieces):
        return pa.concat_tables(piece.table for piece in pieces)["value"].equals(
            pa.chunked_array([pa.arange(0, 3_000_000)])
        )

    assert engine.shuffle([0], emit, reduce, 1)[1] == [True]


def test_a_task_s_error_arrives_as_it_was_raised(engine):
    def task(item):
        raise GraphBuilderError(f"line {item}: <bad>\n'é'")

    with pytest.raises(GraphBuilderError) as raised:
        engine.map([7], task)
    assert str(raised.value) == "line 7: <bad>\n'é'"


def test_the_first_error_stops_the_other_tasks():
    running, started = threading.Event(), []

    def task(item):
        started.append(item)
        if item == 0:
            running.wait()
            raise ValueError
        running.set()
        while True:
            stop_if_cancelled()
            time.sleep(0.01)

    with pytest.raises(ValueError):
        EmbeddedEngine(threads=2).map(range(100), task)
    assert len(started) <= 3


def test_jobs_side_by_side_end_when_one_fails(engine):
    def drive(item):
        if item == 0:
            raise GraphBuilderError("no luck")
        for _ in range(100):
            ran.extend(engine.map([item], abs))

    ran = []
    assert engine.side_by_side([-1, -2], lambda item: engine.map([item], abs)) == [[1], [2]]
    with fails("no luck"):
        engine.side_by_side([0, 1], drive)
    assert len(ran) < 100


def test_a_worker_with_other_code_is_refused(spark_engine, monkeypatch):
    monkeypatch.setattr("graphbuilder_engine.spark_tasks.code_version", lambda: "0.0.0+other")
    with fails("0.0.0+other", "Install the same"):
        spark_engine.map([1], abs)


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_a_file_is_created_only_once(store, tmp_path, request):
    file = Location(request.getfixturevalue("bucket") if store == "s3" else str(tmp_path)) / "log" / "1"
    assert [file.create_once(b"first"), file.create_once(b"second")] == [True, False]
    assert (file.read(), file.parent.files()) == (b"first", [file])


def test_a_uri_with_credentials_is_refused_without_repeating_them():
    with fails("must not hold credentials") as raised:
        resolve("s3://key:hunter2@bucket/graph")
    assert "hunter2" not in str(raised.value)


def test_spark_gives_each_task_as_many_buckets(spark_engine):
    for tasks in (1, 2, 7, 500):
        hashed = ", ".join(f"pmod(hash({key}), {tasks})" for key in task_keys(tasks))
        assert spark_engine.session.sql(f"SELECT array({hashed})").first()[0] == list(range(tasks))

    def emit(_):
        yield from (Piece(bucket, pa.table({"value": [1]})) for bucket in range(6))

    def task_number(bucket, pieces):
        from pyspark import TaskContext

        return TaskContext.get().partitionId()

    engine = SparkEngine(spark_engine.session, settings=EngineSettings(tasks_per_core=3))
    assert engine.shuffle([0], emit, task_number, 6)[1] == [bucket % (3 * engine.slots) for bucket in range(6)]


def test_the_second_of_two_maps_gets_all_results_of_the_first(engine):
    firsts, seconds = engine.map_then(range(5), lambda item: -item, 3, lambda found, index: (index, found))
    assert (firsts, seconds) == ([0, -1, -2, -3, -4], [(index, firsts) for index in range(3)])


def test_large_items_reach_their_tasks_in_order(spark_engine):
    assert spark_engine.map([bytes(400_000 + item) for item in range(3)], len) == [400_000, 400_001, 400_002]


def test_jobs_that_share_a_session_keep_their_settings_until_the_last_has_ended():
    now = {BATCH_ROWS: "500"}
    session = SimpleNamespace(conf=SimpleNamespace(get=now.get, set=now.__setitem__, unset=now.pop))
    first, second, saving = (SparkEngine(session)._job(own) for own in (None, None, {BATCH_ROWS: "9"}))
    for job in (first, second, saving):
        job.__enter__()
    first.__exit__(None, None, None)
    assert now == JOB_SETTINGS | {BATCH_ROWS: "9"}
    saving.__exit__(None, None, None)
    assert now == JOB_SETTINGS
    second.__exit__(None, None, None)
    assert now == {BATCH_ROWS: "500"}


def test_a_default_timeout_that_a_task_has_set_leaves_the_worker_s_socket_blocking(monkeypatch):
    one, other = socket.socketpair()
    monkeypatch.setattr(spark_tasks, "_FIRST_DESCRIPTORS", one.fileno() + 1)
    with one, other:
        socket.setdefaulttimeout(30)
        try:
            spark_tasks._answer_promptly()
        finally:
            socket.setdefaulttimeout(None)
        assert os.get_blocking(one.fileno())
