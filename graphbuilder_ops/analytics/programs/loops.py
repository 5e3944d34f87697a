"""The loops around a program's functions. `compiled.py` makes a copy of each for a program, and fills in the blanks."""

from typing import Annotated, Any

import numpy as np

from graphbuilder_engine.jit.kernel import F64, I32, U8, MutU8
from graphbuilder_engine.jit.values import like, load, store, verdict
from graphbuilder_engine.jit.words import prefetch

# The blanks.
start: Any = None
scatter: Any = None
gather: Any = None
apply: Any = None
combine: Any = None
ZERO: Any = None
WIDTH = 1
EVERY_STEP = False
Vertices = Annotated[np.ndarray, "vertices"]
Step = Annotated[np.ndarray, "step"]
Values = Annotated[np.ndarray, "values"]
MutValues = Annotated[np.ndarray, "mutable values"]

SENT, UNSENT = 1, 2  # marks: the block's neighbours of a vertex have been offered its better value, or not yet
_AHEAD = 160  # edges between asking for a value and using it


def start_all(vertices: Vertices, step: Step, shown: MutValues, active: MutU8) -> None:
    for index in range(len(vertices)):
        active[index] = verdict(start(vertices[index], step[0]))
        store(shown, index, like(ZERO, scatter(vertices[index])))


def apply_all(vertices: Vertices, totals: Values, woken: U8, step: Step, shown: MutValues, active: MutU8) -> None:
    for index in range(len(vertices)):
        if EVERY_STEP or woken[index]:
            active[index] = verdict(apply(vertices[index], load(totals, index, ZERO), step[0]))
            if EVERY_STEP or active[index]:
                store(shown, index, like(ZERO, scatter(vertices[index])))


def combine_into(totals: MutValues, woken: MutU8, places: I32, partials: Values, marks: U8) -> None:
    """Bring one block's mirrors home. `marks` may be empty."""
    for row in range(len(places)):
        index = places[row]
        store(totals, index, like(ZERO, combine(load(totals, index, ZERO), load(partials, row, ZERO))))
    for row in range(len(marks)):
        woken[places[row]] |= marks[row]


def pull(offsets: I32, sources: I32, weights: F64, values: Values, marks: U8, partials: MutValues) -> None:
    """Gather over the edges of each marked target. `weights` is empty if all are 1."""
    last = len(sources) - 1
    for row in range(len(offsets) - 1):
        if EVERY_STEP or marks[row]:
            total = like(ZERO, ZERO)
            for edge in range(np.uint32(offsets[row]), np.uint32(offsets[row + 1])):
                prefetch(values, WIDTH * sources[np.uint32(min(edge + _AHEAD, last))])
                term = gather(load(values, sources[edge], ZERO), weights[edge] if len(weights) else 1.0)
                total = like(ZERO, combine(total, like(ZERO, term)))
            store(partials, row, total)


def spread(offsets: I32, targets: I32, weights: F64, due: I32, values: MutValues, marks: MutU8) -> None:
    """Pass the values of the `due` vertices on as far as they go, the best first, as in Dijkstra's algorithm.

    A vertex sends once at most, so the step ends whatever `gather` does. A value that passes an edge unchanged is as
    good as any that waits, so it goes by a stack and not by the heap. Values that come in order wait in a line, so
    with equal weights this is a breadth-first search.
    """
    room = len(due) + len(targets)  # pages that are never touched cost nothing
    heap, keys = np.empty(room, np.int32), np.empty(WIDTH * room, values.dtype)
    stack, progress = np.empty(len(marks), np.int32), np.zeros(len(marks), np.uint8)
    line, line_keys, head, tail = np.empty(len(marks), np.int32), np.empty(WIDTH * len(marks), values.dtype), 0, 0
    queued, settled, size, last = 1, 2, 0, len(targets) - 1
    for vertex in due:  # most improve no neighbour, and finding that out in order is far cheaper than by the heap
        value = load(values, vertex, ZERO)
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            prefetch(values, WIDTH * targets[min(edge + _AHEAD, last)])
            offer = like(ZERO, gather(value, weights[edge] if len(weights) else 1.0))
            if _better(offer, load(values, targets[edge], ZERO)):
                size, progress[vertex] = _push(heap, keys, size, vertex, value), queued
                break
    waiting = size
    while waiting:
        if size > 4 * waiting:  # most entries are stale
            entries, size = size, 0
            for entry in range(entries):
                vertex, key = heap[entry], load(keys, entry, ZERO)
                if progress[vertex] == queued and not _better(load(values, vertex, ZERO), key):
                    size = _push(heap, keys, size, vertex, key)
        if head < tail and not (size and _better(load(keys, 0, ZERO), load(line_keys, head, ZERO))):
            stack[0], depth, head = line[head], 1, head + 1
            prefetch(offsets, line[min(head + 8, tail - 1)])
            prefetch(values, WIDTH * line[min(head + 8, tail - 1)])
            prefetch(targets, offsets[line[min(head + 4, tail - 1)]])
        else:
            stack[0], depth = heap[0], 1
            size = _pop(heap, keys, size)
            prefetch(targets, offsets[heap[0]])
            prefetch(values, WIDTH * heap[0])
        if progress[stack[0]] == settled:
            continue
        progress[stack[0]], waiting = settled, waiting - 1
        while depth:
            depth -= 1
            vertex = stack[depth]
            value = load(values, vertex, ZERO)
            for edge in range(offsets[vertex], offsets[vertex + 1]):
                target, offer = targets[edge], like(ZERO, gather(value, weights[edge] if len(weights) else 1.0))
                if not _better(offer, load(values, target, ZERO)):
                    continue
                store(values, target, offer)
                marks[target] = UNSENT if progress[target] == settled else SENT
                if progress[target] == settled or offsets[target] == offsets[target + 1]:
                    continue
                if offer == value:
                    waiting -= progress[target] == queued
                    stack[depth], depth, progress[target] = target, depth + 1, settled
                    continue
                waiting, progress[target] = waiting + (progress[target] != queued), queued
                if tail < len(line) and (head == tail or not _better(offer, load(line_keys, tail - 1, ZERO))):
                    store(line_keys, tail, offer)
                    line[tail], tail = target, tail + 1
                else:
                    size = _push(heap, keys, size, target, offer)


def _better(one: Any, other: Any) -> bool:
    return one != other and combine(one, other) == one


def _push(heap: Any, keys: Any, size: int, vertex: int, key: Any) -> int:
    place = size
    while place and _better(key, load(keys, (place - 1) >> 1, ZERO)):
        parent = (place - 1) >> 1
        heap[place] = heap[parent]
        store(keys, place, load(keys, parent, ZERO))
        place = parent
    heap[place] = vertex
    store(keys, place, key)
    return size + 1


def _pop(heap: Any, keys: Any, size: int) -> int:
    size, place = size - 1, 0
    key = load(keys, size, ZERO)
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _better(load(keys, child + 1, ZERO), load(keys, child, ZERO))
        if not _better(load(keys, child, ZERO), key):
            break
        heap[place] = heap[child]
        store(keys, place, load(keys, child, ZERO))
        place = child
    heap[place] = heap[size]
    store(keys, place, key)
    return size
