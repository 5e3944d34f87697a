"""Fingerprints of keys, and the hash tables that work on them."""

import hashlib

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, U8, U64, MutI32, MutI64, MutU64, Word, helper, kernel
from graphbuilder_engine.jit.words import folded_product, load_word, prefetch

_ODD = np.uint64(0x9E3779B97F4A7C15)
_POSITIVE = 2**31 - 1
_WIDENED_ROWS = 1 << 16
_AHEAD = 48  # rows between a prefetch and its use


def secret(*parts: object) -> np.ndarray:
    """Four 64-bit words that follow from `parts`."""
    return np.frombuffer(hashlib.blake2b(repr(parts).encode(), digest_size=32).digest(), "<u8")


def hash_keys(keys: pa.Array, salt: int) -> tuple[np.ndarray, np.ndarray]:
    """Two independent 64-bit hashes of each string: its fingerprint, and a check that exposes collisions."""
    first, second = np.empty(len(keys), np.uint64), np.empty(len(keys), np.uint64)
    if len(keys):
        _, offsets, data = keys.buffers()
        starts = np.frombuffer(offsets, np.int32, len(keys) + 1, keys.offset * 4)
        _hash_strings(starts, np.frombuffer(data or b"", np.uint8), secret("key", salt), first, second)
    return first, second


def type_tags(type: str, salt: int) -> tuple[np.uint64, np.uint64]:
    """What a vertex type XORs into a key's two hashes.

    The fingerprint keeps its top half, so a key lies in the same shard whatever its type.
    """
    words = secret("type", type, salt)
    return words[0] >> np.uint64(32), words[1]


def fingerprints(keys: pa.Array, type: str, salt: int) -> tuple[np.ndarray, np.ndarray]:
    (first, second), (first_tag, second_tag) = hash_keys(keys, salt), type_tags(type, salt)
    first ^= first_tag
    second ^= second_tag
    return first, second


def hash_pairs(left: np.ndarray, right: np.ndarray, seed: object = 0) -> np.ndarray:
    hashes, words = np.empty(len(left), np.uint64), secret(seed)
    for start in range(0, len(left), _WIDENED_ROWS):
        rows = slice(start, start + _WIDENED_ROWS)
        _hash_pairs(
            left[rows].astype(np.uint64, copy=False), right[rows].astype(np.uint64, copy=False), words, hashes[rows]
        )
    return hashes


def group_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct pairs as they first appear. Returns each row's group, and each group's first row."""
    groups, firsts = np.empty(len(left), np.int32), np.empty(len(left), np.int32)
    count = _group_pairs(left, right, _empty_slots(len(left)), groups, firsts)
    return groups, firsts[:count]


class Index:
    """Finds distinct 64-bit keys."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys, self._slots = keys, _empty_slots(len(keys))
        _fill_index(keys, self._slots)

    def find(self, wanted: np.ndarray) -> np.ndarray:
        """The position of each wanted key, or -1."""
        positions = np.empty(len(wanted), np.int32)
        _find(self._keys, self._slots, wanted, positions)
        return positions


