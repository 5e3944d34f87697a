"""One vertex and its neighbours, against networkx."""

import json
import random
from collections import Counter

import networkx as nx
import pytest
from typer.testing import CliRunner

import graphbuilder_ops
from graphbuilder_ops.cli.commands import app
from graphbuilder_ops.explore import finding, groups, neighbours
from graphbuilder_ops.explore.neighbours import NEIGHBOUR, edge_pages
from graphbuilder_ops.explore.vertices import placement
from graphbuilder_ops.store import tables
from tests.support import build, build_edges, fails

FILMS = """
sources: {films: films.csv, seen: seen.csv}
vertices:
  Film: {from: films, key: id, caption: called, properties: {year: int, out: date}}
edges:
  SAW: {from: seen, source: {type: User, key: user}, target: {type: Film, key: film}, weight: stars, properties: [note]}
"""
FILES = {
    "films.csv": "id,called,year,out\n1,Alien (1979),1979,1979-05-25\n2,Heat,1986,\n3,Heat,1995,\n4,,2000,\n",
    "seen.csv": 'user,film,stars,note\n1,1,5,"a\x1b[2J\nb"\nann,1,3,\nann,2,4,\n',
}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    """A graph with hubs, loops and parallel edges in many small row groups, and its edges as they were written."""
    rng, kinds = random.Random(0), {"LINKS": ("A", "A"), "LIKES": ("B", "A"), "KNOWS": ("A", "A")}
    rows = {
        name: [
            (str(int(300 * rng.random() ** 2)), str(int(300 * rng.random() ** 4)), rng.randrange(5))
            for _ in range(size)
        ]
        for name, size in zip(kinds, (900, 200, 1200), strict=True)
    }
    edges = {
        name: {"from": name, "source": {"type": a, "key": "a"}, "target": {"type": b, "key": "b"}, "weight": "w"}
        for name, (a, b) in kinds.items()
    }
    edges["KNOWS"]["direction"] = "undirected"
    files = {f"{name}.csv": "a,b,w\n" + "".join(f"{a},{b},{w}\n" for a, b, w in own) for name, own in rows.items()}
    spec = {"sources": {name: f"{name}.csv" for name in kinds}, "edges": edges, "partition": {"parts": 4}}
    with pytest.MonkeyPatch.context() as patch:
        for home in ("store.tables", "stages.partition.placement"):
            patch.setattr(f"graphbuilder_ops.{home}.EDGE_GROUP_ROWS", 24)
        patch.setattr(tables, "VERTEX_GROUP_ROWS", 64)
        graph = build(tmp_path_factory.mktemp("tangle"), spec, files)
    return graph, [(name, (kinds[name][0], a), ("A", b), w) for name, own in rows.items() for a, b, w in own]


def pairs(table):
    return list(zip(table["type"].to_pylist(), table["key"].to_pylist(), strict=True))


@pytest.mark.parametrize("marks", ["as built", "absent, as in older snapshots"])
def test_neighbours_are_those_of_networkx(tangle, marks, monkeypatch):
    graph, rows = tangle
    if marks != "as built":
        monkeypatch.setattr(neighbours, "placement", lambda *own: placement(*own).drop_columns(tables.IN_GROUPS))
    monkeypatch.setattr(finding, "_QUICK_SCAN", 0)
    directed = nx.DiGraph([(a, b) for _, a, b, _ in rows] + [(b, a) for name, a, b, _ in rows if name == "KNOWS"])
    either = directed.to_undirected()
    for type, key in [("A", "0"), *random.Random(marks).sample(sorted(directed), 8)]:
        assert pairs(graph.neighbours(key, type)) == sorted(either[type, key])
        assert pairs(graph.neighbours(key, type, direction="out")) == sorted(directed.succ[type, key])
        assert pairs(graph.neighbours(key, type, direction="in")) == sorted(directed.pred[type, key])
    far = graph.neighbours(key, type, hops=3)
    found = dict(zip(pairs(far), far["hops"].to_pylist(), strict=True)) | {(type, key): 0}
    assert found == nx.single_source_shortest_path_length(either, (type, key), 3)
    assert pairs(graph.neighbours("0", "A", edges="LIKES")) == sorted(
        {a for name, a, b, _ in rows if (name, b) == ("LIKES", ("A", "0"))}
    )


def test_every_key_is_where_its_hash_says(tangle, monkeypatch):
    monkeypatch.setattr(finding, "_QUICK_SCAN", 0)
    for row in tangle[0].vertices().to_pylist()[::7]:
        assert finding._by_key(tangle[0], [row["type"]], row["key"]).tolist() == [row["id"]]


def test_an_ordinary_vertex_is_read_from_few_row_groups(tangle, monkeypatch):
    (graph, rows), read, original = tangle, set(), groups.RowGroup.read
    monkeypatch.setattr(groups.RowGroup, "read", lambda group, columns: read.add(group) or original(group, columns))
    degrees = Counter(end for _, *ends, _ in rows for end in ends)
    arriving = {b for _, _, b, _ in rows}
    everything = groups.all_row_groups(graph.folder, graph.manifest.edge_files())
    for type, key in [vertex for vertex, degree in degrees.items() if degree == 4 and vertex in arriving][:10]:
        read.clear()
        graph.neighbours(key, type)
        assert 0 < len(read & set(everything)) < len(everything) / 5


