"""Real embeddings, read back from the vector formats and from every other."""

import json
import re
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors

from graphbuilder_ops import build, embed, export, load_spec, svd
from tests.ops.exports.readers import READERS
from tests.support import fails

KEYS = ["a b", "a_b", "a%20b", "line\nbreak", "no\u00a0break", "tab\t", "naïve:1", *map(str, range(40))]


def build_ring(folder, keys, target="Word"):
    rows = pa.table({"a": keys, "b": [*keys[1:], keys[0]]})
    ends = {"source": {"type": "Word", "key": "a"}, "target": {"type": target, "key": "b"}}
    return build(
        {"sources": {"rows": rows}, "edges": {"NEXT": {"from": "rows", **ends}}, "tasks": {"size": 512}}, out=folder
    )


def stored(graph, name="embed", column="vector"):
    return {(row["type"], row["key"]): row[column] for row in graph.result(name).to_pylist() if row[column]}


def read_back(folder, format, types):
    if format == "vectors":
        return {(row["type"], row["key"]): row["vector"] for row in pq.read_table(folder / "vectors").to_pylist()}
    if format == "npy":
        keys = [(row["type"], row["key"]) for row in pq.read_table(folder / "keys.parquet").to_pylist()]
        return dict(zip(keys, np.load(folder / "vectors.npy").tolist(), strict=True))
    words = KeyedVectors.load_word2vec_format(folder / "vectors.txt")
    named = {word: word.split(":", 1) if types > 1 else ("Word", word) for word in words.index_to_key}
    return {tuple(map(unquote, name)): words[word].tolist() for word, name in named.items()}


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    graph = build_ring(tmp_path_factory.mktemp("ring"), [f"k{it}" for it in range(30)])
    embed(graph, 4)
    return graph


@pytest.mark.parametrize("target", ["Word", "Other"])
def test_vectors_come_back_exactly_also_from_a_later_snapshot(tmp_path, target):
    first = build_ring(tmp_path / "graph", KEYS, target)
    embed(first, 6)
    for graph, new in [(first, 0), (build_ring(tmp_path / "graph", [*KEYS[:-1], "new"], target), 1)]:
        types = len(graph.manifest.vertex_types)
        for format in ("vectors", "npy", "word2vec"):
            notes = export(graph, format, tmp_path / "out").notes
            assert read_back(tmp_path / "out", format, types) == stored(graph)
            assert (f"{types} vertices have no vector in embed, and are left out." in notes) == bool(new)


def test_any_result_s_vectors(ring, tmp_path, engine):
    svd(ring, 2)
    export(ring, "npy", tmp_path / "out", engine, results="svd", column="u")
    assert read_back(tmp_path / "out", "npy", 1) == stored(ring, "svd", "u")
    with fails("u, v"):
        export(ring, "word2vec", tmp_path / "out", results="svd")


@pytest.mark.parametrize("format", READERS)
def test_an_embedding_is_a_vertex_property(ring, tmp_path, format):
    export(ring, format, tmp_path / "out", results="embed")
    found = {row["key"]: row["embed"] for *_, row in READERS[format](tmp_path / "out")[0]}
    for (_, key), vector in stored(ring).items():
        numbers = re.split("[,;]", found[key].strip("[]")) if isinstance(found[key], str) else found[key]
        np.testing.assert_array_equal(np.array(numbers, np.float64).astype(np.float32), vector)


def test_a_spec_s_vector_export_waits_for_embed():
    spec = load_spec({"as": "edges", "sources": {"input": "e.csv"}, "export": ["npy", "csv"]})
    assert [it.model_dump().get("results") for it in spec.export] == [["embed"], None]


def test_an_embedding_is_the_features_for_pyg(ring, tmp_path):
    export(ring, "pyg", tmp_path / "out", results="embed")
    (nodes,) = json.loads((tmp_path / "out/graph.json").read_text())["nodes"]
    x = np.vstack([np.load(tmp_path / "out" / chunk["x"]) for chunk in nodes["chunks"]])
    assert x.tolist() == list(stored(ring).values())
