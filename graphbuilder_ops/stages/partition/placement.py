"""Where each vertex lives under a cut: its owner, its mirrors and its degrees."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.jit.kernel import I32, I64, MutI32, MutI64, kernel
from graphbuilder_ops.store.tables import EDGE_GROUP_ROWS, IN_GROUPS, PLACEMENT, group_bits
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.hashing import secret
from graphbuilder_ops.tables.packing import binary_array, pack_numbers, unpack_numbers

WINDOW = 1 << 18  # ids that are placed together. It is fixed, so that owners do not depend on the size of tasks.
_OWNER_ROUNDS = 2
_MARK_BITS = 6


def replicas(edges: pa.Table) -> pa.Table:
    """The ends of a file's edges, which are sorted by src: a row for each window of ids, with its ends packed.

    A target is marked, in its six low bits, with its row group's bit in IN_GROUPS.
    """
    src, dst = values(edges["src"]), values(edges["dst"])
    # Narrow numbers sort twice as fast.
    marked: np.ndarray = dst.astype(np.uint32 if dst.max() < 1 << 26 else np.int64)
    marked <<= _MARK_BITS
    marked |= group_bits(src[::EDGE_GROUP_ROWS]).repeat(EDGE_GROUP_ROWS)[: len(src)]
    marked.sort()
    columns = {"window": np.arange(max(int(src[-1]), int(marked[-1]) >> _MARK_BITS) // WINDOW + 1)}
    for name, ends, shift in (("sources", src, 0), ("targets", marked, _MARK_BITS)):
        firsts = columns["window"][: (int(ends[-1]) >> shift) // WINDOW + 1] * WINDOW << shift
        bounds = np.full(len(columns["window"]) + 1, len(ends))
        bounds[: len(firsts)] = np.searchsorted(ends, firsts.astype(ends.dtype))
        columns[f"{name} count"] = np.diff(bounds)
        columns[name] = binary_array([pack_numbers(ends[start:stop]) for start, stop in pairwise(bounds.tolist())])
    return pa.table(columns)


def send_replicas(table: pa.Table, part: int) -> Iterator[Piece]:
    """A partition's `replicas`, each row to the bucket of its window."""
    for window in np.flatnonzero(values(table["sources count"]) + values(table["targets count"])).tolist():
        yield Piece(window, table.slice(window, 1), str(part))


def place(first: int, count: int, pieces: Iterator[Piece], parts: int, seed: int) -> pa.Table:
    """PLACEMENT for `count` ids from `first`. Each partition owns as even a share of them as their replicas allow."""
    ins, outs, groups = (np.zeros(count, np.int64) for _ in range(3))
    sizes, last, held = np.zeros(count, np.int32), np.full(count, -1, np.int32), []
    for part, own in groupby(sorted(pieces, key=lambda piece: int(piece.tag)), lambda piece: int(piece.tag)):
        vertices, found = np.empty(count + 1, np.int32), 0
        for _, row, _ in own:
            for name, shift, degrees in (("sources", 0, outs), ("targets", _MARK_BITS, ins)):
                if size := row[f"{name} count"][0].as_py():
                    ends = unpack_numbers(row[name][0].as_buffer(), size)
                    found = _tally(ends, shift, first, part, degrees, groups, sizes, last, vertices, found)
        held.append((part, vertices[:found].copy()))
    offsets = np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])
    holders, filled = np.empty(offsets[-1], np.int32), offsets[:-1].copy()
    while held:
        _list_holders(*held.pop(0), filled, holders)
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
def _tally(
    ends: I64,
    shift: int,
    first: int,
    part: int,
    degrees: MutI64,
    groups: MutI64,
    sizes: MutI32,
    last: MutI32,
    vertices: MutI32,
    found: int,
) -> int:
    """Count the ends, and add those that are new to the partition to the `found` in `vertices`. It does not branch."""
    for end in ends:
        vertex = np.uint64((end >> shift) - first)
        degrees[vertex] += 1
        if shift:
            groups[vertex] |= 1 << (end & 63)
        is_new = last[vertex] != part
        sizes[vertex] += is_new
        last[vertex], vertices[np.uint64(found)] = part, vertex
        found += is_new
    return found


@kernel
def _list_holders(part: int, vertices: I32, filled: MutI64, holders: MutI32) -> None:
    for vertex in vertices:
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
