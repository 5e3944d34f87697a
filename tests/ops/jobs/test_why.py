import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_ops.cli.why import report
from graphbuilder_ops.jobs.building.why import why
from tests.support import TINY_TASKS, build, build_edges, fails, write

SPEC = """
sources:
  people: {path: people.csv, changes: {key: id, order: at, operation: op}}
  events: {path: events.jsonl, explode: devices, where: devices.trust > 0}
  knows: knows.csv
vertices:
  Person: {from: people, key: id, properties: [email]}
edges:
  USED: {from: events, source: {type: Person, key: user}, target: {type: Device, key: devices.id, case: lower}}
  KNOWS:
    from: knows
    source: {type: Person, key: a}
    target: {type: Person, key: b}
    properties: {since: long}
    self_loops: drop
    dangling: drop
transform:
  resolve: {Person: {match: [email]}}
  project: {SHARES: {edges: USED}}
gates: {max_rejected: 5}
"""
EVENTS = [
    {"user": "ann", "devices": [{"id": "D1", "trust": 1}, {"id": "d2", "trust": 0}]},
    {"user": "bob", "devices": []},
    {"user": "bob", "devices": [{"id": "d1", "trust": 1}]},
]
FILES = {
    "people.csv": "id,email,at,op\nann,a@x,1,i\nanne,a@x,1,i\nbob,old@x,1,i\nbob,b@x,2,u\ncy,c@x,1,i\ncy,,2,d\n",
    "events.jsonl": "".join(json.dumps(event) + "\n" for event in EVENTS),
    "knows.csv": "a,b,since\nanne,bob,2020\nann,anne,2021\nbob,cy,2022\nbob,,2023\nbob,ann,soon\nbob,ann,1,2\n",
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return build(tmp_path_factory.mktemp("why"), SPEC, FILES)


def fates(answer):
    return [(f"{Path(row.file).name}:{row.place}", *(key for _, key in row.ends), row.left_out) for row in answer.rows]


def test_any_members_key_finds_the_rows_of_all_members(graph, engine):
    answer = why(graph, "anne", engine=engine)
    assert [(vertex.key, vertex.members) for vertex in answer.vertices] == [("ann", ["ann", "anne"])]
    assert fates(answer) == [
        ("people.csv:2", "ann", None),
        ("people.csv:3", "anne", None),
        ("events.jsonl:1", "ann", "d1", None),
        ("events.jsonl:1", "ann", "d2", "filtered by where"),
        ("knows.csv:2", "anne", "bob", None),
        ("knows.csv:3", "ann", "anne", "self loop"),
        ("knows.csv:6", "bob", "ann", "bad value: since 'soon' is not a long"),
        ("knows.csv:7", "wrong field count: 4 fields, not 3: 'bob,ann,1,2'"),
    ]
    assert "resolved from 2 members: 'ann', 'anne'" in report(answer, ["anne"])


def test_it_says_why_rows_were_left_out(graph):
    people = graph.manifest.inputs["people"][0].uri
    assert fates(answer := why(graph, "cy")) == [
        ("people.csv:6", "cy", f"deleted by the change at {people}:7"),
        ("people.csv:7", "cy", "it is a deletion"),
        ("knows.csv:4", "bob", "cy", "dangling endpoint (the graph has no Person 'cy')"),
    ]
    assert "No vertex has the key 'cy'" in report(answer, ["cy"])
    assert {
        ("people.csv:4", "bob", f"replaced by the change at {people}:5"),
        ("people.csv:5", "bob", None),
        ("events.jsonl:2", "bob", "empty list"),
        ("knows.csv:5", "bob", "empty endpoint: b is empty"),
    } <= set(fates(why(graph, "bob")))


def test_an_edge_has_its_rows_and_a_projected_one_those_of_the_shared_neighbours(graph):
    answer = why(graph, "ann", "bob")
    assert {edge.type for edge in answer.edges} == {"KNOWS", "SHARES"}
    assert [row[0] for row in fates(answer) if not row[-1]] == ["events.jsonl:1", "events.jsonl:3", "knows.csv:2"]
    assert fates(why(graph, "ann", "D2")) == [("events.jsonl:1", "ann", "d2", "filtered by where")]


def test_a_key_that_no_row_names_and_a_wrong_type(graph):
    assert "No row of the input names it" in report(why(graph, "zed"), ["zed"])
    assert not why(graph, "d1", type="Person").rows
    with fails("Did you mean 'Person'"):
        why(graph, "ann", type="Persn")


def test_a_hubs_rows_are_limited_and_counted(tmp_path):
    rows = "".join(f"hub,v{n}\n" for n in range(300))
    graph = build_edges(tmp_path, "e.csv", f"source,target\n{rows}hub,\n", TINY_TASKS)
    answer = why(graph, "hub", limit=3)
    assert ([row.place for row in answer.rows], answer.more) == ([2, 3, 4, 302], 297)


def test_windows_dates_subgraphs_and_databases_are_as_of_the_build(tmp_path):
    with closing(sqlite3.connect(tmp_path / "d.db")) as database, database:
        database.execute("CREATE TABLE t(a, b, day)")
        rows = [("p", "q", "2024-01-01"), ("p", "r", "2024-01-09"), ("p", "s", "2024-01-09"), ("p", "t", "2024-02-01")]
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    spec = """
sources: {s: {database: d.db, query: SELECT * FROM t, where: "day <= '{date}'"}}
edges: {E: {from: s, source: {type: V, key: a}, target: {type: V, key: b}}}
window: {column: day, days: 5}
transform: {subgraph: {vertices: {V: "key <> 's'"}}}
"""
    answer = why(build(tmp_path, spec, as_of="2024-01-10"), "p")
    assert [row.left_out for row in answer.rows] == [
        "before the window",
        None,
        "edge outside the subgraph (the graph has no V 's')",
        "filtered by where",
    ]
    assert answer.notes == ["The source s has no versions, and was read as it is now."]


def test_input_that_is_gone_or_changed_is_named_and_the_rest_is_read(tmp_path):
    graph = build(tmp_path, SPEC, FILES)
    (tmp_path / "people.csv").unlink()
    write(tmp_path, {"knows.csv": "a,b,since\nanne,bob,2020\n"})
    answer = why(graph, "anne")
    assert [row[0] for row in fates(answer)] == ["events.jsonl:1", "events.jsonl:1", "knows.csv:2"]
    assert "people.csv is gone" in answer.notes[0]
    assert "knows.csv has changed since the build" in answer.notes[1]


def test_an_erased_vertexs_rows_are_not_blamed_on_another_step(tmp_path):
    graphbuilder_ops.erase(build(tmp_path, SPEC, FILES), ["ann"])
    found = fates(why(tmp_path / "graph", "anne"))
    assert ("knows.csv:2", "anne", "bob", "'anne' was erased") in found
    assert ("people.csv:3", "anne", "'anne' was erased") in found


def test_a_name_leads_to_its_key(tmp_path):
    spec = {"sources": {"s": "s.csv"}, "vertices": {"Part": {"from": "s", "key": "id", "properties": ["name"]}}}
    graph = build(tmp_path, spec, {"s.csv": "id,name\np7,Bell\n"})
    assert why(graph, "bell").notes == ["'bell' may mean the Part with the key 'p7'."]
    assert not why(graph, "horn").notes


def test_a_frame_cannot_be_read_again(tmp_path):
    spec = {"as": "edges", "sources": {"input": pa.table({"source": [1], "target": [2]})}}
    answer = why(graphbuilder_ops.build(spec, out=tmp_path), 1, 2)
    assert (len(answer.edges), answer.notes) == (1, ["The source input was a frame, which cannot be read again."])
    assert "No row of the input" not in report(answer, ["1", "2"])


def test_an_extractors_rows_have_their_documents_lines(tmp_path):
    spec = {"as": "doc-words", "sources": {"input": "d.csv"}}
    graph = build(tmp_path, spec, {"d.csv": "id,text\nd1,red fox\nd2,blue jay\nd3,red hen\n"})
    assert fates(why(graph, "red")) == [("d.csv:2", "d1", "red", None), ("d.csv:4", "d3", "red", None)]
