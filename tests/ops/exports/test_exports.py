import gzip
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_engine.storage import Location
from graphbuilder_ops import export
from graphbuilder_ops.exports.ladybug import Ladybug
from tests.ops.exports.corpus import VALUES
from tests.support import TINY_TASKS, build_edges, edges, fails, load_into_ladybug


def graph_of(folder, columns, vertex="V", edge="E"):
    rows = pa.table({"k": ["a", "b"], **columns})
    ends = {side: {"type": vertex, "key": "k"} for side in ("source", "target")}
    spec = {
        "sources": {"rows": rows},
        "vertices": {vertex: {"from": "rows", "key": "k", "properties": "all"}},
        "edges": {edge: {"from": "rows", **ends, "properties": "all"}},
        "partition": {"parts": 1},
    }
    return graphbuilder_ops.build(spec, out=folder / "graph")


@pytest.mark.parametrize("compressed", [False, True])
def test_json_is_strict_and_exact(tmp_path, compressed):
    export(graph_of(tmp_path, VALUES), "json", tmp_path / "out", gzip=compressed)
    [part] = json.loads((tmp_path / "out/graph.json").read_text())["partitions"]
    data = (tmp_path / "out" / part["vertices"]["path"]).read_bytes()
    rows = [
        json.loads(line, parse_constant=pytest.fail)
        for line in (gzip.decompress(data) if compressed else data).splitlines()
    ]
    found = {row["key"]: row["properties"] for row in rows}
    assert found["a"] == {
        "count": 2**63 - 1,
        "tiny": -3,
        "real": 0.1,
        "price": "12345678901234567.89",
        "day": "1969-07-20",
        "at": "2024-01-02T03:04:05.000006Z",
        "flag": False,
        "days": ["2024-01-01"],
        "vector": [0.5, 2],
        "raw": "AP8=",
    }
    assert found["b"] == dict.fromkeys(VALUES) | {"real": "inf", "days": []}


def test_ladybug_gets_every_value(tmp_path):
    export(graph_of(tmp_path, VALUES), "ladybug", tmp_path / "out")
    ask, expected = load_into_ladybug(tmp_path / "out"), [list(row.values()) for row in pa.table(VALUES).to_pylist()]
    expected[0][5] = expected[0][5].replace(tzinfo=None)
    for holder in "ve":
        columns = ", ".join(f"{holder}.`{name}`" for name in VALUES)
        assert ask(f"MATCH (v)-[e]->() RETURN {columns} ORDER BY v.key") == expected


def test_names_stay_names_in_cypher_and_in_the_shell(tmp_path):
    name, columns = "Order'); DROP TABLE x; \\", {"a`b": [1, 2], "from": [3, 4], "_id": [5, 6]}
    out = tmp_path / "it's $(out) [1]"
    exported = export(graph_of(tmp_path, columns, name, name.lower()), "ladybug", out)
    assert len(exported.notes) == 6
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    subprocess.run(exported.usage, shell=True, check=True, cwd=tmp_path, env={"PATH": path})
    assert (tmp_path / "graph.lbug").exists()
    found = load_into_ladybug(out)("MATCH (v)-[e]->() RETURN label(v), v.`a'b`, e.from_, e._id_ ORDER BY v.key")
    assert found == [[name, 1, 3, 5], [name, 2, 4, 6]]


def test_what_ladybug_cannot_hold_is_refused_by_name(tmp_path):
    with fails("V.point"):
        export(graph_of(tmp_path, {"point": [{"x": 1}, None]}), "ladybug", tmp_path / "out")
    with fails("at", "exactly"):
        export(graph_of(tmp_path, {"at": pa.array([1, 2], pa.timestamp("ns"))}), "ladybug", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["graph"]


def test_ladybug_joins_by_uid_in_a_later_snapshot(tmp_path, engine):
    for start in (0, 100):
        text = "src,dst\n" + "".join(f"k{n},k{n * 7 % 300}\n" for n in range(start, start + 200))
        graph = build_edges(tmp_path, "e.csv", text, TINY_TASKS)
    export(graph, "ladybug", tmp_path / "out", engine)
    assert sorted(
        map(tuple, load_into_ladybug(tmp_path / "out")("MATCH (a)-[]->(b) RETURN a.key, b.key")), key=repr
    ) == edges(graph)


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_an_export_replaces_only_an_earlier_export(tmp_path, store, request):
    graph, out = (
        graph_of(tmp_path, {}),
        Location(request.getfixturevalue("bucket") if store == "s3" else str(tmp_path)) / "out",
    )
    for format in ("json", "ladybug"):
        export(graph, format, out.uri)
    assert {file.uri.removeprefix(f"{out}/").split("/")[0] for file in out.files()} == {
        "export.json",
        "load.cypher",
        "nodes",
        "rels",
    }
    (out / "notes.txt").write(b"mine")
    with fails("other files", "notes.txt"):
        export(graph, "json", out.uri)
    assert (out / "notes.txt").read() == b"mine"


def test_a_failed_export_leaves_the_earlier_one(tmp_path, monkeypatch):
    graph = graph_of(tmp_path, {})
    export(graph, "json", tmp_path / "out")
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(Ladybug, "write", lambda self, job: ((job.folder / "part").write(b""), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        export(graph, "ladybug", tmp_path / "out")
    assert sorted(tmp_path.rglob("*")) == before


def test_a_spec_s_exports_go_to_a_folder_for_each_snapshot(tmp_path):
    overrides = {"export": ["ladybug", {"to": "json", "gzip": True, "out": "handoff"}]}
    build_edges(tmp_path, "e.csv", "src,dst\na,b\n", overrides)
    assert (tmp_path / "graph/exports/1/ladybug/load.cypher").exists()
    assert (tmp_path / "handoff/1/json/partition-0000/edges.jsonl.gz").exists()
    with fails("export", "Did you mean 'gzip'"):
        build_edges(tmp_path, "e.csv", "src,dst\na,c\n", {"export": [{"to": "json", "gzp": True}]})
    assert graphbuilder_ops.open_graph(tmp_path / "graph").id == 1
