"""Dividing a range of rows, or a list of items, into blocks."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Cuts = tuple[int, ...]
"""Where the blocks of an axis start, and last its length."""

_WIDEST, _LEAST_WIDE_BYTES = 128, 16 << 20


def wide_count(size: float, block_bytes: int) -> int:
    """Enough blocks of `size` bytes in all to fill a cluster, while each is still worth a task.

    It is a power of two, so that most clusters take them in even waves.
    """
    most = min(_WIDEST, int(size // max(block_bytes // 4, _LEAST_WIDE_BYTES)))
    return 1 << max(most.bit_length() - 1, 0)


def even_cuts(length: int, count: int) -> Cuts:
    count = max(1, min(count, length))
    return tuple(length * index // count for index in range(count + 1))


def spans(cuts: Cuts) -> list[tuple[int, int]]:
    return list(itertools.pairwise(cuts))


def block_of(ids: np.ndarray, cuts: Cuts) -> np.ndarray:
    return np.searchsorted(np.array(cuts[1:-1], np.int64), ids, "right")


def runs(items: Sequence[Any], weigh: Callable[[Any], int], limit: int) -> list[list[Any]]:
    """The items in order, in groups that weigh up to `limit` or hold one item."""
    groups: list[list[Any]] = []
    room = 0
    for item in items:
        if not groups or weigh(item) > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= weigh(item)
    return groups
