"""Deltas, applied to a model of Neptune that follows its written rules."""

import ast
import json
import re
from pathlib import Path

import pyarrow as pa
import pytest

import graphbuilder_ops
from graphbuilder_ops import diff, export, gc, svd
from graphbuilder_ops.jobs.handoff.applied import applied
from tests.ops.exports import corpus
from tests.ops.exports.neptune_server import OPTIONS, Loader
from tests.ops.exports.readers import neptune_rows
from tests.ops.jobs.test_snapshots import SPEC
from tests.support import build, build_edges, fails


class Neptune:
    def __init__(self, *folders):
        self.vertices, self.edges = {}, {}
        for folder in map(Path, folders):
            for file in sorted([*folder.glob("delete/*.jsonl"), *folder.glob("labels/*.jsonl")]):
                for line in file.read_text().splitlines():
                    self.query("", json.loads(line))
            self.load_data(folder)

    def load_data(self, folder):
        for file in sorted(folder.glob("data/*"), reverse=True):
            for row in neptune_rows(file.read_bytes().decode()):
                self.load(file.name.startswith("edges"), row)

    def query(self, language, body):
        assert language in ("", "gremlin" if "gremlin" in body else "opencypher")
        changes = dict(re.findall(r"(SET|REMOVE) it((?::`.*?`)+)", body.get("query", "")))
        if not changes:
            return self.delete(*self.parsed(body))
        added, removed = (set(re.findall("`(.*?)`", changes.get(verb, ""))) for verb in ("SET", "REMOVE"))
        for vertex in filter(None, map(self.vertices.get, json.loads(body["parameters"])["ids"])):
            name = "~label" if "~label" in vertex else ":LABEL"
            type, *labels = vertex[name].split(";")
            vertex[name] = ";".join([type, *sorted({*labels, *added} - removed)])
        return None

    @staticmethod
    def parsed(body):
        if "gremlin" in body:
            found = re.fullmatch(r"g\.([VE])\((.*?)\)(?:\.properties\((.*)\))?\.drop\(\)", body["gremlin"])
            return found[1] == "E", *(it and ast.literal_eval(f"[{it}]") for it in (found[2], found[3]))
        names = re.findall(r"it\.`(.*?)`", body["query"])
        return "-[it]->" in body["query"], json.loads(body["parameters"])["ids"], names

    def delete(self, is_edge, ids, names):
        for id in ids:
            for name in names or []:
                self.vertices[id].pop(name, None)
            if not names:
                del (self.edges if is_edge else self.vertices)[id]

    def load(self, is_edge, row):
        """As the openCypher loader does, it never changes a value that is there."""
        ours = [value for name, value in row.items() if name[0] in "~:"]
        assert not is_edge or {*ours[1:3]} <= self.vertices.keys()
        held = self.edges if is_edge else self.vertices
        held[ours[0]] = {name: it for name, it in row.items() if it is not None} | held.get(ours[0], {})


@pytest.mark.parametrize("format", ["neptune", "neptune-opencypher"])
def test_deltas_give_what_a_whole_export_gives(tmp_path, format):
    folders = []
    for turn, since in enumerate([None, 1, tmp_path / "1"]):
        graph = corpus.turning(tmp_path / "graph", turn)
        folders.append(export(graph, format, tmp_path / str(turn), since=since).folder)
        assert vars(Neptune(*folders)) == vars(Neptune(export(graph, format, tmp_path / "whole").folder))


