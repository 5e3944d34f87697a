"""How a delimited file is laid out: its dialect, its header, and what stands above that."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphbuilder_engine.errors import GraphBuilderError
from graphbuilder_ops.sources.tables.csv_tokens import COMMENT, NO_BYTE, Dialect, tokenize
from graphbuilder_ops.spec.sources import Source
from graphbuilder_ops.store.tables import free_name

MAX_COLUMNS = 10_000
COMMENT_REMEDY = 'Set the source\'s `comment` to "{}" if such lines are comments, or to none if they are rows.'


class Row(NamedTuple):
    line: int
    fields: list[str]
    """None of them, if its quotes are bad."""
    padded: bool


class HeaderInDoubt(GraphBuilderError):
    """The first line looks other than the format's default says."""


@dataclass(frozen=True)
class CsvLayout:
    dialect: Dialect
    names: list[str]
    header: list[str] | None
    """As the file spells it."""
    first_line: int
    """Of the data, or of the header if there is one."""
    title_lines: int = 0
    comment_lines: int = 0
    """Both lie above `first_line`."""
    header_line: int = 0
    trailing: bool = False
    """Whether rows may end in one empty field too many."""
    may_have_comments: bool = False
    numbered: bool = False
    """Whether rows start with numbers, so that #1 is likelier a row commented out than a key."""


def dialect_of(source: Source, delimiter: str) -> Dialect:
    quote, escape, comment = (ord(text) if text else NO_BYTE for text in (source.quote, source.escape, source.comment))
    first, *rest = delimiter.encode()
    return Dialect(first, quote, False, NO_BYTE if escape == quote else escape, comment, bytes(rest))


def first_rows(file: str, text: bytes, dialect: Dialect, line: int, complete: bool, most: int) -> list[Row]:
    data = np.frombuffer(text, np.uint8)
    width = int(tokenize(data, dialect, 1, line, complete, most).widths.max(initial=1))
    if width > MAX_COLUMNS:
        raise GraphBuilderError(f"{file} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    records, rows = tokenize(data, dialect, width, line, complete, most), []
    columns = [iter(records.texts(index)) for index in range(width)]
    for index, size in enumerate(records.widths.tolist()):
        starts = records.starts[1 : max(size, 0), index].tolist()
        padded = len(starts) > 0 and all(text[start : start + 1] == b" " for start in starts)
        if size != COMMENT:
            rows.append(Row(int(records.lines[index]), [next(own) for own in columns[: max(size, 0)]], padded))
    return rows


def column_names(file: str, line: int, source: Source, spelt: list[str], wanted: set[str]) -> list[str]:
    """A repeated name gets underscores. A spec that reads by name must show that it knows of that."""
    if source.columns and len(source.columns) != max(len(spelt), len(source.columns) * source.ragged):
        raise GraphBuilderError(
            f"{file}:{line}: there are {len(spelt)} columns, but `columns` names {len(source.columns)}. Name them all."
        )
    names = list(source.columns or (name.strip() or f"column{index}" for index, name in enumerate(spelt, 1)))
    for repeated in [name for name, count in Counter(names).items() if count > 1]:
        for index in [index for index, name in enumerate(names) if name == repeated][1:]:
            names[index] = free_name(repeated, names)
            if source.columns or (wanted and names[index] not in wanted):
                raise GraphBuilderError(
                    f"{file}:{line}: the column name {repeated!r} is repeated. "
                    "List new names for all in the source's `columns`."
                )
    return names
