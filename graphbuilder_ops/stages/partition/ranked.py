"""The edges as adjacency lists, in two jobs. An edge is listed at its end of lower degree, in that end's stripe.

Degrees are compared by their grade, a byte on a logarithmic scale. The lists follow from the edges alone, however they
were split into blocks.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.base import Piece
from graphbuilder_engine.buckets import scatter
from graphbuilder_engine.cuts import spans
from graphbuilder_engine.jit.kernel import I32, I64, U8, U64, MutF32, MutI32, MutI64, MutU8, MutU64, helper, kernel
from graphbuilder_engine.jit.words import prefetch
from graphbuilder_engine.scratch import Scratch, Stored, joined
from graphbuilder_ops.stages.partition.routes import ends, input_places, with_partitions
from graphbuilder_ops.stages.partition.stripes import (
    Dealt,
    Outbox,
    Wires,
    inbox,
    piece,
    places,
    stripe_rows,
    stripes_of,
)
from graphbuilder_ops.tables.arrays import values
from graphbuilder_ops.tables.blocks import ROW, Block
from graphbuilder_ops.tables.joins import shuffle_to_all
from graphbuilder_ops.tables.runner import Runner

_DEGREES = np.cumsum(np.maximum(1, np.append(0, 0.02 * 1.07 ** np.arange(255)).astype(np.int64))) - 1  # of each grade
_SMALL_GRADES = (np.searchsorted(_DEGREES, np.arange(1024), "right") - 1).astype(np.uint8)
_PULLS = 1 / np.sqrt(np.maximum(_DEGREES, 1).astype(np.float32))  # a link to a hub says little: it is in many parts
_FAR_BITS, _GRADE_BITS = 31, 8  # an edge's key is its lower end's row, the other's grade and id, and a bit for its way
_ROW_AT = _FAR_BITS + _GRADE_BITS + 1
_AHEAD = 32
_SHORT_RUN = 16
_MIXER = 0x4F1BBCDD
_UNMIXER = pow(_MIXER, -1, 1 << _FAR_BITS)
MOST_ROWS = (1 << 64 - _ROW_AT) - 1  # of a stripe
Sent = tuple[Stored, np.ndarray]
"""The stripe that lists each of a block's edges, and the bounds of the stripes' shares."""


class Nodes(NamedTuple):
    """A stripe of a graph that is to be clustered."""

    offsets: Stored
    links: Wires
    weights: Stored
    sizes: Stored
    """For each node, the edges that are listed at its vertices, and the number of those vertices."""


class Wave(NamedTuple):
    """The lists of some of a stripe's vertices, by rising degree."""

    rows: Stored
    degrees: Stored
    """Up to 255."""
    offsets: Stored
    others: Wires


class Lists(NamedTuple):
    """The edges that are listed at a stripe's vertices."""

    waves: list[Wave]
    """With about equally many edges."""
    rows: int
    arrival: Stored
    """The place in which each came."""
    by_block: np.ndarray
    """Where each block's edges start in that order."""
    vertices: int
    """Those that have an edge."""


