"""What one run keeps for the next: models, and the signs and numbers that a refresh lines up with."""

import json

import networkx as nx
import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_ops import embed, recommend, svd, topics, train
from graphbuilder_ops.jobs.results.recommend_for import recommend_for
from tests.ops.analytics.programs.graphs import build_both, by_key, random_edges
from tests.ops.analytics.test_embed import GROUPS, cosine, planted, rows, small_blocks, vectors
from tests.ops.analytics.test_factors import TASTES, THEMES, cinema
from tests.ops.analytics.test_structure import plain
from tests.support import build, cli, fails


@pytest.mark.parametrize("options", [{}, {"warm": False}, {"method": "gramian"}])
def test_a_refresh_keeps_the_signs_of_singular_vectors(tmp_path, options):
    """A path is symmetric, so whichever end is a little heavier decides a first run's sign."""
    found = []
    for heavier in (0, 5):
        edges = [(str(at), str(at + 1), 1 + 0.01 * (at == heavier)) for at in range(6)] + [
            (str(at), str(at), 3) for at in range(7)
        ]
        svd(graph := build_both(tmp_path, range(7), edges, directed=False)[0], 4, **options)
        found.append([np.array(graph.result("svd")[side].to_pylist()) for side in "uv"])
    np.testing.assert_allclose(found[1], found[0], atol=0.05)
    svd(graph, 4, name="first")
    assert not np.allclose(graph.result("first")["v"].to_pylist(), found[0][1], atol=0.05)


@pytest.mark.parametrize("warm", [True, False])
def test_a_refresh_keeps_the_numbers_of_topics(tmp_path, warm):
    rng, found = np.random.default_rng(0), []
    themes = [0] * 22 + [1] * 20 + [2] * 18 + [2] * 8  # the smallest topic becomes the largest
    lines = [f"d{n},{' '.join(rng.choice(THEMES[theme], 30))}\n" for n, theme in enumerate(themes)]
    for count in (60, 68):
        spec = {"as": "doc-words", "sources": {"input": "d.csv"}}
        graph = build(tmp_path, spec, {"d.csv": "id,text\n" + "".join(lines[:count])})
        summary = topics(graph, 3, iterations=100, warm=warm).summary
        found.append([by_key(graph, "topics")[f"d{n}"] for n in range(count)])
    assert found == [themes[:60], themes] and (summary["sweeps"] < 100) == warm
    assert [sorted(topic["words"][:4]) for topic in summary["topics"]] == list(map(sorted, THEMES))


def test_refreshes_of_an_all_but_unchanged_sparse_graph_turn_no_vector(tmp_path):
    edges = list(nx.powerlaw_cluster_graph(1500, 2, 0.5, seed=0).edges)
    embed(graph := plain(tmp_path, edges), 32, rounds=5)
    first = vectors(graph)
    for number in range(4):
        edges.append((f"a{number}", f"b{number}"))
        embed(graph := plain(tmp_path, edges), 32, rounds=5)
    last = vectors(graph)
    assert min(cosine(vector, last[key]) for key, vector in first.items()) > 0.99


def test_a_sparse_graph_gets_the_same_vectors_if_each_edge_is_listed_both_ways(tmp_path):
    edges, found = list(nx.powerlaw_cluster_graph(300, 3, 0.5, seed=0).edges), []
    for name, listed in (("once", edges), ("twice", edges + [(b, a) for a, b in edges])):
        graph = plain(tmp_path / name, listed)
        assert embed(graph, 8).summary["sparseness"] == 1
        found.append(vectors(graph))
    assert min(cosine(vector, found[1][key]) for key, vector in found[0].items()) > 0.999


def test_a_reader_lies_near_their_books_even_if_both_have_one_type(tmp_path):
    edges = [(f"reader{a}", f"book{b}") for a, b, _ in planted(200, 5000)]
    embed(graph := plain(tmp_path, edges), 32)
    found = vectors(graph)
    readers, books = (rows(found, [f"{side}{number}" for number in range(200)]) for side in ("reader", "book"))
    same = np.equal.outer(*[np.arange(200) % GROUPS] * 2)
    assert (readers @ books.T)[same].mean() > 0.9 * (readers @ readers.T)[same].mean()


def test_no_weight_counts_edges_and_rank_takes_any_direction(tmp_path):
    graph, oracle = build_both(tmp_path, range(40), [edge for edge in random_edges(40, 150, 0) if edge[0] != edge[1]])
    graphbuilder_ops.paths(graph, sources="0", weight=None)
    reached = {key: distance for key, distance in by_key(graph, "paths").items() if distance is not None}
    assert reached == nx.shortest_path_length(oracle, "0")
    for direction, turned in (("backward", oracle.reverse()), ("both", nx.MultiGraph(list(oracle.edges(data=True))))):
        turned.add_nodes_from(oracle)
        graphbuilder_ops.rank(graph, direction=direction)
        assert by_key(graph, "rank") == pytest.approx(nx.pagerank(turned, tol=1e-12, max_iter=500), abs=1e-7)


