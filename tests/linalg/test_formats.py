import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from linalg_ops import CoordinateMatrix, RowMatrix, Workspace, read_entries, read_matrix_market, read_rows
from tests.linalg.support import LAYOUTS, assert_close, scattered
from tests.support import fails

A = np.pad(scattered(90, 70, 1, 0.3), ((0, 3), (0, 2)))
SQUARE = scattered(80, 80, 2, 0.3)
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parquet_and_frames_round_trip(space, layout, tmp_path):
    matrix, read = LAYOUTS[layout](space, A), read_rows if layout == "dense rows" else read_entries
    matrix.write_parquet(tmp_path / "out")
    assert_close(read(space, tmp_path / "out"), A)
    assert_close(read(space, matrix.to_arrow()), A)
    assert_close(read(space, matrix.to_pandas(), **({"shape": A.shape} if read is read_entries else {})), A)
    with fails("is not empty"):
        matrix.write_parquet(tmp_path / "out")


def test_other_tools_read_the_parquet_files(space, tmp_path):
    (CoordinateMatrix.from_numpy(space, A) + scipy.sparse.csr_array(A)).write_parquet(tmp_path / "out")
    table = pq.read_table(tmp_path / "out").to_pandas()
    assert len(table) == np.count_nonzero(A)
    assert_close(table["value"], 2 * A[table["row"], table["col"]])


def test_an_empty_matrix_keeps_its_shape(space, tmp_path):
    empty = CoordinateMatrix.from_entries(space, [], [], shape=(3, 4))
    empty.write_parquet(tmp_path / "out")
    empty.write_matrix_market(tmp_path / "out.mtx")
    assert_close(read_entries(space, tmp_path / "out"), np.zeros((3, 4)))
    assert_close(read_matrix_market(space, tmp_path / "out.mtx"), np.zeros((3, 4)))


def test_columns_have_any_names_and_rows_any_order(space):
    frame = pd.DataFrame({"user": [2, 0], "item": [0, 1], "features": [[1, 2], [3, 4]]})
    assert_close(read_entries(space, frame, "user", "item", None), np.array([[0, 1], [0, 0], [1, 0]]))
    assert_close(read_rows(space, frame, "features", "user"), np.array([[3, 4], [0, 0], [1, 2]]))
    assert_close(read_rows(space, pa.table({"vector": list(A)})), A)


def test_spark_dataframes_round_trip(spark_engine):
    from pyspark.ml.linalg import Vectors

    spark = spark_engine.session
    with Workspace(spark, block_bytes=1 << 15) as space:
        frame = CoordinateMatrix.from_numpy(space, A).to_spark(spark)
        assert_close(read_entries(space, frame.selectExpr("row", "col", "2 * value as value"), shape=A.shape), 2 * A)
        assert_close(read_rows(space, RowMatrix.from_numpy(space, A).to_spark(spark).repartition(3)), A)
        vectors = spark.createDataFrame([(1, Vectors.dense(1, 2)), (0, Vectors.sparse(2, {1: 5}))], ["id", "features"])
        assert_close(read_rows(space, vectors, "features", "id"), np.array([[0, 5], [1, 2]]))


@pytest.mark.parametrize(
    ("read", "table", "message"),
    [
        (read_entries, {"row": [0], "col": [0], "values": [1.0]}, "no column 'value'. Did you mean 'values'?"),
        (read_entries, {"row": [0, None], "col": [0, 1], "value": [1, 2]}, "nulls in 'row'"),
        (read_entries, {"row": ["a"], "col": [0], "value": [1]}, "Give integers"),
        (read_entries, {"row": [-1], "col": [0], "value": [1]}, "Count from 0"),
        (read_entries, {"row": [4], "col": [2], "value": [np.inf]}, "inf at row 4, column 2"),
        (read_rows, {"vector": [[1], [1, 2]]}, "lengths [1, 2]"),
        (read_rows, {"vector": [1.0]}, "Give a list of numbers"),
        (read_rows, {"vector": [[1.0, None]]}, "nan at row 0, column 1"),
    ],
)
def test_bad_tables_are_named(space, read, table, message):
    with fails(message):
        read(space, pa.table(table)).to_numpy()


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (scipy.sparse.coo_array(A), {}),
        (scipy.sparse.coo_array(SQUARE + SQUARE.T), {"symmetry": "symmetric"}),
        (scipy.sparse.coo_array(SQUARE - SQUARE.T), {"symmetry": "skew-symmetric"}),
        (scipy.sparse.coo_array(1.0 * (A > 0)), {"field": "pattern"}),
        (scipy.sparse.coo_array((A * 100).astype(int)), {"field": "integer"}),
        (A, {}),
        (SQUARE + SQUARE.T, {"symmetry": "symmetric"}),
    ],
)
def test_matrix_market_files_of_each_kind(space, array, options, tmp_path):
    scipy.io.mmwrite(tmp_path / "a.mtx", array, comment="two\nlines", **options)
    text = (tmp_path / "a.mtx").read_bytes()
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(text))
    (tmp_path / "windows.mtx").write_bytes(text.replace(b"\n", b"\r\n") + b"\r\n")
    (tmp_path / "unended.mtx").write_bytes(text.rstrip())
    for name in ("a.mtx", "a.mtx.gz", "windows.mtx", "unended.mtx"):
        assert_close(read_matrix_market(space, tmp_path / name), scipy.sparse.coo_array(array).toarray())


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz"])
def test_scipy_reads_what_is_written_exactly(space, name, tmp_path):
    RowMatrix.from_numpy(space, A).write_matrix_market(tmp_path / name)
    assert np.array_equal(scipy.io.mmread(tmp_path / name).toarray(), A)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 1 1\n", "does not start with"),
        (BANNER + "% no size\n", "is not the size"),
        (BANNER.replace("real", "complex") + "1 1 1\n1 1 1 1\n", "complex numbers"),
        (BANNER + "2 2 3\n1 1 1\n", "declares 3 entries but has 1"),
        (BANNER + "2 2 2\n1 1 1\n3 1 1\n", "in the line '3 1 1'"),
        (BANNER + "2 2 2\n1 1 one\n2 1 1\n", "in the line '1 1 one'"),
        (BANNER + "2 2 1\n2 1 nan\n", "nan at row 1, column 0"),
    ],
)
def test_bad_matrix_market_files_are_named(space, text, message, tmp_path):
    (tmp_path / "bad.mtx").write_text(text)
    with fails("bad.mtx", message):
        read_matrix_market(space, tmp_path / "bad.mtx")
