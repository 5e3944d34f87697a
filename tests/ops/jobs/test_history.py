"""history, rollback and gc."""

import json
import os
import time
from pathlib import Path

import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops import gc, history, load, open_graph, rollback, svd
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.store.log import Log
from tests.history import model
from tests.ops.jobs.test_snapshots import SPEC, chain, out, uids  # noqa: F401
from tests.support import TINY_TASKS, build, build_edges, cli, edges, fails, write


def builds(folder, *inputs, **options):
    return [build_edges(folder, "e.csv", chain(*keys), **options) for keys in inputs]


def removed(collection):
    return [it.what for it in collection.removed]


def age(folder, hours):
    for file in folder.rglob("*"):
        os.utime(file, (time.time() - 3600 * hours,) * 2)


def test_a_rollback_keeps_the_ledger_even_when_all_else_is_collected(tmp_path, engine):
    first, second, third = builds(tmp_path, "abc", "abx", "aby", overrides=TINY_TASKS)
    known = uids(second) | uids(third)
    restored = rollback(first.uri, engine=engine)
    assert (restored.id, model.content(restored), uids(restored)) == (4, model.content(first), uids(first))
    assert rollback(first).id == rollback(tmp_path / "graph", 4).id == 4
    assert removed(gc(restored, 1)) == ["snapshot 1", "snapshot 2", "snapshot 3"]
    assert verify(open_graph(tmp_path / "graph")) == []
    later = uids(builds(tmp_path, "abxyz")[0])
    assert later == known | {"z": 5}


def test_after_a_rollback_a_build_publishes_its_input_also_for_the_same_day(tmp_path):
    builds(tmp_path, "abc", as_of="2025-03-01")
    builds(tmp_path, "abd", as_of="2025-03-02")
    assert "with the content of snapshot 1" in cli("rollback", tmp_path / "graph", "--to", 1)
    assert build(tmp_path, SPEC, as_of="2025-03-02").id == 4
    assert edges(open_graph(tmp_path / "graph")) == [("a", "b"), ("b", "d")]
    assert [(it.id, it.restores, it.is_latest) for it in history(tmp_path / "graph")][2:] == [
        (3, 1, False),
        (4, None, True),
    ]


def test_a_rollback_needs_a_whole_snapshot_and_goes_again_after_losing_a_race(tmp_path, monkeypatch):
    first, second, _ = builds(tmp_path, "abc", "abd", "abe")
    with fails("graph@2 was the latest before 3"):
        rollback(tmp_path / "graph")
    Location(f"{second.folder}/{second.manifest.edge_files()[0].path}").write(b"damaged")
    with fails("was altered"):
        rollback(second)
    publish = Log.publish

    def overtaken(*arguments):
        monkeypatch.undo()
        builds(tmp_path, "abz")
        return publish(*arguments)

    monkeypatch.setattr(Log, "publish", overtaken)
    assert rollback(first).id == 5
    assert len(list((tmp_path / "graph/snapshots").iterdir())) == 5
    assert uids(builds(tmp_path, "abnz")[0]) == uids(open_graph(f"{first.root}@4")) | {"n": 6}


def test_a_snapshot_that_was_deleted_by_hand_stops_neither_history_nor_gc(tmp_path):
    first, *_ = builds(tmp_path, "abc", "abd", "abe")
    first.folder.delete()
    assert "missing or damaged" in cli("history", tmp_path / "graph")
    assert removed(gc(tmp_path / "graph", 1)) == ["snapshot 2"]


def test_gc_removes_what_it_said_it_would_and_no_foreign_file(tmp_path, out):  # noqa: F811
    first, second, third = builds(tmp_path, "abc", "abd", "abe", out=out, overrides={"export": ["csv"]})
    root = Location(out)
    foreign = [root / it for it in ("notes.txt", "snapshots/mine/a.parquet", "exports/1/csv/mine", "results/notes.txt")]
    foreign += [first.folder / "edges/0123456789abcdef.parquet"]
    for file in foreign:
        file.write(b"mine")
    before, dry = root.files(), gc(out, 1, dry_run=True, grace_hours=0)
    assert root.files() == before
    assert gc(out, 1, grace_hours=0) == dry
    assert len(set(before) - set(root.files())) == sum(it.files for it in dry.removed)
    assert removed(dry) == ["csv export of snapshot 1", "csv export of snapshot 2", "snapshot 1", "snapshot 2"]
    assert (gc(out, 1, grace_hours=0).removed, second.folder.exists(), verify(third)) == ([], False, [])
    assert all(file.exists() for file in foreign)
    for id in (1, 2):
        with fails(f"Snapshot {id} of {out} was removed by `gc`"):
            open_graph(f"{out}@{id}")
    assert [(it.is_collected, it.edges) for it in history(out)] == [(True, 2), (True, 2), (False, 2)]


