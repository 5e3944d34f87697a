"""links, and the scores of `holdout`."""

import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import ndcg_score

import graphbuilder_ops
from graphbuilder_ops.analytics.scoring import tally
from tests.ops.analytics.programs.graphs import by_key
from tests.ops.analytics.test_embed import GROUPS, ratings, small_blocks
from tests.ops.analytics.test_structure import plain
from tests.support import build, build_edges, cli, fails

SOCIAL = nx.powerlaw_cluster_graph(300, 4, 0.8, seed=0)


@pytest.fixture(scope="module")
def social(tmp_path_factory):
    graph = plain(tmp_path_factory.mktemp("social"), SOCIAL.edges)
    graphbuilder_ops.links(graph)
    return graph


def test_lists_hold_only_new_neighbours_with_the_best_first(social):
    assert social.result("links").column_names == ["id", "type", "key", "keys", "types", "scores"]
    assert social.results()["links"].summary["learnt_from"] > 1000
    for row in social.result("links").to_pylist():
        assert len(set(row["keys"])) == 10 and row["types"] == ["Vertex"] * 10
        assert not set(map(int, row["keys"])) & {int(row["key"]), *SOCIAL[int(row["key"])]}
        assert row["scores"] == sorted(row["scores"], reverse=True)


def test_engines_blocks_and_batches_change_nothing(social, engine, monkeypatch):
    small_blocks(monkeypatch, 1 << 19)
    monkeypatch.setattr("graphbuilder_ops.analytics.neighbours.lists._LEAST_BATCH", 1)
    name = type(engine).__name__
    assert graphbuilder_ops.links(social, engine, name=name, memory=0).summary["blocks"] > 1
    assert by_key(social, name) == by_key(social, "links")


def test_only_types_that_an_edge_type_joins_are_linked(tmp_path):
    graphbuilder_ops.links(graph := ratings(tmp_path), top=3)
    rows = [row for row in graph.result("links").to_pylist() if row["key"] != "unseen"]
    assert all(row["types"] == ["Film" if row["type"] == "User" else "User"] * 3 for row in rows)
    assert np.mean([(int(key) - int(row["key"])) % GROUPS == 0 for row in rows for key in row["keys"]]) > 0.9
    assert by_key(graph, "links")["unseen"] == []


def test_a_graph_too_small_to_learn_from_closes_its_triangles(tmp_path):
    graph = plain(tmp_path, ["ab", "ac", "db", "dc", "de", "xy"])
    assert not graphbuilder_ops.links(graph, top=1).summary["learnt_from"]
    assert (by_key(graph, "links")["a"], by_key(graph, "links")["b"]) == (["d"], ["c"])
    graphbuilder_ops.report(graph, tmp_path / "report.html")
    with fails("no edges"):
        graphbuilder_ops.links(plain(tmp_path / "loop", ["aa"]))


def test_the_metrics_are_the_usual_ones():
    best, rows, hidden = (
        np.array([[5, 1, 7], [2, -1, -1], [3, 4, 0]]),
        np.array([0, 0, 0, 0, 1]),
        np.array([1, 7, 8, 9, 6]),
    )
    ndcg = ndcg_score([np.isin(range(10), hidden[:4])], [[0, 2, 0, 0, 0, 3, 0, 1, 0, 0]], k=3)
    assert tally(best, rows, hidden) == pytest.approx([2, 5, 2, 2 / 4, 2 / 3, ndcg, 1 / 2])


