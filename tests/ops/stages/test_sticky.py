import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphbuilder_ops
from tests.support import build_edges


def test_the_kept_cut_is_the_same_however_many_ranges_the_ids_need(tmp_path):
    random, found = np.random.default_rng(0), []
    files = [random.integers(50, size=(2, rows)) + 50 * random.integers(60, size=rows) for rows in (9000, 200, 200)]
    files[1][0, :20] += 5000  # vertices that go with their file
    for size in (1 << 26, 4096):
        (folder := tmp_path / f"in-{size}").mkdir()
        spec = {"as": "edges", "sources": {"input": f"{folder}/*.parquet"}, "tasks": {"size": size}}
        for index in (1, 2):
            for name, (src, dst) in (("old", files[0]), ("changing", files[index])):
                pq.write_table(pa.table({"src": src, "dst": dst}), folder / f"{name}.parquet")
            graph = graphbuilder_ops.build(spec, out=tmp_path / str(size))
        notes = graph.manifest.stages["partition"].notes
        assert notes.edges_that_kept_their_partition >= 8500
        assert graph.manifest.partition.replication_factor == pytest.approx(notes.replication_factor_when_cut, rel=0.05)
        found.append(sorted(zip(*graph.edges().select(["src", "dst", "partition"]).to_pydict().values(), strict=True)))
    assert found[0] == found[1]


def test_parallel_edges_that_swap_partitions_make_no_new_snapshot(tmp_path):
    random, options = np.random.default_rng(0), {"edges.EDGE.weight": "w"}
    text = "src,dst,w\n" + "".join(f"{a},{b},{w}\n" for w, (a, b) in enumerate(random.integers(4, size=(900, 2))))
    first = build_edges(tmp_path, "e.csv", text, options)
    assert build_edges(tmp_path, "e.csv", text.replace("\n", "\r\n"), options).id == first.id
    assert build_edges(tmp_path, "e.csv", text.replace(",899\n", ",899.5\n"), options).id == first.id + 1
