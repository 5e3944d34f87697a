"""Setting aside rows that two snapshots share, before any shuffle.

Most rows stay in their file from one snapshot to the next, and in their order, so a merge of the two files finds them.
A row that the merge misses costs only time: it is compared with the rest.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U64, MutI64, kernel
from graphbuilder_engine.scratch import Scratch
from graphbuilder_ops.exports.base import Export
from graphbuilder_ops.exports.digests import row_digests
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import Block
from graphbuilder_ops.tables.runner import Runner

_MOST_UIDS_A_VERTEX = 8  # with more, a table by uid is too big
_GONE = -1


def new_ids(old: Export, new: Export) -> np.ndarray | None:
    """For each old id, the new one or _GONE. None unless all tasks can share one copy."""
    before, after = (side.vertex_columns.shared(["uid"]) for side in (old, new))
    uids = max(old.manifest.next_uid, new.manifest.next_uid)
    if not (before and after) or uids > _MOST_UIDS_A_VERTEX * len(after["uid"]):
        return None
    by_uid = np.full(uids, _GONE, np.int32)
    by_uid[values(after["uid"])] = np.arange(len(after["uid"]), dtype=np.int32)
    return by_uid.take(values(before["uid"]))


def without_shared(
    runner: Runner, old: list[Block], new: list[Block], ids: np.ndarray | None, ends: Sequence[str]
) -> tuple[list[Block], list[Block]]:
    """Both sides lose the same rows. `ends` are the two columns of ids by which files are sorted."""
    if ids is None:
        return old, new
    before, after = _by_place(old), _by_place(new)
    pairs = [(before.pop(place), after.pop(place)) for place in list(before) if place in after]
    left = runner.map(pairs, partial(_unshared, runner.scratch, ids, ends))
    return (
        [*before.values(), *(block for block, _ in left if block)],
        [*after.values(), *(block for _, block in left if block)],
    )


def _by_place(blocks: list[Block]) -> dict[tuple[str, int, int], Block]:
    places, seen = {}, Counter[tuple[str, int]]()
    for block in blocks:
        places[block.type, block.shard, seen[block.type, block.shard]] = block
        seen[block.type, block.shard] += 1
    return places


def _unshared(scratch: Scratch, ids: np.ndarray, ends: Sequence[str], pair: tuple[Block, Block]) -> list[Block | None]:
    old, new = sides = [block.read() for block in pair]
    old_keys, old_left, new_left = (
        np.empty(len(old), np.int64),
        np.empty(len(old), np.int64),
        np.empty(len(new), np.int64),
    )
    _renumber(values(old[ends[0]]), values(old[ends[1]]), ids, old_keys)
    digests = [_value_digests(rows.drop_columns(list(set(ends)))) for rows in sides]
    if bool(len(digests[0])) != bool(len(digests[1])):
        return list(pair)
    first, second = (values(new[end]) for end in ends)
    counts = _merge(old_keys, first, second, digests[0], digests[1], old_left, new_left)
    return [
        Block.store(scratch, rows.take(left[:count]), pair[0].type) if count else None
        for rows, left, count in zip(sides, (old_left, new_left), counts, strict=True)
    ]


def _value_digests(rows: pa.Table) -> np.ndarray:
    """Empty without columns."""
    return row_digests(rows, np.zeros(len(rows) if rows.num_columns else 0, np.uint64))


@kernel
def _renumber(first: I64, second: I64, ids: I32, keys: MutI64) -> None:
    """A key is negative if either vertex is gone."""
    for row in range(len(keys)):
        keys[row] = np.int64(ids[np.uint64(first[row])]) << 32 | np.int64(ids[np.uint64(second[row])])


@kernel
def _merge(
    old_keys: I64, first: I64, second: I64, old_digests: U64, new_digests: U64, old_left: MutI64, new_left: MutI64
) -> tuple[int, int]:
    old = new = old_count = new_count = 0
    while old < len(old_keys) and new < len(first):
        old_key, new_key = old_keys[old], first[new] << 32 | second[new]
        if old_key != new_key or (len(old_digests) and old_digests[old] != new_digests[new]):
            if old_key <= new_key:
                old_left[old_count], old_count = old, old_count + 1
            if old_key >= new_key:
                new_left[new_count], new_count = new, new_count + 1
        old, new = old + (old_key <= new_key), new + (old_key >= new_key)
    for row in range(old, len(old_keys)):
        old_left[old_count], old_count = row, old_count + 1
    for row in range(new, len(first)):
        new_left[new_count], new_count = row, new_count + 1
    return old_count, new_count
