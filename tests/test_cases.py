"""The table rows of cases/README.md: in the graph, and after reading each export back."""

import json

import pytest

import graphbuilder_ops
from tests.support import CASES, TINY_TASKS, build, counts, edges, fails, load_into_ladybug, vertices

LINKS = {"from": "edges", "source": {"type": "V", "key": "src"}, "target": {"type": "V", "key": "dst"}}


def assert_exports_carry(graph, folder):
    expected_vertices = {name: vertices(graph, name) for name in graph.manifest.vertex_types}
    graphbuilder_ops.export(graph, "json", folder / "json")
    parts = json.loads((folder / "json/graph.json").read_text())["partitions"]

    def lines(part, what):
        return [json.loads(line) for line in (folder / "json" / part[what]["path"]).read_bytes().split(b"\n")[:-1]]

    found_vertices, found_edges = {name: {} for name in expected_vertices}, []
    for part in parts:
        held = {row["id"]: row for row in lines(part, "vertices")}
        found_edges += [
            (held[row["src"]]["key"], held[row["dst"]]["key"], row["weight"]) for row in lines(part, "edges")
        ]
        for row in held.values():
            found_vertices[row["type"]][row["key"]] = {
                name: it for name, it in row["properties"].items() if it is not None
            }
    assert found_vertices == expected_vertices
    assert sorted(found_edges, key=repr) == edges(graph, "weight")

    graphbuilder_ops.export(graph, "ladybug", folder / "ladybug")
    ask = load_into_ladybug(folder / "ladybug")
    for name, expected in expected_vertices.items():
        rows = [row for [row] in ask(f"MATCH (v:`{name}`) RETURN v")]
        ours = ("_ID", "_LABEL", "uid", "key")
        assert {
            row["key"]: {k: it for k, it in row.items() if k not in ours and it is not None} for row in rows
        } == expected
    if graph.manifest.edge_types:
        assert sorted(map(tuple, ask("MATCH (a)-[e]->(b) RETURN a.key, b.key, e.weight")), key=repr) == edges(
            graph, "weight"
        )


@pytest.fixture(params=[{}, TINY_TASKS], ids=["one task", "many tasks"])
def case(request, tmp_path_factory):
    def built(name, edge_files="edges.csv", vertex_file=None, properties="all", vertex=(), **sections):
        spec = {"defaults": {"folder": str(CASES / name)}, "sources": {}}
        if edge_files:
            spec["sources"]["edges"], spec["edges"] = edge_files, {"E": LINKS}
        if vertex_file:
            spec["sources"]["vertices"] = vertex_file
            spec["vertices"] = {"V": {"from": "vertices", "key": "id", "properties": properties, **dict(vertex)}}
        folder = tmp_path_factory.mktemp("case")
        graph = build(folder, spec | sections, overrides=request.param)
        assert_exports_carry(graph, folder)
        return graph

    return built


def degrees(graph, key):
    row = graph.placement().to_pylist()[graph.vertices()["key"].to_pylist().index(key)]
    return row["in_degree"], row["out_degree"]


def has_self_loop(graph):
    return any(row["src"] == row["dst"] for row in graph.edges().to_pylist())


def test_lookalike_keys(case):
    graph = case("lookalike-keys", vertex_file="vertices.csv")
    assert counts(graph) == (7, 5)
    assert not has_self_loop(graph)
    assert [vertices(graph)[key]["name"] for key in ("007", "7", "1e3")] == ["Alder", "Birch", "Fir"]


def test_null_like_keys(case):
    graph, cycle = case("null-like-keys"), ["NA", "null", "None", "NaN", "N/A", "0"]
    assert edges(graph) == sorted(zip(cycle, cycle[1:] + cycle[:1], strict=True), key=repr)
    assert counts(graph) == (6, 6)
    assert [(row["place"], row["reason"]) for row in graph.rejected().sort_by("place").to_pylist()] == [
        (line, "empty endpoint") for line in (8, 9, 10)
    ]
    graph = case("null-like-keys", "edges.jsonl")
    assert (set(vertices(graph)), counts(graph), len(graph.rejected())) == ({"ash", "None", "oak"}, (3, 2), 2)
    assert degrees(graph, "None") == (1, 0)


