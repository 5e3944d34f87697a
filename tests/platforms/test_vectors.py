"""A missing vector survives in Parquet, with any pyarrow."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from graphbuilder_ops.store import parquet
from tests.support import build, cli, vertices

VECTORS = {"a": [1.0, 2.0], "b": None, "c": [3.0, 4.0]}
SPEC = """
sources: {points: points.parquet}
vertices: {Point: {from: points, key: name, properties: [place]}}
"""
# Written by pyarrow 27 from VECTORS, with `place` as a fixed-size list. So did GraphBuilder 0.1.0 store vectors.
WITH_FIXED_SIZE = Path(__file__).parent / "points.parquet"


@pytest.fixture(params=["as installed", "as before 26"])
def any_pyarrow(request, monkeypatch):
    if request.param == "as before 26":
        monkeypatch.setattr(parquet, "_READS_NULL_VECTORS", False)


def test_a_null_in_a_stored_fixed_size_list_is_read(any_pyarrow):
    file = parquet.ParquetFile(WITH_FIXED_SIZE)
    for rows in (file.read(), file.read_row_group(0, ["place"]), next(file.iter_batches())):
        assert rows["place"].type == pa.list_(pa.float32(), 2)
        assert rows["place"].to_pylist() == list(VECTORS.values())


def test_a_snapshot_keeps_null_vectors_in_a_form_that_any_pyarrow_reads(tmp_path, any_pyarrow):
    shutil.copy(WITH_FIXED_SIZE, tmp_path)
    graph = build(tmp_path, SPEC)
    assert {key: own.get("place") for key, own in vertices(graph).items()} == VECTORS
    assert graph.vertices()["place"].type == pa.list_(pa.float32(), 2)
    stored = [pq.ParquetFile(file).read() for file in Path(graph.folder.uri).glob("vertices/*/*.parquet")]
    assert {row["key"]: row["place"] for rows in stored for row in rows.to_pylist()} == VECTORS
    assert not any(pa.types.is_fixed_size_list(rows["place"].type) for rows in stored if rows["place"].null_count)


def test_sql_reads_and_saves_them(tmp_path):
    shutil.copy(WITH_FIXED_SIZE, tmp_path)
    graph = build(tmp_path, SPEC)
    cli("sql", graph.root, "SELECT key, place FROM Point", "--out", tmp_path / "saved.parquet")
    assert dict(zip(*pq.read_table(tmp_path / "saved.parquet").to_pydict().values(), strict=True)) == VECTORS
    again = graphbuilder_ops.build(
        {"sources": {"points": {"frame": graph.vertices()}}, "vertices": {"P": {"from": "points", "key": "key"}}},
        out=tmp_path / "again",
    )
    assert vertices(again).keys() == VECTORS.keys()
