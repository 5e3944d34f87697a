import gzip
import json
import re

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from graphbuilder_ops import export
from tests.ops.exports import corpus
from tests.ops.exports.readers import READERS, neptune_rows
from tests.support import ROOT, TINY_TASKS, build, build_edges, cli, edges, fails, write


@pytest.fixture(scope="module", params=["seed 0", "seed 1", "empty"])
def graph(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("graph")
    return corpus.empty(out) if request.param == "empty" else corpus.mixed(out, int(request.param[-1]))


@pytest.mark.parametrize("format", READERS)
def test_every_value_comes_back_or_is_reported(graph, format, tmp_path):
    exported = export(graph, format, tmp_path / "out")
    corpus.assert_comes_back(graph, exported.notes, *READERS[format](tmp_path / "out"))


def test_xml_reports_the_one_value_that_it_cannot_hold(tmp_path):
    notes = export(corpus.mixed(tmp_path / "graph"), "graphml", tmp_path / "out").notes
    assert [note.partition(" have")[0] for note in notes if "value(s)" in note] == ["Case8.note: 1 value(s)"]


def test_the_neptune_rules_accept_a_real_neptune_file(public_data):
    text = gzip.decompress((public_data / "tables/air-routes/air-routes-latest-nodes.csv.gz").read_bytes()).decode()
    assert len(list(neptune_rows(text.replace("\r\n", "\n")))) == 3749


def test_an_edge_keeps_its_neptune_id_in_the_next_snapshot(tmp_path):
    def ids(name, text):
        export(build_edges(tmp_path, "e.csv", text), "neptune", tmp_path / name)
        return {row["~id"] for *_, row in READERS["neptune"](tmp_path / name)[1]}

    text = "src,dst,note\nb,c,x\nb,c,x\nb,c,y\n"
    first, second = ids("1", text), ids("2", text + "a,b,x\nb,c,w\n")
    assert (len(first), len(second), first < second) == (3, 5, True)


@pytest.mark.parametrize("format", ["graphml", "gexf"])
def test_an_undirected_graph_stays_undirected_in_xml(tmp_path, format):
    graph = graphbuilder_ops.build(nx.karate_club_graph(), out=tmp_path / "graph")
    export(graph, format, tmp_path / "out")
    assert nx.is_isomorphic(getattr(nx, f"read_{format}")(tmp_path / f"out/graph.{format}"), nx.karate_club_graph())


@pytest.mark.parametrize("format", ["gexf", "ntriples", "graphlab", "neptune"])
def test_spark_writes_the_same_to_s3(tmp_path, spark_engine, bucket, format):
    from graphbuilder_engine.storage import Location

    graph = build_edges(tmp_path, "e.csv", "src,dst,note\na,b,x\na,b,x\nb,c,<y>\n")
    notes = export(graph, format, f"{bucket}/out", spark_engine).notes
    write(tmp_path, {file.uri.removeprefix(f"{bucket}/"): file.read() for file in Location(bucket).files()})
    corpus.assert_comes_back(graph, notes, *READERS[format](tmp_path / "out"))


def test_results_travel_as_properties_also_to_a_later_snapshot(tmp_path):
    def text(start):
        return "src,dst\n" + "".join(f"k{n},k{n * n % 41}\n" for n in range(start, start + 60))

    first = build_edges(tmp_path, "e.csv", text(0), TINY_TASKS)
    graphbuilder_ops.svd(first, 2)
    for graph in (first, build_edges(tmp_path, "e.csv", text(20), TINY_TASKS)):
        export(graph, "parquet", tmp_path / "out", results="svd")
        found = {row["key"]: (row["svd_u"], row["svd_v"]) for *_, row in READERS["parquet"](tmp_path / "out")[0]}
        expected = {row["key"]: (row["u"], row["v"]) for row in graph.result("svd").to_pylist()}
        assert {key: tuple(it and list(it) for it in pair) for key, pair in found.items()} == expected
    assert found["k79"] == (None, None)
    with fails("no result 'sdv'"):
        export(first, "csv", tmp_path / "out", results="sdv")


PEOPLE = {
    "name": [f"p{n}" for n in range(400)],
    "age": [None if n == 7 else n for n in range(400)],
    "taste": pa.array([[n, -n] for n in range(400)], pa.list_(pa.float32(), 2)),
    "grade": [None if n % 10 == 0 else n % 3 * 5 for n in range(400)],
    "friend": [f"p{n * 7 % 400}" for n in range(400)],
}


def people(folder, rows=400):
    ends = {"source": {"type": "P", "key": "name"}, "target": {"type": "P", "key": "friend"}}
    spec = {
        "sources": {"rows": pa.table(PEOPLE).slice(0, rows)},
        "vertices": {"P": {"from": "rows", "key": "name", "properties": ["age", "taste", "grade"]}},
        "edges": {"KNOWS": {"from": "rows", **ends, "direction": "undirected", "dangling": "drop"}},
        "tasks": {"size": 4096},
    }
    return graphbuilder_ops.build(spec, out=folder / f"graph-{rows}")


def read_dgl(folder):
    metadata = json.loads((folder / "metadata.json").read_text())
    arrays = {
        name: [np.load(folder / path) for path in files["data"]] for name, files in metadata["node_data"]["P"].items()
    }
    assert all([len(chunk) for chunk in chunks] == metadata["num_nodes_per_chunk"][0] for chunks in arrays.values())
    keys = pq.read_table(folder / "keys").sort_by("index")["key"].to_pylist()
    return metadata, keys, {name: np.concatenate(chunks) for name, chunks in arrays.items()}


def test_dgl_gets_features_a_masked_label_and_a_lasting_split(tmp_path):
    graph = people(tmp_path)
    notes = export(graph, "dgl", tmp_path / "out", label="grade").notes
    metadata, keys, arrays = read_dgl(tmp_path / "out")
    numbers = np.array([int(key[1:]) for key in keys])
    assert np.array_equal(arrays["x"], np.stack([numbers * (numbers != 7), numbers, -numbers], axis=1))
    assert np.array_equal(arrays["y"], np.where(numbers % 10 == 0, -1, numbers % 3))
    assert notes == ["P.age: 1 value(s) are missing or not finite, and are 0 in x."]
    masks = np.stack([arrays[f"{side}_mask"] for side in ("train", "val", "test")])
    assert np.array_equal(masks.sum(axis=0), arrays["y"] >= 0)
    assert masks.sum(axis=1) / 360 == pytest.approx([0.8, 0.1, 0.1], abs=0.06)
    ends = pq.read_table([str(tmp_path / "out" / path) for path in metadata["edges"]["P:KNOWS:P"]["data"]]).to_pylist()
    both_ways = edges(graph) + [(b, a) for a, b in edges(graph) if a != b]
    assert sorted((keys[row["src"]], keys[row["dst"]]) for row in ends) == sorted(both_ways)
    assert (metadata["num_nodes_per_type"], metadata["num_edges_per_type"]) == ([400], [len(both_ways)])
    assert (tmp_path / "out/partitions/P.txt").read_text().split() == list(
        map(str, graph.placement()["owner"].to_pylist())
    )

    def training(rows, **options):
        export(people(tmp_path, rows), "dgl", tmp_path / "again", label="grade", **options)
        _, keys, arrays = read_dgl(tmp_path / "again")
        return {key for key, chosen in zip(keys, arrays["train_mask"], strict=True) if chosen and int(key[1:]) < 300}

    assert training(300) == training(400) != training(400, seed=1)
    with fails("'grade' is the label"):
        export(graph, "pyg", tmp_path / "out", label="grade", features=["age", "grade"])
    with fails("Did you mean 'taste'"):
        export(graph, "pyg", tmp_path / "out", features="tast")


def test_a_package_adds_the_format_in_the_docs(tmp_path, monkeypatch):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/exports.md").read_text(), re.DOTALL)
    assert code.count("\n") <= 30
    entry_point = "[graphbuilder.exports]\nsnap = my_formats:Snap\n"
    write(
        tmp_path,
        {
            "my_formats.py": code,
            "mine-1.dist-info/entry_points.txt": entry_point,
            "mine-1.dist-info/METADATA": "Name: mine\n",
        },
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\n")
    cli("export", graph.uri, "--to", "snap", "--out", tmp_path / "out", "--set", "separator=;")
    uids = {row["key"]: row["uid"] for row in graph.vertices().to_pylist()}
    found = sorted(line for file in tmp_path.glob("out/*.txt") for line in file.read_text().split())
    assert found == sorted(f"{uids[a]};{uids[b]}" for a, b in edges(graph))


def test_a_blank_label_is_masked_like_a_missing_one(tmp_path):
    ends = {"source": {"type": "P", "key": "id"}, "target": {"type": "P", "key": "id"}}
    spec = {
        "sources": {"people": "people.csv"},
        "vertices": {"P": {"from": "people", "key": "id", "properties": ["team"]}},
        "edges": {"IS": {"from": "people", **ends}},
    }
    graph = build(tmp_path, spec, {"people.csv": 'id,team\na,red\nb,""\nc,\nd,blue\n'})
    export(graph, "dgl", tmp_path / "out", label="team")
    _, keys, arrays = read_dgl(tmp_path / "out")
    assert dict(zip(keys, arrays["y"].tolist(), strict=True)) == {"a": 1, "b": -1, "c": -1, "d": 0}
