"""Tuning our own build, and the profile that builds pick up."""

import json

import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_engine.choose import engine_kind
from graphbuilder_engine.spark_setup import LOCAL_DEFAULTS
from graphbuilder_engine.storage import Location
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.tuning.trial import BuildJob
from graphbuilder_ops.tuning.knobs import embedded_knobs, spark_build_knobs
from graphbuilder_ops.tuning.profile import with_settings
from tests.support import build, cli, fails, write

HERE = engine_kind("embedded")
SPEC = "as: edges\nout: graph\nsources: {input: e.csv}\npartition: {method: grid}\ntransform: {duplicates: merge}\n"
ROWS = np.random.default_rng(0).integers(60, size=(400, 3))
EDGES = {"e.csv": "a,b,weight\n" + "".join(f"v{a},v{b},{weight / 7}\n" for a, b, weight in ROWS)}
TUNED = {"tasks.size": "1k", "tasks.threads": "3", "tasks.shuffle_memory": "100"}


def profile(settings, kind=HERE):
    entry = {"settings": settings, "seconds": 1, "default_seconds": 2, "tuned": "2025-03-31"}
    return {"spec.profile": json.dumps({kind: entry})}


def test_a_profile_changes_neither_the_graph_nor_whether_it_is_new(tmp_path):
    plain = build(tmp_path, SPEC, EDGES)
    write(tmp_path, profile(TUNED))
    printed = cli("build", tmp_path / "spec.yaml")
    assert "spec.profile" in printed
    assert "Nothing has changed" in printed

    tuned = build(tmp_path, SPEC, out=tmp_path / "tuned")
    assert tuned.manifest.spec["tasks"] == {"size": 1024, "threads": 3, "shuffle_memory": 100}
    assert tuned.vertices().equals(plain.vertices())
    assert tuned.edges().equals(plain.edges())
    (tmp_path / "spec.profile").unlink()
    assert build(tmp_path, SPEC, out=tmp_path / "tuned").id == tuned.id


@pytest.mark.parametrize(
    ("stated", "kind", "tasks"),
    [
        ("{size: 2m}", HERE, {"size": 2 << 20, "threads": 3, "shuffle_memory": 100}),
        ("{profile: none}", HERE, {"profile": "none"}),
        ("{profile: other.profile}", HERE, {"profile": "other.profile"}),
        ("{}", "embedded on 999 cores", {}),
    ],
)
def test_a_profile_yields_to_the_spec_and_holds_only_for_its_engine(tmp_path, stated, kind, tasks):
    assert build(tmp_path, f"{SPEC}tasks: {stated}", EDGES | profile(TUNED, kind)).manifest.spec["tasks"] == tasks


@pytest.mark.parametrize(
    "files",
    [
        {"spec.profile": "{"},
        {"spec.profile/inside": ""},
        profile({"tasks.size": "big"}),
        profile({"transform.self_loops": "drop"}),
        profile({"spark.hadoop.fs.s3a.secret.key": "hunter2"}),
        profile({"spark.driver.defaultJavaOptions": "-javaagent:hunter2.jar"}),
    ],
)
def test_a_profile_can_hold_nothing_but_settings_for_speed(tmp_path, files):
    with fails("spec.profile", "Delete the file") as raised:
        build(tmp_path, SPEC, EDGES | files)
    assert "hunter2" not in str(raised.value)


def test_a_build_takes_every_declared_value():
    spec = graphbuilder_ops.load_spec({"as": "edges", "sources": {"input": "e.csv"}})
    knobs = embedded_knobs()
    for conf in ({"spark.master": "local[*]", **LOCAL_DEFAULTS}, {"spark.master": "yarn", "spark.executor.cores": "4"}):
        knobs += spark_build_knobs(conf, starts_spark=True, owns_master=True)
    for knob in knobs:
        changed = {str(with_settings(spec, {knob.key: it}).tasks) for it in knob.values if it != knob.default}
        assert len(changed - {str(spec.tasks)}) == len(knob.values) - 1


def test_tuning_on_a_sample_publishes_nothing_and_keeps_to_what_a_sample_can_show(tmp_path):
    spec = """
out: graph
sources: {people: p.csv, links: e.csv}
vertices: {P: {from: people, key: name}}
edges: {E: {from: links, source: {type: P, key: a}, target: {type: P, key: b}, dangling: fail}}
partition: {method: grid}
tasks: {threads: 1}
"""
    write(tmp_path, EDGES | {"spec.yaml": spec, "p.csv": "name\n" + "".join(f"v{number}\n" for number in range(60))})
    tuned = graphbuilder_ops.tune(tmp_path / "spec.yaml", trials=1, sample=30)
    assert {file.name for file in tmp_path.iterdir()} == {"spec.yaml", "e.csv", "p.csv", "spec.tuning"}
    assert tuned.journal.usage.shuffle_bytes > 0
    knobs = {knob.key: knob.values for knob in tuned.journal.knobs}
    assert "tasks.threads" not in knobs
    assert knobs["tasks.size"][-1] == "64m"


def test_trials_tell_the_same_graph_from_another(tmp_path):
    write(tmp_path, EDGES | {"spec.yaml": SPEC})

    def result(settings, sample=None):
        run = Run.freeze(graphbuilder_ops.load_spec(tmp_path / "spec.yaml"))
        job = BuildJob(run, "embedded", HERE, Location(str(tmp_path / "scratch")), sample, is_warm=True)
        measured = job.measure(settings, 500)
        assert measured.trial.is_finished, measured.error
        return measured.result, measured.usage.spilled_bytes > 0

    (plain, _), tuned = result({}), result(TUNED)
    assert tuned == (plain, True)
    assert result({}, sample=399)[0] != plain
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    ("stated", "options", "reason"),
    [
        ("{profile: none}", {}, "nowhere to go"),
        ("{size: 8m}", {"vary": {"tasks.size": ["1m"]}}, "The spec states tasks.size"),
        ("{}", {"vary": {"tasks.sise": ["1m"]}}, "Did you mean 'size'?"),
        ("{}", {"engine": "sprak"}, "Did you mean 'spark'?"),
        ("{}", {"minutes": -1}, "minutes: -1 will not do"),
    ],
)
def test_a_mistake_costs_no_trial(tmp_path, stated, options, reason):
    write(tmp_path, EDGES | {"spec.yaml": f"{SPEC}tasks: {stated}"})
    with fails(reason):
        graphbuilder_ops.tune(tmp_path / "spec.yaml", **options)
    assert not (tmp_path / "spec.tuning").exists()
