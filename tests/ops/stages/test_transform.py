"""Random graphs against networkx, under every transform."""

import itertools
import random
from collections import Counter

import networkx as nx
import numpy as np
import pytest

from tests.support import build, edges, vertices

SPEC = """
sources: {v: v.csv, e: e.csv}
vertices: {V: {from: v, key: id, properties: {age: int}}}
edges:
  E: {from: e, source: {type: V, key: src}, target: {type: V, key: dst}, weight: w}
  F: {from: e, source: {type: V, key: src}, target: {type: W, key: other}, duplicates: keep, direction: directed}
"""
SUBGRAPHS = [
    {},
    {"edge_types": ["E"]},
    {"vertex_types": ["V"]},
    {"vertices": {"V": "age >= 30"}, "edges": {"E": "weight > 2"}},
    {"min_degree": 6, "max_degree": 24},
]
POLICIES = [
    dict(zip(("self_loops", "duplicates", "dangling", "direction"), choice, strict=True))
    for choice in itertools.product(["keep", "drop"], ["keep", "merge"], ["create", "drop"], ["directed", "undirected"])
]


def random_input(seed):
    rng = random.Random(seed)
    ages = {f"v{n}": rng.randrange(80) for n in range(40) if rng.random() < 0.85}
    rows = [
        (*(f"v{int(36 * rng.random() ** 2)}" for _ in range(2)), rng.randrange(1, 5), f"w{rng.randrange(9)}")
        for _ in range(200)
    ]
    files = {
        "v.csv": "id,age\n" + "".join(f"{key},{age}\n" for key, age in ages.items()),
        "e.csv": "src,dst,w,other\n" + "".join(",".join(map(str, row)) + "\n" for row in rows),
    }
    return ages, rows, files


def oracle(ages, rows, policy, subgraph):
    e = nx.MultiDiGraph() if policy["direction"] == "directed" else nx.MultiGraph()
    e.add_weighted_edges_from(row[:3] for row in rows)
    if policy["self_loops"] == "drop":
        e.remove_edges_from(list(nx.selfloop_edges(e, keys=True)))
    if policy["duplicates"] == "merge":
        nodes = list(e)
        simple = nx.from_numpy_array(
            nx.to_numpy_array(e, nodes), create_using=nx.DiGraph if e.is_directed() else nx.Graph
        )
        e = nx.relabel_nodes(simple, dict(enumerate(nodes)))
    whole = nx.MultiDiGraph()
    whole.add_nodes_from([*ages, *e, *(row[3] for row in rows)])
    least = 2 if "edges" in subgraph else 0
    whole.add_weighted_edges_from((edge for edge in e.edges(data="weight") if edge[2] > least), type="E")
    if "edge_types" not in subgraph:
        whole.add_edges_from(((row[0], row[3]) for row in rows), weight=1, type="F")
    gone = {key for key in whole if key[0] == "v" and key not in ages and policy["dangling"] == "drop"}
    gone |= {key for key in whole if key[0] == "w" and "vertex_types" in subgraph}
    gone |= {key for key in whole if key[0] == "v" and "vertices" in subgraph and ages.get(key, 0) < 30}
    whole.remove_nodes_from(gone)
    if "min_degree" in subgraph:
        whole.remove_nodes_from([key for key, degree in whole.degree if not 6 <= degree <= 24])
    return whole


@pytest.mark.parametrize(("seed", "case"), list(enumerate(itertools.product(POLICIES, SUBGRAPHS))))
def test_a_random_graph_agrees_with_networkx(tmp_path, seed, case):
    (policy, subgraph), (ages, rows, files) = case, random_input(seed)
    overrides = {"transform": policy | {"subgraph": subgraph}, "tasks.size": [1 << 20, 1024, 100][seed % 3]}
    graph, expected = build(tmp_path, SPEC, files, overrides=overrides), oracle(ages, rows, policy, subgraph)

    def counted(found):
        unordered = policy["direction"] == "undirected"
        return Counter((*(sorted(edge[:2]) if unordered else edge[:2]), *edge[2:]) for edge in found)

    assert vertices(graph) == {key: {"age": ages[key]} if key in ages else {} for key in expected}
    assert counted(edges(graph, "type", "weight")) == counted(
        (a, b, it["type"], it["weight"]) for a, b, it in expected.edges(data=True)
    )
    statistics, degrees = graph.manifest.statistics, dict(expected.degree)
    assert dict(statistics.degree_distribution) == Counter(degrees.values())
    assert [degrees[hub.key] for hub in statistics.hubs] == sorted(filter(None, degrees.values()), reverse=True)[:10]
    report = graph.manifest.stages["transform"]
    assert report.rows_in == report.rows_out + report.rejected.total() + report.dropped.total()


def test_a_flood_of_one_bare_edge_is_counted_exactly(tmp_path):
    text = "src,dst\n" + "".join(f"a,b\na,b\nx{n},y\n" for n in range(2000))
    spec = {"as": "edges", "sources": {"input": "e.csv"}, "transform": {"duplicates": "merge"}, "tasks": {"size": 8192}}
    graph = build(tmp_path, spec, {"e.csv": text})
    assert Counter(weight for *_, weight in edges(graph, "weight")) == {4000: 1, 1: 2000}
    assert graph.manifest.stages["transform"].dropped == {"duplicate edge": 3999}


@pytest.mark.parametrize("exponent", [2.1, 2.8])
def test_the_power_law_exponent_is_recovered(exponent):
    from graphbuilder_ops.stages.serialize.statistics import fit_power_law

    degrees = np.random.default_rng(0).zipf(exponent, 500_000)
    assert fit_power_law(Counter(degrees.tolist()))[0] == pytest.approx(exponent, abs=0.06)
    assert fit_power_law(Counter({3: 1000})) == (None, None)


@pytest.mark.parametrize(("method", "size"), [("greedy", 1 << 20), ("grid", 300), ("oblivious", 2000)])
def test_every_engine_and_task_size_gives_the_same_snapshot(tmp_path, spark_engine, method, size):
    overrides = {
        "tabulate": [{"function": "div", "edges": "F"}],
        "transform": {"duplicates": "merge", "dangling": "drop", "subgraph": {"min_degree": 2}},
        "partition": {"method": method, "parts": 5},
    }
    files = random_input(0)[2]
    one = build(tmp_path, SPEC, files, overrides=overrides)
    other = build(tmp_path, SPEC, {}, spark_engine, overrides | {"tasks.size": size}, out=tmp_path / "spark")
    order = [(name, "ascending") for name in one.edges().column_names]
    assert len(one.edges()) > 100
    assert (one.vertices(), one.placement()) == (other.vertices(), other.placement())
    assert one.edges().sort_by(order) == other.edges().sort_by(order)
    assert sorted(one.rejected().to_pylist(), key=repr) == sorted(other.rejected().to_pylist(), key=repr)
