"""The loops of clustering: moving nodes between labels, and growing parts.

A node has two `sizes`, side by side: the edges listed at its vertices, and the number of those vertices. A label has
`room` for both.
"""

import numpy as np

from graphbuilder_engine.jit.kernel import F32, F64, I32, I64, MutF32, MutI32, MutI64, kernel
from graphbuilder_engine.jit.words import prefetch

_AHEAD = 16
_LEAD = 0.3  # of a part's edges


@kernel
def move(
    offsets: I64,
    others: I32,
    weights: F32,
    sizes: I64,
    labels: MutI32,
    room: MutI64,
    most: int,
    most_room: int,
    spare: MutI32,
    scores: MutF32,
    met: MutI32,
) -> None:
    """Give each node the label that it has most weight to, among those with room for both its sizes.

    Where the labels are parts, `most` is 0. A node then leaves one that is too full, and stays in one that would have
    over `most_room` for edges: the slack of all the others could empty it.

    While clustering, labels hold `most` vertices. A node that stays alone then joins others that wanted the same
    full label, or that have no links, so that stars and loose pieces shrink too.
    """
    for node in range(len(offsets) - 1):
        count = 0
        for link in range(offsets[node], offsets[node + 1]):
            prefetch(labels, others[min(link + 2 * _AHEAD, len(others) - 1)])
            ahead = labels[others[min(link + _AHEAD, len(others) - 1)]]
            prefetch(scores, ahead)
            prefetch(room, 2 * ahead)
            label = labels[others[link]]
            if scores[label] == 0:
                met[count] = label
                count += 1
            scores[label] += weights[link]
        old, edges, vertices = labels[node], sizes[2 * node], sizes[2 * node + 1]
        room[2 * old] += edges
        room[2 * old + 1] += vertices
        best, best_score, wanted, wanted_score = old, scores[old], len(scores), np.float32(0)
        if not most and (room[2 * old] < edges or room[2 * old + 1] < vertices):
            best_score = np.float32(0)
        elif not most and room[2 * old] > most_room:
            best_score = np.float32(np.inf)
        for at in range(count):
            label = met[at]
            score, scores[label] = scores[label], 0
            if score > wanted_score:
                wanted, wanted_score = label, score
            if score > best_score and room[2 * label] >= edges and room[2 * label + 1] >= vertices:
                best, best_score = label, score
        if most and room[2 * best + 1] == most:
            label = spare[wanted]
            if label >= 0 and room[2 * label] >= edges and room[2 * label + 1] >= vertices:
                best = label
            spare[wanted] = best
        labels[node] = best
        room[2 * best] -= edges
        room[2 * best + 1] -= vertices


@kernel
def grow(
    offsets: I64,
    others: I32,
    weights: F32,
    sizes: I64,
    shares: I64,
    ties: F64,
    loose: MutF32,
    held: MutF32,
    parts: MutI32,
) -> None:
    """Fill one part after another, each time with the node that has the greatest share of its `loose` links there.

    A part that gets ahead in vertices takes dense nodes next, and one that gets ahead in edges takes sparse ones.
    """
    edges_left = vertices_left = shares_left = 0
    for node in range(len(parts)):
        edges_left, vertices_left = edges_left + sizes[2 * node], vertices_left + sizes[2 * node + 1]
    for share in shares:
        shares_left += share
    for part in range(len(shares)):
        target, density = edges_left * shares[part] / shares_left, edges_left / max(vertices_left, 1)
        edges = vertices = 0
        for node in range(len(parts)):
            held[node] = 0
        while True:
            best, best_score, lead = -1, -9.0, vertices * density - edges
            for node in range(len(parts)):
                if parts[node] < 0 and edges + sizes[2 * node] / 2 <= target:
                    score = held[node] / max(loose[node], 1e-9) + ties[node]
                    if abs(lead) > _LEAD * target and lead * (sizes[2 * node + 1] * density - sizes[2 * node]) > 0:
                        score -= 2 if lead > 0 else 0.3
                    if score > best_score:
                        best, best_score = node, score
            if best < 0:
                break
            parts[best], edges, vertices = part, edges + sizes[2 * best], vertices + sizes[2 * best + 1]
            for link in range(offsets[best], offsets[best + 1]):
                held[others[link]] += weights[link]
        for node in range(len(parts)):
            loose[node] -= held[node]
        edges_left, vertices_left, shares_left = (
            edges_left - edges,
            vertices_left - vertices,
            shares_left - shares[part],
        )
