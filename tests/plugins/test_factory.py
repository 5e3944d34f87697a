"""Which DAGs a folder of specs gives."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import version

import pytest
from graphbuilder_airflow import graph_asset, spec_dags

from graphbuilder_ops import build
from graphbuilder_ops.spec.model import STAGES
from tests.plugins.support import TRIANGLE, add_spec, error_of, load, small
from tests.support import ROOT, write

BODY = "out: elsewhere\nas: edges\nsources: {input: e.csv}\n"


def test_a_spec_gives_a_dag_for_its_build_each_export_and_each_refresh_job(dags):
    exports = ["json", {"to": "json", "out": "copy", "schedule": "0 6 * * 1"}]
    airflow = {"tasks": "stages", "start": "2025-03-01", "catchup": True}
    jobs = {"export": exports, "refresh": {"svd": {"rank": 2}}, "load": {"connection": "prod"}}
    jobs["retain"] = {"keep": 7}
    add_spec(dags, small("shop", "s3://graphs/shop", schedule="@daily", airflow=airflow, **jobs))
    add_spec(dags, small("slow", "s3://graphs/slow", refresh={"svd": {"rank": 2, "schedule": "@weekly"}}))
    found = load(dags)

    build = found["shop"]
    (asset,) = build.get_task("serialize").outlets
    assert (asset.name, asset.uri) == ("s3://graphs/shop", "s3://graphs/shop")
    assert {name: dag.schedule for name, dag in found.items()} == {
        "shop": "@daily",
        "shop_export_json": [asset],
        "shop_export_json_2": "0 6 * * 1",
        "shop_refresh_svd": [asset],
        "shop_load": [asset],
        "shop_retain": [asset],
        "slow": None,
        "slow_refresh_svd": "@weekly",
    }
    assert tuple(task.task_id for task in build.topological_sort()) == STAGES
    assert (build.start_date, build.catchup) == (datetime(2025, 3, 1, tzinfo=UTC), True)
    assert not found["shop_export_json_2"].catchup
    assert all(build.params.get_param(name).description for name in build.params)


def test_a_spec_overrides_the_deployments_defaults(dags):
    add_spec(dags, small("one", "one", airflow={"spark_conn_id": "own", "spark_conf": {"b": "2"}}))
    defaults = {"spark_conn_id": "shared", "aws_conn_id": "s3", "owner": "data", "spark_conf": {"a": "1"}}
    (task,) = spec_dags(dags / "specs", defaults)["one"].tasks
    task.render_template_fields({})
    assert (task.spark_conn_id, task.aws_conn_id, task.owner) == ("own", "s3", "data")
    assert task.spark_conf == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("text", "name", "schedule", "problem"),
    [
        (f"name: mine\nschedule: '@hourly'\n{BODY}partition: {{prts: 2}}", "mine", "@hourly", "Did you mean 'parts'?"),
        ("name: mine\nschedule: '@hourly'\nsources: [", "mine", "@hourly", "not valid YAML"),
        (f"schedule: dayly\n{BODY}", "z_file", "@daily", "line 1: schedule: 'dayly' is not a schedule"),
        (f"{BODY}export: [{{to: json, schedule: '61 * * * *'}}]", "z_file", None, "is not a schedule"),
        (f"{BODY}export: [jsno]", "z_file", None, "Did you mean 'json'?"),
        (f"{BODY}airflow: {{catchup: true}}", "z_file", None, "catching up needs a first date"),
        (f"name: a..b\n{BODY}", "z_file", None, "Airflow takes no DAG called 'a..b'"),
        (f"name: good\n{BODY}", "z_file", None, "the DAG good belongs to good.yaml"),
        (BODY.replace("elsewhere", "taken"), "z_file", None, "taken belongs to good.yaml"),
        (BODY.replace("out: elsewhere", ""), "z_file", None, "the graph has nowhere to go"),
        (b"\xff\xfe\x00\xd8", "z_file", None, "Save the spec as UTF-8"),
        ("", "z_file", None, "is not a spec"),
    ],
)
def test_a_broken_spec_becomes_a_dag_of_its_name_and_harms_no_other(dags, text, name, schedule, problem):
    add_spec(dags, small("good", "taken"), {"z file.yml": text})
    found = load(dags)
    assert {dag_id: dag.task_ids for dag_id, dag in found.items()} == {"good": ["build"], name: ["broken_spec"]}
    assert found[name].schedule == schedule
    assert problem in found[name].tasks[0].problem


def test_a_broken_specs_task_fails_with_the_error_as_plain_text(dags):
    write(dags / "specs", {"bad.yaml": f"{BODY}'{{{{ 6 * 7 }}}}': 1"})
    assert "bad.yaml, line 4: {{ 6 * 7 }}: there is no setting" in error_of(load(dags)["bad"])


def test_the_two_packages_that_write_the_pyspark_folder_are_of_one_version():
    assert version("pyspark") == version("pyspark-client")


def test_parsing_imports_no_engine():
    code = "import runpy, sys; print(*runpy.run_path(sys.argv[1]), *sys.modules)"
    command = [sys.executable, "-c", code, ROOT / "dags/graphbuilder_dags.py"]
    names = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert {"ferries", "ferries_export_json"} <= names
    engines = {f"graphbuilder_engine.{name}" for name in ("base", "embedded", "spark", "kernel")}
    assert not names & {*engines, "pyspark", "numba", "duckdb", "scipy", "boto3", "graphbuilder_airflow.page"}


def tasks_of(folder):
    return {dag_id: dag.task_ids[0] for dag_id, dag in spec_dags(folder).items()}


def test_a_renamed_spec_keeps_its_asset(tmp_path):
    old, new = (graph_asset(small(name, tmp_path)) for name in ("old", "new"))
    assert (old.name, old.uri) == (new.name, new.uri)


def test_the_new_spec_that_takes_anothers_graph_name_or_export_is_the_broken_one(dags, tmp_path):
    export = [{"to": "json", "out": str(tmp_path / "files")}]
    add_spec(dags, shop := small("shop", tmp_path / "shop", export=export), {"e.csv": TRIANGLE})
    add_spec(dags, small("a_copy", tmp_path / "shop"))
    add_spec(dags, small("a_rival", tmp_path / "rival"))
    for name in ("shop", "a_rival"):
        build(dags / f"specs/{name}.yaml")
    add_spec(dags, small("a_rival", tmp_path / "rival", export=export), {"shop copy.yaml": json.dumps(shop)})
    broken = dict.fromkeys(["a_copy", "a_rival", "shop_copy"], "broken_spec")
    assert tasks_of(dags / "specs") == {"shop": "build", "shop_export_json": "export", **broken}
    assert "belongs to shop.yaml" in spec_dags(dags / "specs")["a_copy"].description

    (dags / "specs/shop copy.yaml").unlink()
    add_spec(dags, shop | {"typo": 1})
    assert tasks_of(dags / "specs")["a_copy"] == "broken_spec"


def test_if_the_store_cannot_say_whose_a_graph_is_neither_spec_builds_it(dags, tmp_path):
    write(tmp_path, {"log/0000000001.json": "?"})
    for name in ("one", "two"):
        add_spec(dags, small(name, tmp_path))
    assert tasks_of(dags / "specs") == {"one": "broken_spec", "two": "broken_spec"}


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        ({"out": "../graphs/g"}, "out"),
        ({"export": [{"to": "json", "out": "files"}]}, "export.0.out"),
        ({"load": [{"into": "ladybug://g.lbug"}]}, "load.0.into"),
    ],
)
def test_a_spec_in_a_git_bundle_writes_to_no_relative_place(tmp_path, monkeypatch, settings, place):
    from airflow.dag_processing.bundles.base import get_bundle_version_path

    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_STORAGE_PATH", str(tmp_path))
    checkout = get_bundle_version_path("repository", "4b825dc")
    add_spec(checkout, small("moving", "s3://graphs/moving") | settings)
    add_spec(checkout, small("fixed", "/graphs/fixed", export=["json"]))
    found = spec_dags(checkout / "specs")
    assert set(found) == {"moving", "fixed", "fixed_export_json"}
    assert re.search(f"{place}: .* is relative to this spec.* Give an absolute path", found["moving"].description)
