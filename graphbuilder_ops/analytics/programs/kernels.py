"""The kernels that are the same for every program."""

import numpy as np

from graphbuilder_engine.jit.kernel import F64, I32, U8, MutF64, MutI32, MutU8, MutU64, helper, kernel
from graphbuilder_engine.jit.words import prefetch


def renumber(vertices: int, *ends: np.ndarray) -> np.ndarray:
    """Replace each id by its place among the distinct ids, and give those. A bitmap does it without a sort."""
    words = np.zeros(vertices // 64 + 1, np.uint64)
    for ids in ends:
        _visit(ids, words, np.empty(0, np.int32), np.empty(0, np.int32))
    counts = np.bitwise_count(words)
    before, distinct = np.cumsum(counts, dtype=np.int32) - counts, np.empty(int(counts.sum()), np.int32)
    for ids in ends:
        _visit(ids, words, before, distinct)
    return distinct


@helper
def _ones(word: np.uint64) -> np.uint64:
    """LLVM knows this as one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


@kernel
def _visit(ids: MutI32, words: MutU64, before: I32, distinct: MutI32) -> None:
    """Without `before`, set the ids' bits. With it, replace the ids."""
    for edge in range(len(ids)):
        word, bit = np.uint32(ids[edge] >> 6), np.uint64(1) << np.uint64(ids[edge] & 63)
        if len(before):
            ids[edge] = before[word] + np.int64(_ones(words[word] & (bit - np.uint64(1))))
        else:
            words[word] |= bit
    place = 0
    for index in range(len(before)):
        left = words[index]
        while left:
            distinct[place] = 64 * index + np.int64(_ones(~left & (left - np.uint64(1))))
            left, place = left & (left - np.uint64(1)), place + 1


@kernel
def group(ends: I32, others: I32, weights: F64, offsets: MutI32, grouped: MutI32, moved: MutF64) -> None:
    """A counting sort by `ends`. `offsets` is zeros, and one longer than it ends up."""
    last = len(ends) - 1
    for edge in range(len(ends)):
        prefetch(offsets, ends[min(edge + 32, last)])
        offsets[ends[edge] + 2] += 1
    for row in range(2, len(offsets)):
        offsets[row] += offsets[row - 1]
    for edge in range(len(ends)):
        prefetch(offsets, ends[min(edge + 32, last)])
        prefetch(grouped, offsets[ends[min(edge + 16, last)] + 1])
        place = offsets[ends[edge] + 1]
        offsets[ends[edge] + 1], grouped[place] = place + 1, others[edge]
        if len(weights):
            moved[place] = weights[edge]


@kernel
def wake(offsets: I32, targets: I32, active: U8, marks: MutU8) -> None:
    """Mark the targets of the active sources."""
    for source in range(len(active)):
        if active[source]:
            for edge in range(offsets[source], offsets[source + 1]):
                marks[targets[edge]] = 1
