"""What the kernels that read text share."""

import functools
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutU8, Parameters, Returned, kernel, routine
from graphbuilder_engine.jit.words import STRIDE, before_stop, copy_stride

SLACK = STRIDE  # bytes that `copy_to` may write past what it keeps
CASED_CODES = 0x1F000  # no later code point has a case
NUL, TAB, NEWLINE, RETURN, SPACE = 0, 9, 10, 13, 32
BANG, QUOTE, HASH, PERCENT, AMPERSAND, APOSTROPHE, DASH, DOT, SLASH = b"!\"#%&'-./"
COLON, SEMICOLON, LESS, EQUALS, GREATER, OPEN, CLOSE, UNDERSCORE, OPEN_BRACE, BAR, CLOSE_BRACE = b":;<=>[]_{|}"
GAP = 0x7F  # in wikitext, it stands where a call or a tag was. No title may hold it.
OWN, ELSEWHERE, FILE, CATEGORY, LANGUAGE, SCHEME = range(1, 7)  # what the words before a title's colon can be
_PRIME, _MASK = 1_000_003, (1 << 63) - 1
_IN_NAME = np.array([code < 128 and chr(code).isalnum() for code in range(256)])


def scanner(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """A kernel that uses this file. Numba's cache watches only the kernel's own, so this one goes into its name."""
    function.__qualname__ += "_" + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    return kernel(function)


def literal(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def parts_of(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of a string array."""
    _, offsets, data = strings.buffers()
    starts = np.frombuffer(offsets, np.int32, len(strings) + 1, strings.offset * 4)
    return starts, np.frombuffer(data or b"", np.uint8)


def hash_of(name: str) -> int:
    return functools.reduce(lambda hashed, letter: (hashed * _PRIME + ord(letter)) & _MASK, name, 0)


def name_table(numbers: Mapping[str, int]) -> np.ndarray:
    """For `look_up`: the names' hashes in order, and then their numbers."""
    pairs = sorted((hash_of(name), number) for name, number in numbers.items())
    return np.array(pairs, np.int64).T.flatten()


@functools.cache
def lower_case() -> np.ndarray:
    return np.array([ord(chr(code).lower()[0]) for code in range(CASED_CODES)], np.int32)


@routine
def mix(hashed: int, code: int) -> int:
    """Unsigned, as LLVM takes it that signed numbers never overflow."""
    return np.int64(np.uint64(hashed) * np.uint64(_PRIME) + np.uint64(code)) & _MASK  # type: ignore[return-value]


@routine
def look_up(table: I64, hashed: int) -> int:
    """The number of the name with this hash, or 0."""
    count = len(table) // 2
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table[middle] < hashed else (low, middle)
    return table[count + low] if low < count and table[low] == hashed else 0


@routine
def read_name(data: U8, at: int, end: int, fold: bool) -> tuple[int, int]:
    """The hash of a run of ASCII letters and digits, and its end."""
    hashed = 0
    while at < end and _IN_NAME[data[at]]:
        hashed = mix(hashed, data[at] | (32 if fold else 0))
        at += 1
    return hashed, at


@routine
def has(data: U8, at: int, end: int, word: U8) -> bool:
    if at + len(word) > end:
        return False
    for index in range(len(word)):  # noqa: SIM110 - Numba has no generator expressions
        if data[at + index] != word[index]:
            return False
    return True


@routine
def find(data: U8, at: int, end: int, word: U8) -> int:
    """Where the word next starts, or `end`."""
    at = skip_to(data, at, end, (np.int64(word[0]),))
    while at < end and not has(data, at, end, word):
        at = skip_to(data, at + 1, end, (np.int64(word[0]),))
    return at


@routine
def read_code(data: U8, at: int) -> tuple[int, int]:
    """A code point of valid UTF-8, and its end."""
    first = np.int64(data[at])
    if first < 0x80:
        return first, at + 1  # type: ignore[return-value]
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    code = first & (0x7F >> size)
    for index in range(at + 1, at + size):
        code = code << 6 | data[index] & 0x3F
    return code, at + size  # type: ignore[return-value]


@routine
def write_code(out: MutU8, to: int, code: int) -> int:
    if code < 0x80:
        out[to] = code
        return to + 1
    size = 2 if code < 0x800 else 3 if code < 0x10000 else 4
    for index in range(size - 1, 0, -1):
        out[to + index] = 0x80 | code & 0x3F
        code >>= 6
    out[to] = (0xFF00 >> size | code) & 0xFF
    return to + size


@routine
def read_reference(data: U8, at: int, end: int, names: I64) -> tuple[int, int]:
    """The code point of the `&name;` or `&#number;` at `at`, and its end. The code is 0 if it is none."""
    if at + 2 < end and data[at + 1] == HASH:
        base = 16 if data[at + 2] | 32 == ord("x") else 10
        code, at = 0, at + (3 if base == 16 else 2)
        while at < end and _IN_NAME[data[at]] and code < 0x110000:
            digit = data[at] - 48 if data[at] < 58 else (data[at] | 32) - 87
            code, at = code * base + digit if digit < base else 0x110000, at + 1
        if code >= 0x110000 or 0xD800 <= code < 0xE000 or (code < SPACE and code not in (TAB, NEWLINE, RETURN)):
            code = 0
    else:
        hashed, at = read_name(data, at + 1, end, False)
        code = look_up(names, hashed)
    return code if at < end and data[at] == SEMICOLON else 0, at + 1


@routine
def skip_to(data: U8, at: int, end: int, stops: tuple[int, ...]) -> int:
    """Where the next of the bytes in `stops` is, or `end`."""
    while at < end and at + SLACK <= len(data):
        count = before_stop(data, at, stops)
        at += count
        if count < SLACK:
            return min(at, end)
    while at < end and np.int64(data[at]) not in stops:
        at += 1
    return min(at, end)


@routine
def copy_to(data: U8, at: int, end: int, out: MutU8, to: int, stops: tuple[int, ...]) -> tuple[int, int]:
    """As `skip_to`, copying the bytes on the way. Returns the new `at` and `to`."""
    while at < end and at + SLACK <= len(data):
        copy_stride(data, at, out, to)
        count = min(before_stop(data, at, stops), end - at)
        at, to = at + count, to + count
        if count < SLACK:
            return at, to
    while at < end and np.int64(data[at]) not in stops:
        out[to] = data[at]
        at, to = at + 1, to + 1
    return at, to


@routine
def copy(data: U8, at: int, end: int, out: MutU8, to: int) -> int:
    """Copy valid UTF-8, in which no byte is 255, and return the new `to`."""
    return copy_to(data, at, end, out, to, (255,))[1]


@routine
def is_space(code: int) -> bool:
    """In a title."""
    if code < 0xA0:
        return code in (SPACE, UNDERSCORE)
    return 0x2000 <= code <= 0x200A or code in (0xA0, 0x1680, 0x180E, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000)


@routine
def is_direction_mark(code: int) -> bool:
    return 0x200E <= code <= 0x200F or 0x202A <= code <= 0x202E


@routine
def read_prefix(data: U8, at: int, end: int, prefixes: I64, lower: I32) -> tuple[int, int]:
    """What `prefixes` says of the words before a title's first colon, or 0; and where the rest starts."""
    colon = skip_to(data, at, end, (COLON,))
    if colon == end:
        return 0, at
    hashed, gap = 0, False
    while at < colon:
        code, at = read_code(data, at)
        if is_space(code):
            gap = hashed != 0
        elif not is_direction_mark(code):
            hashed, gap = mix(mix(hashed, SPACE) if gap else hashed, lower[code] if code < len(lower) else code), False
    return look_up(prefixes, hashed), colon + 1
