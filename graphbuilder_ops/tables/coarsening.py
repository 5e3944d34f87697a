"""Making a graph of clusters: number the clusters, list each one's links, and add up those that repeat.

The partitioner and `communities` both coarsen a graph this way.
"""

from typing import NamedTuple

import numpy as np

from graphbuilder_engine.jit.kernel import F32, I32, MutF32, MutI32, MutI64, kernel
from graphbuilder_engine.jit.words import prefetch

_AHEAD = 16


class LinkLists(NamedTuple):
    """Node i's links are others[offsets[i] : offsets[i + 1]]."""

    offsets: np.ndarray
    others: np.ndarray
    weights: np.ndarray
    """Empty if the links have none."""


def without_gaps(labels: np.ndarray) -> tuple[np.ndarray, int]:
    """Labels from 0 in the same order, and how many there are. Each given label is below len(labels)."""
    used = np.zeros(len(labels), bool)
    used[labels] = True
    return (np.cumsum(used, dtype=np.int32) - 1).take(labels), int(np.count_nonzero(used))


def list_links(
    one: np.ndarray, other: np.ndarray, weights: np.ndarray, shape: tuple[int, int], both_ends: bool = False
) -> LinkLists:
    """List each link at `one`, or at `both_ends`, in the order given. Links between the same nodes become one."""
    lists = LinkLists(
        np.zeros(shape[0] + 2, np.int64),
        np.empty(len(one) << both_ends, np.int32),
        np.empty(len(weights) << both_ends, np.float32),
    )
    _group(one, other, weights, both_ends, *lists)
    count = _add_up(lists.offsets[:-1], lists.others, lists.weights, np.full(shape[1], -1, np.int32))
    return LinkLists(lists.offsets[:-1], lists.others[:count], lists.weights[:count])


@kernel
def _group(one: I32, other: I32, given: F32, both_ends: bool, offsets: MutI64, others: MutI32, weights: MutF32) -> None:
    """A counting sort. `offsets` comes as two more zeros than there are nodes."""
    for link in range(len(one)):
        offsets[one[link] + 2] += 1
        if both_ends:
            offsets[other[link] + 2] += 1
    for node in range(2, len(offsets)):
        offsets[node] += offsets[node - 1]
    for link in range(len(one)):
        prefetch(others, offsets[one[min(link + _AHEAD, len(one) - 1)] + 1])
        near, far = one[link], other[link]
        for _ in range(1 + both_ends):
            others[offsets[near + 1]] = far
            if len(given):
                weights[offsets[near + 1]] = given[link]
            offsets[near + 1] += 1
            near, far = far, near


@kernel
def _add_up(offsets: MutI64, others: MutI32, weights: MutF32, places: MutI32) -> int:
    """Gives the number of links that are left. `places` comes as a -1 for each node."""
    count = start = 0
    for node in range(len(offsets) - 1):
        for entry in range(start, offsets[node + 1]):
            prefetch(places, others[min(entry + _AHEAD, len(others) - 1)])
            far = others[entry]
            if places[far] < offsets[node]:
                others[count], places[far] = far, count
                if len(weights):
                    weights[count] = weights[entry]
                count += 1
            elif len(weights):
                weights[places[far]] += weights[entry]
        start, offsets[node + 1] = offsets[node + 1], count
    return count
