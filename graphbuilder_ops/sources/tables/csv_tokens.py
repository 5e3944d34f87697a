"""Splitting CSV into fields, by RFC 4180.

This is a kernel and not pyarrow's reader because every row needs its line number, and because a quote that is never
closed must be an error: pyarrow takes the rest of the file as one value.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutI32, MutI64, MutU8, helper, kernel
from graphbuilder_engine.jit.words import STRIDE, copy_stride
from graphbuilder_ops.sources.tables.base import BATCH_ROWS
from graphbuilder_ops.sources.tables.text import strings

_LF, _CR, _SPACE, _TAB, _BACKSLASH, _N, _COMMA, _ZERO, _NINE = b"\n\r \t\\N,09"
_MOST_FIELDS = 1 << 21
BAD_QUOTE, COMMENT = -1, -2
NO_BYTE = -1


class Dialect(NamedTuple):
    delimiter: int
    """Its first byte. A space alone stands for any run of spaces and tabs."""
    quote: int
    padded: bool = False
    """Whether spaces follow each delimiter."""
    escape: int = NO_BYTE
    comment: int = NO_BYTE
    delimiter_rest: bytes = b""

    @property
    def separator(self) -> bytes:
        return bytes([self.delimiter]) + self.delimiter_rest


@dataclass
class CsvRecords:
    data: np.ndarray
    dialect: Dialect
    starts: np.ndarray
    """starts[field, record] and ends[field, record] bound a field with its quotes."""
    ends: np.ndarray
    widths: np.ndarray
    """Each record's number of fields, or BAD_QUOTE, or COMMENT."""
    lines: np.ndarray
    used: int
    next_line: int

    def column(self, index: int, records: np.ndarray) -> pa.Array:
        """An empty field and a bare \\N are null."""
        starts, ends = self.starts[index], self.ends[index]
        offsets, valid = np.empty(len(records) + 1, np.int32), np.empty(len(records), np.uint8)
        text = np.empty(_total_length(starts, ends, records) + STRIDE, np.uint8)
        _unquote(self.data, starts, ends, records, self.dialect.quote, self.dialect.escape, offsets, text, valid)
        return strings(offsets, text, valid)

    def texts(self, index: int) -> list[str]:
        """Of the records that have this field."""
        column = self.column(index, np.flatnonzero(self.widths > index)).view(pa.binary())
        return [(value or b"").decode(errors="replace") for value in column.to_pylist()]

    def pad(self, width: int) -> None:
        """Give short records empty fields."""
        for index in range(1, width):
            short = np.flatnonzero(self.widths == index)
            self.starts[index, short] = self.ends[index, short] = 0
            self.widths[short] += 1

    def first_of_several_rows(self, width: int) -> int:
        """The first record whose quotes span lines that could each be a row; or -1."""
        if width < 2 or not len(self.lines) or self.next_line - self.lines[0] == len(self.lines):
            return -1
        tall = np.flatnonzero((np.diff(self.lines, append=self.next_line) > 1) & (self.widths > 0))
        bounds, separator = (
            np.append(self.starts[0, : len(self.lines)], self.used).astype(np.int64),
            self.dialect.separator,
        )
        found = _first_like_rows(
            self.data, bounds[tall], bounds[tall + 1], np.frombuffer(separator, np.uint8), self.dialect.quote, width
        )
        return int(tall[found]) if found >= 0 else -1

    def excerpt(self, record: int, size: int = 100) -> str:
        start = self.starts[0, record]
        return self.data[start : start + size].tobytes().splitlines()[0].decode(errors="replace")


