from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import neo4j
import pytest

from graphbuilder_ops import erase, export, gc, load
from graphbuilder_ops.loads import locks
from tests.handoff.neo4j_server import PASSWORD, Neo4jHome
from tests.history import model
from tests.history.story import Story
from tests.ops.exports import corpus
from tests.servers import eventually
from tests.support import CASES, build, build_edges, cli, fails


def everything(ask):
    nodes = ask("MATCH (it:!GraphBuilderLoad) RETURN labels(it)[0], it.uid, properties(it)")
    return nodes, ask("MATCH (a)-[it]->(b) RETURN type(it), a.uid, b.uid, properties(it)")


def test_the_printed_commands_import_every_value(graph, tmp_path):
    exported, home = export(graph, "neo4j", tmp_path / "it's out"), Neo4jHome(tmp_path / "neo4j")
    home.bulk_import(exported)
    with home.started() as ask:
        for statement in (tmp_path / "it's out/schema.cypher").read_text().split(";\n")[:-1]:
            ask(statement)
        assert len(ask("SHOW CONSTRAINTS")) == 2 * len(graph.manifest.vertex_types)
        corpus.assert_comes_back(graph, exported.notes, *everything(ask))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with (home := Neo4jHome(tmp_path_factory.mktemp("neo4j"))).started() as ask:
        yield home.uri, ask


