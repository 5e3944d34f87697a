import io

import numpy as np
import pyarrow as pa
import pyarrow.csv

from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.csv_text import write_csv


def test_the_text_is_that_of_arrows_writer(tmp_path):
    rng, rows = np.random.default_rng(0), 40_000
    edges = [0, 2**63 - 1, *(10**power - less for power in range(1, 19) for less in (0, 1))]
    texts = ["", "a", ' "q" ', "é,\n", None]
    columns = [
        pa.array(np.full(rows, 7)),
        pa.array(rng.choice(edges, rows)),
        pa.array(np.ones(rows)),
        pa.array(rng.integers(2**63, size=rows) >> rng.integers(63, size=rows)),
        pa.array(rng.integers(-9, 9, rows), pa.int8(), mask=np.arange(rows) > 30_000),
        pa.array(rng.integers(10**9, size=rows).astype(float)),
        pa.array(np.where(np.arange(rows) % 20_000, 3.0, -0.0)),
        pa.array(rng.random(rows), pa.float32()),
        pa.array(rng.integers(2**64, size=rows, dtype=np.uint64)),
        pa.array(rng.random(rows) < 0.5),
        pa.chunked_array([pa.array(texts).take(rng.integers(5, size=rows // 2))] * 2),
        pa.nulls(rows, pa.string()),
    ]
    write_csv(Location(str(tmp_path / "ours")), [*columns, 12])
    table = pa.table([*columns, pa.repeat(12, rows)], names=list("abcdefghijklm"))
    pyarrow.csv.write_csv(table, expected := io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False))
    assert (tmp_path / "ours").read_bytes().split(b"\n") == expected.getvalue().split(b"\n")