def tokenize(
    data: np.ndarray, dialect: Dialect, width: int, line: int, final: bool, most: int = BATCH_ROWS
) -> CsvRecords:
    """Up to a batch of whole records, with their first `width` fields. Blank lines are not records."""
    most = max(1, min(most, _MOST_FIELDS // width, len(data)))
    starts, ends = np.empty((width, most), np.int32), np.empty((width, most), np.int32)
    widths, lines = np.empty(most, np.int32), np.empty(most, np.int64)
    rest = np.frombuffer(dialect.delimiter_rest, np.uint8)
    count, used, line = _tokenize(data, final, *dialect[:-1], rest, line, starts.ravel(), ends.ravel(), widths, lines)
    return CsvRecords(data, dialect, starts, ends, widths[:count], lines[:count], used, line)


@helper
def _is_part(data: U8, at: int, delimiter: int, rest: U8) -> bool:
    """Whether the delimiter's first byte stands here without the rest, and so belongs to a value."""
    differs = at + len(rest) >= len(data)
    for index in range(0 if differs else len(rest)):
        differs |= data[at + 1 + index] != rest[index]
    return data[at] == delimiter and differs


@kernel
def _tokenize(
    data: U8,
    final: bool,
    delimiter: int,
    quote: int,
    padded: bool,
    escape: int,
    comment: int,
    rest: U8,
    line: int,
    starts: MutI32,
    ends: MutI32,
    widths: MutI32,
    lines: MutI64,
) -> tuple[int, int, int]:
    size, most, count, used = len(data), len(widths), 0, 0
    stops = np.zeros(256, np.bool_)
    stops[delimiter] = stops[_LF] = stops[_CR] = True
    by_blanks, extra = delimiter == _SPACE and not len(rest), len(rest)
    stops[_TAB] |= by_blanks
    while used < size and count < most:
        at, fields, inner_lines, blank = used, 0, 0, False
        if data[np.uint64(at)] == comment:
            starts[count], fields = used, COMMENT
            while at < size and data[at] != _LF and data[at] != _CR:
                at += 1
        while fields != COMMENT:
            if padded or by_blanks:
                while at < size and (data[at] == _SPACE or (by_blanks and data[at] == _TAB)):
                    at += 1
                if by_blanks and fields and (at == size or stops[data[at]]):
                    break
            start = at
            if at < size and data[at] == quote:
                closed = False
                at += 1
                while at < size and not closed:
                    inner_lines += data[at] == _LF
                    if data[at] == escape and at + 1 < size and (data[at + 1] == quote or data[at + 1] == escape):
                        at += 1
                    elif data[at] == quote:
                        closed = at + 1 == size or data[at + 1] != quote
                        at += not closed
                    at += 1
                ends_field = at == size or (stops[data[at]] and not (extra and _is_part(data, at, delimiter, rest)))
                if not ends_field or (final and not closed):
                    # Give up this line only, so that a stray quote cannot swallow the rows below it.
                    at, fields, inner_lines = used, BAD_QUOTE, 0
                    starts[count] = used
                    while at < size and data[at] != _LF and data[at] != _CR:
                        at += 1
                    break
            else:
                while at < size and not stops[data[np.uint64(at)]]:
                    at += 1
                while extra and at < size and (not stops[data[at]] or _is_part(data, at, delimiter, rest)):
                    at += 1
            slot = fields * most + count
            if slot < len(starts):
                starts[np.uint64(slot)], ends[np.uint64(slot)] = start, at
            fields += 1
            if at == size or data[np.uint64(at)] == _LF or data[np.uint64(at)] == _CR:
                break
            at += 1 + extra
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
def _first_like_rows(data: U8, starts: I64, ends: I64, separator: U8, quote: int, width: int) -> int:
    """Prose has commas by chance, so with those a line needs exactly a row's fields, and its kind of start."""
    in_prose, rest = separator[0] == _COMMA, separator[1:]
    for record in range(len(starts)):
        at, end, rows, numbered, fits = starts[record], ends[record], 0, 0, True
        first_numbered = False
        while at < end and fits:
            start, fields, after_blank = at, 1, False
            while at < end and data[at] != _LF:
                splits = data[at] == separator[0] and not _is_part(data, at, separator[0], rest)
                fields += splits and not after_blank
                after_blank = splits and separator[0] == _SPACE
                at += 1 + splits * len(rest)
            if at - start > 1 or fields > 1:
                fits = fields == width or (fields > width and not in_prose)
                is_digit = _ZERO <= data[min(start + (data[start] == quote), end - 1)] <= _NINE
                first_numbered |= is_digit and not rows
                rows, numbered = rows + 1, numbered + is_digit
            at += 1
        if fits and rows > 1 and not (in_prose and first_numbered and numbered == 1):
            return record
    return -1


@kernel
def _total_length(starts: I32, ends: I32, records: I64) -> int:
    total = 0
    for record in records:
        total += ends[record] - starts[record]
    return total


@kernel
def _unquote(
    data: U8, starts: I32, ends: I32, records: I64, quote: int, escape: int, offsets: MutI32, text: MutU8, valid: MutU8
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
                escaped = data[at] == escape and (data[at + 1] == quote or data[at + 1] == escape)
                at += escaped or data[at] == quote
                text[size] = data[at]
                at, size = at + 1, size + 1
        else:
            while at < end and at + STRIDE <= len(data):  # copying too much is faster than stopping exactly
                copy_stride(data, at, text, size)
                step = np.minimum(STRIDE, end - at)
                at, size = at + step, size + step
            while at < end:
                text[size] = data[at]
                at, size = at + 1, size + 1
    offsets[len(records)] = size
