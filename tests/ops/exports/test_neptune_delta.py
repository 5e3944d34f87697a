"""Deltas, applied to a model of Neptune that follows its written rules."""

import ast
import json
import re
import subprocess
from pathlib import Path

import pytest

from graphbuilder_ops import export, gc, svd
from graphbuilder_ops.jobs.handoff.applied import applied
from tests.ops.exports import corpus
from tests.ops.exports.readers import neptune_rows
from tests.ops.jobs.test_snapshots import SPEC
from tests.support import build, build_edges, fails


class Neptune:
    def __init__(self, *folders):
        self.vertices, self.edges = {}, {}
        for folder in map(Path, folders):
            for file in sorted(folder.glob("delete/*.jsonl")):
                for line in file.read_text().splitlines():
                    self.delete(*self.parsed(json.loads(line)))
            for file in sorted(folder.glob("data/*"), reverse=True):
                for row in neptune_rows(file.read_bytes().decode()):
                    self.load(file.name.startswith("edges"), row)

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


def test_changed_vectors_travel_and_the_printed_loop_sends_each_query(tmp_path):
    svd(old := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,c\n"), 1)
    first = export(old, "neptune", tmp_path / "first", results=["svd"]).folder
    svd(new := build_edges(tmp_path, "e.csv", "src,dst\na,b\nb,a\na,a\n"), 1)
    with fails("the last export's folder"):
        export(new, "neptune", tmp_path / "delta", results=["svd"], since=old.id)
    delta = export(new, "neptune", tmp_path / "it's delta", results=["svd"], since=first)
    whole = export(new, "neptune", tmp_path / "whole", results=["svd"]).folder
    assert vars(Neptune(first, delta.folder)) == vars(Neptune(whole))
    script = f"curl() {{ cat; echo; }}\n{delta.usage.partition('done)')[0]}done)"
    sent = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=True).stdout
    assert sent == "".join(file.read_text() for file in sorted(Path(delta.folder).glob("delete/*")))
    gc(new, 1)
    with fails("lacks snapshot 1"):
        export(new, "neptune", tmp_path / "delta", results=["svd"], since=first)
