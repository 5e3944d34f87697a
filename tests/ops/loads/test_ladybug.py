from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import combinations_with_replacement
from pathlib import Path

import ladybug
import pytest

from graphbuilder_ops import load, open_graph
from graphbuilder_ops.jobs.handoff import load as load_job
from graphbuilder_ops.loads import ladybug_delta, locks
from graphbuilder_ops.loads.bolt import rounds
from graphbuilder_ops.spec.loading import Load
from tests.history import model
from tests.ops.exports import corpus
from tests.ops.exports.readers import from_ladybug
from tests.servers import eventually
from tests.support import build_edges, cli, fails


@contextmanager
def opened(path):
    with ladybug.Database(path, buffer_pool_size=1 << 29) as database, ladybug.Connection(database) as connection:
        yield lambda cypher: connection.execute(cypher).get_all()


def test_a_load_can_be_repeated_and_follows_the_graph(tmp_path):
    for seed in (0, 0, 1):
        graph = corpus.mixed(tmp_path / "graph", seed)
        notes = load(graph, tmp_path / "new/db.lbug").notes
        with opened(tmp_path / "new/db.lbug") as ask:
            corpus.assert_comes_back(graph, notes, *from_ladybug(ask))


@pytest.mark.parametrize(
    ("theirs", "fragment"),
    [
        ("CREATE (:Vertex {uid: 99, key: 'mine'})", "added or removed"),
        ("ALTER TABLE Vertex ADD score DOUBLE", "added or removed"),
        ("CREATE REL TABLE Mine(FROM Vertex TO Vertex); MATCH (it:Vertex) CREATE (it)-[:Mine]->(it)", "is unchanged"),
    ],
)
def test_a_load_never_wipes_what_it_did_not_write(tmp_path, theirs, fragment):
    printed = cli("load", build_edges(tmp_path, "e.csv", "src,dst\na,b\n").uri, "--into", tmp_path / "db")
    assert "2 vertices and 1 edges" in printed
    with opened(tmp_path / "db") as ask:
        for statement in theirs.split(";"):
            ask(statement)
        before = model.database_rows(*from_ladybug(ask))
    with fails(fragment):
        load(build_edges(tmp_path, "e.csv", "src,dst\nb,c\n"), tmp_path / "db")
    with fails("did not load"):
        load(build_edges(tmp_path / "other", "e.csv", "src,dst\nx,y\n"), tmp_path / "db")
    with opened(tmp_path / "db") as ask:
        assert model.database_rows(*from_ladybug(ask)) == before


def test_a_delta_carries_every_kind_of_value(tmp_path):
    for turn in range(3):
        loaded = load(graph := corpus.turning(tmp_path / "graph", turn), tmp_path / "db")
        assert loaded.since == ((turn,) if turn else ())
        with opened(tmp_path / "db") as ask:
            corpus.assert_comes_back(graph, loaded.notes, *from_ladybug(ask))


def test_without_its_base_or_its_schema_a_load_is_whole(tmp_path):
    def loading(content, **settings):
        loaded = load(graph := build_edges(tmp_path, "e.csv", content), tmp_path / "db", **settings)
        with opened(tmp_path / "db") as ask:
            corpus.assert_comes_back(graph, [], *from_ladybug(ask))
            assert ask("MATCH (it:GraphBuilderLoad) RETURN it.snapshot") == [[graph.id]]
        return loaded.since, " ".join(loaded.notes)

    loading("src,dst\na,b\n")
    assert loading("src,dst\na,c\n", whole=True) == ((), "")
    assert "columns have changed" in loading("src,dst,size\na,c,1\n")[1]
    next(Path(open_graph(tmp_path / "graph").folder.path).glob("edges/*/*/*")).unlink()
    assert "snapshot 3, which it held, or one of its results is gone" in loading("src,dst,size\na,d,1\n")[1]
    with opened(tmp_path / "db") as ask:  # as the record was before it named the results
        ask("ALTER TABLE GraphBuilderLoad DROP holding")
    assert loading("src,dst,size\na,e,1\n") == ((), "")
    assert loading("src,dst,size\na,f,1\n") == ((5,), "")


def test_a_file_that_is_no_database_and_a_uri_with_a_password_are_refused(tmp_path):
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\n")
    with fails("e.csv is unchanged"):
        load(graph, tmp_path / "e.csv")
    assert (tmp_path / "e.csv").read_text() == "src,dst\na,b\n"
    assert "hunter2" not in cli("load", graph.uri, "--into", "bolt://me:hunter2@127.0.0.1", status=1)


@pytest.mark.parametrize("groups", [1, 2, 8, 14])
def test_rounds_cover_every_pair_of_groups_and_share_none(groups):
    turns = list(rounds(groups))
    assert sorted(cell for turn in turns for cell in turn) == list(combinations_with_replacement(range(groups), 2))
    assert all(len(used := [group for cell in turn for group in set(cell)]) == len(set(used)) for turn in turns)


def test_loads_at_once_take_turns(tmp_path):
    graphs = [build_edges(tmp_path, "e.csv", f"src,dst\na,{key}\n") for key in "bcd"]
    with ThreadPoolExecutor() as pool:
        loads = list(pool.map(lambda graph: load(graph, tmp_path / "own/db"), graphs))
    [last] = {1, 2, 3} - {id for loaded in loads for id in loaded.since}
    assert [file.name for file in (tmp_path / "own").iterdir()] == ["db"]
    with opened(tmp_path / "own/db") as ask:
        corpus.assert_comes_back(graphs[last - 1], [], *from_ladybug(ask))


def test_a_load_says_that_it_waits(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(load_job, "_QUIET_SECONDS", 0.01)
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\n")
    with ThreadPoolExecutor() as pool:
        with locks.alone_in_file(Load(into=str(tmp_path / "db")), 0):
            waiting = pool.submit(load, graph, tmp_path / "db")
            eventually(lambda: f"Waiting for {tmp_path / 'db'}" in caplog.text)
            assert not waiting.done()
        assert waiting.result().graph.id == 1


def test_many_deletes_load_whole_unless_something_relies_on_the_tables(tmp_path, monkeypatch):
    def since(first):
        rows = "".join(f"{row % 50},{row // 50}\n" for row in range(first, 2000))
        return load(build_edges(tmp_path, "e.csv", f"src,dst\n{rows}"), tmp_path / "db").since

    monkeypatch.setattr(ladybug_delta, "_TOO_SHORT_TO_MATTER", 0)
    assert [since(0), since(2), since(12)] == [(), (1,), ()]
    with opened(tmp_path / "db") as ask:
        ask("CREATE REL TABLE Mine(FROM Vertex TO Vertex)")
    assert since(40) == (3,)