@dataclass(frozen=True)
class Listing:
    scratch: Scratch
    nodes_scratch: Scratch
    """For what is not needed after clustering, so that its files can go."""
    blocks: Sequence[Block]
    vertices: int
    bits: int
    reach: int
    """Of a vertex's listed neighbours, this many of least degree are its links for clustering."""
    waves: int
    """Each has vertices of all degrees."""
    max_edges: int

    def run(self, space: Runner) -> tuple[list[Lists], list[Nodes], list[Sent]]:
        indexes, count = range(len(self.blocks)), 1 << self.bits
        degrees, replies = zip(*shuffle_to_all(space, indexes, self._send_ends, self._grade, count)[1], strict=True)
        sent, listed = shuffle_to_all(
            space, indexes, partial(self._send_edges, replies), partial(self._list, degrees), count
        )
        return [lists for lists, _ in listed], [nodes for _, nodes in listed], sent

    def _send_ends(self, index: int) -> Generator[Piece, None, None]:
        for ids in ends(self.blocks[index]):
            _, rows, bounds = Dealt.of(ids, self.bits)
            for stripe in np.flatnonzero(np.diff(bounds)).tolist():
                yield piece(stripe, rows[bounds[stripe] : bounds[stripe + 1]], str(index))

    def _grade(self, stripe: int, pieces: Iterator[Piece]) -> tuple[Stored, Outbox]:
        """The degree of each vertex, and the grade of each that a block asked about."""
        degrees, asked = np.zeros(stripe_rows(self.vertices, self.bits, stripe), np.int64), []
        sizes = np.zeros(len(self.blocks) + 1, np.int64)
        for _, table, tag in pieces:
            np.add.at(degrees, rows := values(table.column(0)), 1)
            sizes[int(tag) + 1] += len(rows)
            has_hub = sizes.sum() > 2 * self.max_edges
            asked.append(self.nodes_scratch.put(rows).read() if has_hub else rows)
        grades = _grades(degrees)
        replies = joined([grades[:0], *map(grades.take, asked)])
        return self.nodes_scratch.put(degrees), Outbox(self.nodes_scratch.put(replies), np.cumsum(sizes))

    def _send_edges(self, replies: Sequence[Outbox], index: int) -> Generator[Piece, None, Sent]:
        block, answers = self.blocks[index], inbox(replies, index)
        starts, sizes = np.cumsum([0, *map(len, answers)]), np.zeros(len(answers) + 1, np.int64)
        lower, keys = np.empty(block.rows, np.int32), np.empty(block.rows, np.uint64)
        src, dst = ends(block)
        _orient(src, dst, self.bits, joined(answers), starts, np.empty(block.rows, np.uint8), lower, keys)
        stripes, columns = stripes_of(lower, self.bits), dict[str, np.ndarray](key=keys)
        if any(ROW in other.columns for other in self.blocks):
            columns[ROW] = input_places(block)
        for share in scatter(columns, stripes, str(index)):
            sizes[share.bucket + 1] = len(share.table)
            yield share
        return self.scratch.put(stripes), np.cumsum(sizes)

    def _list(self, stored: Sequence[Stored], stripe: int, pieces: Iterator[Piece]) -> tuple[Lists, Nodes]:
        by_block, tables = np.zeros(len(self.blocks) + 1, np.int64), []
        for _, table, tag in pieces:
            by_block[int(tag) + 1] += len(table)
            tables.append(table)
        keys, *ties = map(values, pa.concat_tables(tables).columns) if tables else [np.zeros(0, np.uint64)]
        del tables
        degrees, put = stored[stripe].read(), self.scratch.put
        rows, ranks = np.arange(len(degrees), dtype=np.int32), np.empty(len(degrees), np.int32)
        turns = (rows % self.waves << _GRADE_BITS).astype(np.uint16)
        order = np.argsort(_grades(degrees) + turns, kind="stable").astype(np.int32)
        ranks[order] = rows
        offsets, arrival, others, grades = _sorted(keys, ranks, ties[0] if ties else np.zeros(0, np.int64))
        del keys, ties
        waves, cuts = [], np.searchsorted(offsets, np.arange(self.waves + 1) * len(others) // self.waves)
        for start, stop in spans(tuple(cuts.tolist())):
            own, capped = offsets[start : stop + 1], np.minimum(degrees.take(order[start:stop]), 255).astype(np.uint8)
            wires = Wires.to(self.scratch, others[own[0] : own[-1]], self.bits)
            waves.append(Wave(put(order[start:stop]), put(capped), put(own - own[0]), wires))
        lists = Lists(waves, len(degrees), put(arrival), np.cumsum(by_block), int(np.count_nonzero(degrees)))
        sizes = np.stack([np.diff(offsets).take(ranks), degrees > 0], 1)
        return lists, self._nodes(offsets.take(ranks), others, grades, sizes)

    def _nodes(self, firsts: np.ndarray, others: np.ndarray, grades: np.ndarray, sizes: np.ndarray) -> Nodes:
        starts, put = np.append(0, np.cumsum(np.minimum(sizes[:, 0], self.reach))), self.nodes_scratch.put
        nearest, pulls = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        _nearest(firsts, others, grades, starts, nearest, pulls)
        return Nodes(put(starts), Wires.to(self.nodes_scratch, nearest, self.bits), put(pulls), put(sizes))


def _grades(degrees: np.ndarray) -> np.ndarray:
    grades = _SMALL_GRADES.take(degrees, mode="clip")
    hubs = np.flatnonzero(degrees >= len(_SMALL_GRADES))
    grades[hubs] = np.searchsorted(_DEGREES, degrees.take(hubs), "right") - 1
    return grades


def _sorted(keys: np.ndarray, ranks: np.ndarray, ties: np.ndarray) -> tuple[np.ndarray, ...]:
    """Offsets, and in the order of the ranks and keys: each edge's place among them, its other end, and that's grade.

    Sorting values is several times faster than argsort, so this sorts the top bits above the place, and then mends
    the few runs that those leave out of order.
    """
    place_bits = max(len(keys) - 1, 1).bit_length()
    shift = max(0, len(ranks).bit_length() + _ROW_AT + place_bits - 64)
    packed = np.empty(len(keys), np.uint64)
    _pack(keys, ranks, shift, place_bits, packed)
    packed.sort()
    offsets, runs = np.zeros(len(ranks) + 1, np.int64), np.zeros(len(keys), np.uint8)
    columns = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32), np.empty(len(keys), np.uint8)
    _unpack(keys, ties, packed, place_bits, _ROW_AT - shift + place_bits, offsets, *columns, runs)
    came = columns[0].take(slots := np.flatnonzero(runs.view(bool)))
    by = [ties.take(came)] if len(ties) else []
    order = slots.take(np.lexsort([*by, keys.take(came), packed.take(slots) >> np.uint64(place_bits)]))
    for column in columns:
        column[slots] = column.take(order)
    return np.maximum.accumulate(offsets), *columns


