"""A user's own frames and vectors: in, out and searched."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_ops import similar
from tests.ops.analytics.programs.graphs import build_both, by_key, random_edges
from tests.ops.analytics.test_embed import cosine, ratings
from tests.ops.analytics.test_structure import plain, simple
from tests.support import TINY_TASKS, build, cli, edges, fails, load_into_ladybug


@pytest.mark.parametrize("kind", ["vector(3)", "list<double>"])
def test_similar_searches_a_property_by_key_or_by_vector(tmp_path, kind):
    own = np.random.default_rng(0).normal(size=(60, 3)).round(3)
    books = [{"id": key, "title": f"Book {key}", "text": row} for key, row in enumerate([*own.tolist(), None])]
    mapping = {"from": "books", "key": "id", "properties": {"title": "string", "text": kind}}
    spec = {"sources": {"books": "b.jsonl"}, "vertices": {"Book": mapping}}
    graph = build(tmp_path, spec, {"b.jsonl": "\n".join(map(json.dumps, books))}, overrides=TINY_TASKS)
    order = np.argsort([-cosine(own[5], row) for row in own]).astype(str).tolist()
    assert similar(graph, 5, 100, property="text")["key"].to_pylist() == order[1:]
    assert similar(graph, vector=own[5], top=3)["caption"].to_pylist() == [f"Book {key}" for key in order[:3]]
    assert "Book 5" in cli("similar", graph.uri, f"--vector={own[5].tolist()}", "--top", 1)
    for mistake, fragment in (
        ({"vector": [1, 2]}, "have 3"),
        ({"vector": [0, 0, 0]}, "no direction"),
        ({"key": 60}, "no vector in 'text'"),
        ({"key": 5, "property": "texts"}, "'text'?"),
        ({}, "or else a vector"),
    ):
        with fails(fragment):
            similar(graph, **mistake)


def test_put_columns_are_read_searched_exported_and_follow_their_vertices(tmp_path):
    graph = plain(tmp_path, ["ab", "bc", "cd"])
    columns = {
        "risk": np.float32([0.5, 1, 2]),
        "tier": pd.Categorical(list("xyx")),
        "at": [[1.0, 0], [0, 1.0], [1.0, 0.1]],
    }
    graph.put_result("mine", pd.DataFrame(columns, pd.Index(list("cab"), name="key")))
    assert by_key(graph, "mine") == {"c": 0.5, "a": 1, "b": 2, "d": None}
    assert similar(graph, "c", result="mine")["key"].to_pylist() == ["b", "a"]
    later = plain(tmp_path, ["ab", "bz"])
    graphbuilder_ops.export(later, "ladybug", tmp_path / "out", results=["mine"])
    loaded = load_into_ladybug(tmp_path / "out")("MATCH (v) RETURN v.key, v.mine_tier")
    assert dict(loaded) == {"a": "y", "b": "x", "z": None}
    later.put_result("mine", {"id": [2, 0], "count": pa.array([7, 8], pa.uint8())})
    assert later.result("mine")["count"].to_pylist() == [8, None, 7]
    graphbuilder_ops.report(later, tmp_path / "report.html")
    cli("verify", later.uri)


def test_any_members_key_names_a_resolved_vertex(tmp_path):
    spec = """
sources: {s: s.csv}
vertices: {Person: {from: s, key: id, properties: [email]}}
transform: {resolve: {Person: {match: [email]}}}
"""
    graph = build(tmp_path, spec, {"s.csv": "id,email\na,x\nb,y\nc,x\nd,z\ne,y\n"})
    graph.put_result("mine", {"key": ["c", "b"], "risk": [1, 2]})
    assert by_key(graph, "mine") == {"a": 1, "b": 2, "d": None}
    with fails("'b' and 'e' are resolved into one vertex"):
        graph.put_result("mine", {"key": ["e", "a", "b"], "risk": [1, 2, 3]})


def test_a_frame_must_name_each_vertex_once(tmp_path):
    graph = ratings(tmp_path)
    for name, frame, fragment in (
        ("x", {"key": [1], "a": [1]}, "column `type`"),
        ("x", {"key": ["unseen", "unseen"], "a": [1, 2]}, "twice"),
        ("x", {"key": ["unseen", "nobody"], "a": [1, 2]}, "'nobody'"),
        ("x", {"a": [1]}, "`key`"),
        ("x", {"key": ["unseen"], "a": [{"b": 1}]}, "'a' holds struct"),
        ("../x", {"key": ["unseen"], "a": [1]}, "cannot name"),
        ("rank", {"key": ["unseen"], "a": [1]}, "Choose another"),
    ):
        with fails(fragment):
            graph.put_result(name, frame)
    assert not graph.results()
    graph.put_result("x", {"type": ["User", "Film"], "key": [1, 1], "a": [1, 2]})
    assert {row["type"]: row["a"] for row in graph.result("x").to_pylist() if row["a"]} == {"User": 1, "Film": 2}


@pytest.mark.parametrize("directed", [True, False])
def test_a_simple_networkx_graph_adds_up_parallel_edges_and_has_no_loops(tmp_path, directed):
    graph, oracle = build_both(tmp_path, range(30), random_edges(25, 200, 0), directed)
    found = graph.to_networkx(simple=True)
    found = nx.relabel_nodes(found, dict(found.nodes(data="key")))
    assert type(found) is (nx.DiGraph if directed else nx.Graph) and len(nx.core_number(found)) == 30
    assert {(a, b) for a, b in oracle.edges() if a != b} <= set(found.to_directed().edges)
    assert nx.utils.edges_equal(simple(found).edges(data=True), simple(oracle).edges(data=True))


@pytest.mark.parametrize("make", [pd.DataFrame, pa.table])
def test_build_takes_a_frame_of_edges(tmp_path, make):
    graph = graphbuilder_ops.build(make({"src": ["a", "b"], "dst": ["b", "c"], "weight": [2, 3]}), out=tmp_path / "g")
    assert edges(graph, "weight") == [("a", "b", 2), ("b", "c", 3)]
