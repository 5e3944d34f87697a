"""The formats that hold a whole graph, against the libraries that write them."""

import gzip
import json
import random

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import graphbuilder_ops
from tests.ops.sources.test_as_published import drawn
from tests.support import TINY_TASKS, build, build_edges, counts, edges, fails, vertices, write

WRITERS = {
    "g.graphml": nx.write_graphml,
    "g.xml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.gml": nx.write_gml,
    "g.net": nx.write_pajek,
    "g.json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph), indent=1)),
}


def random_graph(kind):
    rng, graph = random.Random(3), kind()
    graph.add_nodes_from((f"né {n}", {"x": n / 2, "y": 1.0}) for n in range(12))
    for _ in range(30):
        graph.add_edge(f"né {rng.randrange(9)}", f"né {rng.randrange(9)}", weight=rng.randint(1, 40) / 4)
    return graph


@pytest.mark.parametrize("kind", [nx.Graph, nx.MultiDiGraph])
@pytest.mark.parametrize("name", WRITERS)
def test_what_networkx_writes_is_the_same_graph(tmp_path, name, kind):
    WRITERS[name](graph := random_graph(kind), tmp_path / name)
    built = build(tmp_path, {"as": "edges", "sources": {"input": name}})
    assert {key: own["x"] for key, own in vertices(built).items()} == dict(graph.nodes(data="x"))
    assert built.manifest.edge_types["EDGE"].directed == graph.is_directed()
    order = tuple if graph.is_directed() else sorted
    assert sorted((*order(edge[:2]), edge[2]) for edge in edges(built, "weight")) == sorted(
        (*order(edge[:2]), edge[2]) for edge in graph.edges(data="weight")
    )


def test_a_graph_file_is_a_source_of_vertices_and_of_edges(tmp_path, engine):
    nx.write_graphml(graph := random_graph(nx.DiGraph), tmp_path / "g.graphml.gz")
    ends = {side: {"type": "Town", "key": side} for side in ("source", "target")}
    spec = {
        "sources": {"g": {"path": "g.graphml.gz", "where": "weight > 5"}},
        "vertices": {"Town": {"from": "g", "key": "node", "properties": ["x"]}},
        "edges": {"ROAD": {"from": "g", **ends}},
    }
    built = build(tmp_path, spec, engine=engine)
    assert counts(built) == (12, sum(weight > 5 for *_, weight in graph.edges(data="weight")))
    assert vertices(built)["né 11"] == {"x": 5.5}


