"""The svd job, against the SVD of matrices that are put together here from the input."""

import json

import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_ops import load_spec, open_graph, svd
from graphbuilder_ops.jobs.results.analyse import run_refresh
from tests.support import TINY_TASKS, build, build_edges, cli, fails

RATINGS = {
    "sources": {"ratings": "ratings.csv", "friends": "friends.csv"},
    "edges": {
        "RATED": {
            "from": "ratings",
            "source": {"type": "User", "key": "user"},
            "target": {"type": "Film", "key": "film"},
            "weight": "stars",
            "properties": {"views": "long", "note": "string"},
        },
        "KNOWS": {"from": "friends", "source": {"type": "User", "key": "a"}, "target": {"type": "User", "key": "b"}},
    },
}


def random_edges(vertices, count, seed=0):
    rng = np.random.default_rng(seed)
    ends = (vertices * rng.random((count, 2)) ** 2).astype(int).tolist()
    return [(f"v{a}", f"v{b}", weight) for (a, b), weight in zip(ends, rng.integers(1, 6, count).tolist(), strict=True)]


def as_csv(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def build_from(folder, edges, overrides=(), **options):
    return build_edges(folder, "e.csv", as_csv("src,dst,weight", edges), overrides, **options)


def assert_is_svd_of(graph, entries, name="svd"):
    """`entries` are ((type, key), (type, key), value)."""
    result, values = graph.result(name).to_pydict(), graph.singular_values(name)
    place = {vertex: index for index, vertex in enumerate(zip(result["type"], result["key"], strict=True))}
    matrix, u, v = np.zeros((len(place), len(place))), np.array(result["u"]), np.array(result["v"])
    for source, target, value in entries:
        matrix[place[source], place[target]] += value
    np.testing.assert_allclose(values, np.linalg.svd(matrix, compute_uv=False)[: len(values)], rtol=1e-8)
    for error in (matrix @ v - u * values, matrix.T @ u - v * values):
        assert (np.linalg.norm(error, axis=0) <= 1e-8 * values).all()
    for vectors in (u, v):
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-10)


def typed(graph, edges):
    (type,) = graph.manifest.vertex_types
    return [((type, a), (type, b), weight) for a, b, weight in edges]


@pytest.mark.parametrize("layout", ["grid", "cut"])
@pytest.mark.parametrize("direction", ["directed", "undirected"])
def test_the_adjacency_matrix_with_loops_and_parallel_edges(tmp_path, layout, direction):
    edges = random_edges(300, 3000)
    graph = build_from(tmp_path, edges, {"transform.direction": direction, "partition.parts": 4, **TINY_TASKS})
    result = svd(graph, 5, layout=layout, memory=0)
    back = [(b, a, weight) for a, b, weight in edges if a != b and direction == "undirected"]
    assert_is_svd_of(graph, typed(graph, edges + back))
    assert result.summary["method"] == "lanczos"
    assert graph.result("svd").column_names == ["id", "type", "key", "u", "v"]
    assert not [file for file in (graph.root / "_work").files() if "linalg" in file.uri]


def test_on_each_engine_and_on_s3_and_warm(tmp_path, engine, bucket):
    edges = random_edges(300, 2000)
    svd(build_from(tmp_path, edges[:-20], out=bucket), 3)
    graph = build_from(tmp_path, edges, out=bucket)
    assert svd(graph, 3, engine).summary["warm_start"] == 2
    assert_is_svd_of(graph, typed(graph, edges))


@pytest.fixture
def ratings():
    rated = [(user, film, stars, stars**2, "x") for user, film, stars in random_edges(40, 300)]
    knows = [edge[:2] for edge in random_edges(30, 50, seed=1)]
    files = {"ratings.csv": as_csv("user,film,stars,views,note", rated), "friends.csv": as_csv("a,b", knows)}
    return files, [(("User", user), ("Film", film), stars) for user, film, stars, *_ in rated], knows


@pytest.mark.parametrize("direction", ["directed", "undirected"])
def test_one_edge_type_gives_its_biadjacency_from_source_to_target(tmp_path, ratings, direction):
    files, rated, _ = ratings
    graph = build(tmp_path, RATINGS, files, overrides={"transform.direction": direction})
    summary = svd(graph, 4, edges="RATED").summary
    assert_is_svd_of(graph, rated)
    assert (summary["row_type"], summary["column_type"]) == ("User", "Film")
    assert summary["shape"] == [len(graph.vertices("User")), len(graph.vertices("Film"))]


