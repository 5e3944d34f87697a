"""embed and similar, on graphs with planted groups and against dense linear algebra."""

import json

import numpy as np
import pytest
import scipy.linalg
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import graphbuilder_ops
from graphbuilder_ops import embed, similar, svd
from graphbuilder_ops.spec.tasks import Tasks
from tests.ops.analytics.test_svd import as_csv, build_from
from tests.support import TINY_TASKS, build, cli, fails

METHODS = ["propagated", "spectral"]
GROUPS = 4


def planted(vertices=400, count=3000, seed=0, inside=0.8):
    """A vertex's group is its number modulo GROUPS."""
    rng = np.random.default_rng(seed)
    ends = rng.integers(vertices, size=(count, 2))
    ends[:, 1] += np.where(rng.random(count) < inside, ends[:, 0] % GROUPS - ends[:, 1] % GROUPS, 0)
    return [(a, b, 1) for a, b in ends.tolist()]


def vectors(graph, name="embed"):
    result = graph.result(name).to_pydict()
    return {key: np.array(vector) for key, vector in zip(result["key"], result["vector"], strict=True)}


def rows(found, keys):
    return np.array([found[str(key)] for key in keys])


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def accuracy(found, count=400):
    x, y = rows(found, range(count)), np.arange(count) % GROUPS
    return LogisticRegression().fit(x[: count // 4], y[: count // 4]).score(x[count // 4 :], y[count // 4 :])


def small_blocks(monkeypatch, size=1 << 14):
    monkeypatch.setattr(graphbuilder_ops.Graph, "tasks", Tasks(size=size))


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    graph = build_from(tmp_path_factory.mktemp("groups"), planted(), TINY_TASKS)
    embed(graph, 16)
    return graph


@pytest.mark.parametrize("method", METHODS)
def test_planted_groups_are_found(groups, method):
    embed(groups, 8, method=method, name=method)
    found = vectors(groups, method)
    assert accuracy(found) > 0.95
    np.testing.assert_allclose(np.linalg.norm(list(found.values()), axis=1), 2**0.5, rtol=1e-5)
    assert groups.result(method).column_names == ["id", "type", "key", "vector"]


@pytest.mark.parametrize("regularization", [0, 0.5])
def test_spectral_vectors_are_the_leading_eigenvectors(tmp_path, monkeypatch, regularization):
    edges = [(a, b, 1 + (a + b) % 3) for a, b, _ in planted(240, 1500)]
    graph, matrix = build_from(tmp_path, edges), np.zeros((240, 240))
    small_blocks(monkeypatch)
    embed(graph, 4, method="spectral", regularization=regularization, tolerance=1e-7, length=1, memory=0)
    for a, b, weight in edges:
        matrix[[a, b], [b, a]] += weight
    degrees = matrix.sum(axis=1)
    degrees += regularization * np.exp(np.log(degrees).mean())
    expected = normalize(np.linalg.eigh(matrix / np.sqrt(np.outer(degrees, degrees)))[1][:, -4:])
    found = rows(vectors(graph), range(240))
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_engines_and_blocks_change_nothing(groups, engine, monkeypatch):
    name = type(engine).__name__
    embed(groups, 16, rounds=2, name=f"whole-{name}")
    small_blocks(monkeypatch)
    embed(groups, 16, engine, rounds=2, name=name, memory=0)
    whole, spread = (rows(vectors(groups, it), range(400)) for it in (f"whole-{name}", name))
    np.testing.assert_allclose(spread, whole, atol=5e-3)


@pytest.mark.parametrize("options", [{}, {"directed": True}, {"method": "spectral", "dim": 4}])
def test_a_refresh_is_warm_aligned_and_reports_its_drift(tmp_path, monkeypatch, options):
    small_blocks(monkeypatch, 1 << 17)
    edges, options = planted(800, 8000), {"dim": 32} | options
    first = build_from(tmp_path, edges)
    cold, old = embed(first, **options), vectors(first)
    assert embed(first, **options).id == cold.id
    # New vertices shift the ids, and one vertex leaves.
    added = planted(808, 70, seed=1) + [(800 + it, it, 1) for it in range(8)]
    second = build_from(tmp_path, [edge for edge in edges[50:] + added if 7 not in edge[:2]])
    warm, new = embed(second, **options), vectors(second)
    keys = sorted(old.keys() & new.keys(), key=int)
    before, after = rows(old, keys), rows(new, keys)
    cosines = (normalize(before) * normalize(after)).sum(axis=1)
    assert warm.summary["warm_start"] == warm.summary["aligned_to"] == cold.id
    assert "method" in options or warm.summary["passes"] <= cold.summary["passes"] / 2
    assert np.median(cosines) > 0.98
    assert warm.summary["drift"]["median_cosine"] == pytest.approx(np.median(cosines), abs=2e-4)
    assert (warm.summary["drift"]["compared"], warm.summary["drift"]["moved"]) == (799, (cosines < 0.9).sum())
    if not options.get("directed"):
        np.testing.assert_allclose(
            scipy.linalg.orthogonal_procrustes(after, before)[0], np.eye(options["dim"]), atol=1e-3
        )


def test_a_warm_start_does_not_hold_on_to_a_graph_that_is_gone(tmp_path):
    embed(build_from(tmp_path, planted(inside=0)), 8)
    graph = build_from(tmp_path, planted(seed=1))
    summary = embed(graph, 8).summary
    assert summary["passes"] > 13 and summary["drift"]["median_cosine"] < 0.7
    assert accuracy(vectors(graph)) > 0.95


def test_other_settings_start_cold_and_align_where_they_can(groups):
    first = embed(groups, 4, name="other")
    reseeded = embed(groups, 4, name="other", seed=1).summary
    assert (reseeded["warm_start"], reseeded["aligned_to"]) == (None, first.id)
    assert embed(groups, 6, name="other").summary["drift"] is None
    assert embed(groups, 6, name="other", align=False).summary["drift"] is None


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_weights_count_at_any_scale(tmp_path, scale):
    edges = [(a, b, scale * (20 if (a - b) % GROUPS == 0 else 1)) for a, b, _ in planted(count=6000, inside=0)]
    graph = build_from(tmp_path, edges)
    embed(graph, 8)
    embed(graph, 8, weight="none", name="plain")
    assert accuracy(vectors(graph)) > 0.9 > 0.5 > accuracy(vectors(graph, "plain"))


def test_directed_vectors_tell_sources_from_targets(tmp_path):
    edges = [(f"in{a}", f"hub{b}", 1) for a in range(10) for b in range(3)]
    edges += [(f"hub{b}", f"out{a}", 1) for a in range(10) for b in range(3)]
    graph = build_from(tmp_path, edges + planted())
    embed(graph, 16)
    embed(graph, 16, directed=True, name="roles")
    plain, roles = vectors(graph), vectors(graph, "roles")
    assert cosine(plain["in0"], plain["out0"]) > 0.99 and cosine(roles["in0"], roles["in1"]) > 0.99
    assert not roles["in0"][8:].any() and not roles["out0"][:8].any()


@pytest.mark.parametrize("method", METHODS)
def test_small_components_have_vectors_of_their_own(tmp_path, method):
    paths = [(f"c{number}-{at}", f"c{number}-{at + 1}", 1) for number in range(100) for at in range(1 + number % 2)]
    graph = build_from(tmp_path, planted() + paths)
    embed(graph, 32, method=method)
    found = vectors(graph)
    firsts, seconds = (normalize(rows(found, [f"c{number}-{at}" for number in range(100)])) for at in (0, 1))
    assert ((firsts @ seconds.T).argmax(axis=1) == np.arange(100)).all()
    assert accuracy(found) > 0.9


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("edges", [["ab"], ["aa"], ["ab", "bc", "ca"], ["ab", "ac", "ad"], ["ab", "cd"]])
def test_graphs_smaller_than_a_vector(tmp_path, method, edges):
    for weight in (1, 2):
        graph = build_from(tmp_path, [(a, b, weight) for a, b in edges])
        embed(graph, method=method)
        np.testing.assert_allclose(np.linalg.norm(list(vectors(graph).values()), axis=1), 2**0.5, rtol=1e-4)


def ratings(folder, **options):
    """Users and films share keys, and the film `unseen` has no edge."""
    spec = {
        "sources": {"ratings": "ratings.csv", "films": "films.csv"},
        "vertices": {"Film": {"from": "films", "key": "film"}},
        "edges": {
            "RATED": {
                "from": "ratings",
                "source": {"type": "User", "key": "user"},
                "target": {"type": "Film", "key": "film"},
            }
        },
    }
    films = as_csv("film", [[it] for it in [*range(200), "unseen"]])
    edges = [edge[:2] for edge in planted(200, 3000)]
    return build(folder, spec, {"ratings.csv": as_csv("user,film", edges), "films.csv": films}, **options)


@pytest.mark.parametrize("method", METHODS)
def test_a_bipartite_graph_with_an_isolated_vertex(tmp_path, method):
    graph = ratings(tmp_path)
    assert embed(graph, 4, method=method, edges="RATED").summary["without_edges"] == 1
    assert not vectors(graph)["unseen"].any()
    for among in ("Film", "User"):
        nearest = similar(graph, 5, type="User", among=among).to_pylist()
        assert {(row["type"], int(row["key"]) % GROUPS) for row in nearest} == {(among, 1)}
    with fails("Film", "User", "--type"):
        similar(graph, "5")
    with fails("zeros"):
        similar(graph, "unseen")


def test_similar_is_the_exact_ranking(groups):
    found = vectors(groups)
    expected = sorted(((cosine(found["3"], it), key) for key, it in found.items() if key != "3"), reverse=True)
    for top in (7, 1000):
        nearest = similar(groups, "3", top).to_pydict()
        assert nearest["key"] == [key for _, key in expected[:top]]
        np.testing.assert_allclose(nearest["cosine"], [value for value, _ in expected[:top]], atol=1e-9)
    svd(groups, 3)
    assert len(similar(groups, "3", result="svd", column="v")) == 10
    with fails("u, v", "column"):
        similar(groups, "3", result="svd")


def test_similar_lists_only_today_s_vertices(tmp_path):
    first = build_from(tmp_path, planted())
    embed(first, 8)
    gone, *others = similar(first, "0", 4)["key"].to_pylist()
    second = build_from(tmp_path, [edge for edge in planted() if int(gone) not in edge[:2]] + [("new", 0, 1)])
    assert similar(second, "0", 3)["key"].to_pylist() == others
    with fails("newer than the result"):
        similar(second, "new")


def test_mistakes_are_named(tmp_path):
    for fragment, edges in {"-2": [(1, 2, 1), (2, 3, -2)], "is 0": [(1, 2, 0)]}.items():
        graph = build_from(tmp_path / fragment, edges)
        with fails(fragment, "`none`"):
            embed(graph)
        assert not graph.results()
    with fails("even"):
        embed(graph, 3, directed=True)
    with fails("no result 'embed'"):
        similar(graph, "1")


def test_the_commands(groups):
    assert "27 passes" in cli("embed", groups.uri, "--dim", 4, "--name", "typed")
    listed = json.loads(cli("similar", groups.uri, 3, "--top", 2, "--json"))
    assert listed == similar(groups, "3", 2).to_pylist()
    assert "vertex 'nobody'" in cli("similar", groups.uri, "nobody", status=1)
