"""The scans of JSON text that come before its values are picked."""

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, U8, MutI32, MutU8, kernel
from graphbuilder_ops.sources.numerals import string_buffers
from graphbuilder_ops.sources.tables.json_values import MAX_NESTING

_QUOTE, _ESCAPE, _OPENS, _CLOSES, _COMMA, _SPACE = b'"\\{}, '
_FOLD = 0x20  # a square bracket is a brace but for this bit


def first_too_deep(lines: pa.Array) -> int:
    return _first_too_deep(*string_buffers(lines))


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
