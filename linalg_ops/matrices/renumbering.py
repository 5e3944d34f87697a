"""Numbering the rows that a block uses, from 0 and in order."""

import numpy as np

from graphbuilder_engine.jit.kernel import I32, MutI32, MutU64, helper, kernel

_ROWS_PER_ID = 64  # up to here a bitmap of all rows is about as large as the ids


def renumber(length: int, *ends: np.ndarray) -> np.ndarray:
    """Replace each id, which is below `length`, by its place among the distinct ids, and give those."""
    if length > _ROWS_PER_ID * sum(map(len, ends)) or any(ids.dtype != np.int32 for ids in ends):
        distinct, places = np.unique(np.concatenate(ends), return_inverse=True)
        for ids in ends:
            ids[:], places = places[: len(ids)], places[len(ids) :]
        return distinct
    words = np.zeros(length // 64 + 1, np.uint64)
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
