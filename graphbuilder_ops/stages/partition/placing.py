"""The loops of a pass: counting each vertex's edges by part, and placing each vertex's list anew.

An edge costs one replica at an end that has no other edge in its part. At an end that has c others it still costs
`smoothing` / c, which drains thin replicas until they go. A part that is nearly full adds a toll. So a vertex faces
a facility location problem: pay a fee for each part that it enters, and send each edge to the cheapest of those.
"""

from typing import NamedTuple

import numpy as np

from graphbuilder_engine.jit.kernel import F32, I32, I64, U8, U64, MutF32, MutI64, MutU8, MutU64, helper, kernel
from graphbuilder_engine.jit.lanes import aligned_zeros, higher, loader, peak, store
from graphbuilder_engine.jit.words import load_word, prefetch

LANES = 16
NOWHERE = 255
load = loader(LANES)
_RUN = 256  # a vertex's edges that are placed together
_STUCK = 255  # a count that gets here stays
_SETTLED = 4  # a vertex enters without a fee where its lower neighbours have put this many of its edges
_UNPLACED, _SHUT = 9, 99  # costs above any real one
_NOISES, _STRIDE = 4096, 67
_AHEAD = 24
_ONES = np.uint64(0x0101010101010101)
SKETCHED_PARTS = 32  # in a word


class Heat(NamedTuple):
    """How freely a pass moves edges."""

    smoothing: float
    fee: float
    """For entering a part, in replicas."""
    toll: float
    """For an edge in a full part, in vertices per edge of the graph."""
    noise: float


class View(NamedTuple):
    """What a task knows of the vertices that it places."""

    rows: np.ndarray
    """Of each in `counts`."""
    degrees: np.ndarray
    offsets: np.ndarray
    others: np.ndarray
    """The row of each edge's other end in `far_counts`."""
    counts: np.ndarray
    far_counts: np.ndarray
    """A byte for each part, and LANES spare ones at the end. The two may be one array."""
    sketches: np.ndarray = np.zeros(0, np.uint64)
    """If there are any, they stand for `far_counts`."""