@pytest.mark.parametrize("memory", [1 << 30, 0])
def test_a_holdout_by_time_scores_the_lists_of_the_earlier_graph(tmp_path, memory):
    edges = np.random.default_rng(0).permutation(list(SOCIAL.edges)).tolist()
    text = "src,dst,at\n" + "".join(f"{a},{b},2026-0{1 + (at < 120)}-01\n" for at, (a, b) in enumerate(edges))
    graph = build_edges(tmp_path, "e.csv", text)
    found = graphbuilder_ops.links(graph, holdout="2026-01-15", time="at", memory=memory).summary
    earlier = nx.Graph(edges[120:])
    later = [pair for a, b in edges[:120] if a in earlier and b in earlier for pair in ((a, b), (b, a))]
    assert (found["held_out"], found["skipped"]) == (len(later), 240 - len(later)) and not graph.results()

    rivals = []  # how many beat each pair by Adamic-Adar, and how many at least tie
    for a, b in later:
        reached = [(a, far) for far in nx.descendants_at_distance(earlier, a, 2)]
        scores = {far: score for _, far, score in nx.adamic_adar_index(earlier, reached)}
        own = scores.pop(b, None)
        rivals.append(
            [sum(score > own + margin for score in scores.values()) if own else 10 for margin in (1e-5, -1e-5)]
        )
    most, least = (np.array(rivals) < 10).mean(axis=0)
    assert least <= found["baseline_scores"]["hits@10"] <= most
    assert found["scores"]["hits@10"] > 0.9 * least


def test_the_baseline_between_two_types_is_popularity(tmp_path):
    rng = np.random.default_rng(0)
    pairs = rng.permutation([(user, film) for user in range(30) for film in range(20) if rng.random() < 0.9**film])
    text = "user,film,at\n" + "".join(f"{user},{film},{at}\n" for at, (user, film) in enumerate(pairs))
    ends = {"source": {"type": "User", "key": "user"}, "target": {"type": "Film", "key": "film"}}
    spec = {"sources": {"s": "s.csv"}, "edges": {"SAW": {"from": "s", **ends, "properties": {"at": "long"}}}}
    graph = build(tmp_path, spec, {"s.csv": text})
    found = graphbuilder_ops.links(graph, holdout=200, time="at", top=3).summary
    edges = graph.edges().sort_by("at")
    edges = list(zip(edges["src"].to_pylist(), edges["dst"].to_pylist(), strict=True))
    earlier, types = nx.Graph(edges[:200]), graph.vertices()["type"].to_pylist()
    popular = sorted(earlier, key=lambda id: (-earlier.degree[id], id))
    later = [pair for a, b in edges[200:] if a in earlier and b in earlier for pair in ((a, b), (b, a))]
    hits = [b in [id for id in popular if types[id] != types[a] and id not in earlier[a]][:3] for a, b in later]
    assert found["baseline"] == "popularity"
    assert found["baseline_scores"]["hits@3"] == pytest.approx(np.mean(hits)) and np.mean(hits) > 0.2
    for job in (graphbuilder_ops.links, graphbuilder_ops.recommend):
        with fails("The holdout 0 leaves no edges"):
            job(graph, holdout=0, time="at")


def test_a_holdout_prints_its_scores_and_replaces_no_result(social):
    before = social.results()
    printed = cli("links", social.uri, "--holdout", "10%", "--top", 5)
    assert all(word in printed for word in ("hits@5", "recall@5", "ndcg@5", "mrr@5", "Adamic-Adar"))
    assert social.results() == before


def test_mistakes_in_a_holdout_are_named(social, tmp_path):
    for settings, fragment in (
        ({"holdout": 2}, "between 0 and 1"),
        ({"holdout": "soon"}, "neither a share nor a time"),
        ({"holdout": "2026-01-01"}, "--time"),
        ({"holdout": 5, "time": "at"}, "'at'"),
        ({"time": "at"}, "only for a `holdout`"),
        ({"holdout": "10%", "time": "at"}, "drawn at random"),
        ({"holdout": 1e-9}, "hides no new edge"),
    ):
        with fails(fragment):
            graphbuilder_ops.links(social, **settings)
    with fails("only prints scores"):
        build(tmp_path, {"as": "edges", "sources": {"input": "e.csv"}, "refresh": {"links": {"holdout": 0.1}}})


def test_a_holdout_by_time_names_the_edge_types_that_have_one(tmp_path):
    ends = {"from": "s", "source": {"type": "V", "key": "a"}, "target": {"type": "V", "key": "b"}}
    spec = {"sources": {"s": "s.csv"}, "edges": {"KNOWS": ends, "MET": ends | {"properties": {"at": "date"}}}}
    graph = build(tmp_path, spec, {"s.csv": "a,b,at\nx,y,2026-01-01\n"})
    with fails("only MET can be split", "--edges MET"):
        graphbuilder_ops.links(graph, holdout="2026-01-01")
