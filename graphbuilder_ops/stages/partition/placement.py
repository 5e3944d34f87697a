"""Where each vertex lives under a cut: its owner, its mirrors and its degrees."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.kernel import I32, I64, MutI32, MutI64, kernel
from graphbuilder_ops.stages.arrays import values
from graphbuilder_ops.stages.hashing import hash_pairs
from graphbuilder_ops.store.tables import PLACEMENT


def replicas(edges: pa.Table) -> pa.Table:
    """The vertices of edges that are sorted by src: id, and how many edges go `in` and `out`."""
    ids, ins, outs = (np.empty(2 * len(edges), np.int32) for _ in range(3))
    count = _merge_ends(values(edges["src"]), np.sort(values(edges["dst"])), ids, ins, outs)
    return pa.table({"id": ids[:count], "in": ins[:count], "out": outs[:count]})


def deal_replicas(table: pa.Table, part: int, first_ids: np.ndarray) -> Iterator[Piece]:
    """A partition's `replicas`, each to the bucket of its block of ids."""
    bounds = np.searchsorted(values(table["id"]), first_ids.astype(np.int32))
    for bucket in np.flatnonzero(np.diff(bounds)).tolist():
        yield Piece(bucket, table.slice(bounds[bucket], bounds[bucket + 1] - bounds[bucket]), str(part))


def place(first: int, count: int, pieces: Iterator[Piece], parts: int, seed: int) -> pa.Table:
    """PLACEMENT for `count` ids from `first`. The owner is a random replica, or any partition if there is none."""
    ins, outs, sizes = (np.zeros(count, np.int64) for _ in range(3))
    last = np.full(count, -1, np.int32)
    held = sorted(((int(tag), table) for _, table, tag in pieces), key=lambda piece: piece[0])
    for part, table in held:
        _tally(values(table["id"]), values(table["in"]), values(table["out"]), first, part, ins, outs, sizes, last)
    ids = np.arange(first, first + count)
    choice = (hash_pairs(ids, ids, ("owner", seed)) % np.where(sizes, sizes, parts).astype(np.uint64)).astype(np.int64)
    offsets = np.concatenate([[0], np.cumsum(np.maximum(sizes - 1, 0))])
    owners, mirrors = choice.astype(np.int32), np.empty(offsets[-1], np.int32)
    last[:], sizes[:] = -1, 0
    for part, table in held:
        _deal(values(table["id"]), first, part, choice, offsets, sizes, last, owners, mirrors)
    lists = pa.ListArray.from_arrays(offsets.astype(np.int32), mirrors)
    return pa.table([ids, owners, lists, ins, outs], schema=PLACEMENT)


@kernel
def _merge_ends(src: I32, dst: I32, ids: MutI32, ins: MutI32, outs: MutI32) -> int:
    """Merge two sorted arrays of one length into their distinct ids, with the count in each. It does not branch."""
    left = right = arriving = leaving = 0
    count, previous, size = -1, -1, len(src)
    for _ in range(2 * size):
        one = src[left] if left < size else 2**31
        other = dst[right] if right < size else 2**31
        vertex, from_src = min(one, other), one <= other
        same = vertex == previous
        count += not same
        leaving, arriving = leaving * same + from_src, arriving * same + (not from_src)
        ids[count], outs[count], ins[count] = vertex, leaving, arriving
        left, right, previous = left + from_src, right + (not from_src), vertex
    return count + 1


@kernel
def _tally(
    ids: I32, arriving: I32, leaving: I32, first: int, part: int, ins: MutI64, outs: MutI64, sizes: MutI64, last: MutI32
) -> None:
    for row in range(len(ids)):
        vertex = ids[row] - first
        ins[vertex] += arriving[row]
        outs[vertex] += leaving[row]
        sizes[vertex] += last[vertex] != part
        last[vertex] = part


@kernel
def _deal(
    ids: I32,
    first: int,
    part: int,
    choice: I64,
    offsets: I64,
    met: MutI64,
    last: MutI32,
    owners: MutI32,
    mirrors: MutI32,
) -> None:
    for row in range(len(ids)):
        vertex = ids[row] - first
        if last[vertex] == part:
            continue
        if met[vertex] == choice[vertex]:
            owners[vertex] = part
        else:
            mirrors[offsets[vertex] + met[vertex] - (met[vertex] > choice[vertex])] = part
        met[vertex] += 1
        last[vertex] = part
