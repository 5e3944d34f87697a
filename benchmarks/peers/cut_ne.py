"""Neighbour expansion (NE; Zhang, Wei, Liu, Tang and Li, KDD 2017), written from the paper's method."""

import heapq

import numba as nb
import numpy as np


def neighbour_expansion(src: np.ndarray, dst: np.ndarray, parts: int, seed: int = 0) -> np.ndarray:
    """The partition of each edge of a simple graph."""
    offsets, neighbours, edges = _adjacency(src, dst)
    seeds = np.random.default_rng(seed).permutation(len(offsets) - 1)
    return _expand(offsets, neighbours, edges, seeds, parts)


@nb.njit(cache=True)
def _adjacency(src, dst):
    offsets = np.zeros(max(src.max(), dst.max()) + 3, np.int64)
    for edge in range(len(src)):
        offsets[src[edge] + 2] += 1
        offsets[dst[edge] + 2] += 1
    offsets, neighbours, edges = offsets.cumsum(), np.empty(2 * len(src), np.int32), np.empty(2 * len(src), np.int32)
    for edge in range(len(src)):
        for near, far in ((src[edge], dst[edge]), (dst[edge], src[edge])):
            neighbours[offsets[near + 1]], edges[offsets[near + 1]] = far, edge
            offsets[near + 1] += 1
    return offsets[:-1], neighbours, edges


@nb.njit(cache=True)
def _expand(offsets, neighbours, edges, seeds, parts):
    """Each partition grows from its vertex with the fewest edges left, and takes every edge among its vertices."""
    assigned, left = np.full(len(edges) // 2, parts - 1, np.int16), np.diff(offsets)
    taken, member, next_seed = np.zeros(len(assigned), np.bool_), np.full(len(left), -1), 0
    for part in range(parts - 1):
        room, heap = (part + 1) * len(assigned) // parts - part * len(assigned) // parts, [0][:0]
        while room:
            if heap:
                vertex = heapq.heappop(heap) & 0xFFFFFFFF
            else:
                while not left[seeds[next_seed]]:
                    next_seed += 1
                vertex = seeds[next_seed]
                member[vertex] = part
            for at in range(offsets[vertex], offsets[vertex + 1] if left[vertex] else 0):
                new = neighbours[at]
                if not room or taken[edges[at]]:
                    continue
                member[new] = part
                for own in range(offsets[new], offsets[new + 1]):
                    other = neighbours[own]
                    if room and member[other] == part and not taken[edges[own]]:
                        taken[edges[own]], assigned[edges[own]], room = True, part, room - 1
                        left[new] -= 1
                        left[other] -= 1
                        if other != vertex and left[other]:
                            heapq.heappush(heap, left[other] << 32 | other)
                if left[new]:
                    heapq.heappush(heap, left[new] << 32 | new)
    return assigned