def test_a_specs_exports_follow_one_another_and_gc_spares_their_base(tmp_path):
    series = {"export": [{"to": "neptune", "since": "previous"}]}
    build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\n", series)
    assert gc(build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,d\n"), 1).removed == []
    graph = build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,e\n", series)
    folders = [tmp_path / f"graph/exports/{id}/neptune" for id in (1, 3)]
    assert vars(Neptune(*folders)) == vars(Neptune(export(graph, "neptune", tmp_path / "whole").folder))
    assert [len(list(neptune_rows(file.read_text()))) for file in folders[1].glob("data/*")] == [1, 1]
    delta = sorted(folders[1].rglob("*"))
    applied(graph, 1)
    gc(graph, 1)
    assert (build(tmp_path, SPEC, overrides=series).id, folders[0].parent.exists()) == (3, False)
    assert sorted(folders[1].rglob("*")) == delta


def test_changed_vectors_travel(tmp_path):
    svd(old := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\n"), 1)
    first = export(old, "neptune", tmp_path / "first", results=["svd"]).folder
    svd(new := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,a\na,a\n"), 1)
    with fails("the last export's folder"):
        export(new, "neptune", tmp_path / "delta", results=["svd"], since=old.id)
    delta = export(new, "neptune", tmp_path / "it's delta", results=["svd"], since=first)
    whole = export(new, "neptune", tmp_path / "whole", results=["svd"]).folder
    assert vars(Neptune(first, delta.folder)) == vars(Neptune(whole))
    gc(new, 1)
    with fails("lacks snapshot 1"):
        export(new, "neptune", tmp_path / "delta", results=["svd"], since=first)


@pytest.mark.parametrize("format", ["neptune", "neptune-opencypher"])
def test_the_script_waits_for_the_last_load_and_labels_follow_the_spec(tmp_path, format):
    def night(labels, rows):
        vertices = {"Vertex": {"from": "input", "key": "src", "labels": labels}}
        return build_edges(tmp_path, "e.csv", f"src,dst\n{rows}", {"vertices": vertices})

    first = export(night(["Old", "Kept"], "a,b\nb,c\n"), format, tmp_path / "first").folder
    graph, neptune = night(["Kept", "New;er"], "a,b\nb,d\n"), Neptune()
    assert diff(graph).schema == ["Vertex's label Old is gone.", "Vertex's label New;er is new."]
    (loader := Loader(neptune.query, neptune.load_data)).queue(first)
    with loader.serving() as apply:
        assert "Fill in the capitals" in apply(export(graph, format, tmp_path / "it's delta", since=1)).stderr
        done = apply(export(graph, format, tmp_path / "it's delta", since=1, **OPTIONS))
        assert done.stdout == "Neptune has this export.\n", done.stderr
        assert vars(neptune) == vars(Neptune(export(graph, format, tmp_path / "whole").folder))
        assert {row.get("~label") or row[":LABEL"] for row in neptune.vertices.values()} == {"Vertex;Kept;New_er"}
        assert apply(export(graph, format, tmp_path / "none", since=2)).returncode == 0
        failed = apply(export(graph, format, tmp_path / "whole", **OPTIONS), source="s3://nowhere")
        assert (failed.returncode, "ended as LOAD_FAILED" in failed.stderr, len(loader.loads)) == (1, True, 3)
        loader.query = None  # so that a delete fails, and nothing may be loaded
        failed = apply(export(graph, format, tmp_path / "it's delta", since=1, **OPTIONS))
        assert (failed.returncode, len(loader.loads)) == (1, 3)


def test_neptune_gets_no_nul_and_opencypher_no_date(tmp_path):
    rows = pa.table({"k": ["a\0", "a\ufffd", "a%00"], "day": pa.array([1, 2, 3], pa.date32())})
    ends = {"source": {"type": "V", "key": "k"}, "target": {"type": "V", "key": "k"}}
    spec = {"sources": {"rows": rows}, "edges": {"E": {"from": "rows", "key": "k", "properties": ["day"], **ends}}}
    exported = export(graphbuilder_ops.build(spec, out=tmp_path / "graph"), "neptune-opencypher", tmp_path / "out")
    texts = "".join(file.read_text() for file in tmp_path.glob("out/data/*"))
    assert ("\0" in texts, "day:DateTime" in texts) == (False, True)
    assert sorted(row["day"] for row in Neptune(exported.folder).edges.values()) == [f"1970-01-0{n}" for n in (2, 3, 4)]
    assert "V.key: 1 value(s) have U+FFFD in place of NUL, which Neptune cannot hold." in exported.notes
