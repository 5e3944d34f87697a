"""The report says what is so, to a reader who does not know the build."""

import shlex
from pathlib import Path

import pytest

import graphbuilder_ops
from graphbuilder_ops import report
from tests.ops.explore.test_vertex import run
from tests.ops.reports.test_report import hints, panels, rows
from tests.support import build

SHOP = """
sources: {people: hidden-people.csv, orders: hidden-orders.csv}
vertices:
  Person: {from: people, key: id, properties: {name: string}}
edges:
  BOUGHT: {from: orders, source: {type: Person, key: who}, target: {type: Item, key: item}, dangling: drop}
  SOLD_IN: {from: orders, source: {type: Item, key: item}, target: {type: Shop, key: shop}, duplicates: merge}
"""
LONG = "A title that is much too long to stand beside a dot in any picture"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    orders = "".join(f"p{n % 20},i{n % 30},s{n % 2}\n" for n in range(300))
    files = {
        "hidden-people.csv": f"id,name\np0,{LONG}\np0,{LONG}\n,secret\n" + "".join(f"p{n},\n" for n in range(1, 20)),
        "hidden-orders.csv": f"who,item,shop\n{orders}secret,i1,s1\np1,i1,\n",
    }
    return build(tmp_path_factory.mktemp("shop"), SHOP, files)


def test_rows_are_told_apart_by_fate_source_and_type_without_paths_or_values(shop, tmp_path, engine):
    found = panels(path := report(shop, tmp_path / "r.html", engine))
    assert next(iter(found)) == "Schema" and ["Person", "20", "name string"] in rows(found["Schema"])
    assert sorted(rows(found["Rejected rows"])) == [
        ["dangling endpoint", "orders", "BOUGHT", "1"],
        ["empty endpoint", "orders", "SOLD_IN", "1"],
        ["empty key", "people", "Person", "1"],
    ]
    assert [count for _, count in rows(found["Merged rows"])] == ["271", "1"]
    assert rows(found["Rows left out"]) == [["undeclared vertex", "1"]]
    assert not any(word in Path(path).read_text() for word in ("secret", "hidden", str(shop.root)))
    assert LONG in [row[0] for row in rows(found["Hubs and their neighbours"])]


def test_the_hubs_are_those_of_the_chosen_edges(shop, tmp_path, engine):
    drawn = hints(panels(report(shop, tmp_path / "r.html", engine, edges="SOLD_IN"))["Hubs and their neighbours"])
    assert {hint[0] for hint in drawn} == {"s", "i"} and len(drawn) >= 30


def test_a_personalised_rank_says_so(shop, tmp_path):
    graphbuilder_ops.rank(shop, sources=["p0"])
    assert (
        f"restarting from {LONG}"
        in panels(report(shop, tmp_path / "r.html"))["Top-ranked vertices, personalised"].text()
    )


@pytest.mark.parametrize(("weights", "target"), [((1, 1, 1), "A"), ((-1, 2, 1), "B"), ((0.5, 2.5, 1), "B")])
def test_each_suggested_command_runs(tmp_path, weights, target):
    edge = {"from": "e", "source": {"type": "A", "key": "a"}, "target": {"type": target, "key": "b"}, "weight": "w"}
    lines = "a,b,w\nx,y,{}\ny,z,{}\nw,z,{}\n".format(*weights)
    graph = build(tmp_path, {"sources": {"e": "e.csv"}, "edges": {"AN EDGE": edge}}, {"e.csv": lines})
    commands = [shlex.split(command) for _, command in rows(panels(report(graph))["Not computed yet"])]
    assert ("recommend" in [words[1] for words in commands]) == (target == "B")
    for _, name, _, *options in commands:
        run(name, graph.uri, *options)
    assert "Not computed yet" not in panels(report(graph))


def test_the_maps_clusters_are_named_after_what_sets_them_apart(tmp_path, engine):
    genres = ["Horror", "Western", "Musical"]
    lines = "".join(f"{n},{genres[n % 3]}\n{n},Film\n" for n in range(90))
    edge = {"from": "e", "source": {"type": "Movie", "key": "a"}, "target": {"type": "Genre", "key": "b"}}
    graphbuilder_ops.embed(
        graph := build(tmp_path, {"sources": {"e": "e.csv"}, "edges": {"IN": edge}}, {"e.csv": f"a,b\n{lines}"}), 4
    )
    names = panels(report(graph, engine=engine))["Map of the embeddings"].css(".roomy .region")
    assert {name.text().split()[1] for name in names} >= set(genres)


def test_graphs_built_with_as_are_headed_by_their_folder_or_their_input(tmp_path):
    (tmp_path / "roads.csv").write_text("a,b\nx,y\n")
    for folder, title in (("follows", "follows"), ("graph", "roads")):
        run("build", tmp_path / "roads.csv", "--as", "edges", "--out", tmp_path / folder)
        assert f"<h1><bdi>{title}</bdi></h1>" in Path(report(tmp_path / folder)).read_text()