def send_back(
    space: Runner, blocks: Sequence[Block], sent: list[Sent], lists: list[Lists], assigned: list[list[Stored]]
) -> list[Block]:
    """The blocks with a `partition`, from the parts of each stripe's waves."""
    items = [(own.arrival, own.by_block, waves) for own, waves in zip(lists, assigned, strict=True)]
    return space.shuffle(items, _answer, partial(_record, space.scratch, blocks, sent), len(blocks)).reduced


def _answer(stripe: tuple[Stored, np.ndarray, list[Stored]]) -> Generator[Piece, None, None]:
    arrival, by_block, waves = stripe
    answers = np.empty(len(arrival), np.uint8)
    answers[arrival.read()] = joined([wave.read() for wave in waves])
    for index in np.flatnonzero(np.diff(by_block)).tolist():
        yield piece(index, answers[by_block[index] : by_block[index + 1]])


def _record(scratch: Scratch, blocks: Sequence[Block], sent: list[Sent], index: int, pieces: Iterator[Piece]) -> Block:
    stripes, bounds = sent[index]
    answers = joined([values(it.table.column(0)) for it in pieces])
    return with_partitions(scratch, blocks[index], answers.take(places(stripes.read(), bounds)))


@helper
def _turned(vertex: int) -> int:
    """Ids with their top bits mixed, so that few keys agree in the bits that are sorted."""
    return vertex * _MIXER & 0x7FFFFFFF


@helper
def _turned_back(key: int) -> int:
    return key * _UNMIXER & 0x7FFFFFFF