@pytest.mark.parametrize("quick_rows", [0, 10**6], ids=["cut short", "by weight"])
def test_a_hubs_pages_hold_each_edge_once_and_count_them_all(tangle, quick_rows, monkeypatch):
    monkeypatch.setattr(neighbours, "_QUICK_ROWS", quick_rows)
    (graph, rows), hub, expected = tangle, ("A", "0"), {}
    for name, a, b, weight in (row for row in rows if hub in row[1:3]):
        ways = {"both": b if a == hub else a} if name == "KNOWS" else {"out": a == hub and b, "in": b == hub and a}
        for way, other in ways.items():
            expected.setdefault((name, way), []).extend([(other, weight)] if other else [])
    names = pairs(graph.vertices())
    whole = {(page.type, page.direction): page for page in edge_pages(graph, names.index(hub), 10**5)}
    for kind, page in whole.items():
        ends = [names[id] for id in page.edges[NEIGHBOUR].to_pylist()]
        assert sorted(zip(ends, page.edges["weight"].to_pylist(), strict=True)) == sorted(expected[kind])
    short, longer = (edge_pages(graph, names.index(hub), most) for most in (5, 150))
    for page, more in zip(short, longer, strict=True):
        assert page.count == more.count == len(expected[page.type, page.direction])
        assert page.edges == more.edges[:5]
        assert not page.by_weight or page.edges == whole[page.type, page.direction].edges[:5]
    assert {(page.type, page.direction) for page in short} == {kind for kind, own in expected.items() if own}
    assert all(page.by_weight for page in short) == bool(quick_rows)


def test_the_command_shows_properties_results_and_neighbours(tmp_path):
    graph = build(tmp_path, FILMS, FILES)
    ranks = graphbuilder_ops.rank(graph) and graph.result("rank").to_pylist()
    found = json.loads(run("vertex", graph.uri, "alien", "--json", "--hops", 2))
    assert (found["type"], found["key"], found["caption"]) == ("Film", "1", "Alien (1979)")
    assert found["properties"] == {"year": 1979, "out": "1979-05-25", "called": "Alien (1979)"}
    assert found["results"] == {"rank": {"rank": ranks[found["id"]]["rank"]}}
    (seen,) = found["edges"]
    assert [(row["key"], row["weight"]) for row in seen["neighbours"]] == [("1", 5), ("ann", 3)]
    assert [row["caption"] for row in found["farther"][0]["vertices"]] == ["Heat"]
    printed = run("vertex", graph.uri, 1, "--type", "Film", "--limit", 1)
    assert "Film 1: Alien (1979)" in printed and "<- SAW: 2 edges; these are the heaviest 1" in printed
    assert "a\\x1b[2J\\nb" in printed
    assert json.loads(run("vertex", graph.uri, 4, "--json"))["caption"] == "4"
    for command in ("show", "rank"):
        assert "Alien (1979)" in run(command, graph.uri)
    graphbuilder_ops.embed(graph, 2)
    assert "Film 2 Heat" in " ".join(run("similar", graph.uri, "Alien").split())


def test_an_older_result_is_matched_by_uid(tmp_path):
    graphbuilder_ops.rank(old := build_edges(tmp_path, "e.csv", "a,b\nx,y\nz,y\n"))
    new = build_edges(tmp_path, "e.csv", "a,b\nx,y\n" + "".join(f"n{n},x\n" for n in range(9)))
    rank = next(row["rank"] for row in old.result("rank").to_pylist() if row["key"] == "y")
    assert json.loads(run("vertex", new.uri, "y", "--json"))["results"] == {"rank": {"rank": rank}}
    assert json.loads(run("vertex", new.uri, "n1", "--json"))["results"] == {}
    assert new.sql("SELECT key, rank FROM Vertex WHERE key IN ('n1', 'y') ORDER BY 1")["rank"].to_pylist() == [
        None,
        rank,
    ]


def test_what_is_ambiguous_or_unknown_is_refused_with_the_choices(tmp_path):
    graph = build(tmp_path, FILMS, FILES)
    with fails("--type", "Film '1'", "User '1'"):
        graph.neighbours(1)
    with fails("Give the key", "Film '2'", "Film '3'"):
        graph.neighbours("heat")
    with fails("has no vertex 'Alie'", "Film '1': 'Alien (1979)'"):
        graph.neighbours("Alie")
    with fails("Did you mean 'Film'"):
        graph.neighbours(1, "film")
    with fails("hops is 0"):
        graph.neighbours(2, hops=0)
    assert not len(graph.neighbours(4))
    with fails("'titel'"):
        build(tmp_path, FILMS.replace("called", "titel"))


def test_any_members_key_finds_a_resolved_vertex(tmp_path):
    spec = """
sources: {people: people.csv, calls: calls.csv}
vertices: {Person: {from: people, key: id, properties: [email]}}
edges: {CALLED: {from: calls, source: {type: Person, key: a}, target: {type: Person, key: b}}}
transform: {resolve: {Person: {match: [email]}}}
"""
    graph = build(tmp_path, spec, {"people.csv": "id,email\np1,a@x\np2,a@x\np3,b@x\n", "calls.csv": "a,b\np2,p3\n"})
    assert pairs(graph.neighbours("p2")) == pairs(graph.neighbours("p1")) == [("Person", "p3")]
    assert pairs(finding.search(graph, "P2")) == [("Person", "p1")]


def test_on_s3(tmp_path, bucket):
    graph = build_edges(tmp_path, "e.csv", "a,b\nx,y\nz,x\n", out=f"{bucket}/g")
    assert graph.neighbours("x")["key"].to_pylist() == ["y", "z"]
    assert graph.sql("SELECT source_key FROM EDGE WHERE target_key = 'x'").to_pylist() == [{"source_key": "z"}]
    run("sql", graph.uri, "FROM Vertex", "--out", f"{bucket}/v.csv")
    with fails("inside the graph"):
        run("sql", graph.uri, "FROM Vertex", "--out", f"{bucket}/g/v.csv")