class Codebook:
    """Numbers distinct keys as they first appear. A key is known by its fingerprint and half of its check."""

    def __init__(self, most_bytes: int) -> None:
        self._most_words = 1 << max(most_bytes // 8, 1).bit_length() - 1
        self._words, self._count = np.zeros(1 << 8, np.uint64), 0
        self._prints = [np.zeros(0, np.uint64)]

    def is_full(self, more: int) -> bool:
        """Whether so many more keys might take it past its memory."""
        return self._count > 0 and not self._has_room(self._most_words, more)

    def encode(self, prints: np.ndarray, checks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's code, and the rows whose key is new."""
        if not self._has_room(len(self._words), len(prints)):
            self._grow(len(prints))
        codes, new = np.empty(len(prints), np.int32), np.empty(len(prints), np.int64)
        new = new[: _encode(self._words, prints, checks, self._count, codes, new)]
        self._count += len(new)
        self._prints.append(prints[new])
        return codes, new

    def close(self) -> np.ndarray:
        """The fingerprint of each code."""
        del self._words
        return np.concatenate(self._prints)

    def _has_room(self, words: int, more: int) -> bool:
        return (self._count + more) * 8 <= words * 3

    def _grow(self, more: int) -> None:
        old, size = self._words, max(2 * len(self._words), min(4 * len(self._words), self._most_words))
        while not self._has_room(size, more):
            size *= 2
        self._words = np.zeros(size, np.uint64)
        _move(old, self._words)


def _empty_slots(keys: int) -> np.ndarray:
    """A slot holds a row's number plus 1, and in its spare bits more of the hash, which saves fetching other keys."""
    return np.zeros(1 << (2 * keys + 1).bit_length(), np.int32)


@helper
def _spread(key: Word) -> int:
    return np.int64(folded_product(key, _ODD))  # type: ignore[return-value]


@helper
def _probe(slots: I32, hashed: int, slot: int) -> int:
    """The first slot from this one on that is free, or may hold the key."""
    mask = len(slots) - 1
    while slots[slot & mask] and (slots[slot & mask] ^ hashed) & ~mask & _POSITIVE:
        slot += 1
    return slot & mask


@kernel
def _hash_strings(offsets: I32, data: U8, words: U64, first: MutU64, second: MutU64) -> None:
    for row in range(len(first)):
        at, end = np.int64(offsets[row]), np.int64(offsets[row + 1])
        size = end - at
        one, two = folded_product(words[0] ^ np.uint64(size), _ODD), folded_product(words[1] ^ np.uint64(size), _ODD)
        while end - at > 16:
            left, right = load_word(data, at), load_word(data, at + 8)
            one, two = folded_product(left ^ words[2], right ^ one), folded_product(right ^ words[3], left ^ two)
            at += 16
        if size >= 8:
            left, right = load_word(data, min(at, end - 8)), load_word(data, end - 8)
        else:
            left = right = np.uint64(0)
            for byte in range(at, end):
                left = left << np.uint64(8) | np.uint64(data[byte])
        first[row] = folded_product(folded_product(left ^ words[2], right ^ one) ^ words[1], _ODD)
        second[row] = folded_product(folded_product(right ^ words[3], left ^ two) ^ words[0], _ODD)


@kernel
def _hash_pairs(left: U64, right: U64, words: U64, hashes: MutU64) -> None:
    for row in range(len(left)):
        hashes[row] = folded_product(folded_product(left[row] ^ words[0], right[row] ^ words[1]) ^ words[2], _ODD)


@kernel
def _group_pairs(left: U64, right: U64, slots: MutI32, groups: MutI32, firsts: MutI32) -> int:
    mask, count = len(slots) - 1, 0
    for row in range(len(left)):
        ahead = min(row + _AHEAD, len(left) - 1)
        prefetch(slots, _spread(left[ahead] + right[ahead] * _ODD) & mask)
        hashed = _spread(left[row] + right[row] * _ODD)
        slot = _probe(slots, hashed, hashed & mask)
        other = (slots[slot] & mask) - 1
        while other >= 0 and (left[other] != left[row] or right[other] != right[row]):
            slot = _probe(slots, hashed, slot + 1)
            other = (slots[slot] & mask) - 1
        if other >= 0:
            groups[row] = groups[other]
        else:
            slots[slot], groups[row], firsts[count] = hashed & ~mask & _POSITIVE | row + 1, count, row
            count += 1
    return count


@kernel
def _fill_index(keys: U64, slots: MutI32) -> None:
    mask = len(slots) - 1
    for row in range(len(keys)):
        prefetch(slots, _spread(keys[min(row + _AHEAD, len(keys) - 1)]) & mask)
        hashed = _spread(keys[row])
        slot = hashed & mask
        while slots[slot]:
            slot = (slot + 1) & mask
        slots[slot] = hashed & ~mask & _POSITIVE | row + 1


@kernel
def _find(keys: U64, slots: I32, wanted: U64, positions: MutI32) -> None:
    """The likely rows first, and then a check of each: in either loop, many fetches are under way at once."""
    mask, last = len(slots) - 1, len(wanted) - 1
    for row in range(len(wanted)):
        prefetch(slots, _spread(wanted[min(row + _AHEAD, last)]) & mask)
        hashed = _spread(wanted[row])
        positions[row] = (slots[_probe(slots, hashed, hashed & mask)] & mask) - 1
    for row in range(len(wanted)):
        prefetch(keys, positions[min(row + _AHEAD, last)])
        if positions[row] >= 0 and keys[positions[row]] != wanted[row]:
            slot = _spread(wanted[row]) & mask
            while slots[slot] and keys[(slots[slot] & mask) - 1] != wanted[row]:
                slot = (slot + 1) & mask
            positions[row] = (slots[slot] & mask) - 1


@kernel
def _encode(words: MutU64, prints: U64, checks: U64, known: int, codes: MutI32, new: MutI64) -> int:
    """A slot is two words: the fingerprint; and the check's top half above the code plus 1, so zero marks it free."""
    mask, count, last, low = len(words) - 2, 0, len(prints) - 1, np.uint64(0xFFFFFFFF)
    for row in range(len(prints)):
        prefetch(words, np.int64(prints[min(row + _AHEAD, last)]) & mask)
        slot = np.int64(prints[row]) & mask
        while words[slot + 1] and (words[slot] != prints[row] or words[slot + 1] ^ checks[row] > low):
            slot = (slot + 2) & mask
        if not words[slot + 1]:
            new[count] = row
            count += 1
            words[slot], words[slot + 1] = prints[row], checks[row] & ~low | np.uint64(known + count)
        codes[row] = np.int64(words[slot + 1] & low) - 1
    return count


@kernel
def _move(old: U64, words: MutU64) -> None:
    mask = len(words) - 2
    for at in range(0, len(old), 2):
        if old[at + 1]:
            slot = np.int64(old[at]) & mask
            while words[slot + 1]:
                slot = (slot + 2) & mask
            words[slot], words[slot + 1] = old[at], old[at + 1]
