import json
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from graphbuilder_ops import export
from tests.ops.exports import corpus
from tests.ops.exports.readers import READERS
from tests.ops.exports.test_round_trips import people, read_dgl
from tests.support import ROOT


def read_with(tool, folder):
    """Each of these readers has an environment of its own."""
    command = [ROOT / ".tools" / tool / "bin/python", Path(__file__).with_name(f"read_{tool}.py"), folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


@pytest.mark.parametrize("format", READERS)
def test_every_value_comes_back_or_is_reported(graph, format, tmp_path):
    exported = export(graph, format, tmp_path / "out")
    corpus.assert_comes_back(graph, exported.notes, *READERS[format](tmp_path / "out"))


def test_graphar(graph, tmp_path):
    exported = export(graph, "graphar", tmp_path / "out", vertex_chunk=700, edge_chunk=900)
    corpus.assert_comes_back(graph, exported.notes, *read_with("graphar", tmp_path / "out"))


def test_pyg_gets_every_vertex_and_edge(graph, tmp_path):
    export(graph, "pyg", tmp_path / "out")
    found, uids = read_with("pyg", tmp_path / "out"), graph.vertices()["uid"].to_pylist()
    expected = [
        [uids[row["src"]], uids[row["dst"]], float(np.float32(row["weight"]))] for row in graph.edges().to_pylist()
    ]
    assert sorted(found["edges"]) == sorted(expected)
    assert sorted(uid for arrays in found["nodes"].values() for uid in arrays.get("uid", [])) == sorted(uids)
    if uids:
        assert pq.read_table(tmp_path / "out/keys").select(["uid", "key"]) == graph.vertices().select(["uid", "key"])


def test_pyg_gets_the_features_labels_and_split(tmp_path):
    for format in ("pyg", "dgl"):
        export(people(tmp_path), format, tmp_path / format, label="grade")
    expected = {name: array.tolist() for name, array in read_dgl(tmp_path / "dgl")[2].items()}
    assert read_with("pyg", tmp_path / "pyg")["nodes"]["P"] == expected
