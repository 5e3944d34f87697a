"""Commits, reuse, uids and gates."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import duckdb
import networkx as nx
import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_engine.storage import Location
from graphbuilder_ops import load_spec, open_graph
from graphbuilder_ops.jobs.building import pipeline
from graphbuilder_ops.jobs.building.build import run_stage
from graphbuilder_ops.jobs.building.run import Run
from graphbuilder_ops.jobs.maintenance.verify import verify
from graphbuilder_ops.spec.model import STAGES
from tests.support import TINY_TASKS, build, build_edges, counts, edges, fails, write

SPEC = {"as": "edges", "sources": {"input": "e.csv"}}


def chain(*keys):
    return "src,dst\n" + "".join(f"{a},{b}\n" for a, b in pairwise(keys))


def uids(graph):
    return {row["key"]: row["uid"] for row in graph.vertices().to_pylist()}


@pytest.fixture(params=["folder", "s3"])
def out(request, tmp_path):
    return f"{request.getfixturevalue('bucket')}/graph" if request.param == "s3" else str(tmp_path / "graph")


def test_bad_input_leaves_the_previous_snapshot_whole(tmp_path, out):
    build_edges(tmp_path, "e.csv", chain(*"abc"), out=out)
    before = Location(out).files()
    with fails("e.csv:3"):
        build_edges(tmp_path, "e.csv", "src,dst\na,b\nc\n", out=out)
    assert Location(out).files() == before
    assert (edges(open_graph(out)), verify(open_graph(out))) == ([("a", "b"), ("b", "c")], [])


def test_older_snapshots_stay_open_by_id(tmp_path, out):
    build_edges(tmp_path, "e.csv", chain(*"abc"), out=out)
    build_edges(tmp_path, "e.csv", chain(*"abcd"), out=out)
    assert [counts(open_graph(uri)) for uri in (f"{out}@1", f"{out}@2", out)] == [(3, 2), (4, 3), (4, 3)]
    with fails("no snapshot 3"):
        open_graph(f"{out}@3")
    with fails("holds no graph"):
        open_graph(f"{out}-other")


def test_a_backfill_never_displaces_the_latest(tmp_path):
    build_edges(tmp_path, "e.csv", chain(*"abc"), as_of="2025-03-01")
    assert build(tmp_path, SPEC, as_of="2025-03-09").id == 1  # nothing changed, but it now holds for the 9th
    backfill = build_edges(tmp_path, "e.csv", chain(*"xy"), as_of="2025-03-05")
    assert (counts(backfill), open_graph(tmp_path / "graph").id) == ((2, 1), 1)
    latest = build_edges(tmp_path, "e.csv", chain(*"abcx"), as_of="2025-03-10")
    assert (uids(latest)["x"], open_graph(tmp_path / "graph").id) == (uids(backfill)["x"], latest.id)


def test_a_retry_reuses_finished_stages_and_changed_input_never_does(tmp_path, monkeypatch):
    def reused(graph):
        return [name for name, report in graph.manifest.stages.items() if report.reused]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "serialize", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        build_edges(tmp_path, "e.csv", chain(*"abc"))
    assert reused(build(tmp_path, SPEC)) == list(STAGES[:-1])
    assert reused(build(tmp_path, SPEC, overrides=["partition.parts=2"])) == ["extract"]
    changed = build_edges(tmp_path, "e.csv", chain(*"abd"))
    assert (reused(changed), edges(changed)) == ([], [("a", "b"), ("b", "d")])
    assert len(list((tmp_path / "graph/_work").iterdir())) == 1


def test_stages_can_be_separate_tasks_even_if_their_work_is_deleted(tmp_path, out):
    write(tmp_path, {"e.csv": chain(*"abc")})
    uri = Run.freeze(load_spec({"as": "edges", "sources": {"input": tmp_path / "e.csv"}}), out).save()
    for stage in STAGES:
        uri = run_stage(uri, stage)
        if stage == "transform":
            next(file for file in Location(out).files() if file.name.endswith(".arrow")).delete()
    assert (uri, edges(open_graph(uri))) == (f"{out}@1", [("a", "b"), ("b", "c")])


def test_a_file_that_changes_after_the_run_froze_fails_it(tmp_path):
    write(tmp_path, {"e.csv": chain(*"abc")})
    uri = Run.freeze(load_spec({"as": "edges", "sources": {"input": tmp_path / "e.csv"}}), tmp_path / "graph").save()
    write(tmp_path, {"e.csv": chain(*"abcd")})
    with fails("e.csv changed during the build"):
        run_stage(uri, "extract")


def test_a_uid_belongs_to_one_key_for_ever(tmp_path):
    rng, ledger = random.Random(0), {}
    for turn in range(6):
        keys = [f"k{n}" for n in rng.sample(range(200), rng.randrange(2, 120))]
        graph = build_edges(tmp_path, "e.csv", chain(*keys), {"gates.max_loss": 1} | (TINY_TASKS if turn % 2 else {}))
        assert graph.vertices()["id"].to_pylist() == list(range(len(keys)))
        assert all(ledger.setdefault(key, uid) == uid for key, uid in uids(graph).items())
    assert sorted(ledger.values()) == list(range(len(ledger)))


def test_racing_builds_all_commit_and_share_one_ledger(tmp_path, out):
    def racer(n):
        return build_edges(tmp_path / str(n), "e.csv", chain("shared", f"own{n}", f"pair{n // 2}"), out=out)

    with ThreadPoolExecutor(6) as pool:
        graphs = list(pool.map(racer, range(6)))
    pairs = {pair for graph in graphs for pair in uids(graph).items()}
    assert sorted(graph.id for graph in graphs) == [1, 2, 3, 4, 5, 6]
    assert len(pairs) == len(dict(pairs)) == len({uid for _, uid in pairs}) == 10
    assert len({file.uri.split("/snapshots/")[1][:16] for file in (Location(out) / "snapshots").files()}) == 6


def test_twin_builds_publish_once(tmp_path):
    write(tmp_path, {"e.csv": chain(*range(300))})
    spec = {"as": "edges", "sources": {"input": tmp_path / "e.csv"}, "out": tmp_path / "graph", "tasks": {"size": 1024}}
    with ThreadPoolExecutor(6) as pool:
        assert {(graph.id, counts(graph)) for graph in pool.map(graphbuilder_ops.build, [spec] * 6)} == {
            (1, (300, 299))
        }


def test_losing_over_half_with_the_same_spec_is_not_published(tmp_path):
    build_edges(tmp_path, "e.csv", chain(*"abcdefg"))
    with fails("2 vertices", "had 7", "gates.max_loss"):
        build_edges(tmp_path, "e.csv", chain(*"ab"))
    assert open_graph(tmp_path / "graph").id == 1
    assert counts(build(tmp_path, SPEC, overrides=["gates.max_loss=100%"])) == (2, 1)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "bytes instead of"),
        (lambda file: file.write_bytes(file.read_bytes()[::-1]), "was altered"),
        (lambda file: file.with_name("copy.parquet").write_bytes(file.read_bytes()), "not part of the snapshot"),
    ],
)
def test_verify_finds_damage(tmp_path, damage, problem):
    graph = build_edges(tmp_path, "e.csv", chain(*"abc"))
    damage(next((tmp_path / "graph/snapshots").glob("*/edges/*/*/*.parquet")))
    [found] = verify(graph)
    assert problem in found


def test_an_altered_manifest_or_a_newer_format_is_refused(tmp_path):
    graph = build_edges(tmp_path, "e.csv", chain(*"abc"))
    (graph.folder / "manifest.json").write(b"{}")
    with fails("manifest.json", "altered"):
        open_graph(tmp_path / "graph")
    write(tmp_path, {"graph/log/0000000002.json": '{"format_version": 99}'})
    with fails("format version 99", "Upgrade"):
        open_graph(tmp_path / "graph")


MIXED = """
sources: {e: e.csv}
vertices:
  A: {from: e, key: src, properties: {size: {column: src, type: int}}}
  "B/é": {from: e, key: dst, properties: {size: {column: dst}}}
