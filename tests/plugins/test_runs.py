"""Whole DAG runs, by `dag.test()`."""

import csv
import gzip
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import yaml
from graphbuilder_airflow import ExportOperator, MarkerSensor, graph_asset

from graphbuilder_engine.storage import Location
from graphbuilder_ops import build, open_graph
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.spec.model import STAGES
from tests.plugins.support import TRIANGLE, add_spec, error_of, events, load, small, states, xcoms
from tests.support import ROOT, counts, edges, write


def rows(folder, name):
    (file,) = folder.glob(f"{name}.csv*")
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as text:
        return list(csv.DictReader(text))


def test_the_example_spec_runs(dags, tmp_path):
    shutil.copytree(ROOT / "dags/specs/data", dags / "specs/data")
    add_spec(dags, yaml.safe_load((ROOT / "dags/specs/ferries.yaml").read_text()) | {"out": str(tmp_path)})
    assert load(dags)["ferries"].test().state == "success"
    assert counts(open_graph(tmp_path)) == (8, 16)


def test_movielens_builds_on_spark_into_s3_with_a_task_for_each_stage(dags, bucket, public_data, connection):
    folder = public_data / "tables/ml-latest-small"
    spec = yaml.safe_load((ROOT / "examples/movielens.yaml").read_text())
    add_spec(
        dags,
        spec
        | {
            "out": f"{bucket}/movielens",
            "defaults": {"folder": str(folder)},
            "airflow": {"spark_conn_id": "spark", "retries": 0},
        },
    )
    connection("spark", conn_type="spark", host="local[2]")

    run = load(dags)["movielens"].test()

    assert {stage: states(run)[stage] for stage in STAGES} == dict.fromkeys(STAGES, "success")
    graph = open_graph(f"{bucket}/movielens")
    movies, ratings, tags = (rows(folder, name) for name in ("movies", "ratings", "tags"))
    kinds = graph.manifest.vertex_types | graph.manifest.edge_types
    assert {name: kind.count for name, kind in kinds.items()} == {
        "Movie": len(movies),
        "User": len({row["userId"] for row in ratings + tags}),
        "Genre": len({genre for row in movies for genre in row["genres"].split("|")}),
        "Tag": len({row["tag"].strip().casefold() for row in tags}),
        "RATED": len(ratings),
        "TAGGED": len({(row["userId"], row["movieId"]) for row in tags}),
        "HAS_TAG": len({(row["movieId"], row["tag"].strip().casefold()) for row in tags}),
        "IN_GENRE": sum(len(row["genres"].split("|")) for row in movies),
    }
    assert verify(graph) == []


def test_a_database_source_takes_its_connection_from_airflow(dags, tmp_path):
    from airflow.models import Connection
    from airflow.utils.session import create_session

    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript("CREATE TABLE sold (a TEXT, b TEXT); INSERT INTO sold VALUES ('x', 'y'), ('y', 'z');")
    with create_session() as session:  # in Airflow's database, where the job could never find it by itself
        session.add(Connection("shop", "sqlite", host=str(tmp_path / "shop.db")))
    source = {"connection": "shop", "query": "SELECT a, b FROM sold"}
    add_spec(dags, {"name": "shop", "out": str(tmp_path / "graph"), "as": "edges", "sources": {"input": source}})

    assert load(dags)["shop"].test().state == "success"
    assert edges(open_graph(tmp_path / "graph")) == [("x", "y"), ("y", "z")]
    assert "GRAPHBUILDER_CONN_SHOP" not in os.environ


