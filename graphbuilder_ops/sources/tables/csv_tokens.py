"""Splitting CSV into fields, by RFC 4180.

This is a kernel and not pyarrow's reader because every row needs its line number, and because a quote that is never
closed must be an error: pyarrow takes the rest of the file as one value.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutI32, MutI64, MutU8, kernel
from graphbuilder_engine.jit.words import STRIDE, copy_stride
from graphbuilder_ops.sources.tables.base import BATCH_ROWS
from graphbuilder_ops.sources.tables.text import strings

_LF, _CR, _SPACE, _TAB, _BACKSLASH, _N = b"\n\r \t\\N"
_MOST_FIELDS = 1 << 21
BAD_QUOTE = -1


class Dialect(NamedTuple):
    delimiter: int
    """A space stands for any run of spaces."""
    quote: int
    padded: bool = False
    """Whether spaces follow each delimiter."""


@dataclass
class CsvRecords:
    data: np.ndarray
    quote: int
    starts: np.ndarray
    """starts[field, record] and ends[field, record] bound a field with its quotes."""
    ends: np.ndarray
    widths: np.ndarray
    """Each record's number of fields, or BAD_QUOTE."""
    lines: np.ndarray
    used: int
    next_line: int

    def column(self, index: int, records: np.ndarray) -> pa.Array:
        """An empty field and a bare \\N are null."""
        starts, ends = self.starts[index], self.ends[index]
        offsets, valid = np.empty(len(records) + 1, np.int32), np.empty(len(records), np.uint8)
        text = np.empty(_total_length(starts, ends, records) + STRIDE, np.uint8)
        _unquote(self.data, starts, ends, records, self.quote, offsets, text, valid)
        return strings(offsets, text, valid)

    def fields(self, record: int) -> list[str]:
        rows = np.array([record])
        columns = (self.column(index, rows) for index in range(min(self.widths[record], len(self.starts))))
        return [(column.view(pa.binary())[0].as_py() or b"").decode(errors="replace") for column in columns]

    def excerpt(self, record: int) -> str:
        start = self.starts[0, record]
        return self.data[start : start + 100].tobytes().splitlines()[0].decode(errors="replace")


def tokenize(
    data: np.ndarray, dialect: Dialect, width: int, line: int, final: bool, most: int = BATCH_ROWS
) -> CsvRecords:
    """Up to a batch of whole records, with their first `width` fields. Blank lines are not records."""
    most = max(1, min(most, _MOST_FIELDS // width, len(data)))
    starts, ends = np.empty((width, most), np.int32), np.empty((width, most), np.int32)
    widths, lines = np.empty(most, np.int32), np.empty(most, np.int64)
    count, used, line = _tokenize(data, final, *dialect, line, starts.ravel(), ends.ravel(), widths, lines)
    return CsvRecords(data, dialect.quote, starts, ends, widths[:count], lines[:count], used, line)


@kernel
def _tokenize(
    data: U8,
    final: bool,
    delimiter: int,
    quote: int,
    padded: bool,
    line: int,
    starts: MutI32,
    ends: MutI32,
    widths: MutI32,
    lines: MutI64,
) -> tuple[int, int, int]:
    size, most, count, used = len(data), len(widths), 0, 0
    stops = np.zeros(256, np.bool_)
    stops[delimiter] = stops[_LF] = stops[_CR] = True
    while used < size and count < most:
        at, fields, inner_lines, blank = used, 0, 0, False
        while True:
            if padded or delimiter == _SPACE:
                while at < size and data[at] == _SPACE:
                    at += 1
                if delimiter == _SPACE and fields and (at == size or stops[data[at]]):
                    break
            start = at
            if at < size and data[at] == quote:
                closed = False
                at += 1
                while at < size and not closed:
                    inner_lines += data[at] == _LF
                    if data[at] == quote:
                        closed = at + 1 == size or data[at + 1] != quote
                        at += not closed
                    at += 1
                if (at < size and not stops[data[at]]) or (final and not closed):
                    # Give up this line only, so that a stray quote cannot swallow the rows below it.
                    at, fields, inner_lines = used, BAD_QUOTE, 0
                    starts[count] = used
                    while at < size and data[at] != _LF and data[at] != _CR:
                        at += 1
                    break
            else:
                while at < size and not stops[data[np.uint64(at)]]:
                    at += 1
            slot = fields * most + count
            if slot < len(starts):
                starts[np.uint64(slot)], ends[np.uint64(slot)] = start, at
            fields += 1
            if at == size or data[np.uint64(at)] != delimiter:
                break
            at += 1
        if not final and at + 1 >= size:
            break
        if fields == 1:
            blank = True
            for index in range(used, at):
                blank &= data[index] == _SPACE or data[index] == _TAB
        widths[count], lines[count] = fields, line
        count += not blank
        line += 1 + inner_lines
        used = min(size, at + 1 + (at + 1 < size and data[at] == _CR and data[at + 1] == _LF))
    return count, used, line


@kernel
def _total_length(starts: I32, ends: I32, records: I64) -> int:
    total = 0
    for record in records:
        total += ends[record] - starts[record]
    return total


@kernel
def _unquote(
    data: U8, starts: I32, ends: I32, records: I64, quote: int, offsets: MutI32, text: MutU8, valid: MutU8
) -> None:
    size = np.int64(0)
    for row in range(len(records)):
        at, end = np.int64(starts[records[row]]), np.int64(ends[records[row]])
        offsets[row] = size
        valid[row] = end > at and not (end - at == 2 and data[at] == _BACKSLASH and data[at + 1] == _N)
        if not valid[row]:
            continue
        if data[at] == quote:
            at += 1
            while at < end - 1:
                text[size] = data[at]
                size += 1
                at += 1 + (data[at] == quote)
        else:
            while at < end and at + STRIDE <= len(data):  # copying too much is faster than stopping exactly
                copy_stride(data, at, text, size)
                step = np.minimum(STRIDE, end - at)
                at, size = at + step, size + step
            while at < end:
                text[size] = data[at]
                at, size = at + 1, size + 1
    offsets[len(records)] = size
