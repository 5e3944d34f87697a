"""Moving nodes between communities: tasks propose moves, and one process accepts those that still gain.

A node's volume is the weight of its edges, a community's total is the sum of its volumes, and a node's pull is its
volume times the resolution over the graph's volume. Joining a community gains (links to it) - pull * total.
"""

import numpy as np

from graphbuilder_engine.jit.kernel import F32, F64, I32, I64, U8, MutF32, MutF64, MutI32, MutU8, helper, kernel
from graphbuilder_engine.jit.words import prefetch

ALONE = -1  # as a target: a new community
_AHEAD, _LINE = 12, 16  # entries to prefetch, and in a cache line
_ROUNDING = 1e-7  # of a volume
_TIES = 2.0**-72  # of a volume, times a random 31 bits: it decides only between equal scores


@helper
def _mixed(number: int, salt: int) -> np.uint64:
    word = (np.uint64(number) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    return ((word ^ (word >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(33)


@kernel
def whose_turn(
    first: int, offsets: I64, others: I32, stirred: U8, salt: int, turn: int, turns: int, rows: MutI32
) -> int:
    """List the rows whose turn it is and that are `stirred`, or have a neighbour that is. Gives their number."""
    count = 0
    for row in range(len(offsets) - 1):
        if _mixed(first + row, salt) & np.uint64(turns - 1) == turn:
            due = stirred[first + row]
            for entry in range(offsets[row], offsets[row + 1]):
                if due:
                    break
                due = stirred[np.uint32(others[entry])]
            if due:
                rows[count], count = row, count + 1
    return count


@kernel
def propose(
    first: int, offsets: I64, others: I32, weights: F32, rows: I32, labels: I32, totals: F64, volumes: F64, pulls: F64,
    within: I32, salt: int, keys: MutI32, sums: MutF64, met: MutI32, targets: MutI32, gains: MutF64,
) -> None:  # fmt: skip
    """For each of the rows, its best community, and how much more weight it has to that than to its own.

    With `within`, only links inside those groups count. `keys` is a hash table of -1s, with room for any row.
    """
    index, last = np.uint32, len(rows) - 1
    for at in range(len(rows)):  # no branch depends on a label, so that the reads of many overlap
        soon, ahead = offsets[rows[min(at + 4, last)]], rows[min(at + 1, last)]
        prefetch(others, soon)
        prefetch(others, min(soon + _LINE, len(others) - 1))
        for other in others[offsets[ahead] : min(offsets[ahead + 1], offsets[ahead] + 4 * _AHEAD)]:
            prefetch(labels, other)
            if len(within):
                prefetch(within, other)
        node, start, stop = first + rows[at], offsets[rows[at]], offsets[rows[at] + 1]
        own, pull, group, mask, count = labels[node], pulls[node], within[node] if len(within) else 0, 511, 0
        while mask < 4 * (stop - start):
            mask = 2 * mask + 1
        own_slot = index((own * 0x9E3779B1 >> 12) & mask)
        keys[own_slot] = own
        for entry in range(np.uint64(start), np.uint64(stop)):
            other = index(others[entry])
            label, weight = np.int64(labels[other]), np.float64(weights[entry]) if len(weights) else 1.0
            if len(within):
                inside = np.int64(within[other] == group)
                label, weight = own + inside * (label - own), inside * weight
            prefetch(totals, label)
            slot = index((label * 0x9E3779B1 >> 12) & mask)
            while np.uint64(keys[slot] ^ label) * np.uint64(keys[slot] + 1):  # neither this label's, nor free
                slot = index((slot + 1) & mask)
            met[index(count)] = slot
            count += keys[slot] < 0
            keys[slot] = label
            sums[slot] += weight
        own_links, best, best_score, jitter = sums[own_slot], own_slot, 0.0, _TIES * volumes[node]
        for slot in met[:count]:
            label = keys[index(slot)]
            score = sums[index(slot)] - pull * totals[index(label)] + jitter * np.int64(_mixed(label, salt + node))
            best, best_score = index(slot) if score > best_score else best, max(score, best_score)
        target, links = (ALONE, 0.0) if best == own_slot else (keys[best], sums[best])
        stays = best_score <= own_links - pull * (totals[own] - volumes[node]) + _ROUNDING * volumes[node]
        targets[at], gains[at] = own if stays else target, links - own_links
        keys[own_slot], sums[own_slot] = -1, 0
        for slot in met[:count]:
            keys[index(slot)], sums[index(slot)] = -1, 0


@kernel
def accept_moves(
    nodes: I32, targets: I32, gains: F64, volumes: F64, pulls: F64, inertia: float,
    labels: MutI32, totals: MutF64, sizes: MutI32, stirred: MutU8,
) -> float:  # fmt: skip
    """Make the moves that gain `inertia` times the node's volume, with the totals as they are by then."""
    gained, free = 0.0, 0
    for leaving in (False, True):  # a label is used anew only once nothing can be on its way there
        for at in range(len(nodes)):
            node, target = nodes[at], targets[at]
            own = labels[node]
            if (target == ALONE) != leaving or (leaving and sizes[own] == 1):
                continue
            if leaving:
                while sizes[free]:
                    free += 1
                target = free
            elif not sizes[target]:
                stirred[node] = 2
                continue
            gain = gains[at] - pulls[node] * (totals[target] - totals[own] + volumes[node])
            if gain > (inertia + _ROUNDING) * volumes[node]:
                totals[own], sizes[own] = totals[own] - volumes[node], sizes[own] - 1
                totals[target], sizes[target] = totals[target] + volumes[node], sizes[target] + 1
                labels[node], stirred[node], gained = target, 2, gained + gain
    return gained


@kernel
def accept_joins(
    nodes: I32, targets: I32, gains: F64, volumes: F64, pulls: F64, labels: MutI32, totals: MutF64, alone: MutU8
) -> None:
    """Only a node that is still alone joins a neighbour, so each cluster is connected. A label is its first node."""
    for at in range(len(nodes)):
        node = nodes[at]
        if targets[at] != ALONE and alone[node]:
            target = labels[targets[at]]
            if gains[at] > pulls[node] * totals[target]:
                labels[node], alone[node], alone[target] = target, 0, 0
                totals[target] += volumes[node]


@kernel
def links_between(
    first: int, offsets: I64, others: I32, weights: F32, labels: I32, near: MutI32, far: MutI32, kept: MutF32
) -> int:
    """List the links whose ends have different labels, as links between those. Gives their number."""
    count, last = np.uint64(0), len(others) - 1
    for row in range(len(offsets) - 1):
        own = labels[first + row]
        for entry in range(offsets[row], offsets[row + 1]):
            prefetch(labels, others[min(entry + 2 * _AHEAD, last)])
            near[count], far[count] = own, labels[np.uint32(others[entry])]
            kept[count] = weights[entry] if len(weights) else 1.0
            count += np.uint64(far[count] != own)
    return int(count)