@pytest.fixture
def database(server, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", PASSWORD)
    server[1]("MATCH (it) DETACH DELETE it")
    return server


def test_bolt_loads_every_value(graph, database):
    uri, ask = database
    loaded = load(graph, uri)
    assert (loaded.retries, [note for note in loaded.notes if "value(s)" in note]) == (0, [])
    corpus.assert_comes_back(graph, loaded.notes, *everything(ask))


def test_bolt_can_be_run_again_and_follows_the_graph(tmp_path, database):
    uri, ask = database
    for seed in (0, 0, 1):
        graph = corpus.mixed(tmp_path, seed)
        corpus.assert_comes_back(graph, load(graph, uri).notes, *everything(ask))


def test_the_hub_case_has_no_deadlock(tmp_path, database):
    from graphbuilder_engine.embedded import EmbeddedEngine

    uri, ask = database
    graph = build(tmp_path, {"as": "edges", "sources": {"input": str(CASES / "hub-vertex/edges.csv")}})
    assert load(graph, uri, EmbeddedEngine(threads=8), writers=8, batch=10).retries == 0
    assert ask("MATCH ()-[it]->() RETURN count(it)") == [[1200]]


def test_bolt_touches_nothing_that_it_did_not_write(tmp_path, database):
    uri, ask = database
    load(build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\nc,d\n"), uri)
    ask("MATCH (a {key: 'a'}), (d {key: 'd'}) SET a.mine = 1 CREATE (:Mine)-[:EDGE]->(d)")
    [note] = load(build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,e\n"), uri).notes
    assert "1 node(s) left the graph but are kept" in note
    expected = [["a", 1, "b"], ["b", None, "e"], [None, None, "d"]]
    assert ask("MATCH (a)-->(b) RETURN a.key, a.mine, b.key ORDER BY a.key") == expected
    with fails("Vertex nodes that this graph did not load"):
        load(build_edges(tmp_path / "other", "e.csv", "src,dst\nx,y\n"), uri)
    assert ask("MATCH (it:!GraphBuilderLoad) RETURN count(it)") == [[5]]


def test_a_delta_carries_every_kind_of_value(tmp_path, database):
    uri, ask = database
    for turn in range(3):
        loaded = load(graph := corpus.turning(tmp_path, turn), uri)
        assert loaded.since == ((turn,) if turn else ())
        corpus.assert_comes_back(graph, loaded.notes, *everything(ask))


def test_a_delta_writes_only_what_changed(tmp_path, database):
    uri, ask = database
    load(build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\n"), uri)
    recut = build_edges(tmp_path, "e.csv", "src,dst\nb,c\na,b\nc,0\n", ["partition.parts=3"])
    assert "as the delta since snapshot 1" in cli("load", recut.uri, "--into", uri)
    assert ask("MATCH (it {_snapshot: 2}) RETURN it.key") == [["0"]]
    assert ask("MATCH (a)-[{_snapshot: 2}]->(b) RETURN a.key, b.key") == [["c", "0"]]
    assert ask("MATCH (it:GraphBuilderLoad) RETURN it.snapshot") == [[2]]


def test_rows_deleted_by_hand_or_a_base_that_is_gone_make_the_load_whole(tmp_path, database):
    uri, ask = database
    load(graph := build_edges(tmp_path, "e.csv", "src,dst,size\na,b,1\nb,c,2\n"), uri)
    ask("MATCH (it {key: 'a'}) DETACH DELETE it")
    assert "changed by hand" in load(graph, uri).notes[0]
    corpus.assert_comes_back(graph, [], *everything(ask))
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,d\n")
    assert [it.what for it in gc(graph, 1, forget=[uri]).removed] == ["snapshot 1"]
    assert "is gone" in load(graph, uri).notes[0]
    corpus.assert_comes_back(graph, [], *everything(ask))


def test_a_second_load_waits_for_the_first(tmp_path, database, monkeypatch):
    uri, ask = database
    first, second, third = (build_edges(tmp_path, "e.csv", f"src,dst\na,{key}\n") for key in "bcd")
    load(first, uri)
    write, rivals = neo4j.Session.execute_write, []

    def interrupted(*arguments):
        if len(arguments) > 2 and not rivals:  # a write of rows
            rivals.append(pool.submit(load, third, uri))
            eventually(lambda: ask("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'"), 30)
        return write(*arguments)

    monkeypatch.setattr(neo4j.Session, "execute_write", interrupted)
    with ThreadPoolExecutor() as pool:
        assert (load(second, uri).since, rivals[0].result().since) == ((1,), (2,))
    corpus.assert_comes_back(third, [], *everything(ask))
    assert ask("MATCH (it:GraphBuilderLoad) RETURN it.snapshot") == [[3]]


def labelled(folder, labels, rows="a,b\nb,c\n"):
    vertices = {"Vertex": {"from": "input", "key": "src", "labels": labels}}
    return build_edges(folder, "e.csv", f"src,dst\n{rows}", {"vertices": vertices})


@pytest.mark.parametrize("whole", [False, True])
def test_further_labels_follow_the_spec_and_others_labels_stay(tmp_path, database, whole):
    uri, ask = database
    load(labelled(tmp_path, ["Old", "Kept"]), uri)
    ask("MATCH (it:Vertex) SET it:Mine")
    loaded = load(labelled(tmp_path, ["Kept", "a`b"], "a,b\nb,c\nc,d\n"), uri, whole=whole)
    assert loaded.since == (() if whole else (1,))
    found = {key: set(labels) for key, labels in ask("MATCH (it:Vertex) RETURN it.key, labels(it)")}
    assert found == {key: {"Vertex", "Kept", "a_b", *["Mine"] * (key != "d")} for key in "abcd"}


def test_a_load_goes_on_from_an_import(tmp_path, monkeypatch):
    """Of equal edges the right number stay, and what others have added to the import is kept."""
    monkeypatch.setenv("NEO4J_PASSWORD", PASSWORD)
    ends = {"from": "rows", "source": {"type": "V", "key": "a"}, "target": {"type": "V", "key": "b"}}
    edges = {"BARE": ends, "VALUED": ends | {"weight": "w"}, "KEYED": ends | {"key": "k", "weight": "w"}}

    def night(rows):
        content = "k,a,b,w\n" + "".join(f"{number},{','.join(row)}\n" for number, row in enumerate(rows.split()))
        return build(tmp_path, {"sources": {"rows": "e.csv"}, "edges": edges}, {"e.csv": content})

    home = Neo4jHome(tmp_path / "neo4j")
    home.bulk_import(export(first := night("ab1 ab1 ab1 ab2 bc1 cd1 de1 de1 ea1"), "neo4j", tmp_path / "out"))
    with home.started() as ask:
        ask("MATCH (a {key: 'a'})-[it:VALUED {weight: 2}]->(b) SET it.mine = 1 CREATE (a)-[:BARE {own: 1}]->(b)")
        assert load(first, home.uri).since == (1,)
        second, third = night("ab1 ab2 ab3 bc1 bc1 de1 de1 ea1"), night("ab1 ab2 de1 bc1")
        assert (load(second, home.uri).since, load(third, home.uri, whole=True).since) == ((1,), ())
        assert ask("MATCH ()-[it {mine: 1}]->() RETURN it.weight") == [[2]]
        assert ask("MATCH ()-[it {own: 1}]->() DELETE it RETURN count(*)") == [[1]]
        corpus.assert_comes_back(third, [], *everything(ask))
        assert load(second, home.uri).since == (3,)
        corpus.assert_comes_back(second, [], *everything(ask))


def test_a_load_that_has_lost_its_lock_and_is_overtaken_fails(tmp_path, database, monkeypatch):
    uri, ask = database
    monkeypatch.setattr(locks, "alone_in_neo4j", lambda *_: nullcontext())
    first, second, third = (build_edges(tmp_path, "e.csv", f"src,dst\na,{key}\n") for key in "bcd")
    load(first, uri)
    write = neo4j.Session.execute_write

    def overtaken(*arguments):
        monkeypatch.setattr(neo4j.Session, "execute_write", write)
        load(third, uri)
        return write(*arguments)

    monkeypatch.setattr(neo4j.Session, "execute_write", overtaken)
    with fails("Load again, alone"):
        load(second, uri)
    assert load(third, uri).since == ()
    corpus.assert_comes_back(third, [], *everything(ask))


class FedDeltas:
    """The server has one database. So to compare it with a whole load, its rows are put aside and back."""

    def __init__(self, uri, ask):
        self.target, self.ask = uri, ask

    def rows(self):
        return model.database_rows(*everything(self.ask))

    def whole(self, graph, results):
        labels = ["Person", "Word", "GraphBuilderLoad"]
        for label in labels:
            self.ask(f"MATCH (it:{label}) REMOVE it:{label} SET it:Aside{label}:Aside, it._graph = -it._graph")
        self.ask("MATCH ()-[it]->() SET it._graph = -it._graph")
        assert load(graph, self.target, results=results).since == ()
        nodes = self.ask("MATCH (it:!Aside&!GraphBuilderLoad) RETURN labels(it)[0], it.uid, properties(it)")
        rels = self.ask("MATCH (a:!Aside)-[it]->(b) RETURN type(it), a.uid, b.uid, properties(it)")
        self.ask("MATCH (it:!Aside) DETACH DELETE it")
        for label in labels:
            self.ask(f"MATCH (it:Aside{label}) REMOVE it:Aside{label}:Aside SET it:{label}, it._graph = -it._graph")
        self.ask("MATCH ()-[it]->() SET it._graph = -it._graph")
        return model.database_rows(nodes, rels)

    def killed(self, rng):
        return model.killed_at(rng.randrange(12), neo4j.Session, ["execute_write"])


@pytest.mark.parametrize("seed", range(3))
def test_whatever_happens_a_database_fed_deltas_equals_one_loaded_whole(tmp_path, database, seed):
    tally = Story(seed, tmp_path, FedDeltas(*database)).run(40)
    print(dict(tally))
    assert tally["deltas after a half-applied load"]
    assert tally["whole loads"] <= 1


def test_credentials_come_from_a_connection_and_are_never_shown(tmp_path, database, monkeypatch):
    graph, (uri, _) = build_edges(tmp_path, "e.csv", "src,dst\na,b\n"), database
    monkeypatch.delenv("NEO4J_PASSWORD")
    for password, status in (("wr0ng-one", 1), (PASSWORD, 0)):
        monkeypatch.setenv("GRAPHBUILDER_CONN_PROD", uri.replace("//", f"//neo4j:{password}@") + "/neo4j")
        assert password not in cli("load", graph.uri, "--set", "connection=prod", status=status)


@pytest.mark.parametrize("whole", [False, True])
def test_an_erased_vertex_goes_even_if_others_relationships_lead_to_it(tmp_path, database, whole):
    uri, ask = database
    load(graph := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\nc,a\n"), uri)
    ask("MATCH (a {key: 'a'}) CREATE (:Mine)-[:MINE]->(a)")
    erase(graph, "a")
    assert load(graph.root.uri, uri, whole=whole).since == (() if whole else (1,))
    assert ask("MATCH (vertex:Vertex) RETURN vertex.key ORDER BY vertex.key") == [["b"], ["c"]]
    assert ask("MATCH (a)-->(b) RETURN a.key, b.key") == [["b", "c"]]
