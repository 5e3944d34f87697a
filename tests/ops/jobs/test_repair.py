"""Lost and damaged files: what is refused, what is recomputed, and what `repair` keeps."""

import errno
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops import export, gc, history, open_graph, rank, rollback
from graphbuilder_ops.cli import history as commands
from graphbuilder_ops.jobs.building import run
from graphbuilder_ops.jobs.maintenance.repair import repair
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.store.log import Log
from tests.faults.harms import HARMS, flip
from tests.history import model
from tests.ops.jobs.test_history import builds, removed
from tests.ops.jobs.test_snapshots import SPEC, chain, uids
from tests.support import TINY_TASKS, build, edges, fails, write

REPAIR = "`graphbuilder repair`"


def first_file(graph, section):
    return Path(graph.folder.uri) / next(file.path for file in graph.manifest.files() if file.path.startswith(section))


def cached_files(folder):
    return sorted((folder / "graph/_work").rglob("*.arrow"))


def test_a_date_over_a_day_ahead_is_refused(tmp_path):
    with fails("2972-01-02 is over a day ahead"):
        builds(tmp_path, "ab", as_of="2972-01-02")
    assert builds(tmp_path, "ab", as_of=(datetime.now(UTC) + timedelta(days=1)).date())[0].id == 1


@pytest.mark.parametrize("keys", ["abc", "abd"])
def test_a_snapshot_that_is_dated_ahead_gives_way_to_the_next_build(tmp_path, monkeypatch, keys):
    with monkeypatch.context() as patch:
        patch.setattr(run, "is_ahead", lambda _: False)
        rank(builds(tmp_path, "abc", as_of="2972-01-02")[0])
    [graph] = builds(tmp_path, keys, as_of="2025-03-02")
    rank(graph)
    builds(tmp_path, "xyz", as_of="2025-03-01")  # a backfill is still one
    latest = open_graph(tmp_path / "graph")
    assert (set(uids(latest)), latest.results()["rank"].snapshot) == (set(keys), graph.id)


def test_after_a_rollback_nothing_serves_the_undone_snapshots_results(tmp_path):
    [good] = builds(tmp_path, "abc")
    rank(good)
    expected = good.result("rank")
    [bad] = builds(tmp_path, "cabdc")
    rank(bad)
    rank(bad, name="only_bad")
    restored = rollback(good)
    rank(bad, damping=0.5)  # it was still running
    assert (restored.result("rank"), list(restored.results())) == (expected, ["rank"])
    export(restored, "csv", tmp_path / "csv", results=["rank"])
    exported = "".join(file.read_text() for file in (tmp_path / "csv").rglob("*.csv"))
    assert all(repr(value)[:8] in exported for value in expected["rank"].to_pylist())
    gc(restored, 1)
    assert builds(tmp_path, "abcd")[0].results()["rank"].snapshot == good.id


def test_rolling_forward_serves_that_snapshots_results_again(tmp_path):
    first, second = builds(tmp_path, "abc", "cab")
    rank(first)
    rank(second)
    assert [rollback(graph).results()["rank"].snapshot for graph in (first, second)] == [1, 2]


@pytest.mark.parametrize("lost", [["log"], ["log/0000000004.json"], ["log", "_log_copy"]])
def test_a_lost_log_stops_builds_and_gc_until_it_is_repaired(tmp_path, lost):
    root, [first] = tmp_path / "graph", builds(tmp_path, "abc")
    rank(first)
    known = uids(first) | {key: uid for graph in builds(tmp_path, "abx", "aby") for key, uid in uids(graph).items()}
    lineage = Log(first.root).lineage()
    for name in lost:
        Location(str(root / name)).delete()
    for job in (lambda: builds(tmp_path, "abz"), lambda: gc(root, 1, grace_hours=0), lambda: open_graph(root)):
        with fails("is missing", REPAIR):
            job()
    assert repair(root).latest.id == 4
    assert ([snapshot.id for snapshot in history(root)], Log(first.root).lineage()) == ([1, 3, 4], lineage)
    assert uids(builds(tmp_path, "abcxyz")[0]) == known | {"z": 5}


@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_entry_that_has_no_whole_copy_is_written_anew(tmp_path, number):
    graphs, root = builds(tmp_path, "abc", "abx", "aby"), tmp_path / "graph"
    for folder in ("log", "_log_copy"):
        (root / folder / f"{number:010}.json").write_text("{")
    assert repair(root).rebuilt_entries == [number]
    assert [open_graph(graph.uri).folder for graph in graphs] == [graph.folder for graph in graphs]