def test_big_integers(case):
    graph = case("big-integers", vertex_file="vertices.csv", properties={"serial": "long"})
    assert counts(graph) == (6, 4)
    assert not has_self_loop(graph)
    assert vertices(graph)["410000000000000000001"] == {"serial": 3}
    assert vertices(graph)["9007199254740993"] == {"serial": 9007199254740993}
    assert vertices(graph)["9223372036854775807"] == {}
    graph = case("big-integers", "edges.jsonl")
    assert set(vertices(graph)) == {"9007199254740992", "9007199254740993", "9223372036854775807"}
    assert (counts(graph), len(graph.rejected())) == ((3, 2), 1)


def test_same_key_two_types(case):
    graph = case(
        "same-key-two-types",
        sources={name: f"{name}.csv" for name in ("users", "items", "bought")},
        vertices={
            "User": {"from": "users", "key": "id", "properties": "all"},
            "Item": {"from": "items", "key": "id", "properties": "all"},
        },
        edges={
            "B": {
                "from": "bought",
                "source": {"type": "User", "key": "user_id"},
                "target": {"type": "Item", "key": "item_id"},
            }
        },
    )
    assert counts(graph) == (5, 4)
    assert not has_self_loop(graph)
    assert (vertices(graph, "User")["1"], vertices(graph, "Item")["1"]) == ({"name": "Wren"}, {"name": "Kettle"})


def test_composite_keys(case):
    ends = {
        side: {"type": "V", "key": [f"{end}_shelf", f"{end}_slot"]}
        for side, end in (("source", "src"), ("target", "dst"))
    }
    graph, again = (
        case("composite-keys", vertex_file="vertices.csv", vertex={"key": ["shelf", "slot"]}, edges={"E": LINKS | ends})
        for _ in range(2)
    )
    names = {key: properties["name"] for key, properties in vertices(graph).items()}
    assert graph.vertices()["id"].to_pylist() == list(range(6))
    assert sorted((names[a], names[b]) for a, b in edges(graph)) == [
        ("Amber", "Beryl"),
        ("Coral", "Dune"),
        ("Ember", "Flint"),
    ]
    assert graph.vertices() == again.vertices()


def test_awkward_values(case):
    graph = case("awkward-values", vertex_file="vertices.csv", properties={"note": "string", "row": "int"})
    expected = json.loads((CASES / "awkward-values/expected.json").read_text())
    assert counts(graph) == (16, 3)
    assert {key: properties.get("note") for key, properties in vertices(graph).items()} == expected
    assert sorted(graph.vertices()["row"].to_pylist()) == list(range(1, 17))
    assert degrees(graph, 'k,"1"\\') == (1, 1)


@pytest.mark.parametrize("properties", ["all", {"tags": "list<string>"}])
def test_array_separators(case, properties):
    graph = case("array-separators", None, "vertices.jsonl", properties)
    rows = map(json.loads, (CASES / "array-separators/vertices.jsonl").read_text().splitlines())
    assert {key: it.get("tags") for key, it in vertices(graph).items()} == {row["id"]: row["tags"] for row in rows}
    assert counts(graph) == (8, 0)


def test_xml_unsafe(case):
    graph = case("xml-unsafe", "edges.jsonl", "vertices.jsonl")
    notes = {key: it["note"] for key, it in vertices(graph).items()}
    assert notes == {"a<b>&\"c'": "x ]]> y &amp; z", "ctl": "tick\btock\x1b", "lines": "one\ntwo\tthree"}
    assert counts(graph) == (3, 2)


def test_bom(case):
    graph = case("bom", vertex_file="vertices.csv")
    assert vertices(graph) == {"b1": {"name": "Moss"}, "b2": {"name": "Fern"}, "b3": {"name": "Reed"}}
    assert edges(graph) == [("b1", "b2"), ("b2", "b3")]


