import json
import random
import shutil

import duckdb
import pyarrow as pa
import pytest

from graphbuilder_ops import diff, svd
from graphbuilder_ops.exports.digests import digests
from tests.history import model
from tests.ops.exports import corpus
from tests.support import CASES, TINY_TASKS, build, build_edges, cli, fails


def rows(folder, columns):
    return duckdb.sql(f"SELECT {columns} FROM '{folder}/*/*.parquet' ORDER BY ALL").fetchall()


def test_the_two_runs_case(tmp_path):
    for file in ("run1.csv", "run2.csv"):
        build(tmp_path, {"as": "edges", "sources": {"input": str(CASES / "two-runs" / file)}})
    printed = cli("diff", f"{tmp_path}/graph@1", f"{tmp_path}/graph@2", "--out", out := tmp_path / "out")
    assert "vertices  2 added, 1 removed, 0 changed" in printed
    assert "edges     3 added, 2 removed, 0 changed" in printed
    assert rows(out / "added/vertices", "key") == [("alder",), ("dogwood",)]
    assert rows(out / "removed/vertices", "key") == [("elm",)]
    ends = "source_key, target_key"
    assert rows(out / "added/edges", ends) == [("alder", "birch"), ("cedar", "dogwood"), ("dogwood", "fir")]
    assert rows(out / "removed/edges", ends) == [("cedar", "elm"), ("elm", "fir")]
    described = json.loads(json.dumps(diff(tmp_path / "graph").describe()))
    assert described["edges"]["types"]["EDGE"] == {"added": 3, "removed": 2, "changed": 0, "columns": {}}


def test_every_kind_of_value_and_a_key_that_moves(tmp_path, engine):
    old, new = (corpus.turning(tmp_path / "graph", turn) for turn in range(2))
    found = diff(old, new, tmp_path / "out", engine)
    assert [found.vertices[:3], found.edges[:3]] == model.differences(old, new) == [(1, 1, 3), (5, 5, 3)]
    assert found.edges.types["KEYED"].columns == dict.fromkeys(corpus.VALUES, 3) | {"dst": 1}
    assert rows(tmp_path / "out/outdated/vertices", "key, tiny")[:2] == [("a", -3), ("b", None)]
    assert rows(tmp_path / "out/changed/vertices", "key, tiny")[:2] == [("a", None), ("b", -3)]


def test_repeats_are_counted_and_ids_and_partitions_do_not_matter(tmp_path):
    chain = "".join(f"{n},{n + 1},1\n" for n in range(60))
    old = build_edges(tmp_path, "e.csv", "src,dst,weight\n" + "a,b,1\n" * 3 + "a,b,2\nb,c,1\n" + chain, TINY_TASKS)
    content = "src,dst,weight\n" + chain + "a,b,2\n" * 2 + "a,b,1\nb,c,1\nnew,a,1\n"
    new = build_edges(tmp_path, "e.csv", content, TINY_TASKS | {"partition.parts": 3})
    assert [diff(old, new).vertices[:3], diff(old, new).edges[:3]] == [(1, 0, 0), (2, 2, 0)]
    assert diff(new, new).edges == (0, 0, 0, {})


@pytest.mark.parametrize("columns", [2, 3])
def test_the_merge_of_files_agrees_with_plain_python(tmp_path, columns):
    """Among parallel edges, vertices that come and go, and a cut that changes."""
    rng, graphs = random.Random(columns), []
    rows = [[rng.randrange(12), rng.randrange(12), rng.randrange(2)] for _ in range(300)]
    for night, parts in enumerate([2, 2, 3]):
        rows = [row for row in rows if night not in row[:2] and rng.random() < 0.9]
        rows += [[rng.randrange(3, 13 + night), rng.randrange(3, 12), rng.randrange(3)] for _ in range(40)]
        content = "".join(",".join(map(str, row[:columns])) + "\n" for row in [["src", "dst", "size"], *rows])
        graphs.append(build_edges(tmp_path, "e.csv", content, {"partition.parts": parts}))
    for old, new in ((graphs[0], graphs[1]), (graphs[1], graphs[0]), (graphs[1], graphs[2])):
        found = diff(old, new)
        assert [found.vertices[:3], found.edges[:3]] == model.differences(old, new)


def test_schemas_results_and_an_empty_graph(tmp_path):
    empty = build_edges(tmp_path, "e.csv", "src,dst\n")
    svd(old := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,a\na,a\n"), 1)
    svd(new := build_edges(tmp_path, "e.csv", "src,dst,weight,size\na,b,1,x\nb,a,5,y\n"), 1)
    assert [diff(empty, old).edges[:3], diff(old, empty).vertices[:3]] == [(3, 0, 0), (0, 2, 0)]
    found = diff(old, new, results=["svd"])
    assert found.schema == ["EDGE.weight is new.", "EDGE.size is new."]
    assert found.vertices.types["Vertex"].columns == {"svd_u": 2, "svd_v": 2}


def test_only_snapshots_of_one_graph_are_compared(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\n")
    with fails("first snapshot"):
        diff(graph)
    with fails("two graphs"):
        diff(graph, build_edges(tmp_path / "other", "e.csv", "src,dst\na,b\n"))
    with fails("holds other files"):
        diff(graph, graph, tmp_path / "other")
    assert diff(graph, shutil.copytree(tmp_path / "graph", tmp_path / "copy")).edges.types == {}


@pytest.mark.parametrize(
    "items",
    [
        [0.0, -0.0, float("nan"), None],
        ["", "a", None],
        [[], [None], [None, None], [0], [1, 2], [2, 1], None],
        [[[1], [2]], [[1, 2]], [[1, 2], []]],
        [{"a": 1}, {"a": None}, None],
        pa.array([[("a", 1)], [("a", 2)], [], None], pa.map_(pa.string(), pa.int64())),
    ],
)
def test_digests_are_equal_only_for_equal_values(items):
    both = pa.concat_arrays([pa.array(items)] * 2)
    assert len(set(digests(both[: len(items)]))) == len(items)
    assert list(digests(both[len(items) :])) == list(digests(both[: len(items)]))
