import random

import numpy as np
import pyarrow as pa
import pytest

from graphbuilder_engine.buckets import range_of
from graphbuilder_ops.sources import reading
from graphbuilder_ops.stages.compress.recoding import recode
from graphbuilder_ops.stages.extract import stage
from graphbuilder_ops.tables.blocks import FINGERPRINT, Block, Codes
from graphbuilder_ops.tables.joins import Lookup
from graphbuilder_ops.tables.runner import Runner
from tests.support import build, edges, vertices


@pytest.mark.parametrize("task_bytes", [64, 1 << 20])
def test_codes_get_their_ids_from_a_whole_dictionary_or_shard_by_shard(task_bytes):
    rng = np.random.default_rng(0)
    prints = rng.integers(2**64, size=600, dtype=np.uint64)
    shards, rows = range_of(prints, 6), pa.table({FINGERPRINT: prints, "id": np.arange(600, dtype=np.int32)})
    stays, chosen = np.isin(shards, [0, 1, 3]), [rng.permutation(600)[:size] for size in (1, 400, 77)]
    with Runner(block_bytes=task_bytes) as runner:
        blocks = [Block.store(runner.scratch, rows.filter(shards == shard), "", shard) for shard in (0, 1, 3)]
        dictionary = Lookup.of_blocks(blocks, 6)
        assert dictionary.can_broadcast(runner) == (task_bytes > 64)
        books = recode(runner, [Codes.store(runner.scratch, prints[own]) for own in chosen], dictionary)
        for book, own in zip(books, chosen, strict=True):
            assert np.array_equal(book.read()[stays[own]], own[stays[own]])


SPEC = """
sources: {rows: rows}
vertices: {A: {from: rows, key: a}}
edges:
  E: {from: rows, source: {type: A, key: a}, target: {type: B, key: b}}
  F: {from: rows, source: {type: A, key: a}, target: {type: A, key: b}, dangling: drop}
tasks: {threads: 1}
"""


def test_a_task_whose_codebook_fills_up_gives_the_same_edges(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "codebook_bytes", lambda context: 2048)
    monkeypatch.setattr(reading, "_SMALL_BYTES", 1)
    rng = random.Random(0)
    pairs = [(str(rng.randrange(90)), str(rng.randrange(150))) for _ in range(200)]
    files = {f"rows/{n}.csv": "a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs[n::10]) for n in range(10)}
    graph, listed = build(tmp_path, SPEC, files), {a for a, _ in pairs}
    assert edges(graph, type="E") == sorted(pairs, key=repr)
    assert edges(graph, type="F") == sorted((pair for pair in pairs if pair[1] in listed), key=repr)
    assert len(vertices(graph, "A")) == len(listed)