AWKWARD = {
    "mixed.graphml": (
        '<graphml><key id="w" for="edge" attr.name="weight" attr.type="double"><default>2</default></key>'
        '<graph edgedefault="directed"><node id="a"/><node id="g"><graph edgedefault="directed"><node id="b"/>'
        '<edge id="e" source="b" target="a"/></graph></node><edge id="e" source="b" target="a"><data key="w"> 3 </data>'
        '</edge><edge source="a" target="g" directed="false"/></graph></graphml>',
        "a-g*2:UNDIRECTED_EDGE b>a*2 b>a*3",
    ),
    "mixed.gexf": (
        '<gexf xmlns="http://gexf.net/1.3" xmlns:viz="http://gexf.net/1.3/viz"><graph defaultedgetype="directed">'
        '<nodes><node id="a"><viz:size value="1"/></node><node id="b"/></nodes><edges><edge source="a" target="b"/>'
        '<edge source="a" target="b"/><edge source="b" target="a" type="mutual"/></edges></graph></gexf>',
        "a-b:UNDIRECTED_EDGE a>b a>b",
    ),
    "repeats.gml": (
        'Creator "graph ["\ngraph\n[ directed 1 node [ id 1 label "x" ] node [ id 2 label "x" ]\n'
        "edge [ source 1 target 2 ] edge [ source 1 target 2 ] ]",
        "1>2 1>2",
    ),
    "both.net": (
        '*Vertices 3\r\n1 "a"\r\n2 "b"\r\n3 "c"\r\n*Arcs\r\n1 2\r\n*Edges\r\n2 3\r\n',
        "a>b b-c:UNDIRECTED_EDGE",
    ),
    "lists.txt": ("% note\n*vertices 4\n*arcslist\n1 2 3\n", "1>2 1>3"),
    "infomap.net": ("# note\n*Vertices 2\n*Links\n# from to\n1 2 3\n", "1>2*3"),
    "plain.net": ("1 2\n2 3\n", "1>2 2>3"),
    "matrix.net": ("*Vertices 2\n*Matrix\n0 2\n0 0\n", "1>2*2"),
    "d3.json": ('{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0}]}', "b>a"),
    "floats.json": ('{"nodes": [{"id": 1}, {"id": 2}], "edges": [{"source": 1.0, "target": 2}]}', "1>2"),
    "pattern.mtx": ("%MatrixMarket matrix coordinate pattern symmetric \n% note\n3 3 2\n2 1\n\n3 2", "1-2 2-3"),
    "skew.txt": ("%%MatrixMarket matrix coordinate integer skew-symmetric\n2 2 1\n2 1 +4\n", "1>2*-4 2>1*4"),
    "dense.mtx": ("%%MatrixMarket matrix array real general\n2 2\n0\n3\n0\n0\n", "2>1*3"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_files_of_other_writers(tmp_path, name):
    assert drawn(build_edges(tmp_path, name, AWKWARD[name][0])) == AWKWARD[name][1]


@pytest.mark.parametrize(
    ("name", "text", "fragment"),
    [
        ("g.graphml", "<graphml><graph><node id='a'>", "GraphML"),
        ("g.gexf", "<gexf/>", "0 graphs"),
        ("g.gml", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "undefined target"),
        ("g.net", "*Vertices 2\n*Arcs\n1 x\n", "g.net:3"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 3\n", "cut short"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1,5\n", "g.mtx:3"),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 1\n1 3 1\n", "g.mtx:4"),
    ],
)
def test_a_damaged_file_is_refused_with_its_place(tmp_path, name, text, fragment):
    with fails(name, fragment):
        build_edges(tmp_path, name, text)


def test_a_wide_matrix_joins_rows_to_columns(tmp_path, monkeypatch):
    monkeypatch.setattr("graphbuilder_ops.sources.tables.text._BLOCK_BYTES", 200)
    scipy.io.mmwrite(
        tmp_path / "m.mtx", matrix := scipy.sparse.random(9, 40, 0.1, random_state=np.random.default_rng(1))
    )
    graph = build_edges(tmp_path, "m.mtx.gz", gzip.compress((tmp_path / "m.mtx").read_bytes()), TINY_TASKS)
    assert {name: kind.count for name, kind in graph.manifest.vertex_types.items()} == {"Row": 9, "Column": 40}
    expected = zip(map(str, matrix.row + 1), map(str, matrix.col + 1), matrix.data, strict=True)
    assert sorted(edges(graph, "weight")) == sorted(expected)


SHOP = """
sources: {people: people.csv, bought: bought.csv, knows: knows.csv}
vertices: {Person: {from: people, key: id, properties: {name: string, age: long}}}
edges:
  BOUGHT: {from: bought, source: {type: Person, key: who}, target: {type: Item, key: what}, weight: n, properties: [at]}
  KNOWS: {from: knows, source: {type: Person, key: who}, target: {type: Person, key: whom}, direction: undirected}
"""
SHOP_FILES = {
    "people.csv": 'id,name,age\n1,"A <&>\nnn",30\n2,Bob,\n3,"",5\n',
    "bought.csv": "who,what,n,at\n1,1,2.5,x\n1,1,1,y\n2,7,1,\n",
    "knows.csv": "who,whom\n1,2\n",
}


@pytest.mark.parametrize("format", ["graphml", "gexf"])
def test_our_export_opens_in_networkx_and_reads_back_as_the_same_graph(tmp_path, format):
    graph = build(tmp_path, SHOP, SHOP_FILES)
    graphbuilder_ops.export(graph, format, tmp_path / "out")
    opened = getattr(nx, f"read_{format}")(file := tmp_path / "out" / f"graph.{format}")
    assert (len(opened), opened.number_of_edges()) == counts(graph)
    assert [data["type"] for *_, data in opened.edges(data=True) if data.get("undirected")] == ["KNOWS"]
    back = build(tmp_path / "back", {"as": "edges", "sources": {"input": str(file)}})
    for type in ("Person", "Item"):
        assert vertices(back, type) == vertices(graph, type)
    assert edges(back, "weight", "type", "at") == edges(graph, "weight", "type", "at")
    shapes = [
        {name: (kind.directed, kind.endpoints) for name, kind in own.manifest.edge_types.items()}
        for own in (back, graph)
    ]
    assert shapes[0] == shapes[1]


def test_neo4js_import_files_give_their_types_and_id_spaces(tmp_path):
    files = {
        "in/actors.csv": "personId:ID(Actor),name,nicks:string[],:IGNORE,:LABEL\n1,Ann,a;b,x,Actor\n2,Bob,,x,Actor\n",
        "in/movies.csv": ":ID(Film),title,year:int,:LABEL\n1,First,1999,Movie\n2,Second,2003,Movie;Sequel\n",
        "in/roles.csv": ":START_ID(Actor),role,:END_ID(Film),:TYPE\n1,Hero,2,ACTED_IN\n2,Guide,1,VOICED\n",
    }
    write(tmp_path, files)
    graph = build(tmp_path, {"as": "edges", "sources": {"input": "in"}})
    assert vertices(graph, "Actor") == {"1": {"name": "Ann", "nicks": ["a", "b"]}, "2": {"name": "Bob"}}
    assert vertices(graph, "Movie")["2"] == {"title": "Second", "year": 2003, "other_labels": ["Sequel"]}
    assert edges(graph, "type", "role") == [("1", "2", "ACTED_IN", "Hero"), ("2", "1", "VOICED", "Guide")]
    assert counts(graph) == counts(
        build(tmp_path / "2", {"as": "edges", "sources": {"input": str(tmp_path / "in/roles.csv")}})
    )
