"""Results as commits."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from graphbuilder_ops import open_graph, svd
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.store.log import Log
from tests.support import build_edges, fails


def star(folder, *leaves, **options):
    """Its one singular value is the length of (1, 2, ...), and v gives each leaf its share."""
    rows = "".join(f"hub,{leaf},{weight}\n" for weight, leaf in enumerate(leaves, 1))
    return build_edges(folder, "e.csv", f"src,dst,weight\n{rows}", **options)


def shares(graph):
    rows = graph.result("svd").to_pylist()
    return {row["key"]: row["v"] and round(row["v"][0] * graph.singular_values()[0]) for row in rows}


def test_an_older_result_serves_a_newer_snapshot_by_uid(tmp_path):
    svd(star(tmp_path, "a", "b", "c"), 1)
    graph = star(tmp_path, "x", "c", "y", "a")
    assert shares(graph) == {"hub": 0, "a": 1, "c": 3, "x": None, "y": None}
    result = graph.result("svd")
    assert result.select(["id", "type", "key"]) == graph.vertices().select(["id", "type", "key"])
    assert (result.schema.metadata, graph.results()["svd"].snapshot) == ({b"snapshot": b"1"}, 1)


def test_a_result_for_an_old_snapshot_serves_that_one_and_displaces_nothing(tmp_path):
    old, new = star(tmp_path, "a", "b"), star(tmp_path, "b", "a")
    svd(new, 1)
    svd(old.uri, 1)
    assert shares(open_graph(tmp_path / "graph")) == {"hub": 0, "b": 1, "a": 2}
    assert shares(open_graph(old.uri)) == {"hub": 0, "a": 1, "b": 2}


def test_a_result_for_a_backfill_displaces_nothing(tmp_path):
    today = star(tmp_path, "a", "b", as_of="2025-03-02")
    svd(today, 1)
    svd(star(tmp_path, "b", "a", as_of="2025-03-01"), 1)
    assert shares(today) == {"hub": 0, "a": 1, "b": 2}


def test_results_are_no_snapshots_and_outlast_later_entries(tmp_path):
    result = svd(star(tmp_path, "a", as_of="2025-03-01"), 1)
    with fails(f"no snapshot {result.id}"):
        open_graph(f"{tmp_path / 'graph'}@{result.id}")
    graph = star(tmp_path, "a", as_of="2025-03-02")
    assert graph.results()["svd"].id == result.id


def test_racing_results_all_land(tmp_path):
    graph = star(tmp_path, "a", "b")
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda name: svd(graph, 1, name=name), "uvwxyz"))
    assert sorted(result.id for result in results) == [2, 3, 4, 5, 6, 7]
    assert list(graph.results()) == list("uvwxyz")


def test_a_result_that_lands_during_a_build_costs_the_build_nothing(tmp_path, monkeypatch):
    first, publish, calls = star(tmp_path, "a", "b"), Log.publish, []

    def overtaken(*arguments):
        calls.append(svd(first, 1))
        return publish(*arguments)

    monkeypatch.setattr(Log, "publish", overtaken)
    graph = star(tmp_path, "a", "b", "c")
    assert (graph.id, len(calls)) == (3, 1)
    assert shares(graph) == {"hub": 0, "a": 1, "b": 2, "c": None}


def test_a_missing_result_is_named(tmp_path):
    graph = star(tmp_path, "a")
    with fails("no result 'svd'", "graphbuilder svd"):
        graph.singular_values()
    svd(graph, 1)
    with fails("Did you mean 'svd'?"):
        graph.result("svds")


@pytest.mark.parametrize(("damage", "message"), [(Path.unlink, "is missing"), (lambda it: it.write_text("x"), "bytes")])
def test_verify_checks_results(tmp_path, damage, message):
    result = svd(graph := star(tmp_path, "a", "b"), 1)
    assert verify(graph) == []
    damage(file := Path(result.uri) / result.manifest.files[0].path)
    (problem,) = verify(graph)
    assert str(file) in problem and message in problem


def test_duckdb_reads_a_result(tmp_path):
    result = svd(star(tmp_path, "a", "b"), 1)
    query = f"select count(distinct uid), sum(v[1] ** 2) from '{result.uri}/vertices/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(3, pytest.approx(1))]
