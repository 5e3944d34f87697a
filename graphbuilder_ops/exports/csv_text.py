"""Writing CSV. Arrow's writer first makes a string of each number, which takes most of an export's time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphbuilder_engine.jit.kernel import I32, I64, U8, MutI64, MutU8, helper, kernel
from graphbuilder_engine.storage import Location
from graphbuilder_ops.exports.values import Column, as_text, has_any, kind_of
from graphbuilder_ops.tables.arrays import values, whole
from graphbuilder_ops.tables.sql import quoted

_BATCH_ROWS = 1 << 15  # their text stays in the processor's cache
_LARGEST_WHOLE = 10**9  # Arrow writes bigger floats with an exponent
_POWERS = 10 ** np.arange(19, dtype=np.int64)
_PAIRS = np.frombuffer("".join(f"{number:02}" for number in range(100)).encode(), np.uint8)
_NO_QUOTES = np.zeros(_BATCH_ROWS, np.uint8)


class _Texts(NamedTuple):
    offsets: np.ndarray
    data: np.ndarray
    is_quoted: np.ndarray


_Field = np.ndarray | _Texts
"""Integers that are not negative, or texts."""


def write_csv(file: Location, columns: Sequence[Column | int], header: list[str] | None = None) -> None:
    """Every string is quoted, so that its outer spaces and its being empty survive. Null is a bare empty field.

    After the first column, an int stands for a column with that value in every row.
    """
    with file.create() as sink:
        if header:
            names = (name if set(name).isdisjoint(',"\r\n') else quoted(name) for name in header)
            sink.write(",".join(names).encode() + b"\n")
        rows = max(len(column) for column in columns if not isinstance(column, int))
        for start in range(0, rows, _BATCH_ROWS):
            batch = [own if isinstance(own, int) else whole(own.slice(start, _BATCH_ROWS)) for own in columns]
            sink.write(_lines(batch, min(_BATCH_ROWS, rows - start)))


def _lines(columns: list[pa.Array | int], rows: int) -> np.ndarray:
    fields: list[_Field] = []
    suffixes: list[bytes] = []  # what follows each field: a comma or a line break, and the constant columns
    for index, column in enumerate(columns):
        own = column if isinstance(column, int) else _field(column, may_be_constant=index > 0)
        end = b"\n" if index == len(columns) - 1 else b","
        if isinstance(own, int):
            suffixes[-1] += b"%d%s" % (own, end)
        else:
            fields.append(own)
            suffixes.append(end)
    ends = np.full(rows, sum(map(len, suffixes)))
    for field in fields:
        _add_text_sizes(field.offsets, field.is_quoted, ends) if isinstance(field, _Texts) else _add_digits(field, ends)
    np.cumsum(ends, out=ends)
    text = np.empty(ends[-1], np.uint8)
    for field, suffix in zip(fields[::-1], suffixes[::-1], strict=True):  # lines are filled from their ends
        after = np.frombuffer(suffix, np.uint8)
        _put_texts(*field, after, ends, text) if isinstance(field, _Texts) else _put_integers(field, after, ends, text)
    return text


def _field(column: pa.Array, may_be_constant: bool) -> _Field | int:
    kind = kind_of(column.type)
    if kind in ("long", "float", "double") and not column.null_count:
        numbers = values(column)
        low, high = numbers.min(), numbers.max()
        if low >= 0 and (kind == "long" or (high < _LARGEST_WHOLE and _are_whole(numbers))):
            return int(low) if low == high and may_be_constant else numbers.astype(np.int64, copy=False)
    texts = as_text(column)
    if kind in ("long", "float", "double", "boolean", "date") or pa.types.is_integer(column.type):
        is_quoted = _NO_QUOTES
    else:
        is_quoted = values(texts.is_valid()).view(np.uint8)
        if has_any(texts, b'"'):
            texts = pc.replace_substring(texts, '"', '""')
    _, offsets, data = (texts := texts.fill_null("") if texts.null_count else texts).buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return _Texts(starts, np.frombuffer(data or b"", np.uint8), is_quoted)


def _are_whole(numbers: np.ndarray) -> bool:
    return np.array_equal(numbers, np.rint(numbers)) and not np.signbit(numbers).any()


@kernel
def _add_digits(numbers: I64, sizes: MutI64) -> None:
    for row in range(len(sizes)):
        sizes[row] += 1
    for power in _POWERS[1:]:
        longer = 0
        for row in range(len(sizes)):
            sizes[row] += numbers[row] >= power
            longer += numbers[row] >= power
        if not longer:
            break


@kernel
def _add_text_sizes(offsets: I32, is_quoted: U8, sizes: MutI64) -> None:
    for row in range(len(sizes)):
        sizes[row] += offsets[row + 1] - offsets[row] + 2 * is_quoted[row]


@helper
def _put_before(text: MutU8, end: int, data: U8, start: int, size: int) -> int:
    """Unsigned indexes spare Numba's check for negative ones."""
    for index in range(size):
        text[np.uint64(end - size + index)] = data[np.uint64(start + index)]
    return end - size


@kernel
def _put_integers(numbers: I64, suffix: U8, ends: MutI64, text: MutU8) -> None:
    for row in range(len(ends)):
        end, rest = _put_before(text, ends[row], suffix, 0, len(suffix)), np.uint64(numbers[row])
        while rest >= np.uint64(100):
            end = _put_before(text, end, _PAIRS, 2 * np.int64(rest % np.uint64(100)), 2)
            rest //= np.uint64(100)
        # With one digit left, both writes go to one place. That spares a branch which cannot be predicted.
        last, is_pair = 2 * np.int64(rest), np.int64(rest >= np.uint64(10))
        _put_before(text, end - is_pair, _PAIRS, last, 1)
        ends[row] = _put_before(text, end, _PAIRS, last + 1, 1) - is_pair


@kernel
def _put_texts(offsets: I32, data: U8, is_quoted: U8, suffix: U8, ends: MutI64, text: MutU8) -> None:
    for row in range(len(ends)):
        end, quotes = _put_before(text, ends[row], suffix, 0, len(suffix)), np.int64(is_quoted[row])
        start = _put_before(text, end - quotes, data, offsets[row], offsets[row + 1] - offsets[row]) - quotes
        if quotes:
            text[start] = text[end - 1] = ord('"')
        ends[row] = start
