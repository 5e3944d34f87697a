"""The scans of JSON text that come before DuckDB parses it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.jit.kernel import I32, U8, MutI32, MutU8, kernel
from graphbuilder_ops.sources.tables.text import strings
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.sql import query

MAX_NESTING = 500
_QUOTE, _ESCAPE, _OPENS, _CLOSES, _COMMA, _SPACE, _DOT, _MINUS, _PLUS, _ZERO, _NINE, _E = b'"\\{}, .-+09e'
_FOLD = 0x20  # a square bracket is a brace, and E is e, but for this bit
_EXACT_DIGITS, _MOST_ZEROS = 15, 38
_MARK = "\ufdd0\ufdef"  # two noncharacters, which Unicode keeps for a program's own use
_MARK_BYTES = np.frombuffer(_MARK.encode(), np.uint8)


def _buffers(lines: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    _, offsets, data = lines.buffers()
    return np.frombuffer(offsets, np.int32, len(lines) + 1, 4 * lines.offset), np.frombuffer(data or b"", np.uint8)


def first_too_deep(lines: pa.Array) -> int:
    return _first_too_deep(*_buffers(lines))


def exact_texts(call: str, texts: pa.Array) -> pa.Array:
    """The list of texts that a JSON function of DuckDB gives for each `text`, or null where that is no JSON.

    DuckDB reads a number with a fraction as a double. So whole ones go in as integers, and long ones as marked strings.
    """
    sql, (offsets, data) = f"SELECT TRY({call}) FROM rows", _buffers(texts)
    moved = np.empty(len(offsets), np.int32)
    if not (count := _rewrite_numbers(offsets, data, _MARK_BYTES, moved, np.empty(0, np.uint8))):
        return whole(query(sql, pa.table({"text": texts}))[0])
    rewritten = np.empty(offsets[-1] - offsets[0] + count * _MOST_ZEROS, np.uint8)
    _rewrite_numbers(offsets, data, _MARK_BYTES, moved, rewritten)
    lists = whole(query(sql, pa.table({"text": strings(moved, rewritten, values(texts.is_valid()))}))[0])
    items = lists.flatten()
    for mark in (f'"{_MARK}', f'{_MARK}"', _MARK):
        items = pc.replace_substring(items, mark, "")
    ends = np.cumsum(values(pc.list_value_length(lists).fill_null(0)))
    return pa.ListArray.from_arrays(np.append(0, ends).astype(np.int32), items, mask=lists.is_null())


def cut_records(data: np.ndarray, in_array: bool) -> tuple[np.ndarray, bool]:
    """Where each whole record ends, and whether the array closed. Commas between records become spaces."""
    ends = np.empty(len(data) + 1, np.int32)
    count, closed = _cut_records(data, in_array, ends)
    return ends[:count], closed


@kernel
def _cut_records(data: MutU8, in_array: bool, ends: MutI32) -> tuple[int, bool]:
    at, depth, count, in_string = 0, 0, 0, False
    while at < len(data):
        byte = data[at]
        at += 1 + (byte == _ESCAPE)
        in_string ^= byte == _QUOTE
        if in_string:
            continue
        closes = byte | _FOLD == _CLOSES
        if in_array and not depth and (closes or byte == _COMMA):
            data[at - 1], ends[count] = _SPACE, at
            count += 1
            if closes:
                return count, True
            continue
        depth += int(byte | _FOLD == _OPENS) - int(closes)
        if closes and not depth and not in_array:
            ends[count] = at
            count += 1
    return count, False


@kernel
def _first_too_deep(offsets: I32, data: U8) -> int:
    for row in range(len(offsets) - 1):
        at, depth, in_string = offsets[row], 0, False
        while offsets[row + 1] - at + depth > MAX_NESTING:  # which a short line cannot reach
            byte = data[at]
            in_string ^= byte == _QUOTE
            depth += 0 if in_string else int(byte | _FOLD == _OPENS) - int(byte | _FOLD == _CLOSES)
            at += 1 + (byte == _ESCAPE)
            if depth > MAX_NESTING:
                return row
    return -1


@kernel
def _rewrite_numbers(offsets: I32, data: U8, mark: U8, moved: MutI32, text: MutU8) -> int:
    """Counts the numbers to rewrite, and writes the rows too unless `text` is empty."""
    count, size = 0, 0
    for row in range(len(offsets) - 1):
        at, end, copied, in_string = np.int64(offsets[row]), np.int64(offsets[row + 1]), np.int64(offsets[row]), False
        moved[row] = size
        while at < end:
            byte = data[at]
            if in_string or not _ZERO <= byte <= _NINE:
                in_string ^= byte == _QUOTE
                at += 1 + (byte == _ESCAPE)
                continue
            first = at
            while at < end and _ZERO <= data[at] <= _NINE:
                at += 1
            point = last = at  # `last` ends the digits that matter
            if at + 1 < end and data[at] == _DOT and _ZERO <= data[at + 1] <= _NINE:
                at += 1
                while at < end and _ZERO <= data[at] <= _NINE:
                    at += 1
                    last = at if data[at - 1] != _ZERO else last
            exponent = 0
            if at + 1 < end and data[at] | _FOLD == _E:
                sign = -1 if data[at + 1] == _MINUS else 1
                digit = at + 1 + (data[at + 1] == _MINUS or data[at + 1] == _PLUS)
                while digit < end and _ZERO <= data[digit] <= _NINE:
                    exponent = min(10 * exponent + data[digit] - _ZERO, 9999)
                    at = digit = digit + 1
                exponent *= sign
            zeros = exponent - max(last - point - 1, 0)
            is_whole = 0 <= zeros <= _MOST_ZEROS
            if at == point or not (is_whole or last - first - (last > point) > _EXACT_DIGITS):
                continue
            count += 1
            if not len(text):
                continue
            first -= not is_whole and first > copied and data[first - 1] == _MINUS
            for index in range(copied, first):
                text[size], size = data[index], size + 1
            copied, start = at, size
            if is_whole:
                for index in range(first, last + zeros):
                    byte = data[index] if index < last else _ZERO
                    if byte != _DOT and (byte != _ZERO or size > start or index == last + zeros - 1):
                        text[size], size = byte, size + 1
                continue
            text[size], size = _QUOTE, size + 1
            for index in range(first - len(mark), at + len(mark)):
                inside = first <= index < at
                text[size] = data[index] if inside else mark[index - at if index >= at else index - first + len(mark)]
                size += 1
            text[size], size = _QUOTE, size + 1
        for index in range(copied, end if len(text) else 0):
            text[size], size = data[index], size + 1
    moved[len(offsets) - 1] = size
    return count
