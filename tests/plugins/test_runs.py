"""Whole DAG runs, by `dag.test()`."""

import csv
import gzip
import os
import shutil
import sqlite3
from contextlib import closing

import yaml

from graphbuilder_ops import open_graph
from graphbuilder_ops.jobs.verify import verify
from graphbuilder_ops.spec.model import STAGES
from tests.plugins.support import add_spec, load, states
from tests.support import ROOT, counts, edges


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
