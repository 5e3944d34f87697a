"""`run`: all that a spec asks for, and no more than is missing."""

import json
import shutil
from pathlib import Path

import ladybug
import pytest
import yaml
from typer.testing import CliRunner

from graphbuilder_ops import history, load_spec, open_graph
from graphbuilder_ops.cli.commands import app
from graphbuilder_ops.jobs.building.check import check
from graphbuilder_ops.jobs.nightly.plan import plan
from graphbuilder_ops.jobs.running.night import run
from tests.support import fails, write

WHOLE = {
    "refresh": {"report": {}, "svd": {"rank": 1}},
    "export": ["csv", {"to": "parquet", "results": "svd"}],
    "load": {"into": "graph.lbug", "results": "svd"},
    "retain": {"keep": 1},
}


def spec_in(folder, last="c", **sections):
    spec = {"as": "edges", "out": "graph", "sources": {"input": "e.csv"}, **sections}
    write(folder, {"spec.yaml": yaml.safe_dump(spec)})
    if last:
        write(folder, {"e.csv": f"src,dst\na,b\nb,{last}\n"})
    return folder / "spec.yaml"


def statuses(night):
    return {step.name: step.status for step in night.steps}


def test_a_night_builds_refreshes_exports_loads_and_collects(tmp_path, engine):
    run(spec_in(tmp_path, **WHOLE), engine)
    night = run(spec_in(tmp_path, "d", **WHOLE), engine)
    names = ["build", "refresh_svd", "refresh_report", "export_csv", "export_parquet", "load", "retain"]
    assert list(statuses(night).items()) == [(name, "done") for name in names]
    svd = night.graph.require_result("svd")
    record = json.loads((tmp_path / f"graph/exports/{night.graph.id}/parquet/export.json").read_text())
    assert (svd.snapshot, record["results"]) == (night.graph.id, {"svd": svd.id})
    with ladybug.Database(str(tmp_path / "graph.lbug")) as database, ladybug.Connection(database) as connection:
        loaded = connection.execute("MATCH (v) WHERE v.svd_u IS NOT NULL RETURN v.key ORDER BY v.key").get_all()
    assert loaded == [["a"], ["b"], ["d"]]
    assert [snapshot.is_collected for snapshot in history(night.graph)] == [True, False]


def test_a_second_run_does_only_what_is_missing(tmp_path):
    run(spec := spec_in(tmp_path, **WHOLE))
    entries = sorted((tmp_path / "graph/log").iterdir())
    assert set(statuses(run(spec)).values()) == {"unchanged"}
    shutil.rmtree(tmp_path / "graph/exports/1/csv/edges")
    (tmp_path / "graph.lbug").unlink()
    assert [name for name, status in statuses(run(spec)).items() if status == "done"] == ["export_csv", "load"]
    assert sorted((tmp_path / "graph/log").iterdir()) == entries


def test_an_entry_with_a_schedule_runs_when_it_is_due_or_missing(tmp_path):
    sections = {
        "refresh": {"svd": {"rank": 1, "schedule": "@weekly"}},  # Sundays: 2 and 9 March
        "export": {"to": "csv", "schedule": "0 0 4 * *"},
        "load": {"into": "graph.lbug", "schedule": "@once"},
    }

    def done(day, last):
        night = run(spec_in(tmp_path, last, **sections), as_of=f"2025-03-{day:02}")
        return [name for name, status in statuses(night).items() if status != "not due"][1:]

    assert done(1, "c") == ["refresh_svd", "export_csv", "load"]
    assert [done(2, None), done(3, "d"), done(5, "e"), done(6, "f")] == [["refresh_svd"], [], ["export_csv"], []]
    shutil.rmtree(tmp_path / "graph/exports")
    (tmp_path / "graph.lbug").unlink()
    assert [done(7, "g"), done(10, "h"), done(8, "i")] == [["export_csv", "load"], ["refresh_svd"], []]
    assert not any(snapshot.is_collected for snapshot in history(tmp_path / "graph"))