def test_edge_types_weights_and_names(tmp_path, ratings):
    files, rated, knows = ratings
    graph = build(tmp_path, RATINGS, files)
    svd(graph, 3)
    svd(graph, 3, edges=["RATED"], weight="views", name="views")
    svd(graph, 3, edges=["RATED"], weight="none", name="counts")
    assert_is_svd_of(graph, rated + [(("User", a), ("User", b), 1) for a, b in knows])
    assert_is_svd_of(graph, [(a, b, stars**2) for a, b, stars in rated], "views")
    assert_is_svd_of(graph, [(a, b, 1) for a, b, _ in rated], "counts")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": 0}, "svd.rank: 0 will not do"),
        ({"rank": 50, "edges": "RATED"}, "rank is 50, but the graph has only"),
        ({"rank": 2, "edges": "RATES"}, "Did you mean 'RATED'?"),
        ({"rank": 2, "edges": "RATED", "weight": "note"}, "RATED edges have no numeric property 'note'"),
        ({"rank": 2, "edges": "RATED", "weight": "views"}, "has no finite 'views'"),
        ({"rank": 2, "name": "../up"}, "cannot name a result"),
        ({"rank": 2, "methd": "tsqr"}, "Did you mean 'method'?"),
        ({"rank": 2, "method": "lanczos", "max_passes": 3}, "did not reach the tolerance"),
    ],
)
def test_a_failed_job_says_why_and_leaves_nothing(tmp_path, ratings, settings, message):
    graph = build(tmp_path, RATINGS, ratings[0] | {"ratings.csv": ratings[0]["ratings.csv"] + "v1,v1,3,,x\n"})
    files = graph.root.files()
    with fails(message):
        svd(graph, **settings)
    assert graph.root.files() == files


def test_a_refresh_starts_from_the_last_result_though_ids_have_moved(tmp_path):
    edges = random_edges(400, 4000)
    svd(build_from(tmp_path, edges, TINY_TASKS), 6)
    changed = [(f"new{index}", "v399", 1e-5) for index in range(30)] + edges
    graph = build_from(tmp_path, changed, TINY_TASKS)
    warm, cold = svd(graph, 6, memory=0).summary, svd(graph, 6, name="cold").summary
    assert_is_svd_of(graph, typed(graph, changed))
    assert (warm["warm_start"], cold["warm_start"]) == (2, None)
    assert warm["passes"] <= 0.7 * cold["passes"]


def test_the_refresh_job_commits_once_for_a_snapshot_and_its_settings(tmp_path):
    edges = random_edges(50, 300)
    graph = build_from(tmp_path, edges)
    spec = load_spec(tmp_path / "spec.yaml", ["refresh.svd.rank=3", "refresh.svd.schedule=@weekly"])
    assert spec.refresh["svd"].schedule == "@weekly"
    uri = run_refresh(spec, "svd", graph)
    assert run_refresh(spec, "svd", graph) == uri == graph.results()["svd"].uri
    assert_is_svd_of(graph, typed(graph, edges))
    assert svd(graph, 4).uri != uri
    assert len(graph.singular_values()) == 4


def test_the_command(tmp_path):
    graph = build_from(tmp_path, [("a", "b", 3), ("c", "d", 4)])
    assert "values     4 3\n" in cli("svd", graph.root, "--rank", 2)
    assert "Nothing has changed" in cli("svd", graph.root, "--rank", 2)
    assert "svd: u, v by svd, from this snapshot" in cli("show", graph.root)
    assert json.loads(cli("show", graph.root, "--json"))["results"]["svd"]["snapshot"] == 1
    assert "Did you mean 'lanczos'?" in cli("svd", graph.root, "--rank", 2, "--method", "lancos", status=1)
    np.testing.assert_allclose(open_graph(graph.root.uri).singular_values(), [4, 3])


def test_graphs_without_edges(tmp_path):
    spec = {"sources": {"v": "v.csv"}, "vertices": {"V": {"from": "v", "key": "id"}}}
    graph = build(tmp_path, spec, {"v.csv": "id\na\nb\n"})
    assert graphbuilder_ops.svd(graph, 2).summary["values"] == [0, 0]
    with fails("only 0 vertices"):
        svd(build_from(tmp_path / "empty", []), 1)