def members(folder, count, extra=()):
    """The first 400 have a group, a cost and tags."""
    spec = {
        "sources": {"people": "people.jsonl", "knows": "knows.csv"},
        "vertices": {
            "P": {
                "from": "people",
                "key": "id",
                "properties": {"group": "string", "cost": "double", "tags": "list<string>"},
            }
        },
        "edges": {"KNOWS": {"from": "knows", "source": {"type": "P", "key": "a"}, "target": {"type": "P", "key": "b"}}},
    }
    people = [
        {"id": key, "group": f"g{key % GROUPS}", "cost": key % GROUPS, "tags": [f"g{key % GROUPS}"]}
        for key in range(400)
    ]
    edges = [edge for edge in planted(480, 6000, inside=0.9) if max(edge[:2]) < count] + list(extra)
    knows = "a,b\n" + "".join(f"{a},{b}\n" for a, b, *_ in edges)
    return build(folder, spec, {"people.jsonl": "\n".join(map(json.dumps, people)), "knows.csv": knows})


def accuracy_of_the_new(graph, name):
    predicted = by_key(graph, name)
    return np.mean([predicted[str(key)] == f"g{key % GROUPS}" for key in range(400, 480)])


def test_vertices_newer_than_the_embedding_are_placed_by_their_neighbours(tmp_path):
    embed(members(tmp_path, 400), 8)
    graph = members(tmp_path, 480, [("far", 401), ("x", "y")])
    summary = train(graph, "group", features="embed", epochs=8).summary
    assert accuracy_of_the_new(graph, "train") > 0.95
    assert [by_key(graph, "train")[key] for key in ("far", "x")] == ["g1", None]
    assert (summary["placed"], summary["unknown"], summary["missing"]) == ({"embed": 81}, 2, {})


def test_a_blank_label_is_no_class_and_a_vertex_without_edges_gets_no_prediction(tmp_path):
    labels = {key: f"g{key % GROUPS}" if key % 5 else " " * (key % 2) for key in range(480)} | {"alone": ""}
    people = "id,group\n" + "".join(f'"{key}","{label}"\n' for key, label in labels.items())
    ends = {"source": {"type": "Person", "key": "a"}, "target": {"type": "Person", "key": "b"}}
    spec = {
        "sources": {"people": "people.csv", "knows": "knows.csv"},
        "vertices": {"Person": {"from": "people", "key": "id", "properties": ["group"]}},
        "edges": {"KNOWS": {"from": "knows", **ends}},
    }
    knows = "a,b\n" + "".join(f"{a},{b}\n" for a, b, *_ in planted(480, 6000, inside=0.9))
    embed(graph := build(tmp_path, spec, {"people.csv": people, "knows.csv": knows}), 8)
    summary = train(graph, "group", epochs=8).summary
    predicted = by_key(graph, "train")
    assert (predicted.pop("alone"), summary["unknown"], sum(summary["vertices"].values())) == (None, 1, 384)
    assert set(predicted.values()) == {f"g{group}" for group in range(GROUPS)}


@pytest.mark.parametrize("label", ["group", "cost", "tags"])
def test_predict_repeats_what_train_predicted(tmp_path, label):
    embed(graph := members(tmp_path, 400), 8)
    train(graph, label, features="embed", epochs=2)
    graphbuilder_ops.predict(graph)
    assert graph.result("predict") == graph.result("train").drop_columns("split")


@pytest.mark.parametrize("options", [{"features": "embed"}, {"features": "cost", "neighbours": True}])
def test_predict_applies_the_kept_net_to_today_s_vertices(tmp_path, engine, monkeypatch, options):
    embed(first := members(tmp_path, 400), 8)
    if "neighbours" in options:  # a feature that says nothing
        graphbuilder_ops.rank(first)
        options = options | {"features": "rank"}
    train(first, "group", epochs=8, hidden=16, **options)
    embed(graph := members(tmp_path, 480), 8)
    small_blocks(monkeypatch, 1 << 16)
    assert graphbuilder_ops.predict(graph, engine=engine, memory=0).summary["vertices"] == 480
    assert accuracy_of_the_new(graph, "predict") > 0.95