@pytest.mark.parametrize("lost", ["manifest.json", "vertices/*"])
def test_a_scheduled_result_that_lost_a_file_is_missing(tmp_path, lost):
    night = run(spec := spec_in(tmp_path, refresh={"svd": {"rank": 1, "schedule": "@once"}}))
    next(Path(night.graph.require_result("svd").uri).glob(lost)).unlink()
    assert [statuses(run(spec))["refresh_svd"] for _ in range(2)] == ["done", "not due"]


def test_a_failed_step_stops_only_what_depends_on_it(tmp_path):
    spec = spec_in(tmp_path, **WHOLE | {"refresh": {"svd": {"rank": 1, "weight": "km"}}})
    done = CliRunner().invoke(app, ["run", str(spec), "--json"])
    told = json.loads(done.stdout)
    assert (done.exit_code, told["ok"], told["snapshot"]) == (1, False, 1)
    assert [step["status"] for step in told["steps"]] == ["done", "failed", "done", "skipped", "skipped", "skipped"]
    assert "refresh_svd failed" in str(done.exception)
    (tmp_path / "e.csv").unlink()
    with fails("build failed", "e.csv") as raised:
        run(spec)
    assert set(list(statuses(raised.value.night).values())[1:]) == {"skipped"}


def test_a_backfill_is_exported_but_not_loaded(tmp_path):
    for day, last in ((2, "c"), (1, "d")):
        night = run(spec_in(tmp_path, last, export="csv", load={"into": "graph.lbug"}), as_of=f"2025-03-0{day}")
    assert statuses(night) == {"build": "done", "export_csv": "done", "load": "unchanged"}
    assert (night.graph.id, open_graph(tmp_path / "graph").id) == (2, 1)


def test_a_refresh_follows_those_that_it_reads(tmp_path):
    refresh = {"train": {"label": "x", "features": ["z"]}, "report": {}, "topics": {"topics": 2, "name": "z"}}
    steps = plan(load_spec(spec_in(tmp_path, refresh=refresh)))
    assert [(step.makes, sorted(step.reads)) for step in steps] == [
        ("z", []),
        ("train", ["z"]),
        ("report", ["train", "z"]),
    ]


def test_build_says_what_it_left_to_run(tmp_path):
    said = CliRunner().invoke(app, ["build", str(spec_in(tmp_path, **WHOLE))]).stdout
    assert said.endswith("`graphbuilder run`: refresh svd, refresh report, export parquet, load, retain.\n")
    assert "Left to" not in CliRunner().invoke(app, ["build", str(spec_in(tmp_path, export="csv"))]).stdout


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"refresh": {"rank": {"edges": "EDGES"}}}, "refresh.rank.edges: there is no edge type 'EDGES'"),
        ({"refresh": {"rank": {"weight": "wieght"}}}, "Did you mean 'weight'"),
        ({"refresh": {"rank": {"restart": "age"}}}, "no vertex property 'age'"),
        ({"refresh": {"train": {"label": "age"}}}, "refresh.train.label"),
        ({"refresh": {"rank": {"schedule": "nightly"}}}, "'nightly' is not a schedule"),
        ({"refresh": {"rank": {}}, "export": {"to": "csv", "results": "rnak"}}, "Did you mean 'rank'"),
        ({"export": {"to": "pyg", "label": "age"}}, "export.label"),
        ({"export": {"to": "json", "gzp": True}}, "Did you mean 'gzip'"),
        ({"export": "vectors"}, "no result 'embed'"),
        ({"load": {"into": "db", "results": "svd"}}, "load.results: there is no result 'svd'"),
    ],
)
def test_check_catches_unknown_names(tmp_path, sections, message):
    with fails(message):
        check(load_spec(spec_in(tmp_path, **sections)))


def test_check_knows_results_that_are_stored_or_will_be_made(tmp_path):
    run(spec_in(tmp_path, refresh={"svd": {"rank": 1}}))
    export = {"to": "pyg", "results": ["svd", "rank"], "features": ["svd_u", "rank"]}
    assert not check(load_spec(spec_in(tmp_path, refresh={"rank": {}}, export=export))).would_fail