def test_gc_spares_the_latest_the_ledger_the_newest_results_and_what_a_database_holds(tmp_path):
    [first], root = builds(tmp_path, "abc", as_of="2025-03-01"), tmp_path / "graph"
    svd(first, 1)
    load(first, tmp_path / "db", results=["svd"])
    [second] = builds(tmp_path, "abcd", as_of="2025-03-02")
    for rank in (1, 2):
        svd(second, rank)
    [latest], [backfill] = builds(tmp_path, "abce", as_of="2025-03-09"), builds(tmp_path, "xy", as_of="2025-03-05")
    assert removed(gc(root, dry_run=True)) == removed(gc(root, 1, 1, dry_run=True)) == ["result svd of snapshot 3"]
    collection = gc(root, days=0)
    assert removed(collection) == ["snapshot 3", "result svd of snapshot 3"]
    reasons = {1: [f"loaded into {tmp_path}/db"], latest.id: ["the latest"], backfill.id: ["holds the uid ledger"]}
    assert collection.kept == reasons
    assert len(latest.singular_values()) == 2
    assert load(root, tmp_path / "db", results=["svd"]).since == ()  # the vectors are longer now
    assert removed(gc(root, 1)) == ["snapshot 1", "result svd of snapshot 1"]
    printed = json.loads(cli("history", root, "--json"))
    assert [(it["results"], it["loaded_into"]) for it in printed[:3]] == [
        ([], []),
        (["svd"], []),
        ([], [f"{tmp_path}/db"]),
    ]


def test_gc_spares_a_running_build_and_what_it_reads(tmp_path, monkeypatch):
    builds(tmp_path, "abc", "abd")
    write(tmp_path / "slow", {"e.csv": chain(*"abs")})
    publish, seen = Log.publish, []

    def interrupted(*arguments):
        monkeypatch.undo()
        builds(tmp_path, "abe")
        seen.append(gc(tmp_path / "graph", 1, grace_hours=0))
        return publish(*arguments)

    monkeypatch.setattr(Log, "publish", interrupted)
    graph = build(tmp_path / "slow", SPEC, out=tmp_path / "graph")
    assert (removed(seen[0]), seen[0].kept[2]) == (["snapshot 1"], ["a running job may use it"])
    assert verify(graph) == []


def test_what_a_killed_build_left_goes_after_the_grace_period(tmp_path, monkeypatch):
    root = tmp_path / "graph"
    with monkeypatch.context() as patch, model.killed_at(0, Log, ["publish"]):
        patch.setattr(Location, "delete", lambda _: None)
        patch.setattr("graphbuilder_ops.store.leases.delete_files", lambda _: None)
        builds(tmp_path, "abc")
    [orphan] = (root / "snapshots").iterdir()
    age(root, 23)
    assert gc(root, dry_run=True).removed == []
    age(root, 25)
    printed = cli("gc", root)
    assert all(it in printed for it in ("uncommitted attempt", "abandoned work", str(orphan)))
    assert not orphan.exists()
    assert build(tmp_path, SPEC).id == 1


def test_gc_leaves_what_the_next_build_reuses_and_removes_an_abandoned_checkpoint(tmp_path):
    builds(tmp_path, "abc")
    write(tmp_path, {f"graph/_work/checkpoint-{'0' * 24}/state": "", "graph/_work/mine/file": ""})
    age(tmp_path / "graph", 1000)
    assert [Path(it.folder).name for it in gc(tmp_path / "graph", 1).removed] == [f"checkpoint-{'0' * 24}"]
    assert build(tmp_path, SPEC, overrides=["partition.parts=2"]).manifest.stages["extract"].reused


@pytest.mark.parametrize(
    ("settings", "fragment"),
    [({"keep": 0}, "keep is 0"), ({"days": float("nan")}, "days is nan"), ({"forget": ["db"]}, "No load")],
)
def test_gc_refuses_bad_settings_and_a_folder_that_is_no_graph(tmp_path, settings, fragment):
    with fails(fragment):
        gc(builds(tmp_path, "ab")[0], **settings)
    with fails("holds no graph"):
        gc(tmp_path, 1)
