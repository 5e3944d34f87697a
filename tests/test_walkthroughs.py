"""The manual's walk-throughs end as they say. tests/handoff follows the first with a real Neo4j."""

from collections import defaultdict
from pathlib import Path

import ladybug
import pyarrow.parquet as pq
import pytest

from graphbuilder_ops import history, open_graph, similar
from tests.walkthroughs import Reader, follow_the_shops_nights


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_tables_reach_a_database_every_night(monkeypatch):
    def ask(cypher):
        with ladybug.Database("shop.lbug", buffer_pool_size=1 << 28) as database, ladybug.Connection(database) as link:
            return link.execute(cypher).get_all()

    monkeypatch.setenv("SHOP_DB", "shop.lbug")
    follow_the_shops_nights(ask)
    assert len(history("graphs/shop")) == 3


def test_documents_give_their_themes_as_topics():
    def topics_by_theme():
        found = defaultdict(set)
        for row in open_graph("graphs/notes").sql("SELECT key, topics_topic FROM Document").to_pylist():
            found[row["key"].partition("-")[0]].add(row["topics_topic"])
        return found

    reader = Reader("documents-to-topics.md")
    reader.read_until("New documents")
    before = topics_by_theme()
    assert sorted(map(list, before.values())) == [[0], [1], [2]]
    assert "rudder" in Path("notes.html").read_text()
    reader.read_until()
    assert topics_by_theme() == before | {"today.txt": before["sailing"]}


def test_embeddings_predict_the_blank_teams():
    reader = Reader("graph-to-predictions.md")
    reader.read_until("A new colleague")
    graph = open_graph("graphs/company")
    assert all(int(key[1:]) < 200 for key in similar(graph, "p1", top=5)["key"].to_pylist())
    blank = graph.sql("SELECT key, train_prediction FROM Person WHERE team IS NULL").to_pylist()
    right = [row["train_prediction"] == ["sales", "support", "research"][int(row["key"][1:]) // 200] for row in blank]
    assert len(right) == 300
    assert sum(right) > 0.95 * 300
    reader.read_until()
    exported = {row["key"]: row for row in pq.read_table("handoff/vertices/Person").to_pylist()}
    assert len(exported) == 601
    assert (exported["newcomer"]["predict_prediction"], len(exported["newcomer"]["embed"])) == ("research", 16)
