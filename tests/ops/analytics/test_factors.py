"""The topics and recommend jobs."""

import numpy as np
import pytest

import graphbuilder_ops
from graphbuilder_ops import load_spec, recommend, topics
from graphbuilder_ops.jobs.results.analyse import run_refresh
from tests.support import TINY_TASKS, build, build_edges, cli, fails, load_into_ladybug

THEMES = [["sail", "mast", "tide", "reef"], ["oven", "loaf", "salt", "yeast"], ["pawn", "rook", "king", "mate"]]
TASTES = {
    "sources": {"ratings": "ratings.csv", "films": "films.csv"},
    "vertices": {"Film": {"from": "films", "key": "film", "properties": ["title"]}},
    "edges": {
        "RATED": {
            "from": "ratings",
            "source": {"type": "User", "key": "user"},
            "target": {"type": "Film", "key": "film"},
            "weight": "stars",
        }
    },
}


def corpus(folder, **sections):
    rng = np.random.default_rng(0)
    text = "id,text\n" + "".join(f"d{n},{' '.join(rng.choice(THEMES[n % 3], 30))}\n" for n in range(60)) + "blank,?\n"
    return build(folder, {"as": "doc-words", "sources": {"input": "d.csv"}} | sections, {"d.csv": text})


def cinema(folder, overrides=TINY_TASKS, **sections):
    """Users like the films whose number has their parity, and rate three in four of those, and a few others."""
    rng = np.random.default_rng(0)
    pairs = [(u, f) for u in range(40) for f in range(24) if rng.random() < (0.25 if (u + f) % 2 else 0.75)]
    files = {
        "ratings.csv": "user,film,stars\n" + "".join(f"{u},{f},{1 if (u + f) % 2 else 5}\n" for u, f in pairs),
        "films.csv": "film,title\n" + "".join(f"{film},Film {film}\n" for film in range(25)),
    }
    return build(folder, TASTES | sections, files, overrides=overrides), set(pairs)


def test_topics_come_from_the_raw_counts_also_after_tfidf(tmp_path):
    plain, weighed = corpus(tmp_path / "a"), corpus(tmp_path / "b", tabulate=[{"function": "tfidf"}])
    found, again = (topics(graph, 3, iterations=100).summary for graph in (plain, weighed))
    assert (found["weight"], again["weight"], found["tokens"]) == ("weight", "count", 1800)
    assert found["topics"] == again["topics"]
    words = [sorted(topic["words"][:4]) for topic in found["topics"]]
    assert sorted(words) == sorted(map(sorted, THEMES))
    for row in weighed.result("topics").to_pylist():
        if row["type"] == "Word":
            assert row["key"] in words[np.argmax(row["probabilities"])]
        if row["type"] == "Word" or row["key"] == "blank":
            assert (row["topic"], row["topics"]) == (None, [0, 0, 0])
        else:
            assert words[row["topic"]] == sorted(THEMES[int(row["key"][1:]) % 3])
            assert row["topics"][row["topic"]] > 0.9


@pytest.mark.parametrize("settings", [{"implicit": False}, {}, {"alpha": 1}, {"weight": "none"}])
def test_users_get_unseen_films_of_their_taste(tmp_path, settings):
    graph, seen = cinema(tmp_path)
    found = recommend(graph, top=30, rank=2, **settings).summary
    assert (found["implicit"], found["entries"]) == (settings.get("implicit", True), len(seen))
    assert found["examples"][0]["items"][0].startswith("Film ")
    rows, hits = graph.result("recommend").to_pylist(), []
    films = {row["key"]: row["item_factors"] for row in rows if row["type"] == "Film"}
    assert all(row["items"] is None for row in rows if row["type"] == "Film")
    for row in (row for row in rows if row["type"] == "User"):
        user, items = int(row["key"]), list(map(int, row["items"]))
        assert sorted(items) == [film for film in range(24) if (user, film) not in seen]
        np.testing.assert_allclose(
            row["scores"], np.dot([films[it] for it in row["items"]], row["user_factors"]), atol=1e-5
        )
        hits += [(user + items[0]) % 2 == 0] * any((user + item) % 2 == 0 for item in items)
    assert np.mean(hits) >= 0.9


def test_an_undirected_type_keeps_its_users_and_items(tmp_path):
    graph, _ = cinema(tmp_path, {}, transform={"direction": "undirected"})
    found = recommend(graph).summary
    assert (found["row_type"], found["column_type"]) == ("User", "Film")


def test_spark_gives_the_same_results_in_one_task_and_distributed(tmp_path, spark_engine):
    for job, graph, settings in (
        (topics, corpus(tmp_path / "a"), {"topics": 3, "iterations": 2}),
        (recommend, cinema(tmp_path / "b", {})[0], {"iterations": 1}),
    ):
        expected = job(graph, name="here", **settings).summary
        for name, memory in (("small", 1 << 30), ("spread", 0)):
            assert job(graph, engine=spark_engine, name=name, memory=memory, **settings).summary == expected
            assert graph.result(name) == graph.result("here")


def test_as_commands_and_refresh_jobs_and_in_a_database(tmp_path):
    text = corpus(tmp_path / "a", refresh={"topics": {"topics": 2, "iterations": 5}})
    assert "1,800 words, from the weight of CONTAINS" in cli("topics", text.uri, "--topics", 3, "--iterations", 5)
    run_refresh(load_spec(tmp_path / "a/spec.yaml"), "topics", text)
    assert len(text.results()["topics"].summary["topics"]) == 2
    graph, _ = cinema(tmp_path / "b", {})
    assert "feedback   implicit" in cli("recommend", graph.uri, "--implicit", "--top", 2)
    graphbuilder_ops.export(graph, "ladybug", tmp_path / "out", results=["recommend"])
    loaded = load_into_ladybug(tmp_path / "out")("MATCH (u:User) RETURN u.key, u.recommend_items")
    assert dict(loaded) == {it["key"]: it["items"] for it in graph.result("recommend").to_pylist() if it["items"]}


def test_a_graph_of_one_vertex_type_needs_its_edges_named(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst,weight\nann,tea,2\nann,jam,1.5\nbob,tea,4\njam,tea,3\n")
    with fails("name it with --edges: EDGE"):
        recommend(graph)
    with fails("whole numbers"):
        topics(graph, 2, edges="EDGE")
    recommend(graph, edges="EDGE")
    found = {row["key"]: row["items"] for row in graph.result("recommend").to_pylist()}
    assert found == {"ann": [], "bob": ["jam"], "tea": [], "jam": []}


def test_an_empty_graph_is_refused(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst\n")
    for job in (recommend, lambda graph: topics(graph, 2)):
        with fails("no edges to learn from"):
            job(graph)
    assert not graph.results()