edges:
  E: {from: e, source: {type: A, key: src}, target: {type: "B/é", key: dst}, weight: src}
  U: {from: e, source: {type: A, key: src}, target: {type: A, key: dst}, direction: undirected, dangling: create}
"""


def test_spark_refuses_a_flipped_bit(tmp_path, spark_engine):
    graph = build(tmp_path, MIXED, {"e.csv": "src,dst\n2,needle\n"})
    [file] = Path(graph.folder.uri).glob("vertices/type=B*/*.parquet")
    file.write_bytes(file.read_bytes().replace(b"needle", b"needld"))
    with pytest.raises(Exception, match="CRC checksum"):
        graph.to_spark(spark_engine.session)[0].collect()


def test_duckdb_spark_scipy_and_networkx_see_the_same_graph(tmp_path, spark_engine):
    graph = build(tmp_path, MIXED, {"e.csv": "src,dst\n1,2\n1,2\n2,3\n3,3\n"})
    own = sorted(tuple(row.values()) for row in graph.edges().to_pylist())
    files = f"read_parquet('{graph.folder}/edges/**/*.parquet', hive_partitioning = true)"
    assert sorted(duckdb.sql(f"SELECT src, dst, type, weight, partition FROM {files}").fetchall()) == own
    spark_vertices, spark_edges = graph.to_spark(spark_engine.session)
    assert sorted(map(tuple, spark_edges.collect())) == own
    assert [row.asDict() for row in spark_vertices.orderBy("id").collect()] == graph.vertices().to_pylist()
    assert graph.vertices().column_names == ["id", "uid", "type", "key", "A.size", "B/é.size"]
    assert np.array_equal(graph.to_scipy().toarray(), nx.to_numpy_array(graph.to_networkx(), range(5)))
    assert graph.to_scipy("U").sum() == 7
