"""The uid ledger keeps every uid, and no key that has left."""

import hashlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from graphbuilder_ops.stages.serialize import stage as serializing
from graphbuilder_ops.store.tables import write_data_file
from graphbuilder_ops.tables.uids import has_plain_keys, key_digests
from tests.support import TINY_TASKS, build

SPEC = {"as": "edges", "sources": {"input": "in/"}, "gates": {"max_loss": 1}}
GONE = "gone.for.good@example.org"
STAYING = "a,b\n" + "".join(f"k{n},k{n + 1}\n" for n in range(40))


def uids(graph):
    return dict(zip(*graph.vertices().select(["key", "uid"]).to_pydict().values(), strict=True))


def holders(root, key):
    """The files that hold the key, also within Parquet's compression."""

    def text(file):
        return str(pq.ParquetFile(file).read().to_pylist()).encode() if file.suffix == ".parquet" else file.read_bytes()

    return [file for file in root.rglob("*") if file.is_file() and key.encode() in text(file)]


def test_a_digest_is_128_bits_of_the_salted_sha256():
    keys = ["", "a", "é\0\\x41", "long" * 100]
    expected = [hashlib.sha256(f"00ff:{b'User'.hex()}:{key}".encode()).digest()[:16] for key in keys]
    assert key_digests(pa.array(keys), "User", "00ff").to_pylist() == expected


@pytest.mark.parametrize("overrides", [{}, TINY_TASKS])
def test_no_file_holds_a_deleted_key_after_gc_and_it_returns_with_its_uid(tmp_path, engine, overrides):
    leaving = {"in/2.csv": f"a,b\n{GONE},k1\n"}
    first = uids(build(tmp_path, SPEC, {"in/1.csv": STAYING, **leaving}, engine, overrides))
    assert holders(tmp_path / "graph", GONE)
    build(tmp_path, SPEC, {"in/2.csv": "a,b\nnew,k1\n"}, engine, overrides)
    graphbuilder_ops.gc(tmp_path / "graph", keep=1)
    assert holders(tmp_path / "graph", GONE) == []
    back = build(tmp_path, SPEC, leaving, engine, overrides)
    assert uids(back) == first
    assert sum(file.rows for file in back.manifest.retired) == 1


def test_two_graphs_give_one_key_different_digests(tmp_path):
    digests = set()
    for folder in (tmp_path / "one", tmp_path / "two"):
        build(folder, SPEC, {"in/1.csv": f"a,b\nx,{GONE}\n"})
        build(folder, SPEC, {"in/1.csv": "a,b\nx,x\n"})
        [file] = (folder / "graph").glob("snapshots/*/retired/**/*.parquet")
        digests |= set(pq.ParquetFile(file).read()["digest"].to_pylist())
    assert len(digests) == 2


@pytest.mark.parametrize("commit", ["build", "rollback"])
def test_a_ledger_of_plain_keys_is_converted_by_the_next_commit(tmp_path, monkeypatch, commit):
    def write_as_version_1(folder, _block):
        rows = pa.table({"type": [type], "key": [GONE], "uid": [first[GONE]]})
        return write_data_file(folder, "retired", rows)

    build(tmp_path, SPEC, {"in/1.csv": STAYING})
    graph = build(tmp_path, SPEC, {"in/2.csv": f"a,b\n{GONE},k1\n"})
    first, [type] = uids(graph), graph.manifest.vertex_types
    with monkeypatch.context() as patch:
        patch.setattr(serializing, "write_retired", write_as_version_1)
        assert has_plain_keys(build(tmp_path, SPEC, {"in/2.csv": "a,b\nk3,k1\n"}))
    if commit == "build":
        build(tmp_path, SPEC, {"in/2.csv": "a,b\nk4,k1\n"})
    else:
        graphbuilder_ops.rollback(tmp_path / "graph", 1)
    graphbuilder_ops.gc(tmp_path / "graph", keep=1)
    assert holders(tmp_path / "graph", GONE) == []
    assert uids(build(tmp_path, SPEC, {"in/2.csv": f"a,b\n{GONE},k1\n"})) == first
