"""examples/fraud equals its generator's true answer and a DuckDB and networkx script, also in a database of deltas."""

import runpy
import shutil
from collections import Counter, defaultdict

import duckdb
import networkx as nx
import numpy as np

import graphbuilder_ops
from tests.ops.loads.test_ladybug import opened
from tests.support import ROOT, edges

EXAMPLE = ROOT / "examples/fraud"
make_data = runpy.run_path(str(EXAMPLE / "make_data.py"))["make_data"]
by_hand = runpy.run_path(str(ROOT / "benchmarks/peers/fraud_duckdb.py"))["build"]
EDGES = {
    "USED": ("Device", ["weight"]),
    "PAID": ("Merchant", ["weight", "category"]),
    "SHARES_DEVICE": ("Person", ["weight"]),
}
PERSON = ["key", "members", "name", "born", "email", "phone"]


def networkx_components(count, one, other):
    graph, labels = nx.empty_graph(count), np.empty(count, np.int32)
    graph.add_edges_from(zip(one.tolist(), other.tolist(), strict=True))
    for label, members in enumerate(nx.connected_components(graph)):
        labels[list(members)] = label
    return labels


def people(rows):
    return {key: [sorted(own) if isinstance(own, list) else own for own in others] for key, *others in rows}


def counted(type, rows):
    return Counter((*(sorted(row[:2]) if type == "SHARES_DEVICE" else row[:2]), *row[2:]) for row in rows)


def grouped(pairs, least=1):
    groups = defaultdict(set)
    for key, group in pairs:
        groups[group].add(key)
    return sorted(sorted(keys) for keys in groups.values() if len(keys) >= least)


def assert_right(graph, data):
    """Gives the script's people and edges."""
    db, truth = by_hand(data, networkx_components), duckdb.read_csv(str(data / "truth/people.csv")).fetchall()
    expected = {"Person": people(db.sql(f"select {', '.join(PERSON)} from Person").fetchall())}
    found = people(row.values() for row in graph.vertices("Person").select(PERSON).to_pylist())
    assert found == expected["Person"]
    assert sorted(members for members, *_ in found.values()) == grouped(row[:2] for row in truth)
    for type, (target, columns) in EDGES.items():
        ends = f"join Person a on src = a.id join {target} b on dst = b.id"
        expected[type] = counted(
            type, db.sql(f"select a.key, b.key, {', '.join(columns)} from {type} {ends}").fetchall()
        )
        assert counted(type, edges(graph, *columns, type=type)) == expected[type]
    components = [
        (row["key"], row["component"]) for row in graph.result("components").to_pylist() if row["type"] == "Person"
    ]
    assert grouped(components) == grouped(db.sql("select key, label from Person join rings using (id)").fetchall())
    assert grouped(components, 3) == grouped(row[1:] for row in truth if row[2] is not None) != []
    return expected


def test_the_spec_is_short():
    assert len((EXAMPLE / "graph.yaml").read_text().splitlines()) <= 50


def test_seven_nights_of_merges_splits_and_deletions_reach_ladybug_as_deltas(tmp_path):
    spec, owners, changes = shutil.copy(EXAMPLE / "graph.yaml", tmp_path), {}, Counter()
    for night in range(8):
        make_data(tmp_path / "data", 600, night)
        graph = graphbuilder_ops.build(spec)
        graphbuilder_ops.components(graph, edges="SHARES_DEVICE")
        expected = assert_right(graph, tmp_path / "data")
        loaded = graphbuilder_ops.load(graph, tmp_path / "fraud.lbug")
        assert bool(loaded.since) == bool(night)
        with opened(tmp_path / "fraud.lbug") as ask:
            assert people(ask(f"MATCH (p:Person) RETURN p.{', p.'.join(PERSON)}")) == expected["Person"]
            for type, (_, columns) in EDGES.items():
                rows = ask(f"MATCH (a)-[e:{type}]->(b) RETURN a.key, b.key, e.{', e.'.join(columns)}")
                assert counted(type, rows) == expected[type]
        before, owners = owners, {member: key for key, own in expected["Person"].items() for member in own[0]}
        pairs = {(before[member], owners[member]) for member in before.keys() & owners.keys()}
        changes["splits"] += len(pairs) - len({old for old, _ in pairs})
        changes["merges"] += len(pairs) - len({new for _, new in pairs})
        changes["deletions"] += len({*before.values()} - {old for old, _ in pairs})
        assert not night or graphbuilder_ops.diff(graph).vertices.changed < len(expected["Person"]) / 10
    assert min(changes.values()) >= 3, changes


def test_run_does_the_whole_night(tmp_path, engine):
    make_data(tmp_path / "data", 600)
    graphbuilder_ops.run(shutil.copy(EXAMPLE / "graph.yaml", tmp_path), engine)
    assert_right(graphbuilder_ops.open_graph(tmp_path / "graph"), tmp_path / "data")
    assert (tmp_path / "fraud.lbug").exists()