def sketch(counts: np.ndarray, parts: int) -> np.ndarray:
    """Each vertex's counts in two bits each: 0, 1, a few, or many. That makes a cut worse by about 1%.

    `counts` has SKETCHED_PARTS spare bytes at the end.
    """
    sketches = np.empty((len(counts) - SKETCHED_PARTS) // parts * (words := -(-parts // SKETCHED_PARTS)), np.uint64)
    _sketch(counts, parts, words, sketches)
    return sketches.reshape(-1, words)


def place(
    view: View,
    assigned: np.ndarray,
    homes: np.ndarray,
    room: np.ndarray,
    lines: np.ndarray,
    heat: Heat,
    random: np.random.Generator,
) -> np.ndarray:
    """Changes `assigned`, `homes` and `room`, and gives each part's gain in vertices that are nowhere else.

    `lines` has four rows for the parts: the base and slope of the toll, which rises as the room falls, and those of
    the crowding, which rises with that gain.
    """
    parts, spare = len(room), -len(room) % LANES
    width, padded, residents = parts + spare, np.pad(room, (0, spare)), np.zeros(NOWHERE + 1, np.int64)
    lines = np.pad(lines.astype(np.float32), ((0, 0), (0, spare))).ravel()  # so the spare lanes are full parts
    noises = (random.random(_NOISES + width, np.float32) - 0.5) * np.float32(heat.noise)
    costs, paid, fees = (aligned_zeros(size, np.float32) for size in (_RUN * width, _RUN, width))
    prices = heat.smoothing, heat.fee, heat.toll
    unsketched, far = aligned_zeros(_RUN * (parts // 8 + 4), np.uint64), np.empty(_RUN, np.uint64)
    view = view._replace(far_counts=unsketched.view(np.uint8)) if len(view.sketches) else view
    work = unsketched, far, costs, paid, fees
    _place(*view, assigned, homes, padded, residents, parts, lines, noises, *work, *prices)
    room[:] = padded[:parts]
    return residents[:parts]


@kernel
def recount(rows: I32, before: U8, after: U8, parts: int, counts: MutU8) -> None:
    """Move an edge of each of `rows` between two parts. New edges have no `before`."""
    moved, count = np.empty(len(rows), np.uint32), 0
    for edge in range(len(rows)):
        moved[np.uint64(count)] = edge
        count += len(before) == 0 or before[edge] != after[edge]
    for turn in range(count):
        prefetch(counts, rows[moved[np.uint64(min(turn + _AHEAD, count - 1))]] * parts)
        edge = moved[turn]
        if len(before):
            at = np.uint64(rows[edge] * parts + before[edge])
            counts[at] -= counts[at] < _STUCK
        at = np.uint64(rows[edge] * parts + after[edge])
        counts[at] += counts[at] < _STUCK


@helper
def _at_least(counts: np.uint64, least: int) -> np.uint64:
    """1 in each of a word's bytes that is."""
    return ((counts & _ONES * np.uint64(127)) + _ONES * np.uint64(128 - least) | counts) >> np.uint64(7) & _ONES


@kernel
def _sketch(counts: U8, parts: int, words: int, sketches: MutU64) -> None:
    """Byte i of a word has the parts i, i + 8, i + 16 and i + 24."""
    for row in range(len(sketches) // words):
        for word in range(words):
            levels = np.uint64(0)
            for group in range(4):
                eight = load_word(counts, row * parts + word * SKETCHED_PARTS + 8 * group)
                levels |= _at_least(eight, 1) + _at_least(eight, 2) + _at_least(eight, 6) << np.uint64(2 * group)
            sketches[np.uint64(row * words + word)] = levels


@helper
def _unsketch(levels: np.uint64, counts: MutU64, start: int) -> None:
    """A few stand for 3, and many for 20."""
    for group in range(4):
        low, high = levels >> np.uint64(2 * group) & _ONES, levels >> np.uint64(2 * group + 1) & _ONES
        counts[np.uint64(start + group)] = low + np.uint64(3) * high + np.uint64(16) * (low & high)


@kernel
def _place(
    rows: I32,
    degrees: U8,
    offsets: I64,
    others: I32,
    counts: MutU8,
    far_counts: MutU8,
    sketches: U64,
    assigned: MutU8,
    homes: MutU8,
    room: MutI64,
    residents: MutI64,
    parts: int,
    lines: F32,
    noises: F32,
    unsketched: MutU64,
    far_rows: MutU64,
    costs: MutF32,
    paid: MutF32,
    fees: MutF32,
    smoothing: float,
    fee: float,
    toll: float,
) -> None:
    """`costs` has a row of lanes for each edge of the run, and such a table for each 16 parts. `paid` has the least
    that each edge costs in the parts entered so far. With sketches, `far_counts` is `unsketched`, for one run."""
    width, soft, words = len(room), np.float32(smoothing), -(-parts // SKETCHED_PARTS)
    for index in range(len(offsets) - 1):
        row = rows[index] * parts
        for start in range(offsets[index], offsets[index + 1], _RUN):
            size = min(_RUN, offsets[index + 1] - start)
            # Take the edges out.
            for slot in range(size):
                edge = np.uint64(start + slot)  # an unsigned index needs no check for a negative one
                ahead = others[np.uint64(min(start + slot + _AHEAD, len(others) - 1))]
                if len(sketches):
                    prefetch(sketches, ahead * words)
                    for word in range(words):
                        levels = sketches[np.uint64(others[edge] * words + word)]
                        _unsketch(levels, unsketched, 4 * (slot * words + word))
                    far_rows[slot] = slot * words * SKETCHED_PARTS
                else:
                    prefetch(far_counts, ahead * parts)
                    far_rows[slot] = others[edge] * parts
                part = assigned[edge]
                near, far = np.uint64(row + part), far_rows[slot] + np.uint64(part)
                counts[near] -= counts[near] < _STUCK
                far_counts[far] -= far_counts[far] < _STUCK
                room[part] += 1
                paid[slot] = _UNPLACED
            residents[homes[index]] -= 1
            # Price them, and send them to the parts in which the vertex is settled.
            for lane in range(0, width, LANES):
                left, own = load(room, lane), load(counts, row + lane)
                price = toll * higher(load(lines, lane) - left * load(lines, width + lane), 0)
                price = price + _SHUT * higher(1 - left, 0)
                excess = load(lines, 2 * width + lane) + load(residents, lane) * load(lines, 3 * width + lane)
                excess = higher(excess, 0)
                crowding = excess * (4 + 0.3 / (excess + 0.1))  # it buys a replica from an excess of about a fifth
                extras = crowding + load(noises, index * _STRIDE % _NOISES + lane)
                store(fees, lane, fee * smoothing / higher(own, soft) + extras)
                for slot in range(size):
                    held = load(far_counts, np.int64(far_rows[slot]) + lane)
                    store(costs, lane * _RUN + slot * LANES, price + soft / higher(held, soft))
                bars = 0 - _SHUT * higher(_SETTLED - own, 0)
                for slot in range(size if peak(bars)[0] == 0 else 0):
                    worth, at = peak(bars - load(costs, lane * _RUN + slot * LANES))
                    edge = np.uint64(start + slot)
                    assigned[edge] = lane + at if -worth < paid[slot] else assigned[edge]
                    paid[slot] = -worth if -worth < paid[slot] else paid[slot]
            # Enter the part that saves most, while one saves more than its fee.
            while True:
                best_gain, best = np.float32(0), -1
                for lane in range(0, width, LANES):
                    gains = 0 - load(fees, lane)
                    for slot in range(size):
                        gains = gains + higher(paid[slot] - load(costs, lane * _RUN + slot * LANES), 0)
                    gain, at = peak(gains)
                    if gain > best_gain:
                        best_gain, best = gain, lane + at
                if best < 0:
                    break
                fees[best] = _SHUT
                column = (best & -LANES) * _RUN + (best & LANES - 1)
                for slot in range(size):
                    edge, offer = np.uint64(start + slot), costs[np.uint64(column + slot * LANES)]
                    assigned[edge] = best if offer < paid[slot] else assigned[edge]
                    paid[slot] = offer if offer < paid[slot] else paid[slot]
            # Put them in. One whose part has filled meanwhile takes the cheapest that has room.
            for slot in range(size):
                edge = np.uint64(start + slot)
                part = assigned[edge]
                if room[part] <= 0:
                    best_gain = np.float32(-np.inf)
                    for lane in range(0, width, LANES):
                        cost = load(costs, lane * _RUN + slot * LANES) + soft / higher(load(counts, row + lane), soft)
                        gain, at = peak(0 - cost - _SHUT * _SHUT * higher(1 - load(room, lane), 0))
                        if gain > best_gain:
                            best_gain, part = gain, np.uint8(lane + at)
                    assigned[edge] = part
                near, far = np.uint64(row + part), far_rows[slot] + np.uint64(part)
                counts[near] += counts[near] < _STUCK
                far_counts[far] += far_counts[far] < _STUCK
                room[part] -= 1
            part = assigned[start]
            homes[index] = part if counts[row + part] == degrees[index] else NOWHERE
            residents[homes[index]] += 1