def test_only_a_new_snapshot_is_announced_and_its_other_dags_then_use_it(dags, tmp_path):
    root = tmp_path / "{{ 6 * 7 }}"
    add_spec(
        dags,
        small("news", root, export=[{"to": "json", "gzip": True}], refresh={"svd": {}}),
        {"e.csv": TRIANGLE},
    )

    first, unchanged = (load(dags)["news"].test() for _ in range(2))
    assert xcoms(first) == {
        ("build", "return_value"): f"{root}@1",
        ("build", "_link_SnapshotsLink"): "/graphbuilder/dags/news",
    }
    assert (unchanged.state, states(unchanged)) == ("success", {"build": "skipped"})
    load(dags)["news"].test(run_conf={"parts": 2, "set": ["transform.direction=undirected"]})
    assert events("news") == [{"snapshot": number, "uri": f"{root}@{number}"} for number in (1, 3)]
    manifest = open_graph(root).manifest
    assert (manifest.partition.parts, manifest.edge_types["EDGE"].directed) == (2, False)

    assert xcoms(load(dags)["news_export_json"].test())["export", "return_value"] == [f"{root}/exports/3/json"]
    assert list(root.glob("exports/3/json/**/*.gz"))
    refreshed = xcoms(load(dags)["news_refresh_svd"].test())["refresh", "return_value"]
    result = open_graph(root).require_result("svd")
    assert (refreshed, result.snapshot) == (result.uri, 3)
    assert open_graph(root).singular_values() == pytest.approx([2, 1, 1])


def test_an_export_takes_every_announced_snapshot_and_nothing_else_from_the_events(dags, tmp_path):
    add_spec(dags, small("many", tmp_path), {"e.csv": TRIANGLE})
    for parts in (1, 2, 3):
        build(dags / "specs/many.yaml", overrides={"partition.parts": parts})
    asset = graph_asset(dags / "specs/many.yaml")
    extras = [{"snapshot": 2, "uri": "/elsewhere@1"}, {"snapshot": 1}, {"snapshot": "1/../elsewhere"}, {}]
    context = {
        "triggering_asset_events": {
            asset: [SimpleNamespace(asset=SimpleNamespace(uri=asset.uri), extra=extra) for extra in extras]
        }
    }
    exported = ExportOperator(task_id="export", graph=str(tmp_path), to="json").work(context)
    assert exported == [f"{tmp_path}/exports/{number}/json" for number in (1, 2)]


def test_a_run_waits_for_the_marker_of_its_date_and_reads_that_day(dags, tmp_path):
    source = {"path": "{date}", "wait_for": "_SUCCESS"}
    days = {"2025-03-01/e.csv": "a,b\nold,x\n", "2025-03-02/e.csv": TRIANGLE, "2025-03-02/_SUCCESS": ""}
    add_spec(dags, small("daily", tmp_path, sources={"input": source}), days)
    day = datetime(2025, 3, 1, tzinfo=UTC)
    assert not MarkerSensor(task_id="wait", spec=dags / "specs/daily.yaml").poke({"logical_date": day})
    write(dags / "specs", {"2025-03-01/_SUCCESS": ""})

    assert states(load(dags)["daily"].test(logical_date=day)) == {"wait": "success", "build": "success"}
    assert (edges(open_graph(tmp_path)), open_graph(tmp_path).manifest.as_of) == ([("old", "x")], day)


def test_new_files_start_a_build_once_they_have_come_to_rest(dags, tmp_path):
    def watch():
        dag = load(dags)["eager_watch"]
        dag.tasks[0].mode, dag.tasks[0].poke_interval, dag.tasks[0].timeout = "poke", 0.05, 1
        return states(dag.test())["watch"]

    spec = small("eager", tmp_path, sources={"input": "in"}, schedule="@daily", airflow={"watch_minutes": 5})
    add_spec(dags, spec)
    assert watch() == "skipped"
    write(dags / "specs", {"in/1.csv": TRIANGLE})
    assert [watch(), watch()] == ["success", "skipped"]
    write(dags / "specs", {"in/2.csv": TRIANGLE})
    assert (watch(), len(events("eager_watch"))) == ("success", 2)
    found = load(dags)
    assert found["eager_watch"].tasks[0].outlets[0].name in repr(found["eager"].timetable.asset_condition)


def test_a_retry_reuses_the_finished_stages(dags, tmp_path, monkeypatch):
    from graphbuilder_ops.jobs.building import pipeline

    def fails_once(*_):
        monkeypatch.undo()
        raise OSError("the store is away")

    add_spec(dags, small("again", tmp_path, airflow={"retries": 1}), {"e.csv": TRIANGLE})
    monkeypatch.setattr(pipeline, "serialize", fails_once)
    dag = load(dags)["again"]
    dag.tasks[0].retry_delay *= 0
    (task,) = dag.test().get_task_instances()
    assert (task.state, task.try_number) == ("success", 2)
    reused = [name for name, report in open_graph(tmp_path).manifest.stages.items() if report.reused]
    assert reused == list(STAGES[:-1])


