"""The tuning DAG, and profiles in Airflow's builds."""

import json
from pathlib import Path

from graphbuilder_airflow import BuildOperator

from graphbuilder_engine.choose import engine_kind
from graphbuilder_ops import open_graph
from tests.plugins.support import TRIANGLE, add_spec, load, small, xcoms


def test_a_spec_can_have_a_dag_that_tunes_it_and_its_builds_use_the_profile(dags, tmp_path):
    entry = {"settings": {"tasks.size": "8m"}, "seconds": 1, "default_seconds": 2, "tuned": "2025-03-31"}
    files = {"e.csv": TRIANGLE, "tuned.profile": json.dumps({engine_kind("embedded"): entry})}
    airflow = {"tune": {"trials": 20, "schedule": "@monthly"}}
    add_spec(dags, small("tuned", tmp_path, airflow=airflow, partition={"method": "grid"}), files)
    assert load(dags)["tuned_tune"].schedule == "@monthly"

    _, plot = xcoms(load(dags)["tuned_tune"].test(run_conf={"trials": 1}))["tune", "return_value"]
    assert len(json.loads(Path(plot).with_suffix(".journal").read_text())["trials"]) == 1
    assert not list(tmp_path.iterdir())

    found = load(dags)
    assert set(found) == {"tuned", "tuned_tune"}
    assert found["tuned"].test().state == "success"
    assert open_graph(tmp_path).manifest.spec["tasks"] == {"size": 8 << 20}


def test_spark_conf_beats_tuned_settings_which_beat_ours(connection):
    connection("spark", conn_type="spark", host="local[2]")
    conf = {"spark.shuffle.compress": "false"}
    spark = BuildOperator(task_id="build", spec="spec.yaml", spark_conn_id="spark", spark_conf=conf).engine()
    words = spark.command({"spark.shuffle.compress": "true", "spark.driver.memory": "4g"}, "order")
    assert {"spark.shuffle.compress=false", "spark.driver.memory=4g"} <= set(words)
    assert words[-2:] == [spark.driver, "order"]
