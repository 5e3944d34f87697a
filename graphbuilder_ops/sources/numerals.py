"""Whole numbers that are spelt with a point or an exponent, such as 1.0 and 1e+05. 007 is not one of them."""

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, U8, MutI32, MutU8, kernel, routine

_MOST_DIGITS = 38
_NO_SEPARATOR = -1
_NUMERAL, _SPACED = 1, 2
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _SMALL_E = b"-+.09e"


def as_integers(text: pa.Array) -> pa.Array:
    """The texts, with each such number spelt as an integer."""
    if not (count := int(np.count_nonzero(_marks(text, _NO_SEPARATOR) & _NUMERAL))):
        return text
    offsets, data = string_buffers(text)
    ends = np.zeros(len(text) + 1, np.int32)
    written = np.empty(int(offsets[-1] - offsets[0]) + count * (_MOST_DIGITS + 1), np.uint8)
    _respell(offsets, data, ends, written)
    valid = text.is_valid().buffers()[1] if text.null_count else None
    return pa.StringArray.from_buffers(len(text), pa.py_buffer(ends), pa.py_buffer(written[: ends[-1]].copy()), valid)


def may_be_misspelt(keys: pa.Array, separator: str | None) -> np.ndarray:
    """Which keys have a part that is such a number, or that starts or ends with what may be white space."""
    return _marks(keys, ord(separator) if separator else _NO_SEPARATOR) > 0


def string_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = text.buffers()
    return np.frombuffer(offsets, np.int32, len(text) + 1, text.offset * 4), np.frombuffer(data or b"", np.uint8)


def _marks(text: pa.Array, separator: int) -> np.ndarray:
    marks = np.zeros(len(text), np.uint8)
    if len(text):
        _mark(*string_buffers(text), separator, np.empty(_MOST_DIGITS + 1, np.uint8), marks)
    return marks


@routine
def _after_digits(data: U8, at: int, end: int) -> int:
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at


@routine
def _write_integer(data: U8, start: int, end: int, written: MutU8, to: int) -> int:
    """Write the integer that the bytes spell, and give its end. -1 if they are not such a number."""
    first = start + (start < end and data[start] == _MINUS)
    point = _after_digits(data, first, end)
    if point in (first, end) or (data[first] == _ZERO and point > first + 1):
        return -1
    last = _after_digits(data, point + 1, end) if data[point] == _POINT else point
    digits = point - first
    if last == point + 1:
        return -1
    if last < end:
        at = last + 1 + (last + 1 < end and data[last + 1] in (_PLUS, _MINUS))
        if data[last] | 0x20 != _SMALL_E or not 0 < end - at <= 3 or _after_digits(data, at, end) < end:
            return -1
        exponent = 0
        for byte in range(at, end):
            exponent = exponent * 10 + data[byte] - _ZERO
        digits += -exponent if data[last + 1] == _MINUS else exponent
    if digits > _MOST_DIGITS:
        return -1
    for at in range(first, last):
        if at != point and at - first - (at > point) >= digits and data[at] != _ZERO:
            return -1
    written[to] = _MINUS
    begin = stop = to + first - start
    for place in range(digits):
        at = first + place + (first + place >= point)
        written[stop] = data[at] if at < last else _ZERO
        stop += stop > begin or written[stop] != _ZERO
    if stop == begin:
        written[to] = _ZERO
        return to + 1
    return stop


@kernel
def _mark(offsets: I32, data: U8, separator: int, spare: MutU8, marks: MutU8) -> None:
    for row in range(len(marks)):
        start, last = np.int64(offsets[row]), np.int64(offsets[row + 1])
        while start < last:
            end = last if separator == _NO_SEPARATOR else start
            while end < last and data[end] != separator:
                end += 1
            if end > start and not (0x20 < data[start] < 0x80 and 0x20 < data[end - 1] < 0x80):
                marks[row] |= _SPACED
            if _write_integer(data, start, end, spare, 0) >= 0:
                marks[row] |= _NUMERAL
            start = end + 1


@kernel
def _respell(offsets: I32, data: U8, ends: MutI32, written: MutU8) -> None:
    for row in range(len(ends) - 1):
        start, end, to = np.int64(offsets[row]), np.int64(offsets[row + 1]), np.int64(ends[row])
        stop = _write_integer(data, start, end, written, to)
        if stop < 0:
            stop = to + end - start
            for byte in range(end - start):
                written[to + byte] = data[start + byte]
        ends[row + 1] = stop