def test_predict_runs_again_only_if_the_net_or_one_of_its_features_is_new(tmp_path):
    embed(graph := members(tmp_path, 400), 8, name="places")
    train(graph, "group", features="places", epochs=1)
    first = graphbuilder_ops.predict(graph).id
    assert graphbuilder_ops.predict(graph).id == first
    embed(graph, 8, name="places", seed=1)
    assert (second := graphbuilder_ops.predict(graph).id) > first
    train(graph, "group", features="places", epochs=2)
    assert graphbuilder_ops.predict(graph).id > second


def test_a_net_is_verified_and_refused_for_vectors_that_it_never_saw(tmp_path):
    embed(graph := members(tmp_path, 400), 8)
    with fails("no model 'train'"):
        graphbuilder_ops.predict(graph)
    result = train(graph, "group", features="embed", epochs=1)
    assert "predicted  group for 400 vertices" in cli("predict", graph.uri)
    graphbuilder_ops.report(graph, tmp_path / "report.html")
    embed(graph, 8, align=False, seed=1)
    with fails("not aligned", "Train again"):
        graphbuilder_ops.predict(graph)
    (result.folder / "model/net.npz").write(b"damaged")
    assert "net.npz" in cli("verify", graph.uri, status=1)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_new_user_is_scored_like_a_known_one_with_the_same_history(tmp_path, implicit):
    graph, seen = cinema(tmp_path, {})
    recommend(graph, rank=3, iterations=60, implicit=implicit, top=5)
    stored = next(row for row in graph.result("recommend").to_pylist() if (row["type"], row["key"]) == ("User", "7"))
    history = {film: 1 if (7 + film) % 2 else 5 for user, film in seen if user == 7}
    text = (tmp_path / "ratings.csv").read_text() + "".join(f"new,{film},{stars}\n" for film, stars in history.items())
    later = build(tmp_path, TASTES, {"ratings.csv": text})
    by_name = {f"Film {film}": stars for film, stars in history.items()}
    assert recommend_for(graph, history=by_name) == recommend_for(graph, history=history)
    for found in (recommend_for(graph, 7), recommend_for(graph, history=history), recommend_for(later, "new")):
        assert found["key"].to_pylist() == stored["items"]
        assert found["score"].to_pylist() == pytest.approx(stored["scores"], abs=0.02)
        assert found["caption"].to_pylist() == [f"Film {key}" for key in stored["items"]]
    recommend(later, rank=3, iterations=60, implicit=implicit, seed=1)
    films = {row["key"]: row["item_factors"] for row in later.result("recommend").to_pylist() if row["type"] == "Film"}
    before = {row["key"]: row["item_factors"] for row in graph.result("recommend").to_pylist() if row["type"] == "Film"}
    assert np.median([cosine(np.array(films[str(key)]), np.array(before[str(key)])) for key in range(24)]) > 0.98


def test_one_user_s_list_as_a_command(tmp_path):
    graph, _ = cinema(tmp_path, {})
    with fails("without --for first"):
        recommend_for(graph, 7)
    recommend(graph)
    listed = recommend_for(graph, 7, 2).to_pylist()
    assert cli("recommend", graph.uri, "--for", 7, "--top", 2).split()[2:5] == [
        listed[0]["key"],
        *listed[0]["caption"].split(),
    ]
    assert json.loads(cli("recommend", graph.uri, "--for", 7, "--top", 2, "--json")) == listed
    assert "`engine` is for training" in cli("recommend", graph.uri, "--for", 7, "--engine", "spark", status=1)
    for mistake, fragment in (
        ({"key": "nobody"}, "'nobody'"),
        ({"history": ["x"]}, "no Film vertex 'x'"),
        ({"history": [24]}, "knows no item"),
    ):
        with fails(fragment):
            recommend_for(graph, **mistake)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_holdout_beats_popularity_at_any_scale_of_weights(tmp_path, engine, implicit):
    found, films = [], "".join(f"{film},x\n" for film in range(200))
    for scale in (1, 1024):
        text = "".join(f"{a},{b},{scale * (1 if (a - b) % GROUPS else 5)}\n" for a, b, _ in planted(200, 5000))
        graph = build(
            tmp_path, TASTES, {"ratings.csv": "user,film,stars\n" + text, "films.csv": "film,title\n" + films}
        )
        found.append(recommend(graph, engine, holdout=0.2, implicit=implicit, rank=4, iterations=4).summary)
    ours, baseline = found[0]["scores"], found[0]["baseline_scores"]
    assert ours["recall@10"] == pytest.approx(found[1]["scores"]["recall@10"], abs=0.01)
    assert ours["recall@10"] > 2 * baseline["recall@10"] if implicit else ours["rmse"] < baseline["rmse"]
    assert not graph.results()
