"""A graph, its results and an export that format version 1 wrote. make.py made them."""

import json
import shutil
from pathlib import Path

import pytest

import graphbuilder_ops as gb
from graphbuilder_ops.jobs.maintenance.repair import repair
from graphbuilder_ops.jobs.maintenance.verify import verify
from tests.faults.harms import cut, flip
from tests.ops.jobs.test_snapshots import uids
from tests.support import edges, fails

SECOND_NIGHT = [("Aden", "Bari", 2), ("Bari", "Cork", 1), ("Bari", "Elba", 4), ("Cork", "Aden", 3)]


@pytest.fixture
def root(tmp_path):
    """Snapshots 1, 3 and 5, each with a rank; and 7, a rollback to 3 that kept 5's date in 2072."""
    shutil.copytree(Path(__file__).parent / "stored", tmp_path, dirs_exist_ok=True)
    return tmp_path / "graph"


def all_uids(root):
    return {key: uid for id in (1, 3, 5) for key, uid in uids(gb.open_graph(f"{root}@{id}")).items()}


def build_on(root):
    (root.parent / "sailings.csv").write_text("from,to,trips\nAden,Doha,1\nBari,Faro,1\nCork,Elba,1\nElba,Gaza,1\n")
    return gb.build(root.parent / "spec.yaml", out=root, as_of="2025-03-04")


def test_it_opens_and_verifies_and_serves_the_results_from_before_its_bad_night(root):
    graph = gb.open_graph(root)
    assert (graph.manifest.format_version, edges(graph, "weight")) == (1, SECOND_NIGHT)
    assert [verify(gb.open_graph(f"{root}@{snapshot.id}")) for snapshot in gb.history(root)] == [[]] * 4
    assert graph.result("rank") == gb.open_graph(f"{root}@3").result("rank")
    assert (repair(root).restored, repair(root).latest.id) == ([], 7)


def test_it_builds_on_with_its_uids_and_is_no_longer_frozen(root):
    known, graph = all_uids(root), build_on(root)
    assert (uids(graph), gb.open_graph(root).id) == (known | {"Gaza": 6}, 8)
    assert graph.results()["rank"].snapshot == 3
    gb.gc(root, 1)
    assert verify(graph) == []


@pytest.mark.parametrize(
    "job", [build_on, gb.rank, lambda root: gb.rollback(root, 1), lambda root: gb.partition(root, 3)]
)
def test_after_any_commit_version_1_finds_a_newer_format_in_the_last_entry(root, job):
    job(root)
    assert json.loads((root / "log/0000000008.json").read_text())["format_version"] == 2
    assert sorted(file.name for file in (root / "_log_copy").glob("0*")) == [f"{n:010}.json" for n in range(1, 9)]


def test_it_loads_and_its_export_is_a_base_for_a_delta(root, tmp_path):
    assert gb.load(root, tmp_path / "db", results=["rank"]).since == ()
    graph = build_on(root)
    assert gb.load(graph, tmp_path / "db", results=["rank"]).since == (7,)
    gb.export(graph, "neptune", tmp_path / "delta", since=str(root / "exports/3/neptune"))
    added = "".join(file.read_text() for file in (tmp_path / "delta").rglob("vertices*.csv"))
    assert ("Gaza" in added, "Bari" in added) == (True, False)


@pytest.mark.parametrize("lost", ["log/*", "log/*7.json", "log/*[567].json", "log/*3.json"])
def test_its_lost_log_is_rebuilt_from_the_snapshots(root, lost):
    known = all_uids(root)
    if lost == "log/*7.json":  # its loss shows, as the name stays
        cut(next(root.glob(lost)), 0.5)
    else:
        for file in list(root.glob(lost)):
            file.unlink()
    with fails("graphbuilder repair"):
        build_on(root)
    repair(root)
    assert uids(build_on(root)) == known | {"Gaza": 6}


def test_a_lost_log_shows_after_a_build_that_committed_nothing(root):
    known = all_uids(root)
    with fails("gates.min_edges"):
        gb.build(root.parent / "spec.yaml", out=root, overrides={"gates.min_edges": 99})
    shutil.rmtree(root / "log")
    with fails("graphbuilder repair"):
        build_on(root)
    repair(root)
    assert uids(build_on(root)) == known | {"Gaza": 6}


def test_its_mistyped_date_holds_up_no_schedule(root):
    gb.svd(root, rank=1)
    weekly = {"refresh": {"svd": {"rank": 1, "schedule": "@weekly"}}, "gates.max_loss": "100%"}
    nights = [gb.run(root.parent / "spec.yaml", out=root, overrides=weekly, as_of=f"2025-03-0{day}") for day in (4, 5)]
    assert [night.steps[1].status for night in nights] == ["done", "not due"]


def test_a_flipped_bit_in_its_vertices_is_found(root):
    known, graph = all_uids(root), gb.open_graph(root)
    flip(Path(graph.folder.uri) / graph.manifest.retired[0].path, 0.1)
    with fails("was altered"):
        build_on(root)
    repair(root)
    assert uids(build_on(root)) == known | {"Gaza": 6}


def test_the_uids_of_a_snapshot_whose_manifest_is_cut_are_read_from_its_files(root):
    known = all_uids(root)
    gb.gc(root, 1)
    cut(Path(gb.open_graph(root).folder.uri) / "manifest.json", 0.5)
    assert repair(root).latest is None
    assert uids(build_on(root)) == known | {"Gaza": 6}
