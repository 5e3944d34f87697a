import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.joining import join_parquet, join_parts, save_part
from graphbuilder_ops.tables.runner import Runner


@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_tasks_fill_the_ranges_of_one_file(place, request):
    folder, rng = Location(str(request.getfixturevalue(place))), np.random.default_rng(0)
    contents = [rng.bytes(size) for size in (100, 0, 11 << 20, 7, 70_000)]
    with Runner("embedded", folder.uri, block_bytes=1 << 20) as runner:
        parts = [save_part(runner.folder, [pa.py_buffer(content)]) for content in contents]
        join_parts(runner, folder / "new/joined", ["é", *parts, b"end"])
    assert (folder / "new/joined").read() == b"".join(["é".encode(), *contents, b"end"])


@pytest.mark.parametrize("sizes", [(), (0,), (3, 0, 5000, 1)])
def test_row_groups_become_one_parquet_file(tmp_path, sizes):
    schema, file = pa.schema({"key": pa.string(), "uid": pa.int64()}), tmp_path / "all.parquet"
    tables = [pa.table([[f"k{row % 9}" for row in range(size)], range(size)], schema=schema) for size in sizes]
    with Runner("embedded", tmp_path) as runner:
        join_parquet(runner, Location(str(file)), list(map(runner.scratch.put_table, tables)), schema)
    expected = pa.concat_tables([schema.empty_table(), *tables])
    assert pq.read_table(file) == expected
    assert duckdb.read_parquet(str(file)).to_arrow_table().to_pydict() == expected.to_pydict()
