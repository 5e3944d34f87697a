"""The greedy vertex cut: each edge goes where its ends already are."""

import math
from typing import Any

import numpy as np

from graphbuilder_engine.base import stop_if_cancelled
from graphbuilder_engine.jit.kernel import I32, MutI32, MutI64, MutU64, helper, kernel
from graphbuilder_engine.jit.words import prefetch, trailing_zeros
from graphbuilder_ops.tables.hashing import group_pairs

_SLACK = 1.03
_STEP = 1 << 20  # edges between checks for a stop
_AHEAD = 12
_ONE: Any = np.uint64(1)


def greedy_cut(src: np.ndarray, dst: np.ndarray, parts: int, first_part: int = 0) -> np.ndarray:
    """Take the edges in order, each to the least loaded partition with room among the first of these that has one:

    those that hold both ends; those of the end with fewer edges so far, which leaves hubs to be cut; those of the
    other end; all. Ties among all start at `first_part`, so that independent loaders do not favour the same ones.
    """
    vertices = int(max(src.max(), dst.max())) + 1
    if vertices > 2 * len(src):  # keep the state as small as this loader's share of the graph
        ends = np.concatenate([src, dst]).astype(np.uint64)
        numbers, firsts = group_pairs(ends, ends)
        src, dst, vertices = numbers[: len(src)], numbers[len(src) :], len(firsts)
    width = math.ceil(parts / 64) + 1
    state = np.zeros(vertices * width, np.uint64)  # for each vertex, its degree so far and then a bit for each part
    loads, cursor = np.zeros(parts, np.int64), np.array([first_part, 0])
    limit = max(math.ceil(len(src) / parts), int(_SLACK * len(src) / parts))
    assigned = np.empty(len(src), np.int32)
    for start in range(0, len(src), _STEP):
        stop_if_cancelled()
        step = slice(start, start + _STEP)
        place_greedily(src[step], dst[step], state, width, loads, limit, cursor, assigned[step])
    return assigned


@helper
def _lightest_shared(state: MutU64, one: int, other: int, width: int, loads: MutI64, limit: int) -> int:
    best, least = -1, limit
    for word in range(1, width):
        bits = state[one + word] & state[other + word]
        while bits:
            part = (word - 1) * 64 + np.int64(trailing_zeros(bits))
            if loads[part] < least:
                best, least = part, loads[part]  # type: ignore[assignment]
            bits &= bits - _ONE
    return best


@kernel
def place_greedily(
    src: I32, dst: I32, state: MutU64, width: int, loads: MutI64, limit: int, cursor: MutI64, assigned: MutI32
) -> None:
    for edge in range(len(src)):
        ahead = min(edge + _AHEAD, len(src) - 1)
        prefetch(state, src[ahead] * width)
        prefetch(state, dst[ahead] * width)
        small, big = src[edge] * width, dst[edge] * width
        if state[small] > state[big]:
            small, big = big, small
        part = _lightest_shared(state, small, big, width, loads, limit)
        if part < 0:
            part = _lightest_shared(state, small, small, width, loads, limit)
        if part < 0:
            part = _lightest_shared(state, big, big, width, loads, limit)
        if part < 0:
            # cursor[1] is a floor under all loads. A whole turn that meets nothing on it raises it.
            passed = 0
            while loads[cursor[0]] > cursor[1]:
                cursor[0], passed = (cursor[0] + 1) % len(loads), passed + 1
                if passed == len(loads):
                    cursor[1], passed = loads[0], 0
                    for load in loads:  # NumPy's min would have each process import SciPy, by way of Numba
                        cursor[1] = min(cursor[1], load)
            part = cursor[0]
        assigned[edge] = part
        loads[part] += 1
        for end in (small, big):
            state[end] += _ONE
            state[end + 1 + (part >> 6)] |= _ONE << np.uint64(part & 63)
