import numpy as np
import pyarrow as pa
import pytest

from graphbuilder_engine.scratch import Scratch
from graphbuilder_engine.storage import Location
from graphbuilder_ops.tables.blocks import FINGERPRINT, ROW, Block, Codes
from graphbuilder_ops.tables.hashing import Codebook, hash_pairs
from graphbuilder_ops.tables.packing import pack, pack_numbers, unpack, unpack_numbers


@pytest.mark.parametrize("count", [0, 1, 511, 512, 513, 1500])
def test_numbers_of_every_width_come_back(count):
    rng = np.random.default_rng(count)
    for width in range(1, 65):
        numbers = (rng.integers(2**64, size=count, dtype=np.uint64) >> np.uint64(64 - width)).view(np.int64)
        for own in (numbers, np.sort(numbers), numbers - 5, np.cumsum(numbers), numbers[:1].repeat(count)):
            assert np.array_equal(unpack_numbers(pack_numbers(own), count), own)


def test_only_what_comes_back_exactly_is_packed():
    rng, rows = np.random.default_rng(0), 70_000
    counts = rng.integers(9, size=rows)
    packable = {"short": counts.astype(np.int16), "counts": counts * 1.0, "text": pa.array(counts).cast("str")}
    odd = {str(last): np.append(counts[1:], last) for last in (0.5, -0.0, np.inf, 2.0**70)}
    table = pa.table(packable | odd | {"null": pa.array(counts, mask=counts == 0)})
    table = pa.concat_tables([table.slice(5, 100), table.slice(200)])
    packed = pack(table, table.column_names)
    assert [field.name for field in packed.schema if pa.types.is_run_end_encoded(field.type)] == list(packable)
    assert unpack(packed).equals(table, check_metadata=True)


def test_a_block_is_small_on_disk_and_reads_through_its_codes(tmp_path):
    rng, scratch = np.random.default_rng(0), Scratch(Location(str(tmp_path)), 1 << 20)
    src, dst = rng.integers(1000, size=(2, 100_000), dtype=np.int32)
    flags = pa.chunked_array([src[:70] > 0, src[:0] > 0, src[70:] > 0])
    edges = pa.table({"src": src, "dst": dst, ROW: np.arange(len(src)) + (3 << 40), "flag": flags})
    block = Block.store(scratch, edges, "E")
    assert block.read().equals(edges)
    assert sum(file.info().size for file in block.files()) < 3 * len(src)
    ids = rng.permutation(1000).astype(np.int32)
    block.codes = dict.fromkeys(["src", "dst"], Codes.store(scratch, ids))
    assert np.array_equal(block.read()["dst"], ids[dst])
    block.lower_first = True
    assert np.array_equal(block.read(["dst"])["dst"], np.maximum(ids[src], ids[dst]))
    vertices = pa.table({FINGERPRINT: np.sort(hash_pairs(src, dst)), "key": [f"é{n}" * (n % 3) for n in src]})
    assert Block.store(scratch, vertices, "V").read().equals(vertices)


def test_a_codebook_numbers_keys_as_they_appear_and_tells_equal_fingerprints_apart():
    rng, book, expected = np.random.default_rng(0), Codebook(1 << 20), {}
    for _ in range(6):
        keys = rng.integers(5000, size=2000)
        codes, new = book.encode(hash_pairs(keys // 2, keys // 2), hash_pairs(keys, keys, "check"))
        assert codes.tolist() == [expected.setdefault(key, len(expected)) for key in keys.tolist()]
        assert codes[new].tolist() == list(range(len(expected) - len(new), len(expected)))
    halves = np.array(list(expected)) // 2
    assert np.array_equal(book.close(), hash_pairs(halves, halves))