@pytest.mark.parametrize("file", ["vertices.csv", "vertices-reversed.csv"])
def test_duplicate_vertices(case, file):
    with fails("V 'k2'", "'city'", "Westmere", "Eastmere", f"{file}:4", "merge"):
        case("duplicate-vertices", vertex_file=file, properties=["name", "city"])
    graph = case("duplicate-vertices", "edges.csv", file, ["name", "city"], {"merge": {"latest": "updated"}})
    assert counts(graph) == (3, 2)
    assert vertices(graph) == {
        "k1": {"name": "Otter", "city": "Northwick"},
        "k2": {"name": "Heron", "city": "Eastmere"},
        "k3": {"name": "Stoat", "city": "Southby"},
    }


def test_missing_endpoints(case):
    dropped = case("missing-endpoints", vertex_file="vertices.csv", transform={"dangling": "drop"})
    assert (counts(dropped), set(vertices(dropped))) == ((4, 2), {"a", "b", "c", "lone"})
    assert sorted(dropped.rejected()["place"].to_pylist()) == [4, 5, 6]
    assert counts(case("missing-endpoints", vertex_file="vertices.csv")) == (6, 5)
    with fails("edges.csv:", "ghost"):
        case("missing-endpoints", vertex_file="vertices.csv", transform={"dangling": "fail"})


def test_empty_input(case):
    assert counts(case("empty-input", "header-only.csv")) == (0, 0)
    assert counts(case("empty-input", "header-only.csv", "vertices.csv")) == (2, 0)
    assert counts(case("empty-input", "zero-bytes.csv")) == (0, 0)


def test_hub_vertex(case):
    graph = case("hub-vertex", partition={"parts": 9, "method": "grid"})
    assert counts(graph) == (1001, 1200)
    assert degrees(graph, "hub") == (1000, 200)
    assert len(set(graph.edges()["partition"].to_pylist())) <= 5


def test_two_runs(tmp_path):
    def uids(file):
        graph = build(tmp_path, {"as": "edges", "sources": {"input": str(CASES / "two-runs" / file)}})
        return counts(graph), dict(zip(*graph.vertices().select(["key", "uid"]).to_pydict().values(), strict=True))

    (first_counts, first), (second_counts, second), (_, third) = map(uids, ["run1.csv", "run2.csv", "run1.csv"])
    assert (first_counts, second_counts) == ((4, 4), (5, 5))
    assert all(first[key] == second[key] for key in ("birch", "cedar", "fir"))
    assert first["elm"] not in second.values()
    assert len(set(second.values())) == 5
    assert third == first


def test_column_drift(case):
    weighted = {"E": LINKS | {"weight": "weight"}}
    graph = case("column-drift", ["first.csv", "reordered.csv"], edges=weighted)
    assert edges(graph, "weight") == [("p", "q", 1), ("q", "r", 2), ("r", "s", 3)]
    assert counts(graph) == (4, 3)
    with fails("renamed.csv", "'dst'"):
        case("column-drift", ["first.csv", "renamed.csv"], edges=weighted)


def test_column_drift_as_edges(tmp_path):
    spec = {"as": "edges", "defaults": {"folder": str(CASES / "column-drift")}}
    graph = build(tmp_path, spec | {"sources": {"input": ["first.csv", "reordered.csv"]}})
    assert edges(graph, "weight") == [("p", "q", 1), ("q", "r", 2), ("r", "s", 3)]
    with fails("renamed.csv", "'dst'"):
        build(tmp_path, spec | {"sources": {"input": ["first.csv", "renamed.csv"]}})


def test_uneven_columns(case):
    graph = case(
        "uneven-columns",
        sources={"a": "boats-a.csv", "b": "boats-b.csv", "docks": "docks.csv", "moored": "moored.csv"},
        vertices={
            "Boat": {"from": ["a", "b"], "key": "id", "properties": {"name": "string", "length": "int"}},
            "Dock": {"from": "docks", "key": "code", "properties": {"depth": "double", "open": "boolean"}},
        },
        edges={
            "M": {
                "from": "moored",
                "source": {"type": "Boat", "key": "boat"},
                "target": {"type": "Dock", "key": "dock"},
            }
        },
    )
    assert vertices(graph) == {
        "b1": {"name": "Petrel"},
        "b2": {"name": "Skua"},
        "b3": {"name": "Tern", "length": 12},
        "d1": {"depth": 4.5, "open": True},
    }
    assert edges(graph) == [("b1", "d1"), ("b3", "d1")]