@helper
def _precedes(keys: U64, ties: I64, one: int, other: int) -> bool:
    return keys[one] < keys[other] or (len(ties) > 0 and keys[one] == keys[other] and ties[one] < ties[other])


@kernel
def _orient(
    src: I32, dst: I32, bits: int, answers: U8, cursors: MutI64, grades: MutU8, lower: MutI32, keys: MutU64
) -> None:
    """Each edge's lower end and key.

    Each stripe's `answers` are the grades of its sources, and then those of its targets.
    """
    mask = (1 << bits) - 1
    for edge in range(len(src)):
        stripe = np.uint64(src[edge] & mask)
        grades[edge] = answers[np.uint64(cursors[stripe])]
        cursors[stripe] += 1
    for edge in range(len(src)):
        stripe = np.uint64(dst[edge] & mask)
        one = np.int64(grades[edge]) << _FAR_BITS | src[edge]
        other = np.int64(answers[np.uint64(cursors[stripe])]) << _FAR_BITS | dst[edge]
        cursors[stripe] += 1
        near, far = min(one, other) & 0x7FFFFFFF, max(one, other)
        key = (near >> bits << _GRADE_BITS | far >> _FAR_BITS) << _FAR_BITS | _turned(far & 0x7FFFFFFF)
        lower[edge], keys[edge] = near, key << 1 | (src[edge] != near)


@kernel
def _pack(keys: U64, ranks: I32, shift: int, place_bits: int, packed: MutU64) -> None:
    for place in range(len(keys)):
        rank = np.uint64(ranks[keys[place] >> np.uint64(_ROW_AT)])
        key = rank << np.uint64(_ROW_AT) | keys[place] & np.uint64((1 << _ROW_AT) - 1)
        packed[place] = key >> np.uint64(shift) << np.uint64(place_bits) | np.uint64(place)


@kernel
def _unpack(
    keys: U64,
    ties: I64,
    packed: U64,
    place_bits: int,
    rank_at: int,
    list_ends: MutI64,
    arrival: MutI32,
    others: MutI32,
    grades: MutU8,
    unsorted: MutU8,
) -> None:
    marked = run = 0
    mask = np.uint64((1 << place_bits) - 1)
    for slot in range(len(keys)):
        prefetch(keys, packed[np.uint64(min(slot + _AHEAD, len(keys) - 1))] & mask)
        place = packed[slot] & mask
        key = keys[place]
        arrival[slot], others[slot] = place, _turned_back(np.int64(key) >> 1)
        grades[slot] = key >> np.uint64(_FAR_BITS + 1)
        list_ends[(packed[slot] >> np.uint64(rank_at)) + np.uint64(1)] = slot + 1
        if slot == 0 or (packed[slot] ^ packed[slot - 1]) > mask:
            run = slot
            continue
        if slot - run < _SHORT_RUN:
            at = slot
            while at > run and _precedes(keys, ties, arrival[at], arrival[at - 1]):
                arrival[at], arrival[at - 1] = arrival[at - 1], arrival[at]
                others[at], others[at - 1] = others[at - 1], others[at]
                grades[at], grades[at - 1] = grades[at - 1], grades[at]
                at -= 1
        elif marked > run or _precedes(keys, ties, arrival[slot], arrival[slot - 1]):
            for earlier in range(max(run, marked), slot + 1):
                unsorted[earlier] = 1
            marked = slot + 1


@kernel
def _nearest(firsts: I64, others: I32, grades: U8, starts: I64, nearest: MutI32, pulls: MutF32) -> None:
    """The start of each vertex's list, in the order of the rows."""
    for row in range(len(firsts)):
        ahead = firsts[min(row + _AHEAD, len(firsts) - 1)]
        prefetch(others, ahead)
        prefetch(grades, ahead)
        for link in range(starts[row], starts[row + 1]):
            edge = np.uint64(firsts[row] + link - starts[row])
            nearest[np.uint64(link)], pulls[np.uint64(link)] = others[edge], _PULLS[grades[edge]]
