"""Where each vertex lives under a cut: its owner, its mirrors and its degrees."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.jit.kernel import I32, I64, MutI32, MutI64, kernel
from graphbuilder_ops.store.tables import EDGE_GROUP_ROWS, IN_GROUPS, PLACEMENT, group_bits
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.hashing import secret

WINDOW = 1 << 18  # ids that are placed together. It is fixed, so that owners do not depend on the size of tasks.
_OWNER_ROUNDS = 2


def replicas(edges: pa.Table) -> pa.Table:
    """The vertices of a file's edges, which are sorted by src: id, how many edges go `in` and `out`, and IN_GROUPS."""
    src, dst = values(edges["src"]), values(edges["dst"])
    marked = dst.astype(np.uint32 if dst.max() < 1 << 26 else np.int64)  # narrow numbers sort twice as fast
    marked <<= 6
    marked |= group_bits(src[::EDGE_GROUP_ROWS]).repeat(EDGE_GROUP_ROWS)[: len(src)]
    marked.sort()
    ids, ins, outs = (np.empty(2 * len(edges), np.int32) for _ in range(3))
    groups = np.empty(2 * len(edges), np.int64)
    count = _merge_ends(src, marked.astype(np.int64, copy=False), ids, ins, outs, groups)
    return pa.table({"id": ids[:count], "in": ins[:count], "out": outs[:count], IN_GROUPS: groups[:count]})


def send_replicas(table: pa.Table, part: int) -> Iterator[Piece]:
    """A partition's `replicas`, each to the bucket of its window of ids."""
    ids = values(table["id"])
    bounds = np.append(np.searchsorted(ids, np.arange(0, int(ids[-1]) + 1, WINDOW).astype(np.int32)), len(ids))
    for bucket in np.flatnonzero(np.diff(bounds)).tolist():
        yield Piece(bucket, table.slice(bounds[bucket], bounds[bucket + 1] - bounds[bucket]), str(part))


def place(first: int, count: int, pieces: Iterator[Piece], parts: int, seed: int) -> pa.Table:
    """PLACEMENT for `count` ids from `first`. Each partition owns as even a share of them as their replicas allow."""
    ins, outs, sizes, groups = (np.zeros(count, np.int64) for _ in range(4))
    last = np.full(count, -1, np.int32)
    held = sorted(((int(tag), table) for _, table, tag in pieces), key=lambda piece: piece[0])
    for part, table in held:
        _tally(values(table["id"]), values(table["in"]), values(table["out"]), first, part, ins, outs, sizes, last)
        _join_groups(values(table["id"]), values(table[IN_GROUPS]), first, groups)
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    holders, filled = np.empty(offsets[-1], np.int32), offsets[:-1].copy()
    for part, table in held:
        _list_holders(values(table["id"]), first, part, offsets, filled, holders)
    owners, loads = np.full(count, -1, np.int32), np.zeros(parts, np.int64)
    fewest_first = np.argsort(sizes.astype(np.int16), kind="stable")
    isolated, present = np.split(fewest_first, [count - np.count_nonzero(sizes)])
    for _ in range(_OWNER_ROUNDS):
        _own(present, offsets, holders, int(secret("owner", seed, first)[0]) % parts, loads, owners)
    owners[isolated] = _fill_up(loads, len(isolated))
    ends = np.concatenate([[0], np.cumsum(np.maximum(sizes - 1, 0))])
    mirrors = pa.ListArray.from_arrays(ends.astype(np.int32), holders[holders != owners.repeat(sizes)])
    placement = pa.table([np.arange(first, first + count), owners, mirrors, ins, outs], schema=PLACEMENT)
    return placement.append_column(IN_GROUPS, pa.array(groups))


def _fill_up(loads: np.ndarray, count: int) -> np.ndarray:
    """Partitions for `count` more vertices, which raise the lowest loads to one level."""
    level = bisect_left(range(loads.max() + count + 1), count, key=lambda level: np.maximum(level - loads, 0).sum())
    below = np.arange(len(loads)).repeat(np.maximum(level - 1 - loads, 0))
    return np.concatenate([below, np.flatnonzero(loads < level)])[:count]


@kernel
def _merge_ends(src: I32, marked_dst: I64, ids: MutI32, ins: MutI32, outs: MutI32, groups: MutI64) -> int:
    """Merge two sorted arrays of one length into their distinct ids, with the count in each. It does not branch.

    The low six bits of `marked_dst` name the bit to set in `groups`.
    """
    left = right = arriving = leaving = bits = 0
    count, previous, size = -1, -1, len(src)
    for _ in range(2 * size):
        one = src[left] if left < size else 2**31
        mark = marked_dst[right] if right < size else 2**37
        other = mark >> 6
        vertex, from_src = min(one, other), one <= other
        same = vertex == previous
        count += not same
        leaving, arriving = leaving * same + from_src, arriving * same + (not from_src)
        bits = bits * same | np.int64(not from_src) << (mark & 63)
        ids[count], outs[count], ins[count], groups[count] = vertex, leaving, arriving, bits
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
def _join_groups(ids: I32, bits: I64, first: int, groups: MutI64) -> None:
    for row in range(len(ids)):
        groups[ids[row] - first] |= bits[row]


@kernel
def _list_holders(ids: I32, first: int, part: int, offsets: I64, filled: MutI64, holders: MutI32) -> None:
    for row in range(len(ids)):
        vertex = ids[row] - first
        if filled[vertex] == offsets[vertex] or holders[filled[vertex] - 1] != part:
            holders[filled[vertex]] = part
            filled[vertex] += 1


@kernel
def _own(order: I64, offsets: I64, holders: I32, favoured: int, loads: MutI64, owners: MutI32) -> None:
    """Give each vertex to its holder that owns the fewest others. Ties go to the first from `favoured` on."""
    for vertex in order:
        if owners[vertex] >= 0:
            loads[owners[vertex]] -= 1
        least = 2**62
        for at in range(offsets[vertex], offsets[vertex + 1]):
            least = min(least, (2 * loads[holders[at]] + (holders[at] < favoured)) << 16 | holders[at])
        owners[vertex] = least & 0xFFFF
        loads[least & 0xFFFF] += 1