def test_no_flipped_bit_in_a_log_entry_passes(tmp_path):
    log = Log(builds(tmp_path, "abc")[0].root)
    file = Path(log.file(1).uri)
    data, entry = file.read_bytes(), log.written(1)
    for place in range(len(data)):
        file.write_bytes(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
        with fails("is damaged"):
            log.written(1)
    repair(log.root.uri)
    assert log.written(1) == entry


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_manifest_stops_no_history_and_is_restored(tmp_path, harm):
    first, second = builds(tmp_path, "abc", "abx")
    harm(Path(second.folder.uri) / "manifest.json", 0.5)
    assert [snapshot.is_damaged for snapshot in history(first.root.uri)] == [False, True]
    with fails(REPAIR):
        rollback(first.uri)
    assert repair(first.root.uri).restored == [f"{second.folder}/manifest.json"]
    assert (verify(open_graph(second.uri)), rollback(first.uri).id) == ([], 3)


@pytest.mark.parametrize("harm", HARMS)
def test_repair_keeps_every_uid_that_a_whole_file_knows_and_gives_none_twice(tmp_path, harm):
    first, second, third = builds(tmp_path, "abc", "abx", "aby")
    known, root = uids(first) | uids(second), tmp_path / "graph"
    harm(first_file(third, "vertices"), 0.3)
    for job in (third.vertices, lambda: builds(tmp_path, "abcz"), lambda: rollback(first), lambda: gc(root, 1)):
        with fails("vertices/", REPAIR):
            job()
    found = repair(root)
    assert (found.lost_snapshots, found.published, model.content(found.latest)) == ([3], 4, model.content(second))
    assert (verify(found.latest), repair(root).published) == ([], None)
    gc(root, 1)
    later = uids(builds(tmp_path, "abcxyz")[0])
    assert (known.items() <= later.items(), {later["y"], later["z"]}) == (True, {5, 6})


def test_repair_salvages_the_whole_files_of_the_only_snapshot(tmp_path, engine):
    keys = [f"k{number}" for number in range(60)]
    [graph] = builds(tmp_path, keys, overrides=TINY_TASKS)
    known, rows = uids(graph), graph.manifest.vertex_files()[0].rows
    first_file(graph, "vertices").unlink()
    assert repair(graph.root.uri, engine).latest is None
    with fails("could not restore", "graphbuilder build"):
        open_graph(graph.root.uri)
    later = uids(builds(tmp_path, [*keys, "new"], overrides=TINY_TASKS)[0])
    assert [key for key in known if later[key] == known[key]] == list(known)[rows:]
    assert sorted(later.values()) == list(range(rows, 61 + rows))


def test_repair_never_goes_back_to_a_snapshot_that_was_undone(tmp_path):
    first, _ = builds(tmp_path, "abc", "bad")
    rollback(first)
    [last] = builds(tmp_path, "abx")
    first_file(last, "edges").unlink()
    shutil.rmtree(open_graph(f"{first.root}@3").folder.uri)
    assert edges(repair(first.root.uri).latest) == edges(first)


def test_a_snapshot_that_was_given_up_comes_back_with_its_files(tmp_path):
    first, _ = builds(tmp_path, "abc", "wxyz")
    backup = (file := first_file(first, "vertices")).rename(tmp_path / "backup")
    assert [repair(first).lost_snapshots for _ in range(2)] == [[1], []]
    backup.rename(file)
    assert (repair(first).recovered, verify(open_graph(first.uri))) == ([1], [])


def test_repair_restores_a_file_that_another_snapshot_has_too(tmp_path):
    first, _ = builds(tmp_path, "abc", "abx")
    flip(file := first_file(restored := rollback(first), "edges"), 0.5)
    assert (repair(restored).restored, verify(restored)) == ([str(file)], [])


@pytest.mark.parametrize("is_repaired", [False, True])
@pytest.mark.parametrize("section", ["vertices", "edges", "placement", "retired"])
def test_the_same_input_gives_a_damaged_snapshot_again_with_its_uids(tmp_path, section, is_repaired):
    first, second = builds(tmp_path, "abc", "abxy")
    known = uids(first) | uids(second)
    flip(first_file(second, section), 0.3)
    if is_repaired:
        repair(first.root.uri)
    again = build(tmp_path, SPEC)
    assert (verify(again), edges(again)) == ([], [("a", "b"), ("b", "x"), ("x", "y")])
    assert uids(builds(tmp_path, "abcxy")[0]) == known


@pytest.mark.parametrize("part", ["", "manifest.json", "*/*.parquet"])
def test_a_damaged_result_stops_neither_show_nor_verify_and_is_computed_again(tmp_path, capsys, part):
    [graph] = builds(tmp_path, "abc")
    folder, expected = Path(rank(graph).uri), graph.result("rank")
    flip(next(folder.glob(part)), 0.4) if part else shutil.rmtree(folder)
    commands.show(graph.uri)
    assert "rank" in capsys.readouterr().out
    assert [str(folder) in problem for problem in verify(graph)] == [True]
    with fails(REPAIR):
        graph.result("rank")
    rank(graph)
    assert (graph.result("rank"), verify(graph)) == (expected, [])


@pytest.mark.parametrize("harm", [*HARMS, lambda file, _: file.write_bytes(b"")])
def test_damaged_cache_files_are_computed_again(tmp_path, harm):
    spec = {"as": "edges", "sources": {"input": "in/"}}
    build(tmp_path, spec, {"in/1.csv": chain(*"abc")})
    for file in cached_files(tmp_path):
        harm(file, 0.5)
    graph = build(tmp_path, spec, {"in/2.csv": chain(*"cd")})
    assert edges(graph) == [("a", "b"), ("b", "c"), ("c", "d")]
    assert build(tmp_path, spec, {"in/3.csv": chain(*"de")}).manifest.stages["extract"].notes.reused_files == 2


def test_a_damaged_cache_file_is_found_by_any_worker(tmp_path, engine):
    builds(tmp_path, "abc")
    for file in cached_files(tmp_path):
        flip(file, 0.5)
    assert edges(build(tmp_path, SPEC, engine=engine, overrides=["partition.parts=2"])) == [("a", "b"), ("b", "c")]


def test_building_on_a_copy_leaves_the_original_alone(tmp_path):
    builds(tmp_path, "abc")
    shutil.copytree(tmp_path / "graph", tmp_path / "copy")
    before = sorted((tmp_path / "graph").rglob("*"))
    [copy] = builds(tmp_path, "abd", out=tmp_path / "copy")
    assert len(list((tmp_path / "copy/_work").iterdir())) == 1
    gc(copy, 1, grace_hours=0)
    assert sorted((tmp_path / "graph").rglob("*")) == before


def test_a_link_that_nfs_reports_as_existing_is_still_a_commit(tmp_path, monkeypatch):
    link = os.link

    def sent_twice(source, target):
        link(source, target)
        link(source, target)

    monkeypatch.setattr(os, "link", sent_twice)
    graphs = builds(tmp_path, "abc", "abd")
    assert [(graph.id, verify(graph)) for graph in graphs] == [(1, []), (2, [])]


def test_a_store_that_ignores_if_none_match_is_refused_before_any_commit(tmp_path, bucket, monkeypatch):
    from graphbuilder_engine.storage.s3_access import account

    def without_condition(params, **_):
        params.pop("IfNoneMatch", None)

    root = Location(f"{bucket}/graph")
    events = account().client.meta.events
    events.register("provide-client-params.s3.PutObject", without_condition)
    try:
        for _ in range(2):
            with fails("ignores If-None-Match"):
                builds(tmp_path, "abc", out=root.uri)
    finally:
        events.unregister("provide-client-params.s3.PutObject", without_condition)
    assert builds(tmp_path, "abc", out=root.uri)[0].id == 1


def test_gc_frees_a_disk_that_has_no_room_for_its_marks(tmp_path, monkeypatch):
    root = Path(builds(tmp_path, "abc", "abd", "abe")[0].root.uri)
    create, full = Location.create, sum(file.is_file() for file in root.rglob("*"))

    def unless_full(file, *arguments):
        if sum(file.is_file() for file in root.rglob("*")) >= full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return create(file, *arguments)

    monkeypatch.setattr(Location, "create", unless_full)
    assert removed(gc(root, 1)) == ["snapshot 1", "snapshot 2"]
    assert [snapshot.is_collected for snapshot in history(root)] == [True, True, False]


@pytest.mark.parametrize("how", [{"spec": "incremental: false\n"}, {"overrides": ["incremental=false"]}])
def test_incremental_false_takes_nothing_over(tmp_path, how):
    spec = "as: edges\nsources: {input: in/}\n"
    build(tmp_path, spec, {"in/1.csv": chain(*"abcdefgh")})
    write(tmp_path, {"in/2.csv": chain(*"hi")})
    stages = build(tmp_path, spec + how.get("spec", ""), overrides=how.get("overrides", ())).manifest.stages
    assert (stages["extract"].notes.reused_files, stages["partition"].notes.edges_that_kept_their_partition) == (0, 0)
