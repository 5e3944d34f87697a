"""Walks of two to four steps from one vertex at a time. The vertices that they reach get a slot each."""

import numpy as np

from graphbuilder_engine.jit.kernel import F32, I32, I64, U8, MutF32, MutI32, MutI64, kernel, routine
from graphbuilder_engine.jit.words import prefetch

REACH = 512  # a walk through a hub goes on to only this many of its neighbours
EVIDENCE = 8
COMMON, RESOURCES, ADAMIC_ADAR, SUPPORTED, OF_SIMILAR, OF_CLOSEST, LIKE_NEIGHBOURS, LIKE_SIMILAR = range(EVIDENCE)


@routine
def _slot(vertex: int, slots: MutI32, met: MutI32, sums: MutF32) -> np.uint64:
    """Where the vertex's sums start. met[0] counts the vertices that follow it."""
    slot = slots[np.uint32(vertex)]
    if not slot:
        met[0] += 1
        slot = slots[np.uint32(vertex)] = met[0]
        met[np.uint32(slot)] = vertex
    return np.uint64(slot) * np.uint64(EVIDENCE)


@routine
def _forget(slots: MutI32, met: MutI32, sums: MutF32) -> None:
    for slot in range(1, met[0] + 1):
        slots[np.uint32(met[slot])] = 0
    for at in range((met[0] + 1) * EVIDENCE):
        sums[at] = 0
    met[0] = 0


@routine
def _best(scores: MutF32, count: int, heap: MutI32) -> int:
    """Put the slots with the highest scores into the heap, and give their number. A negative score never enters."""
    size = 0
    for slot in range(1, count + 1):
        score = scores[slot]
        if score < 0 or (size == len(heap) and score <= scores[heap[0]]):
            continue
        if size < len(heap):
            place, size = size, size + 1
            while place and scores[heap[(place - 1) >> 1]] > score:
                heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
        else:
            place = 0
            while 2 * place + 1 < size:
                child = 2 * place + 1
                child += child + 1 < size and scores[heap[child + 1]] < scores[heap[child]]
                if scores[heap[child]] >= score:
                    break
                heap[place], place = heap[child], child
        heap[place] = slot
    return size


@routine
def _mix(sums: MutF32, mix: F32, count: int, scales: MutF32, scores: MutF32) -> None:
    """Score the slots whose score is 0 so far."""
    for kind in range(EVIDENCE):
        scales[kind] = 1e-30
    for slot in range(1, count + 1):
        if scores[slot] == 0:
            for kind in range(EVIDENCE):
                scales[kind] += sums[np.uint64(slot * EVIDENCE + kind)]
    for kind in range(EVIDENCE):
        scales[kind] = mix[kind] / scales[kind]
    for slot in range(1, count + 1):
        if scores[slot] == 0:
            total = np.float32(0)
            for kind in range(EVIDENCE):
                total += scales[kind] * sums[np.uint64(slot * EVIDENCE + kind)]
            scores[slot] = total


@kernel
def most_similar(
    vertices: I32, offsets: I64, others: I32, degrees: F32, slots: MutI32, met: MutI32, sums: MutF32, scores: MutF32,
    heap: MutI32, ends: MutI64, similar: MutI32, similarities: MutF32,
) -> int:  # fmt: skip
    """For each vertex, those whose neighbours are most like its own, by a cosine in which hubs count less."""
    count = 0
    for row in range(len(vertices)):
        vertex = vertices[row]
        for middle in others[offsets[vertex] : offsets[vertex + 1]]:
            share = np.float32(1) / np.sqrt(degrees[middle])
            for end in others[offsets[middle] : min(offsets[middle + 1], offsets[middle] + REACH)]:
                sums[_slot(end, slots, met, sums)] += share
        for slot in range(1, met[0] + 1):
            prefetch(degrees, met[min(slot + 16, met[0])])
            scores[slot] = sums[slot * EVIDENCE] / np.sqrt(degrees[met[slot]] * degrees[vertex])
        scores[slots[vertex]] = -1
        for slot in heap[: _best(scores, met[0], heap)]:
            similar[count], similarities[count], count = met[slot], scores[slot], count + 1
        ends[row] = count
        _forget(slots, met, sums)
    return count


@kernel
def candidates(
    vertices: I32, offsets: I64, others: I32, like_offsets: I64, like: I32, likeness: F32, degrees: F32, hubs: I32,
    types: I32, allowed: U8, type_count: int, mix: F32, slots: MutI32, met: MutI32, sums: MutF32, scores: MutF32,
    heap: MutI32, found: MutI32, evidence: MutF32,
) -> None:  # fmt: skip
    """For each vertex, a row of `found` with the best new neighbours, and the EVIDENCE for each.

    The best have the highest `mix` of evidence, each kind as a share of its sum. `allowed` says which types may meet.
    """
    index, scales = np.uint64, np.empty(EVIDENCE, np.float32)
    for row in range(len(vertices)):
        vertex = vertices[row]
        near = others[offsets[vertex] : offsets[vertex + 1]]
        _slot(vertex, slots, met, sums)
        for middle in near:
            _slot(middle, slots, met, sums)
        known = met[0]
        for middle in near:
            onward, shared = others[offsets[middle] : min(offsets[middle + 1], offsets[middle] + REACH)], 0
            for end in onward:
                shared += 1 < slots[np.uint32(end)] <= known
            resource, rarity = np.float32(1) / degrees[middle], np.float32(1 / np.log(max(degrees[middle], 2)))
            support = np.float32(shared) * resource
            for end in onward:
                at = _slot(end, slots, met, sums)
                sums[at + index(COMMON)] += np.float32(1)
                sums[at + index(RESOURCES)] += resource
                sums[at + index(ADAMIC_ADAR)] += rarity
                sums[at + index(SUPPORTED)] += support
            for entry in range(like_offsets[middle], like_offsets[middle + 1]):
                sums[_slot(like[entry], slots, met, sums) + index(LIKE_NEIGHBOURS)] += likeness[entry]
        for entry in range(like_offsets[vertex], like_offsets[vertex + 1]):
            peer, weight = like[entry], likeness[entry]
            spread, sharp = weight / np.sqrt(degrees[peer]), weight * weight * weight
            for end in others[offsets[peer] : min(offsets[peer + 1], offsets[peer] + REACH)]:
                at = _slot(end, slots, met, sums)
                sums[at + index(OF_SIMILAR)] += spread
                sums[at + index(OF_CLOSEST)] += sharp
            for far in range(like_offsets[peer], like_offsets[peer + 1]):
                slot = slots[np.uint32(like[far])]
                if slot > 0:  # four steps reach too many for each to be a candidate
                    sums[index(slot * EVIDENCE + LIKE_SIMILAR)] += weight * likeness[far]
        for hub in hubs[: len(hubs) * (len(near) > 0)]:
            _slot(hub, slots, met, sums)
        for met_at in range(1, met[0] + 1):
            fits = type_count == 1 or allowed[types[vertex] * type_count + types[met[met_at]]] > 0
            scores[met_at] = 0 if fits and met_at > known else -1
        _mix(sums, mix, met[0], scales, scores)
        for place in range(_best(scores, met[0], heap)):
            found[row * len(heap) + place] = met[heap[place]]
            for kind in range(EVIDENCE):
                evidence[(row * len(heap) + place) * EVIDENCE + kind] = sums[heap[place] * EVIDENCE + kind]
        _forget(slots, met, sums)