def test_s3_credentials_come_from_the_connection_and_go_nowhere(dags, bucket, aws_connection, monkeypatch, capfd):
    add_spec(dags, small("keys", f"{bucket}/g", airflow={"aws_conn_id": "store"}), {"e.csv": TRIANGLE})
    secret = aws_connection("store")
    run = load(dags)["keys"].test()
    assert (run.state, os.environ["AWS_SECRET_ACCESS_KEY"]) == ("success", "wrong")
    monkeypatch.undo()
    stored = [file.read() for file in Location(bucket).files()]
    assert counts(open_graph(f"{bucket}/g")) == (3, 3)
    assert secret not in repr([stored, xcoms(run), events("keys"), capfd.readouterr()])


@pytest.mark.parametrize(
    ("settings", "conf", "reason"),
    [
        ({"airflow": {"spark_conn_id": "misspelt"}}, {}, "`misspelt` isn't defined"),
        ({"airflow": {"aws_conn_id": "misspelt"}}, {}, "`misspelt` isn't defined"),
        ({"airflow": {"spark_conn_id": "web"}}, {}, "is of type 'http'"),
        ({"airflow": {"retries": 5}}, {"set": ["out=/tmp/other"]}, "'out' cannot be set when triggering"),
        ({"airflow": {"retries": 5}}, {"set": ["seed={{ 6 * 7 }}"]}, '"Other settings": seed'),
        ({"airflow": {"retries": 5}}, {"prts": 2}, "unknown key 'prts'. Did you mean 'parts'?"),
        ({"airflow": {"retries": 5}, "sources": {"input": "absent.csv"}}, {}, "A retry would fail in the same way"),
        ({"airflow": {"retries": 5}, "gates": {"min_edges": 4}}, {}, "It has 3 edges, and gates.min_edges asks for 4"),
        ({"airflow": {"spark_conn_id": "spark"}, "tabulate": {"function": "own.py:bad"}}, {}, "ZeroDivisionError"),
        (
            {"airflow": {"spark_conn_id": "spark", "spark_conf": {"spark.driver.memory": "lots"}}},
            {},
            "Error code is: 1",
        ),
    ],
)
def test_a_failure_fails_the_task_with_its_reason_and_publishes_nothing(
    dags, tmp_path, connection, settings, conf, reason
):
    """With retries, the task must fail for good at once."""
    connection("web", conn_type="http", host="127.0.0.1")
    connection("spark", conn_type="spark", host="local[1]")
    code = "def bad(rows): return 1 / 0"
    add_spec(dags, small(name := tmp_path.name, tmp_path, **settings), {"e.csv": TRIANGLE, "own.py": code})
    assert reason in error_of(load(dags)[name], run_conf=conf)
    assert not (tmp_path / "log").exists()
    assert events(name) == []


def test_the_operators_work_in_a_users_own_dag(dags, tmp_path):
    own = f"""
from airflow.sdk import DAG
from graphbuilder_airflow import ExportOperator, ExtractOperator, SerializeOperator

with DAG("own") as dag:
    spec = {{"as": "edges", "sources": {{"input": "{tmp_path}/{{{{ ds }}}}.csv"}}}}
    run = ExtractOperator(task_id="extract", spec=spec, out="{tmp_path}/g", overrides=["partition.parts=2"])
    snapshot = SerializeOperator(task_id="rest", frozen_run=run.output)
    ExportOperator(task_id="export", graph=snapshot.output, to="json", out="{tmp_path}/out")
"""
    write(dags, {"own.py": own})
    write(tmp_path, {"2025-03-01.csv": TRIANGLE})
    run = load(dags)["own"].test(logical_date=datetime(2025, 3, 1, tzinfo=UTC))
    assert xcoms(run)["export", "return_value"] == [f"{tmp_path}/out/1/json"]
    assert open_graph(tmp_path / "g").manifest.partition.parts == 2
