"""Cutting text into tokens, and counting them.

A token is a run of letters, marks and digits, which an apostrophe may join. Chinese and Japanese are written without
spaces, so each ideograph and each hiragana is a token by itself, as in Unicode's default word boundaries.
"""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.jit.kernel import I32, U8, MutI32, MutI64, MutU8, kernel, routine
from graphbuilder_ops.sources.documents.scanning import APOSTROPHE, SLACK, mix, parts_of, read_code, scanner
from graphbuilder_ops.sources.tables.text import strings
from graphbuilder_ops.tables.arrays import values

_BREAKS, _IN_WORD, _ALONE, _JOINS, _IGNORED = range(5)
_CODES = 0x32400  # past the last ideograph
_APOSTROPHES = [0x27, 0x2019]
_INVISIBLE = [0xAD, 0x200D, 0x200E, 0x200F, 0x2060, 0xFEFF, *range(0xFE00, 0xFE10)]
_NON_JOINER = 0x200C  # part of Persian spelling
_SMALL = np.array([ord(chr(code).lower()) if chr(code).isalnum() else 0 for code in range(128)] + [0] * 128, np.uint8)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FIRST_SLOTS = 1 << 17


class Tokens(NamedTuple):
    distinct: pa.Array
    """Only their ASCII letters are lower-cased."""
    numbers: np.ndarray
    """Each token's place in `distinct`."""
    ends: np.ndarray
    """Where each text's tokens end."""


def tokenize(texts: pa.Array) -> Tokens:
    starts, data = parts_of(texts)
    size = int(starts[-1] - starts[0])
    most = size // 2 + len(texts) + 2
    out, offsets, numbers = np.empty(size + SLACK, np.uint8), np.empty(most, np.int32), np.empty(most, np.int32)
    ends, slots, count = np.empty(len(texts), np.int32), _FIRST_SLOTS, -1
    while count < 0:
        slots = max(slots * 2, 1 << (size // 64).bit_length())
        count = _tokenize(starts, data, _classes(), np.zeros(2 * slots, np.int64), out, offsets, numbers, ends)
    return Tokens(strings(offsets[: count + 1], out), numbers[: ends[-1] if len(ends) else 0], ends)


def count_words(tokens: Tokens, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(text, word, count) for each word of each text. `words` has each distinct token's word, or -1 for none."""
    texts, found, counts = (np.empty(len(tokens.numbers) + 1, np.int32) for _ in range(3))
    size = _count(tokens.numbers, tokens.ends, words, np.full(len(words), -1, np.int32), texts, found, counts)
    return texts[:size], found[:size], counts[:size]


@functools.cache
def _classes() -> np.ndarray:
    codes = np.arange(_CODES, dtype="<u4")
    codes[0xD800:0xE000] = 0
    data = np.frombuffer(codes.tobytes().decode("utf-32-le").encode(), np.uint8)
    characters = strings(np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data)).astype(np.int32), data)
    classes = values(pc.match_substring_regex(characters, r"[\pL\pM\p{Nd}\p{Nl}]")).astype(np.uint8)
    classes[values(pc.match_substring_regex(characters, r"[\p{Han}\p{Hiragana}]")) & (classes == _IN_WORD)] = _ALONE
    classes[[*_APOSTROPHES, _NON_JOINER]], classes[_INVISIBLE] = _JOINS, _IGNORED
    return classes


@routine
def _class_at(data: U8, at: int, classes: U8) -> tuple[int, int]:
    code, after = read_code(data, at)
    return classes[code] if code < len(classes) else _BREAKS, after


@routine
def _write_rest(data: U8, at: int, end: int, classes: U8, out: MutU8, start: int, to: int) -> tuple[int, int, bool]:
    """Take the character at `at`, which is no ASCII letter or digit. Returns `at`, `to` and whether the token ends."""
    kind, after = _class_at(data, at, classes)
    if kind == _ALONE and to > start:
        return at, to, True
    joins = kind == _JOINS and to > start and after < end and _class_at(data, after, classes)[0] == _IN_WORD
    if joins and read_code(data, at)[0] != _NON_JOINER:
        out[to] = APOSTROPHE
        return after, to + 1, False
    if joins or kind in (_IN_WORD, _ALONE):
        for index in range(at, after):
            out[to + index - at] = data[index]
        return after, to + after - at, kind == _ALONE
    return after, to, kind != _IGNORED


@routine
def _same(out: MutU8, one: int, other: int, size: int) -> bool:
    differs = 0
    for index in range(size):
        differs |= out[one + index] ^ out[other + index]
    return not differs


@scanner
def _tokenize(
    starts: I32, data: U8, classes: U8, slots: MutI64, out: MutU8, offsets: MutI32, numbers: MutI32, ends: MutI32
) -> int:
    """Returns the count of distinct tokens, or -1 if `slots` is too small.

    A slot is two words: a token's last 8 bytes, and its size and number. So most are compared without their text.
    """
    mask, count, tokens = len(slots) - 2, 0, 0
    start = offsets[0] = 0
    for text in range(len(ends)):
        at, end = np.int64(starts[text]), np.int64(starts[text + 1])
        while at < end:
            to, tail, ended = start, 0, False
            while at < end and not ended:
                letter = _SMALL[data[np.uint64(at)]]
                if letter:
                    out[np.uint64(to)], tail = letter, tail << 8 | letter
                    at, to = at + 1, to + 1
                elif data[np.uint64(at)] < 128 and data[np.uint64(at)] != APOSTROPHE:
                    at, ended = at + 1, to > start
                else:
                    before = to
                    at, to, ended = _write_rest(data, at, end, classes, out, start, to)
                    for index in range(before, to):
                        tail = tail << 8 | out[index]
            size, hashed = to - start, tail
            if not size:
                continue
            for index in range(start, to - 8):
                hashed = mix(hashed, out[index])
            slot = np.int64(np.uint64(hashed ^ hashed >> 29) * _ODD >> np.uint64(32)) & mask
            while slots[slot + 1]:
                number = slots[slot + 1] & 0xFFFFFFFF
                alike = slots[slot] == tail and slots[slot + 1] >> 32 == size
                if alike and (size <= 8 or _same(out, start, np.int64(offsets[number]), size - 8)):
                    break
                slot = (slot + 2) & mask
            else:
                if 4 * count >= len(slots):
                    return -1
                slots[slot], slots[slot + 1], number = tail, size << 32 | count, count
                offsets[count + 1], start, count = to, to, count + 1
            numbers[tokens], tokens = number, tokens + 1
        ends[text] = tokens
    return count


@kernel
def _count(numbers: I32, ends: I32, words: I32, latest: MutI32, texts: MutI32, found: MutI32, counts: MutI32) -> int:
    """`latest` has the last row that each word was given."""
    size = start = 0
    for text in range(len(ends)):
        first = size
        for token in range(start, ends[text]):
            word = words[np.uint32(numbers[token])]
            if word >= 0:
                texts[size], found[size], counts[size] = text, word, 0
                is_new = latest[word] < first
                row = size if is_new else latest[word]
                latest[word], counts[row], size = row, counts[row] + 1, size + is_new
        start = ends[text]
    return size
